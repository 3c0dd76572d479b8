//! The whole daemon as `status` and `wait` see it.

use std::collections::BTreeSet;

use ibmcast_proto::{JoinState, Mgid};

use super::Agent;
use crate::interface::Interface;
use crate::port::Port;
use crate::settings::{Join, Mode};
use crate::status::{FlowDetails, GroupStatus, InterfaceStatus, PortStatus, Role, Status};
use crate::usage::is_large_share;
use crate::{Cause, Destination, GroupName, IfIndex};

const GROUPS_AT_A_TIME: usize = 64;
/// Every client gets a copy of these at once.
const UNACCOUNTED_LISTED: usize = 100;

/// A status in the making, so that no packet has to wait for the whole of it.
#[derive(Debug)]
pub struct StatusDraft {
    /// What there is so far.
    pub status: Status,
    /// The interfaces whose groups are still to be added, each with its position, last first.
    remaining: Vec<(usize, IfIndex)>,
    cursor: Option<Mgid>,
}

impl Agent {
    /// A status with no groups yet.
    pub fn begin_status(&self) -> StatusDraft {
        let status = Status {
            waiting_for: self.waiting_for(),
            interfaces: self
                .interfaces
                .values()
                .map(|it| interface_status(it, &self.ports[&it.link.port]))
                .collect(),
            ports: self.ports.values().map(port_status).collect(),
            ..Status::default()
        };
        let remaining = self.interfaces.keys().copied().enumerate().rev().collect();
        StatusDraft { status, remaining, cursor: None }
    }

    /// Adds a few groups, with what the edge knows of their flows. True once all have been added.
    pub fn extend_status(
        &self,
        draft: &mut StatusDraft,
        mut details: impl FnMut(IfIndex, Destination) -> FlowDetails,
    ) -> bool {
        let Some(&(position, index)) = draft.remaining.last() else {
            return true;
        };
        let cursor = draft.cursor.take();
        // It may have gone since the draft was begun.
        if let Some(interface) = self.interfaces.get(&index) {
            let status = &mut draft.status.interfaces[position];
            let mut mgids = self.groups.of_link(&interface.link, cursor);
            let some = mgids.by_ref().take(GROUPS_AT_A_TIME);
            for group in some.filter_map(|mgid| self.groups.get(interface.link.port, mgid)) {
                group.describe(index, status, |destination| details(index, destination));
            }
            draft.cursor = mgids.next();
            if draft.cursor.is_none() {
                let others = interface.pins.keys().filter(|mgid| !interface.carries(**mgid));
                status.groups.extend(others.map(|mgid| self.other_pin(interface, *mgid)));
            }
        }
        if draft.cursor.is_none() {
            draft.remaining.pop();
        }
        draft.remaining.is_empty()
    }

    /// A pin that is not of the interface's IPoIB groups.
    fn other_pin(&self, interface: &Interface, mgid: Mgid) -> GroupStatus {
        let direct = self.direct_pins.get(&(interface.link.port, mgid));
        let (held, mlid) = direct.and_then(|pin| pin.held()).unzip();
        let (name, fault) =
            (interface.pins[&mgid].group, self.pin_standing(interface, mgid).err().flatten());
        let entry =
            GroupStatus::new(name, mgid, held.is_some(), fault.as_ref(), interface.settings.mode);
        GroupStatus { mlid, held, roles: vec![Role::Pin], ..entry }
    }

    /// Whether a pin is held, or else the fault that is known.
    fn pin_standing(&self, interface: &Interface, mgid: Mgid) -> Result<(), Option<Cause>> {
        let (port, broadcast) = (interface.link.port, interface.link.broadcast);
        let state = if mgid.is_foreign_to(broadcast) {
            return Err(Some(Cause::PinElsewhere(broadcast)));
        } else if let Some(pin) = self.direct_pins.get(&(port, mgid)) {
            pin.held().ok_or_else(|| pin.fault().cloned())?.0
        } else {
            let group = self.groups.get(port, mgid).ok_or(None)?;
            group.standing().map_err(Option::<&Cause>::cloned)?
        };
        let suffices = state == JoinState::Full || interface.pins[&mgid].join == Join::Sendonly;
        // The hold may be that of another interface of the port.
        (suffices && interface.link.up).ok_or(None)
    }

    /// Whether the core keeps a flow to `destination`.
    pub fn tracks(&self, index: IfIndex, destination: Destination) -> bool {
        self.interfaces.get(&index).is_some_and(|Interface { link, .. }| {
            let mgid = Mgid::for_address(destination.address, link.broadcast);
            let group = self.groups.get(link.port, mgid);
            group.is_some_and(|group| group.find(index, destination).is_some())
        })
    }

    /// What is missing before every gate is attached and every pin held.
    pub fn waiting_for(&self) -> Vec<String> {
        let mut missing = Vec::new();
        let added = self.pins.iter().map(|pin| pin.interface.as_str());
        for name in self.settings.pinned_interfaces().chain(added).collect::<BTreeSet<_>>() {
            if self.named(name).next().is_none()
                && self.settings.for_interface(name, None).mode.acts()
            {
                missing.push(format!("{name}: has pins but does not exist"));
            }
        }
        for interface in self.interfaces.values() {
            // A bond needs only one working slave.
            let pending = |it: &Interface| self.pin_pending(it, it.pins.keys().copied());
            let covered = |bond: &String| self.named(bond).any(|slave| pending(slave).is_none());
            let pin =
                pending(interface).filter(|_| !interface.link.bond.as_ref().is_some_and(covered));
            let fault = interface.gate.fault().map(|fault| fault.explain(None).text);
            let changing =
                interface.gate.is_changing().then(|| "the gate is being attached".into());
            let reason = fault.or(changing).or(pin);
            missing.extend(reason.map(|reason| format!("{}: {reason}", interface.link.name)));
        }
        missing
    }

    /// What is missing before the pins of these groups are held on the interface or bond `name`.
    pub fn waiting_for_pins(&self, name: &str, groups: &BTreeSet<GroupName>) -> Option<String> {
        let mut missing = "the interface is gone".to_owned();
        for interface in self.named(name) {
            let mgids = groups.iter().map(|group| group.mgid(interface.link.broadcast));
            let pending = self.pin_pending(interface, mgids)?;
            missing = interface.gate.fault().map_or(pending, |fault| fault.explain(None).text);
        }
        Some(format!("{name}: {missing}"))
    }

    /// The mode of the interface or bond `name`, if it is one that holds no pins.
    pub fn mode_without_pins(&self, name: &str) -> Option<Mode> {
        let mut modes = self.named(name).map(|interface| interface.settings.mode);
        let first = modes.next().filter(|mode| !mode.acts())?;
        (!modes.any(Mode::acts)).then_some(first)
    }

    /// The warning that is due if the interface receives too much of the fabric's table.
    pub fn receivers_warning(&self, index: IfIndex) -> Option<Cause> {
        let interface = self.interfaces.get(&index)?;
        many_received(interface, &self.ports[&interface.link.port])
    }

    /// The first of these groups that is pinned and not held, and why.
    fn pin_pending(
        &self,
        interface: &Interface,
        groups: impl Iterator<Item = Mgid>,
    ) -> Option<String> {
        let mut groups = groups.filter(|_| interface.settings.mode.acts());
        let (pin, fault) = groups.find_map(|mgid| {
            Some((interface.pins.get(&mgid)?, self.pin_standing(interface, mgid).err()?))
        })?;
        let silence = self.ports[&interface.link.port].scheduler.silence();
        let reason = match silence.as_ref().or(fault.as_ref()).or(interface.readiness.obstacle()) {
            Some(cause) => cause.explain(None).text,
            None if !interface.link.up => "the interface is down".into(),
            None if !interface.link.carrier => "the interface has no carrier".into(),
            None => "the SA has not answered yet".into(),
        };
        Some(format!("the pin of {} is not held: {reason}", pin.group))
    }

    /// The interface of that name, or the slaves of that bond.
    pub(super) fn named<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Interface> {
        self.interfaces.values().filter(move |each| each.link.answers_to(name))
    }
}

fn many_received(interface: &Interface, port: &Port) -> Option<Cause> {
    let (groups, table_size) = (interface.receivers.len(), port.table_size(interface));
    is_large_share(groups, table_size).then_some(Cause::ManyReceived { groups, table_size })
}

/// All but the groups.
fn interface_status(interface: &Interface, port: &Port) -> InterfaceStatus {
    let Interface { link, settings, gate, readiness, .. } = interface;
    let (conflict, received) = (interface.attribute_conflict(), many_received(interface, port));
    let problems = [gate.fault(), readiness.obstacle(), conflict.as_ref(), received.as_ref()];
    let mlid_limit = port.limits(interface).mlids();
    InterfaceStatus {
        name: link.name.clone(),
        bond: link.bond.clone(),
        port: port.state.name.clone(),
        pkey: link.broadcast.pkey(),
        mode: if gate.fault().is_some() { Mode::Observe } else { settings.mode },
        carrier: link.up && link.carrier,
        create_sendonly_mcast_groups: settings.create_sendonly_mcast_groups,
        created_groups: port.admission.created_on(link.index),
        max_created_groups: settings.max_created_groups,
        received_groups: interface.receivers.len(),
        mlids_in_use: mlid_limit.and(port.admission.mlids_in_use(port.subnet.table_size())),
        mlid_limit,
        attributes: readiness.values(),
        counts: interface.counts,
        problems: problems.iter().flatten().map(|cause| cause.explain(None)).collect(),
        groups: Vec::new(),
    }
}

fn port_status(port: &Port) -> PortStatus {
    let problems = [
        (!port.state.active).then_some(Cause::PortDown),
        port.scheduler.silence(),
        port.subnet.lacks_sendonly().then_some(Cause::NoSendonlyJoins),
        port.unaccounted.cause(port.subnet.table_size()),
    ];
    let unaccounted = port.unaccounted.groups();
    let totals = port.scheduler.totals();
    PortStatus {
        name: port.state.name.clone(),
        gid: port.gid,
        sm_lid: port.state.sm_lid,
        mlid_capacity: port.subnet.table_size(),
        sendonly_supported: port.subnet.sendonly_supported(),
        requests: totals.requests,
        results: totals.results,
        join_latency: totals.join_latency,
        switch_microseconds: port.switches.usual_time().map(|time| time.as_micros() as u64),
        backlog: port.scheduler.backlog(),
        resets: port.resets,
        unaccounted_groups: unaccounted.map(<[_]>::len),
        unaccounted: unaccounted.into_iter().flatten().take(UNACCOUNTED_LISTED).copied().collect(),
        problems: problems.iter().flatten().map(|cause| cause.explain(None)).collect(),
    }
}
