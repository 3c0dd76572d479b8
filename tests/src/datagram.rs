//! What senders write at the start of each datagram, and receivers count.

use zerocopy::{FromBytes, Immutable, IntoBytes};

pub(crate) const PORT: u16 = 5000;

#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Stamp {
    /// When the sender began, which also tells senders apart.
    pub(crate) started_ns: u64,
    pub(crate) sent_ns: u64,
    pub(crate) sequence: u64,
}
