//! Whose kept packet goes next, and how many may go in a millisecond.

use std::collections::VecDeque;
use std::time::Instant;

use crate::limits::{REPLAY_BATCH, REPLAY_TICK};
use crate::terms::When;
use crate::{Destination, IfIndex};

type Turn = (IfIndex, Destination);

#[derive(Debug, Default)]
pub(crate) struct Pacer {
    waiting: VecDeque<Turn>,
    /// Flows that wait for the next batch.
    parked: Vec<Turn>,
    /// When the present batch ends, and how much of it is spent.
    batch: Option<(Instant, u32)>,
}

impl Pacer {
    pub(crate) fn queue(&mut self, turn: Turn, when: When) {
        match when {
            When::Next => self.waiting.push_front(turn),
            When::InTurn => self.waiting.push_back(turn),
            When::NextBatch => self.parked.push(turn),
        }
    }

    pub(crate) fn has_room(&self) -> bool {
        self.batch.is_none_or(|(_, spent)| spent < REPLAY_BATCH)
    }

    pub(crate) fn spend(&mut self, now: Instant) {
        self.batch.get_or_insert((now + REPLAY_TICK, 0)).1 += 1;
    }

    pub(crate) fn poll_turn(&mut self, now: Instant) -> Option<Turn> {
        if self.batch.take_if(|(end, _)| *end <= now).is_some() {
            self.waiting.extend(self.parked.drain(..));
        }
        self.waiting.pop_front()
    }

    pub(crate) fn poll_timeout(&self) -> Option<Instant> {
        self.batch.filter(|_| !self.parked.is_empty()).map(|(end, _)| end)
    }
}

#[cfg(test)]
mod tests;
