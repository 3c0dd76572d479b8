//! Senders leave MLIDs to receivers, and one interface creates only so many groups.

use ibmcast_lab::*;

use crate::support::*;

#[test]
#[ignore = "needs the lab: make test"]
fn three_hosts_spraying_leave_the_reserve_free_and_creation_resumes_later() {
    let lab = Lab::start();
    let _agents = [0, 1, 2, 3].map(|host| lab.host(host).agent(""));

    let sprays = [1, 2, 3].map(|host| {
        lab.host(host)
            .send(&format!("239.2{host}.0.1"))
            .uid(uid::NOBODY)
            .gap(millis(1))
            .start_spray(1500)
    });
    assert_eq!(sprays.map(|spray| spray.wait().sent), [1500; 3]);

    for (number, (from, to)) in [(1, 2), (2, 3), (3, 1), (0, 1)].into_iter().enumerate() {
        let group = format!("239.30.0.{}", number + 1);
        let receiver = lab.host(to).listen(&group);
        lab.host(from).send(&group).gap(millis(5)).burst(10);
        assert_whole(&receiver, 10);
    }
    sleep(secs(20));
    let highest = lab.wire().answers().iter().map(|answer| answer.record.mlid).max().unwrap();
    // Sprayers stop at fifteen sixteenths of the limit. Each may then have a window of 32 joins on
    // its way, which it gives back.
    let limit = Fabric::MLIDS / 2;
    let sprayers_limit = limit * 15 / 16;
    assert!(usize::from(highest - 0xc000) < sprayers_limit + 3 * 32, "MLID {highest:#x}");
    assert!((sprayers_limit..=limit).contains(&lab.sa.mlids().len()), "{}", lab.sa.mlids().len());
    lab.host(1).send("239.31.0.1").uid(uid::NOBODY).burst(1);
    sleep(secs(1));
    assert_eq!(lab.sa.group(mgid("239.31.0.1")), None);

    eventually(secs(400), "the sprayed groups are gone", || {
        sleep(secs(20));
        lab.sa.mlids().len() < 50
    });
    lab.host(1).send("239.32.0.1").uid(uid::NOBODY).gap(millis(20)).spray(10);
    sleep(secs(1));
    assert!((1..=10).all(|last| lab.sa.group(mgid(&format!("239.32.0.{last}"))).is_some()));
    assert_eq!(lab.sm.errors(), NO_ERRORS);
}

#[test]
#[ignore = "needs the lab: make test"]
fn the_cap_counts_a_group_until_the_driver_has_let_go() {
    let lab = Lab::start();
    // The kernel's router solicitations would take one of the five.
    lab.host(1).sysctl("net.ipv6.conf.all.disable_ipv6", "1");
    let agent = lab.host(1).agent("max_created_groups = 5\nsendonly_idle_timeout = \"10s\"");
    let created = |net: u8| {
        (1..=20).filter(|last| lab.sa.group(mgid(&format!("239.{net}.0.{last}"))).is_some()).count()
    };

    lab.host(1).send("239.40.0.1").spray(20);
    sleep(secs(30));
    lab.host(1).send("239.41.0.1").spray(20);
    sleep(secs(1));
    assert_eq!((created(40), created(41)), (5, 0));
    assert_eq!(entry(&agent, "239.41.0.1")["why"]["code"], "max-created-groups");

    let receiver = lab.host(2).listen(GROUP);
    lab.host(1).send(GROUP).burst(100);
    assert_whole(&receiver, 100);

    sleep(secs(85));
    lab.host(1).send("239.42.0.1").spray(20);
    sleep(secs(1));
    assert_eq!((created(40), created(42)), (0, 5));
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_receivers_group_in_the_reserve_can_be_sent_to_and_the_reserve_is_per_interface() {
    let lab = Lab::start();
    let _agents = [
        lab.host(1).agent("[interface.ib1]\nmlid_reserve = \"100%\""),
        lab.host(3).agent("mlid_reserve = \"99%\""),
    ];
    let receiver = lab.host(2).listen(GROUP);
    for host in [1, 3] {
        lab.host(host).send(GROUP).burst(100);
        assert_whole(&receiver, 100);

        lab.host(host).send(NTP).burst(1);
        sleep(secs(1));
        assert_eq!(lab.sa.group(mgid(NTP)), None);
    }
    assert_eq!(lab.sm.errors(), NO_ERRORS);
}
