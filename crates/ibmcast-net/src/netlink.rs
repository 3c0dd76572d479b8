//! Requests to the kernel through rtnetlink.

use std::io;

use futures_util::{StreamExt, TryStreamExt};
use ibmcast_core::IfIndex;
use rtnetlink::packet_core::{
    NLM_F_ACK, NLM_F_CREATE, NLM_F_REPLACE, NLM_F_REQUEST, NetlinkMessage, NetlinkPayload,
};
use rtnetlink::packet_route::RouteNetlinkMessage;
use rtnetlink::packet_route::link::{
    AfSpecInet6, AfSpecUnspec, In6AddrGenMode, LinkAttribute, LinkFlags, LinkMessage,
};
use rtnetlink::packet_route::tc::{TcAttribute, TcHandle, TcMessage};
use rtnetlink::{Handle, LinkUnspec};

use crate::error::{Error, Step};

/// A connection to rtnetlink.
#[derive(Debug, Clone)]
pub struct Netlink {
    pub(crate) handle: Handle,
}

pub(crate) fn to_io(error: rtnetlink::Error) -> io::Error {
    match error {
        rtnetlink::Error::NetlinkError(message) => message.to_io(),
        other => io::Error::other(other.to_string()),
    }
}

pub(crate) fn tc_message(index: IfIndex, parent: TcHandle) -> TcMessage {
    let mut message = TcMessage::with_index(index.0.cast_signed());
    message.header.parent = parent;
    message
}

pub(crate) fn tc_kind(message: &TcMessage) -> Option<&str> {
    message.attributes.iter().find_map(|attribute| match attribute {
        TcAttribute::Kind(kind) => Some(kind.as_str()),
        _ => None,
    })
}

impl Netlink {
    /// Connects, with a task on the present tokio runtime.
    pub fn connect() -> Result<Self, Error> {
        let (connection, handle, _) = rtnetlink::new_connection().step("open rtnetlink")?;
        tokio::spawn(connection);
        Ok(Self { handle })
    }

    /// Sends a request that rtnetlink has no builder for.
    pub(crate) async fn change(&self, message: RouteNetlinkMessage, flags: u16) -> io::Result<()> {
        let mut request = NetlinkMessage::from(message);
        request.header.flags = NLM_F_REQUEST | NLM_F_ACK | flags;
        let mut answers = self.handle.clone().request(request).map_err(to_io)?;
        while let Some(answer) = answers.next().await {
            if let NetlinkPayload::Error(error) = answer.payload
                && error.code.is_some()
            {
                return Err(error.to_io());
            }
        }
        Ok(())
    }

    async fn link(&self, request: rtnetlink::LinkGetRequest) -> io::Result<LinkMessage> {
        let link = request.execute().try_next().await.map_err(to_io)?;
        link.ok_or_else(|| io::ErrorKind::NotFound.into())
    }

    pub(crate) async fn index_of(&self, name: &str) -> io::Result<IfIndex> {
        let link = self.link(self.handle.link().get().match_name(name.to_owned())).await?;
        Ok(IfIndex(link.header.index))
    }

    /// The interface's count of packets sent, if it has carrier.
    pub(crate) async fn packets_sent(&self, index: IfIndex) -> io::Result<Option<u64>> {
        let link = self.link(self.handle.link().get().match_index(index.0)).await?;
        let sent = link.attributes.iter().find_map(|attribute| match attribute {
            LinkAttribute::Stats64(counts) => Some(counts.tx_packets),
            _ => None,
        });
        Ok(sent.filter(|_| link.header.flags.contains(LinkFlags::LowerUp)))
    }

    /// Brings a device up with no address and no qdisc, which could reorder its packets.
    pub(crate) async fn bring_up_quietly(
        &self,
        index: IfIndex,
        queue_length: u32,
    ) -> io::Result<()> {
        let link = self.link(self.handle.link().get().match_index(index.0)).await?;
        if link.header.flags.contains(LinkFlags::Up) {
            return Ok(());
        }
        let set =
            |message| async { self.handle.link().set(message).execute().await.map_err(to_io) };
        let device = || LinkUnspec::new_with_index(index.0);
        let no_address = AfSpecUnspec::Inet6(vec![AfSpecInet6::AddrGenMode(In6AddrGenMode::None)]);
        // This fails only where IPv6 is off, and then there is no address to prevent.
        let _ = set(device()
            .append_extra_attribute(LinkAttribute::AfSpecUnspec(vec![no_address]))
            .build())
        .await;
        let mut qdisc = tc_message(index, TcHandle::ROOT);
        qdisc.attributes.push(TcAttribute::Kind("noqueue".into()));
        self.change(RouteNetlinkMessage::NewQueueDiscipline(qdisc), NLM_F_CREATE | NLM_F_REPLACE)
            .await?;
        set(device().txqueuelen(queue_length).arp(false).multicast(false).up().build()).await
    }
}
