//! A group as people write it.

use std::{fmt, net::IpAddr, str::FromStr};

use ibmcast_proto::Mgid;
use serde::{Deserialize, Serialize};

pub(crate) const NOT_MULTICAST: &str =
    "that is no multicast group; those are in 224.0.0.0/4 and ff00::/8";
/// Marks text as an MGID whatever its shape, as in partitions.conf.
const MGID_MARK: &str = "mgid=";

/// A group, by its IP address or its MGID.
///
/// An MGID is written like an IPv6 address. The second 16 bits tell them apart: an MGID has its
/// signature there, while an IPv6 group has zero unless it is built on a unicast prefix (ff3x,
/// ff7x). `mgid=` in front makes anything an MGID.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum GroupName {
    /// An IP multicast group.
    Address(IpAddr),
    /// An InfiniBand group, IPoIB's or not.
    Mgid(Mgid),
}

impl GroupName {
    /// The MGID on an interface with this broadcast group.
    ///
    /// An IPoIB MGID gets the interface's P_Key if its own field is zero, and always the
    /// full-member bit, without which OpenSM finds no broadcast group for it.
    pub fn mgid(self, broadcast: Mgid) -> Mgid {
        match self {
            Self::Address(address) => Mgid::for_address(address, broadcast),
            Self::Mgid(mgid) if !mgid.is_ipoib() => mgid,
            Self::Mgid(mgid) if mgid.pkey().base().0 == 0 => {
                mgid.with_pkey(broadcast.pkey().full())
            }
            Self::Mgid(mgid) => mgid.with_pkey(mgid.pkey().full()),
        }
    }

    /// The IP destination that reaches this group. An MGID keeps too little of an IPv6 one to tell.
    pub fn address(self) -> Option<IpAddr> {
        match self {
            Self::Address(address) => Some(address),
            Self::Mgid(mgid) => mgid.ipv4_address().map(IpAddr::V4),
        }
    }

    /// Whether IPoIB can use this group, which must then have the broadcast group's attributes.
    pub fn is_ipoib(self) -> bool {
        match self {
            Self::Address(_) => true,
            Self::Mgid(mgid) => mgid.is_ipoib(),
        }
    }
}

fn has_mgid_shape(mgid: Mgid) -> bool {
    /// The P flag of RFC 3306, which puts a prefix length where an MGID has its signature.
    const PREFIX_BASED: u8 = 0x20;
    let [_, flags_and_scope, high, low, ..] = mgid.octets();
    mgid.is_ipoib() || ([high, low] != [0, 0] && flags_and_scope & PREFIX_BASED == 0)
}

impl FromStr for GroupName {
    /// What to write instead. It does not repeat the text.
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim().to_ascii_lowercase();
        let mgid = match text.strip_prefix(MGID_MARK) {
            Some(marked) => Some(marked.parse::<Mgid>().map_err(|advice| advice.to_string())?),
            None => text.parse().ok().filter(|&mgid| has_mgid_shape(mgid)),
        };
        match (mgid, text.parse::<IpAddr>()) {
            (Some(mgid), _) if mgid.is_broadcast() => Err(
                "the kernel holds the broadcast group; to create a missing one, write create_broadcast_group = 1".into(),
            ),
            (Some(mgid), _) => Ok(Self::Mgid(mgid)),
            (None, Ok(address)) if address.is_multicast() => Ok(Self::Address(address)),
            (None, Ok(_)) => Err(NOT_MULTICAST.into()),
            (None, Err(_)) => Err(
                "write one multicast address or MGID, such as \"239.1.2.3\" or \"ff12:401b::101\"".into(),
            ),
        }
    }
}

impl fmt::Display for GroupName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Address(address) => address.fmt(f),
            Self::Mgid(mgid) if has_mgid_shape(mgid) => mgid.fmt(f),
            Self::Mgid(mgid) => write!(f, "{MGID_MARK}{mgid}"),
        }
    }
}

impl TryFrom<String> for GroupName {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<GroupName> for String {
    fn from(group: GroupName) -> Self {
        group.to_string()
    }
}
