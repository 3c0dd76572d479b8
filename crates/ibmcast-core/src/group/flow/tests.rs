use std::assert_matches;

use super::*;
use crate::fixtures::*;
use Output::*;

const IDLE: Duration = Duration::from_secs(300);

struct Bench {
    flow: Flow,
    its: Situation,
    clock: Clock,
}

impl Bench {
    /// A flow whose first packet has just come.
    fn new(policy: Policy) -> Self {
        let clock = clock();
        let its = Situation {
            recheck_interval: millis(5000),
            idle_timeout: IDLE,
            policy,
            refusal: Cause::NoListener,
            allowance: Cause::JoinedExisting,
            limit: None,
            reach: Reach::Ready([millis(500); 2]),
            footing: Footing::None,
            pinned: false,
            keeps_hold: true,
            hold_is_a_burden: false,
            sender_sprays: false,
            kept_packets: 0,
            has_credit: false,
            permissive: false,
            asking: false,
            waits_out_silence: false,
            listed_until: None,
            driver_idle: DriverIdle::DEFAULT,
            held_up: None,
            patience: millis(750),
        };
        let mut bench = Self { flow: Flow::new(clock.now()), its, clock };
        bench.packet();
        bench
    }

    fn allowed() -> Self {
        let mut bench = Self::new(Policy::Create);
        bench.its.footing = Footing::Member;
        let at = bench.clock.now();
        assert_eq!(bench.hear(Outcome::Ready), [Report(Cause::JoinedExisting), Go { at }]);
        bench
    }

    fn packet(&mut self) {
        self.flow.handle_packet(Some(self.clock.now()), true, self.clock.now());
    }

    fn run(&mut self) -> Vec<Output> {
        while self.flow.handle_situation(&self.its, &mut self.clock) && self.flow.outbox.is_empty()
        {
        }
        drain(|| self.flow.poll_output())
    }

    fn hear(&mut self, outcome: Outcome) -> Vec<Output> {
        self.flow.handle_outcome(outcome, &self.its, &mut self.clock);
        self.run()
    }

    /// How long it was until its deadline, and what it said then.
    fn wait(&mut self) -> (Duration, Vec<Output>) {
        self.run();
        let since = self.clock.now();
        self.clock.set(self.flow.poll_timeout().unwrap());
        (self.clock.now() - since, self.run())
    }

    fn is_deferred(&mut self) -> bool {
        self.run() == [MayCreate, Report(Cause::Undecided), Go { at: self.clock.now() }]
    }
}

#[test]
fn a_missing_group_is_reported_once_and_asked_about_ever_more_rarely() {
    let mut bench = Bench::new(Policy::JoinExisting);
    for (round, longest) in [500, 1000, 2000, 4000, 5000, 5000].into_iter().enumerate() {
        let outputs = bench.hear(Outcome::Missing(None));
        let Close { until } = outputs[0] else { panic!("{outputs:?}") };
        assert!(
            (millis(longest * 9 / 10)..=millis(longest)).contains(&(until - bench.clock.now()))
        );
        assert_eq!(outputs.len(), if round == 0 { 2 } else { 1 });
        bench.packet();
        assert_eq!(bench.flow.status().0, GroupState::Closed);
    }
}

#[test]
fn a_rule_drops_a_flow_at_once_even_where_it_is_received() {
    let mut bench = Bench::allowed();
    (bench.its.policy, bench.its.refusal, bench.its.footing) =
        (Policy::Drop, Cause::DroppedByRule, Footing::Received);
    assert_matches!(&bench.run()[..], [Close { .. }, Report(Cause::DroppedByRule)]);
    assert_eq!(bench.run(), []);
}

#[test]
fn with_a_silent_sa_it_goes_unless_it_was_closed_or_the_cap_is_reached() {
    let silenced = |prepare: fn(&mut Bench)| {
        let mut bench = Bench::new(Policy::JoinExisting);
        prepare(&mut bench);
        bench.its.reach = Reach::Blocked;
        bench.is_deferred()
    };
    assert!(silenced(|_| ()));
    assert!(!silenced(|bench| bench.its.limit = Some(Cause::CapReached(1))));
    assert!(!silenced(|bench| {
        bench.hear(Outcome::Missing(None));
        bench.packet();
    }));
}

#[test]
fn one_that_must_wait_out_a_silence_is_kept_for_as_long_as_the_driver_would_keep_it() {
    let mut bench = Bench::new(Policy::Create);
    bench.its.waits_out_silence = true;
    assert_eq!(bench.run(), []);

    let until = bench.clock.now() + DRIVER_PATIENCE;
    assert_eq!(bench.flow.poll_timeout(), Some(until));
    bench.clock.set(until);
    assert_eq!(bench.run(), [Close { until }, Report(Cause::NoAnswer)]);
}

#[test]
fn a_burst_may_overflow_only_if_it_is_sure_to_be_allowed() {
    for (policy, said) in [(Policy::Create, vec![Assure]), (Policy::JoinExisting, vec![])] {
        let mut bench = Bench::new(policy);
        bench.its.kept_packets = BURST;
        assert_eq!((bench.run(), bench.run()), (said, vec![]));
    }
}

#[test]
fn with_credit_it_waits_for_a_join_but_not_long_for_a_question() {
    let mut bench = Bench::new(Policy::JoinExisting);
    (bench.its.has_credit, bench.its.footing) = (true, Footing::Coming);
    assert_eq!((bench.run(), bench.flow.poll_timeout()), (vec![], None));

    (bench.its.footing, bench.its.asking) = (Footing::None, true);
    let (waited, said) = bench.wait();
    assert_eq!((waited, &said[..2]), (millis(750), &[MayCreate, Report(Cause::Undecided)][..]));
}

#[test]
fn a_permissive_mode_reports_the_refusal_and_lets_it_go_until_the_mode_changes() {
    let mut bench = Bench::new(Policy::JoinExisting);
    bench.its.permissive = true;
    let (why, at) = (Cause::WouldRefuse(Cause::NoListener.into()), bench.clock.now());
    assert_eq!(bench.hear(Outcome::Missing(None)), [Report(why), Go { at }]);
    bench.packet();
    assert_eq!(bench.run(), [Go { at }]);

    bench.its.permissive = false;
    bench.run();
    assert!(bench.flow.is_waiting());
}

#[test]
fn a_running_flow_that_loses_its_membership_stays_open_and_asks_again() {
    let mut bench = Bench::allowed();
    bench.its.footing = Footing::None;
    assert_eq!(bench.wait(), (AFTER_MEMBERSHIP, vec![]));
    assert!(bench.flow.is_waiting());
}

#[test]
fn a_closed_flow_is_armed_again_when_the_port_becomes_a_member() {
    let mut bench = Bench::new(Policy::JoinExisting);
    bench.hear(Outcome::Missing(None));
    bench.its.footing = Footing::Received;
    assert_eq!(bench.run(), [Rearm]);
}

#[test]
fn it_ends_only_when_the_gate_too_has_seen_nothing() {
    let mut bench = Bench::allowed();
    assert_eq!(bench.wait(), (IDLE, vec![ReadGate]));
    bench.flow.handle_reading(Some(bench.clock.now()));
    assert_eq!(bench.wait(), (IDLE, vec![ReadGate]));

    bench.flow.handle_reading(None);
    assert_eq!((bench.run(), bench.run()), (vec![Report(Cause::Expired), Rearm], vec![ReadGate]));
    bench.flow.handle_reading(None);
    assert_eq!(bench.run(), [Forget]);
}

#[test]
fn nor_for_its_joins_turn_if_the_group_exists() {
    let mut bench = Bench::new(Policy::JoinExisting);
    (bench.its.held_up, bench.its.footing) = (Some(millis(375)), Footing::Coming);
    let (waited, said) = bench.wait();
    assert_eq!(waited, millis(375));
    assert_eq!(said, [Report(Cause::JoinedExisting), Go { at: bench.clock.now() }, Overrun]);
}
