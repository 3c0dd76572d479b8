//! The groups that each interface's driver receives: reading the list, and adding to it.

use std::collections::{BTreeMap, BTreeSet};

use ibmcast_core::IfIndex;
use ibmcast_proto::Mgid;

use crate::error::{Error, Step};
use crate::packet_socket::PacketSocket;

/// The daemon's own entries in the interfaces' lists. They end with the daemon.
#[derive(Debug)]
pub struct Listings {
    socket: PacketSocket,
    listed: BTreeSet<(IfIndex, Mgid)>,
}

impl Listings {
    /// Starts with none.
    pub fn open() -> Result<Self, Error> {
        Ok(Self { socket: PacketSocket::open()?, listed: BTreeSet::new() })
    }

    /// Makes the driver a full member of a group, or stops doing so.
    pub fn set(&mut self, index: IfIndex, mgid: Mgid, listed: bool) -> Result<(), Error> {
        if self.listed.contains(&(index, mgid)) == listed {
            return Ok(());
        }
        self.listed.remove(&(index, mgid));
        self.socket.set_membership(index, mgid, listed).step("change an interface's groups")?;
        if listed {
            self.listed.insert((index, mgid));
        }
        Ok(())
    }

    /// The groups that someone other than the daemon has each IPoIB interface receive.
    pub fn receivers(&self) -> Result<BTreeMap<IfIndex, BTreeSet<Mgid>>, Error> {
        // This is the very list that the driver joins; IP's own lists miss `ip maddr add`.
        let list = std::fs::read("/proc/net/dev_mcast").step("read /proc/net/dev_mcast")?;
        let mut receivers: BTreeMap<IfIndex, BTreeSet<Mgid>> = BTreeMap::new();
        for (index, users, mgid) in String::from_utf8_lossy(&list).lines().filter_map(parse_line) {
            if users > u32::from(self.listed.contains(&(index, mgid))) {
                receivers.entry(index).or_default().insert(mgid);
            }
        }
        Ok(receivers)
    }
}

/// `3    ib1    1    0    00ffffffff12401bffff0000000000000f070001`
pub(crate) fn parse_line(line: &str) -> Option<(IfIndex, u32, Mgid)> {
    let mut fields = line.split_ascii_whitespace();
    let index = IfIndex(fields.next()?.parse().ok()?);
    let users = fields.nth(1)?.parse().ok()?;
    let address = fields.nth(1).filter(|address| address.len() == 40)?;
    let mgid = u128::from_str_radix(address.get(8..)?, 16).ok()?;
    Some((index, users, Mgid::from_octets(mgid.to_be_bytes())?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_an_ipoib_line_and_skips_an_ethernet_one() {
        let line = "3    ib1             2     0     00ffffffff12401bffff0000000000000f070001";
        let mgid = "ff12:401b:ffff::f07:1".parse().unwrap();
        assert_eq!(parse_line(line), Some((IfIndex(3), 2, mgid)));
        assert_eq!(parse_line("2    eth0            1     0     333300000001"), None);
    }
}
