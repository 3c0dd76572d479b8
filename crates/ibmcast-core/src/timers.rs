//! Every timer, behind one next deadline.

use std::collections::{BTreeMap, HashMap};
use std::time::Instant;

use ibmcast_proto::{Gid, Mgid};

use crate::port::Job;
use crate::{Destination, IfIndex};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Timer {
    /// The next batch of kept packets may go.
    Replay,
    Port(Gid, PortTimer),
    Interface(IfIndex, InterfaceTimer),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum PortTimer {
    /// The rate limit allows another request.
    Allowance,
    /// A request has had its time.
    Overdue(Job),
    /// The SA has answered nothing for too long.
    Silence,
    Audit,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum InterfaceTimer {
    /// Running flows have had time to show themselves, or kept packets to be handed over.
    GateMode,
    /// Take the next step towards being able to hold groups.
    Attach,
    /// Decide about a flow that has been waiting.
    Decide(Destination),
    /// The switches have been programmed, or the driver has been waited for long enough.
    Proceed(Destination),
    /// A flow may have gone idle.
    Expire(Destination),
    /// Try a group's hold again.
    Hold(Mgid),
    /// Check a group against the SA again.
    Check(Mgid),
}

/// A deadline, and a serial number that keeps timers of the same instant in the order set.
type Slot = (Instant, u64);

#[derive(Debug, Default)]
pub(crate) struct Timers {
    slots: HashMap<Timer, Slot>,
    in_order: BTreeMap<Slot, Timer>,
    serial: u64,
}

impl Timers {
    pub(crate) fn set(&mut self, timer: Timer, at: Instant) {
        self.serial += 1;
        if let Some(old) = self.slots.insert(timer, (at, self.serial)) {
            self.in_order.remove(&old);
        }
        self.in_order.insert((at, self.serial), timer);
    }

    /// Sets the timer unless it is already due sooner.
    pub(crate) fn hasten(&mut self, timer: Timer, at: Instant) {
        if self.slots.get(&timer).is_none_or(|(old, _)| at < *old) {
            self.set(timer, at);
        }
    }

    pub(crate) fn is_set(&self, timer: Timer) -> bool {
        self.slots.contains_key(&timer)
    }

    pub(crate) fn stop(&mut self, timer: Timer) {
        if let Some(slot) = self.slots.remove(&timer) {
            self.in_order.remove(&slot);
        }
    }

    pub(crate) fn stop_all(&mut self, matches: impl Fn(Timer) -> bool) {
        self.slots.retain(|timer, _| !matches(*timer));
        self.in_order.retain(|_, timer| !matches(*timer));
    }

    pub(crate) fn next_deadline(&self) -> Option<Instant> {
        self.in_order.first_key_value().map(|((at, _), _)| *at)
    }

    pub(crate) fn pop_due(&mut self, now: Instant) -> Option<Timer> {
        let timer = self.in_order.first_entry().filter(|first| first.key().0 <= now)?.remove();
        self.slots.remove(&timer);
        Some(timer)
    }
}
