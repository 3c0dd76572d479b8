//! What the daemon and the gate share, generated from `bpf/gate.h`, which says who writes what.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ibmcast_core::limits::{self, TRACKED_FLOWS};
use ibmcast_core::{Destination, IfIndex, Uid};

#[allow(non_camel_case_types, unreachable_pub)]
mod generated {
    include!(concat!(env!("OUT_DIR"), "/gate.rs"));
}
pub(crate) use generated::*;

const _: () = assert!(KERNEL_UID == Uid::KERNEL.0 && WEIGHT_BYTES as usize == limits::WEIGHT_BYTES);
const _: () = assert!(MAX_FLOWS as usize >= TRACKED_FLOWS + ROOM as usize);

macro_rules! plain {
    ($($name:ty),*) => {$(
        // SAFETY: `FromBytes` and `IntoBytes` prove that any bytes will do and that none is padding.
        #[allow(unsafe_code)]
        unsafe impl aya::Pod for $name {}
    )*};
}

plain!(flow_key, flow, rule, group_key, bypass, interface, daemon, totals);

impl flow_key {
    pub(crate) fn new(index: IfIndex, destination: Destination) -> Self {
        let address = match destination.address {
            IpAddr::V4(address) => address.to_ipv6_compatible(),
            IpAddr::V6(address) => address,
        };
        let address = zerocopy::transmute!(address.octets());
        Self { ifindex: index.0, address, control: destination.control.into() }
    }

    pub(crate) fn destination(self) -> Destination {
        let octets: [u8; 16] = zerocopy::transmute!(self.address);
        let address = match octets {
            [0, .., a, b, c, d] => Ipv4Addr::new(a, b, c, d).into(),
            octets => Ipv6Addr::from(octets).into(),
        };
        Destination { address, control: self.control != 0 }
    }
}
