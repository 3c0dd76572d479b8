//! The real core on a node with one interface, with the least that can stand in for its edge.

use std::time::Instant;

use ibmcast_core::{
    Action, Agent, Destination, Event, GateReading, InterfaceAction, InterfaceEvent, Packet, Saved,
    Sequence, Uid,
};
use ibmcast_proto::{
    GroupAttributes, GroupRecord, JoinState, Lid, Mgid, Mlid, PKey, Reply, Request, SaStatus,
};
use ibmcast_simulation::node::*;

/// Groups from this number on do not exist at the SA.
pub(crate) const MISSING: u32 = 0x8000;
/// The groups that the driver receives: those of IPv4 and IPv6, and the broadcast group.
pub(crate) const RECEIVED: std::ops::Range<u32> = 0x7000..0x7005;

/// What goes to the SA.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Errand {
    Ask(Request),
    Hold(Mgid),
    Release,
}

pub(crate) struct Node {
    pub(crate) agent: Agent,
    pub(crate) errands: Vec<Errand>,
    pub(crate) held: std::collections::BTreeSet<Mgid>,
}

fn record(mgid: Mgid) -> GroupRecord {
    let mlid = Mlid::new(0xc001).expect("an MLID");
    GroupRecord { mgid, mlid, pkey: PKey(0xffff), attributes: GroupAttributes::IPOIB_DEFAULT }
}

impl Node {
    pub(crate) fn new(settings: &str, seed: u64, now: Instant) -> Self {
        let agent = Agent::new(parse(settings), Saved::default(), seed, now);
        let mut node = Self { agent, errands: Vec::new(), held: Default::default() };
        node.tell_of_port(false, now);
        node.tell(link_event(true, true), now);
        node.tell(
            Event::Interface(INDEX, InterfaceEvent::Receivers(RECEIVED.map(mgid).collect())),
            now,
        );
        node
    }

    pub(crate) fn tell_of_port(&mut self, reset: bool, now: Instant) {
        self.held.clear();
        self.tell(port_event(reset), now);
    }

    /// The gate diverts a flow's first packet.
    pub(crate) fn send(&mut self, group: u32, now: Instant) {
        let packet = Packet {
            sender: Uid(1000),
            sequence: Sequence(1),
            first: true,
            mark: 0,
            priority: 0,
            bytes: Box::new([0; 92]),
        };
        let destination = Destination { address: address(group), control: false };
        self.tell(Event::Interface(INDEX, InterfaceEvent::Diverted(destination, packet)), now);
    }

    pub(crate) fn answer(&mut self, errand: Errand, now: Instant) {
        let reply = match errand {
            Errand::Release => return,
            Errand::Hold(mgid) => {
                self.held.insert(mgid);
                return self.tell(
                    Event::Interface(INDEX, InterfaceEvent::Hold(mgid, Ok(record(mgid).mlid))),
                    now,
                );
            }
            Errand::Ask(Request::Group(group))
                if group >= mgid(MISSING) && !group.is_broadcast() =>
            {
                Reply::Refused(SaStatus::NO_RECORDS)
            }
            Errand::Ask(Request::Group(mgid) | Request::Membership(mgid)) => {
                Reply::Group(record(mgid))
            }
            Errand::Ask(Request::Memberships) => Reply::Groups(
                self.held
                    .iter()
                    .copied()
                    .chain(RECEIVED.map(mgid))
                    .chain([broadcast()])
                    .map(record)
                    .collect(),
            ),
            Errand::Ask(Request::Capabilities) => {
                Reply::Capabilities { send_only_full_member: true }
            }
            Errand::Ask(Request::LinkFrom(_)) => Reply::Link { to: Lid(2) },
            Errand::Ask(Request::Switch(_)) => Reply::Switch { multicast_capacity: 16_383 },
            Errand::Ask(other) => unreachable!("{other:?}"),
        };
        if let Errand::Ask(request) = errand {
            self.tell(Event::Reply(port(), request, reply), now);
        }
    }

    pub(crate) fn wake(&mut self, now: Instant) {
        self.agent.handle_timeout(now);
        self.perform(now);
    }

    /// Runs until `end`, with an SA that answers at once.
    pub(crate) fn run_until(&mut self, mut now: Instant, end: Instant) {
        loop {
            while let Some(errand) = self.errands.pop() {
                self.answer(errand, now);
            }
            let Some(next) = self.agent.poll_timeout().filter(|next| *next <= end) else {
                return;
            };
            now = now.max(next);
            self.wake(now);
        }
    }

    fn tell(&mut self, event: Event, now: Instant) {
        self.agent.handle_event(event, now);
        self.perform(now);
    }

    fn perform(&mut self, now: Instant) {
        while let Some(action) = self.agent.poll_action() {
            let errand = match action {
                Action::Ask(_, request) => Errand::Ask(request),
                Action::Interface(_, InterfaceAction::Hold(mgid, JoinState::SendOnly)) => {
                    Errand::Hold(mgid)
                }
                Action::Interface(_, InterfaceAction::Release(mgid)) if self.held.remove(&mgid) => {
                    Errand::Release
                }
                Action::Interface(_, action) => {
                    if let Some(event) = answer_locally(action) {
                        self.agent.handle_event(Event::Interface(INDEX, event), now);
                    }
                    continue;
                }
                _ => continue,
            };
            self.errands.push(errand);
        }
    }
}

fn answer_locally(action: InterfaceAction) -> Option<InterfaceEvent> {
    match action {
        InterfaceAction::BindHolds => Some(InterfaceEvent::HoldsBound(Ok(()))),
        // The driver has this bit already, so the kernel asks nobody.
        InterfaceAction::Hold(mgid, _) => Some(InterfaceEvent::Hold(mgid, Ok(record(mgid).mlid))),
        InterfaceAction::Replay { destination, lead: true, .. } => {
            Some(InterfaceEvent::LeadTaken(destination))
        }
        InterfaceAction::ReadGate(destination) => {
            Some(InterfaceEvent::GateRead(destination, GateReading::default()))
        }
        _ => None,
    }
}

/// A node that holds so many groups and keeps them, and the time that it has reached.
pub(crate) fn holding(groups: u32) -> (Node, Instant) {
    let mut now = Instant::now();
    let mut node = Node::new(
        "max_created_groups = 16000\nsendonly_idle_timeout = \"1d\"\naudit_interval = \"off\"",
        1,
        now,
    );
    for group in 0..groups {
        let next = now + std::time::Duration::from_millis(if group == 0 { 5000 } else { 25 });
        node.run_until(now, next);
        now = next;
        node.send(group, now);
    }
    let end = now + std::time::Duration::from_secs(30);
    node.run_until(now, end);
    (node, end)
}
