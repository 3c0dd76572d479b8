//! Everything that a port sends to the SA passes here: bounded, in turn, and retried with backoff.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use ibmcast_proto::{Gid, Mgid, Request};

use super::allowance::Allowance;
use super::queue::{FairQueue, Lane};
use crate::IfIndex;
use crate::backoff::Backoff;
use crate::limits::{REQUESTS_IN_FLIGHT, SILENCE};
use crate::shared::Shared;
use crate::timers::{PortTimer, Timer};

const FIRST_RETRY: Duration = Duration::from_millis(300);
const LONGEST_RETRY: Duration = Duration::from_secs(8);
const OPTIONAL_PATIENCE: Duration = Duration::from_secs(2);
const OPTIONAL_ATTEMPTS: u32 = 3;
/// The kernel retries a hold itself, and has given up long before this.
const HOLD_PATIENCE: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Job {
    Ask(Request),
    Hold(IfIndex, Mgid),
    Release(IfIndex, Mgid),
}

impl Job {
    /// Some SAs ignore these on purpose, so no answer does not mean that the SA is down.
    fn is_optional(self) -> bool {
        matches!(
            self,
            Self::Ask(
                Request::Memberships
                    | Request::Capabilities
                    | Request::LinkFrom(_)
                    | Request::Switch(_)
            )
        )
    }
}

#[derive(Debug)]
struct Progress {
    lane: Lane,
    attempts: Backoff,
    /// When it was sent, while it is in flight.
    sent: Option<Instant>,
}

#[derive(Debug)]
pub(crate) struct Scheduler {
    port: Gid,
    jobs: HashMap<Job, Progress>,
    queue: FairQueue,
    allowance: Allowance,
    started: u64,
    in_flight: usize,
    /// How many of the jobs in flight the SA is bound to answer.
    expected_answers: usize,
    /// While the SA is silent: the growing pause between attempts to reach it.
    silence: Option<Backoff>,
}

impl Scheduler {
    pub(super) fn new(port: Gid, shared: &Shared) -> Self {
        Self {
            port,
            jobs: HashMap::new(),
            queue: FairQueue::default(),
            allowance: Allowance::new(shared.now),
            started: 0,
            in_flight: 0,
            expected_answers: 0,
            silence: None,
        }
    }

    pub(crate) fn is_silent(&self) -> bool {
        self.silence.is_some()
    }

    pub(crate) fn has(&self, job: Job) -> bool {
        self.jobs.contains_key(&job)
    }

    pub(crate) fn started(&self) -> u64 {
        self.started
    }

    pub(super) fn started_at(&self, job: Job) -> Option<Instant> {
        self.jobs.get(&job)?.sent
    }

    pub(crate) fn backlog(&self) -> usize {
        self.jobs.len() - self.in_flight
    }

    /// A job that two lanes want goes at the turn of whichever reaches it first.
    pub(crate) fn submit(&mut self, lane: Lane, job: Job) {
        match self.jobs.get_mut(&job) {
            Some(progress) if progress.lane == lane => return,
            Some(progress) if progress.sent.is_some() => {
                progress.lane = progress.lane.min(lane);
                return;
            }
            Some(progress) => progress.lane = lane,
            None => {
                let attempts = Backoff::default();
                self.jobs.insert(job, Progress { lane, attempts, sent: None });
            }
        }
        self.queue.push(lane, job);
    }

    /// The next job that may start now.
    pub(crate) fn start_next(&mut self, shared: &mut Shared) -> Option<Job> {
        let silent = self.is_silent();
        let may_go = |lane| !silent || lane == Lane::Link;
        let window = if silent { 1 } else { REQUESTS_IN_FLIGHT };
        while self.in_flight < window && self.queue.has_any(may_go) {
            let wait = self.allowance.wait(shared.now, shared.stopping);
            if !wait.is_zero() {
                shared.timers.hasten(self.timer(PortTimer::Allowance), shared.now + wait);
                return None;
            }
            let job = self.queue.pop(may_go)?;
            // Jobs that were finished while they waited are still in the queue.
            if self.jobs.get(&job).is_some_and(|progress| progress.sent.is_none()) {
                self.allowance.spend(shared.now);
                self.started += 1;
                self.launch(job, shared);
                return Some(job);
            }
        }
        None
    }

    /// Accounts for a job that is done at once.
    pub(crate) fn jump_queue(&mut self, job: Job, shared: &mut Shared) {
        self.finish(job, shared);
        self.allowance.spend(shared.now);
        self.started += 1;
    }

    fn launch(&mut self, job: Job, shared: &mut Shared) {
        let Some(progress) = self.jobs.get_mut(&job) else {
            return;
        };
        let patience = match (job, &mut self.silence) {
            (Job::Release(..), _) => {
                // The kernel does not say when a leave has been answered.
                self.jobs.remove(&job);
                return;
            }
            (Job::Hold(..), _) => HOLD_PATIENCE,
            _ if job.is_optional() => progress.attempts.next(OPTIONAL_PATIENCE, LONGEST_RETRY),
            (_, Some(pause)) => pause.next(SILENCE, LONGEST_RETRY),
            (_, None) => progress.attempts.next(FIRST_RETRY, LONGEST_RETRY),
        };
        progress.sent = Some(shared.now);
        self.in_flight += 1;
        let overdue = shared.within(patience);
        shared.timers.set(self.timer(PortTimer::Overdue(job)), overdue);
        if !job.is_optional() {
            self.expected_answers += 1;
            shared.timers.hasten(self.timer(PortTimer::Silence), shared.now + SILENCE);
        }
    }

    fn land(&mut self, job: Job, shared: &mut Shared) {
        if self.jobs.get_mut(&job).and_then(|progress| progress.sent.take()).is_some() {
            self.in_flight -= 1;
            self.expected_answers -= usize::from(!job.is_optional());
            shared.timers.stop(self.timer(PortTimer::Overdue(job)));
        }
    }

    /// Forgets a job, whether it was answered or is no longer wanted. False if it was unknown.
    pub(crate) fn finish(&mut self, job: Job, shared: &mut Shared) -> bool {
        self.land(job, shared);
        if self.expected_answers == 0 {
            shared.timers.stop(self.timer(PortTimer::Silence));
        }
        self.jobs.remove(&job).is_some()
    }

    /// Queues an overdue job again. False if it is given up instead.
    pub(super) fn retry(&mut self, job: Job, shared: &mut Shared) -> bool {
        self.land(job, shared);
        let Some(progress) = self.jobs.get(&job) else {
            return true;
        };
        let spent = job.is_optional() && progress.attempts.failures() >= OPTIONAL_ATTEMPTS;
        if spent || matches!(job, Job::Hold(..)) {
            self.jobs.remove(&job);
            return false;
        }
        self.queue.push(progress.lane, job);
        true
    }

    /// Puts off the verdict of silence. It cannot end one: the kernel answers some holds itself.
    pub(super) fn note_progress(&mut self, shared: &mut Shared) {
        if self.expected_answers > 0 {
            shared.timers.set(self.timer(PortTimer::Silence), shared.now + SILENCE);
        }
    }

    /// Notes an answer from the SA. True if it ends a silence.
    pub(super) fn heard_from_sa(&mut self, shared: &mut Shared) -> bool {
        self.note_progress(shared);
        self.silence.take().is_some()
    }

    /// The silence timer ran out. True if that begins a silence.
    pub(super) fn heard_nothing(&mut self) -> bool {
        let begins = self.expected_answers > 0 && !self.is_silent();
        if begins {
            self.silence = Some(Backoff::default());
        }
        begins
    }

    /// Drops every job but keeps the rate limit, which a restarting SM must not refill.
    pub(super) fn clear(&mut self, shared: &mut Shared) {
        for job in self.jobs.keys().copied().collect::<Vec<_>>() {
            self.finish(job, shared);
        }
        self.queue = FairQueue::default();
        self.silence = None;
    }

    fn timer(&self, timer: PortTimer) -> Timer {
        Timer::Port(self.port, timer)
    }
}
