//! Handing kept packets to the driver, paced and in order, and opening the gate behind them.

use std::time::{Duration, Instant};

use ibmcast_proto::Request;

use super::flow::{Flow, Passage};
use super::{Context, Interface};
use crate::limits::{KEPT_BYTES, REPLAY_TICK, SWITCH_DELAY};
use crate::port::Lane;
use crate::timers::InterfaceTimer;
use crate::{Destination, GateRule, InterfaceAction, Packet, Sequence, Uid};

/// The driver has joined, or has given up and dropped the leading packet, within this time.
const LEAD_PATIENCE: Duration = Duration::from_secs(10);
/// A device that has refused one backlog this many times is dropping, not busy.
const CONGESTIONS: u32 = 2000;
/// With less than this left of a user's share, order gives way so that nothing is lost.
const NEARLY_FULL: usize = KEPT_BYTES / 8;

/// The outcome of a flow's turn to replay.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ReplayStep {
    Sent,
    /// It has more, for the next batch.
    OutOfCredit,
    Done,
}

impl Interface {
    /// Starts the flow's kept packets on their way, no sooner than `ready_at`.
    pub(super) fn let_through(
        &mut self,
        destination: Destination,
        ready_at: Instant,
        cx: &mut Context<'_>,
    ) {
        let Some(flow) = self.flows.get_mut(&destination) else {
            return;
        };
        flow.reached_driver = true;
        if !matches!(flow.passage, Passage::Keeping | Passage::Closed { .. }) {
            return;
        }
        if flow.kept.is_empty() {
            self.open(destination, cx);
        } else if ready_at > cx.shared.now {
            self.pause(destination, Passage::Settling, ready_at, cx);
        } else {
            self.lead(destination, cx);
        }
    }

    fn pause(
        &mut self,
        destination: Destination,
        passage: Passage,
        until: Instant,
        cx: &mut Context<'_>,
    ) {
        if let Some(flow) = self.flows.get_mut(&destination) {
            flow.passage = passage;
            cx.shared.timers.set(self.timer(InterfaceTimer::Proceed(destination)), until);
        }
    }

    pub(super) fn proceed(&mut self, destination: Destination, cx: &mut Context<'_>) {
        match self.flows.get(&destination).map(|flow| flow.passage) {
            Some(Passage::Settling) => self.lead(destination, cx),
            Some(Passage::Leading | Passage::Paused) => self.start_replaying(destination, cx),
            _ => {}
        }
    }

    fn lead(&mut self, destination: Destination, cx: &mut Context<'_>) {
        self.pause(destination, Passage::Leading, cx.shared.now + LEAD_PATIENCE, cx);
        // From now on the gate lets the sender overtake rather than drop its packets.
        if let Some(replayed) = self.flows.get(&destination).map(Flow::replayed) {
            self.set_open(destination, replayed, cx);
        }
        self.send(destination, true, cx);
    }

    pub(super) fn on_lead_taken(&mut self, destination: Destination, cx: &mut Context<'_>) {
        let Some(flow) =
            self.flows.get(&destination).filter(|flow| flow.passage == Passage::Leading)
        else {
            return;
        };
        let Some(group) = self.groups.get(&flow.mgid) else {
            return;
        };
        if group.hold.is_some() || group.receiver {
            return self.start_replaying(destination, cx);
        }
        // The join was the driver's own, so the switches are only now being programmed.
        if group.creation.is_some() {
            cx.port.ask(Lane::User(flow.sender), Request::Group(flow.mgid));
        }
        self.pause(destination, Passage::Paused, cx.shared.now + SWITCH_DELAY, cx);
    }

    fn start_replaying(&mut self, destination: Destination, cx: &mut Context<'_>) {
        cx.shared.timers.stop(self.timer(InterfaceTimer::Proceed(destination)));
        if let Some(flow) = self.flows.get_mut(&destination) {
            flow.passage = Passage::Replaying;
            cx.shared.replaying.push_back((self.link.index, destination));
        }
    }

    /// A packet has come for a flow whose earlier ones are on their way or gone.
    pub(super) fn keep_up(&mut self, destination: Destination, sender: Uid, cx: &mut Context<'_>) {
        let Some(flow) = self.flows.get_mut(&destination) else {
            return;
        };
        flow.arrivals += u32::from(matches!(flow.passage, Passage::Open | Passage::Replaying));
        if flow.passage == Passage::Open {
            self.start_replaying(destination, cx);
        } else if !cx.shared.kept_bytes.has_room(sender, NEARLY_FULL, KEPT_BYTES) {
            let overtaking = flow.latest.far_ahead();
            self.set_open(destination, overtaking, cx);
        }
    }

    /// Replays one packet of the flow, out of its own arrivals or the node's `batch`.
    pub(crate) fn replay_one(
        &mut self,
        destination: Destination,
        batch: &mut u32,
        cx: &mut Context<'_>,
    ) -> ReplayStep {
        let Some(flow) =
            self.flows.get_mut(&destination).filter(|flow| flow.passage == Passage::Replaying)
        else {
            return ReplayStep::Done;
        };
        if flow.kept.is_empty() {
            self.open(destination, cx);
            return ReplayStep::Done;
        }
        let credit = if flow.arrivals > 0 { &mut flow.arrivals } else { batch };
        if *credit == 0 {
            // This lets the gate see how far the sender is ahead, and open if that is too far.
            let replayed = flow.replayed();
            self.set_open(destination, replayed, cx);
            return ReplayStep::OutOfCredit;
        }
        *credit -= 1;
        self.send(destination, false, cx);
        ReplayStep::Sent
    }

    fn send(&mut self, destination: Destination, lead: bool, cx: &mut Context<'_>) {
        let Some(packet) = self.take_kept(destination, cx) else {
            return;
        };
        let Some(flow) = self.flows.get_mut(&destination) else {
            return;
        };
        flow.counts.replayed += 1;
        self.counts.packets.replayed += 1;
        let mgid = flow.mgid;
        self.act(InterfaceAction::Replay { destination, mgid, packet, lead }, cx);
    }

    pub(super) fn on_congested(
        &mut self,
        destination: Destination,
        packet: Packet,
        cx: &mut Context<'_>,
    ) {
        let Some(flow) = self.flows.get_mut(&destination) else {
            return;
        };
        flow.counts.replayed = flow.counts.replayed.saturating_sub(1);
        self.counts.packets.replayed = self.counts.packets.replayed.saturating_sub(1);
        flow.congestions += 1;
        let passage = match flow.passage {
            Passage::Leading if flow.congestions <= CONGESTIONS => Passage::Settling,
            Passage::Replaying if flow.congestions <= CONGESTIONS => Passage::Paused,
            _ => {
                flow.counts.overflowed += 1;
                self.counts.packets.overflowed += 1;
                return self.on_lead_taken(destination, cx);
            }
        };
        self.keep(destination, packet, true, cx);
        self.pause(destination, passage, cx.shared.now + REPLAY_TICK, cx);
    }

    fn open(&mut self, destination: Destination, cx: &mut Context<'_>) {
        let Some(flow) = self.flows.get_mut(&destination) else {
            return;
        };
        flow.passage = Passage::Open;
        flow.arrivals = 0;
        flow.congestions = 0;
        let replayed = flow.replayed();
        self.set_open(destination, replayed, cx);
    }

    fn set_open(&self, destination: Destination, replayed: Sequence, cx: &mut Context<'_>) {
        self.act(InterfaceAction::SetGate(destination, Some(GateRule::Open { replayed })), cx);
    }
}
