//! A daemon that gets no processor time costs no packet of what the policy is sure to allow.

use ibmcast_lab::*;

use crate::support::*;

/// More than one user may put on the way to the daemon.
const LONG_BURST: u64 = 17_000;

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
fn answers_that_a_frozen_daemon_has_not_read_are_no_silence_of_the_sa() {
    let lab = Lab::start();
    let agent = lab.host(1).agent(JOIN_EXISTING);
    lab.fabric.delay_sa(millis(200));

    for number in 1..=10 {
        let unheard = format!("239.125.0.{number}");
        lab.host(1).send(&unheard).burst(1);
        sleep(millis(50));
        agent.signal(Signal::SIGSTOP);
        sleep(secs(3));
        agent.signal(Signal::SIGCONT);
        sleep(secs(1));
        assert_eq!(lab.sa.group(mgid(&unheard)), None, "{unheard}");
    }
    assert!(!agent.log().contains("sa-silent"));
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_known_spray_gains_nothing_by_a_stall_and_other_users_do_not_wait() {
    let lab = Lab::start();
    let (agent, receiver) = (lab.host(1).agent(""), lab.host(2).listen(GROUP));
    let spray = |first, count| lab.host(1).send(first).uid(uid::NOBODY).gap(millis(1)).spray(count);
    spray("239.126.0.1", 700);
    sleep(secs(1));
    let before = lab.sa.mlids().len();
    assert!(before <= Fabric::MLIDS / 2, "{before}");

    agent.signal(Signal::SIGSTOP);
    spray("239.127.0.1", 3000);
    lab.fabric.delay_sa(millis(50));
    lab.host(1).send(GROUP).uid(uid::ALICE).burst(10);

    assert_whole(&receiver, 10);
    assert_eq!(lab.sa.mlids().len(), before);
}

/// Sends a first burst that is over before the daemon runs, and gives what the gate dropped of it.
fn dropped_behind_its_back(lab: &Lab, agent: &Agent, group: &str) -> u64 {
    let drops = || agent.status()["flood_drops"].as_u64().unwrap();
    let before = drops();
    burst_while_stopped(lab, agent, group, LONG_BURST);
    drops() - before
}

#[track_caller]
fn assert_overflows(lab: &Lab, agent: &Agent, group: &str) {
    let before = sets(lab, 1, mgid(group));
    assert_is_a_users_room(LONG_BURST - dropped_behind_its_back(lab, agent, group));
    assert_eq!(sets(lab, 1, mgid(group)), before, "{group}");
}

#[track_caller]
fn assert_loses_nothing(lab: &Lab, agent: &Agent, group: &str) {
    let receiver = lab.host(2).listen(group);
    assert_eq!(dropped_behind_its_back(lab, agent, group), 0, "{group}");
    let tally = receiver.tally();
    assert_eq!((tally.received, tally.duplicates), (LONG_BURST, 0), "{group}");
}

#[test]
#[ignore = "needs the lab: make test"]
fn by_default_a_long_burst_overtakes_it_unless_a_limit_is_reached() {
    let lab = Lab::start();
    let agent = lab.host(1).agent("");
    assert_loses_nothing(&lab, &agent, GROUP);
    assert_loses_nothing(&lab, &agent, GROUP_V6);

    lab.host(1).send("239.122.0.1").uid(uid::ALICE).gap(millis(1)).spray(600);
    sleep(secs(5));

    assert_overflows(&lab, &agent, NTP);
}

#[test]
#[ignore = "needs the lab: make test"]
fn under_policy_0_only_bursts_to_received_and_pinned_groups_do() {
    let lab = Lab::start();
    let (pinned, dropped, left) = ("239.122.0.1", "239.122.0.2", "239.122.0.3");
    let settings = format!("{JOIN_EXISTING}{}", pin("ib1", pinned, "sendonly"));
    let agent = lab.host(1).agent(&settings);
    let _local = [GROUP, GROUP_V6, dropped].map(|group| lab.host(1).listen(group));
    drop(lab.host(1).listen(left));
    reload(&agent, &(settings + &rule(dropped, "drop")));

    for group in [GROUP, GROUP_V6, pinned] {
        assert_loses_nothing(&lab, &agent, group);
    }
    for group in [NTP, dropped, left] {
        assert_overflows(&lab, &agent, group);
    }
}

#[test]
#[ignore = "needs the lab: make test"]
fn what_is_lost_at_a_full_tap_or_an_interface_that_is_down_is_counted_as_that() {
    let lab = Lab::start();
    lab.host(1).sysctl("net.ipv6.conf.all.disable_ipv6", "1");
    let agent = lab.host(1).agent(CREATE);
    sleep(secs(3));

    agent.signal(Signal::SIGSTOP);
    lab.host(1).send(GROUP).burst(10);
    lab.host(1).link_down();
    agent.signal(Signal::SIGCONT);
    sleep(secs(3));
    let packets = entry(&agent, GROUP)["packets"].clone();
    let lost = ["failed", "refused"].map(|reason| packets[reason].as_u64().unwrap());
    assert_eq!((&packets["replayed"], lost[0] + lost[1]), (&0.into(), 10), "{packets}");

    lab.host(1).link_up();
    sleep(secs(3));
    lab.host(1).ip(&format!("link set {TAP} txqueuelen 100"));
    burst_while_stopped(&lab, &agent, NTP, 150);
    assert_eq!(agent.status()["tap_drops"], 50);
}

#[test]
#[ignore = "needs the lab: make test"]
fn lone_packets_to_a_pinned_held_or_received_group_need_no_daemon() {
    let lab = Lab::start();
    let groups @ [pinned, held, received] = ["239.124.0.1", "ff05::124:2", "239.124.0.3"];
    let agent = lab.host(1).agent(&format!("{JOIN_EXISTING}{}", pin("ib1", pinned, "sendonly")));
    let _local = lab.host(1).listen(received);
    let receivers = groups.map(|group| lab.host(2).listen(group));
    lab.host(1).send(held).burst(1);
    assert_whole(&receivers[1], 1);
    sleep(secs(5));

    for (pause, gap) in [(0, 10), (64, 1000), (100, 10)] {
        agent.signal(Signal::SIGCONT);
        sleep(secs(pause));
        agent.signal(Signal::SIGSTOP);
        for (group, receiver) in groups.iter().zip(&receivers) {
            let count = 1 + 900 / gap;
            lab.host(1).send(group).gap(millis(gap)).burst(count);
            sleep(millis(1));
            assert_eq!(receiver.take_tally().received, count, "{group} after {pause} s");
        }
    }

    agent.signal(Signal::SIGCONT);
    sleep(secs(100));
    lab.fabric.delay_sa(millis(50));
    for (group, receiver) in groups.iter().zip(&receivers) {
        lab.host(1).send(group).burst(1000);
        assert_whole(receiver, 1000);
    }
}
