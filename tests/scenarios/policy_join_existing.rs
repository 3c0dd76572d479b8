//! `create_sendonly_mcast_groups = 0`: a sender joins only groups that exist.

use ibmcast_lab::*;

use crate::support::*;

#[test]
#[ignore = "needs the lab: make test"]
fn with_no_receiver_nothing_is_created_until_one_appears() {
    let lab = Lab::start();
    let agent = lab.host(1).agent(JOIN_EXISTING);
    for group in [NTP, GROUP_V6] {
        let flow = lab.host(1).send(group).flow(millis(50));
        sleep(secs(30));
        assert_eq!((lab.sa.group(mgid(group)), sets(&lab, 1, mgid(group))), (None, 0));
        assert!(lab.wire().about(mgid(group)).requests().len() <= 10);
        assert_eq!(entry(&agent, group)["why"]["code"], "no-listener");

        let receiver = lab.host(2).start_listening("ib2", group);
        receiver.wait_for(1, secs(6));
        assert_eq!(flow.stop().failed, 0);
    }
    assert_eq!(agent.log().matches("224.0.1.1 (NTP)").count(), 2, "one line per decision");
    assert_eq!(lab.sm.errors(), NO_ERRORS);
}

#[test]
#[ignore = "needs the lab: make test"]
fn with_a_receiver_the_very_first_datagram_arrives() {
    let lab = Lab::start();
    let agent = lab.host(1).agent(JOIN_EXISTING);
    // No count shows a last SMP that is slower than a first packet may be late.
    lab.fabric.delay_switch_programming(millis(1));
    for group in [GROUP, GROUP_V6] {
        let receiver = lab.host(2).listen(group);

        lab.host(1).send(group).burst(1);

        assert_whole(&receiver, 1);
        assert_eq!(entry(&agent, group)["why"]["code"], "joined-existing");
    }
}

#[test]
#[ignore = "needs the lab: make test"]
fn neighbour_discovery_works_and_creates_nothing_under_either_policy() {
    let lab = Lab::start();
    let _agents = [lab.host(1).agent(JOIN_EXISTING), lab.host(2).agent(CREATE)];
    let absent = mgid("ff02::1:ff00:99");
    for (from, to) in [(1, 3), (2, 0), (1, 2)] {
        let ping =
            |address: &str| lab.host(from).try_run(&format!("ping -c 1 -w 1 {address}")).success();
        assert!(ping(&lab.host(to).ipv6().to_string()) && ping(&lab.host(to).ipv4().to_string()));

        assert!(!lab.host(from).ping("fd00::99"));
        assert_eq!((lab.sa.group(absent), sets(&lab, from, absent)), (None, 0));
    }
    lab.host(3).ip("address add fd00::99/64 dev ib3 nodad");
    // The kernel drops a ping that comes while it is giving up on the neighbour.
    sleep(secs(2));
    assert!(lab.host(1).ping("fd00::99") && lab.host(2).ping("fd00::99"));
    assert_eq!(lab.sm.errors(), NO_ERRORS);
}

#[test]
#[ignore = "needs the lab: make test"]
fn two_interfaces_follow_their_own_overrides_at_once() {
    let partitions = "Default=0x7fff, ipoib : ALL=full ;\nBlue=0x0001, ipoib : ALL=full ;";
    let lab = Lab::builder().partitions(partitions).start();
    let child = lab.host(1).add_child(0x8001, ChildBy::IpLink);
    lab.host(1).wait_for_carrier(&child);
    let _agent = lab.host(1).agent(&format!("{JOIN_EXISTING}[interface.\"ib1.8001\"]\n{CREATE}"));

    let _flows = [lab.host(1).send(GROUP), lab.host(1).send(GROUP).on(&child)]
        .map(|sender| sender.flow(millis(50)));
    sleep(secs(2));

    assert_eq!(lab.sa.group(mgid(GROUP)), None);
    assert!(lab.sa.group(mgid_in(0x8001, GROUP)).is_some());
}
