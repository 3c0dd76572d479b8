//! Adapters that reach the SA in ways of their own, and Omni-Path's SA.

use ibmcast_lab::join_state::SENDONLY_FULL;
use ibmcast_lab::*;

use crate::doctor_support::{ibmcast, json};
use crate::support::*;

/// What only a daemon that gets the SA's answers brings about on host 1: a pin, a whole first burst
/// to a group that exists, and no group where nobody listens. `doctor` must find no fault either.
#[track_caller]
fn the_daemon_works(lab: &Lab, settings: &str) -> Agent {
    let agent =
        lab.host(1).agent(&format!("{settings}{JOIN_EXISTING}{}", pin("ib1", NTP, "sendonly")));
    assert_eq!(lab.sa.members(mgid(NTP)), [(1, SENDONLY_FULL)]);
    let receivers = [2, 3].map(|host| lab.host(host).listen(GROUP));
    lab.fabric.delay_sa(millis(20));

    lab.host(1).send(GROUP).burst(1000);
    receivers.iter().for_each(|receiver| _ = assert_whole(receiver, 1000));
    lab.host(1).send("239.9.9.9").burst(1);
    sleep(secs(1));

    assert_eq!(lab.sa.join_state(1, mgid(GROUP)), SENDONLY_FULL);
    assert_eq!(lab.sa.group(mgid("239.9.9.9")), None);
    assert_eq!(entry(&agent, "239.9.9.9")["state"], "closed");
    let report = json(&ibmcast(lab.host(1), "doctor --json"));
    assert!(items(&report["findings"]).iter().all(|it| it["severity"] == "advice"), "{report:#}");
    let passed: Vec<_> = items(&report["passed"]).iter().map(|it| &it["check"]).collect();
    assert!(
        ["partition", "members"].iter().all(|check| passed.iter().any(|it| it == check)),
        "{report:#}"
    );
    agent
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_virtual_function_sends_a_grh_and_no_smp() {
    let lab = Lab::builder().odd_adapter(1, Oddity::VirtualFunction).start();

    let _agent = the_daemon_works(&lab, "");

    assert!(ibmcast(lab.host(1), "fabric groups --port simib1").success());
    let check = ibmcast(lab.host(1), "fabric check --port simib1");
    assert!(
        check.code == Some(1) && check.stdout.contains("this port cannot send any"),
        "{check:?}"
    );
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_second_device_with_the_ports_guid_is_only_for_smps() {
    let lab = Lab::builder().odd_adapter(1, Oddity::SecondDevice).start();

    let agent = the_daemon_works(&lab, "");

    assert_eq!(agent.status()["ports"][0]["name"], "simib1/1");
    for (option, port) in [("", "simib0/1"), ("--port simib1", "simib1/1")] {
        let check = json(&ibmcast(lab.host(1), &format!("fabric check --json {option}")));
        assert!(check["view"]["port"] == port && check["switches"] == 1, "{check:#}");
    }
}

#[test]
#[ignore = "needs the lab: make test"]
fn an_adapter_that_drops_gets_is_soon_asked_only_for_tables() {
    let lab = Lab::start();
    lab.fabric.drop_member_gets(true);

    let _agent = the_daemon_works(&lab, "");

    let start = now();
    let receiver = lab.host(2).listen(GROUP_V6);
    lab.host(1).send(GROUP_V6).burst(1000);
    assert_whole(&receiver, 1000);
    assert!(lab.wire().since(start).requests().iter().all(|request| !request.lost));
}

#[test]
#[ignore = "needs the lab: make test"]
fn with_several_send_queues_a_first_burst_arrives_whole() {
    let lab = Lab::start();
    // A child that netlink makes has the queues, though the driver uses only the first.
    let child = "ib1.ffff";
    lab.host(1).ip(&format!("link add link ib1 name {child} numtxqueues 8 type ipoib"));
    lab.host(1).run(&format!("echo {child} >/sys/module/simib/parameters/all_send_queues"));
    lab.host(1).add_addresses(child, 1);
    lab.host(1).ip(&format!("link set {child} up"));
    lab.host(1).wait_for_carrier(child);
    assert!(lab.host(1).run(&format!("ls /sys/class/net/{child}/queues")).contains("tx-7"));
    let (_agent, receiver) = (lab.host(1).agent(""), lab.host(2).listen(GROUP_V6));
    lab.fabric.delay_sa(millis(50));

    lab.host(1).send(GROUP_V6).on(child).burst(1000);

    assert_eq!(receiver.wait_for(1000, secs(2)).duplicates, 0);
}

fn omni_path() -> Lab {
    let lab = Lab::builder().partitions("Default=0x7fff, ipoib, mtu=5 : ALL=full ;").start();
    lab.fabric.play_opa_fm(true);
    lab
}

#[test]
#[ignore = "needs the lab: make test"]
fn opa_fm_is_waited_for_if_packets_may_be_late_and_finds_too_many_records_only_once() {
    let lab = omni_path();

    let agent = the_daemon_works(&lab, "max_packet_delay = \"2s\"\n");

    assert_eq!(agent.status()["ports"][0]["sendonly_supported"], true);
    // Each is a warning in its log. One is the daemon's, and one that of `doctor`.
    let answers = lab.wire().of(1).answers();
    assert_eq!(answers.iter().filter(|answer| answer.status == 0x0400).count(), 2);
}

#[test]
#[ignore = "needs the lab: make test"]
fn by_default_opa_fm_delays_nothing_its_mlids_refuse_nobody_and_doctor_says_why() {
    let lab = omni_path();
    let agent = lab.host(1).agent("");
    let receiver = lab.host(2).listen(GROUP);
    let [ours, kernels] = [1, 3].map(|host| {
        // None is sent at the very moment that the switch is written.
        lab.host(host).send(GROUP).gap(millis(200)).burst(10);
        sleep(secs(2));
        receiver.take_tally().received
    });
    assert!(ours >= kernels && kernels == 4, "{ours} against {kernels}");

    lab.host(1).send("239.9.9.1").gap(millis(5)).spray(100);
    sleep(secs(1));

    let created = (1..=100).filter_map(|last| lab.sa.group(mgid(&format!("239.9.9.{last}"))));
    assert_eq!(created.filter(|group| group.mlid > 0xc000 + 800).count(), 100);
    assert!(agent.status()["interfaces"][0]["mlids_in_use"].is_null());
    let report = json(&ibmcast(lab.host(1), "doctor --json"));
    let says = |code: &str| items(&report["findings"]).iter().any(|it| it["code"] == code);
    assert!(says("omni-path") && says("switches-too-late"), "{report:#}");
}
