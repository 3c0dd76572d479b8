//! A hold's join, from its turn at the SA to its outcome.

use std::time::Duration;

use ibmcast_proto::{JoinState, Mgid, Mlid, Reply, Request};

use super::flow::Verdict;
use super::group::{Hold, Means, Stage};
use super::hold::LEAVE_DELAY;
use super::pressure::Pressure;
use super::{Context, Interface};
use crate::port::Job;
use crate::timers::InterfaceTimer;
use crate::{Cause, HoldError, InterfaceAction};

pub(super) const FIRST_RETRY: Duration = Duration::from_secs(1);
pub(super) const LONGEST_RETRY: Duration = Duration::from_secs(20);
/// A pin that the SA has refused for some two minutes is wrong on every node, and each try is a line
/// in the SM's log.
const PATIENT_FAILURES: u32 = 10;
const RETRY_OF_LASTING_FAULT: Duration = Duration::from_secs(600);
/// Without rdma_cm nothing says when the driver has joined a listed group, so the SA is asked.
const FIRST_POLL: Duration = Duration::from_millis(5);
/// After this many polls, over some five seconds, the driver's join has failed.
const POLLS: u32 = 10;

impl Interface {
    /// A queued hold's turn has come.
    pub(crate) fn start_hold(&mut self, mgid: Mgid, cx: &mut Context<'_>) {
        let Some(Hold { means, .. }) = self.groups.get(&mgid).and_then(|group| group.hold) else {
            return;
        };
        if means == Means::Listed {
            self.act(InterfaceAction::List(mgid), cx);
        }
        let stage = if self.may_use_rdma_cm() {
            self.act(InterfaceAction::Hold(mgid, means.join_state()), cx);
            Stage::Taking
        } else {
            cx.port.scheduler.finish(Job::Hold(self.link.index, mgid), cx.shared);
            self.back_off(mgid, FIRST_POLL, cx);
            Stage::Polling
        };
        self.set_hold(mgid, Some(Hold { means, stage }), cx);
    }

    pub(super) fn on_hold_timer(&mut self, mgid: Mgid, cx: &mut Context<'_>) {
        match self.groups.get(&mgid).and_then(|group| group.hold).map(|hold| hold.stage) {
            Some(Stage::Polling) => cx.port.ask(self.lane(mgid), Request::Membership(mgid)),
            Some(Stage::Pausing) => {
                self.departures.remove(&mgid);
                self.set_hold(mgid, None, cx);
            }
            _ => {}
        }
        if !self.flows_at(mgid, Verdict::Asking).is_empty() {
            cx.port.ask(self.lane(mgid), Request::Group(mgid));
        }
        self.reconcile(mgid, cx);
    }

    /// The SA has said whether the port is a member.
    pub(super) fn hold_on_membership(&mut self, mgid: Mgid, reply: &Reply, cx: &mut Context<'_>) {
        let Some(group) = self.groups.get(&mgid) else {
            return;
        };
        let Some(Hold { means, stage }) = group.hold else {
            return;
        };
        match (means, stage, reply) {
            (Means::Counted(_), Stage::Asking(_), _) => {
                cx.shared
                    .timers
                    .set(self.timer(InterfaceTimer::Hold(mgid)), cx.shared.now + LEAVE_DELAY);
                self.set_hold(mgid, Some(Hold { means, stage: Stage::Pausing }), cx);
            }
            (_, Stage::Polling, Reply::Group(record)) => self.on_held(mgid, record.mlid, cx),
            (_, Stage::Polling, _) if group.hold_retry.failures() < POLLS => {
                self.back_off(mgid, FIRST_POLL, cx)
            }
            (_, Stage::Polling, _) => self.on_failed(mgid, means, HoldError::Refused, cx),
            _ => {}
        }
    }

    pub(super) fn on_hold(
        &mut self,
        mgid: Mgid,
        outcome: Result<Mlid, HoldError>,
        cx: &mut Context<'_>,
    ) {
        cx.port.scheduler.finish(Job::Hold(self.link.index, mgid), cx.shared);
        match (self.groups.get(&mgid).and_then(|group| group.hold), outcome) {
            (_, Err(HoldError::Voided)) => self.on_reset(cx),
            (
                Some(Hold { means: means @ Means::Counted(JoinState::SendOnly), .. }),
                Err(HoldError::Unsupported),
            ) => {
                self.let_go(mgid, means, cx);
                cx.port.note_abilities(false, cx.shared);
                self.on_abilities_changed(cx);
            }
            (Some(Hold { stage: Stage::Taking, .. }), Ok(mlid)) => self.on_held(mgid, mlid, cx),
            (Some(Hold { stage: Stage::Taking, means }), Err(error)) => {
                self.on_failed(mgid, means, error, cx)
            }
            _ => {}
        }
    }

    pub(super) fn on_held(&mut self, mgid: Mgid, mlid: Mlid, cx: &mut Context<'_>) {
        cx.shared.timers.stop(self.timer(InterfaceTimer::Hold(mgid)));
        let Some(group) = self.groups.get_mut(&mgid) else {
            return;
        };
        let Some(Hold { means, .. }) = group.hold else {
            return;
        };
        group.hold_retry.reset();
        group.doubtful = false;
        group.mlid = Some(mlid);
        if group.check.is_none() {
            group.fault = None;
        }
        let creation = group.creation.take().zip(group.creator);
        let (pinned, probing) = (group.pin.is_some(), means == Means::Counted(JoinState::Full));
        let stage = Stage::Held { mlid, since: cx.shared.now };
        self.set_hold(mgid, Some(Hold { means, stage }), cx);
        if pinned && !probing {
            self.report_group(mgid, Cause::PinHeld(mlid), cx);
        }
        if let Some((creation, user)) = creation
            && !self.note_creation(creation, mlid, user, cx)
            && !pinned
        {
            self.give_back(mgid, creation, cx);
            self.withdraw_creations(cx);
        }
        self.reconcile(mgid, cx);
    }

    fn on_failed(&mut self, mgid: Mgid, means: Means, error: HoldError, cx: &mut Context<'_>) {
        cx.port.scheduler.finish(Job::Release(self.link.index, mgid), cx.shared);
        self.let_go(mgid, means, cx);
        self.back_off(mgid, FIRST_RETRY, cx);
        if error == HoldError::Refused {
            return self.on_refused(mgid, cx);
        }
        if let Some(group) = self.groups.get_mut(&mgid) {
            group.doubtful |= means == Means::Counted(JoinState::SendOnly);
        }
        for destination in self.flows_at(mgid, Verdict::Joining) {
            self.defer(destination, cx);
        }
        self.reconcile(mgid, cx);
    }

    fn on_refused(&mut self, mgid: Mgid, cx: &mut Context<'_>) {
        cx.port.crowding.note_refusal(cx.shared.now);
        let Some(group) = self.groups.get_mut(&mgid) else {
            return;
        };
        group.doubtful = false;
        let first = group.hold_retry.failures() == 1;
        let diagnose = group.is_received_or_pinned();
        if let Some(user) = group.creation.take().and(group.creator) {
            self.note_refused_creation(user, cx);
            self.withdraw_creations(cx);
        }
        if diagnose {
            self.diagnose(mgid, cx);
        }
        for destination in self.flows_at(mgid, Verdict::Joining) {
            if first {
                // Idle holds are making room. The packets wait for that, and for the SA's reason.
                self.set_verdict(destination, Verdict::Asking, cx);
                let timer = self.timer(InterfaceTimer::Hold(mgid));
                cx.shared.timers.set(timer, cx.shared.now + LEAVE_DELAY);
            } else {
                self.refuse(destination, Cause::JoinRefused, cx);
            }
        }
        self.reconcile(mgid, cx);
    }

    pub(super) fn back_off(&mut self, mgid: Mgid, first: Duration, cx: &mut Context<'_>) {
        if let Some(group) = self.groups.get_mut(&mgid) {
            let lasting = group.flows.is_empty()
                && group.fault.is_some()
                && group.hold_retry.failures() >= PATIENT_FAILURES;
            let delay = group.hold_retry.next(first, LONGEST_RETRY);
            let at = cx.shared.within(if lasting { RETRY_OF_LASTING_FAULT } else { delay });
            cx.shared.timers.set(self.timer(InterfaceTimer::Hold(mgid)), at);
        }
    }

    /// Whatever was refused for want of SendOnlyFullMember gets another try.
    pub(super) fn on_abilities_changed(&mut self, cx: &mut Context<'_>) {
        if cx.port.sendonly_supported == Some(false) {
            self.pressure = Pressure::default();
        }
        self.reconcile_all(cx);
    }

    /// The kernel no longer has the group's hold. A listing stays, and the driver rejoins for it.
    pub(super) fn void_hold(&mut self, mgid: Mgid, cx: &mut Context<'_>) {
        let index = self.link.index;
        cx.shared.timers.stop(self.timer(InterfaceTimer::Hold(mgid)));
        cx.port.scheduler.finish(Job::Hold(index, mgid), cx.shared);
        cx.port.scheduler.finish(Job::Release(index, mgid), cx.shared);
        self.cancel_check(mgid, cx);
        let Some(group) = self.groups.get_mut(&mgid) else {
            return;
        };
        group.hold_retry.reset();
        group.creation = None;
        group.mlid = None;
        let listed = group
            .hold
            .is_some_and(|hold| hold.means == Means::Listed && hold.stage != Stage::Queued);
        self.set_hold(
            mgid,
            listed.then_some(Hold { means: Means::Listed, stage: Stage::Voided }),
            cx,
        );
        for destination in
            self.groups.get(&mgid).map(|group| group.flows.clone()).unwrap_or_default()
        {
            match self.verdict(destination) {
                Some(Verdict::Allowed) if !listed => {
                    self.set_verdict(destination, Verdict::Deferred, cx)
                }
                Some(Verdict::Asking | Verdict::Joining) => self.wait(destination, cx),
                _ => {}
            }
        }
        self.tidy(mgid, cx);
    }
}
