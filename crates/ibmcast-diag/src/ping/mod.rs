//! Who hears whom: one node's part in a `ping` that runs on several.
//!
//! Each node greets its peers by unicast until it has heard from all of them, so that nobody
//! probes before the others listen. It then sends numbered probes to the group and to each peer.

mod peer;
mod probe;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Duration;

pub use peer::{Loss, PeerReport};
pub use probe::HEADER_LEN;

use peer::Peer;
use probe::{Kind, Probe};

/// How long the last probe is waited for.
const LINGER: Duration = Duration::from_secs(1);

/// What the user asked for.
#[derive(Debug, Clone, Copy)]
pub struct Plan {
    /// This node, as its peers name it.
    pub own: IpAddr,
    /// The group.
    pub group: IpAddr,
    /// The number of probes of each kind.
    pub count: u32,
    /// The time between them.
    pub interval: Duration,
    /// How long to wait for peers that have yet to start.
    pub patience: Duration,
    /// The length of a probe.
    pub size: usize,
}

/// One run. Times are counted from when this node started to listen.
///
/// Call [`Self::send_due`], then [`Self::receive`] what comes until [`Self::next_wake`], and
/// repeat until that is `None`.
#[derive(Debug)]
pub struct Session {
    plan: Plan,
    peers: BTreeMap<IpAddr, Peer>,
    sent: u32,
    next_send: Duration,
}

impl Session {
    /// `peers` may include this node, so that every node can run the same command.
    pub fn new(plan: Plan, peers: impl IntoIterator<Item = IpAddr>) -> Self {
        let peers =
            peers.into_iter().filter(|peer| *peer != plan.own).map(|peer| (peer, Peer::default()));
        Self { plan, peers: peers.collect(), sent: 0, next_send: Duration::ZERO }
    }

    /// Hands over each datagram that is due, with its destination.
    pub fn send_due(&mut self, now: Duration, mut send: impl FnMut(IpAddr, &[u8])) {
        let plan = self.plan;
        if now < self.next_send || self.sent == plan.count {
            return;
        }
        let waiting =
            self.sent == 0 && now < plan.patience && !self.peers.values().all(Peer::has_started);
        let probe = |kind| {
            Probe {
                kind,
                from: plan.own,
                group: plan.group,
                sequence: self.sent,
                count: plan.count,
                interval: plan.interval,
            }
            .encode(plan.size)
        };
        if !waiting {
            send(plan.group, &probe(Kind::Multicast));
        }
        let unicast = probe(if waiting { Kind::Greeting } else { Kind::Unicast });
        self.peers.keys().for_each(|&peer| send(peer, &unicast));
        self.sent += u32::from(!waiting);
        self.next_send = if self.sent > 1 { self.next_send } else { now } + plan.interval;
    }

    /// Takes any datagram; those of strangers and of other runs are ignored.
    pub fn receive(&mut self, datagram: &[u8], now: Duration) {
        if let Some(probe) = Probe::decode(datagram).filter(|probe| probe.group == self.plan.group)
            && let Some(peer) = self.peers.get_mut(&probe.from)
        {
            peer.hear(&probe, now);
        }
    }

    /// When to come back, or `None` once the run is over.
    pub fn next_wake(&self, now: Duration) -> Option<Duration> {
        let plan = self.plan;
        if self.sent < plan.count {
            return Some(self.next_send);
        }
        // Whatever peers claim, none that started in time can have more to send after this.
        let latest = 2 * plan.patience + plan.interval * (plan.count + 2);
        let last =
            self.peers.values().filter_map(Peer::busy_until).fold(self.next_send, Duration::max);
        Some(last.min(latest) + LINGER).filter(|end| now < *end)
    }

    /// What arrived from each peer.
    pub fn report(&self, now: Duration) -> Vec<PeerReport> {
        self.peers
            .iter()
            .map(|(&address, peer)| {
                peer.report(address, self.plan.count, now.saturating_sub(LINGER))
            })
            .collect()
    }
}
