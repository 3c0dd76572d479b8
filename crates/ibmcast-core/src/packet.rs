//! Packets on their way through the gate, and the gate's state for each destination.

use std::net::IpAddr;
use std::time::{Duration, Instant};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::limits::WEIGHT_BYTES;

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
}

/// An IP packet that the gate diverted.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Packet {
    /// Who sent it.
    pub sender: Uid,
    /// Its place in its flow.
    pub sequence: Sequence,
    /// Its flow was not being diverted before, so the driver may not have joined. With how long it
    /// has taken to be read.
    pub first: Option<Duration>,
    /// The firewall mark, to be put back on replay.
    pub mark: u32,
    /// The queueing priority, to be put back on replay.
    pub priority: u32,
    /// The packet, from its IP header on.
    pub bytes: Bytes,
}

impl Packet {
    /// What it counts against its sender's room, here as in the gate.
    pub(crate) fn weight(&self) -> usize {
        1 + self.bytes.len() / WEIGHT_BYTES
    }

    /// An IPv4 header's field for fragments.
    fn fragment(&self) -> u16 {
        match *self.bytes {
            [0x40..=0x4f, _, _, _, _, _, high, low, ..] => u16::from_be_bytes([high, low]),
            _ => 0,
        }
    }

    /// Whether it is an IPv4 fragment other than the first.
    pub fn continues_a_datagram(&self) -> bool {
        self.fragment() & 0x1fff != 0
    }

    /// Whether it is an IPv4 fragment other than the last.
    pub(crate) fn is_continued(&self) -> bool {
        self.fragment() & 0x2000 != 0
    }
}

/// What the gate does with one destination's packets. With no rule it diverts them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum GateRule {
    /// Pass them, once no packet later than `replayed` is outstanding, so that none overtakes.
    Open {
        /// The last packet that has been handed to the driver.
        replayed: Sequence,
    },
    /// The same, but the driver has left the group, so a burst after a pause has to wait for it again.
    Rejoining {
        /// As above.
        replayed: Sequence,
        /// When it left.
        since: Instant,
    },
    /// Drop them.
    Closed {
        /// From then on they are diverted again.
        until: Instant,
    },
}

/// When an interface's gate stops diverting a flow that is sure to be allowed, and passes it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct GateTerms {
    /// When the flow has been diverted for this long.
    pub delay: Duration,
    /// When its user's diverted packets weigh this much.
    pub keep: u32,
    /// Undecided flows are sure to be allowed while the daemon has at most so many yet to hear of.
    pub credit: Option<u32>,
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
    /// When it began to divert them, or else to pass them.
    pub since: Option<Instant>,
    /// Packets that it dropped.
    pub dropped: u64,
    /// When the flow's present sender was last seen, likewise.
    pub sender_seen: Option<Instant>,
    /// The cgroup of its socket.
    pub cgroup: u64,
}
