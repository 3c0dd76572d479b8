//! Putting a decision about a flow into effect: allowed, refused, or left to the kernel for now.

use std::time::{Duration, Instant};

use ibmcast_proto::Mgid;

use super::flow::{Passage, Verdict};
use super::{Context, Interface};
use crate::timers::InterfaceTimer;
use crate::{Cause, Destination, GateRule, InterfaceAction, Subject};

const FIRST_RECHECK: Duration = Duration::from_millis(500);
/// A gate that a rule has closed still lets the daemon hear of the flow this often.
const DROP_INTERVAL: Duration = Duration::from_secs(60);
/// How soon a flow is decided again when the SA is there but has given no usable answer.
const DEFERRAL: Duration = Duration::from_secs(10);

impl Interface {
    pub(super) fn verdict(&self, destination: Destination) -> Option<Verdict> {
        self.flows.get(&destination).map(|flow| flow.verdict())
    }

    pub(super) fn set_verdict(
        &mut self,
        destination: Destination,
        verdict: Verdict,
        cx: &mut Context<'_>,
    ) {
        cx.shared.timers.stop(self.timer(InterfaceTimer::Decide(destination)));
        if let Some(flow) = self.flows.get_mut(&destination) {
            flow.set_verdict(verdict, cx.shared);
        }
    }

    /// The group's flows that have come as far as `verdict`.
    pub(super) fn flows_at(&self, mgid: Mgid, verdict: Verdict) -> Vec<Destination> {
        let flows = self.groups.get(&mgid).into_iter().flat_map(|group| &group.flows);
        flows.copied().filter(|flow| self.verdict(*flow) == Some(verdict)).collect()
    }

    /// Lets the flow's packets go, from `ready_at` on.
    pub(super) fn allow(
        &mut self,
        destination: Destination,
        ready_at: Instant,
        cx: &mut Context<'_>,
    ) {
        let Some(flow) = self.flows.get_mut(&destination) else {
            return;
        };
        let Some(group) = self.groups.get(&flow.mgid) else {
            return;
        };
        let mgid = flow.mgid;
        flow.recheck.reset();
        let cause = match group {
            _ if group.receiver => Cause::ReceivedHere,
            _ if group.pin.is_some() => Cause::Pinned,
            _ if cx.port.sendonly_supported == Some(false) => Cause::JoinedAsFullMember,
            _ if group.hold.is_none() => Cause::JoinedByDriver,
            _ if group.creator.is_some() => Cause::JoinedOrCreated,
            _ => Cause::JoinedExisting,
        };
        self.conclude(destination, Verdict::Allowed, cause, cx);
        self.let_through(destination, ready_at, cx);
        self.reconcile(mgid, cx);
    }

    /// Drops the flow's packets and closes its gate for a while.
    pub(super) fn refuse(&mut self, destination: Destination, cause: Cause, cx: &mut Context<'_>) {
        self.drop_kept(destination, cx);
        let Some(flow) = self.flows.get_mut(&destination) else {
            return;
        };
        let longest = self.settings.recheck_interval;
        let pause = match cause {
            Cause::NoNeighbour | Cause::NoCarrier => Duration::ZERO,
            Cause::DroppedByRule => DROP_INTERVAL,
            Cause::NoListener | Cause::NoListenerByRule => {
                flow.recheck.next(FIRST_RECHECK, longest)
            }
            // These tend to come for many groups at once.
            _ => flow.recheck.next(FIRST_RECHECK * 4, longest),
        };
        let (mgid, until) = (flow.mgid, cx.shared.between(pause - pause / 10, pause));
        self.close(destination, until, cx);
        self.conclude(destination, Verdict::Refused, cause, cx);
        self.reconcile(mgid, cx);
    }

    pub(super) fn close(&mut self, destination: Destination, until: Instant, cx: &mut Context<'_>) {
        if let Some(flow) = self.flows.get_mut(&destination) {
            flow.passage = Passage::Closed { until };
            self.act(InterfaceAction::SetGate(destination, Some(GateRule::Closed { until })), cx);
        }
    }

    /// No decision can be had now. Delivery outranks policy, so the kernel gets the packets.
    pub(super) fn defer(&mut self, destination: Destination, cx: &mut Context<'_>) {
        let Some(flow) = self.flows.get(&destination) else {
            return;
        };
        let mgid = flow.mgid;
        let exempt = self
            .groups
            .get(&mgid)
            .is_some_and(|group| group.creator.is_some() || group.pin.is_some());
        if !flow.reached_driver {
            // What was closed stays closed: no receiver can have joined at an SA that does not answer.
            if let Some(cause) = flow.cause.clone().filter(Cause::is_lasting_refusal) {
                return self.refuse(destination, cause, cx);
            }
            if !exempt && !self.is_within_cap(flow.sender) {
                let cause = Cause::CapReached(self.settings.max_created_groups);
                return self.refuse(destination, cause, cx);
            }
            if !exempt {
                self.count_as_created(destination);
            }
        }
        self.conclude(destination, Verdict::Deferred, Cause::Undecided, cx);
        let retry = cx.shared.within(DEFERRAL);
        cx.shared.timers.set(self.timer(InterfaceTimer::Decide(destination)), retry);
        self.let_through(destination, cx.shared.now, cx);
        self.reconcile(mgid, cx);
    }

    /// Records a decision, and reports it if it differs from the last.
    pub(super) fn conclude(
        &mut self,
        destination: Destination,
        verdict: Verdict,
        cause: Cause,
        cx: &mut Context<'_>,
    ) {
        self.set_verdict(destination, verdict, cx);
        self.schedule_expiry(destination, cx);
        let Some(flow) = self.flows.get_mut(&destination) else {
            return;
        };
        if flow.cause.replace(cause.clone()).as_ref() != Some(&cause) {
            let subject =
                Subject::Flow { interface: self.link.index, destination, sender: flow.sender };
            self.report(subject, cause, cx);
        }
    }
}
