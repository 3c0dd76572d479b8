//! `fabric groups`: what each group is, and what fills the table.

use std::net::IpAddr;

use foldhash::HashSet;
use ibmcast_core::Cause;
use ibmcast_core::status::Explanation;
use ibmcast_proto::{
    ChosenAttributes, Guid, JoinBits, JoinState, Lid, MemberFilter, Mgid, Mlid, PKey, Table,
    well_known_name,
};
use serde::Serialize;

use super::census::{Census, Group};
use super::sa::Sa;
use super::view::broadcast_beside;
use super::{Error, Finding, Line, Selection, Vantage, View};
use crate::cause::FabricCause;
use crate::cause::words::named;

/// The marks show the rest.
const UNJOINABLE_FINDINGS: usize = 10;

/// The fabric's groups.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct GroupsReport {
    /// What it covers.
    pub view: View,
    /// What fills the table, unless one group was asked for.
    pub table: Option<Usage>,
    /// By MLID.
    pub groups: Vec<GroupLine>,
    /// What is wrong.
    pub findings: Vec<Finding>,
}

/// One group.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct GroupLine {
    /// Its IP address. An IPv6 group's scope is lost, and given as ff02.
    pub address: Option<IpAddr>,
    /// What that address is known to be used for.
    pub name: Option<&'static str>,
    /// Its MGID.
    pub mgid: Mgid,
    /// Its MLID.
    pub mlid: Mlid,
    /// Its partition.
    pub partition: PKey,
    /// The members that receive it.
    pub receivers: usize,
    /// The members that only send.
    pub senders: usize,
    /// What stands out.
    pub marks: Vec<Mark>,
    /// Its members, if this group was asked for.
    pub members: Option<Vec<MemberLine>>,
}

/// One member of a group.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct MemberLine {
    /// Its node's description.
    pub node: String,
    /// Its port's GUID.
    pub guid: Guid,
    /// Its LID.
    pub lid: Option<Lid>,
    /// Whether it receives the group.
    pub receives: bool,
    /// Its JoinState as the SA has it.
    pub join_state: JoinBits,
}

/// Something that stands out about a group.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Mark {
    /// It has senders, and nobody receives it.
    Unheard,
    /// It has no member, and may be one that the SM defines.
    Empty,
    /// A host created it, and it has outlived its last member.
    Leaked,
    /// Likewise, unless a virtual function is a member.
    MaybeLeaked,
    /// Linux cannot join it.
    Unjoinable,
}

/// MLIDs by what they are used for. One that groups share counts once.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct Usage {
    /// The smallest table of any switch, if the SA tells.
    pub capacity: Option<u16>,
    /// The sum of the next seven.
    pub in_use: usize,
    /// Broadcast groups.
    pub broadcast: usize,
    /// IPv6 solicited-node groups, one for each address.
    pub solicited_node: usize,
    /// Other IP groups that somebody receives.
    pub received: usize,
    /// Groups that have only senders.
    pub unheard: usize,
    /// Groups with no member.
    pub empty: usize,
    /// Other groups, which are not IP's.
    pub not_ip: usize,
    /// Groups whose receivers, if they have any, are out of view.
    pub out_of_view: usize,
    /// MLIDs below the highest in use that are free, or belong to partitions out of view.
    pub gaps: usize,
    /// How many OpenSM's `consolidate_ipv6_snm_req` would free.
    pub consolidation_frees: usize,
}

/// Lists the groups, or one with its members.
pub fn groups(
    line: &mut dyn Line,
    vantage: &Vantage,
    selection: Option<Selection>,
) -> Result<GroupsReport, Error> {
    let sa = &mut Sa::new(line, vantage);
    let mut census = Census::take(sa, selection)?;
    let leaked = find_leaks(sa, &mut census)?;

    let mut findings = Vec::new();
    let mut groups = Vec::with_capacity(census.groups.len());
    for group in &census.groups {
        let mut line = describe(group, &census, leaked.contains(&group.record.mgid));
        line.members = selection.map(|_| members(group, &census));
        if let Some(explanation) = why_unjoinable(group, &census) {
            line.marks.push(Mark::Unjoinable);
            if findings.len() < UNJOINABLE_FINDINGS {
                findings.push(Finding { place: named(Some(line.mgid)), explanation });
            }
        }
        groups.push(line);
    }

    let table = match selection {
        Some(_) => None,
        None => Some(usage(&groups, capacity(sa)?)),
    };
    let full =
        table.as_ref().and_then(|table| table.capacity.filter(|&it| table.in_use >= it.into()));
    let leak = match leaked.len() {
        0 => None,
        count if census.view.with_key => Some(FabricCause::Leaked(count)),
        count => Some(FabricCause::MaybeLeaked(count)),
    };
    let of_table = full.map(FabricCause::TableFull).into_iter().chain(leak);
    findings.extend(of_table.map(|cause| cause.at("the table")));
    Ok(GroupsReport { view: census.view, table, groups, findings })
}

/// Not every SA has such records, and the rest of the report does without.
fn capacity(sa: &mut Sa<'_>) -> Result<Option<u16>, Error> {
    match sa.table(&Table::multicast_capacities()) {
        Ok(sizes) => Ok(sizes.into_iter().filter(|&size| size > 0).min()),
        Err(Error::Refused(_) | Error::TablesIgnored | Error::KeyIgnored) => Ok(None),
        Err(error) => Err(error),
    }
}

/// Forgets the empty groups that have gone since the census began, and returns those that a host
/// created. OpenSM's own have a packet lifetime, and count as created by a full member.
fn find_leaks(sa: &mut Sa<'_>, census: &mut Census) -> Result<HashSet<Mgid>, Error> {
    let is_empty =
        |group: &Group| group.members.is_empty() && census.view.sees_members_in(group.record.pkey);
    if !census.groups.iter().any(is_empty) {
        return Ok(HashSet::default());
    }
    let mut list = |state| match sa.groups(MemberFilter { state, ..MemberFilter::default() }) {
        Ok(rows) => Ok(rows.iter().map(|row| row.group).collect()),
        // Then only groups with members were listed, so the empty ones have gone.
        Err(Error::TablesIgnored) => Ok(HashSet::default()),
        Err(error) => Err(error),
    };
    let (still_there, by_senders) =
        (list(None)?, list(Some(JoinBits(JoinState::SendOnly.bits())))?);
    census.groups.retain(|group| !is_empty(group) || still_there.contains(&group.record));
    let by_host = |group: &&Group| !group.has_lifetime || by_senders.contains(&group.record);
    let empty = census.groups.iter().filter(|group| is_empty(group));
    Ok(empty.filter(by_host).map(|group| group.record.mgid).collect())
}

fn describe(group: &Group, census: &Census, leaked: bool) -> GroupLine {
    let (record, receivers) = (group.record, group.receivers());
    let mark = match group.members.len() {
        _ if receivers > 0 || !census.view.sees_members_in(record.pkey) => None,
        0 if leaked && census.view.with_key => Some(Mark::Leaked),
        0 if leaked => Some(Mark::MaybeLeaked),
        0 => Some(Mark::Empty),
        _ => Some(Mark::Unheard),
    };
    let address = record.mgid.likely_address();
    GroupLine {
        address,
        name: if record.mgid.is_broadcast() {
            Some("broadcast")
        } else {
            address.and_then(well_known_name)
        },
        mgid: record.mgid,
        mlid: record.mlid,
        partition: record.pkey.base(),
        receivers,
        senders: group.members.len() - receivers,
        marks: Vec::from_iter(mark),
        members: None,
    }
}

/// Receivers first, and then by name.
fn members(group: &Group, census: &Census) -> Vec<MemberLine> {
    let line = |&(guid, join_state): &(Guid, JoinBits)| MemberLine {
        node: census.name_of(guid),
        guid,
        lid: census.lid_of(guid),
        receives: join_state.receives(),
        join_state,
    };
    let mut lines: Vec<_> = group.members.iter().map(line).collect();
    lines.sort_by_cached_key(|line| (!line.receives, line.node.clone(), line.guid));
    lines
}

fn why_unjoinable(group: &Group, census: &Census) -> Option<Explanation> {
    let mgid = Some(group.record.mgid).filter(|mgid| mgid.is_ipoib())?;
    let broadcast = census.broadcasts.get(&broadcast_beside(mgid));
    let Some(&wanted) = broadcast.filter(|_| mgid.pkey().is_full()) else {
        return Some(FabricCause::NoBroadcastBeside.explain());
    };
    let differences = ChosenAttributes::from(wanted).differences(&group.record.attributes);
    (!differences.is_empty()).then(|| Cause::Unjoinable(differences).explain(None))
}

fn usage(groups: &[GroupLine], capacity: Option<u16>) -> Usage {
    let mut usage = Usage { capacity, ..Usage::default() };
    let mut neighbourhoods = HashSet::default();
    for sharing in groups.chunk_by(|one, other| one.mlid == other.mlid) {
        let GroupLine { mgid, mlid, marks, receivers, .. } = &sharing[0];
        usage.in_use += 1;
        usage.gaps = usize::from(mlid.index()) + 1 - usage.in_use;
        *match marks.first() {
            _ if mgid.is_broadcast() => &mut usage.broadcast,
            _ if mgid.is_solicited_node() => {
                // OpenSM gives one MLID to all that have the same scope and P_Key.
                neighbourhoods.insert((mgid.scope(), mgid.pkey()));
                &mut usage.solicited_node
            }
            Some(Mark::Unheard) => &mut usage.unheard,
            Some(Mark::Empty | Mark::Leaked | Mark::MaybeLeaked) => &mut usage.empty,
            _ if *receivers == 0 => &mut usage.out_of_view,
            _ if mgid.is_ipoib() => &mut usage.received,
            _ => &mut usage.not_ip,
        } += 1;
    }
    usage.consolidation_frees = usage.solicited_node - neighbourhoods.len();
    usage
}
