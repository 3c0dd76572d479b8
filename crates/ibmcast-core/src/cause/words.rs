//! Phrases that several causes share.

use std::fmt::Display;
use std::net::IpAddr;

use ibmcast_proto::{Difference, Mgid, PKey, well_known_name};

use super::Severity;
use crate::status::Explanation;

impl Severity {
    /// An explanation of this rank, with no fix.
    pub fn says(self, code: &str, text: impl Into<String>) -> Explanation {
        Explanation { code: code.to_owned(), severity: self, text: text.into(), fix: None }
    }
}

impl Explanation {
    /// The same, with this fix.
    pub fn fixed_by(self, fix: impl Into<String>) -> Self {
        Self { fix: Some(fix.into()), ..self }
    }
}

/// A group's `name`, and what its address is known to be used for: `224.0.1.1 (NTP)`.
pub fn with_use(name: impl Display, address: Option<IpAddr>) -> String {
    match address.and_then(well_known_name) {
        Some(usage) => format!("{name} ({usage})"),
        None => name.to_string(),
    }
}

/// `224.0.1.1 (NTP)`, or the MGID of a group that is not IP's.
pub fn group_name(mgid: Mgid) -> String {
    match mgid.likely_address() {
        _ if mgid.is_broadcast() => "the broadcast group".into(),
        Some(address) => with_use(address, Some(address)),
        None => mgid.to_string(),
    }
}

/// `the default partition` or `partition 0x0001`.
pub fn partition_name(pkey: PKey) -> String {
    match pkey.base() {
        PKey(0x7fff) => "the default partition".into(),
        base => format!("partition {base}"),
    }
}

/// How a definition in partitions.conf starts. One for a known P_Key adds to that partition.
pub fn partition_header(pkey: PKey) -> String {
    match pkey.base() {
        PKey(0x7fff) => "Default=0x7fff".into(),
        base => format!("p{:04x}={base}", base.0),
    }
}

/// `sl is 0, not 3; ...`
pub fn contrast(differences: &[Difference]) -> String {
    let each =
        differences.iter().map(|d| format!("{} is {}, not {}", d.setting, d.actual, d.configured));
    each.collect::<Vec<_>>().join("; ")
}

/// The fix that is one more line in partitions.conf.
pub fn add_to_partitions(line: impl Display) -> String {
    format!("add `{line}` to partitions.conf and send OpenSM SIGHUP")
}

/// A group keeps its values for as long as it has members, so SIGHUP is not enough.
pub fn change_flags(pkey: PKey, flags: impl Display) -> String {
    format!("in partitions.conf give {} `{flags}`, and restart OpenSM", partition_name(pkey))
}

/// The fix for a partition with no broadcast group.
pub fn add_ipoib_flag(pkey: PKey) -> String {
    let line = format!("{}, ipoib : ;", partition_header(pkey));
    format!("{}, or set create_broadcast_group = 1", add_to_partitions(line))
}

/// The fix for a full table.
pub const FREE_MLIDS: &str = "find what fills the table with `saquery -g` and stop it; `consolidate_ipv6_snm_req TRUE` in opensm.conf frees one MLID per host";
