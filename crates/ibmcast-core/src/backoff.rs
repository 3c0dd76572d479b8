//! Delays that grow while something keeps failing.

use std::time::Duration;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Backoff {
    failures: u32,
}

impl Backoff {
    /// `first`, then twice as long each time, up to `longest`.
    pub(crate) fn next(&mut self, first: Duration, longest: Duration) -> Duration {
        let delay = first.saturating_mul(1 << self.failures.min(20));
        self.failures = self.failures.saturating_add(1);
        delay.min(longest)
    }

    pub(crate) fn failures(self) -> u32 {
        self.failures
    }

    pub(crate) fn reset(&mut self) {
        self.failures = 0;
    }
}
