//! The two limits on what senders create.
//!
//! OpenSM gives a new group the lowest free MLID, so a new group's MLID says how full the fabric's
//! table is, with no coordination between nodes. It says so for as long as that group is in use.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use ibmcast_proto::Mgid;

use crate::clock::Clock;
use crate::settings::Percent;
use crate::shares::Shares;
use crate::terms::{Creation, Evidence, Headroom, Room};
use crate::{Cause, IfIndex, Uid};

/// How long creation stays stopped before one group is tried again.
const PROBE_INTERVAL: Duration = Duration::from_secs(60);
/// Users who keep trying renew a sign with their probes.
const SIGN_LIFE: Duration = Duration::from_secs(150);
/// The last sixteenth of each limit is for users who have created no more than `FEW_GROUPS`, so
/// that one user's spray does not stop everyone else.
const KEPT_FOR_OTHERS: usize = 16;
const FEW_GROUPS: usize = 4;
/// A table that receivers have filled must not stop every sender, so until it is nine tenths full
/// each user may create this many.
const FEW_DOZEN: usize = 32;
/// A node may let this share of the free MLIDs go before it has seen what they do to the table.
/// Other nodes may be doing the same.
const UNSEEN_SHARE: usize = 3;
/// The smallest table of any switch in use.
const ASSUMED_TABLE: u16 = 1024;

/// The limits on one interface.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Limits {
    pub(crate) index: IfIndex,
    pub(crate) cap: u32,
    pub(crate) reserve: Percent,
    /// None where an MLID does not show how full the table is.
    pub(crate) table_size: Option<u16>,
    /// The driver does the joining, so no window bounds it and no group can be given back.
    pub(crate) by_driver: bool,
}

impl Limits {
    /// How many MLIDs may be in use before senders of many groups stop creating.
    pub(crate) fn mlids(self) -> Option<u16> {
        self.table_size.map(|size| self.reserve.rest_of(size))
    }

    /// The first MLID index that is closed to anyone.
    pub(crate) fn lowest_ceiling(self) -> usize {
        self.ceiling(usize::MAX)
    }

    /// The first MLID index that is closed to a user who has created so many groups.
    fn ceiling(self, created: usize) -> usize {
        let Some(size) = self.table_size else {
            return if self.reserve.rest_of(u16::MAX) > 0 { usize::MAX } else { 0 };
        };
        let limit = share(self.reserve.rest_of(size).into(), created);
        let graded = usize::from(size) * 9 / 10;
        if created < FEW_DOZEN && limit > 0 { limit.max(graded) } else { limit }
    }
}

/// What is known of the table for a while, from other things than the groups in use here.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Sign {
    GivenBack(Creation, u16),
    /// The SA has listed groups with so many MLIDs.
    Listed(u16),
    /// The SA refused to create this group.
    Full(Mgid),
}

#[derive(Debug)]
struct Created {
    index: IfIndex,
    user: Uid,
    mlid_index: Option<u16>,
}

#[derive(Debug, Default)]
pub(crate) struct Admission {
    created: HashMap<Mgid, Created>,
    shares: BTreeMap<IfIndex, Shares>,
    /// The MLID indexes of created groups. None below the highest is thought to be free.
    readings: BTreeSet<(u16, Mgid)>,
    sign: Option<(Sign, Instant)>,
    /// When each user who has tried to create under pressure may try again.
    next_probe: BTreeMap<Uid, Instant>,
    /// Created groups whose MLID has not been seen.
    unseen: usize,
    highest_ever: u16,
    /// There is less room than joins that are still queued were decided on.
    tightened: bool,
}

/// The part of a limit that is open to a user who has created so many groups.
fn share(limit: usize, created: usize) -> usize {
    if created <= FEW_GROUPS { limit } else { limit - limit / KEPT_FOR_OTHERS }
}

impl Admission {
    pub(crate) fn created_on(&self, index: IfIndex) -> usize {
        self.shares.get(&index).map_or(0, Shares::total)
    }

    pub(crate) fn counts_as_created(&self, mgid: Mgid) -> bool {
        self.created.contains_key(&mgid)
    }

    /// A low reading may be of one MLID that came free, but each group in use here still takes one.
    fn highest_reading(&self) -> u16 {
        let seen = u16::try_from(self.created.len() - self.unseen).unwrap_or(u16::MAX);
        self.readings.last().map_or(0, |(index, _)| seen.max(*index))
    }

    /// How many MLIDs are known to be in use. A group that was given back unasked may be anyone's.
    pub(crate) fn mlids_in_use(&self, table_size: Option<u16>) -> Option<u16> {
        match self.sign {
            Some((Sign::Full(_), _)) => table_size,
            Some((Sign::GivenBack(Creation::OfMissingGroup, index), _)) => Some(index),
            Some((Sign::Listed(_), _)) => self.level(),
            _ => Some(self.highest_reading()).filter(|index| *index > 0),
        }
    }

    /// What keeps a user who has created so many groups from another.
    fn limit(&self, limits: Limits, own: usize, counted: bool) -> (Option<Cause>, usize) {
        let ceiling = limits.ceiling(own);
        let limit = match self.level() {
            _ if !counted && self.created_on(limits.index) >= share(limits.cap as usize, own) => {
                Some(Cause::CapReached(limits.cap))
            }
            None => Some(Cause::CreationRefused),
            Some(level) => {
                let unseen = if limits.by_driver && !counted { self.unseen } else { 0 };
                (usize::from(level) + unseen >= ceiling)
                    .then_some(Cause::ReserveReached(limits.reserve))
            }
        };
        (limit, ceiling)
    }

    /// The table's size where nobody tells it. Tables come in powers of two.
    pub(crate) fn assumed_table_size(&self) -> u16 {
        (self.highest_ever + 1).next_power_of_two().max(ASSUMED_TABLE)
    }

    /// The highest MLID index that is known to be in use. None if the table is full.
    fn level(&self) -> Option<u16> {
        match self.sign {
            Some((Sign::Full(_), _)) => None,
            Some((Sign::GivenBack(_, index) | Sign::Listed(index), _)) => {
                Some(index.max(self.highest_reading()))
            }
            None => Some(self.highest_reading()),
        }
    }

    /// None once the table is at the reserve, since each join is then of a group that has been asked about.
    pub(crate) fn headroom(&self, limits: Limits) -> Option<Headroom> {
        let ceiling = limits.lowest_ceiling();
        let joins = ceiling.checked_sub(self.level()?.into()).filter(|room| *room > 0)?;
        Some(Headroom { joins, backlog: ceiling / UNSEEN_SHARE })
    }

    /// How many more groups may be left to the driver, unasked and unseen, on top of those of the
    /// flows that are `undecided`. None if not even those may.
    pub(crate) fn credit(&self, limits: Limits, undecided: usize) -> Option<u32> {
        let level = self.level()?;
        let below = |created| limits.ceiling(created).saturating_sub(level.into());
        let created = self.created_on(limits.index);
        let graded = below(0).min(FEW_DOZEN.saturating_sub(created));
        let mlids = (below(usize::MAX) / UNSEEN_SHARE).max(graded);
        let groups = share(limits.cap as usize, usize::MAX).saturating_sub(created);
        let left = mlids.checked_sub(self.unseen.max(undecided))?.min(groups);
        (left > 0).then_some(left as u32)
    }

    pub(crate) fn room(&self, limits: Limits, user: Uid, mgid: Mgid, now: Instant) -> Room {
        let counted = self.created.get(&mgid);
        let this = counted.is_some_and(|its| (its.index, its.user) == (limits.index, user));
        let own = self.shares.get(&limits.index).map_or(0, |shares| shares.of(user));
        let (limit, ceiling) = self.limit(limits, own - usize::from(this), counted.is_some());
        let may_probe = ceiling > 0
            && !matches!(limit, None | Some(Cause::CapReached(_)))
            && self.next_probe.get(&user).is_none_or(|at| *at <= now);
        Room { limit, may_probe, ceiling: (ceiling, limits.reserve) }
    }

    /// The group counts against this user's share, unless it counts against someone's already.
    pub(crate) fn handle_creation(&mut self, mgid: Mgid, index: IfIndex, user: Uid) {
        if !self.counts_as_created(mgid) {
            self.created.insert(mgid, Created { index, user, mlid_index: None });
            self.shares.entry(index).or_default().add(user, 1);
            self.unseen += 1;
        }
    }

    /// The user has had the one creation a minute that finds out whether the pressure is gone.
    pub(crate) fn handle_probe(&mut self, user: Uid, clock: &mut Clock) {
        self.next_probe.retain(|_, at| !clock.is_past(*at));
        self.next_probe.insert(user, clock.within(PROBE_INTERVAL));
    }

    pub(crate) fn handle_evidence(&mut self, mgid: Mgid, evidence: Evidence, clock: &mut Clock) {
        let user = self.created.get(&mgid).map(|created| created.user);
        if let Evidence::Kept(_, mlid) | Evidence::GivenBack(_, mlid) = evidence {
            self.highest_ever = self.highest_ever.max(mlid.index());
        }
        let sign = match evidence {
            Evidence::Kept(creation, mlid) => {
                if creation == Creation::OfMissingGroup {
                    // What the driver has created is kept whatever its MLID, and may show no relief.
                    if self.level().is_none_or(|level| mlid.index() < level) {
                        self.next_probe.retain(|prober, _| Some(*prober) != user);
                    }
                    self.readings.retain(|(index, _)| *index < mlid.index());
                    self.sign = None;
                }
                if let Some(created) = self.created.get_mut(&mgid) {
                    match created.mlid_index.replace(mlid.index()) {
                        Some(old) => _ = self.readings.remove(&(old, mgid)),
                        None => self.unseen -= 1,
                    }
                    self.readings.insert((mlid.index(), mgid));
                }
                return;
            }
            Evidence::Exists => {
                self.sign.take_if(|(sign, _)| *sign == Sign::Full(mgid));
                return;
            }
            Evidence::GivenBack(creation, mlid) => Sign::GivenBack(creation, mlid.index()),
            Evidence::CreationRefused => {
                user.inspect(|user| self.handle_probe(*user, clock));
                Sign::Full(mgid)
            }
        };
        self.note(sign, clock.now());
    }

    /// A port that follows others through the same groups sees only their old, low MLIDs in its joins.
    pub(crate) fn handle_list(&mut self, mlids: usize, now: Instant) {
        let mlids = u16::try_from(mlids).unwrap_or(u16::MAX);
        if self.level().is_some_and(|level| level < mlids) {
            self.note(Sign::Listed(mlids), now);
        }
    }

    fn note(&mut self, sign: Sign, now: Instant) {
        self.sign = Some((sign, now + SIGN_LIFE));
        self.tightened = true;
    }

    /// Neither we nor the driver can still be a member for a sender's sake.
    pub(crate) fn handle_unused(&mut self, mgid: Mgid) {
        let Some(Created { index, user, mlid_index }) = self.created.remove(&mgid) else {
            return;
        };
        self.shares.entry(index).or_default().remove(user, 1);
        self.shares.retain(|_, shares| shares.total() > 0);
        match mlid_index {
            Some(reading) => _ = self.readings.remove(&(reading, mgid)),
            None => self.unseen -= 1,
        }
    }

    /// What has been learnt of the table no longer holds.
    pub(crate) fn handle_reset(&mut self) {
        self.readings.clear();
        self.next_probe.clear();
        self.sign = None;
    }

    /// True once each time that there is less room than queued joins were decided on.
    pub(crate) fn poll_tightened(&mut self, now: Instant) -> bool {
        self.sign.take_if(|(_, until)| *until <= now);
        std::mem::take(&mut self.tightened)
    }

    pub(super) fn poll_timeout(&self) -> Option<Instant> {
        self.sign.map(|(_, until)| until)
    }
}

#[cfg(test)]
mod tests;
