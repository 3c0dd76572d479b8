//! The causes that `doctor`, `explain`, `fabric`, `partitions` and `ping` give beyond the daemon's own, each
//! with its stable code, its rank and its fix.

pub mod catalogue;
mod fabric;
mod logged;
mod node;
mod partitions;
mod peer;
mod sm_error;
pub(crate) mod words;

pub(crate) use fabric::{FabricCause, NoSmps};
pub(crate) use logged::Logged;
pub use node::NodeFault;
pub(crate) use partitions::{Lint, Loss};
pub(crate) use peer::PeerCause;
pub(crate) use sm_error::{Detail, ErrCode};
