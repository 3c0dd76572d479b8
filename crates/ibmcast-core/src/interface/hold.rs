//! Bringing each group's membership into line with what its senders, pin and receivers need.

use std::time::Duration;

use ibmcast_proto::{GroupRecord, JoinState, Mgid, Mlid, Reply, Request};

use super::flow::Verdict;
use super::group::{Check, Creation, Group, Hold, Means, Stage};
use super::{Context, Interface};
use crate::limits::SWITCH_DELAY;
use crate::port::{Job, Lane};
use crate::settings::Join;
use crate::timers::InterfaceTimer;
use crate::{Cause, HoldError, InterfaceAction};

/// Time for a leave to reach the SA before a question that depends on it.
const LEAVE_DELAY: Duration = Duration::from_millis(50);
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(20);
/// The driver does not say when it has joined a listed group, so the SA is asked until it has.
const FIRST_LISTING_POLL: Duration = Duration::from_millis(5);
/// After this many polls, over some five seconds, the driver's join has failed.
const LISTING_POLLS: u32 = 10;

impl Interface {
    fn wanted(&self, mgid: Mgid, group: &Group, cx: &Context<'_>) -> Option<Means> {
        if !self.acts(cx.shared) || self.is_foreign(mgid) {
            return None;
        }
        let pin = group.pin.as_ref().map(|pin| pin.join);
        let sendonly_supported = cx.port.sendonly_supported != Some(false);
        if !mgid.is_ipoib() {
            let sendonly = pin? == Join::Sendonly && sendonly_supported;
            return Some(Means::Direct(if sendonly {
                JoinState::SEND_ONLY
            } else {
                JoinState::FULL
            }));
        }
        let sends = pin.is_some()
            || group.flows.iter().any(|flow| {
                matches!(
                    self.verdict(*flow),
                    Some(Verdict::Joining | Verdict::Allowed)
                )
            });
        let rdma_cm = self.may_use_rdma_cm();
        if pin == Some(Join::Full) || (sends && !sendonly_supported) || (pin.is_some() && !rdma_cm)
        {
            Some(Means::Listed)
        } else if !rdma_cm {
            None
        } else if group.receiver {
            // OpenSM loses a sole member that goes from both bits to the sendonly one.
            let checking = group.check.is_some_and(|check| check != Check::Diagnosis);
            checking.then_some(Means::Counted(JoinState::FULL))
        } else {
            (sends || group.doubtful).then_some(Means::Counted(JoinState::SEND_ONLY))
        }
    }

    pub(super) fn reconcile_all(&mut self, cx: &mut Context<'_>) {
        for mgid in self.mgids() {
            self.reconcile(mgid, cx);
        }
    }

    /// Takes the next step for one group. Anything that changes what a group needs ends here.
    pub(super) fn reconcile(&mut self, mgid: Mgid, cx: &mut Context<'_>) {
        let Some(group) = self.groups.get(&mgid) else {
            return;
        };
        let wanted = self.wanted(mgid, group, cx);
        let release = Job::Release(self.link.index, mgid);
        match group.hold {
            Some(hold) if Some(hold.means) == wanted => {
                cx.port.scheduler.finish(release, cx.shared);
            }
            Some(hold) => {
                if self.give_up(mgid, hold, cx) {
                    return self.reconcile(mgid, cx);
                }
            }
            None => {
                let backing_off = cx
                    .shared
                    .timers
                    .is_set(self.timer(InterfaceTimer::Hold(mgid)));
                if let Some(means) = wanted.filter(|_| self.is_ready(cx) && !backing_off) {
                    self.take(mgid, means, cx);
                }
            }
        }
        self.advance_check(mgid, wanted, cx);
        self.tidy(mgid, cx);
        let ready_at = match self.groups.get(&mgid) {
            Some(group) if wanted.is_none() || group.receiver => Some(cx.shared.now),
            Some(group) => group.held_since().map(|since| since + SWITCH_DELAY),
            None => None,
        };
        if let Some(ready_at) = ready_at {
            for destination in self.flows_at(mgid, Verdict::Joining) {
                self.allow(destination, ready_at, cx);
            }
        }
    }

    pub(super) fn lane(&self, mgid: Mgid) -> Lane {
        let Some(group) = self.groups.get(&mgid) else {
            return Lane::Housekeeping;
        };
        let waiting = group.flows.iter().filter_map(|flow| self.flows.get(flow));
        let waiting = waiting.filter(|flow| flow.verdict().is_undecided());
        match waiting.map(|flow| flow.sender).next() {
            Some(user) => Lane::User(user),
            None if group.pin.is_some() => Lane::Agent,
            None => Lane::Housekeeping,
        }
    }

    fn take(&mut self, mgid: Mgid, means: Means, cx: &mut Context<'_>) {
        let lane = self.lane(mgid);
        let stage = match means {
            Means::Counted(_) | Means::Listed => {
                cx.port
                    .scheduler
                    .submit(lane, Job::Hold(self.link.index, mgid));
                Stage::Queued
            }
            Means::Direct(_) => {
                cx.port.ask(lane, Request::Group(mgid));
                Stage::Asking(Request::Group(mgid))
            }
        };
        self.set_hold(mgid, Some(Hold { means, stage }), cx);
    }

    /// A queued hold's turn has come.
    pub(crate) fn start_hold(&mut self, mgid: Mgid, cx: &mut Context<'_>) {
        let Some(Hold { means, .. }) = self.groups.get(&mgid).and_then(|group| group.hold) else {
            return;
        };
        self.set_hold(
            mgid,
            Some(Hold {
                means,
                stage: Stage::Taking,
            }),
            cx,
        );
        if means == Means::Listed {
            cx.port
                .scheduler
                .finish(Job::Hold(self.link.index, mgid), cx.shared);
            self.act(InterfaceAction::List(mgid), cx);
            self.back_off(mgid, FIRST_LISTING_POLL, cx);
        } else {
            self.act(InterfaceAction::Hold(mgid, means.join_state()), cx);
        }
    }

    /// Starts to end a hold that is not wanted. True if it has ended already.
    fn give_up(&mut self, mgid: Mgid, hold: Hold, cx: &mut Context<'_>) -> bool {
        let Some(group) = self.groups.get(&mgid) else {
            return false;
        };
        let index = self.link.index;
        match (hold.means, hold.stage) {
            (_, Stage::Queued) => {
                cx.port.scheduler.finish(Job::Hold(index, mgid), cx.shared);
            }
            // A join that is on its way could leave a record that nobody counts.
            (Means::Counted(_), Stage::Taking) | (_, Stage::Asking(Request::Join { .. })) => {
                return false;
            }
            (Means::Direct(_), _) => {}
            _ if matches!(group.check, Some(Check::Repair(_))) => return false,
            _ => {
                let lane = if group.receiver {
                    Lane::Agent
                } else {
                    self.lane(mgid)
                };
                cx.port.scheduler.submit(lane, Job::Release(index, mgid));
                return false;
            }
        }
        self.set_hold(mgid, None, cx);
        true
    }

    /// A queued release's turn has come.
    pub(crate) fn start_release(&mut self, mgid: Mgid, cx: &mut Context<'_>) {
        let Some(group) = self.groups.get_mut(&mgid) else {
            return;
        };
        let Some(hold) = group.hold else { return };
        group.hold_retry.reset();
        let action = match hold.means {
            Means::Listed => InterfaceAction::Unlist(mgid),
            _ => InterfaceAction::Release(mgid),
        };
        self.act(action, cx);
        self.set_hold(mgid, None, cx);
        let timer = self.timer(InterfaceTimer::Hold(mgid));
        if self.flows_at(mgid, Verdict::Asking).is_empty() {
            cx.shared.timers.stop(timer);
        } else {
            cx.shared.timers.set(timer, cx.shared.now + LEAVE_DELAY);
        }
        self.reconcile(mgid, cx);
    }

    pub(super) fn on_hold_timer(&mut self, mgid: Mgid, cx: &mut Context<'_>) {
        let Some(group) = self.groups.get(&mgid) else {
            return;
        };
        if group.hold
            == Some(Hold {
                means: Means::Listed,
                stage: Stage::Taking,
            })
        {
            if self.is_ready(cx) {
                cx.port.ask(self.lane(mgid), Request::Membership(mgid));
            } else {
                self.back_off(mgid, FIRST_LISTING_POLL, cx);
            }
        }
        if !self.flows_at(mgid, Verdict::Asking).is_empty() {
            cx.port.ask(self.lane(mgid), Request::Group(mgid));
        }
        self.reconcile(mgid, cx);
    }

    pub(super) fn confirm_listing(&mut self, mgid: Mgid, reply: &Reply, cx: &mut Context<'_>) {
        let Some(group) = self.groups.get(&mgid) else {
            return;
        };
        if group.hold
            != Some(Hold {
                means: Means::Listed,
                stage: Stage::Taking,
            })
        {
            return;
        }
        match reply {
            Reply::Group(record) => self.on_held(mgid, record.mlid, cx),
            _ if group.hold_retry.failures() < LISTING_POLLS => {
                self.back_off(mgid, FIRST_LISTING_POLL, cx);
            }
            _ => {
                self.back_off(mgid, FIRST_RETRY, cx);
                self.on_refused(mgid, cx);
            }
        }
    }

    pub(crate) fn on_hold(
        &mut self,
        mgid: Mgid,
        outcome: Result<Mlid, HoldError>,
        cx: &mut Context<'_>,
    ) {
        if outcome == Err(HoldError::Voided) {
            return self.on_reset(cx);
        }
        cx.port
            .scheduler
            .finish(Job::Hold(self.link.index, mgid), cx.shared);
        let Some(group) = self.groups.get_mut(&mgid) else {
            return;
        };
        let Some(Hold {
            means: Means::Counted(state),
            stage: Stage::Taking,
        }) = group.hold
        else {
            return;
        };
        match outcome {
            Ok(mlid) => return self.on_held(mgid, mlid, cx),
            Err(HoldError::Refused) => {
                self.set_hold(mgid, None, cx);
                self.back_off(mgid, FIRST_RETRY, cx);
                return self.on_refused(mgid, cx);
            }
            Err(_) => group.doubtful |= state == JoinState::SEND_ONLY,
        }
        self.act(InterfaceAction::Release(mgid), cx);
        self.set_hold(mgid, None, cx);
        self.back_off(mgid, FIRST_RETRY, cx);
        for destination in self.flows_at(mgid, Verdict::Joining) {
            self.defer(destination, cx);
        }
        self.reconcile(mgid, cx);
    }

    pub(super) fn on_held(&mut self, mgid: Mgid, mlid: Mlid, cx: &mut Context<'_>) {
        cx.shared
            .timers
            .stop(self.timer(InterfaceTimer::Hold(mgid)));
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
        let (pinned, probing) = (
            group.pin.is_some(),
            means == Means::Counted(JoinState::FULL),
        );
        let stage = Stage::Held {
            mlid,
            since: cx.shared.now,
        };
        self.set_hold(mgid, Some(Hold { means, stage }), cx);
        if pinned && !probing {
            self.report_group(mgid, Cause::PinHeld(mlid), cx);
        }
        if let Some((creation, user)) = creation
            && !self.note_creation(creation, mlid, user, cx)
            && !pinned
        {
            self.give_back(mgid, creation, cx);
        }
        self.reconcile(mgid, cx);
    }

    /// The group has an MLID of the reserve. If it is still there once we have left, it is someone
    /// else's and may be joined; so no number of nodes can use up the reserve a group each.
    fn give_back(&mut self, mgid: Mgid, creation: Creation, cx: &mut Context<'_>) {
        for destination in self.flows_at(mgid, Verdict::Joining) {
            if self
                .flows
                .get(&destination)
                .is_some_and(|flow| flow.reached_driver)
            {
                continue;
            }
            match creation {
                Creation::Unasked => self.set_verdict(destination, Verdict::Asking, cx),
                Creation::OfMissingGroup => {
                    self.refuse(
                        destination,
                        Cause::ReserveReached(self.settings.mlid_reserve),
                        cx,
                    );
                }
            }
        }
    }

    /// Where the driver does the joining, only the SA can tell the new group's MLID.
    pub(super) fn learn_from_drivers_join(&mut self, record: &GroupRecord, cx: &mut Context<'_>) {
        let Some(group) = self.groups.get_mut(&record.mgid) else {
            return;
        };
        if group.hold.is_none()
            && let Some((creation, user)) = group.creation.take().zip(group.creator)
        {
            self.note_creation(creation, record.mlid, user, cx);
        }
    }

    fn on_refused(&mut self, mgid: Mgid, cx: &mut Context<'_>) {
        cx.port.crowding.note_refusal(cx.shared.now);
        let Some(group) = self.groups.get_mut(&mgid) else {
            return;
        };
        group.doubtful = false;
        let first = group.hold_retry.failures() == 1;
        let (creating, diagnose) = (
            group.creation.take().is_some(),
            group.receiver || group.pin.is_some(),
        );
        if creating {
            self.note_refused_creation(cx);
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
            let at = cx
                .shared
                .within(group.hold_retry.next(first, LONGEST_RETRY));
            cx.shared
                .timers
                .set(self.timer(InterfaceTimer::Hold(mgid)), at);
        }
    }

    /// Whatever was refused for want of SendOnlyFullMember gets another try.
    pub(super) fn on_abilities_changed(&mut self, cx: &mut Context<'_>) {
        if cx.port.sendonly_supported == Some(false) {
            self.pressure = None;
        }
        self.reconcile_all(cx);
    }

    /// The kernel no longer has the group's hold. A listing stays, and the driver rejoins for it.
    pub(super) fn void_hold(&mut self, mgid: Mgid, cx: &mut Context<'_>) {
        let index = self.link.index;
        cx.shared
            .timers
            .stop(self.timer(InterfaceTimer::Hold(mgid)));
        cx.port.scheduler.finish(Job::Hold(index, mgid), cx.shared);
        cx.port
            .scheduler
            .finish(Job::Release(index, mgid), cx.shared);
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
            listed.then_some(Hold {
                means: Means::Listed,
                stage: Stage::Taking,
            }),
            cx,
        );
        if listed {
            self.back_off(mgid, FIRST_LISTING_POLL, cx);
        }
        for destination in self
            .groups
            .get(&mgid)
            .map(|group| group.flows.clone())
            .unwrap_or_default()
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

    pub(super) fn set_hold(&mut self, mgid: Mgid, hold: Option<Hold>, cx: &mut Context<'_>) {
        let Some(group) = self.groups.get_mut(&mgid) else {
            return;
        };
        self.held_groups -= usize::from(group.held_since().is_some());
        group.hold = hold;
        self.held_groups += usize::from(group.held_since().is_some());
        cx.port.crowding.note_granted(self.held_groups);
    }

    /// Keeps the counts of created and joined groups true, and forgets a group that nobody uses.
    fn tidy(&mut self, mgid: Mgid, cx: &mut Context<'_>) {
        let Some(group) = self.groups.get_mut(&mgid) else {
            return;
        };
        let mut flows = group.flows.iter().filter_map(|flow| self.flows.get(flow));
        let in_use = flows.any(|flow| flow.reached_driver || flow.verdict() == Verdict::Joining);
        if !in_use && let Some(creator) = group.creator.take() {
            self.created.remove(creator, 1);
            group.creation = None;
        }
        let member = in_use || group.receiver || group.hold.is_some();
        let was_member = std::mem::replace(&mut group.counted_as_member, member);
        cx.port
            .crowding
            .recount(usize::from(was_member), usize::from(member));
        if group.is_unused() {
            self.groups.remove(&mgid);
            cx.shared
                .timers
                .stop(self.timer(InterfaceTimer::Hold(mgid)));
            cx.shared
                .timers
                .stop(self.timer(InterfaceTimer::Check(mgid)));
        }
    }
}
