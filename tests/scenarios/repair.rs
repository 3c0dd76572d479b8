//! Memberships that the SA has lost behind the kernel's back are found and set again.

use std::time::Duration;

use ibmcast_lab::join_state::{FULL, SENDONLY_FULL};
use ibmcast_lab::*;

use crate::support::*;

const AUDIT: &str = "audit_interval = \"30s\"\n";

#[test]
#[ignore = "needs the lab: make test"]
fn a_lost_receiver_sender_or_whole_group_is_back_within_one_audit() {
    let lab = Lab::start();
    let receiver = lab.host(2).listen(GROUP);
    lab.host(1).prepare_for_gate();
    let _flow = lab.host(1).send(GROUP).flow(millis(100));
    let mlid = lab.sa.group(mgid(GROUP)).unwrap().mlid;
    let agents = [1, 2].map(|host| lab.host(host).agent(AUDIT));
    // A lower MLID is free, which OpenSM would give to a group that is simply created again.
    lab.host(3).ip("address del fd00::4/64 dev ib3");
    sleep(secs(5));

    for lost in [&[(2, FULL)][..], &[(1, SENDONLY_FULL)], &[(2, FULL), (1, SENDONLY_FULL)]] {
        lost.iter().for_each(|&(host, state)| {
            assert_eq!(lab.sa.leave(host, mgid(GROUP), state), status::OK)
        });
        sleep(secs(30));

        assert_eq!(lab.sa.members(mgid(GROUP)), [(1, SENDONLY_FULL), (2, FULL)]);
        assert_eq!(lab.sa.group(mgid(GROUP)).unwrap().mlid, mlid);
        receiver.take_tally();
        receiver.wait_for(5, secs(1));
    }
    assert_eq!(
        agents.each_ref().map(|agent| agent.status()["interfaces"][0]["repairs"].clone()),
        [2, 2]
    );
    drop(receiver);
    await_state(&lab, 2, mgid(GROUP), 0, secs(1));
    assert_eq!(lab.sm.errors(), NO_ERRORS);
}

#[test]
#[ignore = "needs the lab: make test"]
fn the_kernel_alone_never_notices_and_an_agent_repairs_at_start() {
    let lab = Lab::start();
    let receiver = lab.host(2).listen(GROUP);
    let _flow = lab.host(1).send(GROUP).flow(millis(500));
    sleep(secs(1));
    lab.sa.leave(2, mgid(GROUP), FULL);
    sleep(millis(100));
    receiver.take_tally();
    sleep(secs(120));
    assert_eq!(receiver.tally().received, 0);

    let _agent = lab.host(2).agent("");

    receiver.wait_for(1, secs(4));
}

#[test]
#[ignore = "needs the lab: make test"]
fn an_audit_of_a_healthy_port_is_one_request() {
    let lab = Lab::start();
    let _agent = lab.host(1).agent(&format!("{AUDIT}{}", pin("ib1", NTP, "sendonly")));
    let _receivers: Vec<_> = (1..=20)
        .map(|last| lab.host(1).start_listening("ib1", &format!("239.80.0.{last}")))
        .collect();
    sleep(secs(10));
    let since = now();

    sleep(secs(120));

    let mut requests = lab.wire().of(1).since(since).requests();
    // The kernel's own business: it keeps soliciting routers, and leaves what it has sent to.
    requests.retain(|request| {
        request.method != Method::Delete && request.record.mgid != mgid("ff02::2")
    });
    assert!((4..=8).contains(&requests.len()), "{requests:?}");
    assert!(requests.iter().all(|request| request.method == Method::GetTable), "{requests:?}");
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_group_that_came_back_under_another_mlid_is_reported_once_and_never_called_repaired() {
    let lab = Lab::start();
    let agent = lab.host(2).agent(AUDIT);
    let receiver = lab.host(2).listen(GROUP);
    sleep(secs(3));
    lab.sa.leave(2, mgid(GROUP), FULL);
    let _takers = [NTP, GROUP].map(|group| lab.host(3).listen(group));

    sleep(secs(200));

    assert_eq!(entry(&agent, GROUP)["why"]["code"], "mlid-changed");
    assert_eq!(agent.log().matches("mlid-changed").count(), 1);
    assert!(!agent.log().contains("repaired") && sets(&lab, 2, mgid(GROUP)) == 1);
    assert!((4..=16).contains(&lab.wire().of(2).about(mgid(GROUP)).messages(Method::Get).len()));
    drop(receiver);
    sleep(secs(2));
    let _restarted = lab.host(2).listen(GROUP);
    sleep(secs(3));
    assert_eq!(entry(&agent, GROUP)["state"], "member");
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_receiver_of_a_group_with_other_values_is_told_which() {
    let lab = Lab::builder().sm_options("ipoib_mcgroup_creation_validation FALSE").start();
    let odd = Record { qkey: 0x77, ..Record::new(mgid(GROUP), 3, FULL) };
    assert_eq!(lab.sa.request(3, Method::Set, mask::KERNEL, odd).unwrap().status, status::OK);
    let agent = lab.host(1).agent("");

    let _receiver = lab.host(1).start_listening("ib1", GROUP);

    assert!(logged(&agent, "unjoinable").contains("qkey is 0x77, not 0xb1b"));
    lab.sa.leave(3, mgid(GROUP), FULL);
    await_state(&lab, 1, mgid(GROUP), FULL, secs(20));
    eventually(secs(20), "the fault is over", || entry(&agent, GROUP)["state"] == "member");
}

#[test]
#[ignore = "needs the lab: make test"]
fn local_receivers_of_any_lifetime_cost_no_packet_and_no_mlid() {
    let lab = Lab::start();
    let _agent = lab.host(1).agent("sendonly_idle_timeout = \"100s\"");
    for round in 0..200_u32 {
        lab.host(1).send(GROUP).burst(1);
        await_state(&lab, 1, mgid(GROUP), SENDONLY_FULL, secs(1));
        sleep(millis(20));
        let lifetime = 2000_f64.powf(f64::from(round % 20) / 19.0) / 1000.0;
        let local = lab.host(1).start_listening("ib1", GROUP);
        sleep(Duration::from_secs_f64(lifetime));
        drop(local);

        let remote = lab.host(2).listen(GROUP);
        lab.host(1).send(GROUP).burst(10);
        assert_whole(&remote, 10);
        drop(remote);
        await_state(&lab, 2, mgid(GROUP), 0, secs(1));
    }
    sleep(secs(120));
    assert_eq!(lab.sa.group(mgid(GROUP)), None, "the MLID has leaked");
    assert_eq!(lab.sm.errors(), NO_ERRORS);
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_link_that_comes_back_too_slow_is_reported_once_and_the_pin_returns_with_its_speed() {
    let lab = Lab::start();
    let agent = lab.host(1).agent(&format!("{AUDIT}{}", pin("ib1", NTP, "sendonly")));

    lab.fabric.slow_link(1, true);
    sleep(secs(120));

    let line = logged(&agent, "link-too-slow");
    assert!(line.contains("2.5") && line.contains("needs 10"), "{line}");
    assert_eq!(agent.log().matches("link-too-slow").count(), 1);
    assert!(!agent.log().contains("repaired") && sets(&lab, 1, mgid(NTP)) == 1);
    lab.fabric.slow_link(1, false);
    await_state(&lab, 1, mgid(NTP), SENDONLY_FULL, secs(20));
    assert_eq!(items(&agent.status()["interfaces"][0]["problems"]).len(), 0);
}
