//! Which parts are to be looked at: now, because their situation has changed, or at their deadline.

use std::collections::BTreeSet;
use std::hash::Hash;
use std::time::Instant;

use crate::deadlines::Deadlines;

#[derive(Debug)]
pub(crate) struct Agenda<Part> {
    woken: BTreeSet<Part>,
    deadlines: Deadlines<Part>,
}

impl<Part: Copy + Ord + Hash> Agenda<Part> {
    pub(crate) fn new() -> Self {
        Self { woken: BTreeSet::new(), deadlines: Deadlines::default() }
    }

    pub(crate) fn wake(&mut self, part: Part) {
        self.woken.insert(part);
    }

    /// A part has one deadline, so none can be lost or taken for another.
    pub(crate) fn set_deadline(&mut self, part: Part, deadline: Option<Instant>) {
        self.deadlines.set(part, deadline);
    }

    pub(crate) fn next_deadline(&self) -> Option<Instant> {
        self.deadlines.first().map(|(at, _)| at)
    }

    pub(crate) fn wake_due(&mut self, now: Instant) {
        while let Some((_, part)) = self.deadlines.first().filter(|(at, _)| *at <= now) {
            self.set_deadline(part, None);
            self.wake(part);
        }
    }

    /// The least of the parts that have been woken.
    pub(crate) fn pop(&mut self) -> Option<Part> {
        self.woken.pop_first()
    }
}

#[cfg(test)]
mod tests;
