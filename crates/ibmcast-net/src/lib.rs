//! The network edge: netlink, the gate and its eBPF program, diversion and replay.

mod bell;
mod clock;
mod error;
mod filter;
mod gate;
mod layout;
mod links;
mod lists;
mod members;
mod netlink;
mod packet_socket;
mod programs;
mod qdisc;
mod replay;
mod reports;
mod tap;
mod watch;

pub use bell::Bell;
pub use error::Error;
pub use filter::Filter;
pub use gate::Gate;
pub use lists::GroupLists;
pub use members::Listings;
pub use netlink::Netlink;
pub use programs::Loader;
pub use replay::{Replayed, Replayer};
pub use tap::{Note, Tap};
pub use watch::{Change, Watcher};
