//! The rate limit on SA requests.

use std::time::{Duration, Instant};

use crate::limits::{REQUEST_BURST, REQUEST_INTERVAL};

/// Leaves at shutdown are spread out even within the burst, since whole clusters stop at once.
const STOPPING_INTERVAL: Duration = Duration::from_millis(5);

#[derive(Debug)]
pub(super) struct Allowance {
    /// When the whole burst will be available again.
    full_at: Instant,
    last_spent: Instant,
    least_interval: Duration,
}

impl Allowance {
    pub(super) fn new(now: Instant) -> Self {
        Self { full_at: now, last_spent: now, least_interval: Duration::ZERO }
    }

    pub(super) fn handle_shutdown(&mut self) {
        self.least_interval = STOPPING_INTERVAL;
    }

    /// When another request may go.
    pub(super) fn next(&self) -> Instant {
        let debt = self.full_at - self.last_spent;
        let wait = debt.saturating_sub(REQUEST_INTERVAL * (REQUEST_BURST - 1));
        self.last_spent + wait.max(self.least_interval)
    }

    pub(super) fn spend(&mut self, now: Instant) {
        // Leaves that jump the queue run up no debt, with which one user could stall everyone.
        self.full_at =
            (self.full_at.max(now) + REQUEST_INTERVAL).min(now + REQUEST_INTERVAL * REQUEST_BURST);
        self.last_spent = now;
    }
}
