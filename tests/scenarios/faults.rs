//! Whatever happens to the daemon, its gate or the SA, delivery comes first.

use ibmcast_lab::join_state::{FULL, SENDONLY_FULL};
use ibmcast_lab::*;

use crate::support::*;

/// The policy of 0 is in force, and a first burst arrives whole.
#[track_caller]
fn assert_in_force(lab: &Lab, number: u8) {
    let (heard, unheard) = (format!("239.90.0.{number}"), format!("239.91.0.{number}"));
    let receiver = lab.host(2).listen(&heard);
    lab.host(1).send(&unheard).burst(1);
    lab.host(1).send(&heard).burst(500);
    assert_whole(&receiver, 500);
    assert_eq!(lab.sa.group(mgid(&unheard)), None);
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_frozen_daemon_is_bypassed_and_takes_over_again() {
    let lab = Lab::start();
    let agent = lab.host(1).agent(JOIN_EXISTING);
    let (old, new) = (lab.host(2).listen(GROUP), lab.host(2).listen(GROUP_V6));
    let running = lab.host(1).send(GROUP).flow(millis(10));
    sleep(secs(1));

    agent.signal(Signal::SIGSTOP);
    sleep(secs(5));
    let starting = lab.host(1).send(GROUP_V6).flow(millis(10));
    new.wait_for(1, secs(2));
    sleep(secs(40));
    agent.signal(Signal::SIGCONT);
    sleep(secs(1));

    assert!(assert_whole(&old, running.stop().sent).longest_gap < millis(30));
    let sent = starting.stop().sent;
    let tally = new.wait_for(sent, secs(1));
    assert_eq!((tally.received, tally.duplicates), (sent, 0));
    assert_in_force(&lab, 1);
}

#[test]
#[ignore = "needs the lab: make test"]
fn starts_and_restarts_while_the_sm_is_down_lose_nothing() {
    let lab = Lab::start();
    let flows = [(GROUP, millis(5)), (GROUP_V6, secs(3))];
    let receivers = flows.map(|(group, _)| lab.host(2).listen(group));
    for (group, _) in flows {
        lab.host(1).send(group).burst(1);
    }
    sleep(secs(1));
    for receiver in &receivers {
        receiver.take_tally();
    }
    lab.sm.kill();
    let flows = flows.map(|(group, gap)| lab.host(1).send(group).flow(gap));

    for settings in [JOIN_EXISTING, CREATE, JOIN_EXISTING] {
        let mut agent = lab.host(1).agent(settings);
        sleep(secs(10));
        assert!(agent.terminate().success());
    }

    let sent = flows.map(|flow| flow.stop().sent);
    assert!(assert_whole(&receivers[0], sent[0]).longest_gap < millis(50));
    assert_whole(&receivers[1], sent[1]);
}

/// Flows start before and during a fault, and 30 s after its end all is as it should be.
fn recovers_from(lab: &Lab, fault: impl FnOnce()) {
    let settings = |policy| format!("{policy}sendonly_idle_timeout = \"1m\"\n");
    let agents = [
        lab.host(1).agent(&(settings(CREATE) + &pin("ib1", NTP, "sendonly"))),
        lab.host(2).agent(&(settings(JOIN_EXISTING) + &pin("ib2", NTP, "full"))),
        lab.host(3).agent(&settings(CREATE)),
    ];
    let groups = ["239.92.0.1", "239.92.0.2", "239.92.0.3", "239.92.0.4"];
    let receivers = groups.map(|group| lab.host(3).listen(group));
    // Each sender goes round the groups slowly, and so reaches the later ones during the fault.
    let flows = [1, 2].map(|host| lab.host(host).send(groups[0]).groups(4).flow(secs(1)));
    sleep(millis(1100));

    fault();
    sleep(secs(30));

    for receiver in &receivers {
        receiver.take_tally();
    }
    sleep(secs(8));
    for (group, receiver) in groups.iter().zip(&receivers) {
        assert_eq!(
            lab.sa.members(mgid(group)),
            [(1, SENDONLY_FULL), (2, SENDONLY_FULL), (3, FULL)],
            "{group}"
        );
        assert!(receiver.tally().received >= 4, "{group}: {:?}", receiver.tally());
    }
    assert_eq!(lab.sa.members(mgid(NTP)), [(1, SENDONLY_FULL), (2, FULL)]);
    drop((flows, receivers));
    agents.iter().for_each(Agent::wait_until_ready);
    sleep(secs(110));
    assert_eq!(
        groups.map(|group| lab.sa.group(mgid(group))),
        [None; 4],
        "memberships were left behind"
    );
}

#[test]
#[ignore = "needs the lab: make test"]
fn an_sa_that_drops_a_third_of_its_requests() {
    let lab = Lab::start();
    recovers_from(&lab, || {
        lab.fabric.drop_sa_percent(30);
        sleep(secs(40));
        lab.fabric.drop_sa_percent(0);
    });
}

#[test]
#[ignore = "needs the lab: make test"]
fn an_sa_that_takes_five_seconds() {
    let lab = Lab::start();
    recovers_from(&lab, || {
        lab.fabric.delay_sa(secs(5));
        sleep(secs(40));
        lab.fabric.delay_sa(secs(0));
    });
}

#[test]
#[ignore = "needs the lab: make test"]
fn an_sa_that_is_silent_for_a_minute() {
    let lab = Lab::start();
    recovers_from(&lab, || {
        lab.sm.stop();
        sleep(secs(10));
        let since = now();
        sleep(secs(50));
        let asked = lab.wire().of(2).since(since).messages(Method::Get);
        assert!(
            asked.iter().filter(|get| get.attribute == MEMBER_RECORD).count() <= 10,
            "{asked:?}"
        );
        lab.sm.resume();
    });
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_handover_to_a_standby_on_another_port() {
    let lab = Lab::builder()
        .spare_adapters(1)
        .sm_options("sminfo_polling_timeout 200\npolling_retry_number 2")
        .start();
    lab.sm.start_on(4);
    recovers_from(&lab, || assert_eq!(lab.sm.kill(), 0));
}

#[test]
#[ignore = "needs the lab: make test"]
fn an_sm_that_restarts_every_four_seconds_while_interfaces_bounce() {
    let lab = Lab::start();
    recovers_from(&lab, || {
        for round in 0..30 {
            let host = lab.host(1 + round % 3);
            lab.sm.restart();
            sleep(millis(37 * round as u64));
            host.link_down();
            sleep(millis(500));
            host.link_up();
            sleep(millis(3500 - 37 * round as u64));
        }
    });
}

#[test]
#[ignore = "needs the lab: make test"]
fn an_sa_with_no_mlid_left_is_asked_rather_than_made_to_fail() {
    let lab = Lab::start();
    let agent = lab.host(1).agent(&format!("{CREATE}sendonly_idle_timeout = \"1m\""));
    lab.host(3).send("239.20.0.1").gap(millis(1)).spray(1100);
    sleep(secs(10));
    let (since, errors) = (now(), lab.sm.errors().len());
    let flow = lab.host(1).send("239.93.0.1").groups(20).flow(millis(5));
    sleep(secs(30));

    assert!(lab.wire().of(1).since(since).requests().len() <= 180);
    assert!(lab.sm.errors().len() - errors <= 27, "{:?}", lab.sm.errors().len() - errors);
    assert_eq!(entry(&agent, "239.93.0.9")["why"]["code"], "creation-refused");

    let receiver = lab.host(2).start_listening("ib2", "239.93.0.9");
    lab.host(3).link_down();
    receiver.wait_for(1, secs(30));
    drop((flow, receiver));
    sleep(secs(110));
    assert!(lab.sa.mlids().len() < 20);
}

#[test]
#[ignore = "needs the lab: make test"]
fn spoilt_answers_change_nothing() {
    let lab = Lab::start();
    let agent = lab.host(1).agent(JOIN_EXISTING);
    let _local = lab.host(1).listen(NTP);
    for (number, garble) in [Garble::Short, Garble::Doubled, Garble::OtherMgid, Garble::OtherLid]
        .into_iter()
        .enumerate()
    {
        let group = format!("239.94.0.{}", number + 1);
        let receiver = lab.host(2).listen(&group);
        lab.fabric.garble_answers(garble);

        lab.host(1).send(&group).burst(100);

        sleep(millis(200));
        let believed = matches!(garble, Garble::Doubled);
        assert_eq!(sets(&lab, 1, mgid(&group)), usize::from(believed), "{garble:?}");
        lab.fabric.garble_answers(Garble::None);
        assert_whole(&receiver, 100);
    }
    // Every answer comes after its request has been sent again, and so comes twice.
    let receiver = lab.host(2).listen(GROUP);
    lab.fabric.delay_sa(millis(700));
    lab.host(1).send(GROUP).burst(100);
    assert_whole(&receiver, 100);
    lab.fabric.delay_sa(millis(0));
    assert_in_force(&lab, 1);
    assert!(!agent.log().contains("WARN") && !agent.log().contains("ERROR"), "{}", agent.log());
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_deleted_filter_qdisc_or_tap_heals() {
    let lab = Lab::start();
    lab.host(1).tc("qdisc add dev ib1 clsact");
    let _agent = lab.host(1).agent(JOIN_EXISTING);
    let receiver = lab.host(2).listen(GROUP);
    let flow = lab.host(1).send(GROUP).flow(millis(100));
    let damage = [
        "tc filter del dev ib1 egress",
        "tc qdisc del dev ib1 clsact",
        "ip link del ibmcast",
        "ip link set ibmcast down",
    ];

    for (number, command) in (1..).zip(damage) {
        lab.host(1).run(command);
        assert_in_force(&lab, number);
    }

    assert_whole(&receiver, flow.stop().sent);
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
fn behind_a_link_header_that_it_does_not_know_the_daemon_only_observes() {
    let lab = Lab::start();
    let host = lab.host(1);
    // This changes the header before the gate sees it, and changes it back for the driver.
    host.tc("qdisc add dev ib1 clsact");
    for priority in [1, 9] {
        host.tc(&format!("filter add dev ib1 egress prio {priority} matchall action pedit munge offset -4 u16 invert continue"));
    }
    let agent = host.agent_with(&format!("{JOIN_EXISTING}{}", pin("ib1", NTP, "sendonly"))).spawn();

    if has_tcx() {
        // There the gate runs ahead of every filter, so they cannot hide the header from it.
        agent.wait_until_ready();
        return assert_in_force(&lab, 1);
    }
    logged(&agent, "only observing");

    let receiver = lab.host(2).listen(GROUP);
    host.send(GROUP).gap(millis(5)).burst(10);
    assert_whole(&receiver, 10);
    assert_eq!(agent.status()["interfaces"][0]["mode"], "observe");
    assert_eq!(agent.cli(&["wait", "--timeout", "1s"]).code, Some(1));
    assert_eq!(lab.sa.group(mgid(NTP)), None);
    assert!(!host.tc("filter show dev ib1 egress").contains("ibmcast"));
}
