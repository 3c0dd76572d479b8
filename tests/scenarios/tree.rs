//! The trees of switches play the fabrics that they are named for.

use std::ops::RangeInclusive;

use ibmcast_lab::*;

/// Sends first bursts to new groups on the kernel alone. Each must cost `smps` or more, find its
/// path ready within `ready_ms` of the SA's answer, and be lost for that.
fn first_bursts_are_lost(tree: Tree, bursts: &[u64], smps: u32, ready_ms: RangeInclusive<u128>) {
    let lab = Lab::builder().tree(tree).start();
    let receiver = lab.host(2).listen_to_many("239.1.2.1", bursts.len() as u32);
    sleep(secs(1));

    for (trial, &burst) in (1..).zip(bursts) {
        let group = format!("239.1.2.{trial}");
        let (start, smps_before) = (now(), lab.fabric.smps());
        lab.host(1).send(&group).on_own_processor().burst(burst);
        sleep(millis(300));

        let wire = lab.wire().since(start);
        let answer = wire.clone().of(1).about(mgid(&group)).answers()[0];
        let ready = wire.path_ready(answer.record.mlid, 1, 2).expect("a path") - answer.time;
        let (sent, received) = (lab.fabric.smps() - smps_before, receiver.take_tally().received);
        println!("{tree:?}: {sent} SMPs, ready after {ready:.1?}, {received} of {burst} arrive");
        assert!(sent >= smps && ready_ms.contains(&ready.as_millis()));
        assert_eq!(received, 0);
    }

    // A host can watch the SM at work, which it could not if the SM kept the processor.
    assert_eq!(lab.sa.join(3, mgid("239.1.2.1"), join_state::FULL, mask::KERNEL), status::OK);
    let counts = [(); 4].map(|()| {
        sleep(millis(4));
        lab.sa.sm_activity(1).unwrap()
    });
    assert!(counts.is_sorted_by(|earlier, later| earlier < later), "{counts:?}");
    sleep(millis(300));

    lab.host(1).send("239.1.2.1").burst(100);
    assert_eq!(receiver.wait_for(100, secs(1)).received, 100);
    assert_eq!(lab.sm.errors(), [""; 0]);
}

#[test]
#[ignore = "needs the lab: make test"]
fn on_648_hosts_the_kernel_alone_loses_a_first_burst() {
    first_bursts_are_lost(Tree::Hosts648, &[1, 1000], 1386, 32..=75);
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_corrupt_entry_cuts_one_direction() {
    let lab = Lab::builder().tree(Tree::Bare).start();
    let receivers = [1, 2].map(|host| lab.host(host).listen("239.1.2.3"));
    let mlid = lab.sa.group(mgid("239.1.2.3")).unwrap().mlid;

    lab.fabric.corrupt_forwarding(mlid, Hop::DownToLeafOf(2));
    lab.host(3).send("239.1.2.3").gap(millis(20)).burst(2);
    sleep(secs(1));
    receivers.iter().for_each(|receiver| _ = receiver.take_tally());
    lab.host(3).send("239.1.2.3").burst(10);
    sleep(secs(1));

    assert_eq!(receivers.map(|receiver| receiver.tally().received), [10, 0]);
}

#[test]
#[ignore = "needs the lab: make test"]
fn the_sms_activity_count_follows_its_smps_or_is_hidden() {
    let lab = Lab::start();
    let (count, smps) = (lab.sa.sm_activity(1).unwrap(), lab.fabric.smps());

    let _receivers = [1, 2].map(|host| lab.host(host).listen("239.1.2.3"));

    let sent = lab.fabric.smps() - smps;
    assert!(sent > 0);
    assert_eq!(lab.sa.sm_activity(1), Some(count + sent));
    lab.fabric.show_sm_activity(Activity::Frozen);
    assert_eq!(lab.sa.sm_activity(1), Some(0));
    lab.fabric.show_sm_activity(Activity::Ignored);
    assert_eq!(lab.sa.sm_activity(1), None);
}

mod soak {
    use super::*;

    #[test]
    #[ignore = "needs the lab: make soak"]
    fn both_trees_keep_their_times() {
        let bursts = [1, 1000].repeat(5);
        first_bursts_are_lost(Tree::Hosts648, &bursts, 1386, 32..=75);
        first_bursts_are_lost(Tree::Hosts2048, &bursts, 6432, 125..=212);
    }
}
