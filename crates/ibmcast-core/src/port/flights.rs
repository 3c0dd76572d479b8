//! The jobs that have gone to the SA and await its answer.

use std::collections::BTreeMap;
use std::time::Instant;

use foldhash::HashMap;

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

/// Hundreds may be out, and every action of the daemon asks about them, so nothing here is a search.
#[derive(Debug, Default)]
pub(super) struct Flights {
    /// Each with its number, in the order of sending.
    by_job: HashMap<Job, (u64, Flight)>,
    by_deadline: BTreeMap<(Instant, u64), Job>,
    /// When those were sent that are not optional.
    owed: BTreeMap<u64, Instant>,
    extra: usize,
    last_number: u64,
}

impl Flights {
    pub(super) fn len(&self) -> usize {
        self.by_job.len()
    }

    pub(super) fn in_window(&self) -> usize {
        self.len() - self.extra
    }

    pub(super) fn get(&self, job: Job) -> Option<&Flight> {
        self.by_job.get(&job).map(|(_, flight)| flight)
    }

    /// When the oldest went that the SA owes an answer to.
    pub(super) fn owed_since(&self) -> Option<Instant> {
        self.owed.first_key_value().map(|(_, sent)| *sent)
    }

    pub(super) fn first_overdue(&self) -> Option<(Instant, Job)> {
        self.by_deadline.first_key_value().map(|((at, _), job)| (*at, *job))
    }

    pub(super) fn insert(&mut self, job: Job, flight: Flight) {
        self.remove(job);
        self.last_number += 1;
        self.by_job.insert(job, (self.last_number, flight));
        self.by_deadline.insert((flight.overdue, self.last_number), job);
        self.owed.extend((!flight.optional).then_some((self.last_number, flight.sent)));
        self.extra += usize::from(flight.extra);
    }

    pub(super) fn remove(&mut self, job: Job) {
        if let Some((number, flight)) = self.by_job.remove(&job) {
            self.by_deadline.remove(&(flight.overdue, number));
            self.owed.remove(&number);
            self.extra -= usize::from(flight.extra);
        }
    }
}
