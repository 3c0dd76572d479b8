//! `fabric ports`: who uses how much of the table.

use std::cmp::Reverse;

use foldhash::HashMap;
use ibmcast_proto::{Guid, Lid};
use serde::Serialize;

use super::census::Census;
use super::sa::Sa;
use super::{Error, Line, Vantage, View};

/// The fabric's ports.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct PortsReport {
    /// What it covers.
    pub view: View,
    /// Those in most groups first.
    pub ports: Vec<PortLine>,
}

/// One port's groups.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct PortLine {
    /// Its node's description.
    pub node: String,
    /// Its GUID.
    pub guid: Guid,
    /// Its LID.
    pub lid: Option<Lid>,
    /// How many it is a member of.
    pub groups: usize,
    /// How many of them it receives.
    pub receives: usize,
    /// How many it only sends to.
    pub sends_only: usize,
    /// How many of them no other port keeps alive.
    pub alone: usize,
}

/// Counts each port's groups.
pub fn ports(line: &mut dyn Line, vantage: &Vantage) -> Result<PortsReport, Error> {
    let census = Census::of_members(&mut Sa::new(line, vantage))?;
    let new = |guid| PortLine {
        node: census.name_of(guid),
        guid,
        lid: census.lid_of(guid),
        groups: 0,
        receives: 0,
        sends_only: 0,
        alone: 0,
    };
    let adapters = census.nodes().filter(|node| !node.is_switch);
    let mut lines: HashMap<_, _> = adapters.map(|node| (node.port, new(node.port))).collect();
    for group in &census.groups {
        let keepers = group.members.iter().filter(|(_, state)| state.keeps_group()).count();
        let is_lonely = keepers == 1 && census.view.sees_members_in(group.record.pkey);
        for &(guid, state) in &group.members {
            let line = lines.entry(guid).or_insert_with(|| new(guid));
            line.groups += 1;
            line.receives += usize::from(state.receives());
            line.sends_only += usize::from(!state.receives());
            line.alone += usize::from(is_lonely && state.keeps_group());
        }
    }
    let mut ports: Vec<_> = lines.into_values().collect();
    ports.sort_unstable_by(|one, other| {
        (Reverse(one.groups), &one.node, one.guid).cmp(&(
            Reverse(other.groups),
            &other.node,
            other.guid,
        ))
    });
    Ok(PortsReport { view: census.view, ports })
}
