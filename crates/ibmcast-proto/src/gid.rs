//! A port's global identifier.

use std::{fmt, net::Ipv6Addr, str::FromStr};

use crate::text::{InvalidValue, parse_number, serde_as_text};

/// A reserved byte and the multicast queue pair number, which precede the MGID in a link address.
pub(crate) const MULTICAST_QPN: [u8; 4] = [0x00, 0xff, 0xff, 0xff];

/// The order of `Ipv6Addr`, which compares segment by segment, in one comparison; and a hash in one step.
macro_rules! ordered_by_bits {
    ($name:ty) => {
        impl Ord for $name {
            #[inline]
            fn cmp(&self, other: &Self) -> std::cmp::Ordering {
                self.0.to_bits().cmp(&other.0.to_bits())
            }
        }

        impl std::hash::Hash for $name {
            #[inline]
            fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
                state.write_u128(u128::from_ne_bytes(self.0.octets()));
            }
        }

        impl PartialOrd for $name {
            #[inline]
            fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
                Some(self.cmp(other))
            }
        }
    };
}
pub(crate) use ordered_by_bits;

/// A port's global identifier: subnet prefix and GUID.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Gid(Ipv6Addr);

ordered_by_bits!(Gid);

impl Gid {
    /// The GID with these bytes, in network order.
    pub const fn from_octets(octets: [u8; 16]) -> Self {
        Self(Ipv6Addr::from_octets(octets))
    }

    /// The bytes in network order.
    pub const fn octets(self) -> [u8; 16] {
        self.0.octets()
    }

    /// The port's own half, which stays when an SM sets the subnet prefix.
    pub const fn guid(self) -> u64 {
        self.0.to_bits() as u64
    }

    /// Another port of the same subnet.
    pub const fn with_guid(self, guid: Guid) -> Self {
        Self(Ipv6Addr::from_bits(self.0.to_bits() >> 64 << 64 | guid.0 as u128))
    }

    /// The GID within a 20-byte IPoIB link address.
    pub fn from_link_address(address: &[u8]) -> Option<Self> {
        let octets = address.get(MULTICAST_QPN.len()..)?;
        octets.try_into().ok().map(Self::from_octets)
    }
}

impl FromStr for Gid {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let invalid = |_| InvalidValue("write a GID like an IPv6 address: fe80::10:5".into());
        text.trim().parse().map(Self).map_err(invalid)
    }
}

impl fmt::Display for Gid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The half of a [`Gid`] that is the port's own.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Guid(pub u64);

impl FromStr for Guid {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        parse_number(text, 0..=u64::MAX).map(Self)
    }
}

impl fmt::Display for Guid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#018x}", self.0)
    }
}

serde_as_text!(Gid, Guid);
