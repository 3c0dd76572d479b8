//! What can happen to a node, and seeded scripts of it.

use std::time::Duration;

use ibmcast_core::InterfaceEvent;

use crate::network::Conditions;
use crate::node::{mgid, parse};
use crate::sm::FULL;
use crate::world::{LOCAL, REMOTE, World};

/// Traffic and records are right this long after a fault's end.
const RECOVERY: Duration = Duration::from_secs(30);
/// An SA that answers within this time is no fault.
const HEALTHY_DELAY: Duration = Duration::from_millis(50);
const GROUPS: u32 = 6;

/// One thing that happens. Groups are known by their numbers.
#[allow(missing_docs)]
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Step {
    Wait(Duration),
    /// Starts sending `count` datagrams, one per `gap`.
    Send {
        group: u32,
        count: u32,
        gap: Duration,
    },
    /// Starts sending one datagram to each of `count` groups, as another user.
    Spray {
        first: u32,
        count: u32,
    },
    Listen(u32),
    Unlisten(u32),
    RemoteListen(u32),
    RemoteUnlisten(u32),
    /// The SA loses the local port's record, and tells nobody.
    LoseRecord(u32),
    RestartSm,
    /// For a while, the SA is slow or loses a share of what is sent.
    Trouble {
        delay: Duration,
        loss_percent: u8,
        lasting: Duration,
    },
    SaDelay(Duration),
    IgnoreTables(bool),
    /// The interface is down for a while.
    Bounce(Duration),
    /// Starts the daemon with these settings, or reloads them.
    Settings(String),
    Kill,
    Terminate,
}

impl World {
    /// Makes it happen. Only [`Step::Wait`] takes time.
    pub fn apply(&mut self, step: &Step) -> &mut Self {
        let now = self.now;
        let mut trouble =
            |group, lasting: Duration| self.ledger.note_trouble(group, now, now + lasting);
        match *step {
            Step::Listen(group) | Step::Unlisten(group) => {
                trouble(Some(group), Duration::from_secs(2))
            }
            Step::RemoteListen(group) | Step::RemoteUnlisten(group) => {
                trouble(Some(group), Duration::from_secs(6))
            }
            Step::LoseRecord(group) => trouble(Some(group), Duration::from_secs(330)),
            Step::Trouble { lasting, .. } | Step::Bounce(lasting) => {
                trouble(None, lasting + RECOVERY)
            }
            Step::RestartSm => trouble(None, RECOVERY),
            Step::Settings(_) | Step::Kill | Step::Terminate => {
                trouble(None, Duration::from_secs(3))
            }
            _ => {}
        }
        self.make_happen(step);
        self
    }

    fn make_happen(&mut self, step: &Step) {
        match *step {
            Step::Wait(time) => self.run_for(time),
            Step::Send { group, count, gap } => {
                for number in 0..count {
                    self.after(gap * number, move |world| world.send(group, 1000));
                }
            }
            Step::Spray { first, count } => {
                for number in 0..count {
                    self.after(Duration::from_micros(20) * number, move |world| {
                        world.send(first + number, 1001)
                    });
                }
            }
            Step::Listen(group) => self.set_receiver(group, true),
            Step::Unlisten(group) => self.set_receiver(group, false),
            Step::RemoteListen(group) => {
                if self.sm.set(REMOTE, mgid(group), FULL, None).is_ok() {
                    self.remote_receivers.insert(mgid(group));
                }
            }
            Step::RemoteUnlisten(group) => {
                self.remote_receivers.remove(&mgid(group));
                self.sm.delete(REMOTE, mgid(group), FULL);
            }
            Step::LoseRecord(group) => {
                self.sm.delete(LOCAL, mgid(group), self.join_state(group));
            }
            Step::RestartSm => self.restart_sm(),
            Step::Trouble { delay, loss_percent, lasting } => {
                self.conditions = Conditions { delay, loss_percent, ..self.conditions };
                self.after(lasting, |world| {
                    world.conditions =
                        Conditions { delay: HEALTHY_DELAY, loss_percent: 0, ..world.conditions };
                });
            }
            Step::SaDelay(delay) => self.conditions.delay = delay,
            Step::IgnoreTables(ignore) => self.conditions.ignores_tables = ignore,
            Step::Bounce(lasting) => {
                self.set_up(false);
                self.after(lasting, |world| world.set_up(true));
            }
            Step::Settings(ref text) => {
                self.settings = parse(text);
                let now = self.instant();
                match &mut self.agent {
                    Some(agent) => agent.reload(self.settings.clone(), now),
                    None => self.start_daemon(),
                }
                self.perform_actions();
            }
            Step::Kill => self.kill_daemon(),
            Step::Terminate => {
                let now = self.instant();
                self.agent.iter_mut().for_each(|agent| agent.handle_shutdown(now));
                self.perform_actions();
                while self.agent.as_ref().is_some_and(|agent| !agent.has_stopped()) {
                    assert!(
                        self.instant() < now + Duration::from_secs(80),
                        "the daemon does not stop"
                    );
                    self.run_for(Duration::from_millis(10));
                }
                self.kill_daemon();
            }
        }
    }

    fn set_receiver(&mut self, group: u32, listening: bool) {
        if listening {
            self.receivers.insert(mgid(group));
        } else {
            self.receivers.remove(&mgid(group));
        }
        // The driver and the daemon hear of it at about the same time, and either may be first.
        let delay = Duration::from_micros(self.random.u64(20..300));
        self.after(delay, World::driver_follow_list);
        self.tell_later(InterfaceEvent::Receivers(self.receivers.clone()));
    }

    fn set_up(&mut self, up: bool) {
        self.up = up;
        if !up {
            self.carrier = false;
            self.driver_flush();
        }
        self.driver_follow_list();
        self.tell_of_link();
    }

    fn restart_sm(&mut self) {
        self.start_sm();
        self.count.clear();
        self.driver_flush();
        self.tell_of_port(true);
        let rejoin = Duration::from_millis(self.random.u64(1..350));
        self.after(rejoin, World::driver_follow_list);
        self.after(Duration::from_millis(350), |world| {
            for mgid in world.remote_receivers.clone() {
                world.sm.set(REMOTE, mgid, FULL, None).expect("an MLID");
            }
        });
    }
}

/// A time between a millisecond and `longest`, with each order of magnitude equally likely.
fn some_time(random: &mut fastrand::Rng, longest: Duration) -> Duration {
    Duration::from_secs_f64((longest.as_secs_f64() * 1000.0).powf(random.f64()) / 1000.0)
}

fn some_settings(random: &mut fastrand::Rng, mode: &str) -> String {
    let mut text =
        format!("mode = \"{mode}\"\ncreate_sendonly_mcast_groups = {}\n", random.u8(0..2));
    text += ["sendonly_idle_timeout = \"40s\"\n", "audit_interval = \"1m\"\n", "sl = 3\n", ""]
        [random.usize(..4)];
    let action = ["create", "join-existing", "drop"][random.usize(..3)];
    text += &format!("[[rule]]\ngroups = [\"239.1.0.0\"]\naction = \"{action}\"\n");
    if random.bool() {
        let (group, join) = (random.u32(1..3), ["sendonly", "full"][random.usize(..2)]);
        text += &format!(
            "[[pin]]\ninterface = \"ib0\"\ngroup = \"239.1.0.{group}\"\njoin = \"{join}\"\n"
        );
    }
    text
}

fn some_steps(random: &mut fastrand::Rng, faults: bool) -> Vec<Step> {
    let group = random.u32(..GROUPS);
    let minute = Duration::from_secs(60);
    let start = |random: &mut fastrand::Rng| Step::Settings(some_settings(random, "enforce"));
    match random.u8(..if faults { 100 } else { 88 }) {
        0..25 => vec![Step::Wait(some_time(random, 3 * minute))],
        25..40 => vec![Step::Send {
            group,
            count: random.u32(1..200),
            gap: Duration::from_micros(random.u64(..500)),
        }],
        40..50 => {
            vec![Step::Send { group, count: random.u32(1..40), gap: some_time(random, minute / 6) }]
        }
        50..60 => vec![Step::RemoteListen(group)],
        60..63 => vec![Step::RemoteUnlisten(group)],
        63..67 => vec![Step::Listen(group), Step::Wait(some_time(random, minute))],
        67..70 => vec![Step::Unlisten(group)],
        70..76 => vec![
            Step::Listen(group),
            Step::Wait(some_time(random, minute / 30)),
            Step::Unlisten(group),
        ],
        76..80 => vec![Step::SaDelay(some_time(random, HEALTHY_DELAY))],
        80..84 => vec![start(random)],
        84..86 => {
            let mode = ["observe", "off"][random.usize(..2)];
            vec![
                Step::Settings(some_settings(random, mode)),
                Step::Wait(some_time(random, minute)),
                start(random),
            ]
        }
        86 => vec![Step::Terminate, Step::Wait(some_time(random, minute)), start(random)],
        87 => vec![Step::IgnoreTables(random.bool())],
        88..90 => vec![Step::Kill, Step::Wait(some_time(random, minute)), start(random)],
        90..92 => vec![Step::LoseRecord(group)],
        92..95 => vec![Step::RestartSm],
        95..97 => vec![Step::Bounce(some_time(random, minute / 6))],
        _ => {
            let (delay, loss_percent) = [(0, 30), (0, 100), (5, 0)][random.usize(..3)];
            vec![Step::Trouble {
                delay: Duration::from_secs(delay),
                loss_percent,
                lasting: some_time(random, minute),
            }]
        }
    }
}

/// Runs the script of one seed, and returns the number of packets that were shown to arrive.
/// Every other seed has no faults, and must not leak an MLID either.
pub fn run_seed(seed: u64, verbose: bool) -> usize {
    let mut random = fastrand::Rng::with_seed(seed);
    let faults = seed % 2 == 1;
    let mut world = World::new(seed, 2048);
    world.verbose = verbose;
    let mut steps = vec![Step::Settings(some_settings(&mut random, "enforce"))];
    steps.extend((0..80).flat_map(|_| some_steps(&mut random, faults)));
    if seed % 32 < 2 {
        steps.insert(random.usize(1..steps.len()), Step::Spray { first: 100, count: 1500 });
    }
    // The longest flow ends, its hold expires, and an audit follows.
    steps.push(Step::Wait(Duration::from_secs(1200)));
    for step in &steps {
        if verbose {
            println!("{:?}: {step:?}", world.now());
        }
        world.apply(step).run_for(Duration::from_millis(1));
        assert!(
            faults || world.ledger.leaks == 0,
            "rule 2: OpenSM was made to drop the port and leak an MLID"
        );
    }
    world.check_convergence();
    world.ledger.proven
}
