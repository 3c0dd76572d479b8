//! Who is a member of what.

use foldhash::{HashMap, HashSet};
use ibmcast_proto::{
    GroupAttributes, GroupRecord, Guid, JoinBits, Lid, MemberFilter, MemberRow, Mgid, NodeRow,
    Table,
};

use super::sa::Sa;
use super::{Error, Selection, View};

/// Without a key the SA hides a member's bits, but matches them exactly. The commonest come first.
const STATES: [u8; 15] = [1, 8, 9, 4, 2, 12, 5, 3, 6, 10, 13, 11, 7, 14, 15];

pub(super) struct Group {
    pub(super) record: GroupRecord,
    pub(super) has_lifetime: bool,
    pub(super) members: Vec<(Guid, JoinBits)>,
}

impl Group {
    pub(super) fn receivers(&self) -> usize {
        self.members.iter().filter(|(_, state)| state.receives()).count()
    }
}

pub(super) struct Census {
    pub(super) view: View,
    nodes: HashMap<Guid, NodeRow>,
    /// Those that were asked for, by MLID.
    pub(super) groups: Vec<Group>,
    /// The values of every broadcast group, asked for or not.
    pub(super) broadcasts: HashMap<Mgid, GroupAttributes>,
}

/// The groups as they are found. A group can come, go and change its MLID meanwhile.
#[derive(Default)]
struct Roll(HashMap<Mgid, Group>);

impl Roll {
    fn enter(&mut self, row: &MemberRow) -> &mut Group {
        let (record, has_lifetime) = (row.group, row.has_lifetime);
        let new = || Group { record, has_lifetime, members: Vec::new() };
        let group = self.0.entry(record.mgid).or_insert_with(new);
        group.record = record;
        group
    }

    fn enter_members(
        &mut self,
        sa: &mut Sa<'_>,
        only: Option<Mgid>,
        ports: &[Guid],
    ) -> Result<(), Error> {
        let filter = MemberFilter { group: only, ..MemberFilter::default() };
        if sa.vantage.key.is_some() {
            for row in sa.table(&Table::members(filter))? {
                // An SA that does not trust the key answers as it does without one.
                if row.state.0 == 0 {
                    return Err(Error::KeyIgnored);
                }
                self.enter(&row).members.push((row.port, row.state));
            }
            return Ok(());
        }
        for (done, &port) in ports.iter().enumerate() {
            sa.line.progress(done, ports.len());
            let gid = sa.vantage.gid.with_guid(port);
            self.enter_port(sa, port, MemberFilter { port: Some(gid), ..filter })?;
        }
        sa.line.progress(ports.len(), ports.len());
        Ok(())
    }

    fn enter_port(
        &mut self,
        sa: &mut Sa<'_>,
        port: Guid,
        filter: MemberFilter,
    ) -> Result<(), Error> {
        let mut open: HashSet<_> = sa.groups(filter)?.iter().map(|row| row.group.mgid).collect();
        for state in STATES.map(JoinBits) {
            if open.is_empty() {
                break;
            }
            for row in sa.groups(MemberFilter { state: Some(state), ..filter })? {
                if open.remove(&row.group.mgid) {
                    self.enter(&row).members.push((port, state));
                }
            }
        }
        Ok(())
    }

    fn into_groups(self, wanted: impl Fn(Mgid) -> bool) -> Vec<Group> {
        let mut groups: Vec<_> = self.0.into_values().collect();
        groups.retain(|group| wanted(group.record.mgid));
        groups.sort_unstable_by_key(|group| (group.record.mlid, group.record.mgid));
        groups
    }
}

/// The SA can be asked for one group, or for all.
fn the_only(mut groups: impl Iterator<Item = Mgid>) -> Option<Mgid> {
    let first = groups.next()?;
    groups.all(|other| other == first).then_some(first)
}

fn in_order(ports: impl Iterator<Item = Guid>) -> Vec<Guid> {
    let mut ports: Vec<_> = ports.collect();
    ports.sort_unstable();
    ports.dedup();
    ports
}

impl Census {
    /// Only the groups that have a member, and no `broadcasts`.
    pub(super) fn of_members(sa: &mut Sa<'_>) -> Result<Self, Error> {
        let nodes = sa.table(&Table::nodes())?;
        let mut roll = Roll::default();
        roll.enter_members(sa, None, &in_order(nodes.iter().map(|node| node.port)))?;
        Ok(Self::new(sa, nodes, roll.into_groups(|_| true)))
    }

    fn new(sa: &Sa<'_>, nodes: Vec<NodeRow>, groups: Vec<Group>) -> Self {
        let nodes = nodes.into_iter().map(|node| (node.port, node)).collect();
        Self { view: View::of(sa.vantage), nodes, groups, broadcasts: HashMap::default() }
    }

    pub(super) fn take(sa: &mut Sa<'_>, selection: Option<Selection>) -> Result<Self, Error> {
        let view = View::of(sa.vantage);
        let wanted = |mgid| selection.is_none_or(|selection| selection.matches(mgid));
        let nodes = sa.table(&Table::nodes())?;
        let listed = match sa.groups(MemberFilter::default()) {
            // An SA that serves only trusted requests still shows every group that has a member.
            Err(Error::TablesIgnored) if view.with_key => {
                sa.table(&Table::members(MemberFilter::default()))?
            }
            other => other?,
        };
        let records = listed.iter().map(|row| row.group);
        let broadcasts = records
            .filter(|it| it.mgid.is_broadcast())
            .map(|it| (it.mgid, it.attributes))
            .collect();

        let mut roll = Roll::default();
        listed.iter().filter(|row| wanted(row.group.mgid)).for_each(|row| _ = roll.enter(row));
        drop(listed);
        if selection.is_some() && roll.0.is_empty() {
            return Err(Error::NoSuchGroup(view.partition_names()));
        }
        let ports = in_order(nodes.iter().map(|node| node.port));
        roll.enter_members(sa, selection.and(the_only(roll.0.keys().copied())), &ports)?;

        Ok(Self { broadcasts, ..Self::new(sa, nodes, roll.into_groups(wanted)) })
    }

    /// These groups again, with those of their members that are members still.
    pub(super) fn recount(sa: &mut Sa<'_>, groups: &[&Group]) -> Result<Vec<Group>, Error> {
        let wanted: HashSet<_> = groups.iter().map(|group| group.record.mgid).collect();
        let ports = in_order(groups.iter().flat_map(|group| &group.members).map(|it| it.0));
        let mut roll = Roll::default();
        roll.enter_members(sa, the_only(wanted.iter().copied()), &ports)?;
        Ok(roll.into_groups(|mgid| wanted.contains(&mgid)))
    }

    pub(super) fn nodes(&self) -> impl Iterator<Item = &NodeRow> {
        self.nodes.values()
    }

    /// A virtual function, or a port that this one may not know of, has none.
    pub(super) fn lid_of(&self, port: Guid) -> Option<Lid> {
        self.nodes.get(&port).map(|node| node.lid)
    }

    pub(super) fn name_of_switch(&self, lid: Lid) -> String {
        let switch = self.nodes().find(|node| node.lid == lid);
        switch.map(|node| self.name_of(node.port)).unwrap_or_default()
    }

    /// The node's description, or else the port's GUID.
    pub(super) fn name_of(&self, port: Guid) -> String {
        let description = self.nodes.get(&port).map(|node| &node.description);
        description.filter(|text| !text.is_empty()).cloned().unwrap_or_else(|| port.to_string())
    }
}
