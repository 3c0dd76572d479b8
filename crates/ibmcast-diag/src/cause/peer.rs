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
                .says("peer-silent", "no probe arrived, by multicast or by unicast")
                .fixed_by("start the same command there in time, open its UDP port in both firewalls, and run `ibmcast doctor` on both nodes"),
            Self::NoMulticast => Outage
                .says("multicast-unheard", "its unicast arrives and its multicast does not")
                .fixed_by("run `ibmcast doctor` on both nodes; if both are healthy the switches' tables are wrong: compare `dump_fts -M`, or restart OpenSM"),
            Self::NoUnicast => Outage
                .says("unicast-unheard", "its multicast arrives and its unicast does not")
                .fixed_by("check `ip route get` and `ip neighbour` for this node's address there"),
            Self::MulticastLoss => Warning
                .says("multicast-loss", "multicast is lost and unicast is not")
                .fixed_by("look for joins, leaves and SM restarts during the run, with `ibmcast watch` and `ibmcast explain` on the SM's log"),
            Self::GeneralLoss => Warning
                .says("general-loss", "unicast is lost too, so multicast is not the cause")
                .fixed_by("`ibmcast doctor` on both nodes shows their ports' error counters"),
            Self::SlowStart { lost, delay } => Advice
                .says("slow-start", format!("the first multicast packet came {} ms late, with {lost} lost before it, while the peer joined", delay.as_millis()))
                .fixed_by("`ibmcast pin add IFACE GROUP` on the sender removes the wait"),
        }
    }
}
