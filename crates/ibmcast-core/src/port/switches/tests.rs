use super::*;
use crate::fixtures::*;

const PATIENCE: Duration = Duration::from_millis(750);

struct Bench {
    switches: Switches,
    now: Instant,
    round_trip: Duration,
    /// The SA reads the count no sooner than this after a join.
    locked: Duration,
    count: u32,
}

impl Bench {
    fn new() -> Self {
        let round_trip = Duration::from_micros(100);
        let (switches, locked) = Default::default();
        Self { switches, now: Instant::now(), round_trip, locked, count: u32::MAX - 9 }
    }

    /// How long joins of so many groups wait, and the questions that this takes, where the SM has
    /// `sent` so many SMPs by each time after the answer.
    fn wait(&mut self, groups: u16, sent: impl Fn(Duration) -> Option<u32>) -> (Duration, u32) {
        self.now += millis(10_000);
        let asks = self.switches.handle_intent(true, self.now);
        let start = self.now + self.round_trip;
        let mut questions = u32::from(asks);
        self.now = start;
        if asks {
            self.switches.handle_count(sent(Duration::ZERO).map(|_| self.count), start);
        }
        (0..groups).for_each(|number| self.switches.handle_join(group(number), PATIENCE, start));
        while let Some(due) = self.switches.poll_timeout() {
            self.now = self.now.max(due);
            if drain(|| self.switches.poll_output(self.now)).contains(&Output::Ask) {
                self.now = self.now.max(start + self.locked);
                let count = sent(self.now - start).map(|sent| self.count.wrapping_add(sent));
                (self.now, questions) = (self.now + self.round_trip, questions + 1);
                self.switches.handle_count(count, self.now);
            }
        }
        drain(|| self.switches.poll_output(self.now));
        self.count = self.count.wrapping_add(sent(millis(5000)).unwrap_or(0));
        (self.now - start, questions)
    }
}

/// So many SMPs, evenly over that time.
fn pass(smps: u32, time: Duration) -> impl Fn(Duration) -> Option<u32> {
    move |at| Some((f64::from(smps) * at.div_duration_f64(time).min(1.0)) as u32)
}

#[test]
fn once_it_knows_the_fabric_it_is_never_early_nor_half_as_late_again() {
    for (smps, times) in [(1386, 32..=75), (6432, 125..=212)] {
        let (mut bench, mut random) = (Bench::new(), fastrand::Rng::with_seed(1));
        assert!(bench.wait(1, pass(smps, millis(*times.end()))).0 >= millis(*times.end()));
        let mut asked = 0;
        for _ in 0..100 {
            let time = millis(random.u64(times.clone()));
            let (waited, questions) = bench.wait(1, pass(smps, time));
            assert!((time..=time * 3 / 2).contains(&waited), "{waited:?} for {time:?}");
            asked += questions;
        }
        assert!(asked <= 400, "{asked}");
    }
}

#[test]
fn on_one_switch_a_second_join_waits_two_milliseconds_even_with_a_slow_sa() {
    let (mut bench, quick) = (Bench::new(), pass(3, Duration::from_micros(60)));
    assert!(matches!(bench.wait(1, &quick), (waited, 3) if waited > PAUSE));
    assert!(matches!(bench.wait(1, &quick), (waited, 3) if waited <= millis(2)));
    bench.round_trip = millis(50);
    assert!(matches!(bench.wait(1, &quick), (waited, 1) if waited <= millis(2)));
}

#[test]
fn and_also_if_other_nodes_joins_add_to_the_count() {
    let mut bench = Bench::new();
    bench.wait(1, pass(6, Duration::from_micros(120)));
    for smps in [3, 9, 3] {
        assert!(bench.wait(1, pass(smps, Duration::from_micros(60))).0 < millis(3));
    }
}

#[test]
fn one_series_of_questions_serves_every_join() {
    let mut bench = Bench::new();
    bench.wait(1, pass(1386, millis(50)));
    let (waited, questions) = bench.wait(100, pass(1386, millis(50)));
    assert!((millis(50)..millis(75)).contains(&waited) && questions == 4, "{waited:?} {questions}");
}

#[test]
fn a_table_that_has_grown_is_waited_for_and_learnt() {
    let mut bench = Bench::new();
    bench.wait(1, pass(66, millis(2)));
    assert!((0..2).all(|_| bench.wait(1, pass(1386, millis(50))).0 >= millis(50)));
    assert!((millis(50)..=millis(75)).contains(&bench.wait(1, pass(1386, millis(50))).0));
}

#[test]
fn one_wait_that_another_nodes_join_has_doubled_is_not_learnt() {
    let mut bench = Bench::new();
    bench.wait(1, pass(1386, millis(50)));
    assert!(bench.wait(1, pass(2772, millis(100))).0 >= millis(100));
    assert!((millis(50)..=millis(65)).contains(&bench.wait(1, pass(1386, millis(50))).0));
}

#[test]
fn an_sm_that_is_always_busy_is_asked_a_few_times_and_not_waited_for_past_the_limit() {
    let mut bench = Bench::new();
    bench.wait(1, pass(1386, millis(50)));
    assert_eq!(bench.wait(1, pass(138_600, millis(5000))), (PATIENCE, 4));
}

#[test]
fn a_join_that_causes_no_smp_waits_twice_the_usual_time() {
    let mut bench = Bench::new();
    bench.wait(1, pass(1386, millis(50)));
    assert!((millis(99)..millis(102)).contains(&bench.wait(1, |_| Some(0)).0));
}

#[test]
fn with_a_count_that_is_hidden_or_frozen_the_wait_suits_a_large_fabric() {
    let mut hidden = Bench::new();
    assert_eq!([hidden.wait(1, |_| None), hidden.wait(1, |_| None)], [(BLIND, 1), (BLIND, 0)]);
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
