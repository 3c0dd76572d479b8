//! Each fault that the lab can play does what it says.

use ibmcast_lab::join_state::{FULL, SENDONLY_FULL};
use ibmcast_lab::*;

const GROUP: &str = "239.1.2.3";

/// Host 1 asks for the broadcast group, as a program in user space.
fn ask(lab: &Lab, method: Method) -> Option<Answer> {
    lab.sa.request(1, method, mask::MGID, Record::new(broadcast_mgid(0xffff), 1, 0))
}

/// A lab in which only the scenario talks to the SA.
fn quiet_lab() -> Lab {
    Lab::builder().hosts(2).links_down().start()
}

#[test]
#[ignore = "needs the lab: make test"]
fn requests_are_lost_by_count_or_by_share() {
    let lab = quiet_lab();
    sleep(secs(5));

    lab.fabric.drop_sa_requests(2);
    assert_eq!([(); 3].map(|()| ask(&lab, Method::Get).is_some()), [false, false, true]);

    lab.fabric.drop_sa_percent(30);
    let lost = (0..100).filter(|_| ask(&lab, Method::Get).is_none()).count();
    assert!((20..=40).contains(&lost), "{lost} of 100");
    assert_eq!(lab.wire().requests().iter().filter(|request| request.lost).count(), lost + 2);
}

#[test]
#[ignore = "needs the lab: make test"]
fn an_sm_without_sendonly_full_members_refuses_senders() {
    let lab = Lab::start();
    let receiver = lab.host(2).listen(GROUP);
    lab.fabric.refuse_sendonly_full(true);

    lab.host(1).send(GROUP).gap(millis(100)).burst(10);

    assert_eq!(receiver.tally().received, 0);
    assert_eq!(lab.wire().of(1).about(mgid(GROUP)).answers()[0].status, status::INVALID);
    assert_eq!(lab.sa.join(1, mgid(GROUP), FULL, mask::KERNEL), status::OK);
}

#[test]
#[ignore = "needs the lab: make test"]
fn an_sm_without_sendonly_full_members_says_so() {
    const CLASS_PORT_INFO: u16 = 1;
    for refuse in [false, true] {
        let lab = Lab::builder().hosts(2).without_sm().start();
        lab.fabric.refuse_sendonly_full(refuse);
        lab.sm.start();
        lab.wait_for_hosts();

        let answers = lab.wire().answers();
        let info = answers.iter().find(|answer| answer.attribute == CLASS_PORT_INFO).unwrap();
        // The log shows any attribute as a member record; CapabilityMask2 falls within the MGID.
        let capabilities = (info.record.mgid.to_bits() >> 64) as u32 >> 5;
        assert_eq!(capabilities & 0x1000 == 0, refuse, "{capabilities:#x}");
    }
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_capped_port_must_leave_a_group_to_join_another() {
    let lab = quiet_lab();
    lab.fabric.cap_groups_per_port(Some(2));
    let join = |adapter, group| lab.sa.join(adapter, mgid(group), SENDONLY_FULL, mask::KERNEL);

    assert_eq!([join(1, "239.0.0.1"), join(1, "239.0.0.2")], [status::OK; 2]);
    assert_eq!(join(1, GROUP), status::NO_RESOURCES);
    assert_eq!([join(1, "239.0.0.2"), join(0, GROUP)], [status::OK; 2]);

    assert_eq!(lab.sa.leave(1, mgid("239.0.0.1"), SENDONLY_FULL), status::OK);
    assert_eq!(join(1, GROUP), status::OK);
    assert_eq!(lab.sa.memberships(1).len(), 2);
}

#[test]
#[ignore = "needs the lab: make test"]
fn table_queries_are_ignored_except_the_labs() {
    let lab = quiet_lab();
    assert!(ask(&lab, Method::GetTable).is_some());

    lab.fabric.ignore_table_queries(true);

    assert!(ask(&lab, Method::GetTable).is_none());
    assert!(ask(&lab, Method::Get).is_some());
    assert_eq!(lab.sa.groups().into_keys().collect::<Vec<_>>(), [broadcast_mgid(0xffff)]);
}

#[test]
#[ignore = "needs the lab: make test"]
fn answers_are_garbled_for_user_space_only() {
    let lab = Lab::start();
    let garbled = |garble| {
        lab.fabric.garble_answers(garble);
        ask(&lab, Method::Get).unwrap()
    };
    let sound = garbled(Garble::None);

    let start = now();
    assert_eq!(garbled(Garble::Doubled).record, sound.record);
    assert_eq!(lab.wire().since(start).about(sound.record.mgid).answers().len(), 2);
    assert_ne!(garbled(Garble::OtherMgid).record.mgid, sound.record.mgid);
    assert_ne!(garbled(Garble::OtherLid).source_lid, sound.source_lid);
    let short = garbled(Garble::Short).record;
    assert_eq!((short.mgid, short.mlid), (sound.record.mgid, 0));

    assert!(lab.host(1).ping(lab.host(2).ipv6()));
}

#[test]
#[ignore = "needs the lab: make test"]
fn the_switch_can_lag_behind_the_sa() {
    let lab = Lab::start();
    let receiver = lab.host(2).listen(GROUP);
    lab.fabric.delay_switch_programming(millis(20));

    lab.host(1).send(GROUP).gap(millis(1)).burst(100);

    let answer = lab.wire().of(1).about(mgid(GROUP)).answers()[0];
    let changes = lab.wire().since(answer.time).forwarding();
    let change = changes.iter().find(|change| change.mlid == answer.record.mlid).unwrap();
    assert_eq!(change.to, [1, 2]);
    assert!(change.time - answer.time >= millis(20));
    assert!((1..=80).contains(&receiver.tally().received), "{:?}", receiver.tally());
}

#[test]
#[ignore = "needs the lab: make test"]
fn an_unplugged_host_loses_its_groups_and_joins_again() {
    let lab = Lab::start();
    let _receiver = lab.host(2).listen(GROUP);

    lab.fabric.unplug(2);
    eventually(secs(5), "the SM notices", || lab.sa.group(mgid(GROUP)).is_none());
    assert!(!lab.host(2).has_carrier("ib2"));

    lab.fabric.plug(2);
    eventually(secs(20), "the host is back", || lab.sa.join_state(2, mgid(GROUP)) == FULL);
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_stopped_sm_is_silent_and_a_standby_replaces_a_dead_one() {
    let lab = Lab::builder().sm_options("sminfo_polling_timeout 1000").start();
    lab.sm.stop();
    assert!(ask(&lab, Method::Get).is_none());
    lab.sm.resume();
    let master = ask(&lab, Method::Get).unwrap().source_lid;

    lab.sm.start_on(3);
    sleep(secs(5));
    assert_eq!(ask(&lab, Method::Get).unwrap().source_lid, master);
    assert_eq!(lab.sm.kill(), 0);

    eventually(secs(60), "the standby answers", || {
        ask(&lab, Method::Get).is_some_and(|answer| answer.source_lid != master)
    });
}
