//! The one node that is simulated, as the core is told of it.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ibmcast_core::settings::{Settings, SourceFile};
use ibmcast_core::{Event, IfIndex, Link, PortState};
use ibmcast_proto::{Gid, GroupAttributes, Lid, Mgid, PKey};

/// Its interface.
pub const INDEX: IfIndex = IfIndex(1);

/// Its port.
pub fn port() -> Gid {
    Gid::from_octets(Ipv6Addr::new(0xfe80, 0, 0, 0, 0, 0, 0, 1).octets())
}

/// Its broadcast group.
pub fn broadcast() -> Mgid {
    Mgid::broadcast_of(PKey(0xffff))
}

/// The address of group number `group`: 239.1.0.0 and up.
pub fn address(group: u32) -> IpAddr {
    Ipv4Addr::from_bits(Ipv4Addr::new(239, 1, 0, 0).to_bits() + group).into()
}

/// The MGID of group number `group`.
pub fn mgid(group: u32) -> Mgid {
    Mgid::for_address(address(group), broadcast())
}

/// The settings of a file with this text, which must be valid.
pub fn parse(text: &str) -> Settings {
    let file = SourceFile { name: "ibmcast.toml".into(), text: text.into() };
    Settings::parse(&[file], &[]).unwrap_or_else(|error| panic!("{error}"))
}

/// The port is active, perhaps after a `reset`.
pub fn port_event(reset: bool) -> Event {
    let state = PortState {
        name: "hca/1".into(),
        active: true,
        lid: Lid(3),
        sm_lid: Lid(1),
        rate: None,
        mtu: GroupAttributes::IPOIB_DEFAULT.mtu,
        pkeys: vec![PKey(0xffff)],
    };
    Event::Port { port: port(), state, reset }
}

/// The interface is in this state.
pub fn link_event(up: bool, carrier: bool) -> Event {
    let (name, port, broadcast) = ("ib0".into(), port(), broadcast());
    Event::Link(Link {
        index: INDEX,
        name,
        bond: None,
        port,
        broadcast,
        up,
        carrier,
        umcast: false,
    })
}
