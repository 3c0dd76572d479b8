//! What `doctor` says of partitions, groups and settings. `fixes` tries its fixes.

use ibmcast_lab::*;

use crate::doctor_support::*;
use crate::support::*;

#[test]
#[ignore = "needs the lab: make test"]
fn rate_and_mtu_are_compared_with_the_ports() {
    let lab = Lab::builder().hosts(2).start();
    let doctor = Doctor::on(lab.host(1));
    assert_says(&doctor.finds("advice", "suboptimal-rate"), &["10Gb/s", "40Gb/s"]);

    lab.fabric.slow_link(1, true);
    assert_says(&doctor.finds("outage", "link-too-slow"), &["runs at 2.5Gb/s", "needs 10Gb/s"]);
    eventually(secs(10), "the SM refuses the join", || lab.sm.log().contains("ERR 1B12"));

    lab.fabric.slow_link(1, false);
    lab.fabric.small_mtu(1, true);
    assert_says(&doctor.finds("outage", "mtu-too-small"), &["is 1024 bytes", "needs 2048"]);
}

#[test]
#[ignore = "needs the lab: make test"]
fn memberships_that_do_not_work_are_found() {
    let odd = "Default=0x7fff, ipoib : ALL=full,\n mgid=ff12:401b::f09:909, sl=2\n NONE ;";
    let lab = Lab::builder().hosts(2).partitions(odd).start();
    let doctor = Doctor::on(lab.host(1));
    let _receivers = [GROUP, "239.9.9.9"].map(|group| lab.host(1).listen(group));
    lab.sa.leave(1, mgid(GROUP), join_state::FULL);
    assert_says(&doctor.finds("outage", "membership-lost"), &[GROUP]);
    assert_says(&doctor.finds("outage", "unjoinable"), &["239.9.9.9", "sl is 2, not 0"]);

    restart_with(&lab, "Default=0x7fff, ipoib : ALL=full ;\nBlue=0x1, ipoib, indx0 : ALL=full ;");
    sleep(secs(10));
    assert_says(&doctor.finds("outage", "stale-pkey"), &["0xffff", "0x8001"]);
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
    doctor.finds("warning", "multicast-too-long");
    let logged = host.try_run("dmesg | tail -n 20 | ibmcast explain");
    assert!(
        logged.stdout.contains("ib1: packets above 2044 bytes were dropped")
            && logged.stdout.contains("[connected-mode]"),
        "{logged:?}"
    );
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
}

#[test]
#[ignore = "needs the lab: make test"]
fn what_only_the_daemon_knows_is_added() {
    let lab = Lab::builder().hosts(2).start();
    let agent = lab.host(1).agent_with(CREATE).args(&["-o", "sl=3"]).start();

    let report = succeed(&agent, &["doctor"]);

    assert!(report.contains("sl is 0, not 3 [values-inherited]"), "{report}");
}
