//! When the port's memberships are next compared with the SA's table.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use ibmcast_proto::Mgid;

use crate::clock::{Clock, Window, earliest};

const RELEASES_REMEMBERED: usize = 4096;
const PUT_OFF: Duration = Duration::from_secs(3);

#[derive(Debug, Default)]
pub(crate) struct Audit {
    due: Option<Instant>,
    put_off: bool,
    /// Groups whose hold has ended since the last audit. The kernel does not say if its leave is lost.
    released: BTreeSet<Mgid>,
}

impl Audit {
    /// There is to be an audit in this window, if not sooner.
    pub(crate) fn handle_wish(&mut self, window: Window, clock: &mut Clock) {
        self.due = earliest([self.due, Some(clock.between(window))]);
    }

    pub(crate) fn handle_release(&mut self, mgid: Mgid) {
        if self.released.len() < RELEASES_REMEMBERED {
            self.released.insert(mgid);
        }
    }

    /// Takes the released groups that nothing uses any more.
    pub(crate) fn take_released(&mut self, is_unused: impl Fn(&Mgid) -> bool) -> Vec<Mgid> {
        self.released.extract_if(.., is_unused).collect()
    }

    /// True once when an audit is due. Its table would hold up a port that is `busy` joining
    /// hundreds of groups, so it is put off then, but only once.
    pub(crate) fn poll_start(&mut self, busy: bool, now: Instant) -> bool {
        if self.due.take_if(|due| *due <= now).is_none() {
            return false;
        }
        self.put_off = busy && !self.put_off;
        self.due = self.put_off.then(|| now + PUT_OFF);
        !self.put_off
    }

    pub(super) fn poll_timeout(&self) -> Option<Instant> {
        self.due
    }
}

#[cfg(test)]
mod tests;
