//! MCMemberRecord and its addresses, written apart from the product's so that each checks the other.

use std::net::{IpAddr, Ipv6Addr};

use zerocopy::big_endian::{U16, U32};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// A GID or an MGID. They are written like IPv6 addresses.
pub type Gid = Ipv6Addr;

/// The bits of a JoinState.
pub mod join_state {
    /// A full member.
    pub const FULL: u8 = 1;
    /// A sendonly full member.
    pub const SENDONLY_FULL: u8 = 8;
}

/// Component masks.
pub mod mask {
    /// The MGID.
    pub const MGID: u64 = 0x1;
    /// The MLID.
    pub const MLID: u64 = 0x8;
    /// A leave: MGID, PortGID and JoinState.
    pub const LEAVE: u64 = 0x10003;
    /// A join of Linux before 4.3, which cannot create a group.
    pub const OLD_KERNEL: u64 = 0x10083;
    /// A join of today's Linux, with all of the broadcast group's values.
    pub const KERNEL: u64 = 0x173f7;
}

pub(crate) const DEFAULT_PKEY: u16 = 0xffff;
const FIRST_PORT_GUID: u64 = 0x0200_0000_0000_0200;

pub(crate) fn port_guid(adapter: usize) -> u64 {
    FIRST_PORT_GUID + adapter as u64
}

/// The GID of an adapter's port.
pub fn port_gid(adapter: usize) -> Gid {
    Gid::from_bits(0xfe80 << 112 | u128::from(port_guid(adapter)))
}

#[track_caller]
pub(crate) fn address(text: &str) -> IpAddr {
    match text.parse() {
        Ok(address) => address,
        Err(_) => panic!("{text:?} is not an IP address"),
    }
}

/// The MGID of an IPv4 or IPv6 group in the default partition.
#[track_caller]
pub fn mgid(group: &str) -> Gid {
    mgid_in(DEFAULT_PKEY, group)
}

/// The MGID of an IPv4 or IPv6 group in a partition (RFC 4391).
#[track_caller]
pub fn mgid_in(pkey: u16, group: &str) -> Gid {
    match address(group) {
        IpAddr::V4(group) => ipoib_mgid(0x401b, pkey, (group.to_bits() & 0x0fff_ffff).into()),
        IpAddr::V6(group) => ipoib_mgid(0x601b, pkey, group.to_bits() & ((1 << 80) - 1)),
    }
}

/// The MGID of a partition's broadcast group.
pub fn broadcast_mgid(pkey: u16) -> Gid {
    ipoib_mgid(0x401b, pkey, 0xffff_ffff)
}

fn ipoib_mgid(signature: u128, pkey: u16, group: u128) -> Gid {
    Gid::from_bits(0xff12 << 112 | signature << 96 | u128::from(pkey | 0x8000) << 80 | group)
}

/// An MCMemberRecord: a group's values, and one port's membership of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record {
    /// The group.
    pub mgid: Gid,
    /// The member.
    pub port_gid: Gid,
    /// Q_Key.
    pub qkey: u32,
    /// MLID.
    pub mlid: u16,
    /// The MTU's code (4 is 2048 bytes). Sent with the selector "exactly".
    pub mtu: u8,
    /// TClass.
    pub tclass: u8,
    /// P_Key.
    pub pkey: u16,
    /// The rate's code (3 is 10 Gb/s). Sent with the selector "exactly".
    pub rate: u8,
    /// SL.
    pub sl: u8,
    /// FlowLabel.
    pub flow_label: u32,
    /// HopLimit.
    pub hop_limit: u8,
    /// See [`join_state`].
    pub join_state: u8,
}

impl Record {
    /// An adapter's membership of a group that has OpenSM's default values and its MGID's P_Key.
    pub fn new(mgid: Gid, adapter: usize, join_state: u8) -> Self {
        Self {
            mgid,
            port_gid: port_gid(adapter),
            qkey: 0xb1b,
            mlid: 0,
            mtu: 4,
            tclass: 0,
            pkey: mgid.segments()[2],
            rate: 3,
            sl: 0,
            flow_label: 0,
            hop_limit: 0,
            join_state,
        }
    }

    /// The adapter that `port_gid` names, if any.
    pub fn adapter(&self) -> Option<usize> {
        let guid = self.port_gid.to_bits() as u64;
        guid.checked_sub(FIRST_PORT_GUID).map(|index| index as usize)
    }
}

#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct RawRecord {
    mgid: [u8; 16],
    port_gid: [u8; 16],
    qkey: U32,
    mlid: U16,
    mtu: u8,
    tclass: u8,
    pkey: U16,
    rate: u8,
    packet_life: u8,
    sl_flow_hop: U32,
    scope_state: u8,
    reserved: [u8; 7],
}

const SELECTOR_BITS: u8 = 0xc0;
const EXACTLY: u8 = 0x80;

impl From<RawRecord> for Record {
    fn from(raw: RawRecord) -> Self {
        let sl_flow_hop = raw.sl_flow_hop.get();
        Self {
            mgid: raw.mgid.into(),
            port_gid: raw.port_gid.into(),
            qkey: raw.qkey.get(),
            mlid: raw.mlid.get(),
            mtu: raw.mtu & !SELECTOR_BITS,
            tclass: raw.tclass,
            pkey: raw.pkey.get(),
            rate: raw.rate & !SELECTOR_BITS,
            sl: (sl_flow_hop >> 28) as u8,
            flow_label: sl_flow_hop >> 8 & 0xf_ffff,
            hop_limit: sl_flow_hop as u8,
            join_state: raw.scope_state & 0xf,
        }
    }
}

impl From<Record> for RawRecord {
    fn from(record: Record) -> Self {
        let sl_flow_hop =
            u32::from(record.sl) << 28 | record.flow_label << 8 | u32::from(record.hop_limit);
        Self {
            mgid: record.mgid.octets(),
            port_gid: record.port_gid.octets(),
            qkey: record.qkey.into(),
            mlid: record.mlid.into(),
            mtu: EXACTLY | record.mtu,
            tclass: record.tclass,
            pkey: record.pkey.into(),
            rate: EXACTLY | record.rate,
            sl_flow_hop: sl_flow_hop.into(),
            scope_state: record.join_state,
            ..Self::default()
        }
    }
}

/// The address that comes `offset` after `first`.
pub(crate) fn address_after(first: IpAddr, offset: u32) -> IpAddr {
    match first {
        IpAddr::V4(first) => IpAddr::V4((first.to_bits() + offset).into()),
        IpAddr::V6(first) => IpAddr::V6((first.to_bits() + u128::from(offset)).into()),
    }
}
