//! Packets on their way through the gate, and the gate's state for each destination.

use std::net::IpAddr;
use std::time::Instant;

use ibmcast_proto::Mgid;
use serde::{Deserialize, Serialize};

/// The user who owns a sending socket.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Uid(pub u32);

impl Uid {
    /// Stands for the kernel itself. No process can have this number.
    pub const KERNEL: Self = Self(u32::MAX);
    /// Stands for the kernel's neighbour solicitations. Any user can cause them by the hundred, so they
    /// have shares of their own.
    pub(crate) const SOLICITATIONS: Self = Self(u32::MAX - 2);
}

/// What the gate tells flows apart by.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Destination {
    /// The IP multicast group.
    pub address: IpAddr,
    /// Neighbour discovery, IGMP or MLD, which no rule may drop.
    pub control: bool,
}

/// The gate's count of the packets that it has diverted for one destination. It wraps.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Sequence(pub u32);

impl Sequence {
    pub(crate) fn previous(self) -> Self {
        Self(self.0.wrapping_sub(1))
    }

    /// Later than any packet that can be outstanding.
    pub(crate) fn far_ahead(self) -> Self {
        Self(self.0.wrapping_add(1 << 30))
    }
}

/// An IP packet that the gate diverted.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Packet {
    /// Who sent it.
    pub sender: Uid,
    /// Its place in its flow.
    pub sequence: Sequence,
    /// Its flow had been idle, so the driver may have forgotten the group.
    pub first: bool,
    /// The firewall mark, to be put back on replay.
    pub mark: u32,
    /// The queueing priority, to be put back on replay.
    pub priority: u32,
    /// The packet, from its IP header on.
    pub bytes: Box<[u8]>,
}

/// What the gate does with one destination's packets. With no rule it diverts them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum GateRule {
    /// Pass them, once no packet later than `replayed` is outstanding, so that none overtakes.
    Open {
        /// The last packet that has been handed to the driver.
        replayed: Sequence,
    },
    /// Drop them.
    Closed {
        /// From then on they are diverted again.
        until: Instant,
    },
}

/// What an enforcing gate may pass undecided, rather than drop, when the way to the daemon is full.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Vouched {
    /// Every packet to this group.
    Group(Mgid),
    /// Any flow that has sent many packets, as those of a spray have not.
    AnyBurst,
}

/// What the gate does on a whole interface.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum GateMode {
    /// There is no gate.
    Absent,
    /// Everything passes, and the first packet of each flow is reported.
    Observing,
    /// Rules apply.
    Enforcing,
}

/// What the gate has seen of one destination.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct GateReading {
    /// When the latest packet came, to within a fraction of a second.
    pub last_packet: Option<Instant>,
    /// Packets that it dropped.
    pub dropped: u64,
    /// The cgroup of the socket that started the flow.
    pub cgroup: u64,
}
