//! Ten thousand real cores in virtual time, against one SA: after a failover, and at a job's start.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use ibmcast_bench::*;
use ibmcast_proto::Request;
use ibmcast_simulation::node::mgid;

use crate::node::{Errand, MISSING, Node, RECEIVED, Sa, new_sa};

const NODES: usize = 10_000;
const HOLDS: u32 = 20;
const CLOSED_FLOWS: u32 = 1;
/// OpenSM's times with 10,000 groups, and to sweep 10,000 hosts; docs/performance.md has the method.
const SET: Duration = Duration::from_micros(15);
const GET: Duration = Duration::from_micros(70);
const TABLE: Duration = Duration::from_micros(245);
const SWEEP: Duration = Duration::from_millis(4900);
const JOB_START: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, Copy)]
enum Happening {
    Reregister,
    /// The driver has joined the broadcast group, and joins the others.
    DriverRejoins,
    /// A job joins one group and sends to another.
    JobStarts,
    Wake,
    Packet(u32),
    Answer(Errand),
}

#[derive(Default)]
struct Fleet {
    nodes: Vec<Node>,
    wakes_at: Vec<Option<Duration>>,
    agenda: BTreeMap<(Duration, u64), (usize, Happening)>,
    serial: u64,
    sa_free_at: Duration,
    /// Requests, and the SA's time for them, in each second.
    load: BTreeMap<u64, (u32, Duration)>,
    longest_wait: Duration,
    all_held_at: Duration,
}

impl Fleet {
    fn plan(&mut self, at: Duration, node: usize, happening: Happening) {
        self.serial += 1;
        self.agenda.insert((at, self.serial), (node, happening));
    }

    /// The SA serves requests one at a time. Returns when it answers this one.
    fn serve(&mut self, now: Duration, cost: Duration) -> Duration {
        let second = self.load.entry(now.as_secs()).or_default();
        *second = (second.0 + 1, second.1 + cost);
        self.sa_free_at = self.sa_free_at.max(now) + cost;
        self.longest_wait = self.longest_wait.max(self.sa_free_at - now);
        self.sa_free_at
    }

    fn run(&mut self, zero: Instant) {
        while let Some(((now, _), (number, happening))) =
            self.agenda.pop_first().filter(|((at, _), _)| at.as_secs() < 60)
        {
            match happening {
                Happening::Reregister => {
                    let joined = self.serve(now, SET);
                    self.plan(joined, number, Happening::DriverRejoins);
                }
                Happening::DriverRejoins => RECEIVED.for_each(|_| _ = self.serve(now, SET)),
                Happening::JobStarts => {
                    self.serve(now, SET);
                    if self.nodes.is_empty() {
                        self.serve(now, SET);
                    }
                }
                Happening::Packet(_) => self.plan(now + Duration::from_secs(1), number, happening),
                _ => {}
            }
            if number < self.nodes.len() {
                self.step_node(number, happening, now, zero);
            }
        }
    }

    fn step_node(&mut self, number: usize, happening: Happening, now: Duration, zero: Instant) {
        let node = &mut self.nodes[number];
        match happening {
            Happening::Reregister => node.tell_of_port(true, zero + now),
            Happening::JobStarts => {
                node.receive(RECEIVED.start..RECEIVED.end + 1, zero + now);
                node.send(HOLDS, zero + now);
            }
            Happening::Wake => node.wake(zero + now),
            Happening::Packet(group) => node.send(group, zero + now),
            Happening::Answer(errand) => node.answer(errand, zero + now),
            Happening::DriverRejoins => {}
        }
        if matches!(happening, Happening::Answer(Errand::Hold(_))) {
            self.all_held_at = now;
        }
        let (errands, wake) =
            (std::mem::take(&mut node.errands), node.agent.poll_timeout().map(|at| at - zero));
        for errand in errands {
            let cost = match errand {
                Errand::Ask(Request::Memberships) => TABLE,
                Errand::Ask(Request::Group(_) | Request::Membership(_)) => GET,
                _ => SET,
            };
            let answered = self.serve(now, cost);
            self.plan(answered, number, Happening::Answer(errand));
        }
        if let Some(wake) = wake.filter(|wake| self.wakes_at[number].replace(*wake) != Some(*wake))
        {
            self.plan(wake, number, Happening::Wake);
        }
    }
}

/// Gives a node its idle holds and its flows that nobody listens to, up to the moment `zero`.
fn prepare(sa: &Sa, port: usize, holds: u32, closed_flows: u32, zero: Instant) -> Node {
    let second = |count| zero - Duration::from_secs(60) + Duration::from_secs(count);
    let rule = "[[rule]]\ngroups = [\"239.1.128.0/17\"]\naction = \"join-existing\"";
    // One node after the other lives through the same minute.
    sa.borrow_mut().activity = (Default::default(), second(0));
    let mut node = Node::new(rule, sa, port, second(0));
    node.run_until(second(0), second(5));
    let mut groups = 0..holds;
    for count in 5..60 {
        if let Some(group) = groups.next() {
            node.send(group, second(count));
        }
        (0..closed_flows).for_each(|flow| node.send(MISSING + flow, second(count)));
        node.run_until(second(count), second(count + 1));
    }
    node
}

fn after_failover(seed: u64, with_agents: bool) -> Fleet {
    let zero = Instant::now() + Duration::from_secs(60);
    let (mut fleet, mut random, sa) = (Fleet::default(), fastrand::Rng::with_seed(seed), new_sa());
    for number in 0..NODES {
        // Until the new SM reaches a node, its requests go to the old one.
        let reached = SWEEP.mul_f64(random.f64());
        fleet.plan(reached, number, Happening::Reregister);
        if with_agents {
            fleet.nodes.push(prepare(&sa, random.usize(..), HOLDS, CLOSED_FLOWS, zero));
            fleet.wakes_at.push(None);
            for flow in 0..CLOSED_FLOWS {
                fleet.plan(
                    reached + Duration::from_secs_f64(random.f64()),
                    number,
                    Happening::Packet(MISSING + flow),
                );
            }
        }
    }
    sa.borrow_mut().sm.forget_all();
    fleet.run(zero);
    assert!(fleet.nodes.iter().all(|node| node.held.len() == HOLDS as usize));
    fleet
}

fn at_a_jobs_start(holds: u32, seed: u64, with_agents: bool) -> Fleet {
    let zero = Instant::now() + Duration::from_secs(60);
    let (mut fleet, mut random, sa) = (Fleet::default(), fastrand::Rng::with_seed(seed), new_sa());
    for number in 0..NODES {
        fleet.plan(JOB_START.mul_f64(random.f64()), number, Happening::JobStarts);
        if with_agents {
            fleet.nodes.push(prepare(&sa, random.usize(..), holds, 0, zero));
            fleet.wakes_at.push(None);
        }
    }
    fleet.run(zero);
    assert!(fleet.nodes.iter().all(|node| node.held.contains(&mgid(HOLDS))));
    fleet
}

pub(crate) fn load_on_the_sa() {
    heading(
        "10,000 nodes after an SM failover, each with 20 idle holds and a closed flow",
        "kernels' rejoins alone",
    );
    compare_load(after_failover);
    heading("10,000 nodes each join one group and send to another within 2 s", "kernels alone");
    compare_load(|seed, with_agents| at_a_jobs_start(HOLDS, seed, with_agents));
    heading("The same, as each daemon's first join", "kernels alone");
    compare_load(|seed, with_agents| at_a_jobs_start(0, seed, with_agents));
}

fn compare_load(run: fn(u64, bool) -> Fleet) {
    let measure = |with_agents| {
        let mut rows: [Samples; 5] = Default::default();
        for seed in 0..3 {
            let fleet = run(seed, with_agents);
            let unanswered =
                |node: &Node| node.agent.begin_status().status.ports[0].results.unanswered;
            let values = [
                fleet.load.values().map(|second| f64::from(second.0)).fold(0.0, f64::max),
                fleet
                    .load
                    .values()
                    .map(|second| second.1.as_secs_f64() * 100.0)
                    .fold(0.0, f64::max),
                ms(fleet.longest_wait),
                fleet.nodes.iter().map(unanswered).sum::<u64>() as f64,
                fleet.all_held_at.as_secs_f64(),
            ];
            rows.iter_mut().zip(values).for_each(|(row, value)| row.0.push(value));
        }
        rows
    };
    let (alone, ours) = (measure(false), measure(true));
    for (row, label) in [
        "requests in the busiest second",
        "per cent of the SA's time, at most",
        "longest wait for an answer, ms",
    ]
    .iter()
    .enumerate()
    {
        compare(label, &alone[row], &ours[row]);
    }
    figure("requests that timed out", &ours[3]);
    figure("seconds until all are held", &ours[4]);
}
