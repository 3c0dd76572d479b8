//! The daemon's causes: every reason that the log and `status` give, with its stable code, its
//! rank and its fix. `ibmcast-diag` has those of the diagnosing commands.
//!
//! A fix is something that ends the fault, and `tests/scenarios/fixes` tries each one. What can be
//! pasted stands between backticks, and each alternative takes a line. A hint on where to look is
//! part of the text.

mod daemon;
pub mod fixes;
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

/// A cause in words.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Explanation {
    /// A stable name for it.
    pub code: String,
    /// How much it matters.
    pub severity: Severity,
    /// What happened and why.
    pub text: String,
    /// What to do about it.
    pub fix: Option<String>,
}
