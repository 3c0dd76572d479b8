//! `explain` on what the real OpenSM and the real kernel write.

use ibmcast_lab::*;
use serde_json::Value;

use crate::doctor_support::*;
use crate::support::*;

fn explained(lab: &Lab) -> Value {
    json(&ibmcast(lab.host(0), "explain --json /run/lab/opensm.log"))
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_1b11_flood_is_explained() {
    let lab = Lab::start();
    let join =
        |adapter, group| lab.sa.join(adapter, mgid(group), join_state::FULL, mask::OLD_KERNEL);
    for adapter in [1, 1, 1, 2, 1] {
        join(adapter, NTP);
        sleep(secs(1));
    }
    join(3, "224.0.0.22");

    let summary = explained(&lab);
    assert_eq!(summary["lines"]["total"], lab.sm.log().lines().count());
    assert_eq!(summary["lines"]["explained"], lab.sm.errors().len());
    let cause = with_code(&summary["causes"], "sender-cannot-create").unwrap();
    let group = &cause["groups"][0];
    assert_says(
        group,
        &["224.0.1.1 (NTP)", "default partition", "Q_Key, TClass, FlowLabel and SL"],
    );
    assert_eq!(
        (&group["ports"][0]["name"], &group["ports"][0]["count"]),
        (&"simib host 1".into(), &4.into())
    );
    assert!((58.0..=60.0).contains(&cause["per_minute"].as_f64().unwrap()), "{cause}");
}

#[test]
#[ignore = "needs the lab: make test"]
fn every_refusal_gets_its_cause() {
    let partitions =
        "Default=0x7fff, ipoib : ALL=full ;\nBlue=0x1 : ALL=full ;\nRed=0x2, ipoib : SELF=full ;";
    // Only a verbose OpenSM gives the reason for a 1B12.
    let lab = Lab::builder().partitions(partitions).sm_options("log_flags 0x07").start();
    let _receiver = lab.host(2).listen(GROUP);
    let set = |record| lab.sa.request(1, Method::Set, mask::KERNEL, record);
    let record = |group| Record::new(mgid(group), 1, join_state::FULL);
    set(Record { qkey: 0x1234, ..record(GROUP) });
    set(Record { sl: 3, ..record("239.9.9.9") });
    lab.sa.join(1, broadcast_mgid(2), join_state::FULL, mask::OLD_KERNEL);
    lab.sa.join(1, mgid("239.8.8.8"), 4, mask::KERNEL);
    lab.sa.join(1, mgid("ff02::77:2"), join_state::FULL, mask::OLD_KERNEL);
    lab.sa.leave(1, mgid(GROUP), join_state::FULL);
    let child = lab.host(1).add_child(1, ChildBy::IpLink);
    lab.fabric.slow_link(3, true);
    sleep(secs(3));

    let summary = explained(&lab);
    assert_eq!(summary["lines"]["damaged"], 0);
    for (code, severity, phrase) in [
        ("values-differ", "outage", "Q_Key 0x1234 and the group 0xb1b"),
        ("differs-from-broadcast", "outage", "SL 3 and the group 0"),
        ("not-in-partition", "outage", "partition 0x0002"),
        ("no-broadcast-group", "outage", "0x8001"),
        ("join-refused", "outage", "runs at 2.5Gb/s and the group needs 10Gb/s"),
        ("non-member-join", "advice", "239.8.8.8"),
        ("sender-cannot-create", "advice", "ff02::77:2"),
        ("stale-leave", "noise", GROUP),
    ] {
        let cause =
            with_code(&summary["causes"], code).unwrap_or_else(|| panic!("no {code}: {summary:#}"));
        assert_eq!(cause["severity"], severity);
        assert!(cause["groups"].to_string().contains(phrase), "{phrase}: {cause:#}");
    }

    let output = lab.host(1).try_run("dmesg | tail -n 12 | ibmcast explain");
    assert_eq!(output.code, Some(1));
    assert!(
        output.stdout.contains(&format!(
            "{child}: the SA refused the join of the broadcast group on partition 0x0001"
        )),
        "{output:?}"
    );
}
