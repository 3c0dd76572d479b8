//! Finding the IPoIB interfaces.

use std::time::Duration;

use ibmcast_core::{Egress, IfIndex, Link};
use ibmcast_proto::{Gid, Mgid};
use netlink_packet_route::link::{
    InfoData, InfoIpoib, InfoKind, LinkAttribute, LinkFlags, LinkInfo, LinkLayerType, LinkMessage,
};
use netlink_packet_route::neighbour_table::{NeighbourTableAttribute, NeighbourTableMessage};
use netlink_packet_route::{AddressFamily, RouteNetlinkMessage};

use crate::Netlink;
use crate::error::{Error, Step};
use crate::nftables::EgressChains;

impl Netlink {
    /// Every IPoIB interface of this network namespace. A bond's slaves are, and the bond is not.
    pub async fn ipoib_links(&self) -> Result<Vec<Link>, Error> {
        let infiniband = |message| match message {
            RouteNetlinkMessage::NewLink(link)
                if link.header.link_layer_type == LinkLayerType::Infiniband =>
            {
                Some(link)
            }
            _ => None,
        };
        let query = RouteNetlinkMessage::GetLink(LinkMessage::default());
        let messages = self.dump(query, infiniband).await.step("list the interfaces")?;
        let mut links: Vec<_> = messages.iter().filter_map(|it| link(it, &messages)).collect();
        let (shaped, chains) = (self.shaped().await.step("list the qdiscs")?, EgressChains::read());
        for link in &mut links {
            if chains.filter(&link.name) {
                link.egress = Egress::Filtered;
            } else if shaped.contains(&link.index) {
                link.egress = Egress::Shaped;
            }
        }
        Ok(links)
    }

    /// The kernel's `gc_interval` for IPv4 neighbours. Only the first namespace has it in `/proc`.
    pub async fn gc_interval(&self) -> Option<Duration> {
        let mut query = NeighbourTableMessage::default();
        query.header.family = AddressFamily::Inet;
        let table = |message| match message {
            RouteNetlinkMessage::NewNeighbourTable(table) => Some(table.attributes),
            _ => None,
        };
        let tables = self.dump(RouteNetlinkMessage::GetNeighbourTable(query), table).await.ok()?;
        tables.into_iter().flatten().find_map(|attribute| match attribute {
            NeighbourTableAttribute::GcInterval(time) => Some(Duration::from_millis(time)),
            _ => None,
        })
    }
}

fn name(message: &LinkMessage) -> Option<String> {
    message.attributes.iter().find_map(|attribute| match attribute {
        LinkAttribute::IfName(name) => Some(name.clone()),
        _ => None,
    })
}

/// Goes by the two addresses, since a child made by `ip link add` has little in sysfs.
fn link(message: &LinkMessage, all: &[LinkMessage]) -> Option<Link> {
    let (mut port, mut broadcast, mut bond, mut umcast) = (None, None, None, false);
    for attribute in &message.attributes {
        match attribute {
            LinkAttribute::Address(address) => port = Gid::from_link_address(address),
            LinkAttribute::Broadcast(address) => broadcast = Mgid::from_link_address(address),
            LinkAttribute::Controller(index) => {
                bond = all.iter().find(|other| other.header.index == *index).and_then(name);
            }
            LinkAttribute::LinkInfo(details) => {
                for detail in details {
                    match detail {
                        LinkInfo::Kind(kind) if *kind != InfoKind::Ipoib => return None,
                        LinkInfo::Data(InfoData::Ipoib(data)) => {
                            umcast = data.contains(&InfoIpoib::UmCast(true));
                        }
                        _ => {}
                    }
                }
            }
            _ => {}
        }
    }
    Some(Link {
        index: IfIndex(message.header.index),
        name: name(message)?,
        bond,
        port: port?,
        broadcast: broadcast?,
        up: message.header.flags.contains(LinkFlags::Up),
        carrier: message.header.flags.contains(LinkFlags::LowerUp),
        umcast,
        egress: Egress::Plain,
    })
}
