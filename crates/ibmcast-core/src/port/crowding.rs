//! Whether an idle hold could be what keeps a receiver out.

use std::time::{Duration, Instant};

/// Some SMs let a port join this many groups and no more, and do not say so beforehand.
const COMMON_GROUP_CAP: usize = 128;
/// Memberships that idle holds leave free beneath that cap.
const ROOM_FOR_RECEIVERS: usize = 16;
/// How long a refused join is remembered.
const REFUSAL_MEMORY: Duration = Duration::from_secs(600);

#[derive(Debug, Default)]
pub(crate) struct Crowding {
    groups: usize,
    uncapped: bool,
    refused_at: Option<Instant>,
    was_crowded: bool,
}

impl Crowding {
    /// An interface's count of the groups that it belongs to went from `before` to `after`.
    pub(crate) fn recount(&mut self, before: usize, after: usize) {
        self.groups = (self.groups + after).saturating_sub(before);
    }

    /// The SA has let the port into this many groups at once.
    pub(crate) fn note_granted(&mut self, groups: usize) {
        self.uncapped |= groups > COMMON_GROUP_CAP;
    }

    pub(crate) fn note_refusal(&mut self, now: Instant) {
        self.refused_at = Some(now);
    }

    pub(super) fn forget_sm(&mut self) {
        self.uncapped = false;
        self.refused_at = None;
    }

    pub(crate) fn is_crowded(&self, now: Instant) -> bool {
        self.refused_at.is_some_and(|at| now < at + REFUSAL_MEMORY)
            || (!self.uncapped && self.groups + ROOM_FOR_RECEIVERS > COMMON_GROUP_CAP)
    }

    /// True once each time that the port becomes crowded.
    pub(crate) fn has_become_crowded(&mut self, now: Instant) -> bool {
        let crowded = self.is_crowded(now);
        !std::mem::replace(&mut self.was_crowded, crowded) && crowded
    }
}
