//! What the units promise.

use std::fs;
use std::process::Command;

use ibmcast_lab::join_state::SENDONLY_FULL;
use ibmcast_lab::*;

use crate::node::*;
use crate::support::*;

#[test]
#[ignore = "needs the lab: make test-package"]
fn the_daemon_starts_when_udev_finds_an_adapter() {
    let node = Node::without_adapter(&DPKG);
    run("rmmod ib_umad rdma_ucm tun");
    run("systemctl enable ibmcast");
    assert_eq!(daemon_pid(), "0");

    node.plug_in();

    await_new_daemon("0");
    node.assert_holds_a_burst(GROUP);
}

#[test]
#[ignore = "needs the lab: make test-package"]
fn the_units_are_valid_and_doctor_works_inside_the_sandbox() {
    let _node = Node::new(&DPKG);
    let verdict = run("systemd-analyze verify --man=no /usr/lib/systemd/system/ibmcast* 2>&1");
    assert_eq!(verdict, "");
    let exposure = run("systemd-analyze security --offline=true --threshold=30 ibmcast.service");
    println!("{}", exposure.lines().last().unwrap());

    let without_daemon = ibmcast("doctor");
    start_daemon();
    // A user cannot open umad, so the daemon examines the node on their behalf.
    let as_user = run("/bin/setpriv --reuid=1000 /usr/bin/ibmcast doctor");
    assert_eq!(as_user, without_daemon);
}

#[test]
#[ignore = "needs the lab: make test-package"]
fn a_stop_or_a_crash_leaves_nothing_on_the_interface() {
    let node = Node::new(&DPKG);
    let untouched = node.traces();
    start_daemon();
    let attached = node.traces();
    assert_ne!(attached, untouched);
    assert_eq!(try_run("/usr/bin/ibmcast clean-up").code, Some(1));
    assert_eq!(node.traces(), attached);
    ibmcast(&format!("pin add ib1 {GROUP}"));

    run("systemctl stop ibmcast");
    assert_eq!(node.traces(), untouched);

    start_daemon();
    run(&format!("kill -KILL {}", daemon_pid()));
    eventually(secs(1), "the unit waits to restart", || {
        property("ibmcast", "SubState") == "auto-restart"
    });
    // systemd keeps the tap for the next daemon, or until it knows that none will come.
    let traces = node.traces();
    let others: String = traces.split_inclusive('\n').filter(|it| !it.contains(TAP)).collect();
    assert!(traces.contains(TAP));
    assert_eq!(others, untouched);
    await_new_daemon("0");
    assert!(ibmcast("pin list").contains(GROUP));

    run(&format!("kill -KILL {} && sleep 0.5 && systemctl stop ibmcast", daemon_pid()));
    assert_eq!(node.traces(), untouched);

    start_daemon();
    write_settings("no_such_setting = 1");
    run(&format!("kill -KILL {} && sleep 3", daemon_pid()));
    assert_eq!(property("ibmcast", "ActiveState"), "failed");
    assert_eq!(node.traces(), untouched);
}

#[test]
#[ignore = "needs the lab: make test-package"]
fn a_kill_of_the_whole_unit_loses_no_packet() {
    let node = Node::new(&DPKG);
    start_daemon();
    let (pid, host) = (daemon_pid(), node.lab.host(1));
    let (kept, unread) = (node.lab.host(2).listen(GROUP), node.lab.host(2).listen(GROUP_V6));
    node.lab.fabric.delay_sa(millis(250));

    host.send(GROUP).burst(1000);
    sleep(millis(50));
    run(&format!("kill -STOP {pid}"));
    host.send(GROUP_V6).burst(1000);
    run("systemctl kill --signal=KILL ibmcast");
    node.lab.fabric.delay_sa(millis(0));
    assert_eq!([&kept, &unread].map(|it| it.tally().received), [0, 0]);

    await_new_daemon(&pid);
    assert_whole(&kept, 1000);
    assert_whole(&unread, 1000);
    assert_eq!(property("ibmcast", "NFileDescriptorStore"), "2");
}

#[test]
#[ignore = "needs the lab: make test-package"]
fn network_managers_leave_the_tap_alone() {
    let _node = Node::new(&DPKG);
    let greedy = "[Match]\nName=!lo ib1\n[Network]\nAddress=10.9.9.9/24\n";
    fs::create_dir_all("/run/systemd/network").unwrap();
    fs::write("/run/systemd/network/10-greedy.network", greedy).unwrap();
    run("echo systemd-network:x:998:998::/:/sbin/false >>/etc/passwd");
    let _networkd = Process::spawn(&mut Command::new("/lib/systemd/systemd-networkd"));
    let has_address = |name| run(&format!("/bin/ip address show {name}")).contains("inet");

    start_daemon();
    run("/bin/ip link add bait type dummy");
    eventually(secs(10), "networkd configures what it matches", || has_address("bait"));
    let tap_has_address = has_address(TAP);
    run("/bin/ip link delete bait");

    assert!(!tap_has_address);
    assert!(run(&format!("udevadm info /sys/class/net/{TAP}")).contains("NM_UNMANAGED=1"));
}

#[test]
#[ignore = "needs the lab: make test-package"]
fn packets_have_priority_over_jobs_and_the_log_has_not() {
    let _node = Node::new(&DPKG);
    start_daemon();
    let threads = run(&format!("cut -d ' ' -f 2,19,41 /proc/{}/task/*/stat", daemon_pid()));
    // The name, the nice value, and the policy, of which 3 is `batch`.
    assert!(threads.contains("(reporter) 0 3"), "{threads}");
    assert!(threads.contains("(ibmcast) -10 3"), "{threads}");
}

#[test]
#[ignore = "needs the lab: make test-package"]
fn bad_settings_fail_a_reload_and_a_start_without_a_restart_loop() {
    let _node = Node::new(&DPKG);
    start_daemon();
    let pid = daemon_pid();
    write_settings("no_such_setting = 1");

    assert!(!try_run("systemctl reload ibmcast").success());
    assert_eq!(daemon_pid(), pid);

    assert!(!try_run("systemctl restart ibmcast").success());
    sleep(secs(5));
    assert_eq!(property("ibmcast", "ActiveState"), "failed");
    assert_eq!(property("ibmcast", "NRestarts"), "0");
    assert!(journal("-u ibmcast").contains("no_such_setting"));
}

#[test]
#[ignore = "needs the lab: make test-package"]
fn the_watchdog_spares_an_idle_daemon_and_replaces_a_hung_one() {
    let _node = Node::new(&DPKG);
    start_daemon();
    let pid = daemon_pid();
    sleep(secs(600));

    let before = wake_ups(&pid);
    sleep(secs(600));
    let wake_ups = wake_ups(&pid) - before;
    let [resident, private] =
        ["VmRSS", "RssAnon"].map(|field| proc_figure(&format!("/proc/{pid}/status"), field));
    println!(
        "{wake_ups} wake-ups in 10 minutes; {resident} KiB resident, {private} of them private"
    );
    assert_eq!(daemon_pid(), pid);
    assert!(wake_ups <= 40);
    assert!(resident < 10 * 1024);

    run(&format!("kill -STOP {pid}"));
    sleep(secs(900));
    await_new_daemon(&pid);
    assert!(journal("-u ibmcast").contains("Watchdog timeout"));
}

/// Starts a service that is ordered after the wait unit, and gives the time that this took.
fn start_dependent() -> std::time::Duration {
    let unit =
        "[Unit]\nAfter=ibmcast-wait.service\n[Service]\nType=oneshot\nExecStart=/sbin/true\n";
    fs::write("/run/systemd/system/slurmd.service", unit).unwrap();
    run("systemctl daemon-reload && systemctl stop ibmcast ibmcast-wait");
    let started = now();
    run("systemctl start --no-block ibmcast-wait && systemctl start slurmd");
    assert_eq!(property("ibmcast-wait", "ActiveState"), "active");
    now() - started
}

#[test]
#[ignore = "needs the lab: make test-package"]
fn the_wait_unit_waits_for_pins_and_lets_others_start_whatever_goes_wrong() {
    let node = Node::new(&DPKG);
    write_settings(&pin("ib1", NTP, "sendonly"));
    node.lab.fabric.delay_sa(millis(200));
    assert!((millis(200)..secs(10)).contains(&start_dependent()));
    assert_eq!(node.lab.sa.join_state(1, mgid(NTP)), SENDONLY_FULL);

    node.lab.sm.kill();
    assert!((secs(30)..secs(35)).contains(&start_dependent()));

    write_settings("no_such_setting = 1");
    assert!(start_dependent() < secs(35));
}
