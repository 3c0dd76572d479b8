//! Status snapshots, shared between clients so that no number of them costs much time or memory.

use std::sync::{Arc, Weak};
use std::time::Instant;

use ibmcast_core::status::{GroupStatus, Status};

/// Users other than root get at most this part of the daemon's time for snapshots.
const TIME_SHARE: u32 = 10;
/// Nor may their slow reading keep more than this many in memory.
const LIVE_SNAPSHOTS: usize = 2;

/// A status with its groups taken out, each with the position of its interface.
#[derive(Debug)]
pub(crate) struct Snapshot {
    pub(super) head: Status,
    pub(super) groups: Vec<(usize, GroupStatus)>,
}

#[derive(Debug, Default)]
pub(crate) struct Snapshots {
    live: Vec<Weak<Snapshot>>,
    next_free: Option<Instant>,
}

impl Snapshots {
    /// A snapshot, or the time at which to ask again.
    pub(crate) fn get(
        &mut self,
        for_root: bool,
        build: impl FnOnce() -> Status,
    ) -> Result<Arc<Snapshot>, Instant> {
        let started = Instant::now();
        self.live.retain(|snapshot| snapshot.strong_count() > 0);
        if !for_root {
            let too_soon = self.next_free.filter(|free| started < *free);
            if (too_soon.is_some() || self.live.len() >= LIVE_SNAPSHOTS)
                && let Some(latest) = self.live.last().and_then(Weak::upgrade)
            {
                return Ok(latest);
            }
            too_soon.map_or(Ok(()), Err)?;
        }
        let mut head = build();
        let interfaces = head.interfaces.iter_mut().enumerate();
        let groups = interfaces.flat_map(|(position, interface)| {
            std::mem::take(&mut interface.groups)
                .into_iter()
                .map(move |group| (position, group))
        });
        let groups = groups.collect();
        let snapshot = Arc::new(Snapshot { head, groups });
        self.live.push(Arc::downgrade(&snapshot));
        self.next_free = Some(started + started.elapsed() * TIME_SHARE);
        Ok(snapshot)
    }
}
