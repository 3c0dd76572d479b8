//! A new SM cuts a flow no longer, and no more often, than with the kernel alone.

use std::time::Duration;

use ibmcast_lab::*;

use crate::support::*;

/// The daemon's own work at that moment runs on the guest's processor too.
const OWN_WORK: Duration = millis(1);

/// Host 1 plays both parts in turn, since the SM tells the hosts one after another.
#[test]
#[ignore = "needs the lab: make test"]
fn an_outage_is_no_longer_than_with_the_kernel_alone() {
    let lab = Lab::builder().hosts(3).start();
    let usual_outage = |group: &str| {
        let receiver = lab.host(2).listen(group);
        let outages =
            (0..9).map(|round| lab.outage_of_an_sm_restart(1, group, &receiver, round, secs(30)));
        // A driver's second try is the next scenario's subject.
        let prompt: Vec<_> = outages.filter(|outage| *outage < millis(100)).collect();
        assert!(prompt.len() >= 5, "most outages are long");
        prompt.iter().sum::<Duration>() / prompt.len() as u32
    };
    let alone = usual_outage("239.8.0.1");

    for (policy, group) in [(CREATE, "239.8.0.2"), (JOIN_EXISTING, "239.8.0.3")] {
        let _agent = lab.host(1).agent(&format!("{policy}{}", pin("ib1", NTP, "sendonly")));
        let with_agent = usual_outage(group);
        assert!(with_agent <= alone + OWN_WORK, "{with_agent:?}, and {alone:?} alone");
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

mod soak {
    use super::*;

    /// On the host's clock one outage is anything from none to a few ticks, so rounds are compared in pairs.
    #[test]
    #[ignore = "needs the lab: make soak"]
    fn a_flow_loses_more_no_more_often_than_it_loses_less() {
        let lab = Lab::builder().hosts(3).start();
        let receiver = lab.host(2).listen(GROUP);
        let outage = |round| lab.outage_of_an_sm_restart(1, GROUP, &receiver, round, millis(500));
        let beside_a_hold = |round| {
            let agent = lab.host(1).agent("");
            lab.host(1).send(GROUP).burst(1);
            receiver.wait_for(1, secs(5));
            eventually(secs(10), "it is held", || entry(&agent, GROUP)["held"] == "sendonly");
            outage(round)
        };

        let pairs: Vec<_> = (0..40).map(|round| (outage(round), beside_a_hold(round))).collect();

        let worse = pairs.iter().filter(|(alone, ours)| *ours > *alone + OWN_WORK).count() as f64;
        let better = pairs.iter().filter(|(alone, ours)| *alone > *ours + OWN_WORK).count() as f64;
        println!("longer {worse} times and shorter {better} times: {pairs:.1?}");
        assert!(worse - better <= 3.0 * (worse + better).sqrt());
    }
}
