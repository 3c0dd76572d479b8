//! Getting an interface ready to hold groups, at start and after every port event.
//!
//! A hold is filled in from the kernel's record of the broadcast group. Taken before the driver has
//! that record, it raises a kernel warning. So the SA must first confirm the group, and the kernel
//! then that it has joined.

use std::time::Duration;

use ibmcast_proto::{GroupAttributes, JoinState, QKey, Reply, Request, SaStatus};

use super::flow::Verdict;
use super::pressure::Pressure;
use super::{Context, Interface};
use crate::cause::NodeCause;
use crate::port::{Job, Lane};
use crate::timers::InterfaceTimer;
use crate::{Cause, InterfaceAction, Subject};

/// How long the SA's list of abilities is waited for.
const SURVEY_PATIENCE: Duration = Duration::from_millis(250);
const FIRST_BIND_RETRY: Duration = Duration::from_millis(20);
const PROMPT_BIND_RETRY: Duration = Duration::from_millis(200);
const LONGEST_BIND_RETRY: Duration = Duration::from_secs(2);
/// After a new SM the driver may need a second and a third try to rejoin, 2 and 4 s apart, and
/// nothing says when it has. For that long, failures are no news and are retried promptly.
const QUIET_BIND_FAILURES: u32 = 40;
const FIRST_BROADCAST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_BROADCAST_RETRY: Duration = Duration::from_secs(30);

/// After a new SM every kernel in the cluster rejoins at once. Pins follow soon; what is not urgent
/// is spread out behind them.
const PINS_AFTER_RESET: [Duration; 2] = [Duration::from_millis(400), Duration::from_secs(1)];
const REST_AFTER_RESET: [Duration; 2] = [Duration::from_secs(4), Duration::from_millis(4500)];
/// From being ready until a deferred flow is decided, and the port audited.
const SPREAD_AFTER_RESET: [Duration; 2] = [Duration::from_secs(2), Duration::from_millis(20_500)];
const SPREAD_AFTER_START: [Duration; 2] = [Duration::from_millis(500), Duration::from_secs(2)];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Standing {
    /// The link or the port is down, or the SA has not been asked since.
    Down,
    /// The SA is being asked this about the broadcast group.
    Asking(Request),
    /// The broadcast group exists, with these values.
    Confirmed(GroupAttributes),
    Ready(GroupAttributes),
}

impl Interface {
    /// The broadcast group's values, which every group of the partition has.
    pub(super) fn inherited(&self) -> Option<GroupAttributes> {
        match self.standing {
            Standing::Confirmed(attributes) | Standing::Ready(attributes) => Some(attributes),
            Standing::Down | Standing::Asking(_) => None,
        }
    }

    pub(super) fn is_ready(&self, cx: &Context<'_>) -> bool {
        matches!(self.standing, Standing::Ready(_)) && !cx.port.scheduler.is_silent()
    }

    /// With `umcast` a hold would hide its group from receivers, and with Q_Key 0 the kernel warns
    /// about every rdma_cm join.
    pub(super) fn may_use_rdma_cm(&self) -> bool {
        !self.link.umcast && self.inherited().is_none_or(|values| values.qkey != QKey(0))
    }

    /// Takes the next step towards being ready.
    pub(crate) fn attach(&mut self, cx: &mut Context<'_>) {
        if !(self.acts(cx.shared) && self.link.up && cx.port.state.active) {
            return;
        }
        let pkey = self.link.broadcast.pkey();
        if !cx.port.state.is_in_partition(pkey) {
            self.detach(cx);
            return self.set_obstacle(Cause::NotInPartition(pkey), cx);
        }
        if let Standing::Confirmed(needed) = self.standing
            && !self.link.carrier
        {
            let (rate, mtu) = (cx.port.state.rate, Some(cx.port.state.mtu));
            if let Some(shortfall) =
                NodeCause::shortfalls(self.link.broadcast, &needed, rate, mtu).into_iter().next()
            {
                self.set_obstacle(Cause::Node(shortfall), cx);
            }
        }
        match self.standing {
            Standing::Down => {
                self.ask_about_broadcast(Request::Group(self.link.broadcast), cx);
                cx.port.survey();
            }
            Standing::Confirmed(_) if self.link.carrier && self.may_use_rdma_cm() => {
                self.act(InterfaceAction::BindHolds, cx);
            }
            Standing::Confirmed(_) if self.link.carrier => self.on_holds_bound(Ok(()), cx),
            Standing::Confirmed(_) | Standing::Asking(_) | Standing::Ready(_) => {}
        }
    }

    /// A packet is waiting, so the interface gets ready at once unless it is backing off.
    pub(super) fn urge_attach(&mut self, cx: &mut Context<'_>) {
        if self.standing == Standing::Down && self.attach_retry.failures() == 0 {
            self.attach(cx);
        }
    }

    fn ask_about_broadcast(&mut self, request: Request, cx: &mut Context<'_>) {
        self.standing = Standing::Asking(request);
        cx.port.ask(Lane::Link, request);
    }

    pub(super) fn attach_on_reply(
        &mut self,
        request: Request,
        reply: &Reply,
        cx: &mut Context<'_>,
    ) {
        if request == Request::Capabilities {
            self.attach(cx);
            return self.on_abilities_changed(cx);
        }
        if self.standing != Standing::Asking(request) {
            return;
        }
        let may_create = self.settings.create_broadcast_group && self.acts(cx.shared);
        let obstacle = match (request, reply) {
            (_, Reply::Group(record)) => {
                if matches!(request, Request::Join { .. }) {
                    self.report(Subject::Place, Cause::BroadcastCreated(record.attributes), cx);
                }
                return self.on_confirmed(record.attributes, cx);
            }
            (Request::Group(mgid), Reply::Refused(SaStatus::NO_RECORDS)) if may_create => {
                // The full bit is the one that the driver is about to take, and will give back.
                let attributes = self.settings.attributes.over(GroupAttributes::IPOIB_DEFAULT);
                let (pkey, state) = (mgid.pkey(), JoinState::Full);
                let join = Request::Join { mgid, pkey, state, attributes, mlid: None };
                return self.ask_about_broadcast(join, cx);
            }
            (Request::Group(mgid), _) => Some(Cause::NoBroadcastGroup(mgid.pkey())),
            // One refusal may only mean that another node was first, with other values.
            (_, Reply::Refused(status)) if self.attach_retry.failures() > 0 => {
                Some(Cause::BroadcastRefused(*status))
            }
            _ => None,
        };
        if let Some(obstacle) = obstacle {
            self.set_obstacle(obstacle, cx);
        }
        self.standing = Standing::Down;
        self.retry_attach(FIRST_BROADCAST_RETRY, LONGEST_BROADCAST_RETRY, cx);
    }

    fn on_confirmed(&mut self, attributes: GroupAttributes, cx: &mut Context<'_>) {
        self.standing = Standing::Confirmed(attributes);
        self.attach_retry.reset();
        self.obstacle = None;
        self.compare_attributes(cx);
        cx.port.survey();
        if cx.port.is_surveying() {
            let timer = self.timer(InterfaceTimer::Attach);
            cx.shared.timers.set(timer, cx.shared.now + SURVEY_PATIENCE);
        } else {
            self.attach(cx);
        }
    }

    pub(super) fn on_holds_bound(&mut self, outcome: Result<(), String>, cx: &mut Context<'_>) {
        let Standing::Confirmed(attributes) = self.standing else {
            return;
        };
        if let Err(reason) = outcome {
            if self.attach_retry.failures() < QUIET_BIND_FAILURES {
                return self.retry_attach(FIRST_BIND_RETRY, PROMPT_BIND_RETRY, cx);
            }
            self.set_obstacle(Cause::CannotHold(reason), cx);
            return self.retry_attach(FIRST_BIND_RETRY, LONGEST_BIND_RETRY, cx);
        }
        self.standing = Standing::Ready(attributes);
        self.attach_retry.reset();
        self.obstacle = None;
        cx.shared.timers.stop(self.timer(InterfaceTimer::Attach));
        self.resume(cx);
    }

    fn retry_attach(&mut self, first: Duration, longest: Duration, cx: &mut Context<'_>) {
        let at = cx.shared.within(self.attach_retry.next(first, longest));
        cx.shared.timers.set(self.timer(InterfaceTimer::Attach), at);
    }

    fn set_obstacle(&mut self, obstacle: Cause, cx: &mut Context<'_>) {
        if self.obstacle.replace(obstacle.clone()).as_ref() != Some(&obstacle) {
            self.report(Subject::Place, obstacle, cx);
        }
    }

    /// The configured values that the broadcast group does not have.
    pub(super) fn attribute_conflict(&self) -> Option<Cause> {
        let differences = self.settings.attributes.differences(&self.inherited()?);
        let pkey = self.link.broadcast.pkey();
        (!differences.is_empty()).then_some(Cause::ValuesInherited(pkey, differences))
    }

    pub(super) fn compare_attributes(&self, cx: &mut Context<'_>) {
        if let Some(conflict) = self.attribute_conflict() {
            self.report(Subject::Place, conflict, cx);
        }
    }

    /// Takes up what had to wait for the SA.
    pub(crate) fn resume(&mut self, cx: &mut Context<'_>) {
        if !self.is_ready(cx) {
            return;
        }
        let [earliest, latest] =
            if cx.port.resets > 0 { SPREAD_AFTER_RESET } else { SPREAD_AFTER_START };
        for destination in self.destinations() {
            match self.verdict(destination) {
                Some(Verdict::Waiting) => self.decide(destination, cx),
                Some(Verdict::Deferred) => {
                    // By then the driver has joined for a running flow, and the hold costs nothing.
                    let at = cx.shared.between(earliest, latest);
                    cx.shared.timers.set(self.timer(InterfaceTimer::Decide(destination)), at);
                }
                _ => {}
            }
        }
        self.reconcile_all(cx);
        cx.port.audit_between(earliest, latest, cx.shared);
    }

    /// The SA has stopped answering: nothing waits for it, and one question finds out when it is back.
    pub(crate) fn on_silence(&mut self, cx: &mut Context<'_>) {
        for destination in self.destinations() {
            if self.verdict(destination).is_some_and(Verdict::is_undecided) {
                self.defer(destination, cx);
            }
        }
        cx.port.ask(Lane::Link, Request::Group(self.link.broadcast));
    }

    /// Every hold is void. Open gates stay open, and the driver rejoins for them by itself.
    pub(super) fn detach(&mut self, cx: &mut Context<'_>) {
        match std::mem::replace(&mut self.standing, Standing::Down) {
            Standing::Ready(_) => self.act(InterfaceAction::UnbindHolds, cx),
            Standing::Asking(join @ Request::Join { .. }) => {
                cx.port.scheduler.finish(Job::Ask(join), cx.shared);
            }
            _ => {}
        }
        self.attach_retry.reset();
        self.pressure = Pressure::default();
        for mgid in self.mgids() {
            self.void_hold(mgid, cx);
        }
    }

    /// The SA has forgotten the port.
    pub(crate) fn on_reset(&mut self, cx: &mut Context<'_>) {
        self.detach(cx);
        let urgent = !self.settings.pins.is_empty()
            || self.settings.create_broadcast_group
            || self.flows.values().any(|flow| flow.verdict() == Verdict::Waiting);
        let [earliest, latest] = if urgent { PINS_AFTER_RESET } else { REST_AFTER_RESET };
        let at = cx.shared.between(earliest, latest);
        cx.shared.timers.set(self.timer(InterfaceTimer::Attach), at);
        // The listeners have yet to rejoin, so asking about closed flows can wait too.
        let [earliest, latest] = REST_AFTER_RESET;
        for destination in self.destinations() {
            let flow =
                self.flows.get(&destination).filter(|flow| flow.verdict() == Verdict::Refused);
            if flow.is_some_and(|flow| flow.cause.as_ref().is_some_and(Cause::is_lasting_refusal)) {
                let until = cx.shared.between(earliest, latest);
                self.close(destination, until, cx);
            }
        }
    }
}
