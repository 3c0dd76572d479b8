//! Phrases that several causes share, beside the daemon's.

use std::fmt::Display;

use ibmcast_core::cause::words::{group_name, partition_name};
use ibmcast_proto::{Difference, Mgid};

/// `224.0.1.1 (NTP) on the default partition`
pub(crate) fn group_and_partition(mgid: Mgid) -> String {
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

/// The partitions.conf flags that give the configured values, each after a comma.
pub(crate) fn further_flags(differences: &[Difference]) -> String {
    let flags = differences.iter().filter_map(|difference| difference.partitions_flag.as_ref());
    flags.map(|flag| format!(", {flag}")).collect()
}
