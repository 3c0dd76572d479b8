//! Q_Key, TClass, FlowLabel, SL and the rest: inherited, or applied where they can be.

use ibmcast_lab::join_state::{FULL, SENDONLY_FULL};
use ibmcast_lab::*;

use crate::support::*;

const OWN_MGID: &str = "ff12:a01c:ffff::77";

#[test]
#[ignore = "needs the lab: make test"]
fn a_value_that_would_make_a_group_unjoinable_is_only_compared() {
    let lab = Lab::start();
    let agent =
        lab.host(1).agent(&format!("sl = 3\nrate = \"40Gb/s\"\n{}", pin("ib1", NTP, "sendonly")));
    let receiver = lab.host(2).listen(GROUP);

    lab.host(1).send(GROUP).burst(100);

    assert_whole(&receiver, 100);
    assert!(
        lab.wire()
            .of(1)
            .messages(Method::Set)
            .iter()
            .all(|set| set.record.sl == 0 && set.record.rate != 7)
    );
    for text in [logged(&agent, "values-inherited"), succeed(&agent, &["status"])] {
        assert!(text.contains("sl is 0, not 3") && text.contains("sl=3,rate=7"), "{text}");
    }
    assert!(succeed(&agent, &["config", "check"]).contains("compared"));
    assert_eq!(lab.sm.errors(), NO_ERRORS);
}

#[test]
#[ignore = "needs the lab: make test"]
fn racing_nodes_create_a_missing_broadcast_group_and_again_after_an_sm_restart() {
    let lab = Lab::builder().partitions("Default=0x7fff : ALL=full ;").without_carrier().start();
    let bystander = lab.host(0).agent("");
    logged(&bystander, "has no broadcast group");
    lab.fabric.delay_sa(millis(300));
    let settings =
        "create_broadcast_group = 1\nsl = 3\nqkey = 0x1234\ntclass = 8\nflow_label = 5\nmtu = 4096";
    let _agents = [1, 2, 3].map(|host| lab.host(host).agent_with(settings).spawn());
    lab.wait_for_hosts();
    lab.fabric.delay_sa(millis(0));
    lab.fabric.log_packets(true);

    for group in [GROUP, NTP] {
        let (since, receiver) = (now(), lab.host(2).listen(group));
        lab.host(1).send(group).burst(100);
        lab.host(0).send(group).burst(100);

        assert_whole(&receiver, 200);
        let headers = lab.wire().since(since).about(mgid(group)).packets()[0].headers;
        assert_eq!(
            (headers.sl, headers.qkey, headers.tclass, headers.flow_label),
            (3, 0x1234, 8, 5)
        );
        assert_eq!(lab.sa.group(broadcast_mgid(0xffff)).unwrap().mtu, 5);
        lab.sm.restart();
        sleep(secs(20));
    }
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_pinned_group_outside_ipoib_has_its_own_values_and_outlasts_the_sm() {
    let lab = Lab::start();
    let group: Gid = OWN_MGID.parse().unwrap();
    let values = "qkey = 0xbeef\nsl = 2\ntclass = 4\nflow_label = 9\nmtu = 4096\nrate = \"40Gb/s\"\nhop_limit = 7\n";
    let agents = [(1, "ib1", "sendonly"), (2, "ib2", "full")].map(|(host, interface, join)| {
        lab.host(host).agent(&(pin(interface, OWN_MGID, join) + values))
    });

    for _ in 0..2 {
        let made = lab.sa.group(group).unwrap();
        let made =
            (made.qkey, made.sl, made.tclass, made.flow_label, made.mtu, made.rate, made.hop_limit);
        assert_eq!(made, (0xbeef, 2, 4, 9, 5, 7, 7));
        assert_eq!(lab.sa.members(group), [(1, SENDONLY_FULL), (2, FULL)]);
        lab.sm.restart();
        sleep(secs(3));
    }
    agents.iter().for_each(|agent| reload(agent, ""));
    eventually(secs(1), "the group is gone", || lab.sa.group(group).is_none());
    assert_eq!(lab.sm.errors(), NO_ERRORS);
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_stop_or_unpinning_leaves_only_a_group_that_the_pin_had_joined() {
    let lab = Lab::start();
    let (theirs, ours) = ("ff12:a01c:ffff::78", OWN_MGID);
    let state = |group: &str| lab.sa.join_state(1, group.parse().unwrap());
    assert_eq!(lab.sa.join(1, theirs.parse().unwrap(), FULL, mask::KERNEL), status::OK);
    let pins = pin("ib1", theirs, "full") + &pin("ib1", ours, "full");
    let mut stopped = lab.host(1).agent(&pins);
    stopped.terminate();
    assert_eq!((state(theirs), state(ours)), (FULL, 0));
    lab.host(1).agent(&pins).kill();
    assert_eq!(state(ours), FULL);
    let agent = lab.host(1).agent(&pins);

    reload(&agent, "");

    sleep(secs(1));
    assert_eq!((state(theirs), state(ours)), (FULL, 0));
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_fabric_with_qkey_zero_gets_no_hold_and_no_kernel_warning() {
    let lab = Lab::builder().partitions("Default=0x7fff : ALL=full ;").without_carrier().start();
    let settings = format!("create_broadcast_group = 1\nqkey = 0\n{}", pin("ib1", NTP, "sendonly"));
    let agent = lab.host(1).agent(&settings);
    lab.wait_for_hosts();
    let receiver = lab.host(2).listen(GROUP);
    lab.fabric.delay_sa(millis(50));

    lab.host(1).send(GROUP).burst(1000);

    assert_whole(&receiver, 1000);
    assert_eq!(entry(&agent, GROUP)["why"]["code"], "joined-by-driver");
    assert_eq!(lab.sa.members(mgid(NTP)), [(1, FULL)]);
}
