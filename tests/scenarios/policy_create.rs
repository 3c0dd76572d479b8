//! `create_sendonly_mcast_groups = 1`: a sender's group is created, and held by the agent.

use ibmcast_lab::join_state::{FULL, SENDONLY_FULL};
use ibmcast_lab::*;

use crate::support::*;

fn values(record: &Record) -> (u32, u8, u32, u8, u8, u8) {
    (record.qkey, record.tclass, record.flow_label, record.sl, record.mtu, record.rate)
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_send_creates_the_group_and_the_agent_holds_it_until_it_is_idle() {
    let lab = Lab::start();
    let agent = lab.host(1).agent(CREATE);
    let sent_at = now();

    lab.host(1).send(NTP).burst(1);

    await_state(&lab, 1, mgid(NTP), SENDONLY_FULL, secs(1));
    let group = lab.sa.group(mgid(NTP)).unwrap();
    assert_eq!(group.mgid.to_string(), "ff12:401b:ffff::101");
    assert_eq!(values(&group), values(&lab.sa.group(broadcast_mgid(0xffff)).unwrap()));
    logged(&agent, "ib1: 224.0.1.1 (NTP)");

    sleep(secs(295) - (now() - sent_at));
    assert_eq!(lab.sa.members(mgid(NTP)), [(1, SENDONLY_FULL)]);
    assert_eq!(entry(&agent, NTP)["held"], "sendonly");
    assert_eq!(entry(&agent, NTP)["mlid"], format!("{:#06x}", group.mlid));
    assert!(succeed(&agent, &["status"]).contains("224.0.1.1 (NTP)"));
    sleep(secs(40));
    assert_eq!(lab.sa.group(mgid(NTP)), None);
    assert_eq!(sets(&lab, 1, mgid(NTP)), 1);
    assert_eq!(lab.sm.errors(), NO_ERRORS);
}

#[test]
#[ignore = "needs the lab: make test"]
fn the_group_takes_the_values_of_an_unusual_broadcast_group() {
    let partitions = "Default=0x7fff, ipoib, sl=2, mtu=5, rate=7, Q_Key=0x1234, TClass=8, FlowLabel=5 : ALL=full ;";
    let lab = Lab::builder().partitions(partitions).sm_options("qos TRUE").start();
    let agent = lab.host(1).agent(CREATE);

    let flow = lab.host(1).send(NTP).flow(millis(20));
    sleep(secs(1));

    assert_eq!(values(&lab.sa.group(mgid(NTP)).unwrap()), (0x1234, 8, 5, 2, 5, 7));
    assert_eq!(entry(&agent, NTP)["held"], "sendonly");
    let later = lab.host(2).listen(NTP);
    later.wait_for(20, secs(1));
    flow.stop();
    assert_eq!(lab.sm.errors(), NO_ERRORS);
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_running_flow_keeps_its_hold_and_a_slow_sender_joins_once() {
    let lab = Lab::start();
    let _agent = lab.host(1).agent("sendonly_idle_timeout = \"2m\"");
    let (slow, steady) = (lab.host(2).listen(GROUP), lab.host(2).listen(GROUP_V6));

    let flow = lab.host(1).send(GROUP_V6).flow(secs(2));
    lab.host(1).send(GROUP).gap(secs(100)).burst(4);

    assert_whole(&slow, 4);
    assert_whole(&steady, flow.stop().sent);
    assert_eq!((sets(&lab, 1, mgid(GROUP)), sets(&lab, 1, mgid(GROUP_V6))), (1, 1));
}

#[test]
#[ignore = "needs the lab: make test"]
fn the_hold_gives_way_to_a_local_receiver_and_comes_back() {
    let lab = Lab::start();
    let _agent = lab.host(1).agent(CREATE);
    lab.host(1).send(GROUP).burst(1);
    await_state(&lab, 1, mgid(GROUP), SENDONLY_FULL, secs(1));

    let local = lab.host(1).listen(GROUP);
    assert_eq!(lab.sa.members(mgid(GROUP)), [(1, FULL)]);
    drop(local);

    sleep(secs(2));
    assert_eq!(lab.sa.members(mgid(GROUP)), [(1, SENDONLY_FULL)]);
    let remote = lab.host(2).listen(GROUP);
    lab.host(1).send(GROUP).burst(10);
    assert_whole(&remote, 10);
    assert_eq!(lab.sm.errors(), NO_ERRORS);
}

#[test]
#[ignore = "needs the lab: make test"]
fn one_pin_ends_an_old_kernels_1b11_flood_for_good() {
    let lab = Lab::start();
    let errors_from_ten_joins = || {
        let before = lab.sm.errors().len();
        for _ in 0..10 {
            if lab.sa.join(3, mgid(NTP), FULL, mask::OLD_KERNEL) == status::OK {
                lab.sa.leave(3, mgid(NTP), FULL);
            }
        }
        lab.sm.errors()[before..].iter().filter(|line| line.contains("ERR 1B11")).count()
    };
    assert_eq!(errors_from_ten_joins(), 10);

    let _agent = lab.host(1).agent(&format!("{JOIN_EXISTING}{}", pin("ib1", NTP, "sendonly")));
    assert_eq!(errors_from_ten_joins(), 0);

    lab.sm.restart();
    sleep(secs(3));
    assert_eq!(errors_from_ten_joins(), 0);
    assert_eq!(lab.sa.members(mgid(NTP)), [(1, SENDONLY_FULL)]);
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_full_pin_receives_and_ends_with_the_agent() {
    let lab = Lab::start();
    let mut agent = lab.host(1).agent(&(pin("ib1", GROUP, "full") + &pin("ib1", GROUP_V6, "full")));
    let received = || {
        lab.host(1)
            .run("cat /sys/class/net/ib1/statistics/rx_packets")
            .trim()
            .parse::<u64>()
            .unwrap()
    };
    assert_eq!(lab.sa.members(mgid(GROUP)), [(1, FULL)]);
    assert_eq!(lab.sa.members(mgid(GROUP_V6)), [(1, FULL)]);

    let before = received();
    lab.host(2).send(GROUP).gap(millis(1)).burst(100);
    assert!(received() - before >= 100);

    agent.terminate();
    await_state(&lab, 1, mgid(GROUP), 0, secs(1));
    await_state(&lab, 1, mgid(GROUP_V6), 0, secs(1));
}
