use super::*;
use crate::fixtures::*;
use crate::settings::{Join as PinJoin, Percent};
use crate::terms::Room;
use JoinState::{Full, SendOnly};

const READY: Output = Output::Outcome(Outcome::Ready);

struct Bench {
    membership: Membership,
    needs: Needs,
    clock: Clock,
}

fn create(limit: Option<Cause>) -> Want {
    Want::Create(Room { limit, may_probe: false, ceiling: (512, Percent::HALF) })
}

impl Bench {
    fn wanting(want: Option<Want>) -> Self {
        let needs = Needs { via: Some(VIA), sendonly_supported: true, want, ..Needs::default() };
        Self { membership: Membership::new(group(1)), needs, clock: clock() }
    }

    /// Runs it until it has no step left. The flows stop waiting when they hear an outcome.
    fn run(&mut self) -> Vec<Output> {
        let mut outputs = Vec::new();
        loop {
            while let Some(output) = self.membership.poll_output() {
                if let Output::Outcome(outcome) = &output {
                    self.needs.want = None;
                    self.needs.sending |= matches!(outcome, Outcome::Ready);
                }
                outputs.push(output);
            }
            if !self.membership.handle_needs(&self.needs, &mut self.clock) {
                return outputs;
            }
        }
    }

    fn turn(&mut self) -> Vec<Output> {
        self.run();
        self.membership.handle_turn(&self.needs, &mut self.clock);
        self.run()
    }

    fn join(&mut self, outcome: Result<Mlid, HoldError>) -> Vec<Output> {
        self.turn();
        self.membership.handle_hold(outcome, &self.needs, &mut self.clock);
        self.run()
    }

    fn answer(&mut self, reply: &Reply) -> Vec<Output> {
        self.run();
        let Some(Job::Ask(request)) = self.membership.job() else {
            panic!("{:?}", self.membership);
        };
        self.membership.handle_reply(request, reply, &self.needs, &mut self.clock);
        self.run()
    }

    fn wait(&mut self) -> Vec<Output> {
        self.clock.set(self.membership.poll_timeout().unwrap());
        self.run()
    }
}

#[test]
fn with_room_it_joins_unasked_and_leaves_when_nothing_sends() {
    let mut bench = Bench::wanting(Some(create(None)));
    assert_eq!(bench.run(), [Output::Creating { probe: false }]);
    let kept = Output::Evidence(Evidence::Kept(Creation::Unasked, mlid(7)));
    assert_eq!(bench.join(Ok(mlid(7))), [Output::Held(mlid(7)), kept, Output::Entered, READY]);

    bench.needs.sending = false;
    assert_eq!(bench.turn(), [Output::Release(VIA.index), Output::Left]);
    assert!(bench.membership.is_spent());
}

#[test]
fn a_missing_group_is_not_created_by_a_flow_that_may_not() {
    for (want, limit) in
        [(Want::IfExists, None), (create(Some(Cause::CapReached(1))), Some(Cause::CapReached(1)))]
    {
        let mut bench = Bench::wanting(Some(want));
        assert_eq!(bench.answer(&MISSING), [Output::Outcome(Outcome::Missing(limit))]);
        assert_eq!(bench.membership.job(), None);
    }
}

#[test]
fn a_flow_that_is_merely_running_starts_nothing() {
    let mut bench = Bench::wanting(None);
    bench.needs.sending = true;
    assert_eq!((bench.run(), bench.membership.job()), (vec![], None));
}

#[test]
fn an_mlid_of_the_reserve_is_given_back_and_whoever_waits_then_is_asked_for() {
    let mut bench = Bench::wanting(Some(create(None)));
    let given_back = Output::Evidence(Evidence::GivenBack(Creation::Unasked, mlid(600)));
    assert_eq!(bench.join(Ok(mlid(600))), [Output::Held(mlid(600)), given_back]);
    assert_eq!(bench.turn(), [Output::Release(VIA.index), Output::Left]);
    assert_eq!((bench.membership.job(), bench.wait()), (None, vec![]), "a pause is no refusal");

    bench.answer(&found(group(1), 600));
    assert_eq!(bench.join(Ok(mlid(600))), [Output::Held(mlid(600)), Output::Entered, READY]);
}

#[test]
fn a_group_that_the_driver_is_in_is_kept_for_every_flow() {
    let mut bench = Bench::wanting(Some(create(None)));
    bench.needs.in_driver = true;
    assert_eq!(bench.join(Ok(mlid(600))).last(), Some(&READY));
}

#[test]
fn a_queued_creation_asks_first_once_the_table_is_known_to_be_full() {
    let mut bench = Bench::wanting(Some(create(None)));
    bench.run();
    bench.needs.want = Some(create(Some(Cause::CreationRefused)));
    bench.run();
    assert_eq!(bench.membership.job(), Some(Job::Ask(Request::Group(group(1)))));
}

#[test]
fn one_refusal_is_asked_about_and_a_second_backs_off() {
    let mut bench = Bench::wanting(Some(Want::IfExists));
    let refused = Output::Outcome(Outcome::Refused(Cause::JoinRefused));
    bench.answer(&found(group(1), 7));
    assert!(!bench.join(Err(HoldError::Refused)).contains(&refused));
    bench.wait();
    bench.answer(&found(group(1), 7));
    assert_eq!(bench.join(Err(HoldError::Refused)).last(), Some(&refused));

    bench.needs.want = Some(Want::IfExists);
    assert_eq!(bench.run(), [refused]);
}

#[test]
fn an_unanswered_join_is_made_good_by_a_hold_and_its_release() {
    let mut bench = Bench::wanting(Some(create(None)));
    assert_eq!(
        bench.join(Err(HoldError::Unanswered)).last(),
        Some(&Output::Outcome(Outcome::Unreachable))
    );
    bench.wait();
    bench.join(Ok(mlid(7)));
    assert_eq!(bench.turn(), [Output::Release(VIA.index)]);
    assert!(bench.membership.is_spent());
}

#[test]
fn the_hold_gives_way_to_a_receiver_at_once_and_returns_only_behind_the_driver() {
    let mut bench = Bench::wanting(None);
    bench.needs.pin = Some(PinJoin::Sendonly);
    bench.join(Ok(mlid(7)));
    (bench.needs.received, bench.needs.silent) = (true, true);
    assert_eq!(bench.run(), [Output::JumpedQueue, Output::Release(VIA.index), Output::Left]);

    (bench.needs.received, bench.needs.silent) = (false, false);
    bench.membership.handle_departure(&bench.clock);
    bench.answer(&MISSING);
    assert_eq!(bench.membership.job(), None);
    bench.wait();
    assert_eq!(bench.turn(), [Output::Hold(VIA.index, SendOnly)]);
}

#[test]
fn a_listing_outlasts_a_void_hold() {
    let mut bench = Bench::wanting(None);
    bench.needs.pin = Some(PinJoin::Full);
    bench.join(Ok(mlid(7)));

    bench.membership.handle_void();
    bench.needs.via = None;
    assert!(bench.run().is_empty() && bench.membership.is_listed());

    bench.needs.via = Some(VIA);
    assert_eq!(bench.turn(), [Output::Hold(VIA.index, Full)]);
}

#[test]
fn where_nothing_can_be_held_the_driver_joins_and_the_sa_tells_the_mlid() {
    let mut bench = Bench::wanting(Some(create(None)));
    bench.needs.via = Some(Via { can_hold: false, ..VIA });
    assert_eq!(bench.run().last(), Some(&Output::Outcome(Outcome::Ready)));
    bench.membership.handle_driver_joined();
    assert_eq!(
        bench.answer(&found(group(1), 7)),
        [Output::Evidence(Evidence::Kept(Creation::Unasked, mlid(7)))]
    );
}

#[test]
fn flows_wait_for_the_switches_unless_the_group_was_missing() {
    let mut bench = Bench::wanting(Some(create(None)));
    bench.needs.unwritten = true;
    assert_eq!(bench.join(Ok(mlid(7))).last(), Some(&Output::Entered));
    bench.needs.unwritten = false;
    assert_eq!(bench.run(), [READY]);

    let room = Room {
        limit: Some(Cause::CreationRefused),
        may_probe: true,
        ceiling: (512, Percent::HALF),
    };
    let mut bench = Bench::wanting(Some(Want::Create(room)));
    bench.answer(&MISSING);
    assert!(!bench.join(Ok(mlid(7))).contains(&Output::Entered));
}
