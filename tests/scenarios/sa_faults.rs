//! Whatever happens to the SA, delivery comes first, and afterwards the records are right.

use ibmcast_lab::join_state::{FULL, SENDONLY_FULL};
use ibmcast_lab::*;

use crate::support::*;

#[test]
#[ignore = "needs the lab: make test"]
fn starts_and_restarts_while_the_sm_is_down_lose_nothing() {
    let lab = Lab::start();
    lab.host(1).prepare_for_gate();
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
        assert_eq!(
            [GROUP, GROUP_V6].map(|group| entry(&agent, group)["state"] == "open"),
            [true; 2]
        );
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
    // One refusal shows that the table is full. The next try is 45 s later at the soonest.
    assert!(lab.sm.errors().len() - errors <= 1, "{:#?}", &lab.sm.errors()[errors..]);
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
