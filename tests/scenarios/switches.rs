//! First packets wait until the switches have been written, and not much longer.

use std::time::Duration;

use ibmcast_lab::*;

use crate::support::*;

const FIRST: &str = "239.5.0.0";

fn group(trial: u32) -> String {
    format!("239.5.0.{trial}")
}

fn switch_time(agent: &Agent) -> Option<Duration> {
    agent.status()["ports"][0]["switch_microseconds"].as_u64().map(Duration::from_micros)
}

/// A tree whose hosts have come up and gone quiet, with a receiver for the groups of so many trials.
fn tree_at_rest(tree: Tree, trials: u32) -> (Lab, Receiver) {
    let lab = Lab::builder().tree(tree).start();
    // Each host would solicit routers for ever, and join and leave their group as it does.
    (0..4)
        .for_each(|host| lab.host(host).sysctl(&format!("net.ipv6.conf.ib{host}.accept_ra"), "0"));
    let receiver = lab.host(2).listen_to_many(FIRST, trials);
    // The drivers leave the groups that they sent their reports to.
    sleep(secs(120));
    (lab, receiver)
}

/// Bursts of 1 and of 1000 in turn, each to a new group, from a daemon that has just started.
fn first_bursts_arrive(tree: Tree, trials: u32) {
    let (lab, receiver) = tree_at_rest(tree, trials);
    let agent = lab.host(1).agent("");
    sleep(secs(3));

    let (mut questions, mut worst) = (0, 0.0_f64);
    for (trial, burst) in (0..trials).zip([1, 1000].into_iter().cycle()) {
        let start = now();
        let sent = lab.host(1).send(&group(trial)).on_own_processor().burst(burst);
        sleep(millis(400));
        let arrived = sent.started + assert_whole(&receiver, burst).first_latency.unwrap();

        let wire = lab.wire().since(start);
        let answer = wire.clone().of(1).about(mgid(&group(trial))).answers()[0];
        let ready = wire.path_ready(answer.record.mlid, 1, 2).unwrap();
        worst = worst.max((arrived - sent.started).div_duration_f64(ready - sent.started));
        questions += wire.of(1).messages(Method::Get).len();
    }

    let took = switch_time(&agent).unwrap();
    println!("{tree:?}: {worst:.2} times as late at worst, {questions} questions, {took:?}");
    assert!(worst <= 1.5 && questions <= 4 * trials as usize && took > millis(30));
}

#[test]
#[ignore = "needs the lab: make test"]
fn on_648_hosts_first_bursts_arrive_whole() {
    first_bursts_arrive(Tree::Hosts648, 30);
}

/// The count does not say which of two passes is whose, so both are waited for.
#[test]
#[ignore = "needs the lab: make test"]
fn beside_another_hosts_join_the_wait_ends_soon_after_the_sms_work() {
    let (lab, receiver) = tree_at_rest(Tree::Hosts648, 10);
    let _agent = lab.host(1).agent("");
    sleep(secs(3));

    // Milliseconds until our join, and until the other host's.
    let apart = (0, 500);
    let starts = [apart, apart, (0, 20), (20, 0), apart, (0, 40), (40, 0), apart, (0, 5), (5, 0)];
    for (trial, (ours, others)) in (0..).zip(starts) {
        let start = now();
        let sent = std::thread::scope(|scope| {
            scope.spawn(|| {
                sleep(millis(others));
                lab.host(3).send(&group(trial)).uid(uid::BOB).on_own_processor().burst(1)
            });
            sleep(millis(ours));
            lab.host(1).send(&group(trial)).on_own_processor().burst(100)
        });
        sleep(secs(1));

        let writes = lab.wire().since(start).forwarding().into_iter().map(|write| write.time);
        let done = writes.filter(|time| *time < start + millis(400)).max().unwrap();
        let arrivals = receiver.arrivals();
        let ours: Vec<_> = arrivals.iter().filter(|it| it.sender_started == sent.started).collect();
        let lateness = ours[0].delay.div_duration_f64(done - sent.started);
        println!("{lateness:.2} times as late as the SM was done");
        assert!(ours.len() == 100 && lateness <= 1.5);
    }
}

#[test]
#[ignore = "needs the lab: make test"]
fn on_648_hosts_a_new_neighbour_answers_the_first_solicitation_of_a_new_daemon() {
    let lab = Lab::builder().tree(Tree::Hosts648).start();
    let _agent = lab.host(1).agent("");
    let receiver = lab.host(2).listen_to_many(&lab.host(2).ipv6().to_string(), 0);

    lab.host(1).send(&lab.host(2).ipv6().to_string()).burst(1);

    // The kernel solicits again after a second.
    assert!(assert_whole(&receiver, 1).first_latency < Some(millis(900)));
}

#[test]
#[ignore = "needs the lab: make test"]
fn on_one_switch_a_first_packet_is_at_most_3_ms_behind_the_kernels() {
    let lab = Lab::start();
    let _agent = lab.host(1).agent("");
    let receiver = lab.host(2).listen_to_many(FIRST, 4);
    sleep(secs(20));

    for (trial, delay) in (0..).zip([0, 0, 5, 50]) {
        lab.fabric.delay_sa(millis(delay));
        let [ours, kernels] = [1, 3].map(|host| {
            lab.host(host).send(&group(trial)).burst(1);
            assert_whole(&receiver, 1).first_latency.unwrap()
        });
        println!("{ours:.2?} against {kernels:.2?}");
        assert!(ours <= kernels + millis(3), "{ours:?} against {kernels:?}");
    }
}

#[test]
#[ignore = "needs the lab: make test"]
fn where_the_count_tells_nothing_the_wait_is_bounded_and_long_enough() {
    for activity in [Activity::Frozen, Activity::Ignored] {
        let lab = Lab::start();
        lab.fabric.show_sm_activity(activity);
        let agent = lab.host(1).agent("");
        let receiver = lab.host(2).listen_to_many(FIRST, 2);
        // Or the SM may still be at work for the receiver, and need two passes.
        sleep(secs(1));
        lab.fabric.delay_switch_programming(millis(200));

        for (trial, longest) in [(0, 800), (1, 300)] {
            lab.host(1).send(&group(trial)).burst(100);
            assert!(assert_whole(&receiver, 100).first_latency < Some(millis(longest)));
            sleep(secs(20));
        }
        assert_eq!(switch_time(&agent), None);
    }
}

mod soak {
    use super::*;

    #[test]
    #[ignore = "needs the lab: make soak"]
    fn an_sm_that_is_always_busy_or_sweeps_is_waited_for_within_the_limit() {
        let lab = Lab::builder().tree(Tree::Hosts648).start();
        let receiver = lab.host(2).listen_to_many(FIRST, 2);
        sleep(secs(2));
        let _agent = lab.host(1).agent("");
        lab.host(1).send(NTP).burst(1);
        sleep(secs(20));
        let first_burst = |trial| {
            let start = now();
            lab.host(1).send(&group(trial)).on_own_processor().burst(100);
            let waited = assert_whole(&receiver, 100).first_latency.unwrap();
            let questions = lab.wire().since(start).of(1).messages(Method::Get).len();
            println!("waited {waited:.1?}, with {questions} questions");
            assert!(waited < secs(1) && questions <= 8);
        };

        let joins = lab.host(3).send("239.6.0.0").groups(100).on_own_processor().flow(millis(20));
        sleep(millis(100));
        first_burst(0);
        drop(joins);
        sleep(secs(2));

        lab.sm.reload();
        first_burst(1);
    }

    #[test]
    #[ignore = "needs the lab: make soak"]
    fn a_hundred_bursts_of_each_size_on_648_hosts() {
        first_bursts_arrive(Tree::Hosts648, 200);
    }

    #[test]
    #[ignore = "needs the lab: make soak"]
    fn a_hundred_bursts_of_each_size_on_2048_hosts() {
        first_bursts_arrive(Tree::Hosts2048, 200);
    }
}
