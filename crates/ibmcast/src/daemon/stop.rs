//! The signals that stop the daemon.

use std::io;

use tokio::signal::unix::{Signal, SignalKind, signal};

const KINDS: [SignalKind; 2] = [SignalKind::terminate(), SignalKind::interrupt()];

/// Catches SIGTERM and SIGINT until it is dropped. From then on either ends the process, whatever
/// that is waiting for.
pub(super) struct StopSignals([Signal; 2]);

impl StopSignals {
    pub(super) fn catch() -> io::Result<Self> {
        let [terminate, interrupt] = KINDS.map(signal);
        Ok(Self([terminate?, interrupt?]))
    }

    /// Waits for the first.
    pub(super) async fn first(mut self) {
        let [terminate, interrupt] = &mut self.0;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }
}

impl Drop for StopSignals {
    #[allow(unsafe_code, reason = "tokio never gives a signal back")]
    fn drop(&mut self) {
        for kind in KINDS {
            // SAFETY: the default action runs no code of ours.
            unsafe { libc::signal(kind.as_raw_value(), libc::SIG_DFL) };
        }
    }
}
