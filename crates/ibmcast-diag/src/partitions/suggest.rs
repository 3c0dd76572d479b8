//! Changing a site's partitions.conf, and nothing else that it says.
//!
//! The new file is read back as OpenSM would read it, with QoS on and off, and is given out only if
//! it differs from the old one in just what was asked for.

use std::collections::{BTreeMap, BTreeSet};

use ibmcast_core::cause::fixes::Activation;
use ibmcast_core::cause::words::{contrast, partition_name};
use ibmcast_proto::{ChosenAttributes, GroupAttributes, HopLimit, Mgid, PKey};

use super::definitions::{self, Wanted};
use super::layout::{HeaderEdit, Layout};
use super::reader;
use super::subnet::{DEFAULT, Members, Membership, Partitions};
use crate::cause::Lint;

/// What OpenSM does with no file, and stops doing at a file's first definition.
const BUILT_IN: &str = "Default=0x7fff, ipoib : ALL=full ;\n";

/// A port that is to be in a partition.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct NewMember {
    /// The partition.
    pub pkey: PKey,
    /// The port.
    pub port: Members,
    /// Whether it is to reach the limited members too.
    pub full: bool,
}

/// What a file is to say.
#[derive(Debug, Clone, Default)]
pub struct Changes {
    /// Ports to add.
    pub members: Vec<NewMember>,
    /// Partitions that are to have a broadcast group, with these values. Their IP groups follow.
    pub broadcasts: Vec<(PKey, ChosenAttributes)>,
    /// IP groups, which get their broadcast group's values.
    pub ip_groups: BTreeSet<Mgid>,
    /// Other groups, with their partition and values. One that the file has is left as it is.
    pub other_groups: BTreeMap<Mgid, (PKey, GroupAttributes)>,
    /// Broadcast groups as the SA has them. A file that says otherwise is not the one in force.
    pub in_force: BTreeMap<Mgid, GroupAttributes>,
}

/// A changed file.
#[derive(Debug)]
pub struct Suggestion {
    /// All of it.
    pub file: Vec<u8>,
    /// What makes it take effect.
    pub activation: Activation,
}

/// Why a file cannot be changed safely.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    /// OpenSM does not take the file as it is.
    #[error("OpenSM rejects it as it is; `ibmcast partitions check` says where")]
    Rejected,
    /// The file does not have the partition.
    #[error("it gives {} no member; if it is the file that the SM reads, add --member {},GUID", partition_name(*.0), .0.base())]
    NoPartition(PKey),
    /// The partition cannot have IP groups.
    #[error("it gives {} no broadcast group; if it is the file that the SM reads, add --ipoib {}", partition_name(*.0), .0.base())]
    NoBroadcastGroup(PKey),
    /// The fabric's broadcast group is not the file's.
    #[error("it is not the file in force: for the broadcast group of {}, the SA's {}", partition_name(*.0), .1)]
    NotInForce(PKey, String),
    /// The change would have had side effects.
    #[error(
        "the change would alter more than was asked for; first mend what `ibmcast partitions check` finds"
    )]
    SideEffects,
}

/// A file, and what OpenSM makes of it.
struct Model {
    file: Vec<u8>,
    groups: BTreeMap<Mgid, Wanted>,
    partitions: Partitions,
    layout: Layout,
}

impl Model {
    fn of(file: Vec<u8>) -> Result<Self, Lint> {
        let (with_qos, without) = (reader::read(&file, true), reader::read(&file, false));
        let (partitions, layout) = with_qos.taken?;
        let groups = with_qos.groups.iter().zip(&without.groups).map(|(group, plain)| {
            let values = without_hop_limit(group.attributes);
            (group.mgid, Wanted { pkey: group.pkey, values, sl_without_qos: plain.attributes.sl })
        });
        Ok(Self { file, groups: groups.collect(), partitions, layout })
    }

    fn edited(file: Vec<u8>) -> Result<Self, Refusal> {
        Self::of(file).map_err(|_| Refusal::SideEffects)
    }

    /// The file's own text, or an edit of it, with `definitions` after it.
    fn followed_by(&self, mut file: Vec<u8>, definitions: &str) -> Result<Self, Refusal> {
        if !definitions.is_empty() {
            if !file.ends_with(b"\n") {
                file.push(b'\n');
            }
            if self.layout.ends_open {
                file.extend(b"    NONE ;\n");
            }
            file.extend(definitions.as_bytes());
        }
        Self::edited(file)
    }

    fn broadcast(&self, pkey: PKey) -> Result<Wanted, Refusal> {
        let found = self.groups.get(&Mgid::broadcast_of(pkey)).copied();
        let has = |membership: &Membership| membership.pkey == pkey.base();
        match pkey.base() == DEFAULT || self.partitions.memberships.iter().any(has) {
            true => found.ok_or(Refusal::NoBroadcastGroup(pkey)),
            false => Err(Refusal::NoPartition(pkey)),
        }
    }

    /// Naming a port again without `indx0` would move its main interface to another partition.
    fn membership_for(&self, NewMember { pkey, port, full }: NewMember) -> Membership {
        let names_it = |entry: &&Membership| [Members::AllHosts, port].contains(&entry.members);
        let entries = self.partitions.memberships.iter().filter(names_it);
        let first = entries.fold(None, |first, entry| match entry.first_in_table {
            true => Some(entry.pkey),
            false => first.filter(|first| *first != entry.pkey),
        });
        let pkey = pkey.base();
        Membership { pkey, members: port, full, first_in_table: first == Some(pkey) }
    }
}

/// partitions.conf has no flag for it.
fn without_hop_limit(values: GroupAttributes) -> GroupAttributes {
    GroupAttributes { hop_limit: HopLimit(0), ..values }
}

/// The site's `file` with the `changes`. An empty one stands for none.
pub fn suggest(file: &[u8], changes: &Changes) -> Result<Suggestion, Refusal> {
    let old = match Model::of(file.to_vec()) {
        Err(Lint::Empty) => Model::of([BUILT_IN.as_bytes(), file].concat()),
        other => other,
    };
    let old = old.map_err(|_| Refusal::Rejected)?;
    check_in_force(&old, changes)?;

    let added: Vec<_> = changes.members.iter().map(|member| old.membership_for(*member)).collect();
    let mut partitions = old.partitions.clone();
    partitions.memberships.extend(added.iter().filter(|added| added.members != Members::Nobody));
    let chosen_sls =
        changes.broadcasts.iter().filter_map(|(pkey, chosen)| Some((pkey.base(), chosen.sl?)));
    partitions.path_sls.extend(chosen_sls);
    partitions.path_sls.retain(|_, sl| sl.get() != 0);
    let path_sl = |pkey| partitions.path_sls.get(&pkey).copied();

    let mut members: String =
        added.iter().map(|added| definitions::of_member(*added, path_sl(added.pkey))).collect();
    // The default partition exists without a header, and `ipoib` needs one to stand in.
    if changes.broadcasts.iter().any(|(pkey, _)| pkey.base() == DEFAULT)
        && !old.layout.headers.iter().any(|(pkey, _)| *pkey == DEFAULT)
    {
        members += &definitions::of_nobody(DEFAULT, None);
    }
    let new = with_broadcasts(&old.followed_by(old.file.clone(), &members)?, changes)?;
    let groups = wanted_groups(&old, &new, changes)?;
    let new = with_groups(&new, &groups)?;

    let disturbed = new.layout.headers.iter().map(|(pkey, _)| *pkey);
    let disturbed: BTreeSet<_> = disturbed
        .filter(|pkey| new.partitions.path_sls.get(pkey).copied() != path_sl(*pkey))
        .collect();
    let restored: String =
        disturbed.into_iter().map(|pkey| definitions::of_nobody(pkey, path_sl(pkey))).collect();
    let new = new.followed_by(new.file.clone(), &restored)?;

    if new.groups != groups || new.partitions != partitions {
        return Err(Refusal::SideEffects);
    }
    let stand = old.groups.iter().all(|(mgid, group)| groups.get(mgid) == Some(group));
    let activation = if stand { Activation::Reread } else { Activation::Restart };
    Ok(Suggestion { file: new.file, activation })
}

fn check_in_force(old: &Model, changes: &Changes) -> Result<(), Refusal> {
    for (mgid, &actual) in &changes.in_force {
        let Wanted { values, sl_without_qos, .. } = old.broadcast(mgid.pkey())?;
        let sl = if actual.sl == sl_without_qos { sl_without_qos } else { values.sl };
        let written = ChosenAttributes::from(GroupAttributes { sl, ..values });
        let differences = written.differences(&without_hop_limit(actual));
        if !differences.is_empty() {
            return Err(Refusal::NotInForce(mgid.pkey(), contrast(&differences)));
        }
    }
    Ok(())
}

/// `ipoib` goes in a partition's first header, since no IP group is created before it.
fn with_broadcasts(model: &Model, changes: &Changes) -> Result<Model, Refusal> {
    let edit = |&(pkey, chosen): &(PKey, ChosenAttributes)| {
        let old = model.broadcast(pkey).ok().map(|broadcast| broadcast.values);
        let is_as_chosen = old.is_some_and(|values| chosen.over(values) == values);
        (!is_as_chosen).then(|| {
            (pkey.base(), HeaderEdit { add_ipoib: old.is_none(), flags: chosen.as_flags() })
        })
    };
    let edits = changes.broadcasts.iter().filter_map(edit).collect();
    Model::edited(model.layout.edit_headers(&model.file, &edits))
}

/// Every group that the new file must have. `edited` has the new headers.
fn wanted_groups(
    old: &Model,
    edited: &Model,
    changes: &Changes,
) -> Result<BTreeMap<Mgid, Wanted>, Refusal> {
    // Where a partition gains its first member or its broadcast group, more lines come to life.
    let mut groups = edited.groups.clone();
    groups.extend(&old.groups);
    for &(pkey, chosen) in &changes.broadcasts {
        let (mgid, broadcast) = (Mgid::broadcast_of(pkey), edited.broadcast(pkey)?);
        let before = old.groups.get(&mgid).unwrap_or(&broadcast);
        if broadcast.values != chosen.over(before.values) {
            return Err(Refusal::SideEffects);
        }
        if old.groups.get(&mgid) != Some(&broadcast) {
            let follows = |other: &Mgid| {
                other.is_ipoib() && (other.pkey(), other.scope()) == (mgid.pkey(), mgid.scope())
            };
            groups
                .iter_mut()
                .filter(|(other, _)| follows(other))
                .for_each(|(_, group)| *group = broadcast);
        }
    }
    for &mgid in &changes.ip_groups {
        groups.insert(mgid, edited.broadcast(mgid.pkey())?);
    }
    for (&mgid, &(pkey, values)) in &changes.other_groups {
        let values = without_hop_limit(values);
        groups.entry(mgid).or_insert(Wanted {
            pkey: pkey.full(),
            values,
            sl_without_qos: values.sl,
        });
    }
    Ok(groups)
}

/// A group's first definition wins, so one that is not as wanted has to go.
fn with_groups(model: &Model, groups: &BTreeMap<Mgid, Wanted>) -> Result<Model, Refusal> {
    let mut lacking = groups.clone();
    lacking.retain(|mgid, wanted| model.groups.get(mgid) != Some(wanted));
    let lines: BTreeSet<_> = lacking.keys().map(|mgid| mgid.with_scope(Mgid::LINK_LOCAL)).collect();
    let file = model.layout.remove_groups(&model.file, |mgid| lines.contains(&mgid));
    model.followed_by(file, &definitions::of_groups(&lacking))
}
