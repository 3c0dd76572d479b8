//! `doctor` as a health check, and what it tells users without root.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use ibmcast_lab::*;

use crate::doctor_support::*;
use crate::support::*;

const MANUAL: &str = include_str!("../../docs/troubleshooting.md");

/// The manual's line that starts so.
fn from_manual(start: &str) -> &'static str {
    MANUAL.lines().find(|line| line.starts_with(start)).expect("the manual has the line")
}

/// Runs the manual's two health checks, and returns the reason for which they drain the node.
#[track_caller]
fn drain_reason(lab: &Lab) -> Option<String> {
    let stand_ins = "export IBMCAST_SOCKET=/run/lab/h1/control.sock SLURMD_NODENAME=h1
        scontrol() { echo \"$@\"; }";
    let start = now();
    let slurm = lab.host(1).run(&format!("{stand_ins}\n{}", from_manual("found=$(ibmcast")));
    let mut asked = lab.wire().since(start).of(1).requests();
    asked.retain(|request| matches!(request.method, Method::Get | Method::GetTable));
    assert!(
        asked.len() <= 3 && asked.iter().all(|request| request.method == Method::Get),
        "{asked:?}"
    );

    let (_, command) = from_manual("* || check_cmd_status").split_once("-r 0 ").unwrap();
    let passes_nhc = lab.host(1).try_run(&format!("{stand_ins}\n{command}")).success();
    assert_eq!(passes_nhc, slurm.is_empty(), "{slurm}");
    slurm.strip_prefix("update NodeName=h1 State=DRAIN Reason=").map(str::to_owned)
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_node_is_drained_for_its_own_faults_and_not_for_the_fabrics() {
    let lab = Lab::builder().hosts(3).start();
    let drained_for = |code: &str| drain_reason(&lab).is_some_and(|reason| reason.contains(code));
    let spared = |fault: &str| {
        assert_eq!(drain_reason(&lab), None, "{fault}");
        assert!(ibmcast(lab.host(1), "doctor --local --fail-on warning").success(), "{fault}");
        assert_eq!(ibmcast(lab.host(1), "doctor").code, Some(1), "{fault}");
    };
    assert_eq!(drain_reason(&lab), None);
    println!("{}", ibmcast(lab.host(1), "doctor --local").stdout);

    lab.host(2).send("239.5.0.0").gap(millis(1)).spray(1030);
    spared("no MLID is left");
    assert!(ibmcast(lab.host(1), "doctor --ignore port-errors,mlids-exhausted").success());
    assert_eq!(ibmcast(lab.host(1), "doctor --ignore mlids-exhaustd").code, Some(2));
    lab.sm.stop();
    spared("the SM is frozen");
    lab.sm.kill();
    spared("the SM is dead");
    lab.fabric.unplug(1);
    assert!(drained_for("link-down"));
    lab.fabric.plug(1);
    spared("no SM activates the port");
    lab.sm.write_partitions("Default=0x7fff : ALL=full ;");
    lab.sm.start();
    sleep(secs(5));
    spared("there is no broadcast group");

    restart_with(&lab, "Default=0x7fff, ipoib : ALL=full ;");
    lab.fabric.slow_link(1, true);
    assert!(drained_for("link-too-slow"));
    lab.fabric.slow_link(1, false);
    lab.wait_for_hosts();
    let mut agent = lab.host(1).agent("");
    assert_eq!(drain_reason(&lab), None);
    agent.signal(Signal::SIGSTOP);
    assert!(drained_for("daemon-hung"));
    agent.signal(Signal::SIGCONT);
    agent.terminate();
    assert_eq!(drain_reason(&lab), None);
    lab.host(1).run(ENABLE_UNIT[0]);
    let stopped = drained_for("daemon-stopped");
    lab.host(1).run(ENABLE_UNIT[1]);
    assert!(stopped);
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_dead_sm_is_named_and_nothing_else_is_blamed_or_passed() {
    let lab = Lab::builder().hosts(2).start();
    lab.sm.kill();

    let answer = lab.sa.request(1, Method::Get, mask::MGID, Record::new(mgid(GROUP), 1, 0));
    assert_eq!(answer.map(|answer| answer.status), Some(0x000c), "the SM's host answers");
    for host in [0, 1] {
        let output = ibmcast(lab.host(host), "doctor --json");
        let report = json(&output);
        let names = |list: &str, key: &str| {
            items(&report[list]).iter().map(|each| each[key].clone()).collect::<Vec<_>>()
        };
        assert_eq!((output.code, names("findings", "code")), (Some(1), vec!["no-sm".into()]));
        assert_eq!(names("passed", "check"), ["software", "port"]);
    }
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_user_learns_nothing_of_other_jobs_or_of_the_settings_files() {
    let lab = Lab::builder().hosts(2).start();
    let agent = lab.host(1).agent("");
    let rdma = Record {
        qkey: 0x5ec2e7,
        ..Record::new("ff12:1234:ffff::77".parse().unwrap(), 1, join_state::FULL)
    };
    for record in [rdma, Record::new(mgid("239.0.0.119"), 1, join_state::FULL)] {
        assert_eq!(
            lab.sa.request(1, Method::Set, mask::KERNEL, record).unwrap().status,
            status::OK
        );
    }
    agent.write_settings("password = 1");
    fs::set_permissions(
        lab.host(1).directory().join("ibmcast.toml"),
        Permissions::from_mode(0o600),
    )
    .unwrap();
    assert_eq!(agent.cli(&["reload"]).code, Some(2));
    let secrets = ["ff12:1234:ffff::77", "0x5ec2e7", "f00:77", "password"];

    let for_root = succeed(&agent, &["doctor", "--json"]);
    let shown = ["settings-invalid", "reload-failed", "IP, the driver and the SA agree"];
    assert!(secrets.iter().chain(&shown).all(|text| for_root.contains(text)), "{for_root}");
    for command in [&["doctor", "--json"][..], &["status"], &["metrics"]] {
        let output = agent.cli_as(uid::ALICE, command);
        assert!(output.success() && output.stdout.contains("reload-failed"), "{output:?}");
        assert!(!secrets.iter().any(|secret| format!("{output:?}").contains(secret)), "{output:?}");
    }
    let suggested = agent.cli_as(uid::ALICE, &["partitions", "suggest", "/dev/null"]);
    assert!(suggested.success() && !suggested.stdout.contains(":77"), "{suggested:?}");

    reload(&agent, "");
    assert!(!succeed(&agent, &["metrics"]).contains("reload-failed"));
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_section_or_a_pin_that_matches_no_interface_is_shown() {
    let lab = Lab::builder().hosts(2).start();
    let agent = lab.host(1).agent("[interface.ib1]\nmlid_reserve = \"40%\"");
    succeed(&agent, &["pin", "add", "ib1", GROUP, "--tag", "7"]);
    let shows = |code: &str| {
        [["status"], ["metrics"], ["doctor"]]
            .map(|command| succeed(&agent, &command).contains(code))
    };
    assert_eq!(shows("-without-interface"), [false; 3]);
    let listed = agent.cli_as(uid::ALICE, &["pin", "list", "--json"]);
    assert!(json(&listed)[0]["group"] == GROUP && json(&listed)[0]["tag"].is_null(), "{listed:?}");
    assert_eq!(
        items(&json(&agent.cli(&["status", GROUP, "--json"]))["interfaces"][0]["groups"]).len(),
        1
    );

    lab.host(1).ip("link add link ib1 name child1 type ipoib");
    succeed(&agent, &["pin", "add", "child1", GROUP, "--tag", "7"]);
    lab.host(1).ip("link delete child1");
    lab.host(1).run("ip link set ib1 down && ip link set ib1 name ibp1 && ip link set ibp1 up");
    sleep(secs(3));
    assert_eq!(
        [shows("section-without-interface"), shows("pin-without-interface")],
        [[true; 3]; 2]
    );
    assert!(agent.cli(&["wait", "--timeout", "0s"]).stderr.contains("child1: has pins"));

    reload(&agent, "[interface.ibp1]\nmlid_reserve = \"40%\"");
    succeed(&agent, &["pin", "remove", "--tag", "7"]);
    succeed(&agent, &["pin", "add", "ibp1", GROUP, "--tag", "7"]);
    assert_eq!(shows("-without-interface"), [false; 3]);
    await_state(&lab, 1, mgid(GROUP), join_state::SENDONLY_FULL, secs(5));
}

#[test]
#[ignore = "needs the lab: make test"]
fn the_daemon_names_a_dead_sm_and_blames_neither_mlids_nor_partitions() {
    let lab = Lab::builder().hosts(3).start();
    let running = lab.host(1).agent("");
    lab.sm.kill();
    succeed(&running, &["pin", "add", "ib1", GROUP]);
    let late = lab.host(2).agent_with(&pin("ib2", NTP, "sendonly")).spawn();
    sleep(secs(30));

    for agent in [&running, &late] {
        let waited = agent.cli(&["wait", "--timeout", "0s"]);
        assert!(
            waited.code == Some(1) && waited.stderr.contains("no subnet manager runs"),
            "{waited:?}"
        );
        let (status, metrics) = (succeed(agent, &["status"]), succeed(agent, &["metrics"]));
        let for_a_user = agent.cli_as(uid::ALICE, &["doctor"]).stdout;
        assert!(metrics.contains(r#"code="no-sm",severity="outage"} 1"#), "{metrics}");
        assert!(
            status.contains("no-sm:") && for_a_user.contains("[no-sm]"),
            "{status}{for_a_user}"
        );
        // Only the first join looks refused, before a question has shown who answers.
        let results = &agent.status()["ports"][0]["results"];
        assert!(results["refused"].as_u64() <= Some(1) && results["unanswered"] != 0, "{results}");
        let said = [status, waited.stderr, for_a_user, agent.log()].concat();
        let wrong = ["lack of MLIDs", "partitions.conf", "answers again"];
        assert!(!wrong.iter().any(|text| said.contains(text)), "{said}");
    }

    lab.sm.start();
    for agent in [&running, &late] {
        agent.wait_until_ready();
        assert!(!succeed(agent, &["metrics"]).contains("no-sm"));
    }
}
