//! The network edge: netlink, the gate and its eBPF program, diversion and replay.

mod bell;
mod clock;
mod error;
mod filter;
mod gate;
mod gate_maps;
mod layout;
mod links;
mod lists;
mod lull;
mod members;
mod netlink;
mod packet_socket;
mod programs;
mod qdisc;
mod replay;
mod reports;
mod table;
mod tap;
mod watch;

pub use bell::Bell;
pub use clock::Clock;
pub use error::Error;
pub use filter::Filter;
pub use gate::Gate;
pub use gate_maps::GateMaps;
pub use lists::GroupLists;
pub use members::Listings;
pub use netlink::Netlink;
pub use programs::Loader;
pub use qdisc::QdiscWait;
pub use replay::{Replayed, Replayer};
pub use reports::groups_left;
pub use table::{Entry, Table, Tables};
pub use tap::{Note, Tap};
pub use watch::{Notification, Watcher};
