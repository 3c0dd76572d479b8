//! The network edge: netlink, the gate and its eBPF program, diversion and replay.

mod clock;
mod error;
mod filter;
mod gate;
mod layout;
mod links;
mod members;
mod netlink;
mod packet_socket;
mod replay;
mod reports;
mod tap;
mod watch;

pub use error::Error;
pub use filter::Filter;
pub use gate::Gate;
pub use members::Listings;
pub use netlink::Netlink;
pub use replay::{Replayed, Replayer};
pub use tap::{Note, Tap};
pub use watch::{Change, Watcher};
