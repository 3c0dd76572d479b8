use super::*;
use crate::fixtures::*;

const ALICE: Uid = Uid(1000);
const BOB: Uid = Uid(1001);
const LIMITS: Limits = Limits {
    index: IfIndex(1),
    cap: 1024,
    reserve: Percent::HALF,
    table_size: Some(1024),
    by_driver: false,
};
const RESERVE: Option<Cause> = Some(Cause::ReserveReached(Percent::HALF));

struct Bench(Admission, Clock);

impl Bench {
    /// Alice has created so many groups, which took the lowest MLIDs.
    fn after(count: u16) -> Self {
        let mut bench = Self(Admission::default(), clock());
        (1..=count).for_each(|n| bench.create(n, Evidence::Kept(Creation::Unasked, mlid(n))));
        bench
    }

    fn create(&mut self, number: u16, evidence: Evidence) {
        self.0.handle_creation(group(number), LIMITS.index, ALICE);
        self.0.handle_evidence(group(number), evidence, &mut self.1);
    }

    fn room(&self, limits: Limits, user: Uid) -> Room {
        self.0.room(limits, user, group(9999), self.1.now())
    }
}

#[test]
fn the_last_sixteenth_of_the_cap_is_for_others_and_for_other_interfaces() {
    let (bench, capped) = (Bench::after(60), Limits { cap: 64, ..LIMITS });
    assert_eq!(bench.room(capped, ALICE).limit, Some(Cause::CapReached(64)));
    assert_eq!(bench.room(capped, BOB).limit, None);
    assert_eq!(bench.room(Limits { index: IfIndex(2), ..capped }, ALICE).limit, None);
    assert_eq!(bench.0.room(capped, ALICE, group(1), bench.1.now()).limit, None, "it is counted");
}

#[test]
fn where_the_driver_joins_unseen_groups_count_and_a_probe_into_the_reserve_earns_no_other() {
    let (mut bench, limits) = (Bench::after(400), Limits { by_driver: true, ..LIMITS });
    (401..=480).for_each(|number| bench.0.handle_creation(group(number), LIMITS.index, ALICE));
    assert_eq!([LIMITS, limits].map(|it| bench.room(it, ALICE).limit), [None, RESERVE]);

    bench.0.handle_probe(ALICE, &mut bench.1);
    bench.create(481, Evidence::Kept(Creation::OfMissingGroup, mlid(481)));
    assert!(!bench.room(limits, ALICE).may_probe);
}

#[test]
fn what_one_interface_learns_of_the_table_holds_for_all() {
    let mut bench = Bench::after(0);
    bench.create(1, Evidence::GivenBack(Creation::Unasked, mlid(950)));
    assert_eq!(bench.room(Limits { index: IfIndex(2), ..LIMITS }, BOB).limit, RESERVE);
    assert_eq!(bench.0.mlids_in_use(None), None, "that group may be anyone's");
}

#[test]
fn each_user_may_probe_once_a_minute_and_a_low_mlid_ends_the_pressure() {
    let mut bench = Bench::after(0);
    bench.create(1, Evidence::GivenBack(Creation::OfMissingGroup, mlid(921)));
    bench.0.handle_probe(ALICE, &mut bench.1);
    assert_eq!([ALICE, BOB].map(|user| bench.room(LIMITS, user).may_probe), [false, true]);

    bench.1.set(bench.1.now() + PROBE_INTERVAL);
    assert!(bench.room(LIMITS, ALICE).may_probe);
    bench.create(2, Evidence::Kept(Creation::OfMissingGroup, mlid(7)));
    assert_eq!((bench.room(LIMITS, ALICE).limit, bench.0.mlids_in_use(None)), (None, Some(7)));
}

#[test]
fn the_level_falls_with_the_groups_that_showed_it() {
    let mut bench = Bench::after(479);
    bench.create(480, Evidence::GivenBack(Creation::OfMissingGroup, mlid(480)));
    assert_eq!(bench.0.credit(LIMITS, 0), None);

    (11..=480).for_each(|number| bench.0.handle_unused(group(number)));
    let later = bench.0.poll_timeout().unwrap();
    bench.0.poll_tightened(later);

    assert_eq!(bench.0.credit(LIMITS, 0), Some(470 / 3));
    assert_eq!((bench.0.mlids_in_use(None), bench.0.created_on(LIMITS.index)), (Some(10), 10));
}

#[test]
fn a_refusal_means_a_full_table_only_if_the_group_is_missing() {
    let mut bench = Bench::after(0);
    bench.create(1, Evidence::CreationRefused);
    assert_eq!(bench.room(LIMITS, BOB).limit, Some(Cause::CreationRefused));
    bench.0.handle_evidence(group(1), Evidence::Exists, &mut bench.1);
    assert_eq!(bench.room(LIMITS, BOB).limit, None);
}

#[test]
fn past_the_reserve_each_user_may_create_a_few_dozen_unless_it_is_the_whole_table() {
    let mut bench = Bench::after(0);
    for number in 0..32 {
        assert_eq!(bench.room(LIMITS, ALICE).limit, None, "{number}");
        bench.create(number, Evidence::Kept(Creation::Unasked, mlid(550 + number)));
    }
    assert_eq!([ALICE, BOB].map(|user| bench.room(LIMITS, user).limit), [RESERVE, None]);
    let reserve = "100%".parse().unwrap();
    assert!(bench.room(Limits { reserve, ..LIMITS }, BOB).limit.is_some());
}

#[test]
fn groups_whose_mlids_are_unseen_and_flows_that_are_undecided_spend_the_credit() {
    let mut bench = Bench::after(0);
    assert_eq!(
        [0, 100, 160].map(|flows| bench.0.credit(LIMITS, flows)),
        [Some(160), Some(60), None]
    );
    (1..=150).for_each(|number| bench.0.handle_creation(group(number), LIMITS.index, ALICE));
    assert_eq!(bench.0.credit(LIMITS, 100), Some(10));
    assert_eq!(bench.0.credit(Limits { cap: 165, ..LIMITS }, 0), Some(5));
}

#[test]
fn a_hidden_table_is_taken_for_the_smallest_that_has_every_mlid_seen() {
    let sizes = [1023, 1024, 5000].map(|index| {
        let mut bench = Bench::after(0);
        bench.create(1, Evidence::Kept(Creation::Unasked, mlid(index)));
        bench.0.assumed_table_size()
    });
    assert_eq!(sizes, [1024, 2048, 8192]);
}

#[test]
fn one_freed_mlid_does_not_hide_the_groups_that_are_in_use_here() {
    let mut bench = Bench::after(470);
    bench.0.handle_unused(group(7));
    bench.create(471, Evidence::Kept(Creation::OfMissingGroup, mlid(7)));
    assert_eq!(bench.0.headroom(LIMITS), Some(Headroom { joins: 10, backlog: 160 }));
    assert_eq!(bench.0.mlids_in_use(None), Some(470));
}

#[test]
fn a_list_shows_the_level_to_a_port_whose_joins_have_all_found_low_groups() {
    let mut bench = Bench::after(100);
    let now = bench.1.now();
    bench.0.handle_list(50, now);
    assert_eq!((bench.0.poll_tightened(now), bench.0.mlids_in_use(None)), (false, Some(100)));

    bench.0.handle_list(500, now);
    assert_eq!((bench.0.poll_tightened(now), bench.0.mlids_in_use(None)), (true, Some(500)));
    assert_eq!((bench.room(LIMITS, ALICE).limit, bench.0.credit(LIMITS, 0)), (RESERVE, None));

    bench.0.poll_tightened(now + SIGN_LIFE);
    assert_eq!(bench.room(LIMITS, ALICE).limit, None);
}
