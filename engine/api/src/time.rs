//! Instants, as tuples and keys hold them.

mod local;
mod parser;
mod pattern;
mod spelling;
mod strptime;

pub(crate) use local::ParsedTime;
pub(crate) use parser::find_zone;
pub use parser::{TimeForm, TimeParser};
pub use pattern::TimePattern;

use crate::{Error, Result};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use std::{fmt, ops, str::FromStr, time::Duration};

/// Epoch numbers from here up are milliseconds (1973 on); smaller ones are seconds (until the year 5138).
const MILLISECONDS_FROM: i64 = 100_000_000_000;
const PATTERN_ADVICE: &str = "give the field a pattern with `time_type!`";

/// An instant between the years 1 and 9999, in milliseconds.
///
/// It parses and deserializes from epoch seconds or milliseconds, told apart by size, and from an ISO 8601 date or
/// time, which is UTC if it has no offset. It deserializes also from other spellings that have one reading, such as
/// `1 Mar 2026`. It prints as RFC 3339 in UTC.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp(i64);

impl Timestamp {
    /// The earliest instant.
    pub const MIN: Self = Self(-62_135_596_800_000);
    /// The latest instant.
    pub const MAX: Self = Self(253_402_207_200_000);
    /// The name of the newtype that it asks a readable format for, so that one without types can tell a time.
    #[doc(hidden)]
    pub const SERDE_NAME: &str = "eyewall::Timestamp";

    /// The instant this many milliseconds after the Unix epoch, held within [`MIN`](Self::MIN) and [`MAX`](Self::MAX).
    #[inline]
    pub fn from_millis(millis: i64) -> Self {
        Self(millis.clamp(Self::MIN.0, Self::MAX.0))
    }

    /// Milliseconds since the Unix epoch.
    #[inline]
    pub fn millis(self) -> i64 {
        self.0
    }

    /// The system clock's time. A bolt that reads it is not deterministic.
    pub fn now() -> Self {
        Self::from_millis(jiff::Timestamp::now().as_millisecond())
    }

    /// The time from `earlier` to this; zero if that is later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis((self.0 - earlier.0).max(0) as u64)
    }

    /// The start of the UTC hour, day or other `unit` that holds this instant.
    #[inline]
    pub fn floor(self, unit: Duration) -> Self {
        Self::from_millis(self.0 - self.0.rem_euclid(millis(unit).max(1)))
    }

    #[inline]
    fn checked(millis: i64) -> Result<Self> {
        if (Self::MIN.0..=Self::MAX.0).contains(&millis) {
            return Ok(Self(millis));
        }
        Err(Error::reject("the time is outside the years 1 to 9999; epoch times must be in seconds or milliseconds"))
    }

    #[inline]
    fn rounded(time: jiff::Timestamp) -> Result<Self> {
        Self::checked(time.as_second() * 1000 + i64::from((time.subsec_nanosecond() + 500_000).div_euclid(1_000_000)))
    }

    /// Epoch seconds or milliseconds, told apart by size.
    #[inline]
    pub fn from_epoch(number: i64) -> Result<Self> {
        Self::checked(if number >= MILLISECONDS_FROM { number } else { number.saturating_mul(1000) })
    }

    /// The same, rounded to a millisecond.
    pub fn from_fractional_epoch(number: f64) -> Result<Self> {
        let millis = if number >= MILLISECONDS_FROM as f64 { number } else { number * 1000.0 };
        Self::checked(if millis.is_nan() { i64::MAX } else { millis.round_ties_even() as i64 })
    }
}

#[inline]
fn millis(duration: Duration) -> i64 {
    i64::try_from(duration.as_millis()).unwrap_or(i64::MAX)
}

impl ops::Add<Duration> for Timestamp {
    type Output = Self;
    #[inline]
    fn add(self, duration: Duration) -> Self {
        Self::from_millis(self.0.saturating_add(millis(duration)))
    }
}

impl ops::Sub<Duration> for Timestamp {
    type Output = Self;
    #[inline]
    fn sub(self, duration: Duration) -> Self {
        Self::from_millis(self.0.saturating_sub(millis(duration)))
    }
}

impl FromStr for Timestamp {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim();
        if let Ok(number) = text.parse() {
            return Self::from_fractional_epoch(number);
        }
        let not_a_time =
            || Error::reject(format!("{text:?} is not a time; write it like 2026-03-01 or 2026-03-01T10:00:00Z"));
        ParsedTime::from_iso(text).ok_or_else(not_a_time)??.resolve_in_utc()
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        jiff::Timestamp::from_millisecond(self.0).map_err(|_| fmt::Error)?.fmt(f)
    }
}

impl Serialize for Timestamp {
    #[inline]
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        // Inside an untagged enum, serde hides which format is being read. So the stored form is one that the
        // lenient rules read back exactly.
        if serializer.is_human_readable() {
            serializer.collect_str(self)
        } else if self.0 >= MILLISECONDS_FROM && !spelling::is_also_a_date(self.0) {
            serializer.serialize_i64(self.0)
        } else {
            serializer.serialize_f64(self.0 as f64 / 1000.0)
        }
    }
}

impl<'de> Deserialize<'de> for Timestamp {
    #[inline]
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            deserializer.deserialize_newtype_struct(Self::SERDE_NAME, Lenient { stored: false })
        } else {
            deserializer.deserialize_f64(Lenient { stored: true })
        }
    }
}

struct Lenient {
    /// It reads what the engine wrote, so a number is never in doubt.
    stored: bool,
}

impl<'de> de::Visitor<'de> for Lenient {
    type Value = Timestamp;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a time: ISO 8601, or epoch seconds or milliseconds")
    }

    #[inline]
    fn visit_newtype_struct<D: Deserializer<'de>>(self, inner: D) -> std::result::Result<Timestamp, D::Error> {
        inner.deserialize_any(self)
    }

    #[inline]
    fn visit_i64<E: de::Error>(self, number: i64) -> std::result::Result<Timestamp, E> {
        if self.stored { Timestamp::from_epoch(number) } else { spelling::epoch(number, PATTERN_ADVICE) }
            .map_err(E::custom)
    }

    #[inline]
    fn visit_u64<E: de::Error>(self, number: u64) -> std::result::Result<Timestamp, E> {
        self.visit_i64(i64::try_from(number).unwrap_or(i64::MAX))
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> std::result::Result<Timestamp, E> {
        Timestamp::from_fractional_epoch(number).map_err(E::custom)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> std::result::Result<Timestamp, E> {
        spelling::parse(text, PATTERN_ADVICE).and_then(ParsedTime::resolve_in_utc).map_err(E::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::{decode, encode};

    #[test]
    fn every_spelling_of_a_time_gives_the_same_instant() {
        let spellings =
            ["2026-03-01", "2026-03-01T00:00:00Z", "2026-03-01 02:00+02:00", "1772323200", "1772323200000.0"];
        for text in spellings {
            assert_eq!(text.parse::<Timestamp>().unwrap().to_string(), "2026-03-01T00:00:00Z", "{text}");
        }
        for text in ["yesterday", "01/02/2026", "nan", "1772323200000000"] {
            assert!(text.parse::<Timestamp>().is_err(), "{text}");
        }
    }

    #[test]
    fn stored_times_come_back_exactly_even_inside_untagged_enums() {
        #[derive(Serialize, Deserialize, PartialEq, Debug)]
        #[serde(untagged)]
        enum Untagged {
            At { at: Timestamp },
        }
        let mut rng = fastrand::Rng::with_seed(1);
        let edges = [Timestamp::MIN.0, -1, 0, 1, MILLISECONDS_FROM - 1, MILLISECONDS_FROM, Timestamp::MAX.0];
        let edges = [&edges[..], &[202_603_011_405, 20_260_301_140_500]].concat();
        for millis in edges.into_iter().chain((0..10_000).map(|_| rng.i64(Timestamp::MIN.0..MILLISECONDS_FROM * 30))) {
            let (value, mut bytes) = ((Timestamp(millis), Untagged::At { at: Timestamp(millis) }), Vec::new());
            encode(&value, &mut bytes).unwrap();
            assert_eq!(decode::<(Timestamp, Untagged)>(&bytes).unwrap(), value);
            assert_eq!(value.0.to_string().parse::<Timestamp>().unwrap(), value.0);
        }
    }
}
