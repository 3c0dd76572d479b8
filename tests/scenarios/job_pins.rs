//! The manual's prolog and epilog, which must not fail on a healthy node.

use std::process::Command;

use ibmcast_lab::join_state::{FULL, SENDONLY_FULL};
use ibmcast_lab::*;

use crate::doctor_support::json;
use crate::support::*;

const OTHER: &str = "239.1.2.4";

/// Runs the line of the manual that follows this comment, for job 7 on host 1.
fn script(lab: &Lab, agent: &Agent, comment: &str) -> Output {
    let manual = include_str!("../../docs/commands.md");
    let line = manual.lines().skip_while(|line| !line.starts_with(comment)).nth(1).unwrap();
    let environment = format!("export SLURM_JOB_ID=7 IBMCAST_SOCKET={}", agent.socket().display());
    lab.host(1).try_run(&format!("{environment}\n{}", line.replace("ib0", "ib1")))
}

fn states(lab: &Lab) -> [u8; 2] {
    [GROUP, OTHER].map(|group| lab.sa.join_state(1, mgid(group)))
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_prolog_waits_for_its_own_pins_and_no_others() {
    let lab = Lab::builder().hosts(2).start();
    let agent = lab.host(1).agent("");
    lab.host(1).ip("link add link ib1 name down1 type ipoib");
    succeed(&agent, &["pin", "add", "down1", NTP]);
    lab.fabric.delay_sa(millis(300));

    let prolog = script(&lab, &agent, "# Prolog");

    assert!(prolog.success() && prolog.stderr.is_empty(), "{prolog:?}");
    assert_eq!(states(&lab), [SENDONLY_FULL; 2]);
    let whole_node = agent.cli(&["wait", "--timeout", "0s", "--json"]);
    assert!(whole_node.code == Some(1) && items(&json(&whole_node)["waiting_for"]).len() == 1);
    succeed(&agent, &["pin", "add", "ib1", GROUP, "--full", "--wait"]);
    assert_eq!(states(&lab)[0] & FULL, FULL);
    let never = agent.cli(&["pin", "add", "down1", GROUP, "--wait", "--timeout", "1s"]);
    assert!(never.code == Some(1) && never.stderr.contains("the interface is down"), "{never:?}");

    let before = succeed(&agent, &["pin", "list"]).lines().count();
    assert_eq!(agent.cli(&["pin", "add", "ib1", "239.9.9.9", "ff12:401b:8005::1"]).code, Some(2));
    let many: Vec<_> =
        (0..400).map(|number| format!("239.30.{}.{}", number / 200, number % 200)).collect();
    let many: Vec<_> =
        ["pin", "add", "down1"].into_iter().chain(many.iter().map(String::as_str)).collect();
    succeed(&agent, &many);
    assert_eq!(succeed(&agent, &["pin", "list"]).lines().count(), before + 400);
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_prolog_fails_only_for_a_fault_of_its_node() {
    let lab = Lab::builder().hosts(2).start();
    let mut agent = lab.host(1).agent("mode = \"observe\"");
    let observing = script(&lab, &agent, "# Prolog");
    assert!(
        observing.success() && observing.stderr.contains("mode observe, which holds no pins"),
        "{observing:?}"
    );
    assert!(script(&lab, &agent, "# Epilog").success());

    agent.terminate();
    let mut prolog = Process::spawn(&mut agent.command(&["pin", "add", "ib1", NTP, "--wait"]));
    sleep(secs(2));
    let agent = lab.host(1).agent("");
    assert!(prolog.wait(secs(5)).success() && lab.sa.join_state(1, mgid(NTP)) == SENDONLY_FULL);

    lab.sm.kill();
    let no_sm = script(&lab, &agent, "# Prolog");
    assert!(no_sm.success() && no_sm.stderr.contains("no subnet manager"), "{no_sm:?}");
    lab.fabric.unplug(1);
    assert_eq!(script(&lab, &agent, "# Prolog").code, Some(1));
}

#[test]
#[ignore = "needs the lab: make test"]
fn an_epilog_needs_no_daemon_and_its_pins_do_not_come_back() {
    let lab = Lab::builder().hosts(2).start();
    let mut agent = lab.host(1).agent("");
    assert!(script(&lab, &agent, "# Epilog").success());
    for tag in ["1", "2", "3", "4"] {
        succeed(&agent, &["pin", "add", "ib1", &format!("239.5.0.{tag}"), "--tag", tag]);
    }

    // A daemon that hangs, and then goes on or is killed.
    for ending in [Signal::SIGCONT, Signal::SIGKILL] {
        assert!(script(&lab, &agent, "# Prolog").success());
        agent.signal(Signal::SIGSTOP);
        assert!(script(&lab, &agent, "# Epilog").success());
        agent.signal(ending);
        sleep(secs(1));
        assert_eq!(states(&lab), [0; 2]);
    }
    agent.kill();
    let epilogs = ["1", "2", "3"]
        .map(|tag| Process::spawn(&mut agent.command(&["pin", "remove", "--tag", tag])));
    assert!(epilogs.into_iter().all(|mut epilog| epilog.wait(secs(5)).success()));
    assert_eq!(agent.cli_as(uid::ALICE, &["pin", "remove", "--tag", "4"]).code, Some(2));

    let agent = lab.host(1).agent("");
    let left = json(&agent.cli(&["pin", "list", "--json"]));
    assert!(items(&left).len() == 1 && left[0]["tag"] == "4", "{left}");
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_pin_ends_on_time_across_a_restart_and_a_step_of_the_clock() {
    let lab = Lab::builder().hosts(2).start();
    let mut agent = lab.host(1).agent("");
    let step_clock = |seconds: i32| {
        let line = format!("date -s @$(($(date +%s) + {seconds}))");
        assert!(Output::of(Command::new("sh").args(["-c", &line])).success());
    };
    succeed(&agent, &["pin", "add", "ib1", GROUP, OTHER, "--for", "60s", "--wait"]);
    succeed(&agent, &["pin", "add", "ib1", NTP, "--for", "10s", "--wait"]);
    let end = now() + secs(60);
    succeed(&agent, &["pin", "add", "ib1", OTHER]);

    agent.terminate();
    step_clock(86_400);
    sleep(secs(20));
    let agent = lab.host(1).agent("");
    step_clock(-86_400);

    let listed = json(&agent.cli(&["pin", "list", "--json"]));
    assert!(items(&listed).len() == 2 && listed[1]["seconds_left"].is_null(), "{listed}");
    assert!((35..40).contains(&listed[0]["seconds_left"].as_u64().unwrap()), "{listed}");
    sleep(end - secs(2) - now());
    assert_eq!((states(&lab), lab.sa.group(mgid(NTP))), ([SENDONLY_FULL; 2], None));
    sleep(secs(3));
    assert_eq!(states(&lab), [0, SENDONLY_FULL]);
}

#[test]
#[ignore = "needs the lab: make test"]
fn pins_follow_an_interface_that_is_renamed_with_or_without_a_daemon() {
    let lab = Lab::builder().hosts(2).start();
    let mut agent = lab.host(1).agent("");
    let rename = |old, new| {
        lab.host(1).run(&format!("ip link set {old} down && ip link set {old} name {new} up"))
    };
    let assert_held_on = |agent: &Agent, name| {
        agent.wait_until_ready();
        let listed = json(&agent.cli(&["pin", "list", "--json"]));
        assert!(listed[0]["interface"] == name && listed[0]["seconds_left"].is_u64(), "{listed}");
        assert_eq!(states(&lab), [SENDONLY_FULL; 2]);
    };
    assert!(script(&lab, &agent, "# Prolog").success());

    rename("ib1", "ibp1");
    assert_held_on(&agent, "ibp1");
    agent.kill();
    rename("ibp1", "data1");
    let agent = lab.host(1).agent("");
    assert_held_on(&agent, "data1");

    assert!(script(&lab, &agent, "# Epilog").success());
    eventually(secs(2), "the groups are left", || states(&lab) == [0; 2]);
}
