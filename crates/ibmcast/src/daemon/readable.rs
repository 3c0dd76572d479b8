//! Reading from a descriptor on the event loop.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::AsRawFd;
use std::task::{Context, Poll, ready};

use tokio::io::unix::AsyncFd;

/// How much is read from one source before the others have their turn.
pub(super) const BATCH: usize = 64;

/// What the event loop may watch.
///
/// # Safety
/// The type owns the descriptor that `as_raw_fd` gives: the same open one until it is dropped.
pub(super) unsafe trait OwnsDescriptor: AsRawFd {}

// SAFETY: that is its purpose.
unsafe impl OwnsDescriptor for std::os::fd::OwnedFd {}
// SAFETY: it has its ring buffer's map from `load` on.
unsafe impl OwnsDescriptor for ibmcast_net::Bell {}
// SAFETY: it has its file from the start. A deleted device takes a new `Tap`.
unsafe impl OwnsDescriptor for ibmcast_net::Tap {}
// SAFETY: it has its socket from `open` on.
unsafe impl OwnsDescriptor for ibmcast_net::Watcher {}
// SAFETY: likewise.
unsafe impl OwnsDescriptor for ibmcast_net::ChainWatcher {}
// SAFETY: only dropping it closes its event channel.
unsafe impl OwnsDescriptor for ibmcast_rdma::Holds {}
// SAFETY: only dropping it closes its device context.
unsafe impl OwnsDescriptor for ibmcast_rdma::PortWatcher {}
// SAFETY: only dropping it closes its umad port.
unsafe impl OwnsDescriptor for ibmcast_rdma::SaClient {}

/// Has the event loop watch the source.
pub(super) fn register<S: OwnsDescriptor>(source: S) -> io::Result<AsyncFd<S>> {
    // SAFETY: the trait promises what this asks for.
    Ok(unsafe { AsyncFd::register(source) }?)
}

/// Calls `read` once the source is readable; `WouldBlock` from it means waiting again.
pub(super) fn poll_read<S: AsRawFd, T>(
    source: &mut AsyncFd<S>,
    cx: &mut Context<'_>,
    mut read: impl FnMut(&mut S) -> io::Result<T>,
) -> Poll<io::Result<T>> {
    loop {
        let mut guard = ready!(source.poll_read_ready_mut(cx))?;
        if let Ok(outcome) = guard.try_io(|source| read(source.get_mut())) {
            return Poll::Ready(outcome);
        }
    }
}

/// Reads until there is no more or the batch is full.
pub(super) fn read_batch<S: AsRawFd, T>(
    source: &mut AsyncFd<S>,
    cx: &mut Context<'_>,
    mut read: impl FnMut(&mut S) -> io::Result<T>,
) -> Vec<T> {
    let mut batch = Vec::new();
    let _ = poll_read(source, cx, |source| {
        while batch.len() < BATCH {
            // Only a deleted tap fails otherwise, and netlink tells of that.
            batch.push(read(source).map_err(|_| io::ErrorKind::WouldBlock)?);
        }
        Ok(())
    });
    batch
}
