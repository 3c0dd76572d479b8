//! Senders leave MLIDs to receivers, and one interface creates only so many groups.

use ibmcast_lab::*;

use crate::support::*;

#[test]
#[ignore = "needs the lab: make test"]
fn three_hosts_spraying_leave_the_reserve_free_and_creation_resumes_later() {
    let lab = Lab::start();
    let agents = [0, 1, 2, 3].map(|host| lab.host(host).agent(""));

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
    assert!(agents[1].status()["interfaces"][0]["mlids_in_use"].as_u64().unwrap() < 60);
    assert_eq!(lab.sm.errors(), NO_ERRORS);
}

/// The share of the MLIDs, in per cent, that is free after so many hosts have sprayed.
fn free_after(lab: &Lab, count: usize, spray: impl Fn(usize) -> Flow) -> usize {
    let _agents: Vec<_> = (1..=count).map(|host| lab.host(host).agent("")).collect();

    (1..=count).map(spray).collect::<Vec<_>>().into_iter().for_each(|it| _ = it.wait());

    sleep(secs(3));
    let free = 100 - 100 * lab.sa.mlids().len() / Fabric::MLIDS;
    println!("{count} sprayers leave {free}% free");
    free
}

/// Each sprays flat out, from the address that it is given.
fn free_after_sprayers(count: usize, first_group: fn(usize) -> String) -> usize {
    let lab = Lab::builder().hosts(count + 1).start();
    free_after(&lab, count, |host| {
        let sender = lab.host(host).send(&first_group(host)).uid(uid::NOBODY);
        sender.groups(1500).start_burst(9000)
    })
}

fn own_groups(host: usize) -> String {
    format!("239.{}.0.1", 200 + host)
}

#[test]
#[ignore = "needs the lab: make test"]
fn three_hosts_that_go_round_1500_groups_flat_out_leave_two_fifths_free() {
    assert!(free_after_sprayers(3, own_groups) >= 40);
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_spray_stops_at_the_reserve_where_the_driver_does_the_joining() {
    for gap in [0, 5].map(millis) {
        let lab = Lab::start();
        lab.host(1).run("echo 1 >/sys/class/net/ib1/umcast");
        let _agent = lab.host(1).agent("");

        lab.host(1).send("239.60.0.1").uid(uid::NOBODY).gap(gap).spray(900);

        sleep(secs(15));
        assert!((480..=512).contains(&lab.sa.mlids().len()), "{}", lab.sa.mlids().len());
    }
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_table_whose_size_is_hidden_is_taken_for_a_small_one_until_it_is_set() {
    let partitions = "Default=0x7fff : ALL=limited, SELF=full ;
        Tenant=0x8001, ipoib : ALL_CAS=full ;";
    let lab = Lab::builder().mlids(4096).partitions(partitions).without_carrier().start();
    let tenant = lab.host(1).add_child(0x8001, ChildBy::IpLink);
    let agent = lab.host(1).agent("");
    let spray = |first| {
        lab.host(1).send(first).on(&tenant).uid(uid::NOBODY).gap(millis(1)).spray(700);
        sleep(secs(10));
        lab.sa.mlids().len()
    };

    assert!((480..=512).contains(&spray("239.60.0.1")));
    logged(&agent, "table-size-unknown");
    reload(&agent, "mlid_capacity = 4096");
    assert!(spray("239.61.0.1") > 900);
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_group_counts_for_as_long_as_gc_interval_makes_the_driver_keep_it() {
    const SYSCTL: &str = "/proc/sys/net/ipv4/neigh/default/gc_interval";
    for (interval, pause, kept) in [("5", 20, 0), ("3600", 600, 1)] {
        let usual = std::fs::read(SYSCTL).unwrap();
        std::fs::write(SYSCTL, interval).unwrap();
        let lab = Lab::builder().hosts(2).start();
        lab.host(1).sysctl("net.ipv6.conf.all.disable_ipv6", "1");
        let agent = lab.host(1).agent("sendonly_idle_timeout = \"1s\"");

        lab.host(1).send(GROUP).burst(1);
        sleep(secs(pause));

        let counted = agent.status()["interfaces"][0]["created_groups"].clone();
        let at_the_sa = lab.sa.group(mgid(GROUP)).iter().count();
        std::fs::write(SYSCTL, usual).unwrap();
        assert_eq!((counted, at_the_sa), (kept.into(), kept), "at {interval}");
    }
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
    for (host, allowed) in [(1, 0), (3, 32)] {
        lab.host(host).send("239.33.0.1").uid(uid::ALICE).gap(millis(20)).spray(50);
        sleep(secs(1));
        let created = (1..=50).filter_map(|last| lab.sa.group(mgid(&format!("239.33.0.{last}"))));
        assert_eq!(created.count(), allowed);

        lab.host(host).send(GROUP).uid(uid::ALICE).burst(100);
        assert_whole(&receiver, 100);
    }
    assert_eq!(lab.sm.errors(), NO_ERRORS);
}

mod soak {
    use super::*;

    #[test]
    #[ignore = "needs the lab: make soak"]
    fn fourteen_hosts_that_spray_flat_out_leave_a_tenth_free() {
        assert!(free_after_sprayers(14, own_groups) >= 10);
    }

    #[test]
    #[ignore = "needs the lab: make soak"]
    fn so_do_fourteen_that_spray_the_same_groups() {
        assert!(free_after_sprayers(14, |_| "239.200.0.1".into()) >= 10);
    }

    #[test]
    #[ignore = "needs the lab: make soak"]
    fn so_do_fourteen_that_swamp_the_sa_with_the_same_groups() {
        let lab = Lab::builder().hosts(15).busy_sm().start();
        let free = free_after(&lab, 14, |host| {
            let sender = lab.host(host).send("239.200.0.1").uid(uid::NOBODY);
            sender.groups(1500).gap(millis(1)).start_burst(3000)
        });
        assert!(free >= 10);
    }
}
