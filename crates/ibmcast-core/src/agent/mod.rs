//! The state machine's front: events and time in, actions out.

mod configure;
mod gate_view;
mod groups;
mod interfaces;
mod ports;
mod snapshot;
mod tell;

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use ibmcast_proto::{Gid, Mgid, Reply, Request};

use groups::Groups;
pub use snapshot::StatusDraft;

use crate::clock::{Clock, earliest};
use crate::group::{Context, Group, Stir};
use crate::interface::Interface;
use crate::port::direct::DirectPin;
use crate::port::{Lane, Port, scheduler};
use crate::settings::Settings;
use crate::shared::{Part, Shared};
use crate::terms::Job;
use crate::{Action, Event, GateMode, HoldError, IfIndex, InterfaceEvent, Link, RuntimePin, Saved};

/// The unit allows 30 s. What is still held then, the kernel lets go of when the process ends.
const LONGEST_STOP: Duration = Duration::from_secs(20);

/// Decides everything that the daemon does, and does none of it.
///
/// After any number of calls that hand it events, time, settings or pins:
///
/// 1. Call [`poll_action`](Self::poll_action) until it returns `None`, and perform each action before
///    asking for the next. An event that an action causes at once is handled before the next, too.
/// 2. Call [`handle_timeout`](Self::handle_timeout) no later than [`poll_timeout`](Self::poll_timeout).
#[derive(Debug)]
pub struct Agent {
    settings: Settings,
    pins: BTreeSet<RuntimePin>,
    /// Once it is stopping: when it will have stopped at the latest.
    stop_by: Option<Instant>,
    senders_may_be_full: bool,
    ports: BTreeMap<Gid, Port>,
    interfaces: BTreeMap<IfIndex, Interface>,
    groups: Groups,
    /// One that an earlier daemon joined is kept while its port is missing.
    direct_pins: BTreeMap<(Gid, Mgid), DirectPin>,
    shared: Shared,
}

impl Agent {
    /// `seed` must differ between nodes: it is what keeps them from asking the SA in step.
    pub fn new(settings: Settings, saved: Saved, seed: u64, now: Instant) -> Self {
        let inherit = |(port, mgid, state)| ((port, mgid), DirectPin::inherited(mgid, state, now));
        Self {
            settings,
            pins: saved.pins,
            stop_by: None,
            senders_may_be_full: false,
            ports: BTreeMap::new(),
            interfaces: BTreeMap::new(),
            groups: Groups::default(),
            direct_pins: saved.direct_joins.into_iter().map(inherit).collect(),
            shared: Shared::new(Clock::new(now, seed)),
        }
    }

    /// Takes in something that happened.
    pub fn handle_event(&mut self, event: Event, now: Instant) {
        self.shared.clock.set(now);
        self.settle();
        match event {
            Event::Link(link) => self.on_link(link),
            Event::LinkRemoved(index) => self.remove_interface(index),
            Event::Port { port, state, reset } => self.on_port(port, state, reset),
            Event::PortRemoved(port) => self.remove_port(port),
            Event::GcInterval(interval) => self.on_gc_interval(interval),
            Event::SendersMayBeFull(may) => {
                self.senders_may_be_full = may;
                self.follow_harmful_holds();
            }
            Event::Reply(port, request, reply) => self.on_reply(port, request, &reply),
            // The interface may be gone by the time that its news is read.
            Event::Interface(index, _) if !self.interfaces.contains_key(&index) => {}
            Event::Interface(index, event) => self.on_interface_event(index, event),
        }
    }

    fn on_interface_event(&mut self, index: IfIndex, event: InterfaceEvent) {
        use InterfaceEvent::*;
        let Link { port, broadcast, .. } = self.interfaces[&index].link;
        if let Some(to) = event.destination() {
            let mgid = Mgid::for_address(to.address, broadcast);
            return self.with_group(port, mgid, |group, cx| group.handle_event(index, event, cx));
        }
        match event {
            HoldsVoided | Hold(_, Err(HoldError::Voided)) => self.reset_interface(index),
            Hold(mgid, outcome) => {
                self.with_group(port, mgid, |it, cx| it.handle_hold(outcome, cx))
            }
            HoldsBound(outcome) => self.on_holds_bound(index, outcome),
            GateFailed(reason) => self.on_gate_failed(index, reason),
            GatePossible => self.on_gate_possible(index),
            Receivers(receivers) => self.on_receivers(index, receivers),
            ReceiverLeft(address) => self.on_receiver_left(index, address),
            other => debug_assert!(false, "{other:?} is about a flow"),
        }
    }

    fn on_reply(&mut self, gid: Gid, request: Request, reply: &Reply) {
        let now = self.shared.clock.now();
        if self
            .ports
            .get_mut(&gid)
            .is_some_and(|port| port.scheduler.handle_reply(request, reply, now))
        {
            self.conclude(gid, request, Some(reply));
            if let Some(mgid) = request.group().filter(|mgid| mgid.is_ipoib()) {
                self.with_group(gid, mgid, |group, cx| group.handle_reply(request, reply, cx));
            }
        }
    }

    /// Takes in that time has passed.
    pub fn handle_timeout(&mut self, now: Instant) {
        self.shared.clock.set(now);
        self.shared.agenda.wake_due(now);
    }

    /// Has a question sent to the SA, within the port's limits, for someone who will see the reply.
    pub fn handle_inquiry(&mut self, port: Gid, question: Request) {
        if let Some(port) = self.ports.get_mut(&port) {
            port.scheduler.ask(Lane::Inquiry, question);
        }
    }

    /// Starts to stop: kept packets are handed over, the gates removed and the holds let go.
    pub fn handle_shutdown(&mut self, now: Instant) {
        self.shared.clock.set(now);
        self.stop_by = Some(now + LONGEST_STOP);
        self.ports.values_mut().for_each(|port| port.scheduler.handle_shutdown());
        self.interfaces.keys().for_each(|index| self.shared.agenda.wake(Part::Interface(*index)));
    }

    /// Whether a shutdown is complete. Nothing can be left at an SA that does not answer.
    pub fn has_stopped(&self) -> bool {
        let is_clear = |it: &Interface| it.gate.mode() == GateMode::Absent && it.in_hand == 0;
        let has_to_leave = |port: &Port| {
            let mut pins = self.direct_pins.iter().filter(|((gid, _), _)| *gid == port.gid);
            port.state.active
                && !port.scheduler.is_silent()
                && (self.groups.of_port(port.gid).any(|(_, group)| group.holds_anything())
                    || pins.any(|(_, pin)| !pin.is_idle()))
        };
        self.stop_by.is_some_and(|deadline| {
            self.shared.clock.is_past(deadline)
                || (self.interfaces.values().all(is_clear)
                    && !self.ports.values().any(has_to_leave))
        })
    }

    /// When [`handle_timeout`](Self::handle_timeout) is due.
    pub fn poll_timeout(&self) -> Option<Instant> {
        let Shared { agenda, pacer, clock, .. } = &self.shared;
        let stop_by = self.stop_by.filter(|deadline| !clock.is_past(*deadline));
        let ports = self.ports.values().map(Port::poll_timeout);
        earliest(ports.chain([agenda.next_deadline(), pacer.poll_timeout(), stop_by]))
    }

    /// The next thing to do.
    pub fn poll_action(&mut self) -> Option<Action> {
        // Packets are replayed one to a call, so that one which the device refuses keeps its place.
        // And parts are followed up one at a time, so that the gate does not wait behind thousands.
        while self.shared.actions.is_empty() {
            let busy = self.step() || !self.shared.actions.is_empty();
            if !(busy || self.start_job() || self.replay()) {
                break;
            }
        }
        self.shared.actions.pop_front()
    }

    fn settle(&mut self) {
        while self.step() {}
    }

    /// Follows up the ports, and one part that has been woken. False if none was.
    fn step(&mut self) -> bool {
        self.follow_ports();
        match self.shared.agenda.pop() {
            Some(Part::Interface(index)) => self.settle_interface(index),
            Some(Part::Direct(port, mgid)) => self.settle_direct_pin(port, mgid),
            Some(Part::Group(port, mgid)) => self.with_group(port, mgid, |_, _| ()),
            None => return false,
        }
        true
    }

    /// Follows the next output of any port's scheduler. False if there is none.
    fn start_job(&mut self) -> bool {
        use scheduler::Output::*;
        let clock = &mut self.shared.clock;
        let next = self
            .ports
            .iter_mut()
            .find_map(|(gid, port)| Some((*gid, port.scheduler.poll_output(clock)?)));
        match next {
            Some((gid, Start(Job::Ask(request)))) => {
                self.shared.actions.push_back(Action::Ask(gid, request))
            }
            Some((gid, Start(Job::Hold(mgid) | Job::Release(mgid)))) => {
                self.with_group(gid, mgid, Group::handle_turn)
            }
            Some((gid, GaveUp(Job::Ask(request)))) => self.conclude(gid, request, None),
            Some((gid, GaveUp(Job::Hold(mgid) | Job::Release(mgid)))) => {
                self.with_group(gid, mgid, |it, cx| it.handle_hold(Err(HoldError::Unanswered), cx));
            }
            Some((gid, Silent)) => self.on_silence(gid),
            Some((gid, Back)) => self.on_sa_back(gid),
            None => return false,
        }
        true
    }

    /// Gives the next replaying flow its turn. False if there is none.
    fn replay(&mut self) -> bool {
        let turn = self.shared.pacer.poll_turn(self.shared.clock.now());
        // Its interface may have gone while it waited.
        if let Some((index, to)) = turn
            && let Some(Interface { link, .. }) = self.interfaces.get(&index)
        {
            let mgid = Mgid::for_address(to.address, link.broadcast);
            self.with_group(link.port, mgid, |group, cx| group.handle_replay(index, to, cx));
        }
        turn.is_some()
    }

    /// Hands something to a group and settles it. A group exists for as long as it has a use.
    fn with_group<S: Into<Stir>>(
        &mut self,
        gid: Gid,
        mgid: Mgid,
        work: impl FnOnce(&mut Group, &mut Context<'_>) -> S,
    ) {
        // Its port may have gone since it was woken.
        let Some(port) = self.ports.get_mut(&gid) else {
            return;
        };
        let group = self.groups.get_or_make(gid, mgid);
        let mut cx = Context { interfaces: &mut self.interfaces, port, shared: &mut self.shared };
        let stir = work(group, &mut cx).into();
        group.settle(stir, &mut cx);
        let deadline = group.poll_timeout().filter(|_| !group.is_unused());
        self.shared.agenda.set_deadline(Part::Group(gid, mgid), deadline);
        if group.is_unused() {
            self.groups.remove(gid, mgid);
        }
    }
}
