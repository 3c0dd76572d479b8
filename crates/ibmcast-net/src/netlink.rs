//! Requests to the kernel through rtnetlink.

use std::io;

use futures_util::StreamExt;
use ibmcast_core::IfIndex;
use netlink_packet_route::RouteNetlinkMessage;
use netlink_packet_route::link::{
    AfSpecInet6, AfSpecUnspec, In6AddrGenMode, LinkAttribute, LinkFlags, LinkMessage,
};
use netlink_packet_route::tc::{TcAttribute, TcHandle, TcMessage};
use netlink_proto::packet_core::{
    NLM_F_ACK, NLM_F_CREATE, NLM_F_DUMP, NLM_F_DUMP_INTR, NLM_F_REPLACE, NLM_F_REQUEST,
    NetlinkMessage, NetlinkPayload,
};
use netlink_proto::sys::SocketAddr;
use netlink_proto::{ConnectionHandle, NetlinkProtoError};

use crate::error::{Error, Step};

/// Where containers come and go all the time, no dump may ever be free of changes.
const DUMP_TRIES: usize = 3;

/// A connection to rtnetlink.
#[derive(Debug, Clone)]
pub struct Netlink {
    handle: ConnectionHandle<RouteNetlinkMessage>,
}

type Reply = Result<NetlinkMessage<RouteNetlinkMessage>, NetlinkProtoError>;

/// All that the kernel said to one request.
#[derive(Debug, Default)]
struct Answer {
    messages: Vec<RouteNetlinkMessage>,
    /// The list changed while it was read, and may lack an entry.
    interrupted: bool,
}

impl Answer {
    fn gather(replies: Vec<Reply>) -> io::Result<Self> {
        let mut answer = Self::default();
        for reply in replies {
            let (header, payload) = match reply {
                // Some other device's odd attribute must not hide our interfaces.
                Err(NetlinkProtoError::MalformedMessage { header, .. })
                    if i32::from(header.message_type) >= libc::NLMSG_MIN_TYPE =>
                {
                    (header, NetlinkPayload::Noop)
                }
                reply => reply.map_err(io::Error::other)?.into_parts(),
            };
            answer.interrupted |= header.flags & NLM_F_DUMP_INTR != 0;
            match payload {
                NetlinkPayload::InnerMessage(message) => answer.messages.push(message),
                NetlinkPayload::Error(error) if !error.is_ack() => return Err(error.to_io()),
                NetlinkPayload::Done(done) if let Some(code @ ..0) = done.code => {
                    return Err(io::Error::from_raw_os_error(code.saturating_neg()));
                }
                _ => {}
            }
        }
        Ok(answer)
    }
}

fn link_message(index: IfIndex, attribute: Option<LinkAttribute>) -> LinkMessage {
    let mut message = LinkMessage::default();
    message.header.index = index.0;
    message.attributes.extend(attribute);
    message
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
        let (connection, handle, _) =
            netlink_proto::new_connection(libc::NETLINK_ROUTE).step("open rtnetlink")?;
        tokio::spawn(connection);
        Ok(Self { handle })
    }

    async fn ask(&self, message: RouteNetlinkMessage, flags: u16) -> io::Result<Answer> {
        let mut request = NetlinkMessage::from(message);
        request.header.flags = NLM_F_REQUEST | flags;
        let replies = self.handle.request(request, SocketAddr::new(0, 0));
        Answer::gather(replies.map_err(io::Error::other)?.collect().await)
    }

    pub(crate) async fn change(&self, message: RouteNetlinkMessage, flags: u16) -> io::Result<()> {
        self.ask(message, NLM_F_ACK | flags).await.map(drop)
    }

    /// Everything that matches the query, and that `pick` takes.
    pub(crate) async fn dump<T>(
        &self,
        query: RouteNetlinkMessage,
        pick: fn(RouteNetlinkMessage) -> Option<T>,
    ) -> io::Result<Vec<T>> {
        let mut answer = Answer::default();
        for _ in 0..DUMP_TRIES {
            answer = self.ask(query.clone(), NLM_F_DUMP).await?;
            if !answer.interrupted {
                break;
            }
        }
        Ok(answer.messages.into_iter().filter_map(pick).collect())
    }

    async fn link(&self, query: LinkMessage) -> io::Result<LinkMessage> {
        match self.ask(RouteNetlinkMessage::GetLink(query), 0).await?.messages.pop() {
            Some(RouteNetlinkMessage::NewLink(link)) => Ok(link),
            _ => Err(io::ErrorKind::NotFound.into()),
        }
    }

    pub(crate) async fn index_of(&self, name: &str) -> io::Result<IfIndex> {
        let query = link_message(IfIndex(0), Some(LinkAttribute::IfName(name.to_owned())));
        Ok(IfIndex(self.link(query).await?.header.index))
    }

    /// The interface's count of packets sent, if it has carrier.
    pub(crate) async fn packets_sent(&self, index: IfIndex) -> io::Result<Option<u64>> {
        let link = self.link(link_message(index, None)).await?;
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
        let link = self.link(link_message(index, None)).await?;
        if link.header.flags.contains(LinkFlags::Up) {
            return Ok(());
        }
        let no_address = AfSpecUnspec::Inet6(vec![AfSpecInet6::AddrGenMode(In6AddrGenMode::None)]);
        let no_address = link_message(index, Some(LinkAttribute::AfSpecUnspec(vec![no_address])));
        // This fails only where IPv6 is off, and then there is no address to prevent.
        let _ = self.change(RouteNetlinkMessage::SetLink(no_address), 0).await;
        let mut qdisc = tc_message(index, TcHandle::ROOT);
        qdisc.attributes.push(TcAttribute::Kind("noqueue".into()));
        self.change(RouteNetlinkMessage::NewQdisc(qdisc), NLM_F_CREATE | NLM_F_REPLACE).await?;
        let mut up = link_message(index, Some(LinkAttribute::TxQueueLen(queue_length)));
        up.header.flags = LinkFlags::Up | LinkFlags::NoArp;
        up.header.change_mask = up.header.flags | LinkFlags::Multicast;
        self.change(RouteNetlinkMessage::SetLink(up), 0).await
    }
}

#[cfg(test)]
mod tests {
    use netlink_proto::packet_core::{DecodeError, ErrorMessage, NetlinkHeader};

    use super::*;

    fn reply(
        flags: u16,
        payload: NetlinkPayload<RouteNetlinkMessage>,
    ) -> NetlinkMessage<RouteNetlinkMessage> {
        NetlinkMessage::new(NetlinkHeader::new(flags, 1, 0), payload)
    }

    fn link(flags: u16) -> NetlinkMessage<RouteNetlinkMessage> {
        reply(flags, RouteNetlinkMessage::NewLink(LinkMessage::default()).into())
    }

    fn malformed(kind: u16) -> NetlinkProtoError {
        NetlinkProtoError::MalformedMessage {
            header: NetlinkHeader::from_wire(32, kind, 0, 1, 0),
            source: SocketAddr::new(0, 0),
            error: DecodeError::invalid_mac_address(20),
        }
    }

    #[test]
    fn an_unreadable_device_hides_no_other() {
        let answer = Answer::gather(vec![Err(malformed(libc::RTM_NEWLINK)), Ok(link(0))]).unwrap();
        assert_eq!((answer.messages.len(), answer.interrupted), (1, false));
    }

    #[test]
    fn an_interrupted_dump_is_read_to_its_end() {
        let answer = Answer::gather(vec![Ok(link(NLM_F_DUMP_INTR)), Ok(link(0))]).unwrap();
        assert_eq!((answer.messages.len(), answer.interrupted), (2, true));
    }

    #[test]
    fn a_refusal_is_an_error_even_if_it_is_unreadable() {
        let refusal = NetlinkPayload::Error(ErrorMessage::new(-libc::EPERM, vec![], vec![]));
        let error = Answer::gather(vec![Ok(reply(0, refusal))]).unwrap_err();
        assert_eq!(error.raw_os_error(), Some(libc::EPERM));
        assert!(Answer::gather(vec![Err(malformed(libc::NLMSG_ERROR as u16))]).is_err());
    }
}
