//! Every kind of IPoIB interface, and everything that happens to one.

use ibmcast_lab::join_state::{FULL, SENDONLY_FULL};
use ibmcast_lab::*;

use crate::support::*;

const DEFAULT: &str = "Default=0x7fff, ipoib : ALL=full ;\n";

/// A first burst arrives whole although the SA is slow, which takes a working agent.
#[track_caller]
fn assert_managed(lab: &Lab, interface: &str, peer: &str, group: &str) {
    let receiver = lab.host(2).listen_on(peer, group);
    lab.fabric.delay_sa(millis(50));
    lab.host(1).send(group).on(interface).burst(500);
    assert_whole(&receiver, 500);
    lab.fabric.delay_sa(millis(0));
}

#[test]
#[ignore = "needs the lab: make test"]
fn children_made_either_way_with_full_or_limited_membership() {
    let limited = "Red=0x0002, ipoib : ALL=full, 0x0200000000000201=limited ;\n";
    let lab = Lab::builder()
        .partitions(&format!("{DEFAULT}Blue=0x0001, ipoib : ALL=full ;\n{limited}"))
        .start();
    assert!(lab.host(1).run("cat /sys/class/infiniband/simib1/ports/1/pkeys/*").contains("0x0002"));
    let agent = lab.host(1).agent(&format!("[interface.\"ib1.*\"]\n{JOIN_EXISTING}"));

    for (pkey, by) in [(0x8001, ChildBy::Sysfs), (0x8002, ChildBy::IpLink)] {
        let [child, peer] = [1, 2].map(|host| lab.host(host).add_child(pkey, by));
        lab.host(1).wait_for_carrier(&child);
        lab.host(2).wait_for_carrier(&peer);
        agent.wait_until_ready();

        assert_managed(&lab, &child, &peer, GROUP);
        lab.host(1).send(NTP).on(&child).burst(1);
        sleep(millis(200));
        assert_eq!(lab.sa.group(mgid_in(pkey, NTP)), None);
    }
    assert_eq!(lab.sm.errors(), NO_ERRORS);
}

#[test]
#[ignore = "needs the lab: make test"]
fn several_adapters_and_ports() {
    let lab = Lab::builder().spare_adapters(1).dual_port().start();
    let agent = lab.host(1).agent(&pin("ib*", NTP, "sendonly"));

    for (subnet, interface) in [(4, "ib4"), (5, "ib5")] {
        lab.host(1).take_interface(interface);
        lab.host(1).add_addresses(interface, subnet);
        lab.host(1).ip(&format!("link set {interface} up"));
        lab.host(1).wait_for_carrier(interface);
        agent.wait_until_ready();
        assert_managed(&lab, interface, "ib2", &format!("ff05::{subnet}:1"));
    }

    assert_eq!(lab.sa.members(mgid(NTP)), [1, 4, 5].map(|port| (port, SENDONLY_FULL)));
    lab.fabric.unplug(5);
    sleep(secs(3));
    assert_managed(&lab, "ib4", "ib2", "ff05::6:1");
    assert_eq!(sets(&lab, 4, mgid(NTP)), 1, "one port's events leave the other alone");
}

#[test]
#[ignore = "needs the lab: make test"]
fn an_active_backup_bond_through_a_failover() {
    let lab = Lab::builder().spare_adapters(1).start();
    let host = lab.host(1);
    host.take_interface("ib4");
    host.run("ip link add bond0 type bond mode active-backup miimon 100 fail_over_mac active && ip link set ib1 down && ip address flush dev ib1");
    host.run(
        "ip link set ib1 master bond0 && ip link set ib4 master bond0 && ip link set bond0 up",
    );
    host.add_addresses("bond0", 0);
    ["ib1", "ib4", "bond0"].iter().for_each(|interface| host.wait_for_carrier(interface));
    host.ip("link set bond0 type bond active_slave ib1");
    let agent =
        host.agent(&format!("[interface.bond0]\n{JOIN_EXISTING}{}", pin("bond0", NTP, "sendonly")));
    assert_managed(&lab, "bond0", "ib2", "239.70.0.1");
    let receiver = lab.host(2).listen(GROUP);
    let _flows = [GROUP, "239.70.0.9"].map(|group| host.send(group).on("bond0").flow(millis(10)));
    let watch = Watch::start(&lab, &agent, &["bond0"]);

    lab.fabric.unplug(1);
    sleep(secs(3));

    assert!(receiver.take_tally().longest_gap < millis(300));
    receiver.wait_for(10, secs(1));
    assert_managed(&lab, "bond0", "ib2", "239.70.0.2");
    assert_eq!(lab.sa.members(mgid(NTP)), [(4, SENDONLY_FULL)]);
    assert_eq!(lab.sa.group(mgid("239.70.0.9")), None);
    assert_eq!(watch.codes("place", "simib1/1"), ["port-down"]);
    assert_eq!(watch.codes("group", "239.70.0.2"), ["joined-existing"]);
}

#[test]
#[ignore = "needs the lab: make test"]
fn down_renamed_up_readdressed_and_moved_away() {
    let lab = Lab::start();
    let host = lab.host(1);
    let agent = host.agent(&(pin("ib*", NTP, "sendonly") + &pin("fabric*", GROUP_V6, "full")));

    host.link_down();
    await_state(&lab, 1, mgid(NTP), 0, secs(1));
    host.link_up();
    await_state(&lab, 1, mgid(NTP), SENDONLY_FULL, secs(2));
    assert_managed(&lab, "ib1", "ib2", "239.71.0.1");

    host.run("ip link set ib1 down && ip link set ib1 name fabric0 && ip link set fabric0 up");
    await_state(&lab, 1, mgid(GROUP_V6), FULL, secs(2));
    assert_eq!(lab.sa.group(mgid(NTP)), None);
    host.run("ip address flush dev fabric0 && ip address add 10.0.0.77/24 dev fabric0");
    assert_managed(&lab, "fabric0", "ib2", "239.71.0.2");

    host.ip(&format!("link set fabric0 netns {}", lab.host(3).namespace()));
    eventually(secs(2), "the port has left every group", || lab.sa.memberships(1).is_empty());
    assert_eq!(items(&agent.status()["interfaces"]).len(), 0);
    assert!(!lab.host(3).tc("qdisc show dev fabric0").contains("clsact"));
    lab.host(3).ip("link set fabric0 up");
    sleep(secs(2));
    assert_eq!(lab.sa.group(mgid(GROUP_V6)), None);
    assert!(!agent.log().contains("WARN"), "{}", agent.log());
}

#[test]
#[ignore = "needs the lab: make test"]
fn with_no_address_yet_and_then_removed() {
    let lab =
        Lab::builder().partitions(&format!("{DEFAULT}Blue=0x0001, ipoib : ALL=full ;")).start();
    let host = lab.host(1);
    host.sysctl("net.ipv6.conf.default.disable_ipv6", "1");
    let agent = host.agent(&pin("ib1.*", NTP, "sendonly"));

    host.run(
        "ip link add link ib1 name ib1.8001 type ipoib pkey 0x8001 && ip link set ib1.8001 up",
    );

    await_state(&lab, 1, mgid_in(0x8001, NTP), SENDONLY_FULL, secs(3));
    assert!(!host.ip("address show dev ib1.8001").contains("inet"));
    host.ip("link delete ib1.8001");
    await_state(&lab, 1, mgid_in(0x8001, NTP), 0, secs(1));
    assert_eq!(items(&agent.status()["interfaces"]).len(), 1);
    assert_managed(&lab, "ib1", "ib2", GROUP);
}

#[test]
#[ignore = "needs the lab: make test"]
fn with_umcast_no_hold_hides_a_group_from_a_receiver() {
    let lab = Lab::start();
    let _agent =
        lab.host(1).agent(&format!("audit_interval = \"20s\"\n{}", pin("ib1", NTP, "sendonly")));
    lab.host(1).send(GROUP).burst(1);

    lab.host(1).run("echo 1 >/sys/class/net/ib1/umcast");
    sleep(secs(100));

    for group in [GROUP, NTP] {
        let local = lab.host(1).listen(group);
        lab.host(2).send(group).gap(millis(5)).burst(20);
        assert!(local.tally().received >= 19, "{group}: {:?}", local.tally());
    }
    assert_managed(&lab, "ib1", "ib2", "239.72.0.1");
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_partition_that_comes_and_goes_in_the_pkey_table() {
    let lab = Lab::start();
    let [child, peer] = [1, 2].map(|host| lab.host(host).add_child(0x8001, ChildBy::IpLink));
    let agent = lab.host(1).agent_with(&pin(&child, NTP, "sendonly")).spawn();
    logged(&agent, "the port is not a member of partition 0x8001");

    lab.sm.write_partitions(&format!("{DEFAULT}Blue=0x0001, ipoib : ALL=full ;"));
    lab.sm.reload();
    agent.wait_until_ready();
    lab.host(2).wait_for_carrier(&peer);
    assert_eq!(lab.sa.members(mgid_in(0x8001, NTP)), [(1, SENDONLY_FULL)]);
    assert_managed(&lab, &child, &peer, GROUP);

    lab.sm.write_partitions(DEFAULT);
    lab.sm.reload();
    sleep(secs(5));
    let (since, waited) = (now(), agent.cli(&["wait", "--timeout", "20s"]));
    assert!(waited.stderr.contains("not a member of partition"), "{waited:?}");
    assert!(lab.wire().of(1).since(since).messages(Method::Set).is_empty());
    assert_managed(&lab, "ib1", "ib2", GROUP);
}
