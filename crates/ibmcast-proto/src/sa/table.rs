//! Whole tables of the SA, for a view of the fabric.

use std::fmt;
use std::num::NonZeroU64;
use std::str::FromStr;

use zerocopy::IntoBytes;

use super::reply::{check_header, group, rows, split};
use super::wire::{
    self, LinkRecord, MAD_LEN, MadHeader, MemberRecord, NodeRecord, PortInfoRecord, SaHeader,
    SwitchInfoRecord, attribute, component, method,
};
use crate::{
    Gid, GroupRecord, Guid, InvalidValue, JoinBits, Lid, MalformedReply, Mgid, SaStatus,
    parse_number,
};

/// The secret that makes a request a trusted one: OpenSM's `sa_key`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct SaKey(NonZeroU64);

impl FromStr for SaKey {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let key = parse_number(text, 1..=u64::MAX).ok().and_then(NonZeroU64::new);
        key.map(Self).ok_or_else(|| {
            InvalidValue(
                "write the SM's sa_key alone: a number other than 0, such as 0x1234".into(),
            )
        })
    }
}

impl fmt::Debug for SaKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("SaKey(..)")
    }
}

/// Which member records to ask for. `None` matches all.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct MemberFilter {
    /// Only this group.
    pub group: Option<Mgid>,
    /// Only this port's.
    pub port: Option<Gid>,
    /// Only exactly these bits. With no port and no key, OpenSM compares the bits of the creator.
    pub state: Option<JoinBits>,
}

/// A group, and for a trusted request one of its members.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct MemberRow {
    /// The group.
    pub group: GroupRecord,
    /// Whether it has a PacketLifeTime. OpenSM gives its own groups one, and Linux's joins none.
    pub has_lifetime: bool,
    /// The member; zero without a key.
    pub port: Guid,
    /// Its JoinState; zero without a key.
    pub state: JoinBits,
}

/// An adapter's port, or a switch.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct NodeRow {
    /// Its base LID.
    pub lid: Lid,
    /// Its port GUID.
    pub port: Guid,
    /// Whether it is a switch.
    pub is_switch: bool,
    /// What the node calls itself, which can be any text.
    pub description: String,
}

/// One direction of a cable: each end's LID and port number.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct LinkRow {
    /// Where it starts.
    pub from: (Lid, u8),
    /// Where it ends.
    pub to: (Lid, u8),
}

/// A GetTable whose answer is made of `Row`s.
#[derive(Debug)]
pub struct Table<Row> {
    attribute: u16,
    mask: u64,
    record: Vec<u8>,
    read: fn(&[u8]) -> Result<Row, MalformedReply>,
}

impl Table<MemberRow> {
    /// With a key and no port, a row for each member. Otherwise one for each group.
    pub fn members(filter: MemberFilter) -> Self {
        let mut record = MemberRecord::default();
        record.mgid = filter.group.map(Mgid::octets).unwrap_or_default();
        record.port_gid = filter.port.map(Gid::octets).unwrap_or_default();
        record.scope_state = filter.state.map_or(0, |state| state.0);
        let mask = filter.group.map_or(0, |_| component::MGID)
            | filter.port.map_or(0, |_| component::PORT_GID)
            | filter.state.map_or(0, |_| component::JOIN_STATE);
        let read = |row: &[u8]| {
            let (record, _) = split::<MemberRecord>(row)?;
            Ok(MemberRow {
                group: group(&record)?,
                has_lifetime: record.has_lifetime(),
                port: Guid(Gid::from_octets(record.port_gid).guid()),
                state: JoinBits(record.scope_state & 0xf),
            })
        };
        Self { attribute: attribute::MEMBER_RECORD, mask, record: record.as_bytes().into(), read }
    }
}

impl Table<NodeRow> {
    /// The ports and switches that share a partition with ours, where one of the two is a full member.
    pub fn nodes() -> Self {
        Self::whole(attribute::NODE_RECORD, |row| {
            let (node, _) = split::<NodeRecord>(row)?;
            let description = node.description.split(|&byte| byte == 0).next().unwrap_or_default();
            Ok(NodeRow {
                lid: Lid(node.lid.get()),
                port: Guid(node.port_guid.get()),
                is_switch: node.node_type == NodeRecord::SWITCH,
                description: String::from_utf8_lossy(description).trim().to_owned(),
            })
        })
    }
}

impl Table<LinkRow> {
    /// The cables between such nodes, once in each direction.
    pub fn links() -> Self {
        Self::whole(attribute::LINK_RECORD, |row| {
            let (link, _) = split::<LinkRecord>(row)?;
            Ok(LinkRow {
                from: (Lid(link.from_lid.get()), link.from_port),
                to: (Lid(link.to_lid.get()), link.to_port),
            })
        })
    }
}

impl Table<u16> {
    /// How many MLIDs each such switch can forward.
    pub fn multicast_capacities() -> Self {
        Self::whole(attribute::SWITCH_INFO_RECORD, |row| {
            Ok(split::<SwitchInfoRecord>(row)?.0.multicast_capacity.get())
        })
    }
}

impl Table<bool> {
    /// Whether this switch is set to take a question without its M_Key for a violation.
    pub fn demands_m_key(switch: Lid) -> Self {
        Self {
            attribute: attribute::PORT_INFO_RECORD,
            // The port's number follows the LID, and is 0.
            mask: component::LID | component::PORT_NUMBER,
            record: switch.0.to_be_bytes().into(),
            read: |row| Ok(split::<PortInfoRecord>(row)?.0.protects_gets()),
        }
    }
}

impl<Row> Table<Row> {
    fn whole(attribute: u16, read: fn(&[u8]) -> Result<Row, MalformedReply>) -> Self {
        Self { attribute, mask: 0, record: Vec::new(), read }
    }

    /// The MAD that asks for it, with transaction 0.
    pub fn encode(&self, key: Option<SaKey>) -> [u8; MAD_LEN] {
        let sm_key = key.map_or(0, |key| key.0.get()).into();
        let header = SaHeader { sm_key, component_mask: self.mask.into(), ..SaHeader::default() };
        wire::sa_request(method::GET_TABLE, self.attribute, &header, &self.record)
    }

    /// The rows of the reassembled answer, or the SA's refusal.
    pub fn decode(&self, mad: &[u8]) -> Result<Result<Vec<Row>, SaStatus>, MalformedReply> {
        let (header, rest) = split::<MadHeader>(mad)?;
        check_header(&header, wire::SA_CLASS, method::GET_TABLE, self.attribute)?;
        let (sa_header, payload) = split::<SaHeader>(rest)?;
        match SaStatus(header.status.get()) {
            SaStatus(0) => {
                rows(&sa_header, payload).map(self.read).collect::<Result<_, _>>().map(Ok)
            }
            SaStatus::NO_RECORDS => Ok(Ok(Vec::new())),
            refusal => Ok(Err(refusal)),
        }
    }
}
