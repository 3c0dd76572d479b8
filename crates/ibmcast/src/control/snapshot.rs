//! Status snapshots. Each is built a few groups at a time, between packets, and shared between
//! clients, so that no number of them costs much time or memory.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use ibmcast_core::StatusDraft;
use ibmcast_core::status::{GroupStatus, Status};
use tokio::sync::oneshot;

/// Users other than root get at most this part of the daemon's time for snapshots.
const TIME_SHARE: u32 = 10;
/// Nor may their slow reading keep more than this many in memory.
const LIVE_SNAPSHOTS: usize = 2;
const WHILE_BUILDING: Duration = Duration::from_millis(2);

/// Takes a snapshot, or the time at which to ask again.
type Answer = oneshot::Sender<Result<Arc<Snapshot>, Instant>>;

/// A status with its groups taken out, each with the position of its interface.
#[derive(Debug)]
pub(crate) struct Snapshot {
    pub(super) head: Status,
    pub(super) groups: Vec<(usize, GroupStatus)>,
}

#[derive(Debug)]
struct Building {
    draft: StatusDraft,
    answer: Answer,
    started: Instant,
}

#[derive(Debug, Default)]
pub(crate) struct Snapshots {
    building: Option<Building>,
    live: Vec<Weak<Snapshot>>,
    next_free: Option<Instant>,
}

impl Snapshots {
    pub(crate) fn request(
        &mut self,
        for_root: bool,
        answer: Answer,
        begin: impl FnOnce() -> StatusDraft,
    ) {
        let started = Instant::now();
        self.live.retain(|snapshot| snapshot.strong_count() > 0);
        let too_soon = self.next_free.filter(|free| !for_root && started < *free);
        let too_many = !for_root && self.live.len() >= LIVE_SNAPSHOTS;
        let shared =
            self.live.last().and_then(Weak::upgrade).filter(|_| too_soon.is_some() || too_many);
        let retry = too_soon.or(self.building.as_ref().map(|_| started + WHILE_BUILDING));
        match shared.map(Ok).or(retry.map(Err)) {
            Some(outcome) => drop(answer.send(outcome)),
            None => self.building = Some(Building { draft: begin(), answer, started }),
        }
    }

    pub(crate) fn is_building(&self) -> bool {
        self.building.is_some()
    }

    /// Has `extend` add to the snapshot being built, and hands that over if it is then complete.
    pub(crate) fn advance(&mut self, extend: impl FnOnce(&mut StatusDraft) -> bool) {
        let Some(Building { draft, answer, started }) =
            self.building.take_if(|building| extend(&mut building.draft))
        else {
            return;
        };
        let mut head = draft.status;
        let interfaces = head.interfaces.iter_mut().enumerate();
        let groups = interfaces.flat_map(|(position, interface)| {
            std::mem::take(&mut interface.groups).into_iter().map(move |group| (position, group))
        });
        let groups = groups.collect();
        let snapshot = Arc::new(Snapshot { head, groups });
        self.live.push(Arc::downgrade(&snapshot));
        self.next_free = Some(started + started.elapsed() * TIME_SHARE);
        drop(answer.send(Ok(snapshot)));
    }
}
