//! The lab carries traffic, and shows what the kernel does without an agent.

use std::assert_matches;

use ibmcast_lab::join_state::{FULL, SENDONLY_FULL};
use ibmcast_lab::*;

const GROUP: &str = "239.1.2.3";

#[test]
#[ignore = "needs the lab: make test"]
fn datagrams_reach_a_receiver_whole_and_in_order() {
    let lab = Lab::start();
    for group in [GROUP, "ff05::1:3", "ff02::1:3:7"] {
        let receiver = lab.host(2).listen(group);
        lab.host(1).send(group).burst(1);
        sleep(secs(1));
        receiver.take_tally();

        lab.host(1).send(group).burst(1000);
        lab.host(1).send(group).size(9000).uid(uid::ALICE).cgroup("jobs/7").burst(100);

        let tally = receiver.wait_for(1100, secs(1));
        assert_eq!((tally.received, tally.reordered, tally.duplicates), (1100, 0, 0));
        assert_eq!(lab.sa.members(mgid(group)), [(1, SENDONLY_FULL), (2, FULL)]);
    }
    assert!(lab.host(1).ping(lab.host(2).ipv4()) && lab.host(1).ping(lab.host(2).ipv6()));
    assert_eq!(lab.fabric.ring_losses(), [0; 4]);
    assert_eq!(lab.sm.errors(), [""; 0]);
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_slow_sa_costs_all_but_64_of_a_first_burst() {
    let lab = Lab::start();
    let receiver = lab.host(2).listen(GROUP);
    lab.fabric.delay_sa(millis(50));

    let sent = lab.host(1).send(GROUP).burst(1000);
    sleep(secs(1));

    let tally = receiver.tally();
    assert_eq!((sent.sent, tally.received), (1000, 64), "{sent:?}");
    assert!(tally.first_latency >= Some(millis(50)), "{tally:?}");
}

#[test]
#[ignore = "needs the lab: make test"]
fn one_user_takes_every_mlid() {
    let lab = Lab::start();

    let sent = lab.host(1).send("239.20.0.1").uid(uid::NOBODY).gap(millis(3)).spray(1500);
    assert_eq!((sent.sent, lab.sa.mlids().len()), (1500, Fabric::MLIDS));

    let receiver = lab.host(2).listen(GROUP);
    lab.host(3).send(GROUP).gap(millis(5)).burst(10);
    sleep(secs(1));
    assert_eq!(receiver.tally().received, 0);
    assert!(lab.sm.errors().iter().any(|line| line.contains("1B19")));
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_sender_creates_its_group_and_leaves_when_idle() {
    let lab = Lab::start();

    lab.host(1).send(GROUP).burst(1);
    sleep(secs(1));
    let join = lab.wire().about(mgid(GROUP)).messages(Method::Set)[0];
    assert_eq!((join.adapter, join.record.join_state, join.mask), (1, SENDONLY_FULL, mask::KERNEL));

    let idle = eventually(secs(100), "the group goes", || lab.sa.group(mgid(GROUP)).is_none());
    assert!(idle > secs(55), "{idle:?}");
}

#[test]
#[ignore = "needs the lab: make test"]
fn an_old_kernels_join_draws_1b11() {
    let lab = Lab::start();

    let answer = lab.sa.join(3, mgid("224.0.1.1"), FULL, mask::OLD_KERNEL);

    assert_eq!(answer, status::INSUFFICIENT_COMPONENTS);
    assert_matches!(&lab.sm.errors()[..], [line] if line.contains("1B11"));
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_lost_membership_goes_unnoticed_until_the_sm_restarts() {
    let lab = Lab::start();
    let receiver = lab.host(2).listen(GROUP);
    let flow = lab.host(1).send(GROUP).flow(millis(100));
    receiver.wait_for(5, secs(1));

    assert_eq!(lab.sa.leave(2, mgid(GROUP), FULL), status::OK);
    sleep(secs(1));
    receiver.take_tally();
    sleep(secs(30));
    assert_eq!(receiver.tally().received, 0);

    lab.sm.restart();
    receiver.wait_for(5, secs(20));
    assert!(flow.stop().sent > 300);
}

#[test]
#[ignore = "needs the lab: make test"]
fn children_made_either_way_use_their_partitions_values() {
    let partitions = "Default=0x7fff, ipoib : ALL=full ;
                      Jobs=0x1, ipoib, Q_Key=0x1234, TClass=8, FlowLabel=5, sl=3 : ALL=full ;";
    let lab = Lab::builder().partitions(partitions).sm_options("qos TRUE").start();
    let sending = lab.host(1).add_child(0x8001, ChildBy::Sysfs);
    let receiving = lab.host(2).add_child(0x8001, ChildBy::IpLink);
    lab.host(1).wait_for_carrier(&sending);
    lab.host(2).wait_for_carrier(&receiving);
    let receiver = lab.host(2).listen_on(&receiving, GROUP);
    lab.fabric.log_packets(true);

    let _flow = lab.host(1).send(GROUP).on(&sending).flow(millis(10));

    receiver.wait_for(10, secs(1));
    let packet = lab.wire().of(1).about(mgid_in(0x8001, GROUP)).packets().pop().unwrap();
    assert_eq!(packet.to, [2]);
    for values in [packet.headers, lab.sa.group(mgid_in(0x8001, GROUP)).unwrap()] {
        assert_eq!((values.qkey, values.tclass, values.flow_label, values.sl), (0x1234, 8, 5, 3));
    }
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_second_port_has_memberships_of_its_own() {
    let lab = Lab::builder().hosts(2).dual_port().start();
    lab.host(1).take_interface("ib2");
    lab.host(1).ip("link set ib2 up");
    lab.host(1).wait_for_carrier("ib2");
    let receiver = lab.host(1).listen_on("ib2", GROUP);

    let _flow = lab.host(0).send(GROUP).flow(millis(10));

    receiver.wait_for(10, secs(1));
    assert_eq!(lab.sa.members(mgid(GROUP)), [(0, SENDONLY_FULL), (2, FULL)]);
    assert_eq!(lab.host(1).run("cat /sys/class/net/ib2/dev_port"), "1\n");
}

#[test]
#[ignore = "needs the lab: make test"]
fn hosts_can_precede_their_adapters_and_the_sm() {
    let lab = Lab::builder().hosts(2).without_adapters().start();
    assert_eq!(lab.host(1).run("ls /sys/class/infiniband"), "");

    lab.add_adapters();
    sleep(secs(5));
    assert!(!lab.host(1).has_carrier("ib1"));

    lab.sm.start_on(1);
    lab.wait_for_hosts();
    assert_eq!(lab.sa.members(broadcast_mgid(0xffff)), [(0, FULL), (1, FULL)]);
}

#[test]
#[ignore = "needs the lab: make test"]
fn hosts_have_filters_bonds_and_tun_devices() {
    let lab = Lab::builder().hosts(2).start();
    let host = lab.host(1);
    host.run("ip link add bond1 type bond && ip link add dummy1 type dummy");
    host.ip("tuntap add tun1 mode tun");
    assert!(host.ping(lab.host(0).ipv4()));

    host.tc("qdisc add dev ib1 clsact");
    host.tc("filter add dev ib1 egress matchall action drop");

    assert_eq!(host.send(GROUP).burst(10).failed, 10);
    assert_eq!(host.run("setpriv --reuid=1000 id -un"), "alice\n");
}
