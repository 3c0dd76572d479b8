//! The one node that is simulated, as the core is told of it.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ibmcast_core::settings::{Settings, SourceFile};
use ibmcast_core::{Destination, Event, IfIndex, Link, PortState};
use ibmcast_proto::{Gid, GroupAttributes, Lid, Mgid, PKey};

/// Its first interface, `ib0`.
pub const INDEX: IfIndex = IfIndex(1);
/// A child with the same P_Key.
pub const TWIN: IfIndex = IfIndex(2);
/// A child in another partition.
pub const CHILD: IfIndex = IfIndex(3);

/// Groups from this number on are ff05::1:0 and up.
pub const IPV6: u32 = 0x1_0000;
/// Groups from this number on are ff08::1:0 and up, which have the MGIDs of those.
pub const ALIAS: u32 = 0x2_0000;
/// Groups from this number on are solicited-node groups, and are sent solicitations.
pub const SOLICITED: u32 = 0x3_0000;

/// Its port.
pub fn port() -> Gid {
    Gid::from_octets(Ipv6Addr::new(0xfe80, 0, 0, 0, 0, 0, 0, 1).octets())
}

/// The broadcast group of an interface.
pub fn broadcast(index: IfIndex) -> Mgid {
    Mgid::broadcast_of(PKey(if index == CHILD { 0x8001 } else { 0xffff }))
}

/// The address of group number `group`: 239.1.0.0 and up, as far as [`IPV6`].
pub fn address(group: u32) -> IpAddr {
    let low = group as u16;
    match group {
        ..IPV6 => Ipv4Addr::from_bits(Ipv4Addr::new(239, 1, 0, 0).to_bits() + group).into(),
        IPV6..ALIAS => Ipv6Addr::new(0xff05, 0, 0, 0, 0, 0, 1, low).into(),
        ALIAS..SOLICITED => Ipv6Addr::new(0xff08, 0, 0, 0, 0, 0, 1, low).into(),
        SOLICITED.. => Ipv6Addr::new(0xff02, 0, 0, 0, 0, 1, 0xff00, low).into(),
    }
}

/// What is sent to group number `group`.
pub fn destination(group: u32) -> Destination {
    Destination { address: address(group), control: group >= SOLICITED }
}

/// The MGID of group number `group` on the first interface.
pub fn mgid(group: u32) -> Mgid {
    mgid_on(INDEX, group)
}

pub(crate) fn mgid_on(index: IfIndex, group: u32) -> Mgid {
    Mgid::for_address(address(group), broadcast(index))
}

/// The settings of a file with this text, which must be valid.
pub fn parse(text: &str) -> Settings {
    let file = SourceFile { name: "ibmcast.toml".into(), text: text.into() };
    Settings::parse(&[file], &[]).unwrap_or_else(|error| panic!("{error}"))
}

/// The port's state, perhaps after a `reset`.
pub fn port_event(active: bool, reset: bool) -> Event {
    let state = PortState {
        name: "hca/1".into(),
        active,
        lid: Lid(3),
        sm_lid: Lid(1),
        rate: None,
        mtu: GroupAttributes::IPOIB_DEFAULT.mtu,
        pkeys: [INDEX, CHILD].map(|index| broadcast(index).pkey()).into(),
    };
    Event::Port { port: port(), state, reset }
}

/// An interface that is up and has carrier.
pub fn link(index: IfIndex) -> Link {
    let name = match index {
        TWIN => "ib0.twin",
        CHILD => "ib0.8001",
        _ => "ib0",
    };
    let (name, port, broadcast) = (name.into(), port(), broadcast(index));
    Link {
        index,
        name,
        bond: None,
        port,
        broadcast,
        up: true,
        carrier: true,
        umcast: false,
        egress: Default::default(),
    }
}
