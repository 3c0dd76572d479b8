use super::*;
use crate::fixtures::*;

const HELD: Situation = Situation {
    via: Some(VIA),
    grip: Grip::Held(JoinState::Full),
    received: true,
    may_create_broadcast: false,
};

struct Bench(Check, Clock);

impl Bench {
    /// The kernel uses the MLID with index 5, and the SA's table does not have the port.
    fn after(replies: &[Reply], situation: Situation) -> Self {
        let mut bench = Self(Check::new(group(1)), clock());
        bench.0.handle_held(mlid(5));
        assert!(bench.0.handle_audit(None));
        bench.0.handle_situation(situation, &mut bench.1);
        for reply in replies {
            bench.0.handle_reply(bench.0.request().unwrap(), reply, situation, &mut bench.1);
        }
        bench
    }

    fn outputs(&mut self) -> Vec<Cause> {
        drain(|| self.0.poll_output())
    }
}

#[test]
fn a_record_that_is_in_order_costs_nothing() {
    let mut check = Check::new(group(1));
    check.handle_held(mlid(5));
    assert!(!check.handle_audit(Some(mlid(5))) && !check.needs_hold());
}

#[test]
fn nothing_is_asked_before_the_hold_stands() {
    let bench = Bench::after(&[], Situation { grip: Grip::Coming, ..HELD });
    assert!(bench.0.needs_hold() && bench.0.request().is_none());
}

#[test]
fn a_lost_group_is_set_again_with_the_kernels_bit_and_mlid() {
    let mut bench = Bench::after(&[MISSING, MISSING], HELD);
    let Some(join @ Request::Join { state: JoinState::Full, mlid: asked, .. }) = bench.0.request()
    else {
        panic!("{:?}", bench.0);
    };
    assert_eq!(asked, Some(mlid(5)));
    bench.0.handle_reply(join, &found(group(1), 5), HELD, &mut bench.1);
    assert_eq!((bench.outputs(), bench.0.needs_hold()), (vec![Cause::Repaired], false));
}

#[test]
fn a_group_under_another_mlid_is_reported_and_not_joined() {
    let mut bench = Bench::after(&[MISSING, found(group(1), 9)], HELD);
    let moved = Cause::Moved { kernel: mlid(5), sa: mlid(9) };
    assert_eq!((bench.outputs(), bench.0.request()), (vec![moved], None));

    bench.1.set(bench.0.poll_timeout().unwrap());
    while bench.0.handle_situation(HELD, &mut bench.1) {}
    bench.0.handle_reply(Request::Membership(group(1)), &found(group(1), 5), HELD, &mut bench.1);
    assert_eq!(bench.outputs(), [Cause::Recovered]);
}

#[test]
fn no_bit_is_set_once_the_hold_is_gone() {
    let mut bench = Bench::after(&[MISSING], HELD);
    bench.0.handle_reply(
        Request::Group(group(1)),
        &MISSING,
        Situation { grip: Grip::None, ..HELD },
        &mut bench.1,
    );
    assert_eq!(bench.0.request(), None);
}

#[test]
fn a_new_receivers_join_is_confirmed_by_a_hold_alone() {
    let (mut check, mut clock) = (Check::new(group(1)), clock());
    check.handle_arrival(&mut clock);
    clock.set(check.poll_timeout().unwrap());
    while check.handle_situation(Situation { grip: Grip::Coming, ..HELD }, &mut clock) {}
    assert!(check.needs_hold());

    check.handle_held(mlid(5));
    while check.handle_situation(HELD, &mut clock) {}

    assert_eq!((check.needs_hold(), check.request(), check.mlid()), (false, None, Some(mlid(5))));
}

#[test]
fn a_refused_receiver_is_asked_about_and_not_joined_for_until_the_driver_has_joined() {
    let (mut bench, unheld) =
        (Bench(Check::new(group(1)), clock()), Situation { grip: Grip::None, ..HELD });
    bench.0.handle_refusal();
    bench.0.handle_reply(Request::Group(group(1)), &MISSING, unheld, &mut bench.1);

    for reply in [MISSING, found(group(1), 5)] {
        bench.1.set(bench.0.poll_timeout().unwrap());
        while bench.0.handle_situation(unheld, &mut bench.1) {}
        assert!(!bench.0.needs_hold());
        bench.0.handle_reply(Request::Membership(group(1)), &reply, unheld, &mut bench.1);
    }
    bench.0.handle_held(mlid(5));
    while bench.0.handle_situation(HELD, &mut bench.1) {}

    assert_eq!(bench.outputs(), [Cause::CreationRefused, Cause::Recovered]);
}
