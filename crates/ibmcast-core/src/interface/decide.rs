//! The policy: what happens to a flow's packets.

use std::time::{Duration, Instant};

use ibmcast_proto::{ChosenAttributes, GroupRecord, Mgid, Reply, Request, SaStatus};

use super::flow::{Passage, Verdict};
use super::group::Creation;
use super::join::LONGEST_RETRY;
use super::{Context, Interface};
use crate::limits::{SILENCE, SWITCH_DELAY};
use crate::port::{Job, Lane};
use crate::settings::{InterfaceSettings, Policy};
use crate::timers::InterfaceTimer;
use crate::{Cause, Destination, GateMode, GateRule, InterfaceAction, Subject, Uid};

const FIRST_RECHECK: Duration = Duration::from_millis(500);
/// A gate that a rule has closed still lets the daemon hear of the flow this often.
const DROP_INTERVAL: Duration = Duration::from_secs(60);
/// How soon a flow is decided again when the SA is there but has given no usable answer.
const DEFERRAL: Duration = Duration::from_secs(10);

/// By then the kernel has given up on the neighbour, so a question still in the backlog is of no use.
const SOLICITATION_LIFE: Duration = Duration::from_secs(3);

/// The policy for a destination, and the cause to give if that leaves its group missing.
fn policy(settings: &InterfaceSettings, destination: Destination, mgid: Mgid) -> (Policy, Cause) {
    if mgid.is_solicited_node() && destination.control {
        return (Policy::JoinExisting, Cause::NoNeighbour);
    }
    let rule = settings.rule_for(destination.address);
    match rule.filter(|rule| !(*rule == Policy::Drop && destination.control)) {
        Some(Policy::Drop) => (Policy::Drop, Cause::DroppedByRule),
        Some(rule) => (rule, Cause::NoListenerByRule),
        None if settings.create_sendonly_mcast_groups => (Policy::Create, Cause::NoListener),
        None => (Policy::JoinExisting, Cause::NoListener),
    }
}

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
        cx.shared
            .timers
            .stop(self.timer(InterfaceTimer::Decide(destination)));
        if let Some(flow) = self.flows.get_mut(&destination) {
            flow.set_verdict(verdict, cx.shared);
        }
    }

    /// The group's flows that have come as far as `verdict`.
    pub(super) fn flows_at(&self, mgid: Mgid, verdict: Verdict) -> Vec<Destination> {
        let flows = self
            .groups
            .get(&mgid)
            .into_iter()
            .flat_map(|group| &group.flows);
        flows
            .copied()
            .filter(|flow| self.verdict(*flow) == Some(verdict))
            .collect()
    }

    pub(super) fn decide(&mut self, destination: Destination, cx: &mut Context<'_>) {
        let Some(flow) = self.flows.get(&destination) else {
            return;
        };
        let Some(group) = self.groups.get(&flow.mgid) else {
            return;
        };
        let (mgid, user, now) = (flow.mgid, flow.sender, cx.shared.now);
        let (policy, missing) = policy(&self.settings, destination, mgid);
        if !self.acts(cx.shared) {
            let member = group.receiver || group.pin.is_some();
            let cause = Cause::Observed { policy, member };
            self.conclude(destination, Verdict::Observed, cause, cx);
            return self.let_through(destination, now, cx);
        }
        if policy == Policy::Drop {
            return self.refuse(destination, missing, cx);
        }
        if group.receiver {
            return self.allow(destination, now, cx);
        }
        if let Some(since) = group.held_since() {
            return self.allow(destination, since + SWITCH_DELAY, cx);
        }
        if cx.port.scheduler.is_silent() {
            return self.defer(destination, cx);
        }
        if !self.is_ready(cx) {
            self.wait(destination, cx);
            return self.urge_attach(cx);
        }
        if group.pin.is_some() || group.hold.is_some() {
            self.join(destination, cx);
        } else if policy == Policy::Create && self.limit_reached(user, cx).is_none() {
            self.create(destination, Creation::Unasked, cx);
        } else {
            self.set_verdict(destination, Verdict::Asking, cx);
            cx.port.ask(Lane::User(user), Request::Group(mgid));
            if user == Uid::SOLICITATIONS {
                let timer = self.timer(InterfaceTimer::Decide(destination));
                cx.shared
                    .timers
                    .set(timer, cx.shared.now + SOLICITATION_LIFE);
            }
        }
    }

    pub(super) fn wait(&mut self, destination: Destination, cx: &mut Context<'_>) {
        self.set_verdict(destination, Verdict::Waiting, cx);
        let timer = self.timer(InterfaceTimer::Decide(destination));
        if let Some(flow) = self.flows.get_mut(&destination) {
            let since = *flow.waiting_since.get_or_insert(cx.shared.now);
            cx.shared.timers.set(timer, since + SILENCE);
        }
    }

    pub(super) fn on_decide_timer(&mut self, destination: Destination, cx: &mut Context<'_>) {
        match self.verdict(destination) {
            Some(Verdict::Waiting) if self.link.carrier => self.defer(destination, cx),
            Some(Verdict::Waiting) => self.refuse(destination, Cause::NoCarrier, cx),
            Some(Verdict::Deferred) if self.is_ready(cx) => self.decide(destination, cx),
            Some(Verdict::Asking) => {
                let mgid = Mgid::for_address(destination.address, self.link.broadcast);
                self.refuse(destination, Cause::NoNeighbour, cx);
                if self.flows_at(mgid, Verdict::Asking).is_empty()
                    && self
                        .groups
                        .get(&mgid)
                        .is_none_or(|group| group.check.is_none())
                {
                    cx.port
                        .scheduler
                        .finish(Job::Ask(Request::Group(mgid)), cx.shared);
                }
            }
            _ => {}
        }
    }

    /// The SA has said whether a group exists.
    pub(super) fn decide_on_reply(&mut self, mgid: Mgid, reply: &Reply, cx: &mut Context<'_>) {
        if let Reply::Group(record) = reply {
            self.learn_from_drivers_join(record, cx);
        }
        for destination in self.flows_at(mgid, Verdict::Asking) {
            match reply {
                Reply::Group(record) => self.on_existing(destination, record, cx),
                Reply::Refused(SaStatus::NO_RECORDS) => self.on_missing(destination, mgid, cx),
                _ => self.defer(destination, cx),
            }
        }
    }

    fn on_existing(
        &mut self,
        destination: Destination,
        record: &GroupRecord,
        cx: &mut Context<'_>,
    ) {
        let refused_before = self
            .groups
            .get(&record.mgid)
            .is_some_and(|group| group.hold_retry.failures() > 0);
        // Only the SA can say that a join fails; the values then tell why, and spare it another.
        match self.unjoinable(record).filter(|_| refused_before) {
            Some(cause) => self.refuse(destination, cause, cx),
            None => self.join(destination, cx),
        }
    }

    /// How a group differs from the broadcast group, which makes Linux unable to join it.
    pub(super) fn unjoinable(&self, record: &GroupRecord) -> Option<Cause> {
        let differences = ChosenAttributes::from(self.inherited()?).differences(&record.attributes);
        (!differences.is_empty()).then_some(Cause::Unjoinable(differences))
    }

    fn on_missing(&mut self, destination: Destination, mgid: Mgid, cx: &mut Context<'_>) {
        let Some(user) = self.flows.get(&destination).map(|flow| flow.sender) else {
            return;
        };
        let (policy, missing) = policy(&self.settings, destination, mgid);
        if policy != Policy::Create {
            return self.refuse(destination, missing, cx);
        }
        match self.limit_reached(user, cx) {
            Some(limit) if !self.claim_probe(user, cx) => self.refuse(destination, limit, cx),
            _ => self.create(destination, Creation::OfMissingGroup, cx),
        }
    }

    fn create(&mut self, destination: Destination, creation: Creation, cx: &mut Context<'_>) {
        self.count_as_created(destination);
        let mgid = self.flows.get(&destination).map(|flow| flow.mgid);
        if let Some(group) = mgid.and_then(|mgid| self.groups.get_mut(&mgid)) {
            group.creation = Some(creation);
        }
        self.join(destination, cx);
    }

    fn count_as_created(&mut self, destination: Destination) {
        let Some(flow) = self.flows.get(&destination) else {
            return;
        };
        if let Some(group) = self
            .groups
            .get_mut(&flow.mgid)
            .filter(|group| group.creator.is_none())
        {
            group.creator = Some(flow.sender);
            self.created.add(flow.sender, 1);
        }
    }

    fn join(&mut self, destination: Destination, cx: &mut Context<'_>) {
        let Some(mgid) = self.flows.get(&destination).map(|flow| flow.mgid) else {
            return;
        };
        if cx
            .shared
            .timers
            .is_set(self.timer(InterfaceTimer::Hold(mgid)))
            && let Some(group) = self.groups.get(&mgid).filter(|group| group.hold.is_none())
        {
            // The last join failed. With a sender waiting, the next is not put off for long.
            cx.shared.timers.hasten(
                self.timer(InterfaceTimer::Hold(mgid)),
                cx.shared.now + LONGEST_RETRY,
            );
            return match group.doubtful {
                true => self.defer(destination, cx),
                false => self.refuse(destination, Cause::JoinRefused, cx),
            };
        }
        self.set_verdict(destination, Verdict::Joining, cx);
        self.reconcile(mgid, cx);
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
            self.act(
                InterfaceAction::SetGate(destination, Some(GateRule::Closed { until })),
                cx,
            );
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
        cx.shared
            .timers
            .set(self.timer(InterfaceTimer::Decide(destination)), retry);
        self.let_through(destination, cx.shared.now, cx);
        self.reconcile(mgid, cx);
    }

    /// Takes on a flow that the kernel is already carrying. Its gate is open while it is decided.
    pub(super) fn adopt(&mut self, destination: Destination, cx: &mut Context<'_>) {
        self.let_through(destination, cx.shared.now, cx);
        self.set_verdict(destination, Verdict::Deferred, cx);
        self.schedule_expiry(destination, cx);
        if self.is_ready(cx) || self.is_dropped(destination) {
            self.decide(destination, cx);
        }
    }

    /// The interface no longer acts, so the flow is the kernel's.
    pub(super) fn stand_aside(&mut self, destination: Destination, cx: &mut Context<'_>) {
        // A spray's backlog must not become groups just because the daemon stops.
        if self.verdict(destination).is_some_and(Verdict::is_undecided) {
            self.defer(destination, cx);
        }
        if self.gate == GateMode::Observing {
            self.decide(destination, cx);
        } else if self
            .flows
            .get(&destination)
            .is_some_and(|flow| matches!(flow.passage, Passage::Closed { .. }))
        {
            self.rearm(destination, cx);
        } else {
            self.set_verdict(destination, Verdict::Idle, cx);
        }
    }

    fn is_dropped(&self, destination: Destination) -> bool {
        let mgid = Mgid::for_address(destination.address, self.link.broadcast);
        policy(&self.settings, destination, mgid).0 == Policy::Drop
    }

    /// New settings reach the flows that they concern, and no others.
    pub(super) fn review_flows(&mut self, old: &InterfaceSettings, cx: &mut Context<'_>) {
        let limits = |settings: &InterfaceSettings| {
            (
                settings.max_created_groups,
                settings.mlid_reserve,
                settings.recheck_interval,
            )
        };
        let limits_changed = limits(old) != limits(&self.settings);
        for destination in self.destinations() {
            let mgid = Mgid::for_address(destination.address, self.link.broadcast);
            let changed =
                policy(old, destination, mgid) != policy(&self.settings, destination, mgid);
            match self.verdict(destination) {
                Some(Verdict::Refused) if changed || limits_changed => self.rearm(destination, cx),
                Some(Verdict::Observed) if changed => self.decide(destination, cx),
                Some(Verdict::Idle | Verdict::Observed) | None => {}
                // A flow that is running has its group, so only `drop` changes anything for it.
                Some(_) if changed && self.is_dropped(destination) => self.decide(destination, cx),
                Some(_) => {}
            }
        }
    }

    /// Records a decision, and reports it if it differs from the last.
    fn conclude(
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
            let subject = Subject::Flow {
                interface: self.link.index,
                destination,
                sender: flow.sender,
            };
            self.report(subject, cause, cx);
        }
    }
}
