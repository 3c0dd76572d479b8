//! Seeded mixes of workloads, each on the kernel alone and with a daemon.

use std::ops::Range;
use std::time::Duration;

use ibmcast_lab::*;

use super::mix::Mix;
use super::{Side, fabric, settled, shortfall};

#[derive(Debug, Clone, Copy)]
enum Step {
    Join(usize),
    Send(usize),
    Leave(usize),
    RestartSm,
    StopDaemon,
    StartDaemon,
}

fn steps(mix: &Mix) -> Vec<(Duration, Step)> {
    let mut steps = Vec::new();
    for (number, flow) in mix.flows.iter().enumerate() {
        steps.push((flow.heard.start, Step::Join(number)));
        steps.push((flow.start, Step::Send(number)));
        steps.extend(flow.leaves_early().then_some((flow.heard.end, Step::Leave(number))));
    }
    steps.extend(mix.sm_restart.map(|at| (at, Step::RestartSm)));
    if let Some(away) = &mix.daemon_away {
        steps.extend([(away.start, Step::StopDaemon), (away.end, Step::StartDaemon)]);
    }
    steps.sort_by_key(|(at, _)| *at);
    steps
}

/// What each flow has come to.
#[derive(Default)]
struct Progress {
    sender: Option<Flow>,
    receiver: Option<Receiver>,
    arrivals: Vec<Arrival>,
}

/// For each flow, those of its datagrams that arrived and can be compared.
fn play(mix: &Mix, lab: &Lab, side: Side) -> Vec<Vec<Arrival>> {
    let mut daemon = side.daemon(lab);
    let mut flows: Vec<_> = mix.flows.iter().map(|_| Progress::default()).collect();
    let mut began = None;
    for (at, step) in steps(mix) {
        if !at.is_zero() {
            let began = began.get_or_insert_with(|| {
                sleep(secs(2));
                lab.fabric.delay_sa(mix.sa_delay);
                now()
            });
            sleep((*began + at).saturating_sub(now()));
        }
        match step {
            Step::Join(number) => {
                let plan = &mix.flows[number];
                flows[number].receiver =
                    Some(lab.host(2).listen_to_many(&plan.first_group, plan.groups));
            }
            Step::Send(number) => {
                let plan = &mix.flows[number];
                flows[number].sender = Some(plan.sender(lab.host(1)).start_burst(plan.count));
            }
            Step::Leave(number) => {
                flows[number].arrivals = flows[number].receiver.take().unwrap().arrivals();
            }
            Step::RestartSm => lab.sm.restart(),
            Step::StopDaemon => daemon.iter().for_each(|daemon| daemon.signal(Signal::SIGTERM)),
            Step::StartDaemon => {
                daemon.iter_mut().for_each(|old| assert!(old.wait(secs(30)).success()));
                daemon = side.spawn_daemon(lab);
            }
        }
    }
    let sent: Vec<_> = flows.iter_mut().map(|flow| flow.sender.take().unwrap().wait()).collect();
    let comparable = |(number, flow): (usize, &Progress)| {
        let mut arrivals = flow.receiver.as_ref().map_or_else(|| flow.arrivals.clone(), settled);
        arrivals.retain(|arrival| {
            arrival.sender_started == sent[number].started
                && mix.is_comparable(&mix.flows[number], arrival.sequence)
        });
        arrivals
    };
    flows.iter().enumerate().map(comparable).collect()
}

fn assert_parity_of(seeds: Range<u64>) {
    let (mut failures, mut compared) = (Vec::new(), 0);
    for seed in seeds {
        let mix = Mix::draw(seed);
        println!("seed {seed}: {mix:?}");
        let [alone, with_daemon] =
            Side::BOTH.map(|side| play(&mix, &fabric(3, Fabric::MLIDS), side));
        for (flow, (alone, with_daemon)) in alone.iter().zip(&with_daemon).enumerate() {
            compared += alone.len();
            let worse = shortfall(alone, with_daemon);
            failures.extend(worse.map(|worse| format!("seed {seed}, flow {flow}: {worse}")));
        }
    }
    assert!(failures.is_empty(), "{failures:#?}");
    assert!(compared > 0, "the mixes excuse every datagram");
}

/// `SEED=n` plays that one instead.
#[test]
#[ignore = "needs the lab: make test"]
fn a_few() {
    let chosen = std::env::var("SEED").ok().map(|seed| seed.parse::<u64>().unwrap());
    assert_parity_of(chosen.map_or(2..5, |seed| seed..seed + 1));
}

/// In parts, so that the guests share them.
mod soak {
    macro_rules! parts {
        ($($name:ident: $seeds:expr,)*) => {$(
            #[test]
            #[ignore = "needs the lab: make soak"]
            fn $name() {
                super::assert_parity_of($seeds);
            }
        )*};
    }

    parts! {
        seeds_from_0: 0..25,
        seeds_from_25: 25..50,
        seeds_from_50: 50..75,
        seeds_from_75: 75..100,
        seeds_from_100: 100..125,
        seeds_from_125: 125..150,
        seeds_from_150: 150..175,
        seeds_from_175: 175..200,
    }
}
