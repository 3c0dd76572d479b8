//! What the kernel says about an interface and the adapter port beneath it.

use std::fmt;

use ibmcast_proto::{Gid, Lid, Mgid, Mtu, PKey, Rate};

/// The kernel's number for a network interface. It outlasts a rename.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct IfIndex(pub u32);

impl fmt::Display for IfIndex {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// One IPoIB interface.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Link {
    /// Its number.
    pub index: IfIndex,
    /// Its name.
    pub name: String,
    /// The name of the bond that it is a slave of.
    pub bond: Option<String>,
    /// The adapter port that carries it.
    pub port: Gid,
    /// Its partition's broadcast group.
    pub broadcast: Mgid,
    /// It is administratively up.
    pub up: bool,
    /// The driver has joined the broadcast group at least once since the port became active.
    pub carrier: bool,
    /// With `umcast` the driver ignores a receiver whose group anyone else holds.
    pub umcast: bool,
    /// What else a packet meets on its way out.
    pub egress: Egress,
}

/// What a replayed packet meets that its sender's own would not.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Egress {
    /// Nothing.
    #[default]
    Plain,
    /// A qdisc that limits the rate. A kept packet no longer makes its sender wait for that.
    Shaped,
    /// An nftables chain, which may tell the daemon's socket from the sender's.
    Filtered,
}

impl Link {
    /// Whether this is its name or its bond's.
    pub fn answers_to(&self, name: &str) -> bool {
        self.name == name || self.bond.as_deref() == Some(name)
    }
}

/// One adapter port.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PortState {
    /// The adapter's name and the port's number, as in `mlx5_0/1`.
    pub name: String,
    /// A subnet manager has made the port active.
    pub active: bool,
    /// The port's own address.
    pub lid: Lid,
    /// The subnet manager's address.
    pub sm_lid: Lid,
    /// The link's rate, if it is one that we know.
    pub rate: Option<Rate>,
    /// The link's MTU.
    pub mtu: Mtu,
    /// The partitions that the port belongs to.
    pub pkeys: Vec<PKey>,
}

impl PortState {
    /// Whether the port is a full or limited member of `pkey`'s partition.
    pub fn is_in_partition(&self, pkey: PKey) -> bool {
        self.pkeys.iter().any(|own| own.full() == pkey.full())
    }
}
