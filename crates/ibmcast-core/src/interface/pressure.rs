//! The two limits on what senders create.
//!
//! OpenSM gives a new group the lowest free MLID, so a new group's MLID says how full the fabric's
//! table is, with no coordination between nodes.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use ibmcast_proto::{GroupRecord, Mgid, Mlid, Request};

use super::flow::Verdict;
use super::group::{Creation, Stage};
use super::{Context, Interface};
use crate::port::Port;
use crate::{Cause, Uid};

/// How long creation stays stopped before one group is tried again.
const PROBE_INTERVAL: Duration = Duration::from_secs(60);
/// The last sixteenth of each limit is for users who have created no more than `FEW_GROUPS`, so
/// that one user's spray does not stop everyone else.
const KEPT_FOR_OTHERS: usize = 16;
const FEW_GROUPS: usize = 4;

/// The latest sign of how full the table is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Level {
    /// No MLID below this index is thought to be free.
    UpTo(u16),
    /// The SA refuses to create.
    Full,
}

impl Level {
    fn reaches(self, ceiling: usize) -> bool {
        match self {
            Self::Full => true,
            Self::UpTo(index) => usize::from(index) >= ceiling,
        }
    }
}

#[derive(Debug)]
pub(super) struct Pressure {
    level: Level,
    /// When each user who has tried to create under pressure may try again.
    next_probe: BTreeMap<Uid, Instant>,
}

impl Default for Pressure {
    fn default() -> Self {
        Self { level: Level::UpTo(0), next_probe: BTreeMap::new() }
    }
}

/// The part of a limit that is open to every user.
fn common_part(limit: usize) -> usize {
    limit - limit / KEPT_FOR_OTHERS
}

impl Interface {
    fn share_of(&self, limit: usize, user: Uid) -> usize {
        if self.created.of(user) <= FEW_GROUPS { limit } else { common_part(limit) }
    }

    fn cap(&self) -> usize {
        usize::try_from(self.settings.max_created_groups).unwrap_or(usize::MAX)
    }

    /// Whether any user at all may create a group.
    pub(super) fn is_clear_of_limits(&self, cx: &Context<'_>) -> bool {
        let ceiling =
            self.mlid_limit(cx.port).map_or(usize::MAX, |limit| common_part(limit.into()));
        self.created.total() < common_part(self.cap()) && !self.pressure.level.reaches(ceiling)
    }

    /// The first MLID index that `user`'s groups must not take.
    fn ceiling(&self, user: Uid, cx: &Context<'_>) -> usize {
        self.mlid_limit(cx.port).map_or(usize::MAX, |limit| self.share_of(limit.into(), user))
    }

    pub(super) fn mlid_limit(&self, port: &Port) -> Option<u16> {
        port.table_size.map(|size| self.settings.mlid_reserve.rest_of(size))
    }

    pub(super) fn mlids_in_use(&self, port: &Port) -> Option<u16> {
        match self.pressure.level {
            Level::UpTo(index) => (index > 0).then_some(index),
            Level::Full => port.table_size,
        }
    }

    pub(super) fn is_within_cap(&self, user: Uid) -> bool {
        self.created.total() < self.share_of(self.cap(), user)
    }

    /// The limit that stops `user` from creating a group, if any.
    pub(super) fn limit_reached(&self, user: Uid, cx: &Context<'_>) -> Option<Cause> {
        if !self.is_within_cap(user) {
            return Some(Cause::CapReached(self.settings.max_created_groups));
        }
        self.is_under_pressure(user, cx).then_some(match self.pressure.level {
            Level::Full => Cause::CreationRefused,
            Level::UpTo(_) => Cause::ReserveReached(self.settings.mlid_reserve),
        })
    }

    fn is_under_pressure(&self, user: Uid, cx: &Context<'_>) -> bool {
        self.pressure.level.reaches(self.ceiling(user, cx))
    }

    /// Claims the user's one creation a minute that finds out whether the pressure is gone.
    pub(super) fn claim_probe(&mut self, user: Uid, cx: &mut Context<'_>) -> bool {
        self.pressure.next_probe.retain(|_, at| cx.shared.now < *at);
        let due = !self.pressure.next_probe.contains_key(&user);
        let claimed = due && self.is_within_cap(user) && self.ceiling(user, cx) > 0;
        if claimed {
            self.pressure.next_probe.insert(user, cx.shared.within(PROBE_INTERVAL));
        }
        claimed
    }

    /// Learns from the MLID of a join that may have created its group. False if that MLID is one
    /// that `user` must leave to receivers.
    pub(super) fn note_creation(
        &mut self,
        creation: Creation,
        mlid: Mlid,
        user: Uid,
        cx: &Context<'_>,
    ) -> bool {
        let level = Level::UpTo(mlid.index());
        let allowed = usize::from(mlid.index()) < self.ceiling(user, cx);
        self.pressure.level = match creation {
            Creation::OfMissingGroup => level,
            Creation::Unasked => level.max(self.pressure.level),
        };
        if allowed && creation == Creation::OfMissingGroup {
            self.pressure.next_probe.remove(&user);
        }
        allowed
    }

    pub(super) fn note_refused_creation(&mut self, user: Uid, cx: &mut Context<'_>) {
        self.pressure.level = Level::Full;
        self.pressure.next_probe.insert(user, cx.shared.within(PROBE_INTERVAL));
    }

    /// The group has an MLID of the reserve. If it is still there once we have left, it is someone
    /// else's and may be joined; so no number of nodes can use up the reserve a group each.
    pub(super) fn give_back(&mut self, mgid: Mgid, creation: Creation, cx: &mut Context<'_>) {
        for destination in self.flows_at(mgid, Verdict::Joining) {
            if self.flows.get(&destination).is_some_and(|flow| flow.reached_driver) {
                continue;
            }
            match creation {
                Creation::Unasked => self.set_verdict(destination, Verdict::Asking, cx),
                Creation::OfMissingGroup => {
                    self.refuse(destination, Cause::ReserveReached(self.settings.mlid_reserve), cx);
                }
            }
        }
    }

    /// Joins that were decided on before the table was known to be full ask first after all.
    pub(super) fn withdraw_creations(&mut self, cx: &mut Context<'_>) {
        let queued = self.groups.iter().filter(|(_, group)| {
            group.creation == Some(Creation::Unasked)
                && group.pin.is_none()
                && group.hold.is_some_and(|hold| hold.stage == Stage::Queued)
                && group.creator.is_some_and(|user| self.is_under_pressure(user, cx))
        });
        for mgid in queued.map(|(mgid, _)| *mgid).collect::<Vec<_>>() {
            for destination in self.flows_at(mgid, Verdict::Joining) {
                self.set_verdict(destination, Verdict::Asking, cx);
            }
            cx.port.ask(self.lane(mgid), Request::Group(mgid));
            self.reconcile(mgid, cx);
        }
    }

    /// Where the driver does the joining, only the SA can tell the new group's MLID.
    pub(super) fn learn_from_drivers_join(&mut self, record: &GroupRecord, cx: &mut Context<'_>) {
        let Some(group) = self.groups.get_mut(&record.mgid) else {
            return;
        };
        if group.hold.is_none()
            && let Some((creation, user)) = group.creation.take().zip(group.creator)
        {
            self.note_creation(creation, record.mlid, user, cx);
        }
    }
}
