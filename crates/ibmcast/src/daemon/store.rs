//! systemd's store of descriptors, which keeps the tap and the spool from a killed daemon to the next.
//! Without systemd nothing is stored.

use std::os::fd::{AsFd, FromRawFd, OwnedFd};

use sd_notify::NotifyState::{FdName, FdStore, FdStoreRemove};

pub(super) const TAP: &str = "tap";
/// A change of the spool's layout or of the gate's notes takes another name.
pub(super) const SPOOL: &str = "spool-1";

/// What an earlier daemon has stored.
#[derive(Debug, Default)]
pub(super) struct Stored {
    pub(super) tap: Option<OwnedFd>,
    pub(super) spool: Option<OwnedFd>,
}

impl Stored {
    /// Only for the daemon's start.
    #[allow(unsafe_code)]
    pub(super) fn take() -> Self {
        let mut stored = Self::default();
        for (descriptor, name) in sd_notify::listen_fds_with_names().into_iter().flatten() {
            let place = match name.as_str() {
                TAP => &mut stored.tap,
                SPOOL => &mut stored.spool,
                _ => continue,
            };
            // SAFETY: the manager has opened it for this process, and nothing else here takes it.
            *place = Some(unsafe { OwnedFd::from_raw_fd(descriptor) });
        }
        stored
    }
}

pub(super) fn put(name: &str, descriptor: impl AsFd) {
    remove(name);
    // A manager that refuses says so in its own log, and the daemon works as it does without one.
    let _ = sd_notify::notify_with_fds(&[FdStore, FdName(name)], &[descriptor.as_fd()]);
}

pub(super) fn remove(name: &str) {
    let _ = sd_notify::notify(&[FdStoreRemove, FdName(name)]);
}
