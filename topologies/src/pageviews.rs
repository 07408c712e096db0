use eyewall::prelude::*;
use std::time::Duration;

const HOUR: Duration = Duration::from_hours(1);

/// Counts the requests in `access` for each URL and UTC hour.
pub fn pageviews(t: &Topology) -> View<(Str, Timestamp), Sum> {
    t.spout("access").access_log().view("pageviews", |hit, rows| rows.add((&hit.url, hit.time.floor(HOUR)), Sum(1)))
}
