//! A new SM cuts a flow no longer, and no more often, than with the kernel alone.

use std::time::Duration;

use ibmcast_lab::*;

use crate::support::*;

/// Host 1 plays both parts in turn, since the SM tells the hosts one after another.
#[test]
#[ignore = "needs the lab: make test"]
fn an_outage_is_no_longer_than_with_the_kernel_alone() {
    let lab = Lab::builder().hosts(3).start();
    let usual_outage = |group: &str| {
        let receiver = lab.host(2).listen(group);
        let outages = (0..9).map(|round| lab.outage_of_an_sm_restart(1, group, &receiver, round));
        // A driver's second try is the next scenario's subject.
        let prompt: Vec<_> = outages.filter(|outage| *outage < millis(100)).collect();
        assert!(prompt.len() >= 5, "most outages are long");
        prompt.iter().sum::<Duration>() / prompt.len() as u32
    };
    let alone = usual_outage("239.8.0.1");

    for (policy, group) in [(CREATE, "239.8.0.2"), (JOIN_EXISTING, "239.8.0.3")] {
        let _agent = lab.host(1).agent(&format!("{policy}{}", pin("ib1", NTP, "sendonly")));
        let with_agent = usual_outage(group);
        // The daemon's own work at that moment runs on the guest's one processor too.
        assert!(with_agent <= alone + millis(1), "{with_agent:?}, and {alone:?} alone");
    }
}

/// The driver's rejoin races the kernel's lookup of the SM, and costs 2 s if it comes first.
#[test]
#[ignore = "needs the lab: make test"]
fn the_driver_needs_a_second_try_no_more_often_than_with_the_kernel_alone() {
    let lab = Lab::builder().hosts(3).start();
    let _agent = lab.host(1).agent(&pin("ib1", NTP, "sendonly"));

    let [with_agent, alone] = lab.late_rejoins([1, 2], 200).map(|late| late as f64);

    // Of two counts of one rare event, the difference has the root of their sum as its deviation.
    let chance = 3.0 * (with_agent + alone).sqrt();
    assert!(with_agent - alone <= chance, "{with_agent} times, and {alone} with the kernel alone");
}
