//! The policy: what happens to a flow's packets.

use std::time::Duration;

use ibmcast_proto::{ChosenAttributes, GroupRecord, Mgid, Reply, Request, SaStatus};

use super::flow::Verdict;
use super::group::Creation;
use super::join::LONGEST_RETRY;
use super::{Context, Interface};
use crate::limits::{SILENCE, SWITCH_DELAY};
use crate::port::{Job, Lane};
use crate::settings::{InterfaceSettings, Policy};
use crate::timers::InterfaceTimer;
use crate::{Cause, Destination, Uid};

/// By then the kernel has given up on the neighbour, so a question still in the backlog is of no use.
const SOLICITATION_LIFE: Duration = Duration::from_secs(3);

/// The policy for a destination, and the cause to give if that leaves its group missing.
pub(super) fn policy(
    settings: &InterfaceSettings,
    destination: Destination,
    mgid: Mgid,
) -> (Policy, Cause) {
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
            let member = group.is_received_or_pinned();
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
                cx.shared.timers.set(timer, cx.shared.now + SOLICITATION_LIFE);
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
        let Some(flow) = self.flows.get(&destination) else {
            return;
        };
        let mgid = flow.mgid;
        match flow.verdict() {
            Verdict::Waiting if self.link.carrier => self.defer(destination, cx),
            Verdict::Waiting => self.refuse(destination, Cause::NoCarrier, cx),
            Verdict::Deferred if self.is_ready(cx) => self.decide(destination, cx),
            Verdict::Asking => {
                self.refuse(destination, Cause::NoNeighbour, cx);
                if self.flows_at(mgid, Verdict::Asking).is_empty()
                    && self.groups.get(&mgid).is_none_or(|group| group.check.is_none())
                {
                    cx.port.scheduler.finish(Job::Ask(Request::Group(mgid)), cx.shared);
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
        let refused_before =
            self.groups.get(&record.mgid).is_some_and(|group| group.hold_retry.failures() > 0);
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

    pub(super) fn count_as_created(&mut self, destination: Destination) {
        let Some(flow) = self.flows.get(&destination) else {
            return;
        };
        if let Some(group) = self.groups.get_mut(&flow.mgid).filter(|group| group.creator.is_none())
        {
            group.creator = Some(flow.sender);
            self.created.add(flow.sender, 1);
        }
    }

    fn join(&mut self, destination: Destination, cx: &mut Context<'_>) {
        let Some(mgid) = self.flows.get(&destination).map(|flow| flow.mgid) else {
            return;
        };
        if cx.shared.timers.is_set(self.timer(InterfaceTimer::Hold(mgid)))
            && let Some(group) = self.groups.get(&mgid).filter(|group| group.hold.is_none())
        {
            // The last join failed. With a sender waiting, the next is not put off for long.
            cx.shared
                .timers
                .hasten(self.timer(InterfaceTimer::Hold(mgid)), cx.shared.now + LONGEST_RETRY);
            return match group.doubtful {
                true => self.defer(destination, cx),
                false => self.refuse(destination, Cause::JoinRefused, cx),
            };
        }
        self.set_verdict(destination, Verdict::Joining, cx);
        self.reconcile(mgid, cx);
    }
}
