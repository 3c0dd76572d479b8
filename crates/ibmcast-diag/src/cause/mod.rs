//! The causes that `doctor`, `explain`, `partitions` and `ping` give beyond the daemon's own, each
//! with its stable code, its rank and its fix.

mod logged;
mod node;
mod partitions;
mod peer;
pub(crate) mod words;

pub(crate) use logged::{Detail, ErrCode, Logged};
pub use node::NodeFault;
pub(crate) use partitions::Lint;
pub(crate) use peer::PeerCause;
