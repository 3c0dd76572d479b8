//! Phrases that several causes share, beside the daemon's.

use std::fmt::Display;

use ibmcast_core::cause::words::{group_name, partition_name};
use ibmcast_proto::Mgid;

/// `224.0.1.1 (NTP) on the default partition`
fn group_and_partition(mgid: Mgid) -> String {
    match mgid.is_ipoib() {
        true => format!("{} on {}", group_name(mgid), partition_name(mgid.pkey())),
        false => group_name(mgid),
    }
}

/// `a, b and c`
pub(crate) fn listed(items: &[impl Display]) -> String {
    let mut items: Vec<_> = items.iter().map(ToString::to_string).collect();
    match items.pop() {
        Some(last) if !items.is_empty() => format!("{} and {last}", items.join(", ")),
        last => last.unwrap_or_default(),
    }
}

/// `group_and_partition`, where the group is known.
pub(crate) fn named(group: Option<Mgid>) -> String {
    group.map_or_else(|| "a group".into(), group_and_partition)
}

/// `word` for a shell. An interface's name can hold anything but a slash, a colon and white space.
pub(crate) fn quoted(word: &str) -> String {
    shlex::try_quote(word).map_or_else(|_| "IFACE".into(), Into::into)
}
