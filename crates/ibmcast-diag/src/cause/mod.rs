//! The causes that `doctor`, `explain`, `partitions` and `ping` give beyond the daemon's own, each
//! with its stable code, its rank and its fix.

pub mod catalogue;
mod logged;
mod node;
mod partitions;
mod peer;
mod sm_error;
pub(crate) mod words;

pub(crate) use logged::Logged;
pub use node::NodeFault;
pub(crate) use partitions::{Lint, Loss};
pub(crate) use peer::PeerCause;
pub(crate) use sm_error::{Detail, ErrCode};
