//! The whole daemon as `status` and `wait` see it.

use ibmcast_proto::Mgid;

use super::Agent;
use crate::interface::Interface;
use crate::port::Port;
use crate::settings::Mode;
use crate::status::{FlowDetails, PortStatus, Status};
use crate::{Cause, Destination, IfIndex};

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
    /// A snapshot with no groups yet.
    pub fn begin_status(&self) -> StatusDraft {
        let interfaces = self.interfaces.iter().filter_map(|(index, interface)| {
            Some((*index, interface.status(self.ports.get(&interface.link.port)?)))
        });
        let (indexes, interfaces): (Vec<_>, _) = interfaces.unzip();
        let status = Status {
            waiting_for: self.waiting_for(),
            interfaces,
            ports: self.ports.values().map(port_status).collect(),
            ..Status::default()
        };
        StatusDraft {
            status,
            remaining: indexes.into_iter().enumerate().rev().collect(),
            cursor: None,
        }
    }

    /// Adds a few groups, with what the edge knows of their flows. True once all have been added.
    pub fn extend_status(
        &self,
        draft: &mut StatusDraft,
        mut details: impl FnMut(IfIndex, Destination) -> FlowDetails,
    ) -> bool {
        if let Some(&(position, index)) = draft.remaining.last() {
            let both = self.interfaces.get(&index).zip(draft.status.interfaces.get_mut(position));
            draft.cursor = both.and_then(|(interface, status)| {
                interface.extend_status(status, draft.cursor, &mut details)
            });
            if draft.cursor.is_none() {
                draft.remaining.pop();
            }
        }
        draft.remaining.is_empty()
    }

    /// Whether the core keeps a flow to `destination`.
    pub fn tracks(&self, index: IfIndex, destination: Destination) -> bool {
        self.interfaces.get(&index).is_some_and(|interface| interface.tracks(destination))
    }

    /// What is missing before every gate is attached and every pin held.
    pub fn waiting_for(&self) -> Vec<String> {
        let mut missing = Vec::new();
        for name in self.settings.pinned_interfaces() {
            if self.named(name).next().is_none()
                && self.settings.for_interface(name, None).mode == Mode::Enforce
            {
                missing.push(format!("{name}: has pins but does not exist"));
            }
        }
        for interface in self.interfaces.values() {
            // A bond needs only one working slave.
            let covered =
                |bond: &String| self.named(bond).any(|slave| slave.pin_pending().is_none());
            let pin = interface
                .pin_pending()
                .filter(|_| !interface.link.bond.as_ref().is_some_and(covered));
            let reason = interface.gate_pending(&self.shared).or(pin);
            missing.extend(reason.map(|reason| format!("{}: {reason}", interface.link.name)));
        }
        missing
    }

    /// The interface of that name, or the slaves of that bond.
    fn named<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Interface> {
        self.interfaces.values().filter(move |each| each.link.answers_to(name))
    }
}

fn port_status(port: &Port) -> PortStatus {
    let problems = [
        (!port.state.active, Cause::PortDown),
        (port.scheduler.is_silent(), Cause::SaSilent),
        (port.sendonly_supported == Some(false), Cause::NoSendonlyJoins),
    ];
    PortStatus {
        name: port.state.name.clone(),
        gid: port.gid,
        sm_lid: port.state.sm_lid,
        mlid_capacity: port.table_size,
        sendonly_supported: port.sendonly_supported,
        requests: port.scheduler.started(),
        results: port.results,
        join_latency: port.join_latency,
        backlog: port.scheduler.backlog(),
        resets: port.resets,
        problems: problems
            .iter()
            .filter(|(has, _)| *has)
            .map(|(_, cause)| cause.explain(None))
            .collect(),
    }
}
