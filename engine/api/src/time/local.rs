//! Parsed times that may lack an offset, and their resolution in a time zone.

use super::Timestamp;
use crate::{Error, Result};
use jiff::civil::{self, Date, DateTime};
use jiff::fmt::temporal::Pieces;
use jiff::tz::{AmbiguousOffset, TimeZone};

/// A time as its text states it, before a time zone is applied.
#[derive(Clone, Copy)]
pub(crate) enum ParsedTime {
    Instant(Timestamp),
    Local(DateTime),
    Date(Date),
}

impl ParsedTime {
    #[inline]
    pub fn from_instant(instant: jiff::Timestamp) -> Result<Self> {
        Timestamp::rounded(instant).map(Self::Instant)
    }

    /// Returns `None` if `text` is not ISO 8601.
    #[inline]
    pub fn from_iso(text: &str) -> Option<Result<Self>> {
        Pieces::parse(text).ok().map(|pieces| Self::from_pieces(&pieces))
    }

    #[inline]
    fn from_pieces(pieces: &Pieces) -> Result<Self> {
        let local = pieces.date().to_datetime(pieces.time().unwrap_or(civil::Time::midnight()));
        if let Some(offset) = pieces.to_numeric_offset() {
            return Self::from_instant(offset.to_timestamp(local)?);
        }
        match (pieces.to_time_zone()?, pieces.time()) {
            (Some(zone), _) => Self::from_instant(zone.to_timestamp(local)?),
            (None, Some(_)) => Ok(Self::Local(local)),
            (None, None) => Ok(Self::Date(pieces.date())),
        }
    }

    /// Returns the instant, with a local time or a date taken as UTC.
    #[inline]
    pub fn resolve_in_utc(self) -> Result<Timestamp> {
        self.resolve_in(&TimeZone::UTC, false, "")
    }

    /// Returns the instant, with a local time or a date taken in `zone`. `text` is the input, for error messages.
    #[inline]
    pub fn resolve_in(self, zone: &TimeZone, first_if_repeated: bool, text: &str) -> Result<Timestamp> {
        match self {
            Self::Instant(instant) => Ok(instant),
            Self::Local(local) => resolve_local_time(local, zone, first_if_repeated, text),
            Self::Date(date) => resolve_local_time(date.to_datetime(civil::Time::midnight()), zone, true, text),
        }
    }
}

fn resolve_local_time(local: DateTime, zone: &TimeZone, first_if_repeated: bool, text: &str) -> Result<Timestamp> {
    let reject = |problem, cause| {
        Error::reject(format!("{text:?} {problem} in {}, {cause}", zone.iana_name().unwrap_or_default()))
    };
    let offset = match zone.to_ambiguous_timestamp(local).offset() {
        AmbiguousOffset::Unambiguous { offset } => offset,
        AmbiguousOffset::Fold { before, .. } if first_if_repeated => before,
        AmbiguousOffset::Fold { .. } => {
            return Err(reject("comes twice", "as clocks go back; give its offset, or use `first_if_repeated`"));
        }
        // Where clocks go forward at midnight, the day still has a start.
        AmbiguousOffset::Gap { before, .. } if local.time() == civil::Time::midnight() => before,
        AmbiguousOffset::Gap { .. } => return Err(reject("does not exist", "as clocks go forward")),
    };
    Timestamp::rounded(offset.to_timestamp(local)?)
}
