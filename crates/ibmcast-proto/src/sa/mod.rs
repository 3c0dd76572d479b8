//! Management datagrams (MADs) to and from the subnet administrator and the switches.

mod dialect;
mod reply;
mod request;
mod smp;
mod status;
mod table;
mod wire;

pub use dialect::{Dialect, Heard, Phrasing};
pub use reply::{GroupRecord, MalformedReply, Reply, transaction_of};
pub use request::Request;
pub use smp::{MftBlock, PortMasks, SwitchAnswer, SwitchQuestion};
pub use status::SaStatus;
pub use table::{LinkRow, MemberFilter, MemberRow, NodeRow, SaKey, Table};
pub use wire::{MAD_LEN, with_transaction};
