//! `doctor` on the node itself: health, privileges, software and the port.

use std::process::Command;

use ibmcast_lab::*;

use crate::doctor_support::*;
use crate::support::*;

#[test]
#[ignore = "needs the lab: make test"]
fn healthy_nodes_say_the_same_quickly_and_leave_no_trace() {
    let lab = Lab::start();
    let _receiver = lab.host(1).listen(GROUP);
    let _agent = lab.host(2).agent(CREATE);
    lab.host(1).send(NTP).burst(1);
    sleep(secs(1));
    let (sm_log, start) = (lab.sm.log(), now());

    let one = ibmcast(lab.host(1), "doctor");
    let took = now() - start;
    let other = ibmcast(lab.host(2), "--socket /run/lab/h2/control.sock doctor");

    println!("doctor took {took:?}:\n{}", one.stdout);
    assert!(took < secs(1), "{took:?}");
    assert_eq!((one.code, other.code), (Some(0), Some(0)));
    assert_eq!(one.stdout, other.stdout);
    assert!(one.stdout.lines().count() <= 8 && !one.stdout.contains('\x1b'), "{one:?}");
    assert_eq!(ibmcast(lab.host(1), "doctor --fail-on advice").code, Some(1));
    assert_eq!(ibmcast(lab.host(1), "doctor lo").code, Some(2));
    let figures = &json(&ibmcast(lab.host(1), "doctor ib1 --json"))["interfaces"][0];
    let receivers = lab
        .sa
        .memberships(1)
        .iter()
        .filter(|record| record.join_state & join_state::FULL != 0)
        .count();
    assert_eq!(figures["receivers"], receivers);
    assert_eq!(figures["senders"], lab.sa.memberships(1).len() - receivers);
    assert_eq!(figures["mlids_in_use"], lab.sa.mlids().len());
    assert_eq!(figures["mlid_capacity"], Fabric::MLIDS);
    assert_eq!(lab.sm.log(), sm_log);
    let requests = lab.wire().since(start).of(1).requests();
    assert!(
        requests.iter().all(|request| matches!(request.method, Method::Get | Method::GetTable)),
        "{requests:?}"
    );
}

#[test]
#[ignore = "needs the lab: make test"]
fn without_root_the_daemon_asks_and_cannot_be_made_to_flood() {
    let lab = Lab::builder().hosts(2).start();
    let mut agent = lab.host(1).agent(CREATE);
    // The daemon's first audit is a table query too.
    sleep(secs(3));
    assert_eq!(agent.cli_as(uid::ALICE, &["doctor"]).stdout, succeed(&agent, &["doctor"]));
    let start = now();
    for _ in 0..3 {
        assert!(agent.cli_as(uid::ALICE, &["doctor", "ib1"]).success());
    }
    assert_eq!(lab.wire().since(start).of(1).messages(Method::GetTable).len(), 0);

    lab.sm.stop();
    sleep(secs(30));
    let output = agent.cli_as(uid::ALICE, &["doctor"]);
    assert!(output.code == Some(1) && output.stdout.contains("[sa-silent]"), "{output:?}");
    lab.sm.resume();

    agent.terminate();
    let output = agent.cli_as(uid::ALICE, &["doctor"]);
    assert!(output.code == Some(3) && output.stdout.contains("[not-root]"), "{output:?}");
}

#[test]
#[ignore = "needs the lab: make test"]
fn the_link_and_the_sm_are_told_apart() {
    let lab = Lab::builder().hosts(2).without_sm().start();
    let doctor = Doctor::on(lab.host(1));
    doctor.finds("outage", "no-sm");
    lab.sm.start();
    doctor.sees_vanish("no-sm");

    lab.sm.stop();
    let start = now();
    doctor.finds("outage", "sa-silent");
    println!("with a silent SA doctor took {:?}", now() - start);
    assert!(now() - start < secs(10));
    lab.sm.restart();
    doctor.sees_vanish("sa-silent");

    lab.fabric.unplug(1);
    doctor.finds("outage", "link-down");
    lab.fabric.plug(1);
    doctor.sees_vanish("link-down");

    lab.fabric.refuse_sendonly_full(true);
    doctor.finds("warning", "no-sendonly-joins");
    lab.fabric.refuse_sendonly_full(false);
    doctor.sees_vanish("no-sendonly-joins");

    lab.host(1).link_down();
    sleep(secs(1));
    lab.sa.join(1, mgid(GROUP), join_state::FULL, mask::KERNEL);
    lab.fabric.cap_groups_per_port(Some(1));
    lab.host(1).link_up();
    let finding = doctor.finds("outage", "no-carrier");
    lab.fabric.cap_groups_per_port(None);
    doctor.cures(&finding, "ip link");

    lab.fabric.ignore_table_queries(true);
    doctor.sees_vanish("sa-silent");
    lab.sa.leave(1, mgid("224.0.0.1"), join_state::FULL);
    doctor.cures(&doctor.finds("outage", "membership-lost"), "ip link");
}

#[test]
#[ignore = "needs the lab: make test"]
fn missing_software_is_named() {
    let lab = Lab::builder().hosts(2).without_adapters().start();
    let (host, doctor) = (lab.host(1), Doctor::on(lab.host(1)));
    doctor.finds("outage", "no-infiniband");
    lab.add_adapters();
    lab.sm.start();
    doctor.sees_vanish("no-infiniband");

    host.run("chmod 600 /dev/infiniband/uverbs1");
    doctor.cures(&doctor.finds("warning", "device-permissions"), "chmod");
    let library = host.run("find /usr/lib /lib -name libibumad.so.3");
    for (files, severity, code) in [
        ("/dev/infiniband/uverbs1", "outage", "device-missing"),
        ("/etc/libibverbs.d/rxe.driver", "outage", "provider-missing"),
        (&library.replace('\n', " "), "warning", "library-missing"),
    ] {
        // The files come back before anything can fail, since later scenarios need them.
        let each =
            |action| format!("for file in {files}; do away=${{file%/*}}/../away; {action}; done");
        let (hide, restore) = (each("mv $file $away"), each("mv $away $file"));
        let output = host.try_run(&format!("{hide}; ibmcast doctor; {restore}"));
        assert!(output.stdout.starts_with(severity) && output.stdout.contains(code), "{output:?}");
        doctor.sees_vanish(code);
    }

    lab.sm.kill();
    host.run("rmmod ib_umad");
    let output = ibmcast(host, "doctor --json");
    host.run(&pasted(
        &with_code(&json(&output)["findings"], "module-missing").unwrap(),
        "modprobe ib_umad",
    ));
    lab.sm.start();
    doctor.sees_vanish("module-missing");

    host.run("rmmod ib_ipoib");
    host.run(&pasted(&doctor.finds("outage", "module-missing"), "modprobe ib_ipoib"));
    doctor.finds("outage", "no-interface");
    host.take_interface("ib1");
    doctor.cures(&doctor.finds("outage", "interface-down"), "ip link");
}

/// The kernel shows a port's counters in the first network namespace only.
#[test]
#[ignore = "needs the lab: make test"]
fn port_errors_are_a_warning_until_they_are_cleared() {
    let lab = Lab::builder().hosts(1).spare_adapters(1).start();
    let run = |line| Output::of(Command::new("sh").args(["-c", line]));
    assert!(run("/bin/ip link set ib1 up && sleep 3").success());

    lab.fabric.count_symbol_errors(4711);
    let output = run("ibmcast doctor --fail-on warning");
    assert!(output.code == Some(1) && output.stdout.contains("symbol_error 4711"), "{output:?}");

    lab.fabric.count_symbol_errors(0);
    let output = run("ibmcast doctor --fail-on warning");
    assert!(output.success() && output.stdout.contains("no errors"), "{output:?}");
}
