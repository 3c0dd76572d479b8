use super::*;
use crate::Uid;
use crate::fixtures::*;
use crate::limits::{REQUEST_BURST, REQUEST_INTERVAL};
use Output::{Back, GaveUp, Silent, Start};

struct Bench(Scheduler, Clock);

fn ask(number: u16) -> Job {
    Job::Ask(Request::Group(group(number)))
}

impl Bench {
    fn new() -> Self {
        let clock = clock();
        Self(Scheduler::new(clock.now()), clock)
    }

    fn run(&mut self) -> Vec<Output> {
        drain(|| self.0.poll_output(&mut self.1))
    }

    /// What it says in so many milliseconds with no answer.
    fn wait(&mut self, time: u64) -> Vec<Output> {
        let (end, mut outputs) = (self.1.now() + millis(time), self.run());
        while let Some(at) = self.0.poll_timeout().filter(|at| *at <= end) {
            self.1.set(at);
            outputs.extend(self.run());
        }
        self.1.set(end);
        outputs
    }

    fn answer(&mut self, number: u16, reply: &Reply) -> bool {
        self.0.handle_reply(Request::Group(group(number)), reply, self.1.now())
    }
}

#[test]
fn the_window_bounds_what_is_out_and_users_take_turns() {
    let mut bench = Bench::new();
    (0..100).for_each(|number| bench.0.offer(Lane::User(Uid(1)), ask(number)));
    assert_eq!(
        (bench.run().len(), bench.0.backlog()),
        (REQUESTS_IN_FLIGHT, 100 - REQUESTS_IN_FLIGHT)
    );

    bench.0.offer(Lane::User(Uid(2)), ask(500));
    assert!(bench.answer(0, &MISSING) && bench.answer(1, &MISSING));

    assert!(bench.run().contains(&Start(ask(500))));
}

#[test]
fn after_the_burst_requests_go_at_the_rate_limit() {
    let mut bench = Bench::new();
    (0..2000).for_each(|number| bench.0.offer(Lane::Housekeeping, Job::Release(group(number))));
    assert_eq!(bench.run().len(), REQUEST_BURST as usize);
    assert_eq!(bench.0.poll_timeout(), Some(bench.1.now() + REQUEST_INTERVAL));
    assert_eq!(bench.wait(1000).len(), 50);
}

#[test]
fn a_silent_sa_is_asked_one_question_until_it_is_back() {
    let mut bench = Bench::new();
    bench.0.offer(Lane::User(Uid(1)), ask(1));
    assert_eq!(bench.wait(2000).last(), Some(&Silent));
    bench.0.ask(Lane::Link, Request::Group(group(2)));

    let meanwhile = bench.wait(60_000);
    assert!(meanwhile.len() <= 11 && meanwhile.iter().all(|output| *output == Start(ask(2))));

    assert!(bench.answer(2, &MISSING));
    assert_eq!(bench.run(), [Back, Start(ask(1))]);
}

#[test]
fn it_is_asked_twice_a_second_for_as_long_as_packets_wait_for_it() {
    let mut bench = Bench::new();
    bench.0.ask(Lane::Link, Request::Group(group(1)));
    assert!(bench.wait(20_000).contains(&Silent));

    let now = bench.1.now();
    bench.0.handle_urgency(now + millis(10_000), now);

    assert!(!bench.wait(500).is_empty());
    assert!((19..=26).contains(&bench.wait(9500).len()));
    assert!(bench.wait(60_000).len() <= 11);
}

#[test]
fn a_daemon_that_was_held_up_reads_its_answers_before_it_calls_the_sa_silent() {
    for answered in [true, false] {
        let mut bench = Bench::new();
        bench.0.offer(Lane::Agent, ask(1));
        bench.run();
        bench.1.set(bench.1.now() + millis(3000));
        assert!(!bench.run().contains(&Silent));
        assert!(!answered || bench.answer(1, &MISSING));
        assert_eq!(bench.wait(100).contains(&Silent), !answered);
    }
}

#[test]
fn the_host_of_a_dead_sm_and_a_busy_sa_do_not_answer() {
    for (status, cause) in [(SaStatus::UNSUPPORTED, Cause::NoSm), (SaStatus(1), Cause::SaSilent)] {
        let mut bench = Bench::new();
        bench.0.offer(Lane::Agent, ask(1));
        bench.run();
        assert!(!bench.answer(1, &Reply::Refused(status)));
        bench.wait(2000);
        assert_eq!(bench.0.silence(), Some(cause));
    }
}

#[test]
fn an_ignored_table_query_or_inquiry_is_given_up_and_is_no_silence() {
    for (lane, request) in
        [(Lane::Housekeeping, Request::Memberships), (Lane::Inquiry, Request::Group(group(1)))]
    {
        let (mut bench, job) = (Bench::new(), Job::Ask(request));
        bench.0.ask(lane, request);
        assert_eq!(bench.wait(60_000), [Start(job), Start(job), Start(job), GaveUp(job)]);
    }
}

#[test]
fn only_a_question_that_has_not_gone_can_be_revoked() {
    let mut bench = Bench::new();
    bench.0.offer(Lane::Agent, ask(1));
    bench.run();
    bench.0.offer(Lane::Agent, ask(2));
    [1, 2].into_iter().for_each(|number| bench.0.revoke(ask(number)));
    assert_eq!((bench.run(), bench.0.has(ask(1))), (vec![], true));
}

#[test]
fn a_senders_joins_and_its_questions_that_find_their_group_are_not_rationed() {
    let mut bench = Bench::new();
    for number in 0..3000 {
        bench.0.offer(Lane::User(Uid(1)), ask(number));
        assert_eq!(bench.run(), [Start(ask(number))]);
        bench.answer(number, &found(group(number), 1));
        bench.0.offer(Lane::User(Uid(1)), Job::Hold(group(number)));
        assert_eq!(bench.run(), [Start(Job::Hold(group(number)))]);
        bench.0.handle_hold(group(number), Ok(mlid(1)), bench.1.now());
    }
}

#[test]
fn revoked_jobs_do_not_pile_up() {
    let mut bench = Bench::new();
    for number in 0..10_000 {
        bench.0.offer(Lane::User(Uid(1)), ask(number));
        bench.0.revoke(ask(number));
    }
    assert!(bench.0.queue.len() <= REQUESTS_IN_FLIGHT);
}

#[test]
fn an_inquiry_that_becomes_the_probe_of_a_silent_sa_is_not_given_up() {
    let (mut bench, request) = (Bench::new(), Request::Group(group(1)));
    bench.0.ask(Lane::Inquiry, request);
    assert_eq!(bench.wait(2100).len(), OPTIONAL_ATTEMPTS as usize);
    bench.0.ask(Lane::Link, request);
    assert!(!bench.wait(60_000).contains(&GaveUp(ask(1))));
}

#[test]
fn a_slow_sa_gets_more_of_the_senders_joins_and_nothing_else() {
    let mut bench = Bench::new();
    bench.0.handle_headroom(Some(Headroom { joins: 7000, backlog: 2500 }));
    (0..1000).for_each(|number| bench.0.offer(Lane::User(Uid(1)), Job::Hold(group(number))));
    assert_eq!(bench.wait(99).len(), REQUESTS_IN_FLIGHT);
    bench.0.offer(Lane::User(Uid(1)), ask(2000));

    let later = bench.wait(900);

    assert!(later.len() == EXTRA_JOINS && !later.contains(&Start(ask(2000))));
}

#[test]
fn but_no_more_than_would_reach_the_reserve_and_none_of_a_long_backlog() {
    let sent = |headroom, joins| {
        let mut bench = Bench::new();
        bench.0.handle_headroom(headroom);
        (0..joins).for_each(|number| bench.0.offer(Lane::User(Uid(1)), Job::Hold(group(number))));
        bench.wait(999).len()
    };
    let room = |joins| Some(Headroom { joins, backlog: 160 });
    assert_eq!([sent(room(10), 150), sent(room(480), 192), sent(room(480), 193)], [42, 192, 32]);
    assert_eq!([sent(None, 64), sent(None, 65)], [64, 32]);
}

#[test]
fn the_list_does_not_wait_for_a_long_backlog() {
    let mut bench = Bench::new();
    (0..500).for_each(|number| bench.0.offer(Lane::User(Uid(1)), Job::Hold(group(number))));
    assert_eq!(bench.run().len(), REQUESTS_IN_FLIGHT);
    bench.0.ask(Lane::Link, Request::Groups);
    assert_eq!(bench.wait(500), [Start(LIST)]);
}
