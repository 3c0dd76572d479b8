//! Never worse than the kernel alone: each workload runs on it, and then with a daemon that has
//! default settings. Each side has a fresh fabric, so neither finds the switch written by the other.

mod mix;
mod mixes;
mod workloads;

use std::time::Duration;

use ibmcast_lab::*;

/// How much later than the kernel's latest a datagram may be.
const MAX_PACKET_DELAY: Duration = secs(1);

/// Whether host 1, which sends, has a daemon.
#[derive(Debug, Clone, Copy)]
enum Side {
    KernelAlone,
    WithDaemon,
}

impl Side {
    const BOTH: [Self; 2] = [Self::KernelAlone, Self::WithDaemon];

    /// Returns when it is ready.
    fn daemon(self, lab: &Lab) -> Option<Agent> {
        let agent = self.spawn_daemon(lab);
        agent.iter().for_each(Agent::wait_until_ready);
        agent
    }

    fn spawn_daemon(self, lab: &Lab) -> Option<Agent> {
        matches!(self, Self::WithDaemon).then(|| lab.host(1).agent_with("").spawn())
    }
}

fn fabric(hosts: usize, mlids: usize) -> Lab {
    let builder = Lab::builder().hosts(hosts).mlids(mlids);
    if mlids == 16_384 { builder.busy_sm() } else { builder }.start()
}

/// What has arrived, once nothing has for longer than any retry takes.
fn settled(receiver: &Receiver) -> Vec<Arrival> {
    let mut received = None;
    while received.replace(receiver.tally().received) != received {
        sleep(secs(5));
    }
    assert_eq!(receiver.tally().duplicates, 0);
    receiver.arrivals()
}

fn worst_delay(arrivals: &[Arrival]) -> Duration {
    arrivals.iter().map(|arrival| arrival.delay).max().unwrap_or_default()
}

/// Says how the daemon did worse, if it did.
fn shortfall(alone: &[Arrival], with_daemon: &[Arrival]) -> Option<String> {
    let [theirs, ours] = [alone, with_daemon].map(|side| (side.len(), worst_delay(side)));
    let summary = format!("arrived, and worst delay: {theirs:.1?} alone, {ours:.1?} with a daemon");
    println!("{summary}");
    (ours.0 < theirs.0 || ours.1 > theirs.1 + MAX_PACKET_DELAY).then_some(summary)
}
