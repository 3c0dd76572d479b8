//! Phrases that several causes share.

use std::fmt::Display;
use std::net::IpAddr;

use ibmcast_proto::{Difference, Mgid, PKey, well_known_name};

use super::Severity;
use crate::cause::Explanation;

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

/// `sl is 0, not 3; ...`
pub fn contrast(differences: &[Difference]) -> String {
    let each =
        differences.iter().map(|d| format!("{} is {}, not {}", d.setting, d.actual, d.configured));
    each.collect::<Vec<_>>().join("; ")
}
