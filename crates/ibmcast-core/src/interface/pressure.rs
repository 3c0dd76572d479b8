//! The two limits on what senders create.
//!
//! OpenSM gives a new group the lowest free MLID, so a new group's MLID says how full the fabric's
//! table is, with no coordination between nodes.

use std::time::{Duration, Instant};

use ibmcast_proto::Mlid;

use super::group::Creation;
use super::{Context, Interface};
use crate::{Cause, Uid};

/// How long creation stays stopped before one group is tried.
const PROBE_INTERVAL: Duration = Duration::from_secs(60);
/// The last sixteenth of each limit is for users who have created fewer than `FEW_GROUPS`, so
/// that one user's spray does not stop everyone else.
const KEPT_FOR_OTHERS: usize = 16;
const FEW_GROUPS: usize = 4;

/// The latest sign that the table is filling up.
#[derive(Debug, Clone, Copy)]
pub(super) struct Pressure {
    /// The index of the lowest free MLID, or `None` if the SA refused to create at all.
    level: Option<u16>,
    next_probe: Instant,
}

impl Interface {
    fn share_of(&self, limit: usize, user: Option<Uid>) -> usize {
        if user.is_some_and(|user| self.created.of(user) <= FEW_GROUPS) {
            limit
        } else {
            limit - limit / KEPT_FOR_OTHERS
        }
    }

    /// The first MLID index that `user`'s groups must not take; for `None`, the lowest of anyone's.
    fn ceiling(&self, user: Option<Uid>, cx: &Context<'_>) -> usize {
        cx.port.table_size.map_or(usize::MAX, |size| {
            self.share_of(
                usize::from(size - self.settings.mlid_reserve.of(size)),
                user,
            )
        })
    }

    pub(super) fn is_within_cap(&self, user: Uid) -> bool {
        let cap = usize::try_from(self.settings.max_created_groups).unwrap_or(usize::MAX);
        self.created.total() < self.share_of(cap, Some(user))
    }

    /// The limit that stops `user` from creating a group, if any.
    pub(super) fn limit_reached(&self, user: Uid, cx: &Context<'_>) -> Option<Cause> {
        let ceiling = self.ceiling(Some(user), cx);
        if !self.is_within_cap(user) {
            return Some(Cause::CapReached(self.settings.max_created_groups));
        }
        match self.pressure.map_or(Some(0), |pressure| pressure.level) {
            None => Some(Cause::CreationRefused),
            Some(level) if usize::from(level) >= ceiling => {
                Some(Cause::ReserveReached(self.settings.mlid_reserve))
            }
            Some(_) => None,
        }
    }

    /// Claims the one creation a minute that finds out whether the pressure is gone.
    pub(super) fn claim_probe(&mut self, user: Uid, cx: &mut Context<'_>) -> bool {
        let possible = self.is_within_cap(user) && self.ceiling(Some(user), cx) > 0;
        match &mut self.pressure {
            Some(pressure) if possible && pressure.next_probe <= cx.shared.now => {
                pressure.next_probe = cx.shared.within(PROBE_INTERVAL);
                true
            }
            _ => false,
        }
    }

    /// Learns from the MLID of a join that may have created its group. False if that MLID is one
    /// that `user` must leave to receivers.
    pub(super) fn note_creation(
        &mut self,
        creation: Creation,
        mlid: Mlid,
        user: Uid,
        cx: &mut Context<'_>,
    ) -> bool {
        let index = mlid.index();
        let high = usize::from(index) >= self.ceiling(None, cx);
        self.pressure = match (creation, self.pressure) {
            (Creation::OfMissingGroup, _) => high.then(|| Pressure {
                level: Some(index),
                next_probe: cx.shared.within(PROBE_INTERVAL),
            }),
            (Creation::Unasked, None) => high.then_some(Pressure {
                level: Some(index),
                next_probe: cx.shared.now,
            }),
            (Creation::Unasked, Some(known)) => Some(Pressure {
                level: known.level.map(|level| level.max(index)),
                ..known
            }),
        };
        usize::from(index) < self.ceiling(Some(user), cx)
    }

    pub(super) fn note_refused_creation(&mut self, cx: &mut Context<'_>) {
        self.pressure = Some(Pressure {
            level: None,
            next_probe: cx.shared.within(PROBE_INTERVAL),
        });
    }
}
