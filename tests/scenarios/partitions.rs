//! `partitions check` and `partitions suggest`, with the real OpenSM as the judge.

use std::collections::{BTreeMap, BTreeSet};

use ibmcast_lab::*;
use serde_json::{Value, json};

use crate::doctor_support::{PARTITIONS_FILE, ibmcast, json, restart_with};
use crate::support::*;

const FILES: usize = 100;

#[rustfmt::skip]
const TITLES: &[&str] = &[
    "Default=0x7fff", "Default = 0xffff", "Default", "Blue=0x1", "Blue=0x8001", "Blue", "Red=2", "0x0003",
    "Green", "Octal=010",
];
#[rustfmt::skip]
const FLAGS: &[&str] = &[
    "rate=7", "rate=6", "rate = 10", "rate=40", "mtu=5", "mtu=3", "mtu=2048", "m=5", "sl=3", "sl=16", "sl=1x",
    "s=2", "scope=2", "scope=5", "Q_Key=0x1234", "Q_Key=010", "Q=77", "qkey=0x99", "TClass=8", "TClass=300",
    "tclass=4", "FlowLabel=5", "FlowLabel=0x100000", "rate=7 mtu=5 scope=2", "sl=2 mtu=5", "defmember=full",
    "mtu", "",
];
#[rustfmt::skip]
const MGIDS: &[&str] = &[
    "ff12:401b::101", "ff12:401b::f01:203", "ff12:601b::16", "ff12:401b:ffff::2", "ff12:401b:8001::3",
    "ff12:401b:7fff::4", "ff15:401b::5", "ff12:401b::ffff:ffff", "ff12::1", "ff12:1234::2", "ff15:a01b::3",
    "ff32::4", "fe80::1", "224.0.1.1",
];
/// Each has the SM's port, since the SA shows only the groups of its partitions.
const MEMBERS: &[&str] = &[
    "ALL=full",
    "ALL",
    "ALL_CAS = both",
    "SELF=full, ALL=limi",
    "0x0200000000000200=f",
    "A=fulll",
];
const FATAL: &[&str] = &["node17=full", "all=full", "Next=0x9, ipoib : ALL=full"];
const ENDS: &[&str] = &[";\n", " ;\n\n", " ; # done\n", "; "];
const RISKY_ENDS: &[&str] = &["\n;\n", "\nmgid=ff12::9;\n"];

fn pick(random: &mut fastrand::Rng, choices: &[&'static str]) -> &'static str {
    choices[random.usize(..choices.len())]
}

fn flags(random: &mut fastrand::Rng, comma: &str) -> String {
    (0..random.usize(..3)).map(|_| format!("{comma}{}", pick(random, FLAGS))).collect()
}

/// OpenSM can read past a line's end. The long first line makes what it finds there definite.
fn generate(random: &mut fastrand::Rng) -> String {
    let mut file = format!("#{}\n", " ".repeat(300));
    for _ in 0..random.usize(..5) {
        let (comma, indent) =
            (pick(random, &[",", ", ", " , "]), pick(random, &["", "\t", "    "]));
        let ipoib = pick(random, &[",ipoib", ", ipoib", ", ipoib", ", ip", ", IPoIB", ""]);
        file += &format!(
            "{}{ipoib}{}{}",
            pick(random, TITLES),
            flags(random, comma),
            pick(random, &[":", " :\n"])
        );
        for _ in 0..random.usize(..4) {
            let end = pick(random, &["", "", " # a group", "#sl=4"]);
            file += &format!("{indent}mgid={}{}{end}\n", pick(random, MGIDS), flags(random, comma));
        }
        let fatal =
            if random.u8(..25) == 0 { format!("\n{}", pick(random, FATAL)) } else { String::new() };
        let ends = if random.u8(..12) == 0 { RISKY_ENDS } else { ENDS };
        let end = pick(random, ends);
        file += &format!("{indent}{}{fatal}{end}", pick(random, MEMBERS));
    }
    // The SA can be asked only if its port is a full member of the default partition.
    file + "\nDefault : SELF=full ;"
}

/// Each group's values, in the form that `partitions check --json` has them.
pub(crate) fn created(lab: &Lab) -> BTreeMap<String, Value> {
    let rates = BTreeMap::from([(3, 10), (6, 20), (7, 40), (10, 120)]);
    let values = |group: &Record| {
        json!({
            "pkey": format!("{:#06x}", group.pkey), "qkey": format!("{:#x}", group.qkey), "sl": group.sl,
            "tclass": group.tclass, "flow_label": group.flow_label, "hop_limit": group.hop_limit,
            "mtu": 128 << group.mtu, "rate": rates.get(&group.rate).map(|rate| format!("{rate}Gb/s")),
        })
    };
    lab.sa.groups().iter().map(|(mgid, group)| (mgid.to_string(), values(group))).collect()
}

pub(crate) fn predicted(checked: &Value) -> BTreeMap<String, Value> {
    let groups = items(&checked["groups"]).iter().map(|group| {
        let mut values = group.as_object().unwrap().clone();
        values.remove("line");
        (values.remove("mgid").unwrap().as_str().unwrap().to_owned(), values.into())
    });
    groups.collect()
}

#[test]
#[ignore = "needs the lab: make test"]
fn opensm_creates_the_groups_that_check_predicts() {
    let lab = Lab::builder().hosts(2).links_down().start();
    let mut random = fastrand::Rng::with_seed(1);
    let (mut groups, mut rejected, mut codes) = (0, 0, BTreeSet::new());
    for _ in 0..FILES {
        let (file, qos) = (generate(&mut random), random.bool());
        lab.sm.write_options(if qos { "qos TRUE" } else { "" });
        let logged = lab.sm.log().len();
        restart_with(&lab, &file);

        let output = ibmcast(
            lab.host(0),
            &format!(
                "partitions check --json {PARTITIONS_FILE} {}",
                if qos { "--qos" } else { "" }
            ),
        );
        let checked = json(&output);
        assert_eq!(
            predicted(&checked),
            created(&lab),
            "qos {qos}:\n{file}\n{:#}",
            checked["findings"]
        );
        let is_rejected = lab.sm.log()[logged..].contains("PARSE ERROR: line");
        assert_eq!(output.stdout.contains("rejects the whole file"), is_rejected, "{file}");

        groups += items(&checked["groups"]).len();
        rejected += usize::from(is_rejected);
        codes.extend(items(&checked["findings"]).iter().map(|finding| finding["code"].to_string()));
    }
    println!(
        "{FILES} files, {rejected} rejected, {groups} groups, {} kinds of finding: {codes:?}",
        codes.len()
    );
    assert!(groups > FILES && rejected > 0 && codes.len() >= 15, "the files are too tame");
}

#[test]
#[ignore = "needs the lab: make test"]
fn opensm_accepts_what_suggest_prints() {
    let members = "Default=0x7fff, ipoib, rate=7, mtu=5, Q_Key=0x1234, TClass=8, FlowLabel=5 : ALL=full ;\nBlue=0x1, ipoib : ALL=full ;\n";
    let lab = Lab::builder().hosts(2).partitions(members).start();
    let host = lab.host(1);
    let child = host.add_child(1, ChildBy::IpLink);
    host.wait_for_carrier(&child);
    let rdma = "[[pin]]\ninterface = \"ib1\"\ngroup = \"ff12:1234::7\"\nqkey = 0x77\n";
    let mut agent = host.agent(&format!("{JOIN_EXISTING}{rdma}"));
    let receivers = (host.listen(GROUP), host.listen_on(&child, GROUP_V6));
    host.send(NTP).burst(1);
    sleep(secs(1));
    let before = lab.sa.groups();

    let file = succeed(&agent, &["partitions", "suggest", PARTITIONS_FILE]);
    println!("{file}");
    agent.terminate();
    drop(receivers);
    host.link_down();
    restart_with(&lab, &file);

    let checked = ibmcast(host, &format!("partitions check {PARTITIONS_FILE}"));
    assert!(checked.success() && checked.stdout.starts_with("ok"), "{checked:?}");
    let values = |record: Record| Record { mlid: 0, ..record };
    for group in [mgid(GROUP), mgid_in(1, GROUP_V6), "ff12:1234::7".parse().unwrap()] {
        assert_eq!(lab.sa.group(group).map(values), Some(values(before[&group])));
    }
    assert!(!before.contains_key(&mgid(NTP)) && lab.sa.group(mgid(NTP)).is_some());
    host.link_up();
    host.wait_for_carrier("ib1");
    let receiver = host.listen(NTP);
    lab.host(0).send(NTP).gap(millis(1)).burst(10);
    assert_whole(&receiver, 10);
    assert_eq!(lab.sm.errors(), NO_ERRORS);
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_default_partition_of_limited_members_silences_the_sa() {
    let lab = Lab::builder().hosts(2).links_down().start();
    restart_with(&lab, "Default=0x7fff, ipoib : ALL ;");

    let checked = ibmcast(lab.host(1), &format!("partitions check {PARTITIONS_FILE}"));

    assert!(checked.stdout.contains("[sm-limited]"), "{checked:?}");
    assert!(ibmcast(lab.host(1), "doctor").stdout.contains("[sa-silent]"));
}
