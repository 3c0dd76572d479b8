//! The groups that IP has joined and that the drivers list, as any user can read them.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ibmcast_core::IfIndex;
use ibmcast_proto::Mgid;

/// This network namespace's groups at one moment.
#[derive(Debug)]
pub struct GroupLists {
    /// IP's groups that have a link-layer address.
    pub ip: BTreeSet<(IfIndex, IpAddr)>,
    /// The IPoIB drivers' groups.
    pub link: BTreeSet<(IfIndex, Mgid)>,
}

/// A kernel without IPv6 or without multicast lacks the file, and has no such groups.
fn read(name: &str) -> String {
    String::from_utf8_lossy(&std::fs::read(format!("/proc/net/{name}")).unwrap_or_default())
        .into_owned()
}

impl GroupLists {
    /// Reads them.
    pub fn read() -> Self {
        let (v4, v6, link) = (read("igmp"), read("igmp6"), read("dev_mcast"));
        Self {
            ip: ipv4_groups(&v4).chain(v6.lines().filter_map(ipv6_group)).collect(),
            link: link
                .lines()
                .filter_map(crate::members::parse_line)
                .map(|(index, _, mgid)| (index, mgid))
                .collect(),
        }
    }
}

/// A line for each interface, and under it an indented one for each group, in memory's byte order.
fn ipv4_groups(text: &str) -> impl Iterator<Item = (IfIndex, IpAddr)> {
    let mut interface = None;
    text.lines().filter_map(move |line| {
        let first = line.split_ascii_whitespace().next()?;
        if !line.starts_with('\t') {
            interface = first.parse().ok().map(IfIndex);
            return None;
        }
        Some((
            interface?,
            Ipv4Addr::from(u32::from_str_radix(first, 16).ok()?.to_ne_bytes()).into(),
        ))
    })
}

/// `3    ib1    ff020000000000000000000000000001     1 0000000C 0`
fn ipv6_group(line: &str) -> Option<(IfIndex, IpAddr)> {
    let mut fields = line.split_ascii_whitespace();
    let index = IfIndex(fields.next()?.parse().ok()?);
    let address = Ipv6Addr::from_bits(u128::from_str_radix(fields.nth(1)?, 16).ok()?);
    // An interface-local group never reaches the link.
    (address.octets()[1] & 0xf > 1).then_some((index, address.into()))
}
