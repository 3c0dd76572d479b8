//! Delays that grow while something keeps failing.

use std::time::Duration;

const FIRST_JOIN_RETRY: Duration = Duration::from_secs(1);
pub(crate) const LONGEST_JOIN_RETRY: Duration = Duration::from_secs(20);
/// A pin that the SA has refused for some two minutes is wrong on every node, and each try is a line
/// in the SM's log.
const PATIENT_JOINS: u32 = 10;
const RETRY_OF_LASTING_FAULT: Duration = Duration::from_secs(600);

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Backoff {
    tries: u32,
}

impl Backoff {
    /// `first`, then twice as long each time, up to `longest`.
    pub(crate) fn next(&mut self, first: Duration, longest: Duration) -> Duration {
        let delay = first.saturating_mul(1 << self.tries.min(20));
        self.tries = self.tries.saturating_add(1);
        delay.min(longest)
    }

    /// The delay after a failed join. It grows far longer for a known fault that no sender waits on.
    pub(crate) fn next_join(&mut self, nobody_waits: bool) -> Duration {
        if nobody_waits && self.has_spent(PATIENT_JOINS) {
            return RETRY_OF_LASTING_FAULT;
        }
        self.next(FIRST_JOIN_RETRY, LONGEST_JOIN_RETRY)
    }

    pub(crate) fn has_spent(self, tries: u32) -> bool {
        self.tries >= tries
    }

    pub(crate) fn reset(&mut self) {
        self.tries = 0;
    }
}
