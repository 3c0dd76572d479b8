use std::assert_matches;

use super::*;
use crate::fixtures::*;

const PATIENCE: Duration = Duration::from_millis(667);

struct Bench {
    switches: Switches,
    now: Instant,
    round_trip: Duration,
    /// The SA reads the count no sooner than this after a join.
    locked: Duration,
    /// The SM sends an SMP this often up to a join, for other nodes.
    at_work: Option<Duration>,
    /// The port gets a new receiver with each join.
    receives: bool,
    /// How much of the last wait came before its join.
    held_back: Duration,
    count: u32,
}

impl Bench {
    fn new() -> Self {
        let round_trip = Duration::from_micros(100);
        let (switches, locked, at_work, receives, held_back) = Default::default();
        let (now, count) = (Instant::now(), u32::MAX - 9);
        Self { switches, now, round_trip, locked, at_work, receives, held_back, count }
    }

    /// It has twice seen so many SMPs take that time.
    fn knowing(smps: u32, time: Duration) -> Self {
        let mut bench = Self::new();
        (0..2).for_each(|_| _ = bench.wait(1, pass(smps, time)));
        bench
    }

    /// How much joins of so many groups are delayed, and the questions that this takes, where the SM
    /// has `sent` so many SMPs by each time after the answer.
    fn wait(&mut self, groups: u16, sent: impl Fn(Duration) -> Option<u32>) -> (Duration, u32) {
        self.now += millis(10_000);
        let (begun, mut questions) = (self.now, 0);
        if self.receives {
            self.switches.handle_receiver(begun);
        }
        let mut joined = self.switches.handle_intent(group(0), true, begun).then_some(begun);
        let mut answer = None;
        let mut start = None;
        loop {
            let join_answered = joined.map(|at| at + self.round_trip).filter(|_| start.is_none());
            if let Some((_, count)) = answer.take_if(|(at, _)| *at <= self.now) {
                self.switches.handle_count(count, self.now);
            }
            if join_answered.is_some_and(|at| at <= self.now) {
                start = Some(self.now);
                (0..groups).for_each(|it| self.switches.handle_join(group(it), PATIENCE, self.now));
                continue;
            }
            match (self.switches.poll_output(self.now), start) {
                (Some(Output::Ask), None) => {
                    let others = self.at_work.map(|smp| (self.now - begun).div_duration_f64(smp));
                    self.count = self.count.wrapping_add(others.unwrap_or(0.0) as u32);
                    answer =
                        Some((self.now + self.round_trip, sent(millis(0)).map(|_| self.count)));
                    questions += 1;
                }
                (Some(Output::Ask), Some(start)) => {
                    let read = self.now.max(start + self.locked);
                    let count = sent(read - start).map(|sent| self.count.wrapping_add(sent));
                    (answer, questions) = (Some((read + self.round_trip, count)), questions + 1);
                }
                (Some(Output::Proceed(mgid)), None) => {
                    assert!(self.switches.handle_intent(mgid, true, self.now), "held back twice");
                    joined = Some(self.now);
                }
                (Some(Output::Proceed(_)), Some(_)) => {}
                (None, Some(_)) if !self.switches.is_awaited(group(groups - 1)) => break,
                (None, _) => {
                    let due = [self.switches.poll_timeout(), answer.map(|it| it.0), join_answered];
                    self.now = self.now.max(earliest(due).expect("something is to come"));
                }
            }
        }
        self.count = self.count.wrapping_add(sent(millis(5000)).unwrap_or(0));
        self.held_back = joined.expect("it has been answered") - begun;
        (self.now - begun - self.round_trip, questions)
    }

    /// Likewise for one join, from the SA's answer on.
    fn wait_after_answer(&mut self, sent: impl Fn(Duration) -> Option<u32>) -> (Duration, u32) {
        let (waited, questions) = self.wait(1, sent);
        (waited - self.held_back, questions)
    }

    #[track_caller]
    fn assert_timely(&mut self, smps: u32, time: Duration) -> u32 {
        let (waited, questions) = self.wait(1, pass(smps, time));
        assert!((time..=time * 3 / 2).contains(&waited), "{waited:?} for {time:?}");
        questions
    }
}

/// So many SMPs, evenly over that time.
fn pass(smps: u32, time: Duration) -> impl Fn(Duration) -> Option<u32> {
    move |at| Some((f64::from(smps) * at.div_duration_f64(time).min(1.0)) as u32)
}

#[test]
fn from_the_first_join_on_it_is_never_early_nor_half_as_late_again() {
    for (smps, times) in [(1386, 32..=75), (6432, 125..=212)] {
        for seed in 0..50 {
            let (mut bench, mut random) = (Bench::new(), fastrand::Rng::with_seed(seed));
            let trials =
                (0..100).map(|_| bench.assert_timely(smps, millis(random.u64(times.clone()))));
            let questions: u32 = trials.sum();
            assert!(questions <= 400, "{questions}");
        }
    }
}

#[test]
fn nor_on_any_other_fabric_that_it_meets_for_the_first_time() {
    (14..=480).for_each(|time| _ = Bench::new().assert_timely(28 * time, millis(time.into())));
}

#[test]
fn nor_if_the_sm_makes_a_pass_for_another_node_too() {
    for tenths in 11..=20 {
        let mut bench = Bench::knowing(1400, millis(50));
        bench.assert_timely(140 * tenths, millis(5) * tenths);
        bench.assert_timely(1400, millis(50));
    }
}

#[test]
fn nor_after_a_first_wait_that_other_nodes_have_drawn_out() {
    for passes in [2, 3] {
        let mut bench = Bench::new();
        bench.assert_timely(1386 * passes, millis(50) * passes);
        (0..3).for_each(|_| _ = bench.assert_timely(1386, millis(50)));
    }
}

#[test]
fn on_one_switch_a_join_waits_about_two_milliseconds_also_once_the_sa_is_slow() {
    let (mut bench, quick) = (Bench::new(), pass(3, Duration::from_micros(60)));
    for questions in [4, 4, 3] {
        let (waited, asked) = bench.wait(1, &quick);
        assert!(waited < Duration::from_micros(2500) && asked == questions, "{waited:?} {asked}");
        assert!(waited - bench.held_back <= millis(2));
    }
    bench.round_trip = millis(50);
    assert_matches!(bench.wait_after_answer(&quick), (waited, 1) if waited <= millis(2));
}

#[test]
fn and_also_if_other_nodes_joins_add_to_the_count() {
    let mut bench = Bench::new();
    for smps in [6, 3, 9, 3] {
        assert!(bench.wait(1, pass(smps, Duration::from_micros(60))).0 < millis(3));
    }
}

#[test]
fn a_join_is_held_back_only_once_however_late_the_answers_are_read() {
    for round_trip in 1..20 {
        let mut bench = Bench::knowing(1386, millis(50));
        bench.round_trip = millis(round_trip);
        assert!(bench.wait(1, pass(1386, millis(50))).0 >= millis(50));
    }
}

#[test]
fn one_series_of_questions_serves_every_join() {
    let (waited, questions) = Bench::knowing(1386, millis(50)).wait(100, pass(1386, millis(50)));
    assert!((millis(50)..millis(75)).contains(&waited) && questions == 4, "{waited:?} {questions}");
}

#[test]
fn a_table_that_has_grown_is_waited_for_and_learnt() {
    let mut bench = Bench::knowing(66, millis(2));
    assert!(bench.wait(1, pass(1386, millis(50))).0 >= millis(50));
    let questions = [(); 3].map(|()| bench.assert_timely(1386, millis(50)));
    assert_eq!(questions[2], 3);
}

#[test]
fn one_wait_that_another_nodes_join_has_doubled_is_not_learnt() {
    let mut bench = Bench::knowing(1386, millis(50));
    assert!(bench.wait(1, pass(2772, millis(100))).0 >= millis(100));
    assert!((millis(50)..=millis(65)).contains(&bench.wait(1, pass(1386, millis(50))).0));
}

#[test]
fn an_sm_that_is_always_busy_is_asked_a_few_times_and_not_waited_for_past_the_limit() {
    let once = || {
        let mut bench = Bench::new();
        bench.wait(1, pass(1386, millis(50)));
        bench
    };
    for (receives, most) in [(true, [4, 4, 4]), (false, [5, 6, 5])] {
        let benches = [Bench::new(), once(), Bench::knowing(1386, millis(50))];
        for (mut bench, most) in benches.into_iter().zip(most) {
            (bench.at_work, bench.receives) = (Some(Duration::from_micros(36)), receives);
            let (waited, questions) = bench.wait_after_answer(pass(138_600, millis(5000)));
            assert!(waited == PATIENCE && questions <= most, "{waited:?} {questions}");
        }
    }
}

#[test]
fn a_join_that_causes_no_smp_waits_twice_the_usual_time() {
    let waited = Bench::knowing(1386, millis(50)).wait(1, |_| Some(0)).0;
    assert!((millis(99)..millis(102)).contains(&waited), "{waited:?}");
}

#[test]
fn with_a_count_that_is_hidden_or_frozen_the_wait_suits_a_large_fabric() {
    let mut hidden = Bench::new();
    let waits = [hidden.wait_after_answer(|_| None), hidden.wait_after_answer(|_| None)];
    assert_eq!(waits, [(BLIND, 1), (BLIND, 0)]);
    assert!((BLIND..BLIND + STILL).contains(&Bench::new().wait(1, |_| Some(0)).0));
}

#[test]
fn an_sm_that_pauses_is_not_taken_for_done() {
    let halting = |at: Duration| Some(4 * (1 + at.as_millis() as u32 / 5).min(10));
    let mut bench = Bench::new();
    assert!((0..5).all(|_| bench.wait(1, halting).0 >= millis(45)));
}

#[test]
fn a_stream_of_joins_does_not_hold_up_its_first_ones() {
    let mut bench = Bench::new();
    bench.wait(1, pass(3, Duration::from_micros(60)));
    for number in 0..=32 {
        bench.switches.handle_join(group(number), PATIENCE, bench.now + millis(number.into()));
    }
    assert_eq!([0, 1].map(|number| bench.switches.is_awaited(group(number))), [false, true]);
}

#[test]
fn an_sm_that_puts_off_its_writes_is_not_asked_and_gets_all_the_time_there_is() {
    let mut bench = Bench::new();
    bench.switches.handle_habit(true);
    assert_eq!(bench.wait(3, pass(66, millis(2))), (PATIENCE, 0));
}

#[test]
fn a_question_that_the_sms_work_has_held_up_does_not_make_it_seem_quick() {
    let mut bench = Bench::new();
    bench.locked = millis(200);
    bench.wait(1, pass(6432, millis(185)));
    bench.locked = Duration::ZERO;
    let after_thinking = |at: Duration| pass(6432, millis(165))(at.saturating_sub(millis(20)));
    assert!(bench.wait(1, after_thinking).0 >= millis(185));
}
