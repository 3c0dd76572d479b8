//! `fabric groups` and `fabric ports`.

use std::collections::BTreeSet;

use ibmcast_lab::join_state::{FULL, SENDONLY_FULL};
use serde_json::json;

use super::*;
use crate::doctor_support::restart_sm;
use crate::support::{GROUP, NTP};

/// The values of one field in what `saquery` prints.
fn field<'a>(dump: &'a str, name: &'a str) -> impl Iterator<Item = &'a str> {
    let values =
        dump.lines().filter_map(move |line| line.trim().strip_prefix(name)?.strip_prefix('.'));
    values.map(|value| value.trim_start_matches('.'))
}

fn number(text: &str) -> u64 {
    u64::from_str_radix(text.trim_start_matches("0x"), 16).unwrap()
}

#[test]
#[ignore = "needs the lab: make test"]
fn groups_and_members_are_those_of_saquery() {
    let lab = Lab::builder().hosts(3).spare_adapters(2).start();
    let _receiver = lab.host(2).listen(NTP);
    for (adapter, state) in [(3, SENDONLY_FULL), (4, FULL | SENDONLY_FULL), (0, 4), (1, 2)] {
        join(&lab, adapter, NTP, state);
    }
    let host = lab.host(1);
    settle();

    let listed = host.run("saquery -C simib1 -g");
    let their_groups: BTreeSet<_> =
        field(&listed, "MGID").map(str::to_owned).zip(field(&listed, "Mlid").map(number)).collect();
    let dump = host.run("saquery -C simib1 --smkey 1 MCMR");
    let ports = field(&dump, "PortGid").map(|gid| gid.parse::<Gid>().unwrap().to_bits() as u64);
    let members = ports.zip(field(&dump, "JoinState").map(number));
    let their_members: BTreeSet<_> = field(&dump, "MGID").map(str::to_owned).zip(members).collect();
    assert!(their_groups.len() > 5 && their_members.len() > 15, "{listed}{dump}");

    for option in [String::new(), key()] {
        let (mut groups, mut members) = (BTreeSet::new(), BTreeSet::new());
        for group in items(&report(host, &format!("groups {option}"))["groups"]) {
            let mgid = group["mgid"].as_str().unwrap();
            groups.insert((mgid.to_owned(), number(group["mlid"].as_str().unwrap())));
            let mut alone = line(&report(host, &format!("groups {mgid} {option}")), mgid);
            members.extend(items(&alone["members"].take()).iter().map(|it| {
                (
                    mgid.to_owned(),
                    (number(it["guid"].as_str().unwrap()), it["join_state"].as_u64().unwrap()),
                )
            }));
            assert_eq!(alone, *group);
        }
        assert_eq!((&groups, &members), (&their_groups, &their_members));
    }

    let ntp = line(&report(host, "groups"), NTP);
    assert_eq!(
        json!([ntp["name"], ntp["partition"], ntp["receivers"], ntp["senders"]]),
        json!(["NTP", "0x7fff", 3, 2])
    );
    let text = fabric(host, &format!("groups {NTP}")).stdout;
    let row = |node| text.lines().find(|line| line.starts_with(node)).unwrap_or_default();
    assert!(row("simib host 2").contains("receiver") && row("simib host 3").contains("sender"));
}

#[test]
#[ignore = "needs the lab: make test"]
fn unheard_unjoinable_and_leaked_groups_are_marked() {
    let partitions = "Default=0x7fff, ipoib : ALL=full,\n mgid=ff12:401b::f00:1\n NONE ;";
    let lab = Lab::builder()
        .partitions(partitions)
        .sm_options("ipoib_mcgroup_creation_validation FALSE")
        .start();
    lab.host(1).send("239.0.0.2").burst(1);
    let odd = Record { qkey: 0x1234, ..Record::new(mgid("239.0.0.3"), 2, FULL) };
    lab.sa.request(2, Method::Set, mask::KERNEL, odd);
    join(&lab, 3, "239.0.0.4", FULL | SENDONLY_FULL);
    lab.sa.leave(3, mgid("239.0.0.4"), FULL);
    let _receiver = lab.host(2).listen("239.0.0.5");

    for (option, leaked, code) in
        [(String::new(), "maybe-leaked", "groups-maybe-leaked"), (key(), "leaked", "groups-leaked")]
    {
        let report = report(lab.host(1), &format!("groups {option}"));
        let marks =
            [1, 2, 3, 4, 5].map(|last| line(&report, &format!("239.0.0.{last}"))["marks"].clone());
        assert_eq!(json!(marks), json!([["empty"], ["unheard"], ["unjoinable"], [leaked], []]));
        assert_eq!(codes(&report), ["unjoinable", code]);
    }
    assert_eq!(fabric(lab.host(1), "groups").code, Some(1));
    assert_eq!(fabric(lab.host(1), "groups 239.0.0.5").code, Some(0));
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_full_table_is_laid_at_one_nodes_door() {
    let lab = Lab::builder().mlids(64).start();
    settle();
    let _shared = [1, 3].map(|host| lab.host(host).listen(GROUP));
    let before = lab.sa.mlids().len();
    lab.host(2).send("239.20.0.1").gap(millis(1)).spray(100);

    let groups = report(lab.host(1), "groups");
    assert_eq!(codes(&groups), ["table-full"]);
    let count = |name: &str| groups["table"][name].as_u64().unwrap() as usize;
    assert_eq!((count("capacity"), count("in_use"), count("broadcast")), (64, 64, 1));
    assert!(count("unheard") >= 64 - before, "{:#}", groups["table"]);

    let ports = report(lab.host(1), "ports");
    let alone = |adapter| {
        let own = lab.sa.memberships(adapter);
        (own.len(), own.iter().filter(|it| lab.sa.members(it.mgid).len() == 1).count())
    };
    let shown: Vec<_> = items(&ports["ports"])
        .iter()
        .map(|it| json!([it["node"], [it["groups"], it["alone"]]]))
        .collect();
    assert_eq!(
        shown,
        [2, 1, 3, 0].map(|adapter| json!([format!("simib host {adapter}"), alone(adapter)]))
    );
    assert!(
        fabric(lab.host(1), "ports").stdout.lines().nth(1).unwrap().starts_with("simib host 2")
    );
}

#[test]
#[ignore = "needs the lab: make test"]
fn consolidation_frees_what_was_promised() {
    let lab = Lab::start();
    let table = || report(lab.host(1), "groups")["table"].clone();
    let before = table();
    let freed = before["consolidation_frees"].as_u64().unwrap();
    assert!(
        freed >= 3 && fabric(lab.host(1), "groups").stdout.contains(&format!("would free {freed}"))
    );

    lab.sm.write_options("consolidate_ipv6_snm_req TRUE");
    restart_sm(&lab);
    sleep(secs(5));

    let after = table();
    assert_eq!(after["solicited_node"], before["solicited_node"].as_u64().unwrap() - freed);
    assert_eq!(after["consolidation_frees"], 0);
    assert!(fabric(lab.host(1), "check").success());
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_nodes_description_stays_text() {
    let lab = Lab::builder().without_sm().start();
    let name = "a\u{1b}[2J\tb\nc\"";
    std::fs::write("/sys/class/infiniband/simib2/node_desc", name).unwrap();
    lab.sm.start();
    lab.wait_for_hosts();

    for arguments in ["ports", "groups broadcast"] {
        let text = fabric(lab.host(1), arguments).stdout;
        assert!(text.contains(r#"a\u{1b}[2J\tb\nc""#) && !text.contains('\u{1b}'));
    }
    assert!(items(&report(lab.host(1), "ports")["ports"]).iter().any(|port| port["node"] == name));
}
