//! Which parts are to be looked at: now, because their situation has changed, or at their deadline.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::Hash;
use std::time::Instant;

use foldhash::HashMap;

/// Many parts share a deadline, and a number tells them apart faster than their names do.
type Slot = (Instant, u64);

#[derive(Debug)]
pub(crate) struct Agenda<Part> {
    woken: BTreeSet<Part>,
    deadlines: HashMap<Part, Slot>,
    in_order: BTreeMap<Slot, Part>,
    slots: u64,
}

impl<Part: Copy + Ord + Hash> Agenda<Part> {
    pub(crate) fn new() -> Self {
        let (woken, deadlines, in_order, slots) = Default::default();
        Self { woken, deadlines, in_order, slots }
    }

    pub(crate) fn wake(&mut self, part: Part) {
        self.woken.insert(part);
    }

    /// A part has one deadline, so none can be lost or taken for another.
    pub(crate) fn set_deadline(&mut self, part: Part, deadline: Option<Instant>) {
        if self.deadlines.get(&part).map(|(at, _)| *at) == deadline {
            return;
        }
        self.slots += 1;
        let slot = deadline.map(|at| (at, self.slots));
        let old = match slot {
            Some(slot) => self.deadlines.insert(part, slot),
            None => self.deadlines.remove(&part),
        };
        old.map(|old| self.in_order.remove(&old));
        self.in_order.extend(slot.map(|slot| (slot, part)));
    }

    pub(crate) fn next_deadline(&self) -> Option<Instant> {
        self.in_order.first_key_value().map(|((at, _), _)| *at)
    }

    pub(crate) fn wake_due(&mut self, now: Instant) {
        while let Some((_, &part)) =
            self.in_order.first_key_value().filter(|((at, _), _)| *at <= now)
        {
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
