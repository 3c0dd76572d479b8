//! The daemon's edge: it carries events to the real core, in batches as the real edge does.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use ibmcast_core::{Agent, Event, GateMode, IfIndex, InterfaceEvent, Link};
use ibmcast_net::{Note, Progress};
use ibmcast_proto::Mgid;

use crate::count::Owner;
use crate::gate::NativeGate;
use crate::node::port_event;
use crate::world::World;

pub(crate) const WAKE_UP: Duration = Duration::from_micros(100);
const BATCH: usize = 64;
/// What reading one packet from the tap takes.
const READ: Duration = Duration::from_micros(3);

/// Something that waits to be read.
#[derive(Debug)]
pub(crate) enum Input {
    Event(Event),
    /// The outcome of the hold with this token. One that has been let go meanwhile is never read.
    Hold(IfIndex, Mgid, u64, InterfaceEvent),
    /// The kernel has voided the holds of an interface.
    Unbound(IfIndex),
    /// Netlink's word that an interface has changed.
    Links,
    /// The probe's word that a list of receivers has.
    Receivers,
}

pub(crate) struct Daemon {
    pub(crate) agent: Agent,
    pub(crate) gate: NativeGate,
    pub(crate) gate_modes: BTreeMap<IfIndex, GateMode>,
    /// The holds of each bound interface, with their tokens.
    pub(crate) holds: BTreeMap<IfIndex, BTreeMap<Mgid, u64>>,
    pub(crate) epoch: u64,
    pub(crate) inbox: VecDeque<Input>,
    pub(crate) tap: VecDeque<Note>,
    /// It gets no processor before then.
    pub(crate) busy_until: Instant,
    pub(crate) is_reading_links: bool,
    links: BTreeMap<IfIndex, Link>,
}

impl Daemon {
    fn has_input(&self) -> bool {
        !self.inbox.is_empty() || !self.tap.is_empty()
    }

    pub(crate) fn next_turn(&self) -> Option<Instant> {
        let due = if self.has_input() { Some(self.busy_until) } else { self.agent.poll_timeout() };
        due.map(|due| due.max(self.busy_until))
    }
}

impl World {
    pub(crate) fn start_daemon(&mut self) {
        let (now, seed) = (self.instant(), self.random.u64(..));
        self.serial += 1;
        self.daemon = Some(Daemon {
            agent: Agent::new(self.settings.clone(), self.saved.clone(), seed, now),
            gate: NativeGate::load(now),
            gate_modes: BTreeMap::new(),
            holds: BTreeMap::new(),
            epoch: self.serial,
            inbox: VecDeque::new(),
            tap: VecDeque::new(),
            busy_until: now,
            is_reading_links: false,
            links: BTreeMap::new(),
        });
        self.resynchronise();
        self.perform_actions();
    }

    pub(crate) fn kill_daemon(&mut self) {
        for index in self.indexes() {
            self.unbind(index);
            self.netdev(index).listed.clear();
            self.driver_follow_list(index);
        }
        self.daemon = None;
    }

    /// The daemon, about to be given something to read.
    pub(crate) fn woken_daemon(&mut self) -> Option<&mut Daemon> {
        let soon = self.instant() + WAKE_UP;
        let daemon = self.daemon.as_mut()?;
        if !daemon.has_input() {
            daemon.busy_until = daemon.busy_until.max(soon);
        }
        Some(daemon)
    }

    pub(crate) fn post(&mut self, input: Input) {
        if let Some(daemon) = self.woken_daemon() {
            daemon.inbox.push_back(input);
        }
    }

    pub(crate) fn post_about(&mut self, index: IfIndex, event: InterfaceEvent) {
        self.post(Input::Event(Event::Interface(index, event)));
    }

    /// One turn of the event loop: one input or batch, then the timers, and only then the actions.
    pub(crate) fn daemon_turn(&mut self) {
        let (now, tap_first) = (self.instant(), self.random.bool());
        let daemon = self.daemon.as_mut().expect("a daemon");
        if !daemon.tap.is_empty() && (tap_first || daemon.inbox.is_empty()) {
            let notes: Vec<_> = daemon.tap.drain(..BATCH.min(daemon.tap.len())).collect();
            let progress = if daemon.tap.is_empty() { Progress::Emptied } else { Progress::Read };
            daemon.busy_until = now + READ * notes.len() as u32;
            notes.into_iter().for_each(|note| self.read_note(note));
            self.inform_gate(Some(progress));
        } else if let Some(input) = daemon.inbox.pop_front() {
            self.read_input(input);
        } else {
            self.ledger.wake_ups += 1;
        }
        self.daemon.as_mut().expect("a daemon").agent.handle_timeout(now);
        self.perform_actions();
        if self
            .daemon
            .as_ref()
            .is_some_and(|daemon| daemon.agent.has_stopped() && daemon.tap.is_empty())
        {
            self.kill_daemon();
        }
    }

    pub(crate) fn inform_gate(&mut self, progress: Option<Progress>) {
        if let Some(Daemon { agent, gate, .. }) = &mut self.daemon {
            gate.maps.follow(agent, progress).expect("the maps");
        }
    }

    fn read_note(&mut self, note: Note) {
        match note {
            Note::Diverted(index, destination, mut packet) => {
                let (now, daemon) = (self.instant(), self.daemon.as_ref().expect("a daemon"));
                let since = || daemon.gate.maps.read(index, destination).since.unwrap_or(now);
                packet.first = packet.first.map(|_| now - since());
                self.tell_about(index, InterfaceEvent::Diverted(destination, packet));
            }
            Note::Passed(index, destination, packet) => {
                self.tell_about(index, InterfaceEvent::Passed(destination, packet.sender));
            }
            Note::Sender(index, to, _) => self.tell_about(index, InterfaceEvent::NewSender(to)),
            Note::Report(..) | Note::Stalled | Note::Stray => {}
        }
    }

    fn read_input(&mut self, input: Input) {
        let daemon = self.daemon.as_mut().expect("a daemon");
        match input {
            Input::Event(Event::Port { .. }) if daemon.links.is_empty() => {}
            Input::Event(event) => self.tell(event),
            Input::Hold(index, mgid, token, event) => {
                let holds = daemon.holds.get_mut(&index);
                if let Some(holds) = holds.filter(|holds| holds.get(&mgid) == Some(&token)) {
                    if matches!(event, InterfaceEvent::Hold(_, Err(_))) {
                        holds.remove(&mgid);
                    }
                    self.tell_about(index, event);
                }
            }
            Input::Unbound(index) => {
                if daemon.holds.contains_key(&index) {
                    self.unbind(index);
                    self.tell_about(index, InterfaceEvent::HoldsVoided);
                }
            }
            Input::Links => self.resynchronise(),
            Input::Receivers => self.read_receivers(),
        }
    }

    /// Tells the core how the interfaces differ from what it has been told.
    fn resynchronise(&mut self) {
        let links = self.netdevs.iter().map(|(index, netdev)| (*index, netdev.link.clone()));
        let links: BTreeMap<_, _> = links.collect();
        let daemon = self.daemon.as_mut().expect("a daemon");
        let known = std::mem::replace(&mut daemon.links, links.clone());
        daemon.is_reading_links = true;
        for index in known.keys().filter(|index| !links.contains_key(index)) {
            self.tell(Event::LinkRemoved(*index));
            self.perform_actions();
        }
        match (known.is_empty(), links.is_empty()) {
            (true, false) => {
                self.ledger.note_start();
                self.tell(port_event(self.port_active, false));
            }
            (false, true) => self.tell(Event::PortRemoved(crate::node::port())),
            _ => {}
        }
        for link in links.into_values().filter(|link| known.get(&link.index) != Some(link)) {
            self.tell(Event::Link(link));
            self.perform_actions();
        }
        self.daemon.as_mut().expect("a daemon").is_reading_links = false;
        self.read_receivers();
        self.sweep_gate();
    }

    fn read_receivers(&mut self) {
        let lists = self.netdevs.iter().map(|(index, netdev)| (*index, netdev.receivers.clone()));
        for (index, receivers) in lists.collect::<Vec<(_, BTreeSet<_>)>>() {
            self.tell_about(index, InterfaceEvent::Receivers(receivers));
        }
    }

    /// Removes what the gate counts for flows whose packets never reached the core.
    fn sweep_gate(&mut self) {
        let unread = self.instant() - Duration::from_secs(5);
        let Daemon { agent, gate, .. } = self.daemon.as_mut().expect("a daemon");
        for (index, flow) in gate.maps.destinations() {
            if !agent.tracks(index, flow) && gate.maps.read(index, flow).last_packet < Some(unread)
            {
                gate.maps.forget(index, flow).expect("the maps");
            }
        }
    }

    pub(crate) fn tell_about(&mut self, index: IfIndex, event: InterfaceEvent) {
        self.tell(Event::Interface(index, event));
    }

    fn tell(&mut self, event: Event) {
        match &event {
            _ if !self.verbose => {}
            Event::Interface(index, InterfaceEvent::Diverted(to, packet)) => {
                println!(
                    "  {:?}: {index} diverts {:?} to {}",
                    self.now, packet.sequence, to.address
                );
            }
            event => println!("  {:?}: {event:?}", self.now),
        }
        let now = self.instant();
        self.daemon.as_mut().expect("a daemon").agent.handle_event(event, now);
    }

    pub(crate) fn unbind(&mut self, index: IfIndex) {
        let holds = self.daemon.as_mut().and_then(|daemon| daemon.holds.remove(&index));
        for mgid in holds.into_iter().flat_map(BTreeMap::into_keys) {
            self.count_leave(Owner::Daemon(index), mgid);
        }
    }
}
