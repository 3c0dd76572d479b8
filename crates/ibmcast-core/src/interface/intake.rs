//! Taking in diverted packets, within each user's share of memory.

use ibmcast_proto::{Mgid, Request};

use super::flow::{Flow, Passage, Verdict};
use super::{Context, Interface};
use crate::limits::{FLOWS_PER_GROUP, KEPT_BYTES, TRACKED_FLOWS, UNDECIDED_FLOWS};
use crate::port::{Job, Lane};
use crate::timers::InterfaceTimer;
use crate::{Cause, Destination, InterfaceAction, Packet, Subject, Uid};

/// What keeping a packet costs beyond its bytes.
const PACKET_OVERHEAD: usize = 80;

fn weight(packet: &Packet) -> usize {
    packet.bytes.len() + PACKET_OVERHEAD
}

impl Interface {
    pub(super) fn take_in(
        &mut self,
        destination: Destination,
        packet: Packet,
        cx: &mut Context<'_>,
    ) {
        let (now, sender) = (cx.shared.now, packet.sender);
        let Some(flow) = self.track(destination, sender, cx) else {
            self.counts.packets.overflowed += 1;
            return;
        };
        flow.last_packet = now;
        flow.latest = packet.sequence;
        let needs_decision = match flow.passage {
            // The gate diverted this one just before it closed.
            Passage::Closed { until } if now < until => {
                flow.counts.refused += 1;
                self.counts.packets.refused += 1;
                return;
            }
            Passage::Closed { .. } => true,
            Passage::Open => packet.first,
            Passage::Keeping => true,
            _ => false,
        };
        if needs_decision {
            flow.passage = Passage::Keeping;
        }
        let under_way = flow.verdict().is_undecided();
        // A spray that touched the group first must not decide another user's lane and limits.
        let tracked = |user| cx.shared.tracked_flows.of(user);
        let changes_hands =
            needs_decision && !destination.control && tracked(sender) < tracked(flow.sender);
        if changes_hands {
            flow.hand_to(sender, cx.shared);
        }
        let kept = cx.shared.kept_bytes.has_room(sender, weight(&packet), KEPT_BYTES);
        if kept {
            flow.counts.kept += 1;
            self.counts.packets.kept += 1;
            self.keep(destination, packet, false, cx);
        } else {
            flow.counts.overflowed += 1;
            self.counts.packets.overflowed += 1;
        }
        if !needs_decision {
            self.keep_up(destination, sender, cx);
        } else if !under_way {
            self.decide(destination, cx);
        } else if changes_hands {
            self.change_lane(destination, cx);
        }
    }

    fn change_lane(&self, destination: Destination, cx: &mut Context<'_>) {
        let Some(flow) = self.flows.get(&destination) else {
            return;
        };
        for job in [Job::Ask(Request::Group(flow.mgid)), Job::Hold(self.link.index, flow.mgid)] {
            if cx.port.scheduler.has(job) {
                cx.port.scheduler.submit(Lane::User(flow.sender), job);
            }
        }
    }

    /// An observing gate let a flow start.
    pub(super) fn on_observed(
        &mut self,
        destination: Destination,
        user: Uid,
        cx: &mut Context<'_>,
    ) {
        let now = cx.shared.now;
        let Some(flow) = self.track(destination, user, cx) else {
            return;
        };
        flow.last_packet = now;
        flow.reached_driver = true;
        if !self.acts(cx.shared) {
            self.decide(destination, cx);
        } else if self.verdict(destination) == Some(Verdict::Idle) {
            self.adopt(destination, cx);
        }
    }

    /// The flow to `destination`, made if need be, unless `sender` has too many.
    fn track(
        &mut self,
        destination: Destination,
        sender: Uid,
        cx: &mut Context<'_>,
    ) -> Option<&mut Flow> {
        if !self.flows.contains_key(&destination) {
            let mgid = Mgid::for_address(destination.address, self.link.broadcast);
            let sender = if destination.control && mgid.is_solicited_node() {
                Uid::SOLICITATIONS
            } else {
                sender
            };
            let aliases = self.groups.get(&mgid).into_iter().flat_map(|group| &group.flows);
            let aliases = aliases
                .filter(|alias| self.flows.get(alias).is_some_and(|flow| flow.sender == sender));
            if aliases.count() >= FLOWS_PER_GROUP
                || !cx.shared.tracked_flows.has_room(sender, 1, TRACKED_FLOWS)
                || cx.shared.undecided_flows.of(sender) >= UNDECIDED_FLOWS
            {
                self.act(InterfaceAction::ForgetGate(destination), cx);
                self.report(Subject::Place, Cause::TooManyGroups(sender), cx);
                return None;
            }
            cx.shared.tracked_flows.add(sender, 1);
            self.flows.insert(destination, Flow::new(mgid, sender, cx.shared.now));
            self.groups.entry(mgid).or_default().flows.push(destination);
        }
        self.flows.get_mut(&destination)
    }

    pub(super) fn keep(
        &mut self,
        destination: Destination,
        packet: Packet,
        in_front: bool,
        cx: &mut Context<'_>,
    ) {
        let Some(flow) = self.flows.get_mut(&destination) else {
            return;
        };
        cx.shared.kept_bytes.add(packet.sender, weight(&packet));
        self.kept_packets += 1;
        if in_front {
            flow.kept.push_front(packet);
        } else {
            flow.kept.push_back(packet);
        }
    }

    pub(super) fn take_kept(
        &mut self,
        destination: Destination,
        cx: &mut Context<'_>,
    ) -> Option<Packet> {
        let flow = self.flows.get_mut(&destination)?;
        let packet = flow.kept.pop_front()?;
        if flow.kept.is_empty() {
            flow.kept.shrink_to_fit();
        }
        cx.shared.kept_bytes.remove(packet.sender, weight(&packet));
        self.kept_packets -= 1;
        if self.kept_packets == 0 && self.gate_deadline.is_some() {
            cx.shared.timers.hasten(self.timer(InterfaceTimer::GateMode), cx.shared.now);
        }
        Some(packet)
    }

    pub(super) fn drop_kept(&mut self, destination: Destination, cx: &mut Context<'_>) {
        let dropped = std::iter::from_fn(|| self.take_kept(destination, cx)).count() as u64;
        self.counts.packets.refused += dropped;
        if let Some(flow) = self.flows.get_mut(&destination) {
            flow.counts.refused += dropped;
        }
    }
}
