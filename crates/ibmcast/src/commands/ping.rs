//! `ibmcast ping`: the sockets and the report. [`Session`] decides what to send.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV6, ToSocketAddrs, UdpSocket};
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use ibmcast_core::printable;
use ibmcast_core::settings::InterfaceName;
use ibmcast_diag::ping::{HEADER_LEN, Loss, PeerReport, Plan, Session};
use nix::sys::socket::MsgFlags;
use socket2::{Domain, SockRef, Socket, Type};

use super::findings::{Level, Page};
use crate::exit::Exit;
use crate::output::{cell, table, write_json};

const COLUMNS: [&str; 5] =
    ["PEER", "MULTICAST LOSS", "UNICAST LOSS", "FIRST PACKET", "LOST AT START"];

#[derive(Debug, clap::Args)]
pub(crate) struct Arguments {
    #[arg(value_name = "IFACE")]
    interface: InterfaceName,
    /// An IPv4 or IPv6 multicast address
    group: IpAddr,
    /// The nodes' addresses or names on that network; this node may be among them
    #[arg(value_name = "PEER", required = true)]
    peers: Vec<String>,
    /// Probes of each kind
    #[arg(short, long, default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    count: u32,
    /// The time between them
    #[arg(short, long, default_value = "100ms", value_parser = duration)]
    interval: Duration,
    /// How long to wait for the peers to start
    #[arg(short, long, default_value = "10s", value_parser = duration)]
    wait: Duration,
    /// Bytes of UDP payload
    #[arg(short, long, default_value_t = 64, value_parser = clap::value_parser!(u16).range(HEADER_LEN as i64..=65_507))]
    size: u16,
    /// The UDP port, which is the same on every node
    #[arg(short, long, default_value_t = 4391, value_parser = clap::value_parser!(u16).range(1..))]
    port: u16,
    /// Exit with 1 for a finding of this rank or worse; any loss after the start is a warning
    #[arg(long, value_name = "LEVEL", default_value = "warning")]
    fail_on: Level,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let allowed = Duration::from_millis(1)..=Duration::from_hours(1);
    humantime::parse_duration(text)
        .ok()
        .filter(|time| allowed.contains(time))
        .ok_or("write a time from 1ms to 1h, with its unit")
}

pub(crate) fn run(arguments: &Arguments, out: &mut dyn Write) -> anyhow::Result<Exit> {
    let (group, interface) = (arguments.group, arguments.interface.as_str());
    ensure!(group.is_multicast(), "{group} is not a multicast address; take one such as 239.1.2.3");
    let index = nix::net::if_::if_nametoindex(interface)
        .with_context(|| format!("there is no interface {}", printable(interface)))?;
    let names: BTreeMap<_, _> = arguments
        .peers
        .iter()
        .map(|name| Ok((resolve(name, group)?, name.as_str())))
        .collect::<anyhow::Result<_>>()?;
    let own = own_address(interface, group, &names)?;
    ensure!(names.keys().any(|peer| *peer != own), "name at least one peer other than this node");
    let socket = listen(group, own, index, arguments.port)
        .with_context(|| format!("cannot listen to {group} on port {}", arguments.port))?;

    let plan = Plan {
        own,
        group,
        count: arguments.count,
        interval: arguments.interval,
        patience: arguments.wait,
        size: arguments.size.into(),
    };
    let peers = exchange(Session::new(plan, names.keys().copied()), &socket, index, arguments.port)
        .map_err(|error| Exit::Problem.because(error))?;
    if arguments.json {
        write_json(&serde_json::json!({ "address": own, "group": group, "peers": peers }), out)?;
    } else {
        write_text(&peers, &names, out)?;
    }
    Ok(arguments.fail_on.judge(peers.iter().filter_map(|peer| Some(peer.cause.as_ref()?.severity))))
}

fn resolve(name: &str, group: IpAddr) -> anyhow::Result<IpAddr> {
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
fn own_address(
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

fn listen(group: IpAddr, own: IpAddr, index: u32, port: u16) -> io::Result<UdpSocket> {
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

fn exchange(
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

fn write_text(
    peers: &[PeerReport],
    names: &BTreeMap<IpAddr, &str>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let name = |peer: &PeerReport| cell(names.get(&peer.address).map(|name| printable(name)));
    let loss = |Loss { received, lost }| {
        let sent = received + lost;
        format!(
            "{:.0}% ({lost} of {sent})",
            (f64::from(lost) * 100.0 / f64::from(sent.max(1))).ceil()
        )
    };
    let row = |peer: &PeerReport| {
        let delay = peer.first_packet_delay_ms.map(|delay| format!("{delay:.1} ms"));
        vec![
            name(peer),
            loss(peer.multicast),
            loss(peer.unicast),
            cell(delay),
            peer.lost_at_start.to_string(),
        ]
    };
    write!(out, "{}", table(&COLUMNS, peers.iter().map(row)))?;
    let mut page = Page::new(out);
    for peer in peers {
        peer.cause.iter().try_for_each(|cause| page.finding(name(peer), cause))?;
    }
    Ok(())
}
