//! The one catalogue of causes: every reason that the log, `status`, `doctor`, `explain`,
//! `partitions` and `ping` give, with its stable code, its rank and its fix.
//!
//! In a fix, what can be pasted stands between backticks, and each alternative may take a line.

mod daemon;
mod logged;
mod node;
mod partitions;
mod peer;
pub mod words;

use serde::{Deserialize, Serialize};

pub use daemon::Cause;
pub use logged::{Detail, ErrCode, Logged};
pub use node::NodeCause;
pub use partitions::Lint;
pub use peer::PeerCause;

/// How much a cause matters.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Severity {
    /// Routine, and as the settings ask.
    Info,
    /// It looks like an error and harms nothing.
    Noise,
    /// Nothing is lost, and something could be better.
    Advice,
    /// Something is limited or not as configured.
    Warning,
    /// Traffic that should flow does not.
    Outage,
}
