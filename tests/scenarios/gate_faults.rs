//! The gate heals when it is damaged, and stands aside where it cannot work.

use ibmcast_lab::join_state::SENDONLY_FULL;
use ibmcast_lab::*;

use crate::support::*;

#[test]
#[ignore = "needs the lab: make test"]
fn a_deleted_filter_qdisc_or_tap_heals() {
    let lab = Lab::start();
    let _agent = lab.host(1).agent(JOIN_EXISTING);
    let receiver = lab.host(2).listen(GROUP);
    let flow = lab.host(1).send(GROUP).flow(millis(100));
    let damage = [
        "tc filter del dev ib1 egress".to_owned(),
        format!("ip link del {TAP}"),
        format!("ip link set {TAP} down"),
    ];

    for (number, command) in (1..).zip(damage) {
        // A kernel with tcx has no filter to delete.
        assert!(lab.host(1).try_run(&command).success() || (number == 1 && has_tcx()));
        assert_in_force(&lab, number);
    }
    assert_whole(&receiver, flow.stop().sent);

    lab.host(1).prepare_for_gate();
    lab.host(1).tc("qdisc del dev ib1 clsact");
    sleep(secs(1));
    assert_in_force(&lab, 4);
}

#[test]
#[ignore = "needs the lab: make test"]
fn an_interface_that_comes_while_netlink_overruns_is_found() {
    let lab = Lab::builder()
        .partitions("Default=0x7fff, ipoib : ALL=full ;\nBlue=0x0001, ipoib : ALL=full ;")
        .start();
    let host = lab.host(1);
    let agent = host.agent(&pin("ib1.*", NTP, "sendonly"));
    agent.signal(Signal::SIGSTOP);

    host.ip("link add noise type dummy");
    host.run("for n in $(seq 1000 1400); do echo link set noise mtu $n; echo link set noise up; done | ip -batch -");
    let child = host.add_child(0x8001, ChildBy::IpLink);
    host.wait_for_carrier(&child);
    let sockets = host.run("cat /proc/net/netlink");
    assert!(
        sockets.lines().skip(1).any(|socket| socket.split_whitespace().nth(8) != Some("0")),
        "no overrun: {sockets}"
    );
    agent.signal(Signal::SIGCONT);

    await_state(&lab, 1, mgid_in(0x8001, NTP), SENDONLY_FULL, secs(2));
}

#[test]
#[ignore = "needs the lab: make test"]
fn behind_a_link_header_that_it_does_not_know_the_daemon_stands_aside() {
    let lab = Lab::start();
    let host = lab.host(1);
    // This changes the header before the gate sees it, and changes it back for the driver.
    host.prepare_for_gate();
    for priority in [1, 9] {
        host.tc(&format!("filter add dev ib1 egress prio {priority} matchall action pedit munge offset -4 u16 invert continue"));
    }
    // Through tcx the gate would run ahead of both.
    let _full = has_tcx().then(|| host.enter(|| fill_tcx_egress("ib1")));
    let agent = host.agent_with(&format!("{JOIN_EXISTING}{}", pin("ib1", NTP, "sendonly"))).spawn();

    logged(&agent, "it did not recognise a test packet");

    let receiver = lab.host(2).listen(GROUP);
    host.send(GROUP).gap(millis(5)).burst(10);
    assert_whole(&receiver, 10);
    assert_eq!(agent.status()["interfaces"][0]["mode"], "observe");
    assert_eq!(agent.cli(&["wait", "--timeout", "1s"]).code, Some(1));
    assert_eq!(lab.sa.group(mgid(NTP)), None);
    assert!(!host.tc("filter show dev ib1 egress").contains("ibmcast"));
}
