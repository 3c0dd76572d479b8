//! The lab: Linux's IPoIB driver and OpenSM on an emulated fabric, inside a QEMU guest.
//!
//! A scenario starts a [`Lab`], acts through its [`Host`]s, and judges by what a [`Receiver`] got,
//! what the [`Sa`] has on record and what crossed the [`Wire`]. None of that uses the product's
//! crates. Anything that goes wrong panics, which fails the scenario. `docs/lab.md` is the manual.

mod agent;
mod bpf;
mod clock;
mod datagram;
mod fabric;
mod host;
mod kernel_log;
mod lab;
mod outage;
mod priority;
mod process;
mod receiver;
mod record;
mod sa;
mod sender;
mod sm;
mod store;
mod traffic;
mod tree;
mod umad;
mod wire;

pub use agent::{Agent, AgentBuilder};
pub use bpf::{bpf_map_entries, fill_tcx_egress};
pub use clock::{eventually, millis, now, secs, sleep};
pub use fabric::{Activity, Fabric, Garble, Oddity};
pub use host::{ChildBy, Host};
pub use lab::{Lab, LabBuilder};
pub use nix::sys::signal::Signal;
pub use process::{Output, Process, proc_figure, wake_ups};
pub use receiver::{Arrival, Receiver, Tally};
pub use record::{Gid, Record, broadcast_mgid, join_state, mask, mgid, mgid_in, port_gid};
pub use sa::{Answer, Sa, status};
pub use sender::{Flow, Sender};
pub use sm::Sm;
pub use store::Store;
pub use traffic::{Sent, Traffic};
pub use tree::{Hop, Tree};
pub use wire::{Event, Forwarding, MEMBER_RECORD, Method, Packet, SM_INFO_RECORD, SaMessage, Wire};

/// Users in the guest's `/etc/passwd`.
pub mod uid {
    /// `alice`
    pub const ALICE: u32 = 1000;
    /// `bob`
    pub const BOB: u32 = 1001;
    /// `carol`
    pub const CAROL: u32 = 1002;
    /// `nobody`
    pub const NOBODY: u32 = 65534;
}

/// Holds a scenario's files, and goes with it.
const SCRATCH: &str = "/run/lab";
