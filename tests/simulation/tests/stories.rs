//! The core's decisions, one story each, in virtual time.

use std::time::Duration;

use ibmcast_core::Cause;
use ibmcast_simulation::Step::*;
use ibmcast_simulation::node::{ALIAS, INDEX, IPV6, TWIN, address, mgid};
use ibmcast_simulation::{FULL, SENDONLY, Step, World};

const JOIN_EXISTING: &str = "create_sendonly_mcast_groups = 0";

fn millis(count: u64) -> Step {
    Wait(Duration::from_millis(count))
}

fn secs(count: u64) -> Step {
    millis(1000 * count)
}

fn burst(group: u32, count: u32) -> Step {
    Send { group, count, gap: Duration::from_micros(10) }
}

fn flow(group: u32, seconds: u32) -> Step {
    Send { group, count: 10 * seconds, gap: Duration::from_millis(100) }
}

fn play<const N: usize>(world: &mut World, steps: [Step; N]) {
    for step in &steps {
        world.apply(step);
    }
}

fn node(settings: &str) -> World {
    let mut world = World::new(1, 1024);
    play(&mut world, [Settings(settings.into()), secs(5)]);
    (world.ledger.requests, world.ledger.questions) = (0, 0);
    world
}

fn times_reported(world: &World, cause: &Cause) -> usize {
    world.ledger.notices.iter().filter(|notice| notice.cause == *cause).count()
}

#[test]
fn a_first_burst_costs_one_join_and_three_questions_and_arrives_whole() {
    let mut world = node("");
    play(
        &mut world,
        [RemoteListen(1), SaDelay(Duration::from_millis(50)), secs(7), burst(1, 5000), secs(6)],
    );
    assert_eq!((world.ledger.proof.delivered, world.ledger.requests), (5000, 1 + 3));
}

#[test]
fn a_hold_ends_within_a_tenth_after_its_timeout() {
    let mut world = node("sendonly_idle_timeout = \"200s\"");
    play(&mut world, [burst(1, 1), secs(199)]);
    assert_eq!(world.join_state(1), SENDONLY);
    play(&mut world, [secs(22)]);
    assert_eq!(world.sm.mlid(mgid(1)), None);
}

#[test]
fn a_missing_group_is_asked_about_ever_more_rarely_and_reported_once() {
    let mut world = node(&format!("{JOIN_EXISTING}\naudit_interval = \"off\""));
    play(&mut world, [flow(1, 60), secs(61)]);
    assert!((13..=17).contains(&world.ledger.requests), "{}", world.ledger.requests);
    assert_eq!(times_reported(&world, &Cause::NoListener), 1);

    world.ledger.requests = 0;
    play(&mut world, [secs(600)]);
    assert_eq!(world.ledger.requests, 0, "no packets, no questions");
}

#[test]
fn the_packet_that_prompts_a_recheck_is_kept() {
    let mut world = node(JOIN_EXISTING);
    play(&mut world, [burst(1, 1), secs(1), RemoteListen(1), secs(60), burst(1, 1), secs(1)]);
    assert_eq!(world.ledger.delivered(), 1);
}

#[test]
fn a_spray_stops_short_of_the_reserve_and_within_the_rate_limit() {
    let mut world = node("");
    play(&mut world, [Spray { first: 100, count: 20_000 }, secs(10), burst(1, 1), secs(1)]);
    assert_eq!(world.join_state(1), SENDONLY, "another user may still create");
    play(&mut world, [secs(50)]);
    let created = world.sm.memberships(1).count();
    assert!((470..=512).contains(&created), "{created}");
    assert!(world.ledger.requests > 2000);
}

#[test]
fn a_list_of_groups_does_not_vouch_for_those_that_a_spray_gives_back() {
    let mut world = node("");
    play(&mut world, [burst(1, 1), secs(1)]);
    (2000..2400).for_each(|group| play(&mut world, [RemoteListen(group)]));
    play(&mut world, [SaDelay(Duration::from_millis(150)), Spray { first: 100, count: 1500 }]);
    play(&mut world, [secs(20)]);
    let created = (100..1600).filter(|group| world.join_state(*group) != 0).count();
    assert!((32..=512 - 400).contains(&created), "{created}");
}

#[test]
fn a_backlog_of_our_own_is_not_a_silent_sa() {
    let mut world = node(JOIN_EXISTING);
    play(&mut world, [Spray { first: 100, count: 2000 }, secs(30)]);
    assert_eq!((times_reported(&world, &Cause::SaSilent), world.sm.memberships(1).count()), (0, 1));
}

#[test]
fn a_silent_sa_opens_undecided_groups_within_the_cap_and_leaves_closed_ones_closed() {
    let mut world = node(&format!("{JOIN_EXISTING}\nmax_created_groups = 10"));
    let silence =
        Trouble { delay: Duration::ZERO, loss_percent: 100, lasting: Duration::from_secs(20) };
    play(&mut world, [flow(1, 60), secs(1), silence, Spray { first: 100, count: 50 }, secs(15)]);
    assert_eq!(times_reported(&world, &Cause::Undecided), 10);

    play(&mut world, [secs(30)]);
    assert_eq!((times_reported(&world, &Cause::SaBack), world.sm.mlid(mgid(1))), (1, None));
}

#[test]
fn a_spray_gains_nothing_by_a_silence_of_the_sa() {
    let mut world = node("");
    let silence =
        Trouble { delay: Duration::ZERO, loss_percent: 100, lasting: Duration::from_secs(4) };
    play(&mut world, [silence, Spray { first: 100, count: 1500 }, secs(30)]);
    assert_eq!(times_reported(&world, &Cause::SaSilent), 1);
    let created = (100..1600).filter(|group| world.sm.mlid(mgid(*group)).is_some()).count();
    assert!((400..=512).contains(&created), "{created}");
}

#[test]
fn a_known_spray_gains_nothing_by_keeping_the_daemon_from_reading() {
    let mut world = node("");
    let slow = SaDelay(Duration::from_millis(50));
    play(&mut world, [slow, Spray { first: 100, count: 600 }, millis(200)]);
    play(&mut world, [Starve(Duration::from_secs(3)), Spray { first: 700, count: 10 }, secs(2)]);
    play(&mut world, [Spray { first: 710, count: 900 }, secs(30)]);
    let created = (100..1610).filter(|group| world.sm.mlid(mgid(*group)).is_some()).count();
    assert!((400..=512).contains(&created), "{created}");
}

#[test]
fn a_leave_that_is_lost_is_made_good_at_the_next_audit() {
    let mut world = node("sendonly_idle_timeout = \"100s\"");
    let silence =
        Trouble { delay: Duration::ZERO, loss_percent: 100, lasting: Duration::from_secs(35) };
    play(&mut world, [burst(1, 1), secs(99), silence, secs(35)]);
    assert_eq!(world.join_state(1), SENDONLY);
    play(&mut world, [secs(300)]);
    assert_eq!(world.join_state(1), 0);
}

#[test]
fn a_full_pin_that_becomes_sendonly_leaks_nothing() {
    let pin =
        |join| format!("[[pin]]\ninterface = \"ib0\"\ngroup = \"239.1.0.1\"\njoin = \"{join}\"");
    let mut world = node(&pin("full"));
    assert_eq!(world.join_state(1), FULL);
    play(&mut world, [Settings(pin("sendonly")), secs(1)]);
    assert_eq!((world.join_state(1), world.sm.leaks), (SENDONLY, 0));
}

#[test]
fn a_lost_group_is_created_again_with_the_mlid_that_the_kernel_uses() {
    let mut world = node("");
    play(&mut world, [Listen(1), secs(1), Listen(2), secs(5)]);
    let mlid = world.sm.mlid(mgid(2));
    play(&mut world, [Unlisten(1), secs(5), LoseRecord(2), secs(300)]);
    assert_eq!((world.join_state(2), world.sm.mlid(mgid(2))), (FULL, mlid));
    assert_eq!(times_reported(&world, &Cause::Repaired), 1);
}

/// Receivers elsewhere have filled the table to the reserve, and one of theirs has an MLID in it.
fn node_on_a_crowded_fabric() -> World {
    let mut world = node("mlid_reserve = \"99%\"");
    for group in (100..130).chain([IPV6]) {
        play(&mut world, [RemoteListen(group)]);
    }
    play(&mut world, [SaDelay(Duration::from_millis(10)), secs(10)]);
    world
}

#[test]
fn the_gate_enforces_again_after_a_mode_that_was_off_while_packets_waited() {
    let mut world = node("");
    let slow = SaDelay(Duration::from_millis(2300));
    let (off, on) = (Settings("mode = \"off\"".into()), Settings(String::new()));
    play(&mut world, [slow, burst(1, 100), millis(5), off, millis(2100), on, secs(10)]);
    assert_eq!(world.status().waiting_for, [""; 0]);
}

#[test]
fn a_second_destination_that_comes_while_its_group_is_given_back_loses_nothing() {
    let mut world = node_on_a_crowded_fabric();
    play(&mut world, [burst(IPV6, 10), millis(30), burst(ALIAS, 10), secs(6)]);
    assert_eq!((world.ledger.delivered(), times_reported(&world, &Cause::JoinRefused)), (20, 0));
}

#[test]
fn a_new_destination_joins_beside_one_that_has_reached_the_driver() {
    let mut world = node_on_a_crowded_fabric();
    play(&mut world, [burst(IPV6, 10), secs(120), RestartSm, secs(2)]);
    play(&mut world, [burst(IPV6, 10), burst(ALIAS, 10), secs(1)]);
    assert_eq!(world.ledger.delivered(), 30);
}

#[test]
fn the_level_of_the_table_falls_when_a_spray_is_gone() {
    let mut world = node("");
    let level = |world: &World| world.status().interfaces[0].mlids_in_use;
    play(&mut world, [Spray { first: 100, count: 1500 }, secs(30)]);
    assert!(level(&world) > Some(470));
    play(&mut world, [secs(600), burst(1, 1), secs(1)]);
    assert_eq!(level(&world), Some(2));
}

#[test]
fn a_pin_outside_ipoib_is_left_at_a_stop_and_when_the_mode_is_off() {
    let pin = "[[pin]]\ninterface = \"ib0\"\ngroup = \"ff12:a01c:ffff::77\"";
    let exists = |world: &World| world.sm.mlid("ff12:a01c:ffff::77".parse().unwrap()).is_some();
    for end in [Terminate, Settings(format!("mode = \"off\"\n{pin}"))] {
        let mut world = node(pin);
        assert!(exists(&world));
        play(&mut world, [end.clone(), secs(1)]);
        assert!(!exists(&world), "{end:?}");
    }
}

#[test]
fn a_hold_gives_way_to_a_receiver_on_another_interface_with_the_same_pkey() {
    let mut world = node("");
    play(&mut world, [burst(1, 1), secs(100), On(TWIN), secs(1), Listen(1), secs(1)]);
    play(&mut world, [Unlisten(1), secs(1)]);
    assert_eq!((world.join_state(1), world.sm.leaks), (SENDONLY, 0));
}

#[test]
fn a_blocking_sender_that_outruns_a_slow_sa_loses_nothing() {
    let mut world = node("");
    let slow = SaDelay(Duration::from_millis(500));
    play(&mut world, [RemoteListen(1), slow, secs(7), Flood(1), secs(6)]);
    assert_eq!(world.ledger.delivered(), 12_000);
}

#[test]
fn a_new_receiver_costs_the_sa_nothing_more() {
    let mut world = node("");
    play(&mut world, [Listen(1), secs(10), Unlisten(1), secs(10)]);
    assert_eq!(world.ledger.questions, 0);
}

#[test]
fn a_publisher_of_thousands_of_groups_does_not_wait_for_the_rate_limit() {
    let mut world = World::new(1, 8192);
    (0..1500).for_each(|group| play(&mut world, [RemoteListen(group)]));
    play(
        &mut world,
        [Settings(JOIN_EXISTING.into()), secs(10), Spray { first: 0, count: 1500 }, secs(1)],
    );
    assert_eq!(world.ledger.delivered(), 1500);
}

#[test]
fn a_stop_ends_in_time_whatever_is_held() {
    let pin = |group| format!("[[pin]]\ninterface = \"ib0\"\ngroup = \"{}\"\n", address(group));
    let mut world = World::new(1, 8192);
    play(&mut world, [Settings((0..7000).map(pin).collect()), secs(130)]);
    assert_eq!(world.join_state(6999), SENDONLY);
    let since = world.now();
    play(&mut world, [Terminate]);
    assert!(world.now() - since < Duration::from_secs(25));
}

#[test]
fn a_join_moves_to_another_interface_when_its_own_goes_down() {
    let mut world = node("");
    let slow = SaDelay(Duration::from_millis(50));
    play(&mut world, [On(TWIN), RemoteListen(1), slow, secs(10), On(INDEX), burst(1, 1)]);
    play(
        &mut world,
        [On(TWIN), burst(1, 10), millis(10), On(INDEX), Bounce(Duration::from_secs(9)), secs(1)],
    );
    assert_eq!(world.ledger.delivered(), 10);
    play(&mut world, [secs(5)]);
    assert_eq!(times_reported(&world, &Cause::SaSilent), 0);
}

#[test]
fn a_daemon_that_falls_behind_a_publisher_steps_aside_for_the_groups_that_exist() {
    let (dropped, missing) = (1400, 1450..1500);
    let rule = format!("[[rule]]\ngroups = [\"{}\"]\naction = \"drop\"", address(dropped));
    let mut world = World::new(1, 8192);
    (0..1600)
        .filter(|it| !missing.contains(it))
        .for_each(|it| play(&mut world, [RemoteListen(it)]));
    let starve = || Starve(Duration::from_millis(400));
    play(&mut world, [Settings(format!("{JOIN_EXISTING}\n{rule}")), secs(10)]);
    play(&mut world, [starve(), Spray { first: 0, count: 1000 }, millis(500)]);

    play(&mut world, [starve(), Spray { first: 1000, count: 500 }, millis(300)]);
    let joined =
        |world: &World, groups| Iterator::filter(groups, |it| world.join_state(*it) != 0).count();
    assert_eq!((joined(&world, 1000..1500), world.join_state(dropped)), (449, 0));

    play(&mut world, [secs(3), starve(), Spray { first: 1500, count: 100 }, millis(300)]);
    assert_eq!(joined(&world, 1500..1600), 0, "the list is too old by now");
    play(&mut world, [secs(1)]);
    assert_eq!(joined(&world, 1500..1600), 100);
}
