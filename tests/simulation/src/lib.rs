//! The real core and the real gate in virtual time, against models of the IPoIB driver, the kernel's
//! count of memberships and OpenSM.
//!
//! A [`World`] is one node with one port, and a remote host that only receives. It checks the
//! daemon's five rules and its policy as it runs, and panics when one is broken.

mod convergence;
mod count;
mod daemon;
mod driver;
pub mod gate;
mod ledger;
mod network;
pub mod node;
mod perform;
mod rules;
mod script;
mod sender;
mod sm;
mod step;
mod world;

pub use ledger::{Ledger, Proof};
pub use script::run_seed;
pub use sm::{Activity, FULL, SENDONLY, Sm};
pub use step::Step;
pub use world::World;
