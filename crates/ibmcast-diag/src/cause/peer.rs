//! What `ping` concludes about a peer.

use std::time::Duration;

use ibmcast_core::Severity::{Advice, Outage, Warning};
use ibmcast_core::status::Explanation;

/// How a peer's probes arrived. [`PeerCause::explain`] says what each one means.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum PeerCause {
    Silent,
    NoMulticast,
    NoUnicast,
    MulticastLoss,
    GeneralLoss,
    SlowStart { lost: u32, delay: Duration },
}

impl PeerCause {
    /// The cause's stable code, and the cause and its fix in words.
    pub(crate) fn explain(self) -> Explanation {
        match self {
            Self::Silent => Outage
                .says("peer-silent", "no probe arrived, by multicast or by unicast; a firewall may hold back the UDP port")
                .fixed_by("start the same command there in time"),
            Self::NoMulticast => Outage.says("multicast-unheard", "its unicast arrives and its multicast does not; if `ibmcast doctor` finds nothing on either node, the switches' tables are wrong, and `ibmcast fabric check GROUP` finds where"),
            Self::NoUnicast => Outage.says("unicast-unheard", "its multicast arrives and its unicast does not; its route or its neighbour entry for this node is wrong"),
            Self::MulticastLoss => Warning.says("multicast-loss", "multicast is lost and unicast is not; `ibmcast watch` and the SM's log show joins, leaves and SM restarts during the run"),
            Self::GeneralLoss => Warning.says("general-loss", "unicast is lost too, so multicast is not the cause; `ibmcast doctor` on both nodes shows their ports' error counters"),
            Self::SlowStart { lost, delay } => Advice
                .says("slow-start", format!("the first multicast packet came {} ms late, with {lost} lost before it, while the nodes joined", delay.as_millis()))
                .fixed_by("on both nodes, `ibmcast pin add --full IFACE GROUP`"),
        }
    }
}
