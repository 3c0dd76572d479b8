//! Ordinary senders, all of whose groups have receivers.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{fs, thread};

use ibmcast_lab::*;

use super::{MAX_PACKET_DELAY, Side, fabric, settled, shortfall};
use crate::support::*;

const FIRST: &str = "239.10.0.0";
const OTHERS: &str = "239.20.0.0";
const ADDRESSES: usize = 500;

#[track_caller]
fn assert_parity(mlids: usize, workload: impl Fn(&Lab, Side) -> Vec<Arrival>) {
    assert_parity_on(3, mlids, workload);
}

#[track_caller]
fn assert_parity_on(hosts: usize, mlids: usize, workload: impl Fn(&Lab, Side) -> Vec<Arrival>) {
    let alone = workload(&fabric(hosts, mlids), Side::KernelAlone);
    assert!(!alone.is_empty(), "the workload delivers nothing on the kernel alone");
    // The lab prints its logs only if it is still there.
    let lab = fabric(hosts, mlids);
    assert_eq!(shortfall(&alone, &workload(&lab, Side::WithDaemon)), None);
}

/// Does something that brings `count` new groups to the SA, and waits for them.
fn with_new_groups<T>(lab: &Lab, count: u32, action: impl FnOnce() -> T) -> T {
    let wanted = lab.sa.mlids().len() + count as usize;
    let result = action();
    eventually(secs(120), "the groups exist", || {
        sleep(secs(1));
        lab.sa.mlids().len() >= wanted
    });
    // A slow SM may have thousands of repeated joins yet to answer, on one side and not the other.
    // Reading the wire log also keeps it from overflowing.
    eventually(secs(120), "the SA is at rest", || {
        lab.wire();
        let since = now();
        sleep(secs(1));
        lab.wire().since(since).answers().len() < 100
    });
    result
}

fn listen(lab: &Lab, host: usize, first: &str, count: u32) -> Receiver {
    with_new_groups(lab, count, || lab.host(host).listen_to_many(first, count))
}

/// Sends to each of the groups from `FIRST` once in a period.
fn publisher(lab: &Lab, groups: u32, period: Duration) -> Sender {
    lab.host(1).send(FIRST).uid(uid::ALICE).groups(groups).gap(period / groups)
}

/// Each host from the second on has `ADDRESSES` of them, since the kernel's work for one address grows
/// with the number that its interface has.
fn new_ipv6_neighbours(lab: &Lab, side: Side, count: u32) -> Vec<Arrival> {
    for threshold in 1..=3 {
        let path = format!("/proc/sys/net/ipv6/neigh/default/gc_thresh{threshold}");
        fs::write(path, "32768").unwrap();
    }
    let lasts: Vec<_> = (1..=count).collect();
    let listen = |(lasts, number): (&[u32], usize)| {
        let host = lab.host(number);
        let add = |last| format!("address add fd00::1:{last:x}/64 dev ib{number} nodad");
        with_new_groups(lab, lasts.len() as u32, || host.ip_batch(lasts.iter().map(add)));
        // The driver keeps 3 packets while it asks for the path to a port. Real neighbours have a port each.
        assert!(lab.host(1).ping(host.ipv4()));
        host.listen_to_many("fd00::1:1", 0)
    };
    let receivers: Vec<_> = lasts.chunks(ADDRESSES).zip(2..).map(listen).collect();
    let _daemon = side.daemon(lab);

    lab.host(1).send("fd00::1:1").gap(millis(2)).spray(count);

    receivers.iter().flat_map(settled).collect()
}

fn cold_publisher(lab: &Lab, side: Side, groups: u32, rounds: u32) -> Vec<Arrival> {
    let receiver = listen(lab, 2, FIRST, groups);
    let daemon = side.daemon(lab);
    daemon.iter().for_each(Agent::schedule_as_its_unit_does);

    publisher(lab, groups, secs(1)).burst((groups * rounds).into());

    settled(&receiver)
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_flat_out_snapshot_of_100_groups_that_the_daemon_trails() {
    assert_parity(1024, |lab, side| {
        let receiver = listen(lab, 2, FIRST, 100);
        let daemon = side.daemon(lab);
        daemon.iter().for_each(|daemon| daemon.renice(5));

        publisher(lab, 100, Duration::ZERO).burst(20_000);

        settled(&receiver)
    });
}

#[test]
#[ignore = "needs the lab: make test"]
fn fragmented_datagrams_to_150_new_groups() {
    assert_parity(1024, |lab, side| {
        let (_daemon, receiver) = (side.daemon(lab), listen(lab, 2, FIRST, 150));

        publisher(lab, 150, Duration::ZERO).size(5000).burst(600);

        settled(&receiver)
    });
}

#[test]
#[ignore = "needs the lab: make test"]
fn two_snapshots_of_400_groups_and_a_slow_sa() {
    assert_parity(1024, |lab, side| {
        let (receiver, _daemon) = (listen(lab, 2, FIRST, 800), side.daemon(lab));
        lab.fabric.delay_sa(millis(500));

        // The second finds the table past the reserve.
        for first in [FIRST, "239.10.1.144"] {
            lab.host(1).send(first).uid(uid::ALICE).non_blocking().spray(400);
            sleep(secs(15));
        }

        settled(&receiver)
    });
}

#[test]
#[ignore = "needs the lab: make test"]
fn new_groups_past_the_reserve_while_the_sa_is_silent() {
    for silence in [2500, 6000, 8000].map(millis) {
        assert_parity(1024, |lab, side| {
            let (_others, _daemon) = (listen(lab, 0, OTHERS, 550), side.daemon(lab));
            let receiver = listen(lab, 2, FIRST, 20);
            // This user has had the few dozen groups that the reserve leaves to each.
            lab.host(1).send("239.30.0.1").uid(uid::ALICE).gap(millis(5)).spray(50);
            sleep(secs(1));
            lab.fabric.delay_sa(millis(50));

            lab.fabric.drop_sa_percent(100);
            let flows = publisher(lab, 20, millis(20)).start_burst(20);
            sleep(silence);
            lab.fabric.drop_sa_percent(0);

            flows.wait();
            settled(&receiver)
        });
    }
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_blocking_sender_of_full_datagrams_and_a_slow_sa() {
    assert_parity(1024, |lab, side| {
        let (_daemon, receiver) = (side.daemon(lab), lab.host(2).listen(GROUP));
        lab.fabric.delay_sa(millis(500));

        lab.host(1).send(GROUP).uid(uid::ALICE).size(1990).burst(15_000);

        settled(&receiver)
    });
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_node_that_receives_1000_groups_and_then_sends() {
    assert_parity(8192, |lab, side| {
        let (_daemon, receiver) = (side.daemon(lab), listen(lab, 2, FIRST, 100));
        let _own = listen(lab, 1, OTHERS, 1000);
        sleep(secs(10));

        publisher(lab, 100, millis(200)).burst(1000);

        settled(&receiver)
    });
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_blocking_sender_behind_a_shaper() {
    assert_parity(1024, |lab, side| {
        lab.host(1).shape("20mbit");
        let (_daemon, receiver) = (side.daemon(lab), lab.host(2).listen(GROUP));
        // Long enough for all of it to be written, if nothing holds the sender back.
        lab.fabric.delay_sa(millis(200));

        lab.host(1).send(GROUP).uid(uid::ALICE).size(1400).burst(8000);

        settled(&receiver)
    });
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_daemon_at_nice_19_on_busy_processors() {
    const SENT: u64 = 3000;
    assert_parity(1024, |lab, side| {
        let (daemon, receiver) = (side.daemon(lab), lab.host(2).listen(GROUP));
        daemon.iter().for_each(|daemon| daemon.renice(19));
        let flow = lab.host(1).send(GROUP).uid(uid::ALICE).gap(millis(1));

        let done = AtomicBool::new(false);
        thread::scope(|scope| {
            for _ in 0..2 * thread::available_parallelism().unwrap().get() {
                #[allow(clippy::missing_spin_loop, reason = "the hint is slow to emulate")]
                scope.spawn(|| while !done.load(Ordering::Relaxed) {});
            }
            flow.burst(SENT);
            done.store(true, Ordering::Relaxed);
        });

        // What a starved daemon has kept by then may be later, but must arrive.
        let mut arrivals = settled(&receiver);
        let early = |arrival: &&mut Arrival| millis(arrival.sequence) <= MAX_PACKET_DELAY;
        arrivals.iter_mut().filter(early).for_each(|arrival| arrival.delay = Duration::ZERO);
        arrivals
    });
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_late_receiver_on_a_table_that_others_have_half_filled() {
    assert_parity(1024, |lab, side| {
        let _others = listen(lab, 0, OTHERS, 550);
        let _daemon = side.daemon(lab);
        publisher(lab, 20, millis(100)).burst(1400);
        let receiver = lab.host(2).listen_to_many(FIRST, 20);
        sleep(millis(500));

        publisher(lab, 20, millis(100)).burst(800);

        settled(&receiver)
    });
}

#[test]
#[ignore = "needs the lab: make test"]
fn an_nftables_egress_rule_that_allows_one_user() {
    assert_parity(1024, |lab, side| {
        let _daemon = side.daemon(lab);
        lab.host(1).run(&format!(
            "modprobe -a crc32c_generic nf_tables; nft 'table netdev site {{ chain out {{
                type filter hook egress device ib1 priority 0;
                ip daddr {GROUP} meta skuid {} accept; ip daddr {GROUP} drop; }}; }}'",
            uid::ALICE
        ));
        let receiver = lab.host(2).listen(GROUP);
        // Otherwise it is chance, on either side, whether the switch is written in time.
        lab.fabric.delay_sa(millis(50));

        lab.host(1).send(GROUP).uid(uid::BOB).burst(5);
        // What the driver had queued meets the rule again, and has no owner once its socket is closed.
        let allowed = lab.host(1).send(GROUP).uid(uid::ALICE).gap(millis(20)).burst(20);

        let arrivals = settled(&receiver);
        assert!(arrivals.iter().all(|arrival| arrival.sender_started == allowed.started));
        arrivals
    });
}

mod soak {
    use super::*;

    #[test]
    #[ignore = "needs the lab: make soak"]
    fn a_flat_out_sender_of_60_kb_datagrams() {
        assert_parity(1024, |lab, side| {
            let (_daemon, receiver) = (side.daemon(lab), lab.host(2).listen(GROUP));

            lab.host(1).send(GROUP).uid(uid::ALICE).size(60_000).burst(500);

            settled(&receiver)
        });
    }

    #[test]
    #[ignore = "needs the lab: make soak"]
    fn bursts_to_new_groups_under_a_hundred_reloads_a_second() {
        assert_parity(1024, |lab, side| {
            let (daemon, receiver) = (side.daemon(lab), listen(lab, 2, FIRST, 100));

            for number in 0..100 {
                let burst = lab.host(1).send(&format!("239.10.0.{number}")).start_burst(5);
                for _ in 0..10 {
                    daemon.iter().for_each(|daemon| daemon.signal(Signal::SIGHUP));
                    sleep(millis(10));
                }
                burst.wait();
            }

            settled(&receiver)
        });
    }

    #[test]
    #[ignore = "needs the lab: make soak"]
    fn one_datagram_to_each_of_900_new_ipv6_neighbours() {
        assert_parity_on(4, 1024, |lab, side| new_ipv6_neighbours(lab, side, 900));
    }

    #[test]
    #[ignore = "needs the lab: make soak"]
    fn a_cold_publisher_of_1000_groups() {
        assert_parity(1024, |lab, side| cold_publisher(lab, side, 1000, 3));
    }

    #[test]
    #[ignore = "needs the lab: make soak"]
    fn a_start_under_1000_slow_flows() {
        assert_parity(1024, |lab, side| {
            lab.host(1).prepare_for_gate();
            let receiver = listen(lab, 2, FIRST, 1000);
            let flows = publisher(lab, 1000, secs(2)).start_burst(4000);
            sleep(secs(3));

            let _daemon = side.daemon(lab);

            flows.wait();
            // The kernel loses some first datagrams, before there is any daemon.
            settled(&receiver).into_iter().filter(|arrival| arrival.sequence >= 1000).collect()
        });
    }

    #[test]
    #[ignore = "needs the lab: make soak"]
    fn one_datagram_to_each_of_5000_new_ipv6_neighbours() {
        assert_parity_on(12, 16_384, |lab, side| new_ipv6_neighbours(lab, side, 5000));
    }

    #[test]
    #[ignore = "needs the lab: make soak"]
    fn a_cold_publisher_of_3000_groups() {
        assert_parity(16_384, |lab, side| cold_publisher(lab, side, 3000, 5));
    }

    #[test]
    #[ignore = "needs the lab: make soak"]
    fn a_cold_publisher_of_5000_groups() {
        assert_parity(16_384, |lab, side| cold_publisher(lab, side, 5000, 3));
    }
}
