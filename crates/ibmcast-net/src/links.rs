//! Finding the IPoIB interfaces.

use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt};
use ibmcast_core::{Egress, IfIndex, Link};
use ibmcast_proto::{Gid, Mgid};
use rtnetlink::packet_core::{NLM_F_DUMP, NLM_F_REQUEST, NetlinkMessage, NetlinkPayload};
use rtnetlink::packet_route::link::{
    InfoData, InfoIpoib, InfoKind, LinkAttribute, LinkFlags, LinkInfo, LinkLayerType, LinkMessage,
};
use rtnetlink::packet_route::neighbour_table::{NeighbourTableAttribute, NeighbourTableMessage};
use rtnetlink::packet_route::{AddressFamily, RouteNetlinkMessage};

use crate::Netlink;
use crate::error::{Error, Step};
use crate::netlink::to_io;
use crate::nftables::EgressChains;

impl Netlink {
    /// Every IPoIB interface of this network namespace. A bond's slaves are, and the bond is not.
    pub async fn ipoib_links(&self) -> Result<Vec<Link>, Error> {
        let dump = self.handle.link().get().execute();
        let dump = dump.try_filter(|link| {
            std::future::ready(link.header.link_layer_type == LinkLayerType::Infiniband)
        });
        let messages: Vec<LinkMessage> =
            dump.try_collect().await.map_err(to_io).step("list the interfaces")?;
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
        let mut request = NetlinkMessage::from(RouteNetlinkMessage::GetNeighbourTable(query));
        request.header.flags = NLM_F_REQUEST | NLM_F_DUMP;
        let answers: Vec<_> = self.handle.clone().request(request).ok()?.collect().await;
        let tables = answers.into_iter().filter_map(|answer| match answer.payload {
            NetlinkPayload::InnerMessage(RouteNetlinkMessage::NewNeighbourTable(table)) => {
                Some(table)
            }
            _ => None,
        });
        tables.flat_map(|table| table.attributes).find_map(|attribute| match attribute {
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
                            umcast = data.iter().any(|item| matches!(item, InfoIpoib::UmCast(1..)));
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
