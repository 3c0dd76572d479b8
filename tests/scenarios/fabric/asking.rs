//! How `fabric` asks, and what it says when it cannot.

use std::fs::{self, File};
use std::io::Read;
use std::process::{Command, Stdio};

use ibmcast_lab::join_state::{FULL, SENDONLY_FULL};
use serde_json::json;

use super::*;
use crate::support::{GROUP, NO_ERRORS};

#[test]
#[ignore = "needs the lab: make test"]
fn without_a_key_it_asks_port_by_port_at_a_pace_and_changes_nothing() {
    let lab = Lab::builder().hosts(2).spare_adapters(13).start();
    join(&lab, 1, GROUP, FULL);
    (2..15).for_each(|adapter| join(&lab, adapter, GROUP, 4));
    settle();
    let (start, groups) = (now(), lab.sa.groups());

    assert!(fabric(lab.host(1), "check").success());

    let wire = lab.wire().since(start);
    assert!(wire.forwarding().is_empty() && lab.sa.groups() == groups);
    let wire = wire.of(1);
    let (requests, answers) = (wire.requests(), wire.answers());
    assert!(requests.iter().all(|request| request.method == Method::GetTable));
    let asked: std::collections::BTreeSet<_> =
        requests.iter().map(|it| it.record.port_gid).collect();
    assert!((0..15).all(|adapter| asked.contains(&port_gid(adapter))));
    assert!(answers.iter().zip(&requests[1..]).all(|(answer, next)| answer.time <= next.time));
    assert!(requests[50].time - requests[0].time >= millis(49), "at most 1000 a second");
    assert_eq!(lab.sm.errors(), NO_ERRORS);

    let start = now();
    assert!(fabric(lab.host(1), &format!("ports {}", key())).success());
    assert_eq!(lab.wire().since(start).of(1).requests().len(), 2);
}

#[test]
#[ignore = "needs the lab: make test"]
fn progress_shows_on_a_terminal_and_nowhere_else() {
    let lab = Lab::start();
    lab.fabric.delay_sa(millis(100));
    assert_eq!(fabric(lab.host(1), "ports").stderr, "");

    let mount = "[ -d /dev/pts ] || { mkdir /dev/pts && mount -t devpts devpts /dev/pts; }";
    assert!(Output::of(Command::new("sh").args(["-c", mount])).success());
    let terminal = nix::pty::openpty(None, None).unwrap();
    let mut command = Command::new("ibmcast");
    command.args(["fabric", "ports"]).stdout(Stdio::null()).stderr(terminal.slave);
    assert!(command.status().unwrap().success());
    drop(command);

    let mut shown = Vec::new();
    // A terminal that has been closed ends with an error.
    File::from(terminal.master).read_to_end(&mut shown).unwrap_err();
    let shown = String::from_utf8(shown).unwrap();
    assert!(
        shown.contains("asking the SA about port 3 of 5") && shown.ends_with(" \r"),
        "{shown:?}"
    );
}

#[test]
#[ignore = "needs the lab: make test"]
fn it_says_which_partitions_it_cannot_see() {
    let partitions = "Default=0x7fff, ipoib : ALL=limited, SELF=full ;
        closed=0x21, ipoib : SELF=full, 0x0200000000000202=full ;";
    let lab = Lab::builder().partitions(partitions).start();
    let _receiver = lab.host(2).listen(GROUP);
    join(&lab, 1, GROUP, SENDONLY_FULL);
    let host = lab.host(1);

    let groups = report(host, "groups");
    assert_eq!(
        json!([groups["view"]["partitions"], groups["view"]["partly_seen"]]),
        json!([["0x7fff"], ["0x7fff"]])
    );
    assert_eq!(json!([groups["table"]["capacity"], groups["table"]["gaps"]]), json!([null, 1]));
    // Host 2's groups look deserted from here, and must not be called so.
    assert!(items(&groups["groups"]).iter().all(|group| group["marks"] == json!([])), "{groups:#}");
    let text = fabric(host, "groups").stdout;
    assert!(
        text.contains("every partition but the default partition")
            && text.contains("other limited members")
    );
    assert_eq!(codes(&report(host, "check")), ["switches-hidden"]);

    let keyed = report(host, &format!("groups {GROUP} {}", key()));
    assert_eq!(line(&keyed, GROUP)["members"][0]["node"], "0x0200000000000202");
    let from_sm = report(lab.host(0), "check");
    assert_eq!(
        (codes(&from_sm), &from_sm["view"]["partitions"]),
        (vec![], &json!(["0x0021", "0x7fff"]))
    );

    lab.sm.write_partitions("Default=0x7fff, ipoib : ALL=limited, SELF=full, ALL_SWITCHES=full ;");
    lab.sm.reload();
    sleep(secs(1));
    let partial = report(host, "check");
    assert_eq!((codes(&partial), &partial["proven"]), (vec!["members-unplaced"], &json!(0)));
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_key_is_used_only_when_given_and_every_failure_has_its_reason() {
    let lab = Lab::builder().sm_options("sa_key 0x5ec2e7").start();
    let host = lab.host(1);
    let fails = |arguments: &str, code, reason: &str| {
        let output = fabric(host, arguments);
        assert!(
            output.code == Some(code) && output.stderr.contains(reason) && output.stdout.is_empty()
        );
        assert!(!output.stderr.contains("5ec2e7"));
    };

    // OpenSM logs every request with another key than its own.
    assert!(["groups", "ports", "check"].iter().all(|arguments| fabric(host, arguments).success()));
    assert_eq!(lab.sm.errors(), NO_ERRORS);
    fs::write("/run/lab/right", "0x5ec2e7\n").unwrap();
    assert_eq!(report(host, "ports --sa-key-file /run/lab/right")["view"]["with_key"], true);
    fails(&format!("groups {}", key()), 1, "not the SM's sa_key");

    fs::write("/run/lab/wordy", "sa_key 0x5ec2e7\n").unwrap();
    for file in ["/run/lab/wordy", "/dev/null", "/dev/zero", "/run/lab", "/run/lab/missing"] {
        fails(
            &format!("groups --sa-key-file {file}"),
            2,
            &format!("cannot read a key from {file}"),
        );
    }
    fails("groups 10.0.0.1", 2, "no multicast group");
    fails("groups 239.9.9.9", 1, "no such group in the default partition");
    assert!(ibmcast(host, "fabric ports --port mlx5_0").stderr.contains("simib0/1, simib1/1"));

    lab.fabric.drop_sa_requests(2);
    assert!(fabric(host, "ports").success());
    lab.fabric.ignore_table_queries(true);
    fails("ports", 1, "ignores requests for whole tables");
    lab.sm.kill();
    fails("ports", 1, "the SA does not answer");
}
