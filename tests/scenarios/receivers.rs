//! Who receives, and a job that takes the fabric's table by receiving.

use ibmcast_lab::*;
use serde_json::Value;

use crate::doctor_support::json;
use crate::support::*;

fn groups(status: &Value) -> &[Value] {
    items(&status["interfaces"][0]["groups"])
}

#[test]
#[ignore = "needs the lab: make test"]
fn each_job_that_receives_a_group_is_named_until_it_ends() {
    let lab = Lab::builder().hosts(3).start();
    // Router solicitations would wake the daemon.
    lab.host(1).sysctl("net.ipv6.conf.ib1.accept_ra", "0");
    let receive =
        |host, group, user, job| lab.host(host).send(group).uid(user).cgroup(job).receive(1);
    let early = receive(1, GROUP, uid::ALICE, "slurm/job_1/step_0");
    let agent = lab.host(1).agent("audit_interval = \"off\"");
    let _same = receive(1, GROUP, uid::BOB, "slurm/job_2/step_0");
    let _v6 = receive(1, GROUP_V6, uid::BOB, "slurm/job_2/step_1");
    // Another namespace, whose interface has the same number.
    let index = lab.host(1).run("cat /sys/class/net/ib1/ifindex");
    lab.host(2).ip(&format!("link add twin index {index} up type dummy"));
    let _twin = lab.host(2).send(GROUP).on("twin").uid(uid::CAROL).receive(1);
    let users = |group| -> Vec<Value> {
        items(&entry(&agent, group)["receivers"]).iter().map(|it| it["user"].clone()).collect()
    };

    let line = logged(&agent, "239.1.2.3 is received");
    assert!(line.contains(&format!("by lab-send[{}] (alice, job_1)", early.pid())), "{line}");
    logged(&agent, "(bob, job_2)");
    sleep(secs(3));
    assert_eq!(users(GROUP), ["alice", "bob"]);
    assert_eq!(users(GROUP_V6), ["bob"]);
    let seen_by_bob = entry_in(&json(&agent.cli_as(uid::BOB, &["status", "--json"])), GROUP);
    let cgroups: Vec<_> = items(&seen_by_bob["receivers"]).iter().map(|it| &it["cgroup"]).collect();
    assert_eq!(cgroups, [&Value::Null, &"/slurm/job_2/step_0".into()]);

    drop(early);
    assert_eq!(users(GROUP), ["bob"]);
    // The flow of the IGMP reports ends meanwhile.
    sleep(secs(600));
    let before = wake_ups(agent.pid());
    sleep(secs(100));
    assert_eq!(wake_ups(agent.pid()), before, "an idle daemon woke up");
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_job_is_warned_of_while_most_of_the_table_is_free() {
    let lab = Lab::builder().hosts(2).start();
    let agent = lab.host(1).agent("");
    let _modest = lab.host(1).send("239.20.0.0").uid(uid::BOB).cgroup("job_7").receive(100);
    logged(&agent, "100 groups, from 239.20.0.0 on, are received by");
    assert!(!succeed(&agent, &["metrics"]).contains("ibmcast_problem"));

    let greedy = lab.host(1).send("239.30.0.0").uid(uid::ALICE).cgroup("job_8").receive(120);

    let blame = format!("120 of them by lab-send[{}] (alice, job_8)", greedy.pid());
    for text in [
        logged(&agent, "many-received-groups"),
        succeed(&agent, &["status"]),
        succeed(&agent, &["doctor"]),
    ] {
        assert!(text.contains(&blame), "{text}");
    }
    let public = agent.cli_as(uid::CAROL, &["status"]).stdout;
    assert!(public.contains("120 of them by alice") && !public.contains("job_8"), "{public}");
    let metrics = succeed(&agent, &["metrics"]);
    assert!(metrics.contains(r#"code="many-received-groups",severity="warning"} 1"#), "{metrics}");
    let received = groups(&agent.status())
        .iter()
        .filter(|it| items(&it["roles"]).contains(&"receiver".into()))
        .count();
    assert!(
        metrics.contains(&format!("ibmcast_received_groups{{interface=\"ib1\"}} {received}\n"))
    );
    assert!(
        lab.sa.mlids().len() < 256
            && agent.cli(&["doctor", "--local", "--fail-on", "warning"]).success()
    );
    drop(greedy);
    eventually(secs(5), "the warning ends", || {
        !succeed(&agent, &["status"]).contains("many-received")
    });
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_refused_receiver_is_never_shown_as_a_member() {
    let lab = Lab::builder().hosts(2).mlids(64).start();
    let agent = lab.host(1).agent("");

    let _job = lab.host(1).send("239.30.0.0").uid(uid::ALICE).cgroup("job_8").receive(100);

    let mut status = Value::Null;
    for pause in [100, 400, 1000, 2000, 20_000] {
        sleep(millis(pause));
        status = agent.status();
        let at_sa: Vec<_> =
            lab.sa.memberships(1).iter().map(|it| Value::from(it.mgid.to_string())).collect();
        let members = groups(&status).iter().filter(|it| it["state"] == "member");
        let false_members: Vec<_> = members.filter(|it| !at_sa.contains(&it["mgid"])).collect();
        assert!(false_members.is_empty(), "{false_members:?}");
    }
    let count = |state| {
        groups(&status)
            .iter()
            .filter(|it| it["state"] == state && it["receivers"][0]["user"] == "alice")
            .count()
    };
    assert!(count("member") > 40 && count("failed") > 36, "{status}");
    assert_eq!(count("member") + count("failed"), 100);
    assert_eq!(status["jobs"][0]["failed"], count("failed"));
}

#[test]
#[ignore = "needs the lab: make test"]
fn an_mlid_that_comes_free_makes_one_refused_receiver_a_member_and_no_more() {
    let lab = Lab::builder().hosts(2).mlids(64).start();
    let agent = lab.host(1).agent("");
    let mut others: Vec<_> =
        (1..=10).map(|last| lab.host(0).listen(&format!("239.31.0.{last}"))).collect();
    let _job = lab.host(1).send("239.30.0.0").uid(uid::ALICE).receive(200);
    logged(&agent, "creation-refused");
    eventually(secs(3), "each is judged", || {
        groups(&agent.status()).iter().all(|it| it["state"] != "pending")
    });

    while others.pop().is_some() {
        sleep(secs(2));
        let (status, at_sa) = (agent.status(), lab.sa.memberships(1));
        let is_at_sa = |it: &Value| at_sa.iter().any(|its| it["mgid"] == its.mgid.to_string());
        let members = groups(&status).iter().filter(|it| it["state"] == "member");
        let false_members: Vec<_> = members.filter(|it| !is_at_sa(it)).collect();
        assert!(false_members.is_empty(), "{false_members:?}");
    }
    // Idle holds free MLIDs for five minutes more, and a refused group is asked about that often.
    sleep(secs(800));
    let failed = |it: &&Value| it["state"] == "failed";
    let joined =
        lab.sa.memberships(1).iter().filter(|it| it.join_state == join_state::FULL).count();
    assert_eq!(
        groups(&agent.status())
            .iter()
            .filter(|it| !failed(it) && it["roles"][0] == "receiver")
            .count(),
        joined
    );
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_daemon_that_may_not_look_still_warns_and_says_why_it_names_nobody() {
    let lab = Lab::builder().hosts(2).start();
    let (host, log) = (lab.host(1), lab.host(1).directory().join("log"));
    let run = format!("ibmcast --socket {}/control.sock run", host.directory().display());
    let _daemon =
        host.spawn(&format!("setpriv --bounding-set=-sys_ptrace {run} 2>{}", log.display()));

    let _job = host.send("239.30.0.0").uid(uid::ALICE).receive(130);
    sleep(secs(5));

    let log = std::fs::read_to_string(log).unwrap();
    assert!(
        log.contains("groups are received here; stop") && log.contains("cannot name receivers"),
        "{log}"
    );
}

mod soak {
    use super::*;

    #[test]
    #[ignore = "needs the lab: make soak"]
    fn a_job_that_joins_1500_groups_is_named() {
        let lab = Lab::builder().hosts(2).start();
        let agent = lab.host(1).agent(JOIN_EXISTING);

        let started = now();
        let _job = lab.host(1).send("239.30.0.0").uid(uid::ALICE).cgroup("job_8").receive(1500);

        let line = logged(&agent, "many-received-groups");
        println!("after {:?}: {line}", now() - started);
        assert!(line.contains("(alice, job_8)"), "{line}");
        sleep(secs(90));
        let job = &agent.status()["jobs"][0];
        assert!(
            job["job"] == "job_8" && job["receives"] == 1500 && job["failed"].as_u64() > Some(476),
            "{job}"
        );
    }
}
