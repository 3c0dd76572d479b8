//! OpenSM's multicast records, quirks included.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use ibmcast_proto::{GroupAttributes, GroupRecord, Lid, Mgid, Mlid, Reply, Request, SaStatus};

/// The JoinState bit of a full member.
pub const FULL: u8 = 1;
/// The JoinState bit of a sendonly full member.
pub const SENDONLY: u8 = 8;

#[derive(Debug, Clone)]
struct Group {
    mlid: Mlid,
    members: BTreeMap<usize, u8>,
    /// OpenSM counts these apart from the list, and deletes the group when the count reaches zero.
    full_members: usize,
}

/// The SM's count of the SMPs that it has sent.
#[derive(Debug, Clone, Copy, Default)]
pub struct Activity {
    busy_until: Duration,
    /// For how long it will have been busy by then, in all.
    busy_for: Duration,
}

impl Activity {
    const SMP: Duration = Duration::from_micros(35);

    /// The SM writes the switches from `now` on, for so long.
    pub fn note_work(&mut self, now: Duration, lasting: Duration) {
        self.busy_for += now + lasting - self.busy_until.max(now);
        self.busy_until = now + lasting;
    }

    /// What the SA says of it.
    pub fn reply(&self, now: Duration) -> Reply {
        let so_far = self.busy_for - self.busy_until.saturating_sub(now);
        Reply::SmActivity { count: so_far.div_duration_f64(Self::SMP) as u32 }
    }
}

/// The SA's records.
#[derive(Debug, Clone)]
pub struct Sm {
    groups: BTreeMap<Mgid, Group>,
    free: BTreeSet<Mlid>,
    capacity: u16,
    /// It knows SendOnlyFullMember.
    pub has_sendonly: bool,
    /// Times that a sole member was dropped on its way from both bits to the sendonly one.
    pub leaks: usize,
}

impl Sm {
    /// An SM with no groups and so many MLIDs.
    pub fn new(capacity: u16) -> Self {
        let free = (0..capacity).filter_map(|index| Mlid::new(0xc000 + index)).collect();
        Self { groups: BTreeMap::new(), free, capacity, has_sendonly: true, leaks: 0 }
    }

    /// The SM has started anew.
    pub fn forget_all(&mut self) {
        self.free.extend(std::mem::take(&mut self.groups).values().map(|group| group.mlid));
    }

    /// Joins, creating the group with the `wanted` MLID if that is free and else with the lowest.
    /// Returns the MLID and all the port's bits.
    pub fn set(
        &mut self,
        port: usize,
        mgid: Mgid,
        bits: u8,
        wanted: Option<Mlid>,
    ) -> Result<(Mlid, u8), SaStatus> {
        if bits & SENDONLY != 0 && !self.has_sendonly {
            return Err(SaStatus::INVALID);
        }
        if !self.groups.contains_key(&mgid) {
            let mlid =
                wanted.and_then(|mlid| self.free.take(&mlid)).or_else(|| self.free.pop_first());
            let mlid = mlid.ok_or(SaStatus::NO_RESOURCES)?;
            self.groups.insert(mgid, Group { mlid, members: BTreeMap::new(), full_members: 0 });
        }
        let group = self.groups.get_mut(&mgid).expect("just made");
        let held = group.members.entry(port).or_default();
        group.full_members += usize::from(*held == 0);
        *held |= bits;
        Ok((group.mlid, *held))
    }

    /// Leaves. False if the port does not have all of these bits.
    pub fn delete(&mut self, port: usize, mgid: Mgid, bits: u8) -> bool {
        let held = self.join_state(port, mgid);
        let Some(group) = self.groups.get_mut(&mgid).filter(|_| held != 0 && held & bits == bits)
        else {
            return false;
        };
        let left = held & !bits;
        if left == 0 {
            group.members.remove(&port);
            group.full_members -= 1;
        } else if left == SENDONLY && group.full_members == 1 {
            group.members.remove(&port);
            self.leaks += 1;
        } else {
            group.members.insert(port, left);
        }
        if group.full_members == 0 {
            self.free.insert(group.mlid);
            self.groups.remove(&mgid);
        }
        true
    }

    /// The group's MLID, if it exists.
    pub fn mlid(&self, mgid: Mgid) -> Option<Mlid> {
        self.groups.get(&mgid).map(|group| group.mlid)
    }

    /// The port's bits; 0 if it is no member.
    pub fn join_state(&self, port: usize, mgid: Mgid) -> u8 {
        self.groups.get(&mgid).and_then(|group| group.members.get(&port)).copied().unwrap_or(0)
    }

    /// The groups that the port is in.
    pub fn memberships(&self, port: usize) -> impl Iterator<Item = (Mgid, Mlid)> {
        let groups = self.groups.iter().filter(move |(_, group)| group.members.contains_key(&port));
        groups.map(|(mgid, group)| (*mgid, group.mlid))
    }

    /// Serves a request that came through umad.
    pub fn answer(&mut self, port: usize, request: Request) -> Reply {
        let found = |mgid, mlid: Option<Mlid>| {
            mlid.map_or(Reply::Refused(SaStatus::NO_RECORDS), |mlid| {
                Reply::Group(record(mgid, mlid))
            })
        };
        match request {
            Request::Group(mgid) => found(mgid, self.mlid(mgid)),
            Request::Membership(mgid) => {
                found(mgid, self.mlid(mgid).filter(|_| self.join_state(port, mgid) != 0))
            }
            Request::Memberships => Reply::Groups(
                self.memberships(port).map(|(mgid, mlid)| record(mgid, mlid)).collect(),
            ),
            Request::Join { mgid, state, mlid, .. } => {
                match self.set(port, mgid, state.bits(), mlid) {
                    Ok((mlid, _)) => Reply::Group(record(mgid, mlid)),
                    Err(status) => Reply::Refused(status),
                }
            }
            Request::Leave { mgid, state } if self.delete(port, mgid, state.bits()) => Reply::Left,
            Request::Leave { .. } => Reply::Refused(SaStatus::INVALID),
            Request::Groups => {
                Reply::Groups(self.groups.iter().map(|(mgid, it)| record(*mgid, it.mlid)).collect())
            }
            Request::Capabilities => {
                Reply::Capabilities { send_only_full_member: self.has_sendonly, omni_path: false }
            }
            Request::LinkFrom(_) => Reply::Link { to: Lid(2) },
            Request::Switch(_) => Reply::Switch { multicast_capacity: self.capacity },
            Request::SmActivity(_) => Reply::Refused(SaStatus::UNSUPPORTED),
        }
    }
}

fn record(mgid: Mgid, mlid: Mlid) -> GroupRecord {
    GroupRecord { mgid, mlid, pkey: mgid.pkey(), attributes: GroupAttributes::IPOIB_DEFAULT }
}
