//! What one run of the SM's counts shows: whether the SM has finished, or else when to look again.
//!
//! A look comes late by the gap before it, so close looks are what makes a wait short. But a job's
//! start is a join on thousands of nodes, whose looks all go to one SA. The pace settles that.

use std::time::{Duration, Instant};

/// A working SM sends dozens of SMPs in this time, and a switch has acted on the last of them.
pub(super) const STILL: Duration = Duration::from_micros(1200);
/// An SM may wait this long for slow switches, and then go on.
pub(super) const PAUSE: Duration = Duration::from_millis(8);
/// OpenSM sends so many SMPs before it needs an answer to one.
const WINDOW: u32 = 4;
const FIRST_LOOK: Duration = Duration::from_micros(200);
/// What a join is taken to need of an SM that has never been timed, and is too busy to be.
const UNTIMED: Duration = Duration::from_millis(100);
/// A look comes this much later than the SM should be done, so that it seldom takes another.
const MARGIN: f64 = 1.2;
/// With a tenth more to see the count stand, a wait is at most half as long again as was needed.
const CLOSE: f64 = 1.32;
/// The SM ends the pass that it is in and then makes ours. If it works for longer, it may not stop.
const TWO_PASSES: f64 = 2.05;
const FAR: u32 = 8;
/// A look takes the SM to have done at least this much of its pass.
const LEAST_SHARE: f64 = 0.5;

/// The SM's count, no earlier than `at`.
#[derive(Debug, Clone, Copy)]
pub(super) struct Sample {
    pub(super) count: u32,
    pub(super) at: Instant,
    pub(super) round_trip: Duration,
}

/// What one join has been seen to take.
#[derive(Debug, Clone, Copy)]
pub(super) struct Usual {
    pub(super) time: Duration,
    /// None if several joins were timed together.
    smps: Option<u32>,
    /// How many passes' worth of SMPs the joins since have taken that took more. Zero once two agree.
    doubts: u32,
}

impl Usual {
    /// More than other nodes' joins are likely to account for.
    const GROWN: u32 = 6;

    /// What is usual after a wait for one join or for several, which took that time and so many SMPs.
    pub(super) fn after(before: Option<Self>, time: Duration, sent: u32, alone: bool) -> Self {
        match before {
            Some(usual) if !alone => usual,
            Some(usual) if usual.is_about(sent) => Self { time, smps: Some(sent), doubts: 0 },
            Some(usual @ Self { smps: Some(smps), doubts: ..Self::GROWN, .. }) if smps < sent => {
                Self { doubts: usual.doubts.saturating_add(sent.div_ceil(smps)), ..usual }
            }
            _ => Self { time, smps: alone.then_some(sent), doubts: Self::GROWN },
        }
    }

    /// One wait alone may have counted another node's SMPs too.
    pub(super) fn is_sure(self) -> bool {
        self.doubts == 0
    }

    /// The table grows and shrinks a block at a time.
    fn is_about(self, sent: u32) -> bool {
        self.smps.is_some_and(|smps| smps.abs_diff(sent) <= smps / 16)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Pace {
    /// Close looks, until the SM is done. It was at rest before this join and works from then on, so
    /// few nodes can have found the same.
    Search,
    /// One look on the way, one when the SM should be done, and close ones for as long as two passes.
    Usual,
    /// Likewise, but with one look for the second pass: thousands of nodes may be asking.
    Crowd,
}

/// The joins that wait, by when the SA answered them.
#[derive(Debug, Clone, Copy)]
pub(super) struct Joins {
    pub(super) oldest: Instant,
    pub(super) latest: Instant,
    pub(super) alone: bool,
}

#[derive(Debug)]
pub(super) enum Verdict {
    /// The SM has sent nothing.
    Idle,
    Working,
    /// It has served the joins that were answered up to then.
    Done {
        up_to: Instant,
        time: Duration,
        sent: u32,
    },
}

/// The samples since the oldest join that waits.
#[derive(Debug, Clone, Copy)]
pub(super) struct Series {
    pace: Pace,
    base: u32,
    last: Sample,
    /// The shortest round trip. Any more is time for which the SM's work held a question up.
    quickest: Duration,
    /// When the SM most likely began, once it has.
    began: Option<Instant>,
    /// SMPs a second before the last sample.
    rate: Option<f64>,
    /// When the count reached its present value, as far as can be told.
    reached: Instant,
    /// When to look again. None until the first look.
    next: Option<Instant>,
}

impl Series {
    pub(super) fn new(last: Sample, pace: Pace) -> Self {
        let (base, quickest, reached) = (last.count, last.round_trip, last.at);
        Self { pace, base, last, quickest, began: None, rate: None, reached, next: None }
    }

    fn rebase(&mut self, sample: Sample) {
        *self =
            Self { quickest: self.quickest.min(sample.round_trip), ..Self::new(sample, self.pace) };
    }

    /// When the SA most likely read that count.
    fn read(&self, sample: Sample) -> Instant {
        sample.at + sample.round_trip.saturating_sub(self.quickest)
    }

    /// The SMPs from the last sample to this one, and how many that is a second from `since` on.
    fn step(&self, sample: Sample, since: Instant) -> (u32, f64) {
        let step = sample.count.wrapping_sub(self.last.count);
        let time = self.read(sample).saturating_duration_since(since);
        (step, f64::from(step) / time.as_secs_f64().max(1e-6))
    }

    /// A second sample ahead of the join shows whether the SM is at rest, or the pace is `otherwise`.
    pub(super) fn handle_second(&mut self, sample: Sample, otherwise: Pace) {
        let (step, rate) = self.step(sample, self.read(self.last));
        self.rebase(sample);
        self.pace = if step == 0 { Pace::Search } else { otherwise };
        // A few may be all that another join takes, on a fabric so small that ours is soon done too.
        self.rate = (step >= 2 * WINDOW).then_some(rate);
    }

    pub(super) fn handle_look(
        &mut self,
        sample: Sample,
        joins: Joins,
        usual: Option<Usual>,
    ) -> Verdict {
        self.quickest = self.quickest.min(sample.round_trip);
        let (read, sent) = (self.read(sample), sample.count.wrapping_sub(self.base));
        if sent == 0 {
            self.rebase(sample);
            self.next = Some(joins.oldest + (read - joins.oldest) * (FAR / 2));
            return Verdict::Idle;
        }
        // A busy daemon hears of a join's answer late, and would take the SM for quicker than it is.
        let early = joins.oldest.saturating_duration_since(self.last.at + self.quickest);
        let first = self.began.is_none();
        let before = if first { self.last.at } else { self.read(self.last) };
        let began = *self.began.get_or_insert(joins.oldest - early.min(read - joins.oldest));
        let joins = Joins {
            oldest: began,
            latest: if joins.alone { began } else { joins.latest },
            ..joins
        };
        let (elapsed, since) = (read - began, before.max(began));
        let (step, rate) = self.step(sample, since);
        // Over a brief time the rate says little.
        let brief = read.saturating_duration_since(since) < elapsed / FAR;
        let rate = if brief { f64::from(sent) / elapsed.as_secs_f64() } else { rate };
        let slowed = self.rate.filter(|before| !brief && rate < before * 0.9);
        self.reached = match slowed {
            _ if step == 0 => self.reached,
            Some(before) => since + Duration::from_secs_f64(f64::from(step) / before),
            None => read,
        };
        let time = self.reached.saturating_duration_since(began);
        let moved_at = if step == 0 { since } else { read };
        let pause = pause(moved_at - began, sent, usual);
        let as_ever =
            joins.alone && slowed.is_some() && usual.is_some_and(|it| it.smps == Some(sent));
        if as_ever || (step == 0 && self.last.at + pause <= sample.at) {
            let up_to = self.last.at;
            self.rebase(sample);
            return Verdict::Done { up_to, time, sent };
        }
        let expected = usual.filter(|usual| usual.is_sure()).and_then(|usual| usual.smps);
        // A rate from before the join is another pass's, and good enough only where questions are dear.
        let blind = self.rate.is_none() || (first && self.pace == Pace::Usual && usual.is_some());
        let may_be_done = slowed.is_some()
            || usual.is_some_and(|usual| usual.is_about(sent))
            || (blind && expected.is_none_or(|expected| expected < sent));
        if step > 0 {
            (self.last, self.rate) = (sample, Some(rate));
        }
        // The SA may have read the count at any time before its answer.
        let answered = self.last.at + self.last.round_trip;
        let next = match expected {
            _ if may_be_done || step == 0 => answered + pause,
            Some(expected) => {
                // The SM computes its trees before it sends any, so its rate may seem far too low.
                let whole = (f64::from(expected) / f64::from(sent)).min(LEAST_SHARE.recip());
                self.later_look(read, joins, elapsed.mul_f64(whole))
            }
            None => self.later_look(read, joins, usual.map_or(UNTIMED, |usual| usual.time)),
        };
        self.next = Some(next.max(answered + STILL));
        Verdict::Working
    }

    /// The look after the one at `now`, where the SM is still at work and one `pass` takes that long.
    fn later_look(&self, now: Instant, joins: Joins, pass: Duration) -> Instant {
        let (elapsed, of_latest) =
            (now - joins.oldest, now.saturating_duration_since(joins.latest));
        let wait = match self.pace {
            Pace::Search => elapsed.mul_f64(CLOSE),
            _ if elapsed < pass => pass.mul_f64(MARGIN),
            _ if of_latest > pass.mul_f64(TWO_PASSES) => return joins.latest + of_latest * FAR,
            Pace::Usual => elapsed.mul_f64(CLOSE),
            Pace::Crowd => elapsed * 2,
        };
        joins.oldest + wait
    }

    /// When to look, for the `oldest` join. If the SM has sent nothing after the `blind` wait, it is done.
    pub(super) fn next_look(
        &self,
        oldest: Instant,
        usual: Option<Usual>,
        blind: Duration,
    ) -> Instant {
        let first = match usual {
            // The SM was seen at work before the join.
            _ if self.rate.is_some() => usual.map_or(UNTIMED, |usual| usual.time).mul_f64(MARGIN),
            Some(Usual { time, doubts: 0, .. }) => time * 4 / 7,
            Some(Usual { time, smps: Some(_), .. }) => time / 3,
            _ => Duration::ZERO,
        };
        match self.next {
            Some(next) if self.last.count == self.base => next.min(oldest + blind),
            next => next.unwrap_or(oldest + first.max(FIRST_LOOK)),
        }
        .max(self.last.at + FIRST_LOOK)
    }
}

/// For how long the count must stand, once the SM has `sent` so many SMPs within that `time`.
fn pause(time: Duration, sent: u32, usual: Option<Usual>) -> Duration {
    match usual {
        _ if sent < WINDOW => STILL,
        Some(usual) if usual.is_about(sent) || usual.time < STILL => STILL,
        Some(usual) if usual.is_sure() && Some(sent) < usual.smps => PAUSE,
        // It may be waiting for its very first answer.
        _ if sent == WINDOW => PAUSE,
        _ => (time / 10).max(time * 4 * WINDOW / sent).clamp(STILL, PAUSE),
    }
}
