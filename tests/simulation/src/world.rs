//! The models together, and the clock.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use ibmcast_core::settings::Settings;
use ibmcast_core::status::{FlowDetails, Status};
use ibmcast_core::{Agent, Destination, InterfaceEvent, Packet, Uid};
use ibmcast_proto::Mgid;

use crate::count::Counted;
use crate::driver::Membership;
use crate::gate::{Fate, Gate};
use crate::network::Conditions;
use crate::node::{address, broadcast, mgid};
use crate::rules::Ledger;
use crate::sm::{FULL, Sm};

pub(crate) const LOCAL: usize = 1;
pub(crate) const REMOTE: usize = 2;
/// The SM's own port, which keeps the broadcast group in being.
const SM: usize = 0;

type Work = Box<dyn FnOnce(&mut World)>;

/// One node with one interface, its fabric, and a remote host that only receives.
pub struct World {
    /// The SA's records.
    pub sm: Sm,
    /// What has been sent, delivered, asked and reported.
    pub ledger: Ledger,
    /// Print each of the core's actions.
    pub verbose: bool,
    pub(crate) now: Duration,
    start: Instant,
    agenda: BTreeMap<(Duration, u64), Work>,
    pub(crate) serial: u64,
    pub(crate) random: fastrand::Rng,

    pub(crate) capacity: u16,
    pub(crate) conditions: Conditions,
    pub(crate) sm_epoch: u64,
    pub(crate) last_answer: Duration,
    pub(crate) programmed_at: BTreeMap<Mgid, Duration>,
    pub(crate) remote_receivers: BTreeSet<Mgid>,

    pub(crate) up: bool,
    pub(crate) carrier: bool,
    pub(crate) receivers: BTreeSet<Mgid>,
    pub(crate) driver: BTreeMap<Mgid, Membership>,
    pub(crate) count: BTreeMap<Mgid, Counted>,

    pub(crate) agent: Option<Agent>,
    pub(crate) settings: Settings,
    pub(crate) daemon_epoch: u64,
    pub(crate) gate: Gate,
    pub(crate) bound: bool,
    pub(crate) holds: BTreeMap<Mgid, u64>,
    pub(crate) listed: BTreeSet<Mgid>,
}

impl World {
    /// A node whose interface is up, with no daemon yet, on a fabric with so many MLIDs.
    pub fn new(seed: u64, capacity: u16) -> Self {
        let mut world = Self {
            sm: Sm::new(capacity),
            ledger: Ledger::default(),
            verbose: false,
            now: Duration::ZERO,
            start: Instant::now(),
            agenda: BTreeMap::new(),
            serial: 0,
            random: fastrand::Rng::with_seed(seed),
            capacity,
            conditions: Conditions::default(),
            sm_epoch: 0,
            last_answer: Duration::ZERO,
            programmed_at: BTreeMap::new(),
            remote_receivers: BTreeSet::new(),
            up: true,
            carrier: false,
            receivers: BTreeSet::new(),
            driver: BTreeMap::new(),
            count: BTreeMap::new(),
            agent: None,
            settings: Settings::default(),
            daemon_epoch: 0,
            gate: Gate::new(),
            bound: false,
            holds: BTreeMap::new(),
            listed: BTreeSet::new(),
        };
        world.start_sm();
        world.driver_follow_list();
        world.driver_reap();
        world.run_for(Duration::from_secs(1));
        world
    }

    pub(crate) fn start_sm(&mut self) {
        self.sm = Sm::new(self.capacity);
        self.sm_epoch += 1;
        self.sm.set(SM, broadcast(), FULL, None).expect("an MLID");
    }

    /// The time since the start.
    pub fn now(&self) -> Duration {
        self.now
    }

    pub(crate) fn instant(&self) -> Instant {
        self.start + self.now
    }

    pub(crate) fn after(&mut self, delay: Duration, work: impl FnOnce(&mut World) + 'static) {
        self.serial += 1;
        self.agenda.insert((self.now + delay, self.serial), Box::new(work));
    }

    /// Lets time pass, and checks the rules.
    pub fn run_for(&mut self, time: Duration) {
        let end = self.now + time;
        loop {
            let timeout =
                self.agent.as_ref().and_then(Agent::poll_timeout).map(|at| at - self.start);
            let planned = self.agenda.first_key_value().map(|((at, _), _)| *at);
            let Some(next) =
                [timeout, planned].into_iter().flatten().min().filter(|next| *next <= end)
            else {
                break;
            };
            self.now = self.now.max(next);
            let now = self.instant();
            if let Some(agent) = self.agent.as_mut().filter(|_| timeout == Some(next)) {
                agent.handle_timeout(now);
                self.ledger.wake_ups += 1;
                self.perform_actions();
                if self.agent.as_ref().is_some_and(Agent::has_stopped) {
                    self.kill_daemon();
                }
            } else if let Some((_, work)) = self.agenda.pop_first() {
                work(self);
            }
        }
        self.now = end;
        self.ledger.check_deliveries(end);
    }

    /// The local port's bits at the SA.
    pub fn join_state(&self, group: u32) -> u8 {
        self.sm.join_state(LOCAL, mgid(group))
    }

    /// The daemon's own view; empty if none runs.
    pub fn status(&self) -> Status {
        let Some(agent) = &self.agent else {
            return Status::default();
        };
        let mut draft = agent.begin_status();
        while !agent.extend_status(&mut draft, |_, _| FlowDetails::default()) {}
        draft.status
    }

    pub(crate) fn set_carrier(&mut self, carrier: bool) {
        if std::mem::replace(&mut self.carrier, carrier) != carrier {
            self.after(Duration::from_micros(100), World::tell_of_link);
        }
    }

    /// An application sends one datagram.
    pub(crate) fn send(&mut self, group: u32, user: u32) {
        let (destination, mgid) =
            (Destination { address: address(group), control: false }, mgid(group));
        let fate = self.gate.judge(destination, self.instant());
        let number = self.note_sent(group, fate);
        match fate {
            Fate::Pass => self.driver_send(mgid, (number, None)),
            Fate::PassAndReport => {
                self.driver_send(mgid, (number, None));
                self.tell_later(InterfaceEvent::Observed(destination, Uid(user)));
            }
            Fate::Drop => {}
            Fate::Divert { sequence, first } => {
                let packet = Packet {
                    sender: Uid(user),
                    sequence,
                    first,
                    mark: 0,
                    priority: 0,
                    bytes: number.to_ne_bytes().into(),
                };
                self.tell_later(InterfaceEvent::Diverted(destination, packet));
            }
        }
    }
}
