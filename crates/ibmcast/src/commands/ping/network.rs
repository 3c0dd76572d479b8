//! Addresses, the socket, and the exchange of probes. [`Session`] decides what to send.

use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV6, ToSocketAddrs, UdpSocket};
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use ibmcast_core::printable;
use ibmcast_diag::ping::{HEADER_LEN, PeerReport, Session};
use nix::sys::socket::MsgFlags;
use socket2::{Domain, SockRef, Socket, Type};

pub(super) fn resolve(name: &str, group: IpAddr) -> anyhow::Result<IpAddr> {
    let addresses =
        (name, 0).to_socket_addrs().with_context(|| format!("cannot find {}", printable(name)))?;
    match addresses.map(|address| address.ip()).find(|address| address.is_ipv4() == group.is_ipv4())
    {
        Some(address) if !address.is_multicast() && !address.is_unspecified() => Ok(address),
        _ => {
            bail!("{} is not a host with an address of the same family as {group}", printable(name))
        }
    }
}

/// The interface's address that the peers know this node by.
pub(super) fn own_address(
    interface: &str,
    group: IpAddr,
    peers: &BTreeMap<IpAddr, &str>,
) -> anyhow::Result<IpAddr> {
    let addresses = nix::ifaddrs::getifaddrs()?
        .filter(|entry| entry.interface_name == interface)
        .filter_map(|entry| match group {
            IpAddr::V4(_) => Some(IpAddr::from(entry.address?.as_sockaddr_in()?.ip())),
            IpAddr::V6(_) => Some(entry.address?.as_sockaddr_in6()?.ip().into()),
        });
    let bits = |address: &IpAddr| match address {
        IpAddr::V4(v4) => v4.to_bits().into(),
        IpAddr::V6(v6) => v6.to_bits(),
    };
    // It is in the list, or else the one that is most like those in the list.
    let nearest = addresses.min_by_key(|own| peers.keys().map(|peer| bits(peer) ^ bits(own)).min());
    nearest.with_context(|| {
        format!("{} has no address of the same family as {group}", printable(interface))
    })
}

pub(super) fn listen(group: IpAddr, own: IpAddr, index: u32, port: u16) -> io::Result<UdpSocket> {
    let any: IpAddr =
        if group.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = Socket::new(Domain::for_address((any, port).into()), Type::DGRAM, None)?;
    // Every peer's probes come at the same moment. The kernel grants as much of this as it allows.
    socket.set_recv_buffer_size(8 << 20)?;
    socket.set_send_buffer_size(8 << 20)?;
    socket.bind(&SocketAddr::new(any, port).into())?;
    match (group, own) {
        (IpAddr::V4(group), IpAddr::V4(own)) => {
            socket.join_multicast_v4(&group, &own)?;
            socket.set_multicast_if_v4(&own)?;
        }
        (IpAddr::V6(group), _) => {
            socket.join_multicast_v6(&group, index)?;
            socket.set_multicast_if_v6(index)?;
        }
        (IpAddr::V4(_), IpAddr::V6(_)) => return Err(io::ErrorKind::InvalidInput.into()),
    }
    Ok(socket.into())
}

pub(super) fn exchange(
    mut session: Session,
    socket: &UdpSocket,
    index: u32,
    port: u16,
) -> io::Result<Vec<PeerReport>> {
    let start = Instant::now();
    let mut header = [0; HEADER_LEN];
    loop {
        session.send_due(start.elapsed(), |to, datagram| {
            let to = match to {
                IpAddr::V4(_) => SocketAddr::new(to, port),
                IpAddr::V6(v6) => SocketAddrV6::new(v6, port, 0, index).into(),
            };
            // A probe that cannot be sent is a lost one, and its peer reports it.
            let _ = SockRef::from(socket).send_to_with_flags(
                datagram,
                &to.into(),
                MsgFlags::MSG_DONTWAIT.bits(),
            );
        });
        let now = start.elapsed();
        let Some(wake) = session.next_wake(now) else {
            return Ok(session.report(now));
        };
        socket.set_read_timeout(Some(wake.saturating_sub(now).max(Duration::from_micros(1))))?;
        match socket.recv(&mut header) {
            Ok(length) => session.receive(&header[..length], start.elapsed()),
            Err(error)
                if matches!(
                    error.kind(),
                    io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted
                ) => {}
            Err(error) => return Err(error),
        }
    }
}
