//! When the switches have been written for the port's new memberships.
//!
//! The SA answers a join before the SM has written them, and no fixed wait fits. But the SA shows how
//! many SMPs the SM has sent. When that count has moved and then stands still, the SM has finished.

mod series;

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use foldhash::HashSet;
use ibmcast_proto::Mgid;

use crate::clock::earliest;
use crate::outbox::Outbox;
use series::{Joins, PAUSE, Pace, STILL, Sample, Series, Usual, Verdict};

/// A working SM sends a dozen SMPs in this time.
const LISTENING: Duration = Duration::from_micros(350);
/// A new receiver may mean that a job is starting on every node, which takes about this long.
const JOB_START: Duration = Duration::from_secs(2);
/// With no evidence at all: longer than OpenSM needs for 2000 hosts.
const BLIND: Duration = Duration::from_millis(250);
/// An SA that did not show the count is not asked again for this long.
const SULK: Duration = Duration::from_secs(600);

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Output {
    /// For the count.
    Ask,
    /// This group's join may go, or else its packets.
    Proceed(Mgid),
}

/// The questions ahead of a join. The SA has several threads, so only an answer shows that one came first.
#[derive(Debug)]
struct Prelude {
    joins: Vec<Mgid>,
    since: Instant,
    /// Unless it is known what a join takes, a second question shows whether the SM is at rest.
    wants_second: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Switches {
    prelude: Option<Prelude>,
    /// With the time of each join's answer, oldest first.
    waiting: VecDeque<(Mgid, Instant)>,
    awaited: HashSet<Mgid>,
    /// The shortest that any of them may wait.
    patience: Duration,
    series: Option<Series>,
    asked_at: Option<Instant>,
    /// When the last answer came, or the last prelude ended. A join that follows soon needs no other.
    looked_at: Option<Instant>,
    round_trip: Duration,
    /// No question may be asked before then.
    quiet_until: Option<Instant>,
    receiver_came: Option<Instant>,
    usual: Option<Usual>,
    /// The SM puts off writing them, so each join waits for as long as it may.
    put_off: bool,
    outbox: Outbox<Output>,
}

impl Switches {
    pub(crate) fn is_awaited(&self, mgid: Mgid) -> bool {
        !self.awaited.is_empty() && self.awaited.contains(&mgid)
    }

    /// How long they took when last seen.
    pub(crate) fn usual_time(&self) -> Option<Duration> {
        self.usual.map(|usual| usual.time)
    }

    fn knows_them(&self) -> bool {
        self.usual.is_some_and(Usual::is_sure)
    }

    /// How long to wait behind a join that cannot be watched, since it is the driver's.
    pub(crate) fn guess(&self) -> Duration {
        self.usual.map_or(Duration::ZERO, |usual| usual.time * 2).max(PAUSE)
    }

    /// How long to wait if no answer tells better.
    fn blind_wait(&self) -> Duration {
        match self.usual {
            _ if self.put_off => self.patience,
            Some(_) => self.guess(),
            None => BLIND,
        }
    }

    /// The time by which the switches are surely written, if an answer would come later than that.
    fn sooner_than_an_answer(&self) -> Option<Duration> {
        self.usual.map(|usual| usual.time * 2 + STILL).filter(|wait| *wait < self.round_trip)
    }

    /// Whether the SM starts to write them only long after its answer, as opa-fm does.
    pub(crate) fn handle_habit(&mut self, puts_off: bool) {
        self.put_off = puts_off;
    }

    pub(crate) fn handle_receiver(&mut self, now: Instant) {
        self.receiver_came = Some(now);
    }

    /// A join that packets wait for is to go. False if it must follow a question, which takes requests
    /// to `spare`; it then hears when to [proceed](Output::Proceed).
    pub(crate) fn handle_intent(&mut self, mgid: Mgid, spare: bool, now: Instant) -> bool {
        let watching =
            !self.waiting.is_empty() || self.looked_at.is_some_and(|at| now < at + STILL);
        if self.prelude.is_none() && self.asked_at.is_none() && !(spare && watching) {
            self.series = None;
            if spare && !self.put_off && self.quiet_until.is_none_or(|at| at <= now) {
                let wants_second = !self.knows_them();
                self.prelude = Some(Prelude { joins: Vec::new(), since: now, wants_second });
                self.ask(now);
            }
        }
        self.prelude.as_mut().map(|prelude| prelude.joins.push(mgid)).is_none()
    }

    /// When the prelude takes its next step.
    fn prelude_due(&self) -> Option<Instant> {
        let prelude = self.prelude.as_ref()?;
        Some(match self.asked_at {
            Some(at) => at + self.usual.map_or(PAUSE, |it| (it.time / 8).clamp(LISTENING, PAUSE)),
            None if prelude.wants_second => prelude.since + self.round_trip + LISTENING,
            None => prelude.since,
        })
    }

    fn ask(&mut self, now: Instant) {
        self.asked_at = Some(now);
        self.outbox.push(Output::Ask);
    }

    /// The SA has answered that join.
    pub(crate) fn handle_join(&mut self, mgid: Mgid, patience: Duration, now: Instant) {
        // Joins that keep coming keep the count moving, but each pass of the SM serves all earlier ones.
        let passes = self.usual.map_or(self.blind_wait(), |_| self.guess() * 4);
        self.release(|since| since + passes <= now);
        self.patience =
            if self.waiting.is_empty() { patience } else { self.patience.min(patience) };
        if !self.awaited.insert(mgid) {
            self.waiting.retain(|(other, _)| *other != mgid);
        }
        self.waiting.push_back((mgid, now));
    }

    fn joins(&self) -> Option<Joins> {
        let (oldest, latest) = (self.waiting.front()?.1, self.waiting.back()?.1);
        Some(Joins { oldest, latest, alone: self.waiting.len() == 1 })
    }

    /// The SA has shown the count, or will not.
    pub(crate) fn handle_count(&mut self, count: Option<u32>, now: Instant) {
        let Some(at) = self.asked_at.take() else {
            return;
        };
        let Some(count) = count else {
            return (self.series, self.quiet_until) = (None, Some(now + SULK));
        };
        (self.round_trip, self.looked_at) = (now - at, Some(now));
        let sample = Sample { count, at, round_trip: self.round_trip };
        let in_a_job = self.receiver_came.is_some_and(|came| now < came + JOB_START);
        let pace = if in_a_job { Pace::Crowd } else { Pace::Usual };
        match (self.joins().filter(|joins| joins.oldest < at), &mut self.series) {
            (Some(joins), Some(series)) => match series.handle_look(sample, joins, self.usual) {
                Verdict::Idle => {
                    let wait = self.blind_wait();
                    self.release(|since| since + wait <= at);
                }
                Verdict::Working => {}
                Verdict::Done { up_to, time, sent } => {
                    self.usual = Some(Usual::after(self.usual, time, sent, joins.alone));
                    self.release(|since| since <= up_to);
                }
            },
            (None, Some(series)) => series.handle_second(sample, pace),
            // An SA that is too slow for a second question may have a crowd to serve as well.
            (_, None) => {
                self.series =
                    Some(Series::new(sample, if self.usual.is_some() { pace } else { Pace::Crowd }))
            }
        }
    }

    /// Lets those go whose wait `is_over`, given the time of their answer.
    fn release(&mut self, is_over: impl Fn(Instant) -> bool) {
        while let Some((mgid, _)) = self.waiting.pop_front_if(|(_, since)| is_over(*since)) {
            self.awaited.remove(&mgid);
            self.outbox.push(Output::Proceed(mgid));
        }
    }

    /// How long the oldest join waits at the most.
    fn longest_wait(&self) -> Duration {
        let watching = self.series.is_some() || self.asked_at.is_some();
        let guess = self.sooner_than_an_answer().or((!watching).then(|| self.blind_wait()));
        guess.map_or(self.patience, |guess| guess.min(self.patience))
    }

    fn next_question(&self) -> Option<Instant> {
        let (&(_, oldest), series) = self.waiting.front().zip(self.series)?;
        let worth_it = self.asked_at.is_none() && self.sooner_than_an_answer().is_none();
        worth_it.then(|| series.next_look(oldest, self.usual, self.blind_wait()))
    }

    /// Another SM answers, or the old one again. What it ignored says nothing, and nothing waits.
    pub(crate) fn handle_reset(&mut self) {
        *self = Self { usual: self.usual, put_off: self.put_off, ..Self::default() };
    }

    pub(crate) fn poll_output(&mut self, now: Instant) -> Option<Output> {
        let due = self.prelude_due().is_some_and(|at| at <= now);
        if let Some(prelude) = self.prelude.take_if(|_| due) {
            // An SA that has not answered the first question by now is not asked a second.
            if prelude.wants_second && self.asked_at.is_none() && self.series.is_some() {
                self.prelude = Some(Prelude { wants_second: false, ..prelude });
                self.ask(now);
            } else {
                self.looked_at = Some(now);
                prelude.joins.into_iter().for_each(|mgid| self.outbox.push(Output::Proceed(mgid)));
            }
        } else if !self.waiting.is_empty() {
            let longest = self.longest_wait();
            self.release(|since| since + longest <= now);
            if self.waiting.is_empty() {
                self.series = None;
            } else if self.next_question().is_some_and(|due| due <= now) {
                self.ask(now);
            }
        }
        self.outbox.pop()
    }

    pub(super) fn poll_timeout(&self) -> Option<Instant> {
        let end = self.waiting.front().map(|(_, since)| *since + self.longest_wait());
        earliest([self.prelude_due(), end, self.next_question()])
    }
}

#[cfg(test)]
mod tests;
