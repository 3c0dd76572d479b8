//! The first packets to a group.

use ibmcast_bench::*;
use ibmcast_lab::*;

use crate::{ALONE, LISTENER, WITH_AGENT, fresh_group, pins};

const KERNEL_TRIALS: usize = 3;
/// For each of the three delays and two sizes, which makes 102 for each count.
const AGENT_TRIALS: usize = 17;

fn burst(lab: &Lab, host: usize, group: &str, delay: u64, count: u64, size: usize) -> Tally {
    lab.fabric.delay_sa(millis(0));
    let receiver = lab.host(LISTENER).listen(group);
    lab.fabric.delay_sa(millis(delay));
    lab.host(host).send(group).size(size).burst(count);
    sleep(millis(500));
    receiver.tally()
}

pub(crate) fn first_bursts() {
    heading("First burst, back to back: datagrams that arrive", "kernel alone");
    for count in [1000, 5000] {
        let lab = Lab::start();
        let _agent = lab.host(WITH_AGENT).agent("");
        let (mut whole, mut in_order) = (0, 0);
        for (size, delay) in
            [64, 1990].into_iter().flat_map(|size| [0, 5, 50].map(|delay| (size, delay)))
        {
            let trial = |host| burst(&lab, host, &fresh_group(), delay, count, size);
            let alone = Samples::of(KERNEL_TRIALS, |_| trial(ALONE).received as f64);
            let ours = Samples::of(AGENT_TRIALS, |_| {
                let tally = trial(WITH_AGENT);
                whole += usize::from(tally.received == count && tally.duplicates == 0);
                in_order += usize::from(tally.reordered == 0);
                tally.received as f64
            });
            compare(&format!("{count} of {size} B, SA delay {delay} ms"), &alone, &ours);
        }
        figure(
            "  trials whole, and in order",
            format!("{whole} and {in_order} of {}", 6 * AGENT_TRIALS),
        );
    }
}

pub(crate) fn first_packets() {
    const TRIALS: usize = 9;
    heading("First packet: milliseconds until it arrives", "kernel alone");
    let lab = Lab::start();
    let latency = |host, group: &str, delay| {
        ms(burst(&lab, host, group, delay, 1, 64).first_latency.expect("the packet arrives"))
    };
    let alone = [0, 50].map(|delay| Samples::of(TRIALS, |_| latency(ALONE, &fresh_group(), delay)));
    for policy in [1, 0] {
        let _agent =
            lab.host(WITH_AGENT).agent(&format!("create_sendonly_mcast_groups = {policy}"));
        for (delay, alone) in [0, 50].into_iter().zip(&alone) {
            let ours = Samples::of(TRIALS, |_| latency(WITH_AGENT, &fresh_group(), delay));
            compare(&format!("policy {policy}, SA delay {delay} ms"), alone, &ours);
        }
    }
    let pinned: Vec<_> = (0..TRIALS).map(|_| fresh_group()).collect();
    let _agent = lab.host(WITH_AGENT).agent(&pins(pinned.clone()));
    compare(
        "pinned, SA delay 50 ms",
        &alone[1],
        &Samples::of(TRIALS, |trial| latency(WITH_AGENT, &pinned[trial], 50)),
    );
}
