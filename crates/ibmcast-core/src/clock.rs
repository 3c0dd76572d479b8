//! The time, and the randomness that keeps nodes from acting in step.

use std::time::{Duration, Instant};

/// The earliest and the latest that something may happen, from now.
pub(crate) type Window = [Duration; 2];

#[derive(Debug)]
pub(crate) struct Clock {
    now: Instant,
    started: Instant,
    random: fastrand::Rng,
}

impl Clock {
    pub(crate) fn new(now: Instant, seed: u64) -> Self {
        Self { now, started: now, random: fastrand::Rng::with_seed(seed) }
    }

    pub(crate) fn now(&self) -> Instant {
        self.now
    }

    pub(crate) fn set(&mut self, now: Instant) {
        self.now = now;
    }

    pub(crate) fn is_past(&self, deadline: Instant) -> bool {
        deadline <= self.now
    }

    pub(crate) fn between(&mut self, [earliest, latest]: Window) -> Instant {
        self.now + earliest + latest.saturating_sub(earliest).mul_f64(self.random.f64())
    }

    /// `delay` from now, or up to a quarter sooner.
    pub(crate) fn within(&mut self, delay: Duration) -> Instant {
        self.between([delay - delay / 4, delay])
    }

    /// Rounds `at` up to a multiple of `step`, so that many deadlines share one wake-up.
    pub(crate) fn coarse(&self, at: Instant, step: Duration) -> Instant {
        let nanos = |time: Duration| u64::try_from(time.as_nanos()).unwrap_or(u64::MAX);
        let step = nanos(step).max(1);
        let past = nanos(at.saturating_duration_since(self.started)) % step;
        at + Duration::from_nanos((step - past) % step)
    }
}

pub(crate) fn earliest(deadlines: impl IntoIterator<Item = Option<Instant>>) -> Option<Instant> {
    deadlines.into_iter().flatten().min()
}
