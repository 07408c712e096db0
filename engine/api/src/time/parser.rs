//! Parsing times by settings that are known only at run time.

use super::local::ParsedTime;
use super::{Timestamp, spelling, strptime};
use crate::{Error, Result};
use jiff::tz::TimeZone;

const PATTERN_ADVICE: &str = "set the topic's `time_format`";

/// Whether the text of a time determines an instant by itself.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TimeForm {
    /// An epoch time, or a time with an offset or a zone.
    Instant,
    /// A date and a time of day, with no offset.
    Local,
    /// A date alone.
    Date,
}

/// Parses times by a topic's settings in the config file. By default it accepts what [`Timestamp`] accepts, in UTC.
/// Rust types use [`TimePattern`](super::TimePattern) instead.
#[derive(Clone)]
pub struct TimeParser {
    pattern: Option<String>,
    zone: TimeZone,
    date_zone: TimeZone,
    first_if_repeated: bool,
}

impl Default for TimeParser {
    fn default() -> Self {
        Self { pattern: None, zone: TimeZone::UTC, date_zone: TimeZone::UTC, first_if_repeated: false }
    }
}

pub(crate) fn find_zone(name: &str) -> Result<TimeZone> {
    TimeZone::get(name).map_err(|_| Error::reject(format!("{name:?} is not a time zone; name one like Europe/Berlin")))
}

impl TimeParser {
    /// Sets or removes the `strftime` pattern.
    pub fn with_pattern(self, pattern: Option<String>) -> Self {
        Self { pattern, ..self }
    }

    /// Sets the IANA zone of local times and of dates.
    pub fn with_zone(self, name: &str) -> Result<Self> {
        Self { zone: find_zone(name)?, ..self }.with_date_zone(name)
    }

    /// Sets the IANA zone of dates that have no time of day.
    pub fn with_date_zone(self, name: &str) -> Result<Self> {
        Ok(Self { date_zone: find_zone(name)?, ..self })
    }

    /// Sets whether a local time that occurs twice is its earlier instant. Otherwise it is rejected.
    pub fn with_first_if_repeated(self, first_if_repeated: bool) -> Self {
        Self { first_if_repeated, ..self }
    }

    /// Whether a pattern is set.
    pub fn has_pattern(&self) -> bool {
        self.pattern.is_some()
    }

    /// Returns the instant, and the form in which `text` states it.
    #[inline]
    pub fn parse(&self, text: &str) -> Result<(Timestamp, TimeForm)> {
        let parsed = match &self.pattern {
            Some(pattern) => strptime::parse_with_pattern(pattern, text)?,
            None => spelling::parse(text, PATTERN_ADVICE)?,
        };
        let (zone, form) = match parsed {
            ParsedTime::Instant(instant) => return Ok((instant, TimeForm::Instant)),
            ParsedTime::Local(_) => (&self.zone, TimeForm::Local),
            ParsedTime::Date(_) => (&self.date_zone, TimeForm::Date),
        };
        Ok((parsed.resolve_in(zone, self.first_if_repeated, text)?, form))
    }
}
