//! What has arrived from one peer, and what that means.

use std::net::IpAddr;
use std::time::Duration;

use ibmcast_core::status::Explanation;
use serde::Serialize;

use super::probe::{Kind, Probe};
use crate::cause::PeerCause;

/// A first packet that is later than this is worth a pin.
const NOTICEABLE_DELAY: Duration = Duration::from_millis(20);

/// How many probes of one kind arrived.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct Loss {
    /// Those that arrived, each counted once.
    pub received: u32,
    /// Those that did not, of the ones sent while this node listened.
    pub lost: u32,
}

/// One peer, as this node hears it.
#[derive(Debug, Serialize)]
pub struct PeerReport {
    /// The peer.
    pub address: IpAddr,
    /// Its multicast, from the first probe that arrived.
    pub multicast: Loss,
    /// Its unicast.
    pub unicast: Loss,
    /// How much later than unicast its multicast began to arrive.
    pub first_packet_delay_ms: Option<f64>,
    /// The multicast probes that were lost before the first arrived.
    pub lost_at_start: u32,
    /// What is wrong, if anything.
    pub cause: Option<Explanation>,
}

/// Probes of one kind, of which the last 128 may come in any order and more than once.
#[derive(Debug, Default)]
struct Arrivals {
    received: u32,
    lowest: u32,
    highest: u32,
    /// Bit n stands for probe `highest - n`.
    recent: u128,
    first_at: Option<Duration>,
}

impl Arrivals {
    fn note(&mut self, sequence: u32, now: Duration) {
        if self.first_at.is_none() {
            (self.first_at, self.lowest) = (Some(now), sequence);
        }
        if sequence > self.highest {
            self.recent = self.recent.unbounded_shl(sequence - self.highest);
            self.highest = sequence;
        }
        let bit = 1_u128.unbounded_shl(self.highest - sequence);
        self.received += u32::from(bit & !self.recent != 0);
        self.recent |= bit;
        self.lowest = self.lowest.min(sequence);
    }

    fn loss(&self, from: u32, to: u32) -> Loss {
        Loss {
            received: self.received,
            lost: to.saturating_sub(from).saturating_sub(self.received),
        }
    }
}

/// When a peer sends its probes, worked out from the first that arrived.
#[derive(Debug, Clone, Copy)]
struct Schedule {
    /// The first probe that was sent while this node listened, and when.
    first: u32,
    first_at: Duration,
    count: u32,
    interval: Duration,
}

impl Schedule {
    fn of(probe: &Probe, now: Duration) -> Self {
        let audible = probe.sequence.min(now.div_duration_f64(probe.interval) as u32);
        let first_at = now.saturating_sub(probe.interval * audible);
        Self {
            first: probe.sequence - audible,
            first_at,
            count: probe.count,
            interval: probe.interval,
        }
    }

    fn sent_by(self, time: Duration) -> u32 {
        let since_first = time.saturating_sub(self.first_at).div_duration_f64(self.interval) as u32;
        self.count.min(self.first.saturating_add(since_first).saturating_add(1))
    }
}

#[derive(Debug, Default)]
pub(super) struct Peer {
    /// When its next greeting is due.
    greets_until: Option<Duration>,
    schedule: Option<Schedule>,
    multicast: Arrivals,
    unicast: Arrivals,
}

impl Peer {
    pub(super) fn hear(&mut self, probe: &Probe, now: Duration) {
        match probe.kind {
            Kind::Greeting => return self.greets_until = Some(now + probe.interval),
            Kind::Unicast => self.unicast.note(probe.sequence, now),
            Kind::Multicast => self.multicast.note(probe.sequence, now),
        }
        self.schedule.get_or_insert_with(|| Schedule::of(probe, now));
    }

    pub(super) fn has_started(&self) -> bool {
        self.busy_until().is_some()
    }

    pub(super) fn busy_until(&self) -> Option<Duration> {
        let probing = self.schedule.map(|schedule| {
            schedule.first_at + schedule.interval * (schedule.count - schedule.first)
        });
        probing.or(self.greets_until)
    }

    /// Counts the probes that were due by `end`. A silent peer is taken to have sent `count`.
    pub(super) fn report(&self, address: IpAddr, count: u32, end: Duration) -> PeerReport {
        let (from, to) =
            self.schedule.map_or((0, count), |schedule| (schedule.first, schedule.sent_by(end)));
        let heard_from = self.multicast.first_at.map_or(from, |_| self.multicast.lowest);
        let (multicast, unicast) =
            (self.multicast.loss(heard_from, to), self.unicast.loss(from, to));
        let delay = self
            .multicast
            .first_at
            .zip(self.schedule)
            .map(|(at, schedule)| at.saturating_sub(schedule.first_at));
        let lost_at_start = heard_from.saturating_sub(from);
        let cause = match (multicast, unicast) {
            (Loss { received: 0, .. }, Loss { received: 0, .. }) => Some(PeerCause::Silent),
            (Loss { received: 0, .. }, _) => Some(PeerCause::NoMulticast),
            (_, Loss { received: 0, .. }) => Some(PeerCause::NoUnicast),
            (_, Loss { lost: 1.., .. }) => Some(PeerCause::GeneralLoss),
            (Loss { lost: 1.., .. }, _) => Some(PeerCause::MulticastLoss),
            _ => delay
                .filter(|delay| lost_at_start > 0 || *delay > NOTICEABLE_DELAY)
                .map(|delay| PeerCause::SlowStart { lost: lost_at_start, delay }),
        };
        PeerReport {
            address,
            multicast,
            unicast,
            first_packet_delay_ms: delay.map(|delay| delay.as_micros() as f64 / 1000.0),
            lost_at_start,
            cause: cause.map(PeerCause::explain),
        }
    }
}
