//! One flow's kept packets: handing them to the driver in order, and opening the gate behind them.
//! The gate sees to it that they fit in memory.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crate::limits::REPLAY_TICK;
use crate::outbox::Outbox;
use crate::shares::Shares;
use crate::status::PacketCounts;
use crate::terms::When;
use crate::{GateRule, Packet, Sequence};

/// The driver has joined, or has given up and dropped the leading packet, within this time. So a
/// device that refuses a packet for longer is dropping, not busy.
const LEAD_PATIENCE: Duration = Duration::from_secs(10);
/// Of the largest datagram, with an MTU of 1024.
const MOST_FRAGMENTS: usize = 66;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[rustfmt::skip]
enum Passage {
    /// Packets are kept until the decision.
    #[default]
    Keeping,
    /// The driver is not ready for the leading packet.
    Settling { until: Instant },
    /// It goes at its turn. Leading packets thus go in a row, and the SM serves their joins together.
    Due,
    /// One packet has gone ahead to make the driver join. It queues only 64 while it does.
    Leading { until: Instant },
    Paused { until: Instant },
    /// With the packets that have come meanwhile. As many may go on top of the paced ones.
    Replaying { arrivals: u32 },
    Open,
    Closed { until: Instant },
}

/// The time, and where the node and the interface account for kept packets.
#[derive(Debug)]
pub(super) struct Books<'a> {
    pub(super) now: Instant,
    pub(super) memory: &'a mut Shares,
    pub(super) totals: &'a mut PacketCounts,
    pub(super) in_hand: &'a mut usize,
}

#[derive(Debug, PartialEq, Eq)]
#[rustfmt::skip]
pub(super) enum Output {
    SetRule(Option<GateRule>),
    Send { packet: Packet, lead: bool },
    /// It wants [a turn](Backlog::handle_turn).
    Turn(When),
}

#[derive(Debug, Default)]
pub(super) struct Backlog {
    passage: Passage,
    kept: VecDeque<Packet>,
    /// The fragments of the datagram last replayed, in case it must start again.
    begun: Vec<Packet>,
    latest: Sequence,
    /// Since when the device has refused a packet, and how many it had taken before.
    congestion: Option<(Instant, u64)>,
    counts: PacketCounts,
    /// What the closed gate had dropped when it was last read.
    gate_drops: u64,
    outbox: Outbox<Output>,
}

impl Backlog {
    pub(super) fn is_empty(&self) -> bool {
        self.kept.is_empty()
    }

    pub(super) fn len(&self) -> usize {
        self.kept.len()
    }

    pub(super) fn counts(&self) -> PacketCounts {
        self.counts
    }

    fn count(&mut self, books: &mut Books<'_>, change: impl Fn(&mut PacketCounts)) {
        change(&mut self.counts);
        change(books.totals);
    }

    /// Takes in a diverted packet. True if no decision covers it.
    pub(super) fn handle_packet(&mut self, packet: Packet, books: &mut Books<'_>) -> bool {
        self.latest = packet.sequence;
        match &mut self.passage {
            // The gate diverted this one just before it closed.
            Passage::Closed { until } if books.now < *until => {
                self.count(books, |counts| counts.refused += 1);
                return false;
            }
            Passage::Open if packet.first.is_none() => self.replay(1),
            Passage::Closed { .. } | Passage::Open | Passage::Keeping => {
                self.passage = Passage::Keeping
            }
            Passage::Replaying { arrivals } => *arrivals += 1,
            Passage::Settling { .. } | Passage::Due => {}
            Passage::Leading { .. } | Passage::Paused { .. } => {}
        }
        self.count(books, |counts| counts.kept += 1);
        self.kept.push_back(charged(packet, books));
        self.passage == Passage::Keeping
    }

    /// The packets are sure to be allowed, so the gate may pass those that would overflow.
    pub(super) fn handle_assurance(&mut self) {
        self.set_open(self.replayed());
    }

    /// The packets may go, from `at` on.
    pub(super) fn handle_go(&mut self, at: Instant, books: &mut Books<'_>) {
        if matches!(self.passage, Passage::Keeping | Passage::Closed { .. }) {
            self.passage =
                Passage::Settling { until: if self.is_empty() { books.now } else { at } };
            if at > books.now && !self.is_empty() {
                self.handle_assurance();
            }
            self.handle_timeout(books);
        }
    }

    /// The packets are dropped, and so are those that come before `until`.
    pub(super) fn handle_close(&mut self, until: Instant, books: &mut Books<'_>) {
        while self.take(books).is_some() {
            self.count(books, |counts| counts.refused += 1);
        }
        self.passage = Passage::Closed { until };
        self.outbox.push(Output::SetRule(Some(GateRule::Closed { until })));
    }

    /// The driver has left the group. Packets that are kept make it join again anyway.
    pub(super) fn handle_departure(&mut self, since: Instant) {
        if self.passage == Passage::Open {
            let rule = GateRule::Rejoining { replayed: self.replayed(), since };
            self.outbox.push(Output::SetRule(Some(rule)));
        }
    }

    pub(super) fn handle_rearm(&mut self) {
        debug_assert!(self.is_empty(), "a flow with kept packets is not idle");
        self.passage = Passage::Keeping;
        self.outbox.push(Output::SetRule(None));
    }

    pub(super) fn handle_timeout(&mut self, books: &mut Books<'_>) {
        match self.passage {
            _ if self.poll_timeout().is_none_or(|until| books.now < until) => {}
            Passage::Settling { .. } if self.is_empty() => self.open(),
            Passage::Settling { .. } => {
                self.passage = Passage::Due;
                self.handle_assurance();
                self.outbox.push(Output::Turn(When::InTurn));
            }
            _ => self.replay(0),
        }
    }

    /// The driver has sent the leading packet, and the rest may follow at once or after a `pause`.
    /// False if no packet was leading.
    pub(super) fn handle_lead_taken(&mut self, pause: Option<Instant>) -> bool {
        let leading = matches!(self.passage, Passage::Leading { .. });
        match pause {
            _ if !leading => {}
            Some(until) => self.passage = Passage::Paused { until },
            None => self.replay(0),
        }
        leading
    }

    fn replay(&mut self, arrivals: u32) {
        self.passage = Passage::Replaying { arrivals };
        self.outbox.push(Output::Turn(When::InTurn));
    }

    /// Replays one packet, for one that has come meanwhile or else if the batch has room. True if
    /// it has taken that room.
    pub(super) fn handle_turn(&mut self, batch_has_room: bool, books: &mut Books<'_>) -> bool {
        if self.passage == Passage::Due {
            self.passage = Passage::Leading { until: books.now + LEAD_PATIENCE };
            self.send(true, books);
        }
        // It may have been closed or paused while it waited for this turn.
        let Passage::Replaying { arrivals } = self.passage else {
            return false;
        };
        self.passage = Passage::Replaying { arrivals: arrivals.saturating_sub(1) };
        if self.kept.is_empty() {
            self.open();
            return false;
        }
        let goes = arrivals > 0 || batch_has_room || self.kept[0].continues_a_datagram();
        if goes {
            self.send(false, books);
        }
        // Receivers give up on a datagram when 64 other fragments come between two of its own.
        self.outbox.push(Output::Turn(match self.kept.front() {
            Some(next) if next.continues_a_datagram() => When::Next,
            _ if goes => When::InTurn,
            _ => When::NextBatch,
        }));
        arrivals == 0 && batch_has_room
    }

    pub(super) fn handle_gate_drops(&mut self, dropped: u64) {
        self.gate_drops = dropped;
    }

    /// The flow is forgotten, and the gate's count with it.
    pub(super) fn end(mut self, books: &mut Books<'_>) {
        self.handle_close(books.now, books);
        books.totals.refused += self.gate_drops;
    }

    /// The device had no room for the packet just replayed.
    pub(super) fn handle_congestion(&mut self, packet: Packet, books: &mut Books<'_>) {
        self.count(books, |counts| counts.replayed -= 1);
        self.begun.pop_if(|last| last.sequence == packet.sequence);
        self.congestion.take_if(|(_, taken)| *taken != self.counts.replayed);
        let lasted = books.now - self.congestion.get_or_insert((books.now, self.counts.replayed)).0;
        // Thousands of flows that tried at every tick would leave the driver no processor.
        let until = books.now + REPLAY_TICK.max(lasted / 4);
        self.passage = match self.passage {
            Passage::Leading { .. } if lasted < LEAD_PATIENCE => Passage::Settling { until },
            Passage::Replaying { .. } if lasted < LEAD_PATIENCE => Passage::Paused { until },
            _ => {
                self.count(books, |counts| counts.failed += 1);
                self.handle_lead_taken(None);
                return;
            }
        };
        self.kept.push_front(charged(packet, books));
    }

    /// Receivers have given up on the datagram of the fragment just replayed, so it starts again.
    pub(super) fn handle_interruption(&mut self, packet: Packet, books: &mut Books<'_>) {
        self.begun.pop_if(|last| last.sequence == packet.sequence);
        self.begun.push(packet);
        while let Some(fragment) = self.begun.pop() {
            self.count(books, |counts| counts.replayed -= 1);
            self.kept.push_front(charged(fragment, books));
        }
        self.handle_lead_taken(None);
    }

    /// The kernel would not take the packet just replayed.
    pub(super) fn handle_failure(&mut self, books: &mut Books<'_>) {
        self.count(books, PacketCounts::note_failure);
        self.handle_lead_taken(None);
    }

    fn send(&mut self, lead: bool, books: &mut Books<'_>) {
        let packet = self.take(books).expect("only a backlog with packets sends");
        self.count(books, |counts| counts.replayed += 1);
        if !packet.continues_a_datagram() || self.begun.len() >= MOST_FRAGMENTS {
            self.begun.clear();
        }
        self.begun.extend(packet.is_continued().then(|| packet.clone()));
        self.outbox.push(Output::Send { packet, lead });
    }

    fn take(&mut self, books: &mut Books<'_>) -> Option<Packet> {
        let packet = self.kept.pop_front()?;
        if self.kept.is_empty() {
            self.kept.shrink_to_fit();
        }
        books.memory.remove(packet.sender, packet.weight());
        *books.in_hand -= 1;
        Some(packet)
    }

    fn open(&mut self) {
        (self.passage, self.congestion) = (Passage::Open, None);
        // The rest of a datagram may still be in the tap.
        if self.begun.last().is_none_or(|last| last.sequence != self.latest) {
            self.begun = Vec::new();
        }
        self.set_open(self.replayed());
    }

    /// The last packet that is no longer with us.
    fn replayed(&self) -> Sequence {
        self.kept.front().map_or(self.latest, |next| next.sequence.previous())
    }

    fn set_open(&mut self, replayed: Sequence) {
        self.outbox.push(Output::SetRule(Some(GateRule::Open { replayed })));
    }

    pub(super) fn poll_output(&mut self) -> Option<Output> {
        self.outbox.pop()
    }

    pub(super) fn poll_timeout(&self) -> Option<Instant> {
        match self.passage {
            Passage::Settling { until }
            | Passage::Leading { until }
            | Passage::Paused { until } => Some(until),
            _ => None,
        }
    }
}

fn charged(packet: Packet, books: &mut Books<'_>) -> Packet {
    books.memory.add(packet.sender, packet.weight());
    *books.in_hand += 1;
    packet
}

#[cfg(test)]
mod tests;
