//! Which interfaces have an nftables egress chain. Such a chain sees a replay as the daemon's packet,
//! and may drop what it allowed the sender.

use std::io;
use std::os::fd::{AsRawFd, RawFd};

use netlink_proto::packet_core::{
    Emitable, NLM_F_DUMP, NLM_F_REQUEST, NetlinkBuffer, NetlinkHeader, NlasIterator,
};
use netlink_proto::sys::Socket;

const NFTABLES: u16 = (libc::NFNL_SUBSYS_NFTABLES as u16) << 8;
const NEW_CHAIN: u16 = NFTABLES | libc::NFT_MSG_NEWCHAIN as u16;
const GET_CHAIN: u16 = NFTABLES | libc::NFT_MSG_GETCHAIN as u16;
const NETDEV: u8 = libc::NFPROTO_NETDEV as u8;
const CHAIN_HOOK: u16 = 4;
const HOOK_NUMBER: u16 = 1;
const HOOK_DEVICE: u16 = 3;
const HOOK_DEVICES: u16 = 4;
const DEVICE_NAME: u16 = 1;
const DEVICE_PREFIX: u16 = 2;
const EGRESS: [u8; 4] = 1_u32.to_be_bytes();

/// The devices that egress chains name, each in whole or by a prefix.
#[derive(Debug, Default)]
pub(crate) struct EgressChains(Vec<(u16, Vec<u8>)>);

impl EgressChains {
    /// A kernel that does not answer has no nftables.
    pub(crate) fn read() -> Self {
        let mut chains = Self::default();
        let _ = chains.dump();
        chains
    }

    fn dump(&mut self) -> io::Result<()> {
        let socket = Socket::new(libc::NETLINK_NETFILTER)?;
        socket.set_nonblocking(true)?;
        let mut request = Vec::new();
        let header = NetlinkHeader::from_wire(20, GET_CHAIN, NLM_F_REQUEST | NLM_F_DUMP, 0, 0);
        header.emit(&mut request).map_err(io::Error::other)?;
        request.extend([NETDEV, 0, 0, 0]);
        socket.send(&request, 0)?;
        // The kernel writes each part of a dump as the last is read, so this ends with `WouldBlock`.
        loop {
            let (datagram, _) = socket.recv_from_full()?;
            let chains = netdev_messages(&datagram).filter(|(kind, _)| *kind == NEW_CHAIN);
            chains.for_each(|(_, chain)| self.note(chain));
        }
    }

    fn note(&mut self, chain: &[u8]) {
        for (_, hook) in attributes(chain).filter(|(kind, _)| *kind == CHAIN_HOOK) {
            if attributes(hook).any(|it| it == (HOOK_NUMBER, &EGRESS[..])) {
                let devices = attributes(hook).flat_map(|(kind, value)| match kind {
                    HOOK_DEVICE => vec![(DEVICE_NAME, value)],
                    HOOK_DEVICES => attributes(value).collect(),
                    _ => Vec::new(),
                });
                let text = |name: &[u8]| name.iter().copied().take_while(|it| *it != 0).collect();
                self.0.extend(devices.map(|(kind, name)| (kind, text(name))));
            }
        }
    }

    pub(crate) fn filter(&self, interface: &str) -> bool {
        self.0.iter().any(|(kind, name)| match *kind {
            DEVICE_PREFIX => interface.as_bytes().starts_with(name),
            _ => interface.as_bytes() == name,
        })
    }
}

/// The type and the attributes of each message about the netdev family.
fn netdev_messages(mut rest: &[u8]) -> impl Iterator<Item = (u16, &[u8])> {
    let messages = std::iter::from_fn(move || {
        let message = NetlinkBuffer::new(rest).ok()?;
        let length = message.length() as usize;
        let payload = rest.get(NetlinkHeader::LEN..length)?;
        rest = rest.get(length.next_multiple_of(4)..).unwrap_or_default();
        Some((message.message_type(), payload))
    });
    messages.filter_map(|(kind, payload)| match payload {
        [NETDEV, _, _, _, attributes @ ..] => Some((kind, attributes)),
        _ => None,
    })
}

fn attributes(bytes: &[u8]) -> impl Iterator<Item = (u16, &[u8])> {
    let attributes = NlasIterator::new(bytes).into_iter().flatten();
    attributes.map(|attribute| (attribute.kind_bare(), attribute.value()))
}

/// A subscription to the changes of nftables.
#[derive(Debug)]
pub struct ChainWatcher(Socket);

impl ChainWatcher {
    /// None on a kernel without nftables.
    pub fn open() -> Option<Self> {
        let socket = Socket::new(libc::NETLINK_NETFILTER).ok()?;
        socket.bind_auto().ok()?;
        socket.set_nonblocking(true).ok()?;
        socket.add_membership(libc::NFNLGRP_NFTABLES as u32).ok()?;
        Some(Self(socket))
    }

    /// Whether the next notification may concern an egress chain, or `WouldBlock`.
    pub fn read(&mut self) -> io::Result<bool> {
        match self.0.recv_from_full() {
            Err(error) if error.raw_os_error() == Some(libc::ENOBUFS) => Ok(true),
            outcome => Ok(netdev_messages(&outcome?.0).next().is_some()),
        }
    }
}

impl AsRawFd for ChainWatcher {
    fn as_raw_fd(&self) -> RawFd {
        self.0.as_raw_fd()
    }
}
