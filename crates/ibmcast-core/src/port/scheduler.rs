//! Everything that a port sends to the SA passes here: bounded, in turn, and retried with backoff.

use std::time::{Duration, Instant};

use foldhash::HashMap;
use ibmcast_proto::{Mgid, Mlid, Reply, Request, SaStatus};

use super::allowance::Allowance;
use super::flights::{Flight, Flights};
use super::queue::{FairQueue, Lane, Turn};
use crate::backoff::Backoff;
use crate::clock::{Clock, earliest};
use crate::limits::{EXTRA_JOINS, REQUESTS_IN_FLIGHT, SILENCE};
use crate::outbox::Outbox;
use crate::status::{Latencies, RequestResults};
use crate::terms::{Headroom, Job};
use crate::{Cause, HoldError};

const FIRST_RETRY: Duration = Duration::from_millis(300);
const LONGEST_RETRY: Duration = Duration::from_secs(8);
/// How often a silent SA is asked while packets wait for it. The kernel would repeat each of their
/// joins more often.
const URGENT_RETRY: Duration = Duration::from_millis(500);
const OPTIONAL_PATIENCE: Duration = Duration::from_secs(2);
const INQUIRY_PATIENCE: Duration = Duration::from_secs(1);
const OPTIONAL_ATTEMPTS: u32 = 3;
/// The kernel retries a hold itself, and has given up long before this.
const HOLD_PATIENCE: Duration = Duration::from_secs(60);
/// An SA that takes this long would make joins late that wait for the window.
const SLOW: Duration = Duration::from_millis(100);
/// While no join is to create a group. A longer backlog of groups that exist is left to the driver.
const FOR_EXISTING: Headroom = Headroom { joins: EXTRA_JOINS, backlog: REQUESTS_IN_FLIGHT };
const LIST: Job = Job::Ask(Request::Groups);

/// Some SAs ignore these on purpose.
fn may_be_ignored(job: Job) -> bool {
    use Request::{Capabilities, Groups, LinkFrom, Memberships, SmActivity, Switch};
    matches!(
        job,
        Job::Ask(Memberships | Groups | Capabilities | LinkFrom(_) | Switch(_) | SmActivity(_))
    )
}

/// The turns of the jobs that stand in for the driver's.
fn is_senders(turn: Turn) -> bool {
    matches!(turn, (Lane::User(_), false))
}

#[derive(Debug)]
struct Progress {
    lane: Lane,
    attempts: Backoff,
    /// It can still be taken back by the one part that asked for it.
    revocable: bool,
}

#[derive(Debug)]
#[rustfmt::skip]
enum Contact {
    /// No answer is owed.
    Quiet,
    Expecting { until: Instant },
    /// With the growing pause between attempts to reach the SA, and until when packets wait for it.
    Silent { pause: Backoff, urgent_until: Option<Instant> },
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Output {
    Start(Job),
    GaveUp(Job),
    /// The SA has stopped answering.
    Silent,
    Back,
}

/// What a port has sent, and what came of it.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Totals {
    pub(crate) requests: u64,
    pub(crate) results: RequestResults,
    pub(crate) join_latency: Latencies,
}

#[derive(Debug)]
pub(crate) struct Scheduler {
    jobs: HashMap<Job, Progress>,
    queue: FairQueue,
    flights: Flights,
    headroom: Headroom,
    allowance: Allowance,
    contact: Contact,
    /// The last answer was from the SM's host, to say that no SM runs there.
    no_sm: bool,
    totals: Totals,
    outbox: Outbox<Output>,
}

impl Scheduler {
    pub(super) fn new(now: Instant) -> Self {
        Self {
            jobs: HashMap::default(),
            queue: FairQueue::default(),
            flights: Flights::default(),
            headroom: FOR_EXISTING,
            allowance: Allowance::new(now),
            contact: Contact::Quiet,
            no_sm: false,
            totals: Totals::default(),
            outbox: Outbox::default(),
        }
    }

    pub(crate) fn is_silent(&self) -> bool {
        matches!(self.contact, Contact::Silent { .. })
    }

    /// Why the SA is silent, if it is.
    pub(crate) fn silence(&self) -> Option<Cause> {
        self.is_silent().then_some(if self.no_sm { Cause::NoSm } else { Cause::SaSilent })
    }

    /// Whether the rate limit holds questions back.
    pub(crate) fn is_rationing(&self, now: Instant) -> bool {
        self.allowance.is_spent(now)
    }

    /// Whether there is room for questions that can be done without.
    pub(crate) fn has_spare(&self, now: Instant) -> bool {
        self.allowance.is_half_full(now)
    }

    pub(crate) fn has(&self, job: Job) -> bool {
        self.jobs.contains_key(&job)
    }

    pub(crate) fn totals(&self) -> Totals {
        self.totals
    }

    pub(crate) fn backlog(&self) -> usize {
        self.jobs.len() - self.flights.len()
    }

    /// Queues a question for good.
    pub(crate) fn ask(&mut self, lane: Lane, request: Request) {
        self.submit(lane, Job::Ask(request)).revocable = false;
    }

    /// Queues a job that may be [revoked](Self::revoke).
    pub(crate) fn offer(&mut self, lane: Lane, job: Job) {
        self.submit(lane, job);
    }

    /// A job that two lanes want goes at the turn of whichever reaches it first.
    fn submit(&mut self, lane: Lane, job: Job) -> &mut Progress {
        if self.jobs.get(&job).is_none_or(|progress| progress.lane != lane) {
            self.queue.push(lane, job);
        }
        let fresh = Progress { lane, attempts: Backoff::default(), revocable: true };
        let progress = self.jobs.entry(job).or_insert(fresh);
        if progress.lane != Lane::Link && lane != Lane::Inquiry {
            progress.lane = lane;
        }
        progress
    }

    /// The job is no longer wanted.
    pub(crate) fn revoke(&mut self, job: Job) {
        if self.jobs.get(&job).is_some_and(|progress| progress.revocable) {
            self.finish(job);
        }
        // Revoked jobs stay in the queue, and can come faster than it is served.
        if self.queue.len() > 2 * self.jobs.len() + REQUESTS_IN_FLIGHT {
            self.queue.retain(|job| self.jobs.contains_key(job));
        }
    }

    pub(crate) fn handle_headroom(&mut self, headroom: Option<Headroom>) {
        self.headroom = headroom.unwrap_or(FOR_EXISTING);
    }

    /// Packets wait for the SA, at most `until` then.
    pub(crate) fn handle_urgency(&mut self, until: Instant, now: Instant) {
        if let Contact::Silent { urgent_until, .. } = &mut self.contact {
            if *urgent_until <= Some(now) {
                self.flights.hasten_questions(now + URGENT_RETRY);
            }
            *urgent_until = Some(until).max(*urgent_until);
        }
    }

    /// Counts a request that could not wait for its turn.
    pub(crate) fn handle_unscheduled(&mut self) {
        self.totals.requests += 1;
    }

    /// True if the reply settles a job.
    pub(crate) fn handle_reply(&mut self, request: Request, reply: &Reply, now: Instant) -> bool {
        // A dead SM's host gives that status to the questions that a live SA may lack, too.
        let likewise = self.no_sm && *reply == Reply::Refused(SaStatus::UNSUPPORTED);
        self.no_sm = likewise || request.found_no_sa(reply);
        if self.no_sm {
            return false;
        }
        let results = &mut self.totals.results;
        *match reply {
            Reply::Refused(SaStatus::NO_RECORDS) => &mut results.not_found,
            Reply::Refused(_) if matches!(request, Request::SmActivity(_)) => {
                &mut results.not_found
            }
            Reply::Refused(_) => &mut results.refused,
            _ => &mut results.succeeded,
        } += 1;
        // A busy SA is asked again as if it had not answered.
        if matches!(reply, Reply::Refused(status) if status.is_busy()) {
            return false;
        }
        if self.is_silent() {
            self.outbox.push(Output::Back);
        }
        self.contact = Contact::Expecting { until: now + SILENCE };
        // A sender's question that finds its group is followed by the join that the kernel would send.
        let lane = self.jobs.get(&Job::Ask(request)).map(|progress| progress.lane);
        if let (Some(Lane::User(_)), Request::Group(_), Reply::Group(_)) = (lane, request, reply) {
            self.allowance.refund();
        }
        self.finish(Job::Ask(request))
    }

    pub(crate) fn handle_hold(
        &mut self,
        mgid: Mgid,
        outcome: Result<Mlid, HoldError>,
        now: Instant,
    ) {
        let flight = self.flights.get(Job::Hold(mgid));
        match outcome {
            Ok(_) => {
                self.totals.results.succeeded += 1;
                flight.inspect(|flight| self.totals.join_latency.record(now - flight.sent));
            }
            // The kernel makes a refusal of what a dead SM's host answers.
            Err(HoldError::Refused) if !self.no_sm => self.totals.results.refused += 1,
            Err(_) => self.totals.results.unanswered += 1,
        }
        // This puts off a silence and cannot end one: the kernel answers some holds itself.
        if let (Contact::Expecting { until }, Ok(_) | Err(HoldError::Refused)) =
            (&mut self.contact, outcome)
            && !self.no_sm
        {
            *until = now + SILENCE;
        }
        self.finish(Job::Hold(mgid));
    }

    /// Drops every job but keeps the rate limit, which a restarting SM must not refill.
    pub(super) fn handle_reset(&mut self) {
        self.jobs.clear();
        self.flights = Flights::default();
        self.headroom = FOR_EXISTING;
        self.queue = FairQueue::default();
        self.no_sm = false;
        self.contact = Contact::Quiet;
    }

    pub(crate) fn handle_shutdown(&mut self) {
        self.allowance.handle_shutdown();
    }

    fn is_owed_an_answer(&self) -> bool {
        self.flights.owed_since().is_some()
    }

    fn finish(&mut self, job: Job) -> bool {
        self.flights.remove(job);
        if !self.is_silent() && !self.is_owed_an_answer() {
            self.contact = Contact::Quiet;
        }
        self.jobs.remove(&job).is_some()
    }

    pub(crate) fn poll_output(&mut self, clock: &mut Clock) -> Option<Output> {
        if let Some(output) = self.outbox.pop() {
            return Some(output);
        }
        // A daemon that looks this late has had no processor, and may have answers yet to read.
        if let Contact::Expecting { until } = &mut self.contact
            && clock.is_past(*until + SLOW)
        {
            *until = clock.now() + SLOW;
        }
        if matches!(self.contact, Contact::Expecting { until } if clock.is_past(until)) {
            self.contact = Contact::Quiet;
            if self.is_owed_an_answer() {
                self.contact = Contact::Silent { pause: Backoff::default(), urgent_until: None };
                return Some(Output::Silent);
            }
        }
        while let Some((_, job)) = self.flights.first_overdue().filter(|(at, _)| clock.is_past(*at))
        {
            self.flights.remove(job);
            let Progress { lane, attempts, .. } = self.jobs[&job];
            self.totals.results.unanswered += u64::from(matches!(job, Job::Ask(_)));
            // Another lane may have come to want it since it was sent.
            let optional = may_be_ignored(job) || lane == Lane::Inquiry;
            if matches!(job, Job::Hold(_)) || (optional && attempts.has_spent(OPTIONAL_ATTEMPTS)) {
                self.finish(job);
                return Some(Output::GaveUp(job));
            }
            self.queue.push(lane, job);
        }
        loop {
            let (extra, tight) = (!self.has_window(), self.allowance.is_spent(clock.now()));
            let job = match extra {
                true if self.extra_at().is_none_or(|at| !clock.is_past(at)) => None,
                true if self.list_waits() => Some(LIST),
                true => self.queue.pop(tight, is_senders),
                false => {
                    self.queue.pop(tight, self.open_lanes(clock.is_past(self.allowance.next())))
                }
            }?;
            // Jobs that were finished or started from another lane are still in the queue.
            if self.has(job) && self.flights.get(job).is_none() {
                self.launch(job, extra, clock);
                return Some(Output::Start(job));
            }
        }
    }

    fn has_window(&self) -> bool {
        self.flights.in_window() < REQUESTS_IN_FLIGHT
    }

    /// The list lets a backlog be left to the driver, so it must not wait for that backlog.
    fn list_waits(&self) -> bool {
        self.jobs.get(&LIST).is_some_and(|it| it.lane == Lane::Link)
            && self.flights.get(LIST).is_none()
    }

    /// When a sender's join, or the list, may go although the window is full.
    fn extra_at(&self) -> Option<Instant> {
        let Headroom { joins, backlog } = self.headroom;
        let join_may = self.jobs.len() <= REQUESTS_IN_FLIGHT + backlog
            && self.flights.len() < REQUESTS_IN_FLIGHT + joins.min(EXTRA_JOINS)
            && self.queue.has_any(is_senders);
        let oldest = self.flights.owed_since()?;
        (!self.is_silent() && (join_may || self.list_waits())).then(|| oldest + SLOW)
    }

    /// A silent SA is asked one question at a time, and `doctor`'s.
    fn open_lanes(&self, has_allowance: bool) -> impl Fn(Turn) -> bool + use<> {
        let (silent, owed) = (self.is_silent(), self.is_owed_an_answer());
        move |(lane, rationed)| {
            (has_allowance || !rationed)
                && (!silent || lane == Lane::Inquiry || (lane == Lane::Link && !owed))
        }
    }

    fn launch(&mut self, job: Job, extra: bool, clock: &mut Clock) {
        let sent = clock.now();
        self.totals.requests += 1;
        let progress = self.jobs.get_mut(&job).expect("only known jobs are launched");
        if progress.lane.rations(job) {
            self.allowance.spend(job, sent);
        }
        let patience = match (job, &mut self.contact) {
            // The kernel does not say when a leave has been answered.
            (Job::Release(_), _) => {
                self.jobs.remove(&job);
                return;
            }
            (Job::Hold(_), _) => HOLD_PATIENCE,
            _ if may_be_ignored(job) => progress.attempts.next(OPTIONAL_PATIENCE, LONGEST_RETRY),
            _ if progress.lane == Lane::Inquiry => {
                progress.attempts.next(INQUIRY_PATIENCE, INQUIRY_PATIENCE)
            }
            (_, Contact::Silent { urgent_until, .. }) if *urgent_until > Some(sent) => URGENT_RETRY,
            (_, Contact::Silent { pause, .. }) => pause.next(SILENCE, LONGEST_RETRY),
            _ => progress.attempts.next(FIRST_RETRY, LONGEST_RETRY),
        };
        // A question that is out keeps its place in the window, and shows whether the SA is there.
        progress.revocable &= matches!(job, Job::Hold(_) | Job::Ask(Request::Join { .. }));
        let optional = may_be_ignored(job) || progress.lane == Lane::Inquiry;
        self.flights.insert(job, Flight { sent, overdue: clock.within(patience), optional, extra });
        if !optional && matches!(self.contact, Contact::Quiet) {
            self.contact = Contact::Expecting { until: sent + SILENCE };
        }
    }

    pub(super) fn poll_timeout(&self) -> Option<Instant> {
        let silence = match self.contact {
            Contact::Expecting { until } => Some(until),
            Contact::Quiet | Contact::Silent { .. } => None,
        };
        let start = match self.has_window() {
            true => self.queue.has_any(self.open_lanes(true)).then(|| self.allowance.next()),
            false => self.extra_at(),
        };
        earliest([silence, start, self.flights.first_overdue().map(|(at, _)| at)])
    }
}

#[cfg(test)]
mod tests;
