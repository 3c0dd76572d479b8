//! Seeded scripts of what can happen to a node.

use std::time::Duration;

use fastrand::Rng;
use ibmcast_core::IfIndex;
use ibmcast_core::settings::Join;

use crate::ledger::Proof;
use crate::node::{ALIAS, CHILD, INDEX, IPV6, SOLICITED, TWIN};
use crate::step::HEALTHY_DELAY;
use crate::step::Step::{self, *};
use crate::world::World;

const GROUPS: [u32; 7] = [0, 1, 2, 3, IPV6, ALIAS, SOLICITED];
const MINUTE: Duration = Duration::from_secs(60);

/// What sets one seed's node apart.
struct Author {
    random: Rng,
    faults: bool,
    interfaces: &'static [IfIndex],
    /// Receivers elsewhere fill the table up to `mlid_reserve`.
    crowded: bool,
}

impl Author {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    /// A time between a millisecond and `longest`, with each order of magnitude equally likely.
    fn time(&mut self, longest: Duration) -> Duration {
        Duration::from_secs_f64((longest.as_secs_f64() * 1000.0).powf(self.random.f64()) / 1000.0)
    }

    fn wait(&mut self, longest: Duration) -> Step {
        Wait(self.time(longest))
    }

    fn settings(&mut self, mode: &str) -> Step {
        let mut text =
            format!("mode = \"{mode}\"\ncreate_sendonly_mcast_groups = {}\n", self.random.u8(0..2));
        text += self.pick(&[
            "sendonly_idle_timeout = \"40s\"\n",
            "audit_interval = \"1m\"\n",
            "sl = 3\n",
            "",
        ]);
        if self.crowded {
            text += "mlid_reserve = \"99%\"\n";
        }
        let twin = ["", "", "", "mode = \"off\"", "create_sendonly_mcast_groups = 0"];
        text += &format!("[interface.\"ib0.twin\"]\n{}\n", self.pick(&twin));
        for group in ["239.1.0.0", "ff08::1:0"] {
            let action = self.pick(&["create", "create", "join-existing", "drop"]);
            text += &format!("[[rule]]\ngroups = [\"{group}\"]\naction = \"{action}\"\n");
        }
        if self.random.bool() {
            let group = self.pick(&["239.1.0.1", "239.1.0.2", "ff12:a01c:ffff::77"]);
            let (interface, join) = (self.pick(&["ib0", "ib0*"]), self.pick(&["sendonly", "full"]));
            text += &format!(
                "[[pin]]\ninterface = \"{interface}\"\ngroup = \"{group}\"\njoin = \"{join}\"\n"
            );
        }
        Settings(text)
    }

    fn burst(&mut self, group: u32) -> Step {
        Send {
            group,
            count: self.random.u32(1..200),
            gap: Duration::from_micros(self.random.u64(..500)),
        }
    }

    /// Bursts to two destinations with one MGID, close together.
    fn shared_mgid(&mut self) -> Vec<Step> {
        let first = self.pick(&[IPV6, ALIAS]);
        vec![self.burst(first), self.wait(MINUTE / 300), self.burst(IPV6 + ALIAS - first)]
    }

    /// A reload to another mode, and back after that time.
    fn pause(&mut self, time: Duration) -> Vec<Step> {
        let mode = self.pick(&["observe", "off", "permissive"]);
        vec![self.settings(mode), Wait(time), self.settings("enforce")]
    }

    fn routine(&mut self, group: u32) -> Vec<Step> {
        match self.random.u8(..100) {
            0..25 => vec![self.wait(3 * MINUTE)],
            25..37 => vec![self.burst(group)],
            37..41 => self.shared_mgid(),
            41..50 => {
                vec![Send { group, count: self.random.u32(1..40), gap: self.time(MINUTE / 6) }]
            }
            50..60 => vec![RemoteListen(group)],
            60..63 => vec![RemoteUnlisten(group)],
            63..66 => vec![Listen(group), self.wait(MINUTE)],
            66..70 => vec![Unlisten(group)],
            70..75 => vec![Listen(group), self.wait(MINUTE / 30), Unlisten(group)],
            75..79 => vec![SaDelay(self.time(HEALTHY_DELAY))],
            79..82 => vec![self.settings("enforce")],
            82..84 => {
                let time = self.time(MINUTE);
                self.pause(time)
            }
            84 => vec![Terminate, self.wait(MINUTE), self.settings("enforce")],
            85 => vec![IgnoreTables(self.random.bool())],
            86 => vec![AddPin(self.pick(&[1, 3, IPV6]), self.pick(&[Join::Sendonly, Join::Full]))],
            87 => vec![RemovePins],
            88 => vec![Congest(self.pick(&[0, 0, 5]))],
            89..92 => vec![Size(self.pick(&[92, 2044]))],
            _ => vec![On(self.pick(self.interfaces))],
        }
    }

    fn fault(&mut self, group: u32) -> Vec<Step> {
        match self.random.u8(..20) {
            0..2 => vec![Kill, self.wait(MINUTE), self.settings("enforce")],
            2..4 => vec![LoseRecord(group)],
            4..6 => vec![RestartSm],
            6 => [vec![RestartSm], self.shared_mgid()].concat(),
            7 => vec![ReplaceSm { sendonly: self.random.bool() }],
            8..10 => vec![Bounce(self.time(MINUTE / 6))],
            10 => vec![Unplug(self.time(MINUTE / 6))],
            11 => vec![Remove { all: self.random.bool() }, self.wait(MINUTE), On(INDEX)],
            12 => vec![Umcast(self.random.bool())],
            13 => [vec![VoidHolds], self.shared_mgid()].concat(),
            14 => vec![BreakGate(self.time(2 * MINUTE))],
            15 => vec![Starve(self.time(MINUTE / 6))],
            16 => {
                // A change of mode meets packets that wait for a slow SA.
                let [delay, time] =
                    [(); 2].map(|()| Duration::from_millis(self.random.u64(1500..3000)));
                let slow = Trouble { delay, loss_percent: 0, lasting: MINUTE / 6 };
                [vec![slow, self.burst(group), self.wait(MINUTE / 600)], self.pause(time)].concat()
            }
            _ => {
                let (delay, loss_percent) = self.pick(&[(0, 30), (0, 100), (5, 0)]);
                vec![Trouble {
                    delay: Duration::from_secs(delay),
                    loss_percent,
                    lasting: self.time(MINUTE),
                }]
            }
        }
    }

    fn episode(&mut self) -> Vec<Step> {
        let group = self.pick(&GROUPS);
        if !self.faults || self.random.u8(..9) > 0 {
            return self.routine(group);
        }
        // What follows meets either the fault itself, or a node that has had time to recover.
        [self.fault(group), vec![Wait(self.pick(&[Duration::ZERO, MINUTE]))]].concat()
    }

    fn script(&mut self) -> Vec<Step> {
        let mut steps: Vec<_> = self.interfaces.iter().rev().copied().map(On).collect();
        steps.extend([RemoteListen(self.pick(&GROUPS)), RemoteListen(self.pick(&GROUPS))]);
        if self.crowded {
            steps.extend((5000..5030).chain([IPV6]).map(RemoteListen));
        }
        match self.random.u8(..16) {
            0 => steps.push(ReplaceSm { sendonly: false }),
            1 => steps.push(Umcast(true)),
            _ => {}
        }
        steps.push(self.settings("enforce"));
        let mut episodes: Vec<_> = (0..90).map(|_| self.episode()).collect();
        let rare = match self.random.u8(..32) {
            0..2 => vec![Spray { first: 100, count: 1500 }],
            2 if !self.crowded => {
                vec![RemoteListen(4), Wait(MINUTE), SaDelay(HEALTHY_DELAY), Flood(4)]
            }
            _ => Vec::new(),
        };
        episodes.insert(self.random.usize(..episodes.len()), rare);
        steps.extend(episodes.concat());
        // The longest flow ends, its hold expires, and an audit follows.
        steps.push(Wait(Duration::from_secs(1200)));
        steps
    }
}

/// Runs the script of one seed. Every other seed has no faults, and must not leak an MLID either.
pub fn run_seed(seed: u64, verbose: bool) -> Proof {
    let mut random = Rng::with_seed(seed);
    let interfaces = [&[INDEX][..], &[INDEX, TWIN], &[INDEX, TWIN, CHILD]][random.usize(..3)];
    let (faults, crowded) = (seed % 2 == 1, random.u8(..4) == 0);
    let mut world = World::new(seed, 2048);
    world.verbose = verbose;
    for step in (Author { random, faults, interfaces, crowded }).script() {
        if verbose {
            println!("{:?}: {step:?}", world.now());
        }
        world.apply(&step).run_for(Duration::from_millis(1));
        assert!(faults || world.ledger.leaks == 0, "rule 2: OpenSM was made to leak an MLID");
    }
    world.check_convergence();
    world.ledger.proof
}
