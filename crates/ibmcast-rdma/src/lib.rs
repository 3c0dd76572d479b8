//! The RDMA edge: umad, rdma_cm and verbs behind safe types that never block.
//!
//! The C libraries are loaded at run time, so the binary also runs where they are missing.
#![allow(unsafe_code)]

mod error;
mod exchange;
mod holds;
mod inspect;
mod sa;
mod sysfs;
mod umad;
mod verbs;

pub use error::Error;
pub use exchange::Exchange;
pub use holds::{HoldEvent, Holds};
pub use inspect::PortAddress;
pub use sa::SaClient;
pub use sysfs::PortName;
pub use verbs::{PortDetails, PortEvent, PortWatcher};

use std::io;
use std::os::fd::{BorrowedFd, RawFd};

/// Makes a descriptor that a C library owns non-blocking.
///
/// # Safety
/// `fd` must be open.
unsafe fn set_nonblocking(fd: RawFd) -> io::Result<()> {
    // SAFETY: the caller vouches for the descriptor, and it is not kept.
    Ok(rustix::io::ioctl_fionbio(unsafe { BorrowedFd::borrow_raw(fd) }, true)?)
}
