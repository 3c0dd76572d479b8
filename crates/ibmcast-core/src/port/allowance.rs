//! The rate limit on SA requests.

use std::time::{Duration, Instant};

use crate::limits::{REQUEST_BURST, REQUEST_INTERVAL, REQUESTS_IN_FLIGHT};
use crate::terms::Job;

/// There is no burst at shutdown, since whole clusters stop at once.
const STOPPING_INTERVAL: Duration = Duration::from_millis(5);

#[derive(Debug)]
pub(super) struct Allowance {
    /// When the whole burst will be available again.
    full_at: Instant,
    last_spent: Instant,
    stopping: bool,
}

impl Allowance {
    pub(super) fn new(now: Instant) -> Self {
        Self { full_at: now, last_spent: now, stopping: false }
    }

    pub(super) fn handle_shutdown(&mut self) {
        self.stopping = true;
    }

    /// When another request may go.
    pub(super) fn next(&self) -> Instant {
        let debt = self.full_at.saturating_duration_since(self.last_spent);
        let wait = debt.saturating_sub(REQUEST_INTERVAL * (REQUEST_BURST - 1));
        self.last_spent + if self.stopping { wait.max(STOPPING_INTERVAL) } else { wait }
    }

    /// Whether no more is left of the burst than a window's questions would take.
    pub(super) fn is_spent(&self, now: Instant) -> bool {
        now + REQUEST_INTERVAL * (REQUEST_BURST - REQUESTS_IN_FLIGHT as u32) < self.full_at
    }

    pub(super) fn is_half_full(&self, now: Instant) -> bool {
        self.full_at <= now + REQUEST_INTERVAL * REQUEST_BURST / 2
    }

    pub(super) fn spend(&mut self, job: Job, now: Instant) {
        self.last_spent = now;
        // The last leaves are only paced: what is left when time runs out goes all at once.
        if !(self.stopping && matches!(job, Job::Release(_))) {
            let empty = now + REQUEST_INTERVAL * REQUEST_BURST;
            self.full_at = (self.full_at.max(now) + REQUEST_INTERVAL).min(empty);
        }
    }

    /// A request has turned out to stand in for one of the kernel's.
    pub(super) fn refund(&mut self) {
        self.full_at = self.full_at.checked_sub(REQUEST_INTERVAL).unwrap_or(self.full_at);
    }
}
