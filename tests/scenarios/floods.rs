//! One user's flood hurts neither the fabric, the daemon nor another user.

use std::time::Duration;

use ibmcast_lab::*;
use socket2::{Domain, Socket, Type};

use crate::support::*;

#[test]
#[ignore = "needs the lab: make test"]
fn a_hundred_thousand_groups_and_two_floods() {
    let lab = Lab::start();
    let agent = lab.host(1).agent(&rule("239.100.0.0/16", "join-existing"));
    let heard: Vec<_> = (1..=4).map(|last| format!("239.101.0.{last}")).collect();
    let receivers: Vec<_> = heard.iter().map(|group| lab.host(2).listen(group)).collect();
    let mallory = |group| lab.host(1).send(group).uid(uid::NOBODY);
    mallory("239.100.0.1").burst(1);
    let since = now();

    let spray = mallory("239.110.0.1").start_spray(100_000);
    let closed = mallory("239.100.0.1").flow(Duration::ZERO);
    sleep(millis(400));
    let undecided = mallory("239.100.0.2").size(1500).flow(Duration::ZERO);
    for (group, receiver) in heard.iter().zip(&receivers) {
        sleep(millis(500));
        lab.host(1).send(group).uid(uid::ALICE).burst(1);
        assert!(assert_whole(receiver, 1).first_latency < Some(secs(1)));
    }
    drop((closed, undecided));
    assert_eq!(spray.wait().sent, 100_000);
    lab.host(1).send(NTP).uid(uid::BOB).burst(1);
    sleep(secs(1));

    assert!(lab.sa.group(mgid(NTP)).is_some(), "another user may still create");
    assert!(lab.sa.mlids().len() <= Fabric::MLIDS / 2);
    assert!(["239.100.0.1", "239.100.0.2"].iter().all(|group| sets(&lab, 1, mgid(group)) == 0));
    assert!(agent.peak_bytes() < 64 << 20);
    // Joins are bounded by the reserve, and questions that find nothing by the rate limit.
    let sent = |method| lab.wire().of(1).since(since).messages(method);
    let [joins, leaves] = [Method::Set, Method::Delete].map(|method| sent(method).len());
    assert!(joins <= Fabric::MLIDS / 2 + 64 && leaves <= 64, "{joins} joins, {leaves} leaves");
    let times: Vec<_> = sent(Method::Get).iter().map(|request| request.time).collect();
    let allowed = |(sent, time): (usize, &Duration)| {
        sent as f64 <= 1000.0 + 50.0 * (*time - since).as_secs_f64()
    };
    assert!(times.len() > 1000 && times.iter().enumerate().all(allowed));
    assert!(busiest(&log_times(&agent), secs(1)) < 10);
    let status = agent.status();
    let dropped = [&status["interfaces"][0]["packets"]["overflowed"], &status["flood_drops"]];
    assert!(dropped.iter().filter_map(|count| count.as_u64()).sum::<u64>() > 50_000, "{dropped:?}");
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_user_who_has_filled_the_tap_can_send_again_and_a_sprayed_group_serves_others() {
    let lab = Lab::start();
    let agent = lab.host(1).agent(JOIN_EXISTING);
    let (first, sprayed) = (lab.host(2).listen(GROUP), lab.host(2).listen("239.121.6.1"));
    sleep(secs(10));
    burst_while_stopped(&lab, &agent, NTP, 17_000);

    assert_is_a_users_room(17_000 - agent.status()["flood_drops"].as_u64().unwrap());
    lab.host(1).send(GROUP).uid(uid::ALICE).burst(10);
    assert_whole(&first, 10);

    // A list would answer for the sprayed group, which is to stay in the queue.
    lab.fabric.ignore_table_queries(true);
    // The queue is served from both ends. Until the spray is over, any group may be at one.
    lab.fabric.delay_sa(millis(500));
    lab.host(1).send("239.121.0.1").uid(uid::NOBODY).spray(2500);
    lab.fabric.delay_sa(millis(0));
    sleep(secs(1));
    assert_eq!(sprayed.tally().received, 0);
    lab.host(1).send("239.121.6.1").uid(uid::BOB).burst(1);
    sprayed.wait_for(2, secs(1));
}

fn log_times(agent: &Agent) -> Vec<Duration> {
    let time = |line: &str| humantime::parse_rfc3339(line.split(' ').next().unwrap()).unwrap();
    agent
        .log()
        .lines()
        .map(|line| time(line).duration_since(std::time::UNIX_EPOCH).unwrap())
        .collect()
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_flood_to_an_undecided_group_overflows_and_does_not_open_the_gate() {
    let lab = Lab::start();
    let agent = lab.host(1).agent(JOIN_EXISTING);
    let receiver = lab.host(2).listen(GROUP);
    lab.fabric.delay_sa(millis(1500));

    let flood = lab.host(1).send(NTP).uid(uid::NOBODY).size(1900).flow(Duration::ZERO);
    sleep(secs(1));
    lab.fabric.delay_sa(millis(0));
    lab.host(1).send(GROUP).uid(uid::ALICE).burst(1000);

    assert_whole(&receiver, 1000);
    let sent = flood.stop().sent;
    sleep(secs(1));
    let (status, packets) = (agent.status(), entry(&agent, NTP)["packets"].clone());
    let counts = [&status["flood_drops"], &packets["refused"]].map(|count| count.as_u64().unwrap());
    assert!(counts[0] > 0 && counts.iter().sum::<u64>() == sent, "{counts:?} of {sent}");
    assert_eq!(sets(&lab, 1, mgid(NTP)), 0);
    assert!(agent.peak_bytes() < 64 << 20);
}

#[test]
#[ignore = "needs the lab: make test"]
fn one_user_cannot_spend_anothers_share_of_the_cap() {
    let lab = Lab::start();
    let agent = lab.host(1).agent("max_created_groups = 64");

    lab.host(1).send("239.120.0.1").uid(uid::NOBODY).spray(200);
    lab.host(1).send(NTP).uid(uid::ALICE).burst(1);

    sleep(secs(1));
    assert!(lab.sa.group(mgid(NTP)).is_some() && lab.sa.group(mgid("239.120.0.100")).is_none());
    // A sprayer may have fifteen sixteenths of the cap. The kernel's own groups count too.
    let created = agent.status()["interfaces"][0]["created_groups"].as_u64().unwrap();
    assert!((61..=64).contains(&created), "{created}");
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_packet_socket_with_any_mark_is_no_replay() {
    let lab = Lab::start();
    let agent = lab.host(1).agent(&rule(NTP, "drop"));
    let index: u32 = lab.host(1).run("cat /sys/class/net/ib1/ifindex").trim().parse().unwrap();
    let mut frame = vec![0, 0xff, 0xff, 0xff];
    frame.extend(mgid(NTP).octets());
    frame.extend([8, 0, 0, 0, 0x45, 0, 0, 20, 0, 0, 0, 0, 1, 253, 0, 0, 10, 0, 0, 2, 224, 0, 1, 1]);

    frame.resize(100, 0);

    lab.host(1).enter(|| {
        let socket = Socket::new(Domain::PACKET, Type::RAW, None).unwrap();
        socket.bind(&packet_address(index)).unwrap();
        for mark in [0, 1, 0x1b11, u32::MAX] {
            socket.set_mark(mark).unwrap();
            socket.send(&frame).unwrap();
        }
    });

    sleep(secs(1));
    assert_eq!(sets(&lab, 1, mgid(NTP)), 0);
    assert_eq!(entry(&agent, NTP)["packets"]["refused"], 4);
}

#[allow(unsafe_code)]
fn packet_address(index: u32) -> socket2::SockAddr {
    let mut storage = socket2::SockAddrStorage::zeroed();
    // SAFETY: the storage is large enough for a `sockaddr_ll`, for which all zeros is valid.
    unsafe {
        let address = storage.view_as::<libc::sockaddr_ll>();
        address.sll_family = libc::AF_PACKET as u16;
        address.sll_ifindex = index.cast_signed();
        socket2::SockAddr::new(storage, size_of::<libc::sockaddr_ll>() as u32)
    }
}
