//! The state machine's front: events and time in, actions out.

mod configure;
mod ports;
mod snapshot;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

pub use snapshot::StatusDraft;

use crate::interface::{Context, Interface, ReplayStep};
use crate::limits::{REPLAY_BATCH, REPLAY_TICK};
use crate::port::Port;
use crate::settings::Settings;
use crate::shared::Shared;
use crate::timers::Timer;
use crate::{Action, Destination, Event, IfIndex, Link, RuntimePin, Saved};
use ibmcast_proto::Gid;

/// Decides everything that the daemon does, and does none of it.
///
/// After each call to a `handle_*` method, or to one that changes settings or pins:
///
/// 1. Call [`poll_action`](Self::poll_action) until it returns `None`, and perform each action before
///    asking for the next. An event that an action causes at once is handled before the next, too.
/// 2. Call [`handle_timeout`](Self::handle_timeout) no later than [`poll_timeout`](Self::poll_timeout).
#[derive(Debug)]
pub struct Agent {
    settings: Settings,
    pins: BTreeSet<RuntimePin>,
    ports: BTreeMap<Gid, Port>,
    interfaces: BTreeMap<IfIndex, Interface>,
    shared: Shared,
    /// What is left of the present batch of replayed packets.
    batch: u32,
    /// Flows that wait for the next batch.
    parked: Vec<(IfIndex, Destination)>,
}

impl Agent {
    /// `seed` must differ between nodes: it is what keeps them from asking the SA in step.
    pub fn new(settings: Settings, saved: Saved, seed: u64, now: Instant) -> Self {
        let mut shared = Shared::new(now, seed);
        let joins = saved.direct_joins.into_iter();
        shared.direct_joins = joins.map(|(port, mgid, state)| ((port, mgid), state)).collect();
        Self {
            settings,
            pins: saved.pins,
            ports: BTreeMap::new(),
            interfaces: BTreeMap::new(),
            shared,
            batch: REPLAY_BATCH,
            parked: Vec::new(),
        }
    }

    /// Takes in something that happened.
    pub fn handle_event(&mut self, event: Event, now: Instant) {
        self.shared.now = now;
        match event {
            Event::Link(link) => self.on_link(link),
            Event::LinkRemoved(index) => self.remove_interface(index),
            Event::Port { port, state, reset } => self.on_port(port, state, reset),
            Event::PortRemoved(port) => self.remove_port(port),
            Event::Reply(port, request, reply) => self.on_reply(port, request, &reply),
            Event::Interface(index, event) => self.on_interface_event(index, event),
        }
    }

    /// Runs the timers that are due.
    pub fn handle_timeout(&mut self, now: Instant) {
        self.shared.now = now;
        while let Some(timer) = self.shared.timers.pop_due(now) {
            match timer {
                Timer::Replay => {
                    self.batch = REPLAY_BATCH;
                    self.shared.replaying.extend(self.parked.drain(..));
                }
                Timer::Port(port, timer) => self.on_port_timer(port, timer),
                Timer::Interface(index, timer) => {
                    self.with_interface(index, |interface, cx| interface.handle_timer(timer, cx));
                }
            }
        }
    }

    /// Starts to stop: kept packets are handed over, the gates removed and the holds let go.
    pub fn handle_shutdown(&mut self, now: Instant) {
        self.shared.now = now;
        self.shared.stopping = true;
        self.each_interface(|_| true, Interface::steer_gate);
    }

    /// Whether a shutdown is complete.
    pub fn has_stopped(&self) -> bool {
        let silent = |port| self.ports.get(&port).is_some_and(|port| port.scheduler.is_silent());
        self.shared.stopping
            && self
                .interfaces
                .values()
                .all(|interface| interface.has_stopped(silent(interface.link.port)))
    }

    /// When [`handle_timeout`](Self::handle_timeout) is due.
    pub fn poll_timeout(&self) -> Option<Instant> {
        self.shared.timers.next_deadline()
    }

    /// The next thing to do.
    pub fn poll_action(&mut self) -> Option<Action> {
        // Packets are replayed one to a call, so that one which the device refuses keeps its place.
        while self.shared.actions.is_empty() && (self.start_job() || self.replay()) {}
        self.shared.actions.pop_front()
    }

    /// Gives the next replaying flow its turn. False if there is none.
    fn replay(&mut self) -> bool {
        let Some(turn @ (index, destination)) = self.shared.replaying.pop_front() else {
            return false;
        };
        let mut batch = self.batch;
        match self.with_interface(index, |interface, cx| {
            interface.replay_one(destination, &mut batch, cx)
        }) {
            Some(ReplayStep::Sent) => self.shared.replaying.push_back(turn),
            Some(ReplayStep::OutOfCredit) => self.parked.push(turn),
            Some(ReplayStep::Done) | None => {}
        }
        self.batch = batch;
        if batch < REPLAY_BATCH {
            self.shared.timers.hasten(Timer::Replay, self.shared.now + REPLAY_TICK);
        }
        true
    }

    fn on_link(&mut self, link: Link) {
        let index = link.index;
        let known = self.interfaces.get(&index).map(|interface| &interface.link);
        let renamed = known.is_some_and(|old| (&old.name, &old.bond) != (&link.name, &link.bond));
        if known.is_some_and(|old| (old.port, old.broadcast) != (link.port, link.broadcast)) {
            self.remove_interface(index);
        }
        if self.interfaces.contains_key(&index) {
            self.with_interface(index, |interface, cx| interface.set_link(link, cx));
            if renamed {
                self.apply_settings(|other| other.index == index);
            }
        } else {
            let settings = self.settings_for(&link);
            let Some(port) = self.ports.get_mut(&link.port) else {
                return;
            };
            let mut cx = Context { port, shared: &mut self.shared };
            self.interfaces.insert(index, Interface::new(link, settings, &mut cx));
        }
    }

    fn remove_interface(&mut self, index: IfIndex) {
        self.with_interface(index, Interface::remove);
        self.interfaces.remove(&index);
    }

    fn with_interface<T>(
        &mut self,
        index: IfIndex,
        work: impl FnOnce(&mut Interface, &mut Context<'_>) -> T,
    ) -> Option<T> {
        let interface = self.interfaces.get_mut(&index)?;
        let port = self.ports.get_mut(&interface.link.port)?;
        Some(work(interface, &mut Context { port, shared: &mut self.shared }))
    }

    fn each_interface(
        &mut self,
        chosen: impl Fn(&Link) -> bool,
        mut work: impl FnMut(&mut Interface, &mut Context<'_>),
    ) {
        for interface in self.interfaces.values_mut().filter(|interface| chosen(&interface.link)) {
            if let Some(port) = self.ports.get_mut(&interface.link.port) {
                work(interface, &mut Context { port, shared: &mut self.shared });
            }
        }
    }
}
