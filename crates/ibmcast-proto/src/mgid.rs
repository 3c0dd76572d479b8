//! A group's global identifier, and how IPoIB derives it from an IP group (RFC 4391).

use std::{
    fmt,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    str::FromStr,
};

use crate::gid::ordered_by_bits;
use crate::{
    Gid, PKey,
    gid::MULTICAST_QPN,
    text::{InvalidValue, serde_as_text},
};

const IPV4_SIGNATURE: u16 = 0x401b;
const IPV6_SIGNATURE: u16 = 0x601b;
/// An IPoIB MGID is `ff`, flags, scope, signature and P_Key, then this many bits that name the group.
const GROUP_BITS: u32 = 80;
const GROUP_MASK: u128 = (1 << GROUP_BITS) - 1;
const IPV4_GROUP_MASK: u32 = 0x0fff_ffff;
const BROADCAST_GROUP: u128 = 0xffff_ffff;

/// A multicast group's global identifier.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Mgid(Ipv6Addr);

ordered_by_bits!(Mgid);

impl Mgid {
    /// The scope of nearly every InfiniBand group.
    pub const LINK_LOCAL: u8 = 2;

    /// The MGID with these bytes, in network order, if they start with `ff`.
    pub const fn from_octets(octets: [u8; 16]) -> Option<Self> {
        match octets {
            [0xff, ..] => Some(Self(Ipv6Addr::from_octets(octets))),
            _ => None,
        }
    }

    /// The bytes in network order.
    pub const fn octets(self) -> [u8; 16] {
        self.0.octets()
    }

    /// The group that Linux uses for `address` on an interface with this broadcast group.
    ///
    /// Scope and P_Key come from `broadcast`, so IPv6 groups that differ only in their first 48
    /// bits, such as ff02::101 and ff05::101, share one MGID.
    pub fn for_address(address: IpAddr, broadcast: Self) -> Self {
        let (signature, group) = match address {
            IpAddr::V4(Ipv4Addr::BROADCAST) => return broadcast,
            IpAddr::V4(v4) => (IPV4_SIGNATURE, u128::from(v4.to_bits() & IPV4_GROUP_MASK)),
            IpAddr::V6(v6) => (IPV6_SIGNATURE, v6.to_bits() & GROUP_MASK),
        };
        let [head, _, pkey, ..] = broadcast.0.segments();
        let prefix = Ipv6Addr::new(0xff10 | head & 0xf, signature, pkey, 0, 0, 0, 0, 0);
        Self(prefix | Ipv6Addr::from_bits(group))
    }

    /// The P_Key field. It means something only if the MGID [`is_ipoib`](Self::is_ipoib).
    pub const fn pkey(self) -> PKey {
        PKey(self.0.segments()[2])
    }

    /// The same MGID with another P_Key field.
    pub const fn with_pkey(self, pkey: PKey) -> Self {
        let mut segments = self.0.segments();
        segments[2] = pkey.0;
        Self(Ipv6Addr::from_segments(segments))
    }

    /// Whether this carries IPoIB's signature for IPv4 or IPv6.
    pub const fn is_ipoib(self) -> bool {
        matches!(self.signature(), IPV4_SIGNATURE | IPV6_SIGNATURE)
    }

    /// Whether this is a partition's IPoIB broadcast group.
    pub const fn is_broadcast(self) -> bool {
        self.signature() == IPV4_SIGNATURE && self.group() == BROADCAST_GROUP
    }

    /// Whether this carries an IPv6 solicited-node group, ff02::1:ff00:0/104.
    pub const fn is_solicited_node(self) -> bool {
        self.signature() == IPV6_SIGNATURE && self.group() >> 24 == 0x1ff
    }

    /// The IPv4 multicast address that maps to this MGID. The broadcast group has none.
    pub fn ipv4_address(self) -> Option<Ipv4Addr> {
        let group = u32::try_from(self.group()).ok()?;
        (self.signature() == IPV4_SIGNATURE && group <= IPV4_GROUP_MASK)
            .then(|| Ipv4Addr::from_bits(0xe000_0000 | group))
    }

    /// The 20-byte IPoIB link address of this group.
    pub fn link_address(self) -> [u8; 20] {
        let mut address = [0; 20];
        let (qpn, mgid) = address.split_at_mut(MULTICAST_QPN.len());
        qpn.copy_from_slice(&MULTICAST_QPN);
        mgid.copy_from_slice(&self.octets());
        address
    }

    /// The MGID within a 20-byte IPoIB link address, if it is a multicast one.
    pub fn from_link_address(address: &[u8]) -> Option<Self> {
        Self::from_octets(Gid::from_link_address(address)?.octets())
    }

    /// The link-local IPoIB broadcast group of a partition.
    pub fn broadcast_of(pkey: PKey) -> Self {
        Self(Ipv6Addr::new(0xff12, IPV4_SIGNATURE, pkey.full().0, 0, 0, 0, 0xffff, 0xffff))
    }

    /// The scope field.
    pub const fn scope(self) -> u8 {
        self.octets()[1] & 0xf
    }

    /// The same MGID with another scope field.
    pub fn with_scope(self, scope: u8) -> Self {
        let mut octets = self.octets();
        octets[1] = octets[1] & 0xf0 | scope & 0xf;
        Self::from_octets(octets).unwrap_or(self)
    }

    /// Whether this is an IPoIB group of another partition or scope than `broadcast`, which the
    /// driver skips without a word.
    pub fn is_foreign_to(self, broadcast: Self) -> bool {
        self.is_ipoib()
            && (self.octets()[1] != broadcast.octets()[1] || self.pkey() != broadcast.pkey())
    }

    /// An IP address that maps to this MGID. An IPv6 group's scope is lost, and given as ff02.
    pub fn likely_address(self) -> Option<IpAddr> {
        match self.0.segments() {
            _ if self.is_broadcast() => Some(Ipv4Addr::BROADCAST.into()),
            [_, IPV6_SIGNATURE, _, a, b, c, d, e] => {
                Some(Ipv6Addr::new(0xff02, 0, 0, a, b, c, d, e).into())
            }
            _ => self.ipv4_address().map(IpAddr::V4),
        }
    }

    /// Why OpenSM would let a host join this group and not create it, if that is so.
    pub fn reserved_because(self) -> Option<&'static str> {
        match self.octets() {
            _ if self.is_ipoib() => None,
            [_, 0x20..=0xff, ..] => Some("its flags are neither 0 nor 1"),
            [_, 0x02 | 0x12, 0xa0, 0x1b, ..] => {
                Some("the SA assigns link-local a01b groups itself")
            }
            _ => None,
        }
    }

    const fn signature(self) -> u16 {
        self.0.segments()[1]
    }

    const fn group(self) -> u128 {
        self.0.to_bits() & GROUP_MASK
    }
}

impl FromStr for Mgid {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let gid = text.parse::<Gid>().ok();
        gid.and_then(|gid| Self::from_octets(gid.octets())).ok_or_else(|| {
            InvalidValue(
                "write an MGID like an IPv6 address that starts with ff: ff12:401b:ffff::101"
                    .into(),
            )
        })
    }
}

impl fmt::Display for Mgid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

serde_as_text!(Mgid);
