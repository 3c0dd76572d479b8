//! The subnet administrator's records, read and changed without the kernel's knowledge.

use std::collections::{BTreeMap, BTreeSet};

use crate::record::RawRecord;
use crate::umad::{self, Request};
use crate::{Gid, MEMBER_RECORD, Method, Record, SM_INFO_RECORD, mask};

/// The SA's status codes.
pub mod status {
    /// Done.
    pub const OK: u16 = 0;
    /// No MLID is left, or the port is in too many groups.
    pub const NO_RESOURCES: u16 = 0x0100;
    /// The request is invalid.
    pub const INVALID: u16 = 0x0200;
    /// No such record.
    pub const NO_RECORDS: u16 = 0x0300;
    /// The mask is too small to create the group: ERR 1B11.
    pub const INSUFFICIENT_COMPONENTS: u16 = 0x0600;
}

/// OpenSM's default `sa_key`.
const SA_KEY: u64 = 1;

/// With the key a table has a row for each member, and so omits empty groups.
#[derive(Clone, Copy)]
enum Rows {
    Groups,
    Members,
}

/// The SA's answer to one request.
#[derive(Clone, Copy, Debug)]
pub struct Answer {
    /// See [`status`].
    pub status: u16,
    /// The LID that the answer came from.
    pub source_lid: u16,
    /// The record in the answer.
    pub record: Record,
}

/// The lab's own client of the SA.
///
/// Its views are exempt from the fabric's faults, stay out of the wire log, and panic if no SM
/// answers. They cover the partitions that the SM's port is in. Its requests in a host's name are
/// treated like any other.
#[derive(Debug)]
pub struct Sa {
    ports: usize,
}

impl Sa {
    pub(crate) fn new(ports: usize) -> Self {
        Self { ports }
    }

    /// The group's values, if it exists.
    #[track_caller]
    pub fn group(&self, mgid: Gid) -> Option<Record> {
        self.table(Rows::Groups, Some(mgid)).first().copied()
    }

    /// The group's members, as (adapter, JoinState) in order of adapter.
    #[track_caller]
    pub fn members(&self, mgid: Gid) -> Vec<(usize, u8)> {
        let mut members: Vec<_> = self
            .table(Rows::Members, Some(mgid))
            .iter()
            .filter_map(|record| Some((record.adapter()?, record.join_state)))
            .collect();
        members.sort_unstable();
        members
    }

    /// The adapter's JoinState in the group; 0 if it is no member.
    #[track_caller]
    pub fn join_state(&self, adapter: usize, mgid: Gid) -> u8 {
        let members = self.members(mgid);
        members.iter().find(|member| member.0 == adapter).map_or(0, |member| member.1)
    }

    /// Every membership of the adapter.
    #[track_caller]
    pub fn memberships(&self, adapter: usize) -> Vec<Record> {
        let mut records = self.table(Rows::Members, None);
        records.retain(|record| record.adapter() == Some(adapter));
        records
    }

    /// Every group, those without a member included.
    #[track_caller]
    pub fn groups(&self) -> BTreeMap<Gid, Record> {
        self.table(Rows::Groups, None).into_iter().map(|record| (record.mgid, record)).collect()
    }

    /// The MLIDs in use.
    #[track_caller]
    pub fn mlids(&self) -> BTreeSet<u16> {
        self.table(Rows::Groups, None).iter().map(|record| record.mlid).collect()
    }

    /// Sends one untrusted request from the adapter. `None` if no answer comes in two seconds.
    pub fn request(
        &self,
        adapter: usize,
        method: Method,
        mask: u64,
        record: Record,
    ) -> Option<Answer> {
        let request = Request {
            method,
            attribute: MEMBER_RECORD,
            mask,
            sm_key: 0,
            observer: false,
            record: record.into(),
        };
        let reply = umad::exchange(adapter, &request).expect("using the umad device")?;
        Some(Answer {
            status: reply.status,
            source_lid: reply.source_lid,
            record: reply.records.first().copied().unwrap_or(RawRecord::default().into()),
        })
    }

    /// Asks from the adapter for the SM's activity count. `None` if no answer comes.
    pub fn sm_activity(&self, adapter: usize) -> Option<u32> {
        // An SMInfoRecord starts with the LID, and has the count where a member's GID has its
        // second word.
        let lid = umad::sm_lid(adapter).expect("reading the SM's LID");
        let request = Request {
            method: Method::Get,
            attribute: SM_INFO_RECORD,
            mask: 1,
            sm_key: 0,
            observer: false,
            record: Record::new(Gid::from_bits(u128::from(lid) << 112), 0, 0).into(),
        };
        let reply = umad::exchange(adapter, &request).expect("using the umad device")?;
        assert_eq!(reply.status, status::OK, "the SA refused to show its SM");
        Some((reply.records[0].port_gid.to_bits() >> 64) as u32)
    }

    /// Joins as the adapter, with OpenSM's default values, and returns the [`status`].
    #[track_caller]
    pub fn join(&self, adapter: usize, mgid: Gid, join_state: u8, mask: u64) -> u16 {
        let answer =
            self.request(adapter, Method::Set, mask, Record::new(mgid, adapter, join_state));
        answer.expect("an answer to the join").status
    }

    /// Deletes bits of the adapter's membership, and returns the [`status`].
    #[track_caller]
    pub fn leave(&self, adapter: usize, mgid: Gid, join_state: u8) -> u16 {
        let record = Record::new(mgid, adapter, join_state);
        let answer = self.request(adapter, Method::Delete, mask::LEAVE, record);
        answer.expect("an answer to the leave").status
    }

    #[track_caller]
    fn table(&self, rows: Rows, mgid: Option<Gid>) -> Vec<Record> {
        let request = Request {
            method: Method::GetTable,
            attribute: MEMBER_RECORD,
            mask: mgid.map_or(0, |_| mask::MGID),
            sm_key: match rows {
                Rows::Groups => 0,
                Rows::Members => SA_KEY,
            },
            observer: true,
            record: mgid.map(|mgid| Record::new(mgid, 0, 0).into()).unwrap_or_default(),
        };
        let reply = umad::exchange(self.vantage_point(), &request);
        let reply = reply.expect("using the umad device").expect("an answer from the SA");
        assert_eq!(reply.status, status::OK, "the SA refused a table query");
        reply.records
    }

    /// The master SM's own port, which can always reach it.
    fn vantage_point(&self) -> usize {
        let is_master = |&adapter: &usize| {
            let read = |name| umad::port_attribute(adapter, name).expect("reading a port's state");
            read("state").ends_with("ACTIVE") && read("lid") == read("sm_lid")
        };
        (0..self.ports).find(is_master).expect("no SM has configured the fabric")
    }
}
