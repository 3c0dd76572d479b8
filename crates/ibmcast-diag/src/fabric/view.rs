//! What is asked for, and how much of the fabric the answer covers.

use std::net::Ipv4Addr;
use std::str::FromStr;

use ibmcast_core::cause::words::partition_name;
use ibmcast_core::settings::GroupName;
use ibmcast_proto::{Mgid, PKey};
use serde::Serialize;

use super::Vantage;
use crate::cause::words::listed;

/// One group as a user names it. An IP address stands for its group in every partition.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Selection(GroupName);

impl Selection {
    pub(super) fn matches(self, mgid: Mgid) -> bool {
        self.0 == GroupName::Mgid(mgid) || self.0.mgid(broadcast_beside(mgid)) == mgid
    }
}

impl FromStr for Selection {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.parse::<Mgid>() {
            Ok(mgid) if mgid.is_broadcast() => Ok(GroupName::Mgid(mgid)),
            _ if matches!(text, "broadcast" | "255.255.255.255") => {
                Ok(GroupName::Address(Ipv4Addr::BROADCAST.into()))
            }
            _ => text.parse(),
        }
        .map(Self)
    }
}

/// The broadcast group of the interfaces that could use an IPoIB group.
pub(super) fn broadcast_beside(mgid: Mgid) -> Mgid {
    Mgid::broadcast_of(mgid.pkey()).with_scope(mgid.scope())
}

/// The part of the fabric that a report covers.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct View {
    /// The port that asked.
    pub port: String,
    /// Whether it had a key.
    pub with_key: bool,
    /// The partitions whose groups it sees. Not even a key shows those of any other.
    pub partitions: Vec<PKey>,
    /// Those in which it sees only some of the members.
    pub partly_seen: Vec<PKey>,
}

impl View {
    pub(super) fn of(vantage: &Vantage) -> Self {
        let mut partitions: Vec<_> = vantage.pkeys.iter().map(|pkey| pkey.base()).collect();
        partitions.retain(|pkey| pkey.0 != 0);
        partitions.sort_unstable();
        partitions.dedup();
        // The SA does not tell one limited member of another, so there is nobody to ask about. But
        // every port is in the default partition, at least as a limited member.
        let is_full = |pkey: PKey| vantage.pkeys.contains(&pkey.full());
        let sees_all = vantage.key.is_some() || is_full(PKey(0x7fff));
        let is_limited = |pkey: &&PKey| !sees_all && !is_full(**pkey);
        Self {
            port: vantage.name.clone(),
            with_key: vantage.key.is_some(),
            partly_seen: partitions.iter().filter(is_limited).copied().collect(),
            partitions,
        }
    }

    pub(super) fn sees_members_in(&self, pkey: PKey) -> bool {
        !self.partly_seen.contains(&pkey.base())
    }

    /// `the default partition and partition 0x0001`
    pub(super) fn partition_names(&self) -> String {
        names(&self.partitions)
    }

    /// What the report cannot show, in words.
    pub fn blind_spots(&self) -> Vec<String> {
        let Self { port, partly_seen, .. } = self;
        let mut spots =
            vec![format!("every partition but {}: {port} is in no other", self.partition_names())];
        if !partly_seen.is_empty() {
            spots.push(format!(
                "the other limited members of {}: {port} is one too, and has no key",
                names(partly_seen)
            ));
        }
        if !self.with_key {
            spots.push("members that are virtual functions: only a key shows them".into());
        }
        spots
    }
}

fn names(partitions: &[PKey]) -> String {
    listed(&partitions.iter().copied().map(partition_name).collect::<Vec<_>>())
}
