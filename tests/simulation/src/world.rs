//! The models together, and the clock.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use ibmcast_core::settings::{InterfaceSettings, Settings};
use ibmcast_core::status::{FlowDetails, Status};
use ibmcast_core::{IfIndex, Saved};
use ibmcast_proto::Mgid;

use crate::count::Counted;
use crate::daemon::Daemon;
use crate::driver::Netdev;
use crate::ledger::Ledger;
use crate::network::Conditions;
use crate::node::{CHILD, INDEX, broadcast, mgid_on};
use crate::sm::{Activity, FULL, Sm};

pub(crate) const LOCAL: usize = 1;
pub(crate) const REMOTE: usize = 2;
/// The SM's own port, which keeps the broadcast groups in being.
const SM: usize = 0;

type Work = Box<dyn FnOnce(&mut World)>;

/// One node, its fabric, and a remote host that only receives.
pub struct World {
    /// The SA's records.
    pub sm: Sm,
    /// What has been sent, delivered, asked and reported.
    pub ledger: Ledger,
    /// Print each of the core's events and actions.
    pub verbose: bool,
    pub(crate) now: Duration,
    start: Instant,
    agenda: BTreeMap<(Duration, u64), Work>,
    pub(crate) serial: u64,
    pub(crate) random: fastrand::Rng,
    /// The interface that steps are about, and the size of the packets that they send.
    pub(crate) chosen: (IfIndex, usize),

    pub(crate) conditions: Conditions,
    pub(crate) sm_epoch: u64,
    pub(crate) last_answer: Duration,
    pub(crate) programmed_at: BTreeMap<Mgid, Duration>,
    pub(crate) activity: Activity,
    pub(crate) remote_receivers: BTreeSet<Mgid>,

    pub(crate) port_active: bool,
    pub(crate) netdevs: BTreeMap<IfIndex, Netdev>,
    pub(crate) count: BTreeMap<Mgid, Counted>,

    pub(crate) daemon: Option<Daemon>,
    pub(crate) settings: Settings,
    /// What they come to on each interface.
    pub(crate) resolved: BTreeMap<IfIndex, InterfaceSettings>,
    pub(crate) saved: Saved,
}

impl World {
    /// A node with one interface that is up, with no daemon yet, on a fabric with so many MLIDs.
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
            chosen: (INDEX, 92),
            conditions: Conditions::default(),
            sm_epoch: 0,
            last_answer: Duration::ZERO,
            programmed_at: BTreeMap::new(),
            activity: Activity::default(),
            remote_receivers: BTreeSet::new(),
            port_active: true,
            netdevs: BTreeMap::new(),
            count: BTreeMap::new(),
            daemon: None,
            settings: Settings::default(),
            resolved: BTreeMap::new(),
            saved: Saved::default(),
        };
        world.start_sm();
        world.add_netdev(INDEX);
        world.driver_reap();
        world.run_for(Duration::from_secs(1));
        world
    }

    pub(crate) fn start_sm(&mut self) {
        self.sm.forget_all();
        self.sm_epoch += 1;
        for index in [INDEX, CHILD] {
            self.sm.set(SM, broadcast(index), FULL, None).expect("an MLID");
        }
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
            let turn = self.daemon.as_ref().and_then(Daemon::next_turn).map(|at| at - self.start);
            let planned = self.agenda.first_key_value().map(|((at, _), _)| *at);
            let Some(next) = [turn, planned].into_iter().flatten().min().filter(|at| *at <= end)
            else {
                break;
            };
            self.now = self.now.max(next);
            if turn == Some(next) {
                self.daemon_turn();
            } else if let Some((_, work)) = self.agenda.pop_first() {
                work(self);
            }
        }
        self.now = end;
        self.ledger.check(end);
        self.check_gate_modes();
    }

    /// The local port's bits at the SA.
    pub fn join_state(&self, group: u32) -> u8 {
        self.sm.join_state(LOCAL, mgid_on(self.chosen.0, group))
    }

    /// The daemon's own view; empty if none runs.
    pub fn status(&self) -> Status {
        let Some(Daemon { agent, .. }) = &self.daemon else {
            return Status::default();
        };
        let mut draft = agent.begin_status();
        while !agent.extend_status(&mut draft, |_, _| FlowDetails::default()) {}
        draft.status
    }
}
