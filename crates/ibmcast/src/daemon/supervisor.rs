//! Telling systemd that the daemon is ready, alive or stopping. Without systemd this does nothing.

use std::time::{Duration, Instant};

use sd_notify::NotifyState;

#[derive(Debug)]
pub(super) struct Supervisor {
    watchdog: Option<Duration>,
    fed: Instant,
}

impl Supervisor {
    pub(super) fn ready() -> Self {
        notify(NotifyState::Ready);
        Self { watchdog: sd_notify::watchdog_enabled(), fed: Instant::now() }
    }

    /// For every turn of the event loop. Feeding early, on a turn that happens anyway, spares an
    /// idle node a wake-up.
    pub(super) fn note_turn(&mut self) {
        if self.watchdog.is_some_and(|limit| self.fed.elapsed() >= limit / 4) {
            notify(NotifyState::Watchdog);
            self.fed = Instant::now();
        }
    }

    /// When the loop must turn at the latest.
    pub(super) fn deadline(&self) -> Option<Instant> {
        self.fed.checked_add(self.watchdog? / 2)
    }

    pub(super) fn stopping(&self) {
        notify(NotifyState::Stopping);
    }
}

fn notify(state: NotifyState<'_>) {
    // A manager that misses a message acts on that by its own timeouts.
    let _ = sd_notify::notify(&[state]);
}
