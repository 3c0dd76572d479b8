//! Values for the parts' own tests.

use std::time::{Duration, Instant};

use ibmcast_proto::{GroupAttributes, GroupRecord, Mgid, Mlid, PKey, Reply, SaStatus};

use crate::IfIndex;
use crate::clock::Clock;
use crate::terms::Via;

pub(crate) const MISSING: Reply = Reply::Refused(SaStatus::NO_RECORDS);
pub(crate) const VIA: Via =
    Via { index: IfIndex(1), values: GroupAttributes::IPOIB_DEFAULT, can_hold: true };

pub(crate) fn clock() -> Clock {
    Clock::new(Instant::now(), 1)
}

pub(crate) fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

pub(crate) fn broadcast() -> Mgid {
    Mgid::broadcast_of(PKey(0xffff))
}

pub(crate) fn group(number: u16) -> Mgid {
    let [high, low] = number.to_be_bytes();
    Mgid::for_address([239, 1, high, low].into(), broadcast())
}

pub(crate) fn mlid(index: u16) -> Mlid {
    Mlid::new(0xc000 + index).unwrap()
}

/// The SA's word that the group exists, under the MLID with this index.
pub(crate) fn found(mgid: Mgid, index: u16) -> Reply {
    let (mlid, pkey, attributes) = (mlid(index), mgid.pkey(), GroupAttributes::IPOIB_DEFAULT);
    Reply::Group(GroupRecord { mgid, mlid, pkey, attributes })
}

pub(crate) fn drain<T>(poll: impl FnMut() -> Option<T>) -> Vec<T> {
    std::iter::from_fn(poll).collect()
}
