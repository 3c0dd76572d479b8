//! The real core on a node with one interface, with the least that can stand in for its edge.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use ibmcast_core::{
    Action, Agent, Event, GateReading, InterfaceAction, InterfaceEvent, Packet, Saved, Sequence,
    Uid,
};
use ibmcast_proto::{JoinState, Mgid, Mlid, Request};
use ibmcast_simulation::node::*;
use ibmcast_simulation::{Activity, FULL, SENDONLY, Sm};

/// Groups from this number on do not exist at the SA.
pub(crate) const MISSING: u32 = 0x8000;
/// The groups that the driver receives: those of IPv4 and IPv6, and the broadcast group.
pub(crate) const RECEIVED: std::ops::Range<u32> = 0x7000..0x7005;

/// What goes to the SA.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Errand {
    Ask(Request),
    Hold(Mgid),
    Release(Mgid),
}

/// The simulation's SA, which every node of a fleet shares.
pub(crate) type Sa = Rc<RefCell<Subnet>>;

/// What the SM of 648 hosts needs to write the switches after a join.
const SWITCHES: Duration = Duration::from_millis(50);

pub(crate) struct Subnet {
    pub(crate) sm: Sm,
    /// Its clock starts at this time.
    pub(crate) activity: (Activity, Instant),
}

pub(crate) fn new_sa() -> Sa {
    Rc::new(RefCell::new(Subnet {
        sm: Sm::new(16_383),
        activity: (Activity::default(), Instant::now()),
    }))
}

pub(crate) struct Node {
    pub(crate) agent: Agent,
    pub(crate) errands: Vec<Errand>,
    pub(crate) held: std::collections::BTreeSet<Mgid>,
    sa: Sa,
    port: usize,
}

impl Node {
    /// Its `port` number at the SA is its seed too.
    pub(crate) fn new(settings: &str, sa: &Sa, port: usize, now: Instant) -> Self {
        let agent = Agent::new(parse(settings), Saved::default(), port as u64, now);
        let (errands, held) = Default::default();
        let mut node = Self { agent, errands, held, sa: Rc::clone(sa), port };
        node.tell_of_port(false, now);
        node.tell(Event::Link(link(INDEX)), now);
        node.receive(RECEIVED, now);
        node
    }

    pub(crate) fn tell_of_port(&mut self, reset: bool, now: Instant) {
        self.held.clear();
        for group in RECEIVED.map(mgid).chain([broadcast(INDEX)]) {
            self.join(group, FULL);
        }
        self.tell(port_event(true, reset), now);
    }

    /// The driver receives these groups from now on.
    pub(crate) fn receive(&mut self, groups: std::ops::Range<u32>, now: Instant) {
        let groups: std::collections::BTreeSet<_> = groups.map(mgid).collect();
        groups.iter().for_each(|group| _ = self.join(*group, FULL));
        self.tell(Event::Interface(INDEX, InterfaceEvent::Receivers(groups)), now);
    }

    fn join(&self, group: Mgid, bits: u8) -> Mlid {
        self.sa.borrow_mut().sm.set(self.port, group, bits, None).expect("an MLID").0
    }

    /// The gate diverts a flow's first packet.
    pub(crate) fn send(&mut self, group: u32, now: Instant) {
        let packet = Packet {
            sender: Uid(1000),
            sequence: Sequence(1),
            first: Some(Duration::ZERO),
            mark: 0,
            priority: 0,
            bytes: vec![0; 92].into(),
        };
        self.tell(
            Event::Interface(INDEX, InterfaceEvent::Diverted(destination(group), packet)),
            now,
        );
    }

    pub(crate) fn answer(&mut self, errand: Errand, now: Instant) {
        match errand {
            Errand::Release(mgid) => _ = self.sa.borrow_mut().sm.delete(self.port, mgid, SENDONLY),
            Errand::Hold(mgid) => {
                self.held.insert(mgid);
                let (mut activity, zero) = self.sa.borrow().activity;
                activity.note_work(now - zero, SWITCHES);
                self.sa.borrow_mut().activity.0 = activity;
                let held = InterfaceEvent::Hold(mgid, Ok(self.join(mgid, SENDONLY)));
                self.tell(Event::Interface(INDEX, held), now);
            }
            Errand::Ask(request @ Request::SmActivity(_)) => {
                let (activity, zero) = self.sa.borrow().activity;
                self.tell(Event::Reply(port(), request, activity.reply(now - zero)), now);
            }
            Errand::Ask(request) => {
                let reply = self.sa.borrow_mut().sm.answer(self.port, request);
                self.tell(Event::Reply(port(), request, reply), now);
            }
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
                    Errand::Release(mgid)
                }
                Action::Interface(_, action) => {
                    if let Some(event) = self.answer_locally(action) {
                        self.agent.handle_event(Event::Interface(INDEX, event), now);
                    }
                    continue;
                }
                _ => continue,
            };
            self.errands.push(errand);
        }
    }

    fn answer_locally(&self, action: InterfaceAction) -> Option<InterfaceEvent> {
        match action {
            InterfaceAction::BindHolds => Some(InterfaceEvent::HoldsBound(Ok(()))),
            // The driver has this bit already, so the kernel asks nobody.
            InterfaceAction::Hold(mgid, _) => {
                Some(InterfaceEvent::Hold(mgid, Ok(self.join(mgid, FULL))))
            }
            InterfaceAction::Replay { destination, lead: true, .. } => {
                Some(InterfaceEvent::LeadTaken(destination))
            }
            InterfaceAction::ReadGate(destination) => {
                Some(InterfaceEvent::GateRead(destination, GateReading::default()))
            }
            _ => None,
        }
    }
}

/// A node that holds so many groups and keeps them, and the time that it has reached.
pub(crate) fn holding(groups: u32) -> (Node, Instant) {
    let mut now = Instant::now();
    let mut node = Node::new(
        "mlid_reserve = \"0%\"\nmax_created_groups = 16000\nsendonly_idle_timeout = \"1d\"\naudit_interval = \"off\"",
        &new_sa(),
        1,
        now,
    );
    for group in 0..groups {
        let next = now + Duration::from_millis(if group == 0 { 5000 } else { 25 });
        node.run_until(now, next);
        now = next;
        node.send(group, now);
    }
    let end = now + Duration::from_secs(30);
    node.run_until(now, end);
    (node, end)
}
