//! The time zone in which queries interpret dates, and times that have no UTC offset. It is not stored, and is not part
//! of a fingerprint.

use crate::exec::{Logic, Plan};
use crate::time::{ParsedTime, find_zone};
use crate::{Error, KeyKind, Result, Timestamp, Topology};
use itertools::Itertools;
use jiff::tz::TimeZone;
use std::collections::BTreeMap;

/// The zone of a view's time key parts, or of a query function's time arguments.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum QueryZone {
    /// No zone is declared or used.
    #[default]
    Utc,
    /// The topology declares this zone.
    Declared(TimeZone),
    /// Several zones are possible, so times need an offset. Holds the cause and the remedy.
    Ambiguous(String),
}

impl QueryZone {
    fn new(zone: &TimeZone) -> Self {
        if is_utc(zone) { Self::Utc } else { Self::Declared(zone.clone()) }
    }

    /// The IANA name of a declared zone other than UTC.
    pub fn name(&self) -> Option<&str> {
        if let Self::Declared(zone) = self { zone.iana_name() } else { None }
    }

    /// Parses `text` as [`Timestamp`] does, except that a date or a time without an offset is local to this zone.
    pub fn parse_time(&self, text: &str) -> Result<Timestamp> {
        let is_epoch = text.trim().parse::<f64>().is_ok();
        let parsed = match ParsedTime::from_iso(text.trim()) {
            Some(Ok(parsed @ (ParsedTime::Local(_) | ParsedTime::Date(_)))) if !is_epoch => parsed,
            _ => return text.parse(),
        };
        match self {
            Self::Utc => parsed.resolve_in_utc(),
            Self::Declared(zone) => parsed.resolve_in(zone, false, text).map_err(|_| {
                let name = self.name().unwrap_or_default();
                Error::reject(format!("{text:?} is skipped or repeated by a clock change in {name}; add a UTC offset"))
            }),
            Self::Ambiguous(cause) => Err(Error::reject(format!("{text:?} has no UTC offset, and {cause}"))),
        }
    }
}

fn is_utc(zone: &TimeZone) -> bool {
    matches!(zone.iana_name(), Some("UTC" | "Etc/UTC"))
}

/// The zones that a topology declares or uses.
#[derive(Default)]
pub(crate) struct Zones {
    default: Option<TimeZone>,
    by_view: BTreeMap<String, TimeZone>,
    /// The zone of a calendar window, if there is one other than UTC.
    calendar: Option<TimeZone>,
}

impl Zones {
    fn get_default(&self) -> QueryZone {
        match (&self.default, self.calendar.as_ref().and_then(TimeZone::iana_name)) {
            (Some(zone), _) => QueryZone::new(zone),
            (None, Some(name)) => QueryZone::Ambiguous(format!(
                "the topology has calendar windows in {name} but declares no zone for queries; \
                 add an offset, as in 2026-03-01T00:00:00Z, or call `t.time_zone({name:?})`"
            )),
            (None, None) => QueryZone::Utc,
        }
    }
}

impl Topology {
    /// Declares the IANA zone, such as `Europe/Berlin`, in which queries of this topology's views and the arguments of
    /// its query functions interpret a date or a time without an offset. The default is UTC. Changing it rebuilds
    /// nothing.
    ///
    /// ```
    /// # use eyewall_api::Topology;
    /// fn sales(t: &Topology) {
    ///     t.time_zone("Europe/Berlin");
    /// }
    /// ```
    pub fn time_zone(&self, zone: &str) {
        let zone = self.look_up_zone(zone);
        self.graph.borrow_mut().zones.default = Some(zone);
    }

    /// Overrides [`time_zone`](Self::time_zone) for the view named `view`.
    pub fn view_time_zone(&self, view: &str, zone: &str) {
        let zone = self.look_up_zone(zone);
        self.graph.borrow_mut().zones.by_view.insert(view.into(), zone);
    }

    /// Looks up `zone` for a calendar window, and records that the topology's keys may be local to it.
    #[doc(hidden)]
    pub fn register_calendar_zone(&self, zone: &str) -> TimeZone {
        let zone = self.look_up_zone(zone);
        if !is_utc(&zone) {
            self.graph.borrow_mut().zones.calendar = Some(zone.clone());
        }
        zone
    }

    /// Refuses a [`view_time_zone`](Self::view_time_zone) that names no view.
    pub(crate) fn check_view_zones(&self) {
        let graph = self.graph.borrow();
        let views =
            graph.nodes.iter().filter(|node| node.durable().is_some_and(|role| matches!(role.logic, Logic::View(_))));
        let unknown_view =
            graph.zones.by_view.keys().find(|&name| views.clone().all(|view| view.name != *name)).cloned();
        drop(graph);
        if let Some(name) = unknown_view {
            self.refuse(format!("`view_time_zone` names {name:?}, which is not a view of this topology"));
        }
    }

    fn look_up_zone(&self, name: &str) -> TimeZone {
        find_zone(name).unwrap_or_else(|error| {
            self.refuse(error.to_string());
            TimeZone::UTC
        })
    }
}

impl Plan {
    /// The zone of the time parts of `view`'s key.
    pub fn get_view_zone(&self, view: &str) -> QueryZone {
        let zones = &self.graph().zones;
        zones.by_view.get(view).map_or_else(|| zones.get_default(), QueryZone::new)
    }

    /// The zone of query functions' time arguments: the topology's, or else the one that all views with a time share.
    pub(crate) fn get_function_zone(&self) -> QueryZone {
        let zones = &self.graph().zones;
        if zones.default.is_some() || zones.by_view.is_empty() {
            return zones.get_default();
        }
        let timed_views =
            self.views().filter(|(_, logic)| logic.key().iter().any(|kind| kind.plain() == KeyKind::Time));
        timed_views.map(|(name, _)| self.get_view_zone(name)).all_equal_value().unwrap_or_else(|_| {
            QueryZone::Ambiguous(
                "the topology's views share no zone; add an offset, as in 2026-03-01T00:00:00Z, or call `t.time_zone`"
                    .into(),
            )
        })
    }
}
