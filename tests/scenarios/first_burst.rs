//! A first burst arrives whole and in order, however slow the SA.

use std::time::Duration;

use ibmcast_lab::*;

use crate::support::*;

fn bursts_arrive_whole(settings: &str) {
    let lab = Lab::start();
    let _agent = lab.host(1).agent(settings);
    lab.fabric.delay_switch_programming(millis(1));
    let mut number = 0;
    for delay in [0, 5, 50] {
        for gap in [0, 100, 1000] {
            for prefix in ["239.2.0.", "ff05::2:"] {
                number += 1;
                let group = format!("{prefix}{number}");
                let receiver = lab.host(2).listen(&group);
                lab.fabric.delay_sa(millis(delay));

                let sent = lab.host(1).send(&group).gap(Duration::from_micros(gap)).burst(1000);

                assert_eq!(sent.failed, 0);
                assert_whole(&receiver, 1000);
            }
        }
    }
    assert_eq!(lab.fabric.ring_losses(), [0; 4]);
}

#[test]
#[ignore = "needs the lab: make test"]
fn when_senders_create() {
    bursts_arrive_whole(CREATE);
}

#[test]
#[ignore = "needs the lab: make test"]
fn when_senders_only_join() {
    bursts_arrive_whole(JOIN_EXISTING);
}

#[test]
#[ignore = "needs the lab: make test"]
fn of_fragmented_datagrams() {
    let lab = Lab::start();
    let _agent = lab.host(1).agent(CREATE);
    for group in [GROUP, GROUP_V6] {
        let receiver = lab.host(2).listen(group);
        lab.fabric.delay_sa(millis(50));

        lab.host(1).send(group).size(5000).burst(1000);

        assert_whole(&receiver, 1000);
    }
}

#[test]
#[ignore = "needs the lab: make test"]
fn to_a_pinned_group_without_waiting_for_the_sa() {
    let lab = Lab::start();
    let _agent = lab.host(1).agent(&pin("ib1", GROUP, "sendonly"));
    let receiver = lab.host(2).listen(GROUP);
    lab.fabric.delay_sa(millis(50));

    lab.host(1).send(GROUP).burst(1000);

    assert!(assert_whole(&receiver, 1000).first_latency < Some(millis(50)));
    assert_eq!(sets(&lab, 1, mgid(GROUP)), 1);
}

#[test]
#[ignore = "needs the lab: make test"]
fn after_two_idle_minutes() {
    let lab = Lab::start();
    let _agent = lab.host(1).agent(CREATE);
    let receiver = lab.host(2).listen(GROUP);
    lab.fabric.delay_sa(millis(50));
    for _ in 0..2 {
        lab.host(1).send(GROUP).burst(1000);
        assert_whole(&receiver, 1000);
        sleep(secs(120));
    }
    assert_eq!(sets(&lab, 1, mgid(GROUP)), 1);
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_flat_out_sender_loses_no_more_than_with_the_kernel_alone() {
    let lab = Lab::start();
    let _agent = lab.host(1).agent(CREATE);
    let cases = [
        (0, 64, ["239.3.0.1", "239.3.0.2"]),
        (50, 64, ["ff05::3:1", "ff05::3:2"]),
        // These fill the user's share of the daemon's memory before the SA answers.
        (500, 1990, ["239.3.0.3", "239.3.0.4"]),
    ];
    for (delay, size, groups) in cases {
        let [with_agent, alone] = [(1, groups[0]), (3, groups[1])].map(|(host, group)| {
            lab.fabric.delay_sa(millis(0));
            let receiver = lab.host(2).listen(group);
            lab.fabric.delay_sa(millis(delay));
            lab.host(host).send(group).size(size).burst(30_000);
            sleep(secs(2));
            receiver.tally()
        });
        assert!(with_agent.received >= alone.received, "{with_agent:?} {alone:?}");
        assert_eq!((with_agent.received, with_agent.duplicates), (30_000, 0));
    }
}

#[test]
#[ignore = "needs the lab: make test"]
fn is_left_to_the_kernel_where_no_delay_is_allowed_and_the_limits_still_hold() {
    let lab = Lab::start();
    let agent = lab.host(1).agent("max_packet_delay = 0\nmax_created_groups = 20");
    let receiver = lab.host(2).listen(GROUP);

    agent.signal(Signal::SIGSTOP);
    lab.host(1).send(GROUP).burst(10);
    assert!(assert_whole(&receiver, 10).first_latency < Some(millis(1)));
    agent.signal(Signal::SIGCONT);
    lab.host(1).send("239.4.0.1").spray(100);
    sleep(secs(3));

    assert_eq!(entry(&agent, GROUP)["held"], "sendonly");
    let created = (1..=100).filter_map(|last| lab.sa.group(mgid(&format!("239.4.0.{last}"))));
    assert!((10..20).contains(&created.count()));
}

#[test]
#[ignore = "needs the lab: make test"]
fn is_not_delayed_by_an_interface_that_cannot_get_ready() {
    let lab = Lab::builder().links_down().start();
    let agent = lab.host(1).agent("");
    // librdmacm opens it again for its first bind.
    lab.host(1).run("rm /dev/infiniband/uverbs1");
    (1..=2).for_each(|host| lab.host(host).link_up());
    sleep(secs(10));
    logged(&agent, "cannot-hold");
    let receiver = lab.host(2).listen(NTP);

    for _ in 0..3 {
        lab.host(1).send(NTP).burst(1);
        assert!(assert_whole(&receiver, 1).first_latency < Some(millis(5)));
        sleep(secs(64));
    }
}

#[test]
#[ignore = "needs the lab: make test"]
fn to_a_held_group_that_the_driver_left_with_a_receiver_arrives_whole() {
    let lab = Lab::start();
    let agent = lab.host(1).agent("");
    let (remote, local) = (lab.host(2).listen(GROUP), lab.host(1).listen(GROUP));
    lab.host(1).send(GROUP).burst(10);
    assert_whole(&remote, 10);
    drop(local);
    sleep(secs(1));
    assert_eq!(entry(&agent, GROUP)["held"], "sendonly");

    // The driver's worker, which joins again, does not run meanwhile.
    lab.host(1).send(GROUP).on_own_processor().burst(1000);

    assert_whole(&remote, 1000);
}
