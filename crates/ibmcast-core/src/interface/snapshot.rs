//! An interface as `status` shows it.

use std::ops::Bound;

use ibmcast_proto::Mgid;

use super::Interface;
use super::flow::{Flow, Verdict};
use super::group::Group;
use crate::port::Port;
use crate::settings::Mode;
use crate::shared::Shared;
use crate::status::{FlowDetails, GroupState, GroupStatus, InterfaceStatus, PacketCounts, Role};
use crate::{Destination, GroupName, IfIndex};

const GROUPS_AT_A_TIME: usize = 64;

impl Interface {
    /// Adds the next groups after `cursor` to `status`. Returns the last of them, unless none follows.
    pub(crate) fn extend_status(
        &self,
        status: &mut InterfaceStatus,
        cursor: Option<Mgid>,
        details: &mut impl FnMut(IfIndex, Destination) -> FlowDetails,
    ) -> Option<Mgid> {
        let mut groups =
            self.groups.range((cursor.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded));
        let mut last = None;
        for (&mgid, group) in groups.by_ref().take(GROUPS_AT_A_TIME) {
            last = Some(mgid);
            if group.flows.is_empty() && group.is_received_or_pinned() {
                status.groups.push(self.group_status(mgid, group));
            }
            for &destination in &group.flows {
                let Some(flow) = self.flows.get(&destination) else {
                    continue;
                };
                let details = details(self.link.index, destination);
                status.counts.packets.refused += details.dropped;
                status.groups.push(with_flow(
                    self.group_status(mgid, group),
                    destination,
                    flow,
                    details,
                ));
            }
        }
        groups.next().and(last)
    }

    /// All but the groups.
    pub(crate) fn status(&self, port: &Port) -> InterfaceStatus {
        let problems = [self.gate_fault.clone(), self.obstacle.clone(), self.attribute_conflict()];
        InterfaceStatus {
            name: self.link.name.clone(),
            bond: self.link.bond.clone(),
            port: port.state.name.clone(),
            pkey: self.link.broadcast.pkey(),
            mode: if self.gate_fault.is_some() { Mode::Observe } else { self.settings.mode },
            carrier: self.link.up && self.link.carrier,
            create_sendonly_mcast_groups: self.settings.create_sendonly_mcast_groups,
            created_groups: self.created.total(),
            max_created_groups: self.settings.max_created_groups,
            mlids_in_use: self.mlids_in_use(port),
            mlid_limit: self.mlid_limit(port),
            attributes: self.inherited(),
            counts: self.counts,
            problems: problems.iter().flatten().map(|cause| cause.explain(None)).collect(),
            groups: Vec::new(),
        }
    }

    fn group_status(&self, mgid: Mgid, group: &Group) -> GroupStatus {
        let label = self.label(mgid);
        let held = group.held_since().and(group.hold).map(|hold| hold.means.join_state());
        let roles = [(group.receiver, Role::Receiver), (group.pin.is_some(), Role::Pin)];
        GroupStatus {
            address: label.address(),
            mgid,
            mlid: group.mlid,
            roles: roles.into_iter().filter_map(|(has, role)| has.then_some(role)).collect(),
            held,
            state: match self.settings.mode {
                _ if group.fault.is_some() => GroupState::Failed,
                _ if group.receiver || held.is_some() => GroupState::Member,
                Mode::Enforce => GroupState::Pending,
                Mode::Observe | Mode::Off => GroupState::Observed,
            },
            why: group.fault.as_ref().map(|fault| fault.explain(Some(label))),
            sender: None,
            packets: PacketCounts::default(),
        }
    }

    pub(crate) fn tracks(&self, destination: Destination) -> bool {
        self.flows.contains_key(&destination)
    }

    /// What keeps the gate from being in place.
    pub(crate) fn gate_pending(&self, shared: &Shared) -> Option<String> {
        match &self.gate_fault {
            Some(fault) => Some(fault.explain(None).text),
            None => (!self.gate_is_settled(shared)).then(|| "the gate is being attached".into()),
        }
    }

    /// The first pin that is not held, and why.
    pub(crate) fn pin_pending(&self) -> Option<String> {
        if self.settings.mode != Mode::Enforce || self.settings.pins.is_empty() {
            return None;
        }
        let (mgid, group) = self.groups.iter().find(|(_, group)| {
            let member = group.held_since().is_some() || (group.receiver && group.mlid.is_some());
            group.pin.is_some() && (!member || group.fault.is_some())
        })?;
        let reason = match group.fault.as_ref().or(self.obstacle.as_ref()) {
            Some(cause) => cause.explain(None).text,
            None if !self.link.up => "the interface is down".into(),
            None if !self.link.carrier => "the interface has no carrier".into(),
            None => "the SA has not answered yet".into(),
        };
        Some(format!("the pin of {} is not held: {reason}", self.label(*mgid)))
    }
}

fn with_flow(
    mut status: GroupStatus,
    destination: Destination,
    flow: &Flow,
    details: FlowDetails,
) -> GroupStatus {
    status.address = Some(destination.address);
    status.roles.insert(0, Role::Sender);
    status.sender = Some(details.sender.unwrap_or_else(|| flow.sender.into()));
    status.packets = PacketCounts { refused: flow.counts.refused + details.dropped, ..flow.counts };
    if status.state != GroupState::Failed {
        let label = GroupName::Address(destination.address);
        status.why = flow.cause.as_ref().map(|cause| cause.explain(Some(label)));
        status.state = match flow.verdict() {
            // A closed flow that is being asked about again is closed until the answer.
            Verdict::Asking if flow.recheck.failures() > 0 => GroupState::Closed,
            Verdict::Waiting | Verdict::Asking | Verdict::Joining => GroupState::Pending,
            Verdict::Allowed | Verdict::Deferred => GroupState::Open,
            Verdict::Refused => GroupState::Closed,
            Verdict::Observed => GroupState::Observed,
            Verdict::Idle if status.state == GroupState::Member => GroupState::Member,
            Verdict::Idle => GroupState::Idle,
        };
    }
    status
}
