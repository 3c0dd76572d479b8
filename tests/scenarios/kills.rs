//! What a killed daemon had kept, or had yet to read, is the next daemon's.

use ibmcast_lab::*;

use crate::support::*;

#[test]
#[ignore = "needs the lab: make test"]
fn kept_and_unread_packets_arrive_whole_and_under_the_policy() {
    let lab = Lab::start();
    let (host, mut store) = (lab.host(1), Store::on(lab.host(1)));
    let mut agent = host.agent_with(JOIN_EXISTING).start_with(&mut store);
    let (kept, unread) = (lab.host(2).listen(GROUP), lab.host(2).listen(GROUP_V6));
    lab.fabric.delay_sa(millis(250));

    host.send(GROUP).size(4000).burst(300);
    host.send(NTP).burst(10);
    eventually(millis(200), "it has read them", || entry(&agent, NTP)["packets"]["kept"] == 10);
    agent.signal(Signal::SIGSTOP);
    host.send(GROUP_V6).burst(1000);
    agent.kill();
    lab.fabric.delay_sa(millis(50));
    sleep(secs(1));
    // A start that fails half-way leaves them to the one after.
    let failing = host.agent_with(JOIN_EXISTING).socket("ibmcast.toml/none");
    assert_eq!(failing.spawn_with(&mut store).wait(secs(5)).code(), Some(1));
    assert_eq!([&kept, &unread].map(|it| it.tally().received), [0, 0]);

    let mut agent = host.agent_with(JOIN_EXISTING).start_with(&mut store);
    assert_whole(&kept, 300);
    assert_whole(&unread, 1000);
    assert_eq!(entry(&agent, NTP)["packets"]["refused"], 10);
    assert_eq!(lab.sa.group(mgid(NTP)), None);
    assert_in_force(&lab, 1);

    assert!(agent.terminate().success());
    assert_eq!(store.names(), [""; 0]);
    assert!(!host.ip("link show").contains(TAP));
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_kill_at_any_point_of_a_burst_loses_nothing() {
    const BURST: u64 = 2000;
    let lab = Lab::start();
    let (host, mut store) = (lab.host(1), Store::on(lab.host(1)));
    let mut agent = host.agent_with(CREATE).start_with(&mut store);
    let mut cut_short = 0;

    for (number, delay) in [0, 1, 2, 4, 8, 16, 32, 64].into_iter().enumerate() {
        let group = format!("239.130.0.{}", number + 1);
        let receiver = lab.host(2).listen(&group);
        agent.signal(Signal::SIGSTOP);
        host.send(&group).burst(BURST);
        agent.signal(Signal::SIGCONT);
        sleep(millis(delay));
        agent.kill();
        sleep(millis(100));
        cut_short += u32::from((1..BURST).contains(&receiver.tally().received));

        agent = host.agent_with(CREATE).start_with(&mut store);
        let tally = receiver.wait_for(BURST, secs(3));
        assert!(tally.received == BURST && tally.duplicates <= 1, "after {delay} ms: {tally:?}");
    }
    assert!(cut_short > 0, "no kill came during a replay");
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_stored_tap_is_no_daemon_and_may_be_deleted() {
    let lab = Lab::start();
    let (host, mut store) = (lab.host(1), Store::on(lab.host(1)));
    let mut agent = host.agent_with(JOIN_EXISTING).start_with(&mut store);
    assert_eq!(agent.cli(&["clean-up"]).code, Some(1));

    agent.kill();
    succeed(&agent, &["clean-up"]);
    assert_eq!(host.tc("filter show dev ib1 egress"), "");
    host.ip(&format!("link delete {TAP}"));

    let _agent = host.agent_with(JOIN_EXISTING).start_with(&mut store);
    assert_in_force(&lab, 1);
}
