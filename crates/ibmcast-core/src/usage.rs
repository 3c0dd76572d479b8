//! Judging the groups that no policy limits: those received, and those of others on the port.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ibmcast_proto::Mgid;

/// The smallest table that switches commonly have, for an SA that does not tell.
const SMALL_TABLE: u16 = 1024;
/// A node with one part in this many of the table is named while most of it is still free.
const LARGE_SHARE: u16 = 8;
const ALL_HOSTS: [IpAddr; 2] = [
    IpAddr::V4(Ipv4Addr::new(224, 0, 0, 1)),
    IpAddr::V6(Ipv6Addr::new(0xff02, 0, 0, 0, 0, 0, 0, 1)),
];

/// Whether so many groups of one node are a danger to the fabric's table.
pub(crate) fn is_large_share(groups: usize, table_size: Option<u16>) -> bool {
    groups > usize::from(table_size.unwrap_or(SMALL_TABLE) / LARGE_SHARE)
}

/// Whether the kernel receives this group with no program asking for it.
pub fn is_kernels_own(mgid: Mgid) -> bool {
    mgid.is_broadcast()
        || mgid.is_solicited_node()
        || mgid.likely_address().is_some_and(|address| ALL_HOSTS.contains(&address))
}
