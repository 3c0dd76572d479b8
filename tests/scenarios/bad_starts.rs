//! Whatever is missing or wrong at start is named.

use ibmcast_lab::*;

use crate::support::*;

#[track_caller]
fn assert_refused(mut agent: Agent, code: i32, causes: &[&str]) {
    assert_eq!(agent.wait(secs(5)).code(), Some(code));
    let log = agent.log();
    assert!(causes.iter().all(|cause| log.contains(cause)), "{log}");
}

#[test]
#[ignore = "needs the lab: make test"]
fn bad_settings_and_missing_privileges_or_services_stop_the_daemon() {
    let lab = Lab::start();
    let host = lab.host(1);

    let misspelt = host.agent_with("\ncreate_sendonly_mcast_group = 0").spawn();
    assert_refused(misspelt, 2, &["ibmcast.toml:2", "create_sendonly_mcast_groups"]);
    assert_refused(host.agent_with("\n\nsl = 16").spawn(), 2, &["ibmcast.toml:3", "15"]);
    assert_refused(host.agent_with("").uid(uid::ALICE).spawn(), 1, &["run ibmcast as root"]);

    // Not 2, after which the unit would never try again.
    assert_refused(
        host.agent_with("").args(&["--journal"]).spawn(),
        1,
        &["cannot reach the journal"],
    );

    host.run("mv /dev/net/tun /dev/net/away");
    let mut without_tun = host.agent_with("").spawn();
    without_tun.wait(secs(5));
    host.run("mv /dev/net/away /dev/net/tun");
    assert_refused(without_tun, 1, &["/dev/net/tun", "modprobe tun"]);
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_missing_module_or_device_file_is_named_and_waited_for() {
    let lab = Lab::start();
    let host = lab.host(1);
    let receiver = lab.host(2).listen(GROUP);
    let hide = |file: &str| (format!("mv {file} /dev/away"), format!("mv /dev/away {file}"));
    let cases = [
        (("rmmod rdma_ucm".into(), "modprobe rdma_ucm".into()), "run `modprobe rdma_ucm`"),
        (hide("/dev/infiniband/rdma_cm"), "cannot open /dev/infiniband/rdma_cm"),
        (hide("/dev/infiniband/umad1"), "cannot open /dev/infiniband/umad1"),
        (hide("/dev/infiniband/uverbs1"), "cannot open /dev/infiniband/uverbs1"),
    ];
    for ((remove, restore), cause) in cases {
        host.run(&remove);
        let agent = host.agent_with(CREATE).spawn();
        let waited = agent.cli(&["wait", "--timeout", "2s"]);
        let status = agent.cli(&["status"]);
        host.send(GROUP).gap(millis(5)).burst(10);
        host.run(&restore);

        assert!(waited.code == Some(1) && waited.stderr.contains(cause), "{waited:?}");
        assert!(status.stdout.contains(cause), "{status:?}");
        logged(&agent, cause);
        assert_whole(&receiver, 10);
        agent.wait_until_ready();
    }
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_second_daemon_is_refused_and_the_first_carries_on() {
    let lab = Lab::start();
    let _first = lab.host(1).agent(JOIN_EXISTING);

    let second = lab.host(1).agent_with(CREATE).socket("other.sock").spawn();

    assert_refused(second, 1, &["another ibmcast daemon is running"]);
    lab.host(1).send(GROUP).burst(1);
    sleep(secs(1));
    assert_eq!(lab.sa.group(mgid(GROUP)), None);
}
