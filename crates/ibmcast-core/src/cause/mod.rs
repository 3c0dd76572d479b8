//! The daemon's causes: every reason that the log and `status` give, with its stable code, its
//! rank and its fix. `ibmcast-diag` has those of the diagnosing commands.
//!
//! In a fix, what can be pasted stands between backticks, and each alternative may take a line.

mod daemon;
mod node;
pub mod words;

use serde::{Deserialize, Serialize};

pub use daemon::Cause;
pub use node::NodeCause;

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
