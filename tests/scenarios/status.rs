//! `status` on a node with many groups.

use ibmcast_lab::*;

use crate::doctor_support::json;
use crate::support::*;

#[test]
#[ignore = "needs the lab: make test"]
fn six_hundred_groups_are_summed_up_and_can_be_filtered() {
    let lab = Lab::builder().hosts(2).start();
    let agent = lab.host(1).agent(&format!("{CREATE}{}", rule("239.20.0.0/16", "drop")));
    let of_job = |group, user, job| lab.host(1).send(group).uid(user).cgroup(job).gap(millis(1));
    let _received = of_job("ff05::1:0", uid::BOB, "slurm/job_7/step_0").receive(40);
    of_job("239.10.0.0", uid::BOB, "slurm/job_9/step_0").spray(60);
    of_job("239.20.0.0", uid::ALICE, "slurm/job_42/step_0").spray(500);
    sleep(secs(3));

    let text = succeed(&agent, &["status"]);
    let top: Vec<_> = text
        .lines()
        .take(7)
        .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect();
    let expected = [
        "Problems:",
        "ib1: 239.20.0.0 and 499 more groups: dropped-by-rule: dropped by a rule",
        "",
        "USER JOB SENDS TO RECEIVES CLOSED FAILED DROPPED",
        "alice job_42 500 0 500 0 500",
        "bob job_9 60 0 0 0 0",
        "bob job_7 0 40 0 0 0",
    ];
    assert_eq!(top, expected);
    for name in ["\nbroadcast ", "\nff02::1 ", "\nff05::1:27 "] {
        assert!(text.contains(name), "no {name} in {text}");
    }
    for (filter, count) in [
        ("--state closed", 500),
        ("--user bob", 100),
        ("--user 1001 --state member,failed", 40),
        ("--job 9", 60),
        ("--job job_42 239.20.0.7", 1),
        ("--job 4", 0),
    ] {
        let arguments: Vec<_> = ["status", "--json"].into_iter().chain(filter.split(' ')).collect();
        assert_eq!(
            items(&json(&agent.cli(&arguments))["interfaces"][0]["groups"]).len(),
            count,
            "{filter}"
        );
    }
    let wrong = agent.cli(&["status", "--state", "shut"]);
    assert!(wrong.code == Some(2) && wrong.stderr.contains("`closed`"), "{wrong:?}");
}
