//! The jobs that have gone to the SA and await its answer.

use std::time::Instant;

use foldhash::HashMap;

use crate::deadlines::Deadlines;
use crate::terms::Job;

#[derive(Debug, Clone, Copy)]
pub(super) struct Flight {
    pub(super) sent: Instant,
    pub(super) overdue: Instant,
    /// No answer does not mean that the SA is down, and it is given up in the end.
    pub(super) optional: bool,
    /// It went although the window was full.
    pub(super) extra: bool,
}

#[derive(Debug, Default)]
pub(super) struct Flights {
    by_job: HashMap<Job, Flight>,
    overdue: Deadlines<Job>,
    /// When those were sent that are not optional.
    owed: Deadlines<Job>,
    extra: usize,
}

impl Flights {
    pub(super) fn len(&self) -> usize {
        self.by_job.len()
    }

    pub(super) fn in_window(&self) -> usize {
        self.len() - self.extra
    }

    pub(super) fn get(&self, job: Job) -> Option<&Flight> {
        self.by_job.get(&job)
    }

    /// When the oldest went that the SA owes an answer to.
    pub(super) fn owed_since(&self) -> Option<Instant> {
        self.owed.first().map(|(sent, _)| sent)
    }

    pub(super) fn first_overdue(&self) -> Option<(Instant, Job)> {
        self.overdue.first()
    }

    pub(super) fn insert(&mut self, job: Job, flight: Flight) {
        self.remove(job);
        self.by_job.insert(job, flight);
        self.overdue.set(job, Some(flight.overdue));
        self.owed.set(job, (!flight.optional).then_some(flight.sent));
        self.extra += usize::from(flight.extra);
    }

    /// The questions that are owed an answer are overdue by then at the latest.
    pub(super) fn hasten_questions(&mut self, latest: Instant) {
        for (job, flight) in &mut self.by_job {
            if matches!(job, Job::Ask(_)) && !flight.optional && latest < flight.overdue {
                flight.overdue = latest;
                self.overdue.set(*job, Some(latest));
            }
        }
    }

    pub(super) fn remove(&mut self, job: Job) {
        if let Some(flight) = self.by_job.remove(&job) {
            self.overdue.set(job, None);
            self.owed.set(job, None);
            self.extra -= usize::from(flight.extra);
        }
    }
}
