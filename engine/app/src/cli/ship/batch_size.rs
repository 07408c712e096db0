//! How much `ship` sends in one request.

use axum::http::StatusCode;
use eyewall_connectors::http::RequestError;
use eyewall_spouts::file::MAX_ROUND_BYTES;

const MIN_BYTES: usize = 4 << 10;
/// After this many successes in a row, a size that a timeout has reduced is doubled.
const SUCCESSES_BEFORE_GROWTH: u32 = 32;

/// Why a smaller request may succeed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum SizeFailure {
    TooLarge,
    Timeout,
}

impl SizeFailure {
    pub fn classify(failure: &RequestError) -> Option<Self> {
        match failure.status {
            Some(StatusCode::PAYLOAD_TOO_LARGE) => Some(Self::TooLarge),
            Some(StatusCode::REQUEST_TIMEOUT | StatusCode::GATEWAY_TIMEOUT) => Some(Self::Timeout),
            _ => failure.is_timeout.then_some(Self::Timeout),
        }
    }
}

/// The size of a request's records before compression.
pub(super) struct BatchSize {
    pub bytes: usize,
    /// Lowered by a 413, until a request of `refused_bytes` succeeds, as a single large record may.
    max_bytes: usize,
    refused_bytes: usize,
    success_count: u32,
}

impl BatchSize {
    pub fn new() -> Self {
        Self { bytes: MAX_ROUND_BYTES, max_bytes: MAX_ROUND_BYTES, refused_bytes: usize::MAX, success_count: 0 }
    }

    pub fn record_success(&mut self, sent_bytes: usize) {
        if sent_bytes >= self.refused_bytes {
            self.max_bytes = MAX_ROUND_BYTES;
        }
        self.success_count += 1;
        if self.success_count == SUCCESSES_BEFORE_GROWTH {
            self.success_count = 0;
            self.bytes = self.max_bytes.min(self.bytes * 2);
        }
    }

    /// Takes note that a request with `sent_bytes` of records has failed. Returns whether the size has shrunk.
    pub fn record_failure(&mut self, failure: SizeFailure, sent_bytes: usize) -> bool {
        let previous_bytes = self.bytes;
        self.bytes = (previous_bytes.min(sent_bytes) / 2).max(MIN_BYTES);
        self.success_count = 0;
        if failure == SizeFailure::TooLarge {
            self.max_bytes = self.bytes;
            self.refused_bytes = sent_bytes;
        }
        self.bytes < previous_bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_size_recovers_from_a_timeout_but_stays_below_a_refused_size() {
        let mut size = BatchSize::new();
        assert!(size.record_failure(SizeFailure::TooLarge, 2 << 20));
        assert!(size.record_failure(SizeFailure::Timeout, 1));
        assert_eq!(size.bytes, MIN_BYTES);
        assert!(!size.record_failure(SizeFailure::Timeout, 1 << 20));
        (0..SUCCESSES_BEFORE_GROWTH * 20).for_each(|_| size.record_success(MIN_BYTES));
        assert_eq!(size.bytes, 1 << 20);
    }
}
