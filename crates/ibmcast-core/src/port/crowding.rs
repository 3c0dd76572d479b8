//! Whether an idle hold could be what keeps a receiver out.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use ibmcast_proto::Mgid;

/// Some SMs let a port join this many groups and no more, and do not say so beforehand.
const COMMON_GROUP_CAP: usize = 128;
/// Memberships that idle holds leave free beneath that cap.
const ROOM_FOR_RECEIVERS: usize = 16;
/// How long a sign of crowding is remembered, so that every idle hold ends and not just the first few.
const MEMORY: Duration = Duration::from_secs(600);

#[derive(Debug, Default)]
pub(crate) struct Crowding {
    /// The port's groups, until there have been so many that this SM has no such cap.
    members: BTreeSet<Mgid>,
    uncapped: bool,
    near_cap_at: Option<Instant>,
    refused_at: Option<Instant>,
    was_crowded: bool,
}

impl Crowding {
    /// The SA has let the port into this group, or the port has left it.
    pub(crate) fn handle_membership(&mut self, mgid: Mgid, member: bool, now: Instant) {
        if member && !self.uncapped {
            self.members.insert(mgid);
        } else {
            self.members.remove(&mgid);
        }
        if self.members.len() > COMMON_GROUP_CAP {
            (self.uncapped, self.near_cap_at) = (true, None);
            self.members.clear();
        } else if self.members.len() + ROOM_FOR_RECEIVERS > COMMON_GROUP_CAP {
            self.near_cap_at = Some(now);
        }
    }

    pub(crate) fn handle_refusal(&mut self, now: Instant) {
        self.refused_at = Some(now);
    }

    pub(super) fn handle_reset(&mut self) {
        *self = Self::default();
    }

    pub(crate) fn is_crowded(&self, now: Instant) -> bool {
        self.refused_at.max(self.near_cap_at).is_some_and(|at| now < at + MEMORY)
    }

    /// True once each time that the port becomes crowded.
    pub(crate) fn poll_crowded(&mut self, now: Instant) -> bool {
        let crowded = self.is_crowded(now);
        !std::mem::replace(&mut self.was_crowded, crowded) && crowded
    }
}

#[cfg(test)]
mod tests;
