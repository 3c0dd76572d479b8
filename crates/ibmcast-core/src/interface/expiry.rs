//! Letting go of idle flows. Running flows never reach the daemon, so the gate is asked about them.

use std::time::Duration;

use super::flow::{Flow, Passage, Verdict};
use super::{Context, Interface};
use crate::limits::{DRIVER_IDLE_MAX, DRIVER_IDLE_MIN, GATE_IDLE, TRACKED_FLOWS};
use crate::timers::InterfaceTimer;
use crate::{Cause, Destination, GateReading, InterfaceAction, Subject};

impl Interface {
    /// How long the flow may be idle before its next step towards being forgotten.
    fn idle_limit(&self, flow: &Flow, cx: &Context<'_>) -> Duration {
        let timeout = self.settings.sendonly_idle_timeout;
        let faulty = self.groups.get(&flow.mgid).is_some_and(|group| group.fault.is_some());
        let spraying = cx.shared.tracked_flows.of(flow.sender) > TRACKED_FLOWS / 16;
        match flow.verdict() {
            Verdict::Idle if flow.reached_driver => DRIVER_IDLE_MAX,
            Verdict::Idle => Duration::ZERO,
            Verdict::Refused | Verdict::Observed if spraying => GATE_IDLE,
            // The hold then ends before the driver's own, so it keeps nobody out and nothing stale.
            _ if faulty || cx.port.crowding.is_crowded(cx.shared.now) => {
                timeout.min(DRIVER_IDLE_MIN)
            }
            _ => timeout,
        }
    }

    pub(super) fn schedule_expiry(&self, destination: Destination, cx: &mut Context<'_>) {
        let Some(flow) = self.flows.get(&destination) else {
            return;
        };
        let limit = self.idle_limit(flow, cx);
        let at = cx.shared.coarse(flow.last_packet + limit, limit / 10);
        cx.shared.timers.hasten(self.timer(InterfaceTimer::Expire(destination)), at);
    }

    /// The idle limits have shrunk.
    pub(crate) fn hasten_expiry(&self, cx: &mut Context<'_>) {
        for destination in self.flows.keys() {
            self.schedule_expiry(*destination, cx);
        }
    }

    pub(super) fn on_gate_read(
        &mut self,
        destination: Destination,
        reading: GateReading,
        cx: &mut Context<'_>,
    ) {
        let now = cx.shared.now;
        let Some(flow) = self.flows.get_mut(&destination) else {
            return;
        };
        flow.last_packet = flow.last_packet.max(reading.last_packet.unwrap_or(flow.last_packet));
        let Some(flow) = self.flows.get(&destination) else {
            return;
        };
        let (mgid, sender, verdict) = (flow.mgid, flow.sender, flow.verdict());
        if verdict.is_undecided() || !flow.kept.is_empty() {
            let timer = self.timer(InterfaceTimer::Expire(destination));
            return cx.shared.timers.set(timer, now + GATE_IDLE);
        }
        if now < flow.last_packet + self.idle_limit(flow, cx) {
            return self.schedule_expiry(destination, cx);
        }
        if verdict == Verdict::Idle {
            self.counts.packets.refused += reading.dropped;
            self.forget_flow(destination, cx);
        } else {
            let ends_hold = self
                .groups
                .get(&mgid)
                .is_some_and(|group| group.pin.is_none() && group.hold.is_some());
            if ends_hold {
                let subject = Subject::Flow { interface: self.link.index, destination, sender };
                self.report(subject, Cause::Expired, cx);
            }
            self.rearm(destination, cx);
            self.schedule_expiry(destination, cx);
        }
        self.reconcile(mgid, cx);
    }

    pub(super) fn forget_flow(&mut self, destination: Destination, cx: &mut Context<'_>) {
        self.drop_kept(destination, cx);
        self.set_verdict(destination, Verdict::Idle, cx);
        let Some(flow) = self.flows.remove(&destination) else {
            return;
        };
        cx.shared.tracked_flows.remove(flow.sender, 1);
        cx.shared.timers.stop(self.timer(InterfaceTimer::Proceed(destination)));
        cx.shared.timers.stop(self.timer(InterfaceTimer::Expire(destination)));
        if let Some(group) = self.groups.get_mut(&flow.mgid) {
            group.flows.retain(|other| *other != destination);
        }
        self.act(InterfaceAction::ForgetGate(destination), cx);
    }

    /// Has the flow decided afresh at its next packet.
    pub(super) fn rearm(&mut self, destination: Destination, cx: &mut Context<'_>) {
        if let Some(flow) = self.flows.get_mut(&destination) {
            flow.passage = Passage::Keeping;
            flow.recheck.reset();
            flow.cause = None;
            self.set_verdict(destination, Verdict::Idle, cx);
            self.act(InterfaceAction::SetGate(destination, None), cx);
        }
    }
}
