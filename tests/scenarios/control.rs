//! Pins for jobs, `watch`, who sent, and who may see and do what.

use std::io::Write;
use std::os::unix::net::UnixStream;

use ibmcast_lab::join_state::{FULL, SENDONLY_FULL};
use ibmcast_lab::*;
use serde_json::Value;

use crate::support::*;

#[test]
#[ignore = "needs the lab: make test"]
fn two_jobs_pin_one_group_across_a_restart_of_the_daemon() {
    let lab = Lab::start();
    let mut agent = lab.host(1).agent(&format!("{JOIN_EXISTING}{}", rule("239.66.0.0/16", "drop")));
    succeed(&agent, &["pin", "add", "ib1", GROUP, "--tag", "job1"]);
    succeed(&agent, &["pin", "add", "ib1", NTP, "--tag", "job1"]);
    succeed(&agent, &["pin", "add", "ib1", GROUP, "--full", "--tag", "job2"]);
    for wrong in
        [["ib9", GROUP], ["ib1", "10.0.0.1"], ["ib1", "239.66.0.1"], ["ib1", "ff12:401b:8005::1"]]
    {
        assert_eq!(agent.cli(&["pin", "add", wrong[0], wrong[1]]).code, Some(2), "{wrong:?}");
    }

    agent.kill();
    let agent = lab.host(1).agent(JOIN_EXISTING);
    let listed: Value = serde_json::from_str(&succeed(&agent, &["pin", "list", "--json"])).unwrap();
    assert_eq!(items(&listed).len(), 3);
    assert_eq!(
        (lab.sa.join_state(1, mgid(GROUP)), lab.sa.join_state(1, mgid(NTP))),
        (FULL, SENDONLY_FULL)
    );

    assert_eq!(agent.cli(&["pin", "remove", "ib1", GROUP]).code, Some(1));
    succeed(&agent, &["pin", "remove", "--tag", "job2"]);
    sleep(secs(1));
    assert_eq!(lab.sa.members(mgid(GROUP)), [(1, SENDONLY_FULL)]);
    succeed(&agent, &["pin", "remove", "--tag", "job1"]);
    sleep(secs(1));
    assert_eq!((lab.sa.group(mgid(GROUP)), lab.sa.group(mgid(NTP))), (None, None));
    assert_eq!(lab.sm.errors(), NO_ERRORS);
}

#[test]
#[ignore = "needs the lab: make test"]
fn the_sender_is_named_to_root_and_to_its_owner_only() {
    let lab = Lab::start();
    let agent = lab.host(1).agent(JOIN_EXISTING);
    let job = "slurm/job_42/step_0";
    let flow = lab.host(1).send(NTP).uid(uid::ALICE).cgroup(job).flow(millis(100));

    let line = logged(&agent, "224.0.1.1 (NTP)");

    assert!(line.contains(&format!("lab-send[{}] (alice, job_42)", flow.pid())), "{line}");
    let seen_by = |uid| {
        let status =
            serde_json::from_str(&agent.cli_as(uid, &["status", "--json"]).stdout).unwrap();
        entry_in(&status, NTP)["sender"].clone()
    };
    for uid in [0, uid::ALICE] {
        assert_eq!(
            (&seen_by(uid)["pid"], &seen_by(uid)["cgroup"]),
            (&flow.pid().into(), &format!("/{job}").into())
        );
    }
    let other = seen_by(uid::BOB);
    assert!(
        other["user"] == "alice"
            && ["pid", "process", "cgroup"].iter().all(|key| other[key].is_null())
    );
    for change in [&["reload"][..], &["pin", "add", "ib1", GROUP], &["pin", "remove", "--tag", "x"]]
    {
        let refused = agent.cli_as(uid::ALICE, change);
        assert!(refused.code == Some(2) && refused.stderr.contains("only root"), "{refused:?}");
    }
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_sender_that_is_gone_keeps_its_unit_and_its_name_stays_text() {
    let lab = Lab::start();
    let agent = lab.host(1).agent(JOIN_EXISTING);

    agent.signal(Signal::SIGSTOP);
    lab.host(1).send(NTP).uid(uid::BOB).cgroup("system.slice/\u{1b}[2Jevil\u{7}.service").burst(1);
    agent.signal(Signal::SIGCONT);

    for text in [logged(&agent, "224.0.1.1 (NTP)"), succeed(&agent, &["status"])] {
        assert!(
            text.contains(r"bob, \u{1b}[2Jevil\u{7}.service") && !text.contains('\u{1b}'),
            "{text}"
        );
    }
}

#[test]
#[ignore = "needs the lab: make test"]
fn watch_streams_each_decision() {
    let lab = Lab::start();
    let agent = lab.host(1).agent(JOIN_EXISTING);
    let watch = Watch::start(&lab, &agent, &[]);

    let _flow = lab.host(1).send(NTP).flow(millis(100));
    eventually(secs(1), "the flow is closed", || entry(&agent, NTP)["state"] == "closed");
    lab.host(2).listen(NTP).wait_for(1, secs(6));

    assert_eq!(watch.codes("group", NTP), ["no-listener", "joined-existing"]);
    assert_eq!(agent.cli(&["watch", "ib9"]).code, Some(2));
}

#[test]
#[ignore = "needs the lab: make test"]
fn slow_silent_and_malformed_clients_cost_nothing() {
    let lab = Lab::start();
    let agent = lab.host(1).agent(CREATE);
    lab.host(1).send("239.60.0.1").spray(900);
    sleep(secs(10));
    let receiver = lab.host(2).listen(GROUP);
    let (memory, descriptors) = (agent.resident_bytes(), agent.descriptor_count());

    let requests: [&[u8]; 5] =
        [b"", b"\"status\"\n", b"\"watch\"\n", b"\xff\x00{{{\n", &[b'['; 100_000]];
    let clients: Vec<_> = as_user(uid::CAROL, || {
        let clients = requests.iter().cycle().take(300).map(|request| {
            let mut client = UnixStream::connect(agent.socket()).unwrap();
            let _ = client.write_all(request);
            client
        });
        clients.collect()
    });
    lab.host(1).send(GROUP).burst(1000);

    assert!(assert_whole(&receiver, 1000).first_latency < Some(millis(100)));
    assert!(agent.cli_as(uid::BOB, &["status"]).success());
    assert!(agent.resident_bytes() < memory + (4 << 20));
    drop(clients);
    eventually(secs(1), "the connections are closed", || agent.descriptor_count() == descriptors);
}
