//! When the switches have been written for the port's new memberships.
//!
//! The SA answers a join before the SM has written them, and no fixed wait fits. But the SA shows how
//! many SMPs the SM has sent. When that count has moved and then stands still, the SM has finished.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use foldhash::HashSet;
use ibmcast_proto::Mgid;

use crate::outbox::Outbox;

/// A working SM sends dozens of SMPs in this time, and a switch has acted on the last of them.
const STILL: Duration = Duration::from_micros(1500);
/// Unless the SM has sent about as many as last time, or had sent them all within [`STILL`] then, it may
/// only be pausing for less than this.
const PAUSE: Duration = Duration::from_millis(8);
const FIRST_LOOK: Duration = Duration::from_micros(250);
/// Where there is no telling when the SM will be done, each wait is this much longer than the last.
const GROWTH: u32 = 4;
/// A question comes this much later than the SM should be done, so that it seldom takes another.
const MARGIN: f64 = 1.15;
/// With no evidence at all: longer than OpenSM needs for 2000 hosts.
const BLIND: Duration = Duration::from_millis(250);
/// An SA that did not show the count is not asked again for this long.
const SULK: Duration = Duration::from_secs(600);

/// The SM's count, no earlier than `at`.
#[derive(Debug, Clone, Copy)]
struct Sample {
    count: u32,
    at: Instant,
    /// When it was most likely read. The SM's work can hold a question up.
    read: Instant,
}

/// What one join has been seen to take.
#[derive(Debug, Clone, Copy)]
struct Usual {
    time: Duration,
    smps: Option<u32>,
    /// The join since has taken many more. That may have been another node's doing.
    exceeded: bool,
}

impl Usual {
    /// The table grows and shrinks a block at a time.
    fn is_about(self, sent: u32) -> bool {
        self.smps.is_some_and(|smps| smps.abs_diff(sent) <= smps / 16)
    }

    fn after(self, time: Duration, sent: u32) -> Self {
        let more = self.smps.is_some_and(|smps| sent > smps) && !self.is_about(sent);
        match more && !self.exceeded {
            true => Self { exceeded: true, ..self },
            false => Self { time, smps: Some(sent), exceeded: false },
        }
    }
}

/// The samples since the oldest join that waits.
#[derive(Debug, Clone, Copy)]
struct Series {
    base: u32,
    /// The shortest of their round trips.
    quickest: Duration,
    last: Sample,
    /// SMPs a second before that sample.
    rate: Option<f64>,
    /// When the count reached its present value, as far as can be told.
    reached: Instant,
    /// When to ask again. None until the first time.
    next: Option<Instant>,
}

impl Series {
    /// Starts anew from that sample.
    fn rebased(self, last: Sample) -> Self {
        Self::new(last, self.quickest)
    }

    fn new(last: Sample, quickest: Duration) -> Self {
        Self { base: last.count, quickest, last, rate: None, reached: last.read, next: None }
    }
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Output {
    /// For the count.
    Ask,
    /// This group's packets may go.
    Written(Mgid),
}

#[derive(Debug, Default)]
pub(crate) struct Switches {
    /// With the time of each join's answer, oldest first.
    waiting: VecDeque<(Mgid, Instant)>,
    awaited: HashSet<Mgid>,
    /// The shortest that any of them may wait.
    patience: Duration,
    series: Option<Series>,
    asked_at: Option<Instant>,
    round_trip: Duration,
    /// No question may be asked before then.
    quiet_until: Option<Instant>,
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

    /// A join that packets wait for is about to go. True if the count is to be asked for ahead of it,
    /// which takes requests to `spare`.
    pub(crate) fn handle_intent(&mut self, spare: bool, now: Instant) -> bool {
        let fresh = self.series.is_some_and(|series| now < series.last.at + STILL);
        if self.put_off || self.asked_at.is_some() || (spare && (fresh || !self.waiting.is_empty()))
        {
            return false;
        }
        self.series = None;
        self.asked_at = Some(now).filter(|_| spare && self.quiet_until.is_none_or(|at| at <= now));
        self.asked_at.is_some()
    }

    /// The SA has answered that join.
    pub(crate) fn handle_join(&mut self, mgid: Mgid, patience: Duration, now: Instant) {
        // Joins that keep coming keep the count moving, but each pass of the SM serves all earlier ones.
        let passes = self.usual.map_or(self.blind_wait(), |_| self.guess() * GROWTH);
        self.release(|since, _| since + passes <= now);
        self.patience =
            if self.waiting.is_empty() { patience } else { self.patience.min(patience) };
        if !self.awaited.insert(mgid) {
            self.waiting.retain(|(other, _)| *other != mgid);
        }
        self.waiting.push_back((mgid, now));
    }

    /// The SA has shown the count, or will not.
    pub(crate) fn handle_count(&mut self, count: Option<u32>, now: Instant) {
        let Some(at) = self.asked_at.take() else {
            return;
        };
        let Some(count) = count else {
            return (self.series, self.quiet_until) = (None, Some(now + SULK));
        };
        self.round_trip = now - at;
        let quickest = self.series.map_or(self.round_trip, |it| it.quickest.min(self.round_trip));
        let sample = Sample { count, at, read: now - quickest };
        self.series = Some(match (self.series, self.waiting.front()) {
            (Some(series), Some(&(_, start))) if start < at => {
                self.judge(Series { quickest, ..series }, sample, start)
            }
            _ => Series::new(sample, quickest),
        });
    }

    /// What a sample says about the joins that wait, the oldest of which was answered at `start`.
    fn judge(&mut self, series: Series, sample: Sample, start: Instant) -> Series {
        let (elapsed, sent) = (sample.read - start, sample.count.wrapping_sub(series.base));
        let much_later = Some(start + elapsed * GROWTH);
        if sent == 0 {
            self.release(|since, wait| since + wait <= sample.at);
            let next = much_later.min(Some(start + self.blind_wait()));
            return Series {
                next: next.filter(|next| *next > sample.at),
                ..series.rebased(sample)
            };
        }
        let (step, since) =
            (sample.count.wrapping_sub(series.last.count), series.last.read.max(start));
        let rate =
            f64::from(step) / sample.read.saturating_duration_since(since).as_secs_f64().max(1e-6);
        let slowed = series.rate.filter(|before| rate < before * 0.9);
        let reached = match slowed {
            _ if step == 0 => series.reached,
            Some(before) => since + Duration::from_secs_f64(f64::from(step) / before),
            None => sample.read,
        };
        let (alone, expected) = (self.waiting.len() == 1, self.usual.and_then(|usual| usual.smps));
        let cautious = series.last.at + self.round_trip + PAUSE;
        let about_done = self.usual.is_some_and(|usual| usual.is_about(sent));
        let likely_done = about_done || self.usual.is_some_and(|usual| usual.time < STILL);
        if step == 0 && !likely_done && sample.at < series.last.at + PAUSE {
            return Series { next: Some(cautious), ..series };
        }
        if step == 0 || (alone && slowed.is_some() && expected == Some(sent)) {
            let time = reached.saturating_duration_since(start);
            self.usual = Some(match self.usual {
                Some(usual) if alone => usual.after(time, sent),
                Some(usual) => usual,
                None => Usual { time, smps: alone.then_some(sent), exceeded: false },
            });
            self.release(|since, _| since <= series.last.at);
            return series.rebased(sample);
        }
        let next = match expected.filter(|expected| sent < *expected) {
            _ if slowed.is_some() || about_done => None,
            Some(expected) => {
                let rest = f64::from(expected) / f64::from(sent) * MARGIN;
                much_later.min(Some(start + elapsed.mul_f64(rest)))
            }
            None => match self.usual.filter(|usual| elapsed < usual.time) {
                Some(usual) => Some(start + usual.time.mul_f64(MARGIN)),
                None => series.rate.and(much_later),
            },
        };
        let under_way = expected.is_some_and(|it| sent < it && slowed.is_none());
        let gap = if likely_done || under_way { STILL } else { PAUSE };
        // The SA may have read the count at any time before its answer.
        let next = next.max(Some(sample.at + self.round_trip + gap));
        Series { last: sample, rate: Some(rate), reached, next, ..series }
    }

    /// Lets those go for which `is_over` holds, given their time and the blind wait.
    fn release(&mut self, is_over: impl Fn(Instant, Duration) -> bool) {
        let wait = self.blind_wait();
        while let Some((mgid, _)) = self.waiting.pop_front_if(|(_, since)| is_over(*since, wait)) {
            self.awaited.remove(&mgid);
            self.outbox.push(Output::Written(mgid));
        }
    }

    /// How long the oldest join waits at the most.
    fn longest_wait(&self) -> Duration {
        let watching = self.series.is_some() || self.asked_at.is_some();
        let guess = self.sooner_than_an_answer().or((!watching).then(|| self.blind_wait()));
        guess.map_or(self.patience, |guess| guess.min(self.patience))
    }

    fn next_question(&self) -> Option<Instant> {
        let (&(_, start), series) = self.waiting.front().zip(self.series)?;
        let first = self.usual.map_or(FIRST_LOOK, |usual| (usual.time / 2).max(FIRST_LOOK));
        let worth_it = self.asked_at.is_none() && self.sooner_than_an_answer().is_none();
        worth_it.then(|| series.next.unwrap_or((start + first).max(series.last.at + FIRST_LOOK)))
    }

    /// Another SM answers, or the old one again. What it ignored says nothing, and nothing waits.
    pub(crate) fn handle_reset(&mut self) {
        *self = Self { usual: self.usual, put_off: self.put_off, ..Self::default() };
    }

    pub(crate) fn poll_output(&mut self, now: Instant) -> Option<Output> {
        if self.poll_timeout().is_some_and(|due| due <= now) {
            let (longest, before) = (self.longest_wait(), self.waiting.len());
            self.release(|since, _| since + longest <= now);
            if self.waiting.is_empty() {
                self.series = None;
            } else if self.waiting.len() == before {
                self.asked_at = Some(now);
                return Some(Output::Ask);
            }
        }
        self.outbox.pop()
    }

    pub(super) fn poll_timeout(&self) -> Option<Instant> {
        let end = self.waiting.front()?.1 + self.longest_wait();
        Some(self.next_question().map_or(end, |question| question.min(end)))
    }
}

#[cfg(test)]
mod tests;
