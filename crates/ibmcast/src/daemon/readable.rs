//! Reading from a descriptor on the event loop.

use std::io;
use std::os::fd::AsRawFd;
use std::task::{Context, Poll, ready};

use tokio::io::unix::AsyncFd;

/// Has the event loop watch one of the edge's types.
#[allow(unsafe_code)]
pub(super) fn register<S: AsRawFd>(source: S) -> io::Result<AsyncFd<S>> {
    // SAFETY: each of those types owns one descriptor, from its making until it is dropped.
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
