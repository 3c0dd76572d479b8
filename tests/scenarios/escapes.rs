//! Memberships that pass no gate: those of pods and of RDMA programs.

use ibmcast_lab::join_state::FULL;
use ibmcast_lab::*;
use serde_json::Value;

use crate::doctor_support::json;
use crate::support::*;

/// The driver's memberships from before the daemon's start have ended by then.
const SETTLED: std::time::Duration = secs(110);

/// Turns host 3 into a pod of host 1, with a child of its interface and no other.
fn pod(lab: &Lab) -> Host {
    let pod = lab.host(3);
    pod.ip("link set ib3 netns 1");
    lab.host(1).ip(&format!("link add link ib1 name net1 netns {} type ipoib", pod.namespace()));
    pod.add_addresses("net1", 0);
    pod.ip("link set net1 up");
    pod.wait_for_carrier("net1");
    pod
}

fn finding(agent: &Agent) -> Value {
    let report = json(&agent.cli(&["doctor", "--json"]));
    let found = items(&report["findings"]).iter().find(|it| it["code"] == "unaccounted-groups");
    found.cloned().unwrap_or_default()
}

fn unaccounted(agent: &Agent) -> Value {
    agent.status()["ports"][0]["unaccounted_groups"].clone()
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_pods_groups_are_shown_and_the_hosts_own_are_not() {
    let lab = Lab::start();
    lab.host(1).send("239.40.0.0").spray(20);
    let agent = lab.host(1).agent(&pin("ib1", "ff12:1234::7", "full"));
    let _own = (lab.host(1).listen(GROUP), lab.host(1).send(NTP).flow(secs(1)));
    for pause in [secs(3), SETTLED] {
        sleep(pause);
        lab.host(1).send("239.41.0.0").spray(20);
        assert_eq!((finding(&agent), unaccounted(&agent)), (Value::Null, 0.into()));
    }

    pod(&lab).send("239.50.0.0").on("net1").gap(millis(1)).spray(150);

    let found = finding(&agent);
    assert!(found["severity"] == "warning" && found["place"] == "simib1/1", "{found}");
    // With the solicited-node groups of the pod's two addresses.
    let count = unaccounted(&agent).as_u64().unwrap();
    assert!((150..=155).contains(&count), "{count}");
    let metrics = succeed(&agent, &["metrics"]);
    assert!(
        metrics.contains(&format!("ibmcast_unaccounted_groups{{port=\"simib1/1\"}} {count}\n"))
    );
    assert!(succeed(&agent, &["status"]).contains(&mgid("239.50.0.0").to_string()));
    logged(&agent, "unaccounted-groups");
    assert!(agent.cli(&["doctor", "--local", "--fail-on", "warning"]).success());
}

#[test]
#[ignore = "needs the lab: make test"]
fn an_rdma_programs_group_is_shown_from_one_audit_to_the_next() {
    let lab = Lab::builder().hosts(2).start();
    let agent = lab.host(1).agent("audit_interval = \"30s\"");
    let group: Gid = "ff12:a01c:ffff::77".parse().unwrap();

    assert_eq!(lab.sa.join(1, group, FULL, mask::KERNEL), status::OK);
    sleep(secs(30));

    let port = &agent.status()["ports"][0];
    assert!(
        port["unaccounted"][0] == group.to_string() && port["problems"][0]["severity"] == "advice",
        "{port}"
    );
    for command in ["status", "doctor"] {
        let public = agent.cli_as(uid::ALICE, &[command]).stdout;
        assert!(public.contains("unaccounted-groups") && !public.contains("a01c"), "{public}");
    }
    lab.sa.leave(1, group, FULL);
    sleep(secs(30));
    assert_eq!(unaccounted(&agent), 0);
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_daemon_in_the_pods_namespace_enforces_there() {
    let lab = Lab::start();
    let host_agent = lab.host(1).agent(JOIN_EXISTING);
    let pod = pod(&lab);
    let manual = include_str!("../../docs/deploying.md");
    let line = manual.lines().find(|line| line.starts_with("ip netns exec")).unwrap();
    let line = line
        .replace("$POD", &pod.namespace())
        .replace("/run/ibmcast", pod.directory().to_str().unwrap());

    let _daemon =
        Process::spawn(std::process::Command::new("/bin/ip").args(line.split(' ').skip(1)));

    pod.run(&format!(
        "ibmcast --socket {}/{}.sock wait",
        pod.directory().display(),
        pod.namespace()
    ));
    let receiver = lab.host(2).listen(GROUP);
    lab.fabric.delay_sa(millis(50));
    pod.send("239.50.0.0").on("net1").spray(50);
    pod.send(GROUP).on("net1").burst(500);
    assert_whole(&receiver, 500);
    assert!(!lab.sa.groups().keys().any(|group| group.segments()[6] == 0x0f32));
    assert_in_force(&lab, 1);
    assert_eq!(items(&host_agent.status()["interfaces"]).len(), 1);
}
