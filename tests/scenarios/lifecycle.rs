//! The daemon's start and end cost no packet and leave nothing behind but an empty qdisc.

use ibmcast_lab::join_state::SENDONLY_FULL;
use ibmcast_lab::*;

use crate::support::*;

fn traffic_control(host: &Host) -> String {
    ["qdisc show dev ib1", "filter show dev ib1 egress", "filter show dev ib1 ingress"]
        .map(|command| host.tc(command))
        .concat()
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_flow_runs_on_through_starts_kills_and_stops() {
    let lab = Lab::start();
    lab.host(1).prepare_for_gate();
    let untouched = traffic_control(&lab.host(1));
    let receiver = lab.host(2).listen(GROUP);
    let tcx = has_tcx();
    let flow = lab.host(1).send(GROUP).flow(millis(5));
    for (number, signal) in
        [Signal::SIGKILL, Signal::SIGKILL, Signal::SIGTERM].into_iter().enumerate()
    {
        let mut agent = lab.host(1).agent(JOIN_EXISTING);
        eventually(secs(5), "the flow is held", || entry(&agent, GROUP)["held"] == "sendonly");
        let filters = lab.host(1).tc("filter show dev ib1 egress").matches("handle").count();
        assert_eq!(filters, usize::from(!tcx));

        agent.signal(signal);
        assert_eq!(agent.wait(secs(5)).success(), signal == Signal::SIGTERM);

        let unheard = format!("239.5.0.{}", number + 1);
        lab.host(1).send(&unheard).burst(1);
        await_state(&lab, 1, mgid(&unheard), SENDONLY_FULL, secs(1));
    }
    assert!(assert_whole(&receiver, flow.stop().sent).longest_gap < millis(50));
    assert_eq!(traffic_control(&lab.host(1)), untouched);
    assert!(!lab.host(1).ip("link show").contains(TAP));
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_dense_flow_loses_nothing_to_stops_and_restarts() {
    let lab = Lab::start();
    let receiver = lab.host(2).listen(GROUP);
    let mut agent = lab.host(1).agent(CREATE);
    let flow = lab.host(1).send(GROUP).flow(millis(1) / 5);

    for signal in [Signal::SIGTERM, Signal::SIGKILL, Signal::SIGTERM] {
        sleep(millis(200));
        agent.signal(signal);
        agent.wait(secs(5));
        agent = lab.host(1).agent(CREATE);
    }

    assert_whole(&receiver, flow.stop().sent);
    assert!(agent.terminate().success());
    assert_eq!(lab.host(1).tc("filter show dev ib1 egress"), "");
}

#[test]
#[ignore = "needs the lab: make test"]
fn sigterm_hands_over_kept_packets_and_paces_its_leaves() {
    let lab = Lab::start();
    let pins: String =
        (1..=100).map(|last| pin("ib1", &format!("239.6.0.{last}"), "sendonly")).collect();
    let mut agent = lab.host(1).agent(&pins);
    let receiver = lab.host(2).listen(GROUP);
    lab.fabric.delay_sa(millis(250));

    lab.host(1).send(GROUP).burst(1000);
    assert_eq!(receiver.tally().received, 0);
    assert!(agent.terminate().success());

    assert_whole(&receiver, 1000);
    let leaves: Vec<_> =
        lab.wire().of(1).messages(Method::Delete).iter().map(|leave| leave.time).collect();
    assert!(leaves.len() >= 100 && busiest(&leaves, millis(100)) <= 21, "{leaves:?}");
    assert_eq!(lab.sa.group(mgid("239.6.0.100")), None);
}

#[test]
#[ignore = "needs the lab: make test"]
fn other_tc_filters_keep_working_and_stay() {
    let lab = Lab::start();
    let host = lab.host(1);
    host.tc("qdisc add dev ib1 clsact");
    host.tc(
        "filter add dev ib1 egress prio 10 protocol ip u32 match ip dst 239.7.0.1/32 action drop",
    );
    host.tc("filter add dev ib1 ingress prio 2 matchall action ok");
    let theirs = traffic_control(&host);
    let (blocked, free) = (lab.host(2).listen("239.7.0.1"), lab.host(2).listen(GROUP));
    host.agent(CREATE).kill();
    let mut agent = host.agent(CREATE);

    host.send("239.7.0.1").burst(10);
    host.send(GROUP).burst(10);

    assert_whole(&free, 10);
    assert!(agent.terminate().success());
    assert_eq!(blocked.tally().received, 0);
    assert_eq!(traffic_control(&host), theirs);
}

#[test]
#[ignore = "needs the lab: make test"]
fn it_may_start_before_the_adapter_the_sm_and_the_link() {
    let lab = Lab::builder().without_adapters().links_down().start();
    let agent =
        lab.host(1).agent_with(&format!("{JOIN_EXISTING}{}", pin("ib1", NTP, "sendonly"))).spawn();
    let not_ready = |reason: &str| {
        let waited = agent.cli(&["wait", "--timeout", "2s"]);
        assert!(waited.code == Some(1) && waited.stderr.contains(reason), "{waited:?}");
    };
    logged(&agent, "there is no IPoIB interface; waiting for one");
    not_ready("ib1: has pins but does not exist");

    lab.add_adapters();
    not_ready("the interface is down");
    (1..=2).for_each(|host| lab.host(host).link_up());
    not_ready("no carrier");
    lab.sm.start();
    agent.wait_until_ready();

    assert_eq!(lab.sa.members(mgid(NTP)), [(1, SENDONLY_FULL)]);
    lab.host(2).wait_for_carrier("ib2");
    let receiver = lab.host(2).listen(GROUP);
    lab.fabric.delay_sa(millis(50));
    lab.host(1).send(GROUP).burst(1000);
    assert_whole(&receiver, 1000);
}

#[test]
#[ignore = "needs the lab: make test"]
fn after_an_sm_restart_flows_go_on_once_the_driver_is_back_and_holds_return() {
    let lab = Lab::builder().hosts(5).start();
    let pins = pin("ib2", NTP, "sendonly") + &pin("ib2", GROUP_V6, "full");
    let agents = [lab.host(1).agent(CREATE), lab.host(2).agent(&format!("{JOIN_EXISTING}{pins}"))];
    let (gap, senders) = (millis(10), [(1, "239.8.0.1"), (2, "239.8.0.2"), (3, "239.8.0.3")]);
    let receivers = senders.map(|(_, group)| lab.host(4).listen(group));
    let _flows = senders.map(|(host, group)| lab.host(host).send(group).flow(gap));
    sleep(secs(1));
    lab.fabric.log_packets(true);
    let since = now();

    lab.sm.restart();
    sleep(secs(30));

    // When a driver gets its broadcast group back varies with the SM and the kernel's tick, and on
    // 6.12 by a whole retry. From then on, the kernel alone (host 3) sends the flow's next datagram,
    // and so must the others.
    let rejoin = |host| {
        lab.wire().of(host).since(since).about(broadcast_mgid(0xffff)).messages(Method::Set)[0].time
    };
    for ((host, group), receiver) in senders.into_iter().zip(&receivers) {
        let rejoined = rejoin(host);
        let outage = rejoined.max(rejoin(4)) - since;
        let resumed = lab.wire().of(host).since(rejoined).about(mgid(group)).packets()[0].time;
        assert!(resumed - rejoined < 2 * gap, "host {host}: {:?}", resumed - rejoined);
        assert!(receiver.take_tally().longest_gap < outage + 3 * gap, "host {host}");
        receiver.wait_for(10, secs(1));
    }
    assert_eq!(entry(&agents[0], "239.8.0.1")["held"], "sendonly");
    assert_eq!(entry(&agents[1], "239.8.0.2")["held"], "sendonly");
    assert_eq!(lab.sa.members(mgid(NTP)), [(2, SENDONLY_FULL)]);
    assert_eq!(lab.sa.members(mgid(GROUP_V6)), [(2, join_state::FULL)]);
    agents[1].wait_until_ready();
}
