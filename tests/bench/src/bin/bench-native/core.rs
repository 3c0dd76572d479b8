//! The core's cost for one event, as the number of groups grows.

use std::time::Duration;

use ibmcast_bench::*;

use crate::node::holding;

const ROUNDS: u32 = 20_000;

pub(crate) fn per_event() {
    heading(
        "Core: nanoseconds for a held group's first packet, from diversion to open gate",
        "at 100 groups",
    );
    let [smallest, others @ ..] = [100, 1000, 10_000].map(|groups| {
        let (mut node, now) = holding(groups);
        assert_eq!(node.held.len(), groups as usize);
        let mut random = fastrand::Rng::with_seed(1);
        let samples = Samples::of(9, |round| {
            let now = now + Duration::from_secs(round as u64);
            time(|| (0..ROUNDS).for_each(|_| node.send(random.u32(..groups), now))) * 1e6
                / f64::from(ROUNDS)
        });
        (groups, samples)
    });
    for (groups, samples) in others {
        compare(&format!("at {groups} groups"), &smallest.1, &samples);
    }
}
