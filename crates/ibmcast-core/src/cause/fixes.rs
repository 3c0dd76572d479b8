//! Fixes that several causes share.
//!
//! None is a line for partitions.conf. What such a line does depends on the rest of the file, and
//! the first one switches OpenSM's built-in definition off, so `partitions suggest` writes the file.

use std::fmt::Display;

use ibmcast_proto::PKey;

/// What makes OpenSM act on a new partitions.conf.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
pub enum Activation {
    /// Enough for new members and new groups.
    #[strum(to_string = "send OpenSM SIGHUP")]
    Reread,
    /// A group keeps its values for as long as the SM runs.
    #[strum(to_string = "restart OpenSM")]
    Restart,
}

/// The fix for a table that is full, or nearly so.
pub const FREE_MLIDS: &str = "stop the program that fills the table";
/// The fix for an SM that is gone.
pub const START_SM: &str = "start the subnet manager";
/// The fix for an SM that is stuck.
pub const RESTART_SM: &str = "if it lasts, restart the subnet manager";
/// For what `doctor` can tell apart, and its reader cannot.
pub const ASK_DOCTOR: &str = "`ibmcast doctor` on that node gives the cause and its fix";
/// For what only partitions.conf can tell.
pub const CHECK_FILE: &str =
    "`ibmcast partitions check FILE` gives the fix, where FILE is the SM's partitions.conf";

/// A change to the partitions.conf that has just been read.
pub fn rewrite_this_file(options: impl Display, activation: Activation) -> String {
    format!("install what `ibmcast partitions suggest FILE {options}` prints, and {activation}")
}

/// A change to a partitions.conf that has not been seen.
pub fn rewrite_file(options: impl Display, activation: Activation) -> String {
    let change = rewrite_this_file(options, activation);
    format!("{change}; FILE is the SM's partitions.conf, or /dev/null if it has none")
}

/// Gives a partition's broadcast group, and so every IP group of it, other values.
pub fn change_flags(pkey: PKey, flags: impl Display) -> String {
    rewrite_file(format!("--ipoib {},{flags}", pkey.base()), Activation::Restart)
}

/// Settings as a file of their own, since a line that is added to a file falls in its last section.
pub fn drop_in(settings: impl Display) -> String {
    format!("save `{settings}` as the last file in the settings' conf.d, and run `ibmcast reload`")
}

/// The two ways to give a partition its broadcast group.
pub fn add_broadcast_group(pkey: PKey) -> String {
    format!(
        "{}\nor, where the daemon runs, {}",
        rewrite_file(format!("--ipoib {}", pkey.base()), Activation::Reread),
        drop_in("create_broadcast_group = 1")
    )
}
