//! The policy and the state machine: events and time in, actions out. No I/O.
//!
//! Start at [`Agent`].
#![forbid(unsafe_code)]

mod action;
mod agenda;
mod agent;
mod backoff;
pub mod cause;
mod clock;
mod deadlines;
mod event;
#[cfg(test)]
mod fixtures;
mod group;
mod interface;
pub mod limits;
mod link;
mod notice;
mod outbox;
mod pacer;
mod packet;
mod pin_terms;
mod pins;
mod port;
mod shared;
mod shares;
pub mod status;
mod terms;
mod usage;

pub use action::{Action, InterfaceAction};
pub use agent::{Agent, StatusDraft};
pub use cause::{Cause, Severity};
pub use event::{Event, HoldError, InterfaceEvent};
pub use ibmcast_settings::{self as settings, GroupName, printable};
pub use link::{Egress, IfIndex, Link, PortState};
pub use notice::{Notice, Subject};
pub use packet::{Destination, GateMode, GateReading, GateRule, GateTerms, Packet, Sequence, Uid};
pub use pin_terms::PinTerms;
pub use pins::{PinError, PinSelector, RuntimePin, Saved};
pub use usage::is_kernels_own;
