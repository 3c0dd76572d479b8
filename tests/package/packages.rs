//! A package's whole life on a running node.

use ibmcast_lab::join_state::SENDONLY_FULL;
use ibmcast_lab::*;
use serde_json::Value;

use crate::node::*;
use crate::support::*;

const PINNED: &str = "239.7.7.7";

#[test]
#[ignore = "needs the lab: make test-package"]
fn the_deb_from_install_to_removal() {
    from_install_to_removal(&DPKG);
}

#[test]
#[ignore = "needs the lab: make test-package"]
fn the_rpm_from_install_to_removal() {
    from_install_to_removal(&RPM);
}

fn from_install_to_removal(manager: &'static Manager) {
    let node = Node::new(manager);
    let untouched = node.traces();
    assert_eq!(property("ibmcast", "ActiveState"), "inactive");
    assert_eq!(property("ibmcast", "UnitFileState"), "disabled");

    run("systemctl enable --now ibmcast ibmcast-wait");
    assert_eq!(property("ibmcast-metrics", "ActiveState"), "inactive");
    node.assert_holds_a_burst("239.1.0.1");
    ibmcast(&format!("pin add ib1 {PINNED} --tag job"));

    let receiver = node.lab.host(2).listen(GROUP);
    let sender = node.lab.host(1).send(GROUP).uid(uid::ALICE);
    let flow = sender.cgroup("slurm/job_42").flow(millis(2));
    assert_names_the_sender(flow.pid());
    let job = node.lab.host(1).send(NTP).uid(uid::BOB).cgroup("slurm/job_43").receive(1);
    eventually(secs(5), "the sandbox lets the daemon name a receiver", || {
        entry_in(&status(), NTP)["receivers"][0]["pid"] == job.pid()
    });
    assert_reloads();

    for change in [
        "systemctl kill --signal=KILL --kill-whom=main ibmcast",
        &manager.install.replace('#', "2"),
        &manager.downgrade.replace('#', "1"),
    ] {
        let old = daemon_pid();
        run(change);
        await_new_daemon(&old);
        assert!(ibmcast("pin list").contains(PINNED), "{change}");
        await_state(&node.lab, 1, mgid(PINNED), SENDONLY_FULL, secs(1));
        assert_eq!(run(&format!("cat {SETTINGS}")), JOIN_EXISTING.trim());
    }
    let tally = assert_whole(&receiver, flow.stop().sent);
    println!("{} datagrams, none lost", tally.received);
    node.assert_holds_a_burst("239.1.0.2");
    assert_eq!(journal("-u ibmcast -t ibmcast -p warning"), "");
    assert!(!journal("-u ibmcast").contains("may be noticed only"));

    run(manager.remove);
    assert_eq!(node.traces(), untouched);
    await_state(&node.lab, 1, mgid(PINNED), 0, secs(1));
    assert_eq!(run("find /etc /usr /run /var -name '*ibmcast*'"), "");
    assert_eq!(run("systemctl list-units --all -q 'ibmcast*'"), "");
    assert!(!try_run("pidof ibmcast").success());
}

fn assert_names_the_sender(pid: u32) {
    sleep(secs(1));
    let sender = &entry_in(&status(), GROUP)["sender"];
    assert_eq!((&sender["user"], &sender["pid"]), (&"alice".into(), &pid.into()));

    let record = journal(&format!("-n 1 -o json IBMCAST_GROUP={GROUP}"));
    let record: Value = serde_json::from_str(&record).unwrap();
    for (field, value) in [
        ("IBMCAST_PLACE", "ib1"),
        ("IBMCAST_SENDER_UID", "1000"),
        ("IBMCAST_SENDER_PID", &pid.to_string()),
        ("IBMCAST_SENDER_PROCESS", "lab-send"),
        ("IBMCAST_SENDER_CGROUP", "/slurm/job_42"),
    ] {
        assert_eq!(record[field], value, "{record}");
    }
    assert!(record["IBMCAST_CODE"].is_string(), "{record}");
}

fn assert_reloads() {
    let pid = daemon_pid();
    write_settings(JOIN_EXISTING);
    run("systemctl reload ibmcast");
    assert_eq!(status()["interfaces"][0]["create_sendonly_mcast_groups"], false);
    assert_eq!(daemon_pid(), pid);
}
