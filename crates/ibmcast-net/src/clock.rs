//! Conversion between `Instant` and the gate's nanoseconds, which are the same clock.

use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};

/// One moment by both measures.
#[derive(Debug, Clone, Copy)]
pub struct Clock {
    /// As the core sees it.
    pub instant: Instant,
    /// As the gate does.
    pub since_boot: Duration,
}

impl Clock {
    /// This moment.
    pub fn monotonic() -> Self {
        // Read in this order, a deadline passes for the core no later than for the gate.
        let instant = Instant::now();
        let since_boot = Duration::try_from(clock_gettime(ClockId::Monotonic)).unwrap_or_default();
        Self { instant, since_boot }
    }

    pub(crate) fn nanos(self, at: Instant) -> u64 {
        let at = self.since_boot + at.saturating_duration_since(self.instant);
        u64::try_from(at.as_nanos()).unwrap_or(u64::MAX)
    }

    pub(crate) fn instant(self, nanos: u64) -> Instant {
        self.instant + Duration::from_nanos(nanos).saturating_sub(self.since_boot)
    }
}
