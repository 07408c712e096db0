//! The time by which a server expires records. Expiry cannot be undone, so it does not follow a clock jump at once.

use eyewall_api::Timestamp;
use std::time::{Duration, Instant};

/// The system clock may gain this much on the monotonic clock between two readings.
const MAX_CLOCK_STEP: Duration = Duration::from_mins(5);
/// A larger step is accepted once it has lasted this long.
const STEP_CONFIRMATION_DELAY: Duration = Duration::from_hours(24);

pub(super) struct RetentionClock {
    /// The last reading of the system clock that was accepted, and when it was taken.
    accepted_time: Timestamp,
    accepted_at: Instant,
}

impl RetentionClock {
    pub fn new(system_time: Timestamp, now: Instant) -> Self {
        Self { accepted_time: system_time, accepted_at: now }
    }

    /// Returns `system_time`, or the monotonic estimate while the system clock is unconfirmed and ahead of it.
    pub fn get_time(&mut self, system_time: Timestamp, now: Instant) -> Timestamp {
        let elapsed = now - self.accepted_at;
        let estimate = self.accepted_time + elapsed;
        if system_time.since(estimate) > MAX_CLOCK_STEP && elapsed < STEP_CONFIRMATION_DELAY {
            tracing::warn!(
                "the system clock has jumped ahead to {system_time}; retention goes by {estimate} until the clock is \
                 corrected, the server restarts, or 24 hours have passed"
            );
            return estimate;
        }
        *self = Self::new(system_time, now);
        system_time
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn forward_jump_is_followed_only_after_a_day() {
        let start_time = Timestamp::from_millis(1_800_000_000_000);
        let start_instant = Instant::now();
        let mut clock = RetentionClock::new(start_time, start_instant);
        for (elapsed_hours, system_hours, expected_hours) in
            [(1, 1, 1), (2, 9_000, 2), (3, 3, 3), (4, 9_000, 4), (26, 9_022, 26), (27, 9_023, 9_023), (28, 28, 28)]
        {
            let system_time = start_time + Duration::from_hours(system_hours);
            let time = clock.get_time(system_time, start_instant + Duration::from_hours(elapsed_hours));
            assert_eq!(time, start_time + Duration::from_hours(expected_hours), "after {elapsed_hours} h");
        }
    }
}
