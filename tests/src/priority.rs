//! Real-time priority, which stands in for a processor that a program would have to itself.

use std::io;

/// OpenSM has 50, and `ksoftirqd` 60.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Priority {
    Receiver = 40,
    Sender = 55,
}

/// For the calling thread.
#[allow(unsafe_code, reason = "nix has no wrapper for this call")]
pub(crate) fn take_real_time_priority(priority: Priority) {
    let parameters = libc::sched_param { sched_priority: priority as i32 };
    // SAFETY: the call only reads `parameters`, which outlives it.
    let result = unsafe { libc::sched_setscheduler(0, libc::SCHED_FIFO, &raw const parameters) };
    assert_eq!(result, 0, "{}", io::Error::last_os_error());
}
