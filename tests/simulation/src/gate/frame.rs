//! Packets as the gate sees them.

use std::net::IpAddr;

use ibmcast_core::Destination;
use ibmcast_proto::Mgid;

const UDP: u8 = 17;
const IGMP: u8 = 2;
const ICMPV6: u8 = 58;
const NEIGHBOUR_SOLICITATION: u8 = 135;

/// An IP packet of `size` bytes that ends with its `number`. A control packet is an IGMP report or
/// a neighbour solicitation.
pub fn packet(destination: Destination, size: usize, number: usize) -> Vec<u8> {
    let mut packet = vec![0; size];
    match destination.address {
        IpAddr::V4(address) => {
            (packet[0], packet[9]) = (0x45, if destination.control { IGMP } else { UDP });
            packet[16..20].copy_from_slice(&address.octets());
        }
        IpAddr::V6(address) => {
            (packet[0], packet[6]) = (0x60, if destination.control { ICMPV6 } else { UDP });
            packet[24..40].copy_from_slice(&address.octets());
            packet[40] = NEIGHBOUR_SOLICITATION;
        }
    }
    *packet.last_chunk_mut().expect("room for a number") = number.to_ne_bytes();
    packet
}

pub(crate) fn number_of(packet: &[u8]) -> usize {
    usize::from_ne_bytes(*packet.last_chunk().expect("a packet ends with its number"))
}

/// The packet behind IPoIB's link header.
pub fn framed(mgid: Mgid, packet: &[u8]) -> Vec<u8> {
    let ethertype = if packet[0] >> 4 == 6 { [0x86, 0xdd, 0, 0] } else { [8, 0, 0, 0] };
    [&mgid.link_address()[..], &ethertype, packet].concat()
}
