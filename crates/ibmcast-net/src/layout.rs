//! What the daemon and the gate share; `bpf/gate.h` is its twin and says who writes what.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ibmcast_core::{Destination, IfIndex, Vouched};
use zerocopy::{FromBytes, IntoBytes};

pub(crate) const RULE_OPEN: u32 = 1;
pub(crate) const RULE_CLOSED: u32 = 2;
pub(crate) const MODE_OBSERVING: u32 = 1;
pub(crate) const MODE_ENFORCING: u32 = 2;
pub(crate) const SOCKET_REPLAY: u32 = 1;
pub(crate) const SOCKET_TEST: u32 = 2;
pub(crate) const SOCKET_TEST_SEEN: u32 = 3;
pub(crate) const NOTE_DIVERTED: u8 = 1;
pub(crate) const NOTE_FIRST: u8 = 2;
pub(crate) const NOTE_OBSERVED: u8 = 3;
pub(crate) const NOTE_REPORT: u8 = 4;
pub(crate) const NOTE_NUDGE: u8 = 5;
pub(crate) const NOTE_ETHERTYPE: [u8; 2] = [0x88, 0xb5];

macro_rules! shared {
    ($(struct $name:ident { $($field:ident: $type:ty),* $(,)? })*) => {$(
        #[repr(C)]
        #[derive(Debug, Clone, Copy, Default, FromBytes, IntoBytes)]
        pub(crate) struct $name { $(pub(crate) $field: $type),* }

        // SAFETY: `FromBytes` and `IntoBytes` prove that any bytes will do and that none is padding.
        #[allow(unsafe_code)]
        unsafe impl aya::Pod for $name {}
    )*};
}

shared! {
    struct FlowKey { ifindex: u32, address: [u8; 16], control: u32 }
    struct Flow { last_packet: u64, cgroup: u64, dropped: u64, diverted: u32, passing: u32 }
    struct Rule { closed_until: u64, state: u32, replayed: u32 }
    struct GroupKey { ifindex: u32, mgid: [u8; 16] }
    struct Daemon { tap: u32, reads: u32, drains: u32 }
    struct Watchdog { unread_since: u64, last_nudge: u64, flood_drops: u64, reads_seen: u32, padding: u32 }
    struct NoteHeader {
        ifindex: u32, uid: u32, sequence: u32, ethertype: [u8; 2], kind: u8, control: u8,
        mark: u32, priority: u32,
    }
}

impl FlowKey {
    pub(crate) fn new(index: IfIndex, destination: Destination) -> Self {
        let address = match destination.address {
            IpAddr::V4(address) => address.to_ipv6_compatible(),
            IpAddr::V6(address) => address,
        };
        Self { ifindex: index.0, address: address.octets(), control: destination.control.into() }
    }

    pub(crate) fn destination(self) -> Destination {
        let address = match self.address {
            [0, .., a, b, c, d] => Ipv4Addr::new(a, b, c, d).into(),
            octets => Ipv6Addr::from(octets).into(),
        };
        Destination { address, control: self.control != 0 }
    }
}

impl GroupKey {
    pub(crate) fn new(index: IfIndex, what: Vouched) -> Self {
        let mgid = match what {
            Vouched::Group(mgid) => mgid.octets(),
            Vouched::AnyBurst => [0; 16],
        };
        Self { ifindex: index.0, mgid }
    }
}
