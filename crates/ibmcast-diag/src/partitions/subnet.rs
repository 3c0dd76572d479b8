//! The partitions and groups that the definitions add up to.

use std::collections::{BTreeMap, HashMap};

use ibmcast_proto::{ChosenAttributes, GroupAttributes, HopLimit, Mgid, PKey, QKey};

use super::flags::Flags;
use super::{DefinedGroup, Findings};
use crate::cause::Lint;

const DEFAULT: PKey = PKey(0x7fff);

/// Whom one entry of a member list adds. Routers count as nobody, since few fabrics have any.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Members {
    Nobody,
    Switches,
    Manager,
    OneHost,
    AllHosts,
}

#[derive(Debug, Default)]
struct Partition {
    line: Option<usize>,
    has_members: bool,
    has_full_host: bool,
    /// With no other full member, this is how a partition is kept for management.
    has_full_manager: bool,
}

#[derive(Debug)]
pub(super) struct Subnet {
    /// By P_Key without the full-member bit.
    partitions: BTreeMap<PKey, Partition>,
    names: HashMap<String, PKey>,
    last_generated: u16,
    groups: HashMap<Mgid, DefinedGroup>,
}

impl Subnet {
    /// Before any file, the SM is a full member of the default partition, and the rest limited.
    pub(super) fn new() -> Self {
        Self {
            partitions: [(
                DEFAULT,
                Partition { has_members: true, has_full_manager: true, ..Partition::default() },
            )]
            .into(),
            names: [("Default".to_owned(), DEFAULT)].into(),
            last_generated: 0,
            groups: HashMap::new(),
        }
    }

    /// Finds or makes a partition. One with no P_Key goes by its name, or gets a free one.
    pub(super) fn partition(
        &mut self,
        name: &str,
        written: PKey,
        findings: &mut Findings,
    ) -> Option<PKey> {
        let pkey = match (written.base(), self.names.get(name)) {
            (PKey(0), Some(&named)) => named,
            (PKey(0), None) => {
                let free = (self.last_generated + 1..DEFAULT.0)
                    .map(PKey)
                    .find(|pkey| !self.partitions.contains_key(pkey))?;
                self.last_generated = free.0;
                findings.add(&Lint::GeneratedPKey(free));
                free
            }
            (base, _) => base,
        };
        if !name.is_empty() && !self.partitions.contains_key(&pkey) {
            let named = self.names.entry(name.to_owned()).or_insert(pkey);
            *named = pkey.min(*named);
        }
        let partition = self.partitions.entry(pkey).or_default();
        partition.line = partition.line.or(findings.line);
        Some(pkey)
    }

    pub(super) fn add_members(&mut self, pkey: PKey, members: Members, full: bool) {
        let partition = self.partitions.entry(pkey).or_default();
        partition.has_members |= members != Members::Nobody;
        match members {
            Members::AllHosts => {
                (partition.has_full_host, partition.has_full_manager) = (full, full)
            }
            Members::OneHost => partition.has_full_host |= full,
            Members::Manager => partition.has_full_manager = full,
            Members::Nobody | Members::Switches => {}
        }
    }

    /// Creates the group once for each of its scopes, whatever scope its MGID has.
    pub(super) fn create(
        &mut self,
        written: Mgid,
        pkey: PKey,
        mut flags: Flags,
        findings: &mut Findings,
    ) {
        if written.is_ipoib() && flags.values.qkey == QKey(0) {
            flags.values.qkey = GroupAttributes::IPOIB_DEFAULT.qkey;
        }
        if self.groups.contains_key(&written) {
            return self.create_one(written, pkey, flags, findings);
        }
        let scopes = if flags.scopes == 0 { 1 << Mgid::LINK_LOCAL } else { flags.scopes };
        for scope in (0..16).filter(|scope| scopes >> scope & 1 == 1) {
            let created = written.with_scope(scope);
            if scopes >> written.scope() & 1 == 0 {
                findings.add(&Lint::ScopeReplaced { written, created });
            }
            self.create_one(created, pkey, flags, findings);
        }
    }

    fn create_one(&mut self, mgid: Mgid, pkey: PKey, flags: Flags, findings: &mut Findings) {
        let hop_limit = HopLimit(if mgid.scope() == Mgid::LINK_LOCAL { 0 } else { u8::MAX });
        let attributes = GroupAttributes { hop_limit, ..flags.values };
        let differences =
            |wanted: GroupAttributes, actual| ChosenAttributes::from(wanted).differences(&actual);
        if let Some(first) = self.groups.get(&mgid) {
            if first.attributes != attributes {
                findings.add(&Lint::Redefined(mgid, differences(attributes, first.attributes)));
            }
            return;
        }
        let broadcast = Mgid::broadcast_of(pkey).with_scope(mgid.scope());
        if mgid.is_ipoib() && mgid != broadcast {
            let Some(broadcast) = self.groups.get(&broadcast) else {
                return findings.add(&Lint::GroupWithoutBroadcast(mgid));
            };
            if broadcast.attributes != attributes {
                findings
                    .add(&Lint::Unjoinable(mgid, differences(broadcast.attributes, attributes)));
            }
        }
        if mgid.reserved_because().is_some() {
            findings.add(&Lint::ReservedMgid(mgid));
        } else if !flags.has_usable_rate_and_mtu() {
            findings.add(&Lint::InvalidRateOrMtu(mgid));
        } else {
            self.groups.insert(
                mgid,
                DefinedGroup { mgid, pkey: pkey.full(), attributes, line: findings.line },
            );
        }
    }

    /// The groups once the whole file is read and partitions with no member are deleted.
    pub(super) fn into_groups(self, findings: &mut Findings) -> Vec<DefinedGroup> {
        for (&pkey, partition) in &self.partitions {
            findings.line = partition.line;
            let has_full_member = partition.has_full_host || partition.has_full_manager;
            if pkey == DEFAULT && !has_full_member {
                findings.add(&Lint::SmLimited);
            } else if !partition.has_members {
                findings.add(&Lint::NoMembers(pkey));
            } else if !self.groups.contains_key(&Mgid::broadcast_of(pkey)) {
                findings.add(&Lint::NoIpoib(pkey));
            } else if !has_full_member {
                findings.add(&Lint::NoFullMember(pkey));
            }
        }
        let Self { groups, partitions, .. } = self;
        sorted(groups, |pkey| partitions.get(&pkey).is_some_and(|partition| partition.has_members))
    }

    /// The groups after OpenSM has rejected the file: those that it had by then made in the
    /// default partition stay.
    pub(super) fn into_fallback(mut self) -> Vec<DefinedGroup> {
        self.create(
            Mgid::broadcast_of(DEFAULT),
            DEFAULT,
            Flags::default(),
            &mut Findings::default(),
        );
        sorted(self.groups, |pkey| pkey == DEFAULT)
    }
}

fn sorted(
    groups: HashMap<Mgid, DefinedGroup>,
    survives: impl Fn(PKey) -> bool,
) -> Vec<DefinedGroup> {
    let mut groups: Vec<_> =
        groups.into_values().filter(|group| survives(group.pkey.base())).collect();
    groups.sort_by_key(|group| (group.pkey, !group.mgid.is_broadcast(), group.mgid));
    groups
}
