//! Rules, globs, `conf.d`, `-o`, modes and reloading.

use ibmcast_lab::join_state::SENDONLY_FULL;
use ibmcast_lab::*;

use crate::support::*;

/// Whether a send from host 1 creates the group.
fn creates(lab: &Lab, group: &str) -> bool {
    assert_eq!(lab.host(1).send(group).burst(1).failed, 0);
    sleep(millis(200));
    lab.sa.group(mgid(group)).is_some()
}

#[test]
#[ignore = "needs the lab: make test"]
fn rules_beat_the_switch_and_a_later_file_beats_an_earlier() {
    let lab = Lab::start();
    let later = lab.host(1).directory().join("conf.d");
    std::fs::create_dir_all(&later).unwrap();
    std::fs::write(later.join("10-site.toml"), rule("239.9.9.0/24", "join-existing")).unwrap();
    let rules = rule("239.9.0.0/16", "create") + &rule("ff05::/16", "create");
    let settings = format!("{JOIN_EXISTING}[interface.\"ib*\"]\n{CREATE}{rules}");
    let agent = lab
        .host(1)
        .agent_with(&settings)
        .args(&["-o", "ib1:create_sendonly_mcast_groups=N"])
        .start();

    assert!(creates(&lab, "239.9.1.1") && creates(&lab, "ff05::9:1"));
    assert!(!creates(&lab, "239.9.9.1") && !creates(&lab, GROUP));
    // The same MGID as a refused destination, under another rule.
    assert!(!creates(&lab, "ff08::9:2") && creates(&lab, "ff05::9:2"));
    let shown = succeed(&agent, &["config", "show", "ib1"]);
    assert!(shown.contains("ibmcast.toml:3") && shown.contains("10-site.toml:"), "{shown}");
}

#[test]
#[ignore = "needs the lab: make test"]
fn drop_costs_no_request_holds_with_a_local_receiver_and_spares_neighbour_discovery() {
    let lab = Lab::start();
    let agent = lab.host(1).agent(&(rule("224.0.0.0/4", "drop") + &rule("ff00::/8", "drop")));
    let (remote, all_nodes) = (lab.host(2).listen(GROUP), lab.host(2).listen("ff02::1"));

    assert_eq!(lab.host(1).send(GROUP).gap(millis(1)).burst(100).failed, 0);
    assert!(lab.wire().of(1).about(mgid(GROUP)).requests().is_empty());
    lab.fabric.log_packets(true);
    let local = lab.host(1).listen(GROUP);
    lab.host(1).send(GROUP).gap(millis(1)).burst(100);
    lab.host(1).send("ff02::1").burst(100);

    assert!(lab.host(1).ping(lab.host(2).ipv6()));
    assert_eq!((remote.tally().received, all_nodes.tally().received), (0, 0));
    assert_eq!(entry(&agent, GROUP)["packets"]["refused"], 200);
    // The kernel copies a packet to the same host's receivers before the gate sees it.
    assert_whole(&local, 100);
    assert!(!lab.wire().of(1).about(mgid("224.0.0.22")).packets().is_empty(), "IGMP goes out");
}

#[test]
#[ignore = "needs the lab: make test"]
fn reload_and_sighup_change_only_the_flows_that_they_concern() {
    let lab = Lab::start();
    let agent = lab.host(1).agent(JOIN_EXISTING);
    let (steady, doomed) = (lab.host(2).listen(GROUP), lab.host(2).listen(GROUP_V6));
    let [flow, _doomed, _unheard] =
        [GROUP, GROUP_V6, NTP].map(|group| lab.host(1).send(group).flow(millis(10)));
    sleep(secs(10));

    reload(&agent, &format!("{JOIN_EXISTING}{}{}", rule(NTP, "create"), rule(GROUP_V6, "drop")));
    await_state(&lab, 1, mgid(NTP), SENDONLY_FULL, millis(300));
    sleep(millis(300));
    doomed.take_tally();

    agent.write_settings("\nmlid_reserve = 150");
    let refused = agent.cli(&["reload"]);
    assert!(refused.code == Some(2) && refused.stderr.contains("ibmcast.toml:2"), "{refused:?}");
    agent.signal(Signal::SIGHUP);
    sleep(secs(1));
    assert_eq!(agent.log().matches("the running settings stay in force").count(), 2);
    assert!(!creates(&lab, "239.9.0.1") && doomed.tally().received == 0);

    agent.write_settings(&pin("ib1", "239.9.0.2", "sendonly"));
    agent.signal(Signal::SIGHUP);
    await_state(&lab, 1, mgid("239.9.0.2"), SENDONLY_FULL, secs(1));
    doomed.wait_for(10, secs(1));
    assert!(assert_whole(&steady, flow.stop().sent).longest_gap < millis(30));
    assert_eq!(lab.wire().of(1).about(mgid(GROUP)).requests().len(), 2);
}

#[test]
#[ignore = "needs the lab: make test"]
fn observing_reports_and_touches_nothing() {
    let lab = Lab::start();
    let policy = format!(
        "{JOIN_EXISTING}{}{}{}",
        rule(NTP, "create"),
        rule(GROUP, "drop"),
        pin("ib1", "239.9.0.3", "sendonly")
    );
    let agent = lab.host(1).agent(&format!("mode = \"observe\"\n{policy}"));
    let receiver = lab.host(2).listen(GROUP);
    lab.fabric.delay_sa(millis(50));

    lab.host(1).send(GROUP).uid(uid::ALICE).burst(1000);
    assert!(creates(&lab, NTP) && creates(&lab, GROUP_V6));

    assert_eq!(receiver.tally().received, 64, "as with the kernel alone");
    let why = |group| entry(&agent, group)["why"]["code"].clone();
    assert_eq!([why(GROUP), why(NTP), why(GROUP_V6)], ["would-drop", "would-create", "unknown"]);
    assert_eq!(entry(&agent, GROUP)["sender"]["user"], "alice");
    assert_eq!(agent.status()["ports"][0]["requests"], 0);
    assert_eq!(lab.sa.group(mgid("239.9.0.3")), None);
    sleep(secs(100));
    assert_eq!(lab.sa.group(mgid(NTP)), None, "the membership was the driver's alone");
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_flow_runs_on_through_every_change_of_mode() {
    let lab = Lab::start();
    let tcx = has_tcx();
    let in_mode = |mode| {
        format!(
            "{JOIN_EXISTING}[interface.ib1]\nmode = \"{mode}\"\n{}",
            pin("ib1", NTP, "sendonly")
        )
    };
    let agent = lab.host(1).agent(&in_mode("off"));
    assert!(!lab.host(1).tc("qdisc show dev ib1").contains("clsact"));
    lab.host(1).prepare_for_gate();
    let receiver = lab.host(2).listen(GROUP);
    let flow = lab.host(1).send(GROUP).flow(millis(5));

    for (number, mode) in
        ["observe", "enforce", "observe", "off", "enforce", "off"].into_iter().enumerate()
    {
        reload(&agent, &in_mode(mode));
        agent.wait_until_ready();

        assert_eq!(creates(&lab, &format!("239.9.1.{}", number + 1)), mode != "enforce", "{mode}");
        assert_eq!(lab.sa.group(mgid(NTP)).is_some(), mode == "enforce", "{mode}");
        assert_eq!(
            lab.host(1).tc("filter show dev ib1 egress").contains("ibmcast"),
            mode != "off" && !tcx
        );
    }
    assert!(assert_whole(&receiver, flow.stop().sent).longest_gap < millis(30));
}
