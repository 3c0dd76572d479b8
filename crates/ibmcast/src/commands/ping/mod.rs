//! `ibmcast ping`

mod network;

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Context, ensure};
use ibmcast_core::printable;
use ibmcast_core::settings::InterfaceName;
use ibmcast_diag::ping::{HEADER_LEN, Loss, PeerReport, Plan, Session};

use network::{exchange, listen, own_address, resolve};

use super::findings::{Level, Page};
use crate::exit::Exit;
use crate::output::{cell, table, write_json};

const COLUMNS: [&str; 5] =
    ["PEER", "MULTICAST LOSS", "UNICAST LOSS", "FIRST PACKET", "LOST AT START"];

#[derive(Debug, clap::Args)]
pub(crate) struct Arguments {
    /// The interface to send and listen on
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
