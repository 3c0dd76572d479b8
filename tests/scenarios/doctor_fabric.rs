//! `doctor` on partitions, groups and settings: each finding goes when its own fix is applied.

use std::fs;

use ibmcast_lab::*;
use serde_json::Value;

use crate::doctor_support::*;
use crate::support::*;

fn give_flags(lab: &Lab, finding: &Value, flag: &str) {
    restart_with(lab, &format!("Default=0x7fff, ipoib, {} : ALL=full ;", pasted(finding, flag)));
}

#[test]
#[ignore = "needs the lab: make test"]
fn rate_and_mtu_are_compared_with_the_ports() {
    let lab = Lab::builder().hosts(2).start();
    let doctor = Doctor::on(lab.host(1));
    let finding = doctor.finds("advice", "suboptimal-rate");
    assert_says(&finding, &["10Gb/s", "40Gb/s"]);
    give_flags(&lab, &finding, "rate=");
    doctor.sees_vanish("suboptimal-rate");

    lab.fabric.slow_link(1, true);
    let finding = doctor.finds("outage", "link-too-slow");
    assert_says(&finding, &["runs at 2.5Gb/s", "needs 40Gb/s"]);
    eventually(secs(10), "the SM refuses the join", || lab.sm.log().contains("ERR 1B12"));
    give_flags(&lab, &finding, "rate=");
    doctor.sees_vanish("link-too-slow");
    assert!(lab.host(1).ping(lab.host(0).ipv4()));

    lab.fabric.slow_link(1, false);
    lab.fabric.small_mtu(1, true);
    let finding = doctor.finds("outage", "mtu-too-small");
    assert_says(&finding, &["is 1024 bytes", "needs 2048"]);
    give_flags(&lab, &finding, "mtu=");
    doctor.sees_vanish("mtu-too-small");
    assert!(lab.host(1).ping(lab.host(0).ipv4()));
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_dead_child_comes_to_life_one_pasted_line_at_a_time() {
    let partitions = "Default=0x7fff, ipoib : ALL=full ;\nBlue=0x1 : SELF=full ;\nRed=0x2, ipoib : ALL, SELF=full ;";
    let lab = Lab::builder().hosts(2).partitions(partitions).start();
    let doctor = Doctor::on(lab.host(1));
    lab.host(1).add_child(1, ChildBy::IpLink);

    add_to_partitions(&lab, &pasted(&doctor.finds("outage", "not-in-partition"), "=full"));
    sleep(secs(2));
    add_to_partitions(&lab, &pasted(&doctor.finds("outage", "no-broadcast-group"), "ipoib"));
    doctor.sees_vanish("no-broadcast-group");

    let child = lab.host(1).add_child(0x8002, ChildBy::Sysfs);
    lab.host(1).wait_for_carrier(&child);
    sleep(secs(1));
    add_to_partitions(&lab, &pasted(&doctor.finds("advice", "limited-member"), "=full"));
    doctor.sees_vanish("limited-member");
}

#[test]
#[ignore = "needs the lab: make test"]
fn addresses_that_kept_an_old_pkey_are_found() {
    let lab = Lab::builder().hosts(2).start();
    let doctor = Doctor::on(lab.host(1));
    restart_with(&lab, "Default=0x7fff, ipoib : ALL=full ;\nBlue=0x1, ipoib, indx0 : ALL=full ;");
    sleep(secs(10));

    let finding = doctor.finds("outage", "stale-pkey");
    assert_says(&finding, &["0xffff", "0x8001"]);
    doctor.cures(&finding, "ip link");
}

#[test]
#[ignore = "needs the lab: make test"]
fn memberships_that_do_not_work_are_found() {
    let odd = "Default=0x7fff, ipoib : ALL=full,\n mgid=ff12:401b::f09:909, sl=2\n NONE ;";
    let lab = Lab::builder().hosts(2).partitions(odd).start();
    let doctor = Doctor::on(lab.host(1));
    let _receiver = lab.host(1).listen(GROUP);
    lab.sa.leave(1, mgid(GROUP), join_state::FULL);
    let finding = doctor.finds("outage", "membership-lost");
    assert_says(&finding, &[GROUP]);
    doctor.cures(&finding, "ip link");

    let _other = lab.host(1).listen("239.9.9.9");
    assert_says(&doctor.finds("outage", "unjoinable"), &["239.9.9.9", "sl is 2, not 0"]);
    restart_with(&lab, &odd.replace("sl=2", "sl=0"));
    doctor.sees_vanish("unjoinable");
}

#[test]
#[ignore = "needs the lab: make test"]
fn connected_mode_shows_the_real_limit_and_who_exceeds_it() {
    let lab = Lab::builder().hosts(2).start();
    let (host, doctor) = (lab.host(1), Doctor::on(lab.host(1)));
    let _receiver = lab.host(0).listen(GROUP);
    host.run("echo connected >/sys/class/net/ib1/mode && ip link set ib1 mtu 8000");
    assert_says(&doctor.finds("advice", "connected-mode"), &["above 2044 bytes", "no sender"]);

    host.send(GROUP).size(3000).burst(1);
    sleep(secs(1));
    let finding = doctor.finds("warning", "multicast-too-long");
    let logged = host.try_run("dmesg | tail -n 20 | ibmcast explain");
    assert!(
        logged.stdout.contains("ib1: packets above 2044 bytes were dropped")
            && logged.stdout.contains("[connected-mode]"),
        "{logged:?}"
    );
    doctor.cures(&finding, "datagram");
}

#[test]
#[ignore = "needs the lab: make test"]
fn mlids_are_counted_and_laid_at_the_senders_door() {
    let lab = Lab::builder().hosts(2).start();
    let doctor = Doctor::on(lab.host(1));
    lab.host(1).send("239.5.0.0").gap(millis(1)).spray(600);
    sleep(secs(1));
    let senders = lab
        .sa
        .memberships(1)
        .iter()
        .filter(|record| record.join_state == join_state::SENDONLY_FULL)
        .count();
    let used = format!("{} of 1024", lab.sa.mlids().len());
    assert_says(
        &doctor.finds("warning", "mlids-low"),
        &[&used, &format!("only sends to {senders}")],
    );

    lab.host(1).send("239.6.0.0").gap(millis(1)).spray(430);
    let _receiver = lab.host(0).listen(GROUP);
    doctor.finds("outage", "mlids-exhausted");
    assert_says(&Doctor::on(lab.host(0)).finds("outage", "creation-refused"), &[GROUP]);
    let logged = json(&ibmcast(lab.host(0), "explain --json /run/lab/opensm.log"));
    assert_eq!(with_code(&logged["causes"], "mlids-exhausted").unwrap()["severity"], "outage");

    // The sender has stopped, and the driver leaves within 90 s.
    sleep(secs(100));
    doctor.sees_vanish("mlids-low");
    Doctor::on(lab.host(0)).sees_vanish("creation-refused");
}

#[test]
#[ignore = "needs the lab: make test"]
fn settings_are_compared_with_the_fabric() {
    let lab = Lab::builder().hosts(2).sm_options("qos TRUE").start();
    let path = lab.host(1).directory().join("ibmcast.toml");
    let doctor = Doctor(lab.host(1), format!("--config {}", path.display()));

    fs::write(&path, "sl = 3\nqkey = 0x1234").unwrap();
    give_flags(&lab, &doctor.finds("warning", "values-inherited"), "sl=3");
    doctor.sees_vanish("values-inherited");

    fs::write(&path, pin("ib9", GROUP, "sendonly")).unwrap();
    doctor.finds("warning", "pin-without-interface");
    fs::write(&path, "").unwrap();
    doctor.sees_vanish("pin-without-interface");
    fs::write(&path, pin("ib1", "ff12:401b:8001::5", "sendonly")).unwrap();
    doctor.finds("outage", "pin-elsewhere");
    let settings = pin("ib1", "ff12:401b::5", "sendonly");
    fs::write(&path, &settings).unwrap();
    doctor.finds("warning", "pin-not-held");
    let _agent = lab.host(1).agent(&settings);
    doctor.sees_vanish("pin-not-held");
}

#[test]
#[ignore = "needs the lab: make test"]
fn what_only_the_daemon_knows_is_added() {
    let lab = Lab::builder().hosts(2).start();
    let agent = lab.host(1).agent_with(CREATE).args(&["-o", "sl=3"]).start();

    let report = succeed(&agent, &["doctor"]);

    assert!(report.contains("sl is 0, not 3 [values-inherited]"), "{report}");
}
