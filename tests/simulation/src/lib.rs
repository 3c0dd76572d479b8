//! The real core in virtual time, against models of the gate, the IPoIB driver, the kernel's count of
//! memberships and OpenSM.
//!
//! A [`World`] is one node with one interface, and a remote host that only receives. It checks the
//! daemon's five rules as it runs, and panics when one is broken.
#![forbid(unsafe_code)]

mod count;
mod daemon;
mod driver;
mod gate;
mod network;
pub mod node;
mod rules;
mod script;
mod sm;
mod world;

pub use rules::Ledger;
pub use script::{Step, run_seed};
pub use sm::{FULL, SENDONLY, Sm};
pub use world::World;
