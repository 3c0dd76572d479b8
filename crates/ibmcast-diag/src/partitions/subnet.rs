//! The partitions and groups that the definitions add up to.

use std::collections::{BTreeMap, HashMap};

use ibmcast_proto::{ChosenAttributes, GroupAttributes, HopLimit, Mgid, PKey, QKey, Sl};

use super::flags::Flags;
use super::{DefinedGroup, Findings};
use crate::cause::Lint;

pub(super) const DEFAULT: PKey = PKey(0x7fff);

/// Whom one entry of a member list adds. Routers count as nobody, since few fabrics have any.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Members {
    /// `NONE`
    Nobody,
    /// `ALL_SWITCHES`
    Switches,
    /// `SELF`
    Manager,
    /// A port, by its GUID.
    OneHost(u64),
    /// `ALL` or `ALL_CAS`
    AllHosts,
}

/// One entry of a member list.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Membership {
    pub(super) pkey: PKey,
    pub(super) members: Members,
    pub(super) full: bool,
    /// `indx0`, which makes this the partition of the ports' main interfaces.
    pub(super) first_in_table: bool,
}

/// All that a file says beside its groups.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct Partitions {
    /// In the order of the file, since a later entry overrides an earlier one.
    pub(super) memberships: Vec<Membership>,
    /// The SL of unicast paths, where it is not 0. Every header of a partition sets it anew.
    pub(super) path_sls: BTreeMap<PKey, Sl>,
}

#[derive(Debug, Default)]
struct Partition {
    line: Option<usize>,
    has_members: bool,
    /// Other than the SM's own.
    has_hosts: bool,
    has_full_host: bool,
    has_full_manager: bool,
}

#[derive(Debug)]
pub(super) struct Subnet {
    /// By P_Key without the full-member bit.
    partitions: BTreeMap<PKey, Partition>,
    names: HashMap<String, PKey>,
    last_generated: u16,
    groups: HashMap<Mgid, DefinedGroup>,
    written: Partitions,
}

impl Subnet {
    /// Before any file, the SM is a full member of the default partition, and the rest limited.
    pub(super) fn new() -> Self {
        Self {
            partitions: [(
                DEFAULT,
                Partition {
                    has_members: true,
                    has_hosts: true,
                    has_full_manager: true,
                    ..Partition::default()
                },
            )]
            .into(),
            names: [("Default".to_owned(), DEFAULT)].into(),
            last_generated: 0,
            groups: HashMap::new(),
            written: Partitions::default(),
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

    pub(super) fn set_path_sl(&mut self, pkey: PKey, sl: Sl) {
        match sl.get() {
            0 => self.written.path_sls.remove(&pkey),
            _ => self.written.path_sls.insert(pkey, sl),
        };
    }

    pub(super) fn add_members(&mut self, membership: Membership) {
        let Membership { pkey, members, full, .. } = membership;
        if members == Members::Nobody {
            return;
        }
        self.written.memberships.push(membership);
        let partition = self.partitions.entry(pkey).or_default();
        partition.has_members = true;
        partition.has_hosts |= matches!(members, Members::AllHosts | Members::OneHost(_));
        match members {
            Members::AllHosts => {
                (partition.has_full_host, partition.has_full_manager) = (full, full)
            }
            Members::OneHost(_) => partition.has_full_host |= full,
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
    pub(super) fn finish(self, findings: &mut Findings) -> (Vec<DefinedGroup>, Partitions) {
        let Self { groups, partitions, written, .. } = self;
        let has_ipoib = |pkey| groups.contains_key(&Mgid::broadcast_of(pkey));
        let ip_works_elsewhere =
            partitions.iter().any(|(&pkey, partition)| partition.has_full_host && has_ipoib(pkey));
        for (&pkey, partition) in &partitions {
            findings.line = partition.line;
            findings.add(&match *partition {
                Partition { has_full_host: false, has_full_manager: false, .. }
                    if pkey == DEFAULT =>
                {
                    Lint::SmLimited
                }
                Partition { has_members: false, .. } => Lint::NoMembers(pkey),
                // Vendors ship partitions for their switches' own use.
                Partition { has_hosts: false, .. } => continue,
                _ if !has_ipoib(pkey) => Lint::NoIpoib(pkey),
                Partition { has_full_host: true, .. } => continue,
                Partition { has_full_manager: true, .. } => {
                    Lint::OnlySmFull { pkey, ip_works_elsewhere }
                }
                _ => Lint::NoFullMember(pkey),
            });
        }
        let survives = |pkey| partitions.get(&pkey).is_some_and(|partition| partition.has_members);
        (sorted(groups, survives), written)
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
