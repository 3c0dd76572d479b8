//! The daemon does no harm by being there: to other traffic, to the network's set-up, or to a stop.

use std::io::{ErrorKind, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use ibmcast_lab::*;

use crate::support::*;

/// Unicast from host 1 to host 2, behind a shaper. Datagrams always wait there, so any stop of the
/// interface loses some, however short it is.
struct Unicast {
    receiver: Receiver,
    flow: Flow,
}

impl Unicast {
    fn start(lab: &Lab) -> Self {
        let address = lab.host(2).ipv4().to_string();
        let receiver = lab.host(2).listen_to_many(&address, 0);
        assert!(lab.host(1).ping(&address));
        lab.host(1).shape("2mbit");
        let flow = lab.host(1).send(&address).size(1400).flow(millis(0));
        Self { receiver, flow }
    }

    #[track_caller]
    fn assert_whole(self) {
        assert_whole(&self.receiver, self.flow.stop().sent);
    }
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_first_start_under_traffic_drops_nothing_and_the_gate_comes_in_a_pause() {
    let lab = Lab::start();
    let unicast = Unicast::start(&lab);

    for mode in ["off", "observe"] {
        let mut agent = lab.host(1).agent_with(&format!("mode = \"{mode}\"")).spawn();
        sleep(secs(1));
        assert!(agent.terminate().success());
    }
    let agent = lab.host(1).agent_with(JOIN_EXISTING).spawn();
    let ready = agent.cli(&["wait", "--timeout", "3s"]).success();

    unicast.assert_whole();
    assert_eq!(ready, has_tcx());
    succeed(&agent, &["wait", "--timeout", "10s"]);
    assert_in_force(&lab, 1);
}

#[test]
#[ignore = "needs the lab: make test"]
fn only_without_tcx_a_gate_waits_and_status_gives_the_command_that_adds_it() {
    let lab = Lab::start();
    let _traffic = lab.host(1).send(GROUP).flow(millis(100));
    let agent = lab.host(1).agent_with(JOIN_EXISTING).spawn();
    sleep(secs(200));

    let status = succeed(&agent, &["status"]);
    let waits = status.contains("no policy, rule or limit is enforced and no pin is held");
    assert_eq!(waits, !has_tcx(), "{status}");
    assert_eq!(agent.log().matches("WARN").count(), usize::from(waits), "{}", agent.log());
    if let Some((_, fix)) = status.split_once("to add it regardless, run `") {
        lab.host(1).run(fix.split('`').next().unwrap());
    }

    succeed(&agent, &["wait", "--timeout", "2s"]);
    assert_in_force(&lab, 1);
}

#[test]
#[ignore = "needs the lab: make test"]
fn restarts_crashes_and_changes_of_mode_drop_nothing() {
    let lab = Lab::start();
    let mut agent = lab.host(1).agent("");
    let unicast = Unicast::start(&lab);

    for mode in ["off", "observe", "enforce"] {
        reload(&agent, &format!("mode = \"{mode}\""));
    }
    assert!(agent.terminate().success());
    lab.host(1).agent("").kill();
    succeed(&agent, &["clean-up"]);

    unicast.assert_whole();
    assert_eq!(lab.host(1).tc("filter show dev ib1 egress"), "");
}

#[test]
#[ignore = "needs the lab: make test"]
fn no_pattern_for_real_interfaces_matches_the_tap() {
    let lab = Lab::start();
    let usual_names = || lab.host(1).run("ls /sys/class/net | grep -e '^[a-z]' -e ib");
    let before = usual_names();

    let _agent = lab.host(1).agent("");

    assert_eq!(usual_names(), before);
    assert!(lab.host(1).ip("link show").contains(TAP));
}

#[test]
#[ignore = "needs the lab: make test"]
fn the_first_releases_tap_keeps_a_daemon_out_until_it_is_gone() {
    let lab = Lab::start();
    lab.host(1).ip("tuntap add ibmcast mode tap");

    let mut refused = lab.host(1).agent_with(JOIN_EXISTING).spawn();
    assert_eq!(refused.wait(secs(5)).code(), Some(1));
    logged(&refused, "another ibmcast daemon is running");

    lab.host(1).ip("link delete ibmcast");
    let _agent = lab.host(1).agent(JOIN_EXISTING);
    assert_in_force(&lab, 1);
}

/// An agent whose log is full from the start, and the end of that log that nobody reads.
fn agent_with_blocked_log(lab: &Lab, settings: &str) -> (Agent, UnixStream) {
    let (mut log, unread) = UnixStream::pair().unwrap();
    log.set_nonblocking(true).unwrap();
    assert_eq!(log.write_all(&vec![0; 16 << 20]).unwrap_err().kind(), ErrorKind::WouldBlock);
    log.set_nonblocking(false).unwrap();
    (lab.host(1).agent_with(settings).log_to(OwnedFd::from(log)).start(), unread)
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_blocked_log_prevents_neither_work_nor_a_stop() {
    let lab = Lab::start();
    let (mut agent, _unread) = agent_with_blocked_log(&lab, JOIN_EXISTING);
    assert_in_force(&lab, 1);

    agent.signal(Signal::SIGTERM);

    assert!(agent.wait(secs(5)).success());
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_second_signal_ends_it_at_once_whether_it_waits_for_the_log_or_the_sa() {
    let lab = Lab::start();
    let pins: String =
        (1..=200).map(|last| pin("ib1", &format!("239.6.0.{last}"), "sendonly")).collect();
    for (settings, signal) in [("", Signal::SIGTERM), (&pins, Signal::SIGINT)] {
        let (mut agent, _unread) = agent_with_blocked_log(&lab, settings);
        agent.signal(Signal::SIGTERM);
        sleep(millis(300));
        assert_eq!(agent.exit_status(), None);

        agent.signal(signal);

        agent.wait(millis(300));
    }
}

#[test]
#[ignore = "needs the lab: make test"]
fn an_idle_daemon_takes_less_than_ten_mebibytes() {
    let lab = Lab::start();
    let pins: String =
        (1..=100).map(|last| pin("ib1", &format!("239.6.0.{last}"), "sendonly")).collect();
    let agent = lab.host(1).agent(&pins);
    lab.host(1).send(GROUP).spray(10);
    agent.status();
    sleep(secs(120));

    println!("{} KiB resident", agent.resident_bytes() >> 10);
    assert!(agent.resident_bytes() < 10 << 20);
}
