//! Who sends now, and what would become of their packets under another policy.

use ibmcast_lab::*;

use crate::support::*;

#[test]
#[ignore = "needs the lab: make test"]
fn the_next_job_takes_the_place_of_one_that_has_ended() {
    let lab = Lab::start();
    let agent = lab.host(1).agent(JOIN_EXISTING);
    let _receiver = lab.host(2).listen(GROUP);

    for (group, state) in [(GROUP, "open"), (NTP, "closed")] {
        let job = |user, name| lab.host(1).send(group).uid(user).cgroup(name).flow(millis(50));
        let first = job(uid::ALICE, "job_1");
        sleep(secs(3));
        first.stop();
        sleep(secs(3));
        let ended = entry(&agent, group)["sender"].clone();
        assert_eq!((&ended["cgroup"], &ended["idle_seconds"]), (&"/job_1".into(), &3.into()));

        let second = job(uid::BOB, "job_2");
        sleep(secs(1));

        let shown = entry(&agent, group);
        let sender = ["user", "cgroup", "pid", "idle_seconds"].map(|key| &shown["sender"][key]);
        let expected = serde_json::json!(["bob", "/job_2", second.pid(), 0]);
        assert_eq!((&shown["state"], serde_json::json!(sender)), (&state.into(), expected));
        logged(&agent, &format!("lab-send[{}]", second.pid()));
    }
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_permissive_daemon_names_what_it_would_refuse_and_loses_nothing() {
    let lab = Lab::start();
    let settings = format!("{JOIN_EXISTING}{}", rule(GROUP_V6, "drop"));
    let agent = lab.host(1).agent(&format!("mode = \"permissive\"\n{settings}"));
    let why = |group| entry(&agent, group)["why"].clone();
    lab.fabric.delay_sa(millis(50));

    for (group, code) in [(GROUP, "joined-existing"), (GROUP_V6, "would-refuse")] {
        let receiver = lab.host(2).listen(group);
        lab.host(1).send(group).burst(500);
        assert_whole(&receiver, 500);
        assert_eq!(why(group)["code"], code);
    }
    let _unheard = lab.host(1).send(NTP).uid(uid::ALICE).flow(millis(10));
    let line = logged(&agent, "no host listens");
    assert!(line.contains("alice") && line.contains("would-refuse"), "{line}");
    sleep(secs(20));
    assert!(why(NTP)["code"] == "would-refuse" && lab.sa.group(mgid(NTP)).is_some());
    assert_eq!(agent.status()["interfaces"][0]["packets"]["refused"], 0);

    reload(&agent, &settings);

    assert_in_force(&lab, 1);
    assert_eq!(
        (&why(NTP)["code"], &why(GROUP_V6)["code"]),
        (&"joined-existing".into(), &"dropped-by-rule".into())
    );
}
