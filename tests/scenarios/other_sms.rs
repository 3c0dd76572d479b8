//! Subnet managers that lack something, cap a port, or ignore some questions.

use ibmcast_lab::join_state::FULL;
use ibmcast_lab::*;

use crate::support::*;

#[test]
#[ignore = "needs the lab: make test"]
fn without_sendonly_membership_a_sender_is_made_a_full_member() {
    let lab = Lab::start();
    lab.fabric.refuse_sendonly_full(true);
    let receiver = lab.host(2).listen(GROUP);
    lab.host(3).send(GROUP).gap(millis(10)).burst(10);
    assert!(
        receiver.tally().received == 0 && !lab.host(3).ping(lab.host(2).ipv6()),
        "the kernel alone"
    );
    let (agent, since) = (lab.host(1).agent("sendonly_idle_timeout = \"40s\""), now());

    lab.host(1).send(GROUP).burst(1000);

    assert_whole(&receiver, 1000);
    assert!(lab.host(1).ping(lab.host(2).ipv6()));
    assert_eq!(lab.sa.join_state(1, mgid(GROUP)), FULL);
    assert!(succeed(&agent, &["status"]).contains("the SM has no SendOnlyFullMember"));
    assert!(
        lab.wire()
            .of(1)
            .since(since)
            .messages(Method::Set)
            .iter()
            .all(|set| set.record.join_state == FULL)
    );
    await_state(&lab, 1, mgid(GROUP), 0, secs(50));
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_running_flow_outlasts_a_change_to_such_an_sm() {
    let lab = Lab::start();
    let _agent = lab.host(1).agent(CREATE);
    let receiver = lab.host(2).listen(GROUP);
    let _flow = lab.host(1).send(GROUP).flow(millis(50));
    sleep(secs(1));

    lab.fabric.refuse_sendonly_full(true);
    lab.sm.restart();
    sleep(secs(1));

    await_state(&lab, 1, mgid(GROUP), FULL, secs(30));
    receiver.take_tally();
    receiver.wait_for(10, secs(1));
}

#[test]
#[ignore = "needs the lab: make test"]
fn idle_holds_leave_room_for_receivers_under_a_cap_of_128() {
    let lab = Lab::start();
    lab.fabric.cap_groups_per_port(Some(128));
    let _agent = lab.host(1).agent(CREATE);
    lab.host(1).send("239.50.0.1").spray(118);
    sleep(secs(100));

    let receivers: Vec<_> = (1..=40)
        .map(|last| lab.host(1).start_listening("ib1", &format!("239.51.0.{last}")))
        .collect();
    sleep(secs(1));
    lab.host(2).send("239.51.0.1").groups(40).gap(millis(5)).burst(400);

    assert!(receivers.iter().all(|receiver| receiver.tally().received >= 9));
    assert!(lab.wire().of(1).answers().iter().all(|answer| answer.status != status::NO_RESOURCES));
}

#[test]
#[ignore = "needs the lab: make test"]
fn idle_holds_give_way_when_an_unknown_cap_refuses_a_join() {
    let lab = Lab::start();
    let _agent = lab.host(1).agent(CREATE);
    lab.host(1).send("239.50.0.1").spray(40);
    sleep(secs(100));
    lab.fabric.cap_groups_per_port(Some(40));

    let _local = lab.host(1).start_listening("ib1", GROUP);

    await_state(&lab, 1, mgid(GROUP), FULL, secs(5));
    assert_eq!(lab.sa.group(mgid("239.50.0.1")), None);
}

#[test]
#[ignore = "needs the lab: make test"]
fn ignored_table_queries_are_no_dead_sa_and_audits_fall_back() {
    let lab = Lab::start();
    lab.fabric.ignore_table_queries(true);
    let agent = lab.host(1).agent(&format!("{JOIN_EXISTING}audit_interval = \"30s\""));
    let _local = lab.host(1).listen(GROUP);
    let _unheard = lab.host(1).send(NTP).flow(millis(200));
    sleep(secs(30));

    lab.sa.leave(1, mgid(GROUP), FULL);

    await_state(&lab, 1, mgid(GROUP), FULL, secs(30));
    assert!(!lab.wire().of(1).messages(Method::GetTable).is_empty());
    assert!(!agent.log().contains("sa-silent"), "{}", agent.log());
    assert_eq!(lab.sa.group(mgid(NTP)), None);
}
