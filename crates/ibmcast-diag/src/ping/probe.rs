//! The datagram that `ping` sends.

use std::net::{IpAddr, Ipv6Addr};
use std::time::Duration;

use zerocopy::network_endian::U32;
use zerocopy::{FromBytes, Immutable, IntoBytes};

const MAGIC: [u8; 7] = *b"ibmcst1";

/// The least that a probe can be.
pub const HEADER_LEN: usize = size_of::<Header>();

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Greeting,
    Unicast,
    Multicast,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Probe {
    pub(super) kind: Kind,
    /// The IP header cannot tell: to a link-local group IPv6 sends from its link-local address.
    pub(super) from: IpAddr,
    pub(super) group: IpAddr,
    pub(super) sequence: u32,
    pub(super) count: u32,
    pub(super) interval: Duration,
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Header {
    magic: [u8; 7],
    kind: u8,
    from: [u8; 16],
    group: [u8; 16],
    sequence: U32,
    count: U32,
    interval_us: U32,
}

fn octets(address: IpAddr) -> [u8; 16] {
    match address {
        IpAddr::V4(v4) => v4.to_ipv6_mapped().octets(),
        IpAddr::V6(v6) => v6.octets(),
    }
}

impl Probe {
    pub(super) fn encode(self, size: usize) -> Vec<u8> {
        let header = Header {
            magic: MAGIC,
            kind: self.kind as u8,
            from: octets(self.from),
            group: octets(self.group),
            sequence: self.sequence.into(),
            count: self.count.into(),
            interval_us: u32::try_from(self.interval.as_micros()).unwrap_or(u32::MAX).into(),
        };
        let mut datagram = header.as_bytes().to_vec();
        datagram.resize(size.max(HEADER_LEN), 0);
        datagram
    }

    pub(super) fn decode(datagram: &[u8]) -> Option<Self> {
        let (header, _) = Header::read_from_prefix(datagram).ok()?;
        let probe = Self {
            kind: *[Kind::Greeting, Kind::Unicast, Kind::Multicast]
                .get(usize::from(header.kind))?,
            from: Ipv6Addr::from(header.from).to_canonical(),
            group: Ipv6Addr::from(header.group).to_canonical(),
            sequence: header.sequence.get(),
            count: header.count.get(),
            interval: Duration::from_micros(header.interval_us.get().into()),
        };
        (header.magic == MAGIC && probe.sequence < probe.count && !probe.interval.is_zero())
            .then_some(probe)
    }
}
