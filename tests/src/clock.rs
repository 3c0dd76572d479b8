//! The guest's time. By default it counts instructions, and waiting costs next to nothing.

pub use std::thread::sleep;
use std::time::Duration;

use nix::time::ClockId;

/// Time since the guest booted: the clock of the wire log and of every tally.
pub fn now() -> Duration {
    ClockId::CLOCK_MONOTONIC.now().expect("the monotonic clock").into()
}

/// So many seconds.
pub const fn secs(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// So many milliseconds.
pub const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// Waits until `condition` holds and returns how long that took. Panics after `timeout`.
#[track_caller]
pub fn eventually(timeout: Duration, what: &str, condition: impl FnMut() -> bool) -> Duration {
    match poll(timeout, condition) {
        Some(waited) => waited,
        None => panic!("not within {timeout:?}: {what}"),
    }
}

pub(crate) fn poll(timeout: Duration, mut condition: impl FnMut() -> bool) -> Option<Duration> {
    let start = now();
    loop {
        let holds = condition();
        let waited = now() - start;
        if holds {
            return Some(waited);
        }
        let left = timeout.checked_sub(waited)?;
        // Backing off keeps long waits cheap and the result good to about a tenth.
        sleep((waited / 10).clamp(millis(5), secs(1)).min(left));
    }
}
