//! Reading an MGID backwards: the address, scope and partition that it came from.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use crate::{Mgid, PKey};

impl Mgid {
    /// The scope of nearly every InfiniBand group.
    pub const LINK_LOCAL: u8 = 2;

    /// The link-local IPoIB broadcast group of a partition.
    pub fn broadcast_of(pkey: PKey) -> Self {
        const DEFAULT: Mgid = {
            let address = Ipv6Addr::new(0xff12, 0x401b, 0xffff, 0, 0, 0, 0xffff, 0xffff);
            Mgid::from_octets(address.octets()).expect("it starts with ff")
        };
        DEFAULT.with_pkey(pkey.full())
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
        match Ipv6Addr::from_octets(self.octets()).segments() {
            _ if self.is_broadcast() => Some(Ipv4Addr::BROADCAST.into()),
            [_, 0x601b, _, a, b, c, d, e] => {
                Some(Ipv6Addr::new(0xff02, 0, 0, a, b, c, d, e).into())
            }
            _ => self.ipv4_address().map(IpAddr::V4),
        }
    }
}
