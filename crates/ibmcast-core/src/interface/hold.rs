//! Bringing each group's membership into line with what its senders, pin and receivers need.

use std::time::Duration;

use ibmcast_proto::{JoinState, Mgid, Request};

use super::flow::Verdict;
use super::group::{Check, Group, Hold, Means, Stage};
use super::{Context, Interface};
use crate::InterfaceAction;
use crate::limits::SWITCH_DELAY;
use crate::port::{Job, Lane};
use crate::settings::Join;
use crate::timers::InterfaceTimer;

/// Time for a leave to reach the SA before a request that depends on it.
pub(super) const LEAVE_DELAY: Duration = Duration::from_millis(50);
const RELEASES_REMEMBERED: usize = 4096;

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
                JoinState::SendOnly
            } else {
                JoinState::Full
            }));
        }
        let sends = pin.is_some()
            || group.flows.iter().any(|flow| {
                matches!(self.verdict(*flow), Some(Verdict::Joining | Verdict::Allowed))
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
            checking.then_some(Means::Counted(JoinState::Full))
        } else {
            (sends || group.doubtful).then_some(Means::Counted(JoinState::SendOnly))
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
                // Flows that were to ask once the hold had gone need not, now that it stays.
                if cx.port.scheduler.finish(release, cx.shared) {
                    for destination in self.flows_at(mgid, Verdict::Asking) {
                        self.set_verdict(destination, Verdict::Joining, cx);
                    }
                }
                if hold.stage == Stage::Voided && self.is_ready(cx) {
                    cx.port.scheduler.submit(self.lane(mgid), Job::Hold(self.link.index, mgid));
                }
            }
            Some(hold) => {
                if self.give_up(mgid, hold, cx) {
                    return self.reconcile(mgid, cx);
                }
            }
            None => {
                let backing_off = cx.shared.timers.is_set(self.timer(InterfaceTimer::Hold(mgid)));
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
        let departing = self.departures.get(&mgid).is_some_and(|until| cx.shared.now < *until);
        let Some(group) = self.groups.get_mut(&mgid) else {
            return;
        };
        let stage = match means {
            // If our bit were set before the driver's is cleared, OpenSM would lose the port. The answer
            // to any question shows that the driver's own join, which its leave waits for, is over.
            Means::Counted(JoinState::SendOnly) if departing => {
                group.check.get_or_insert(Check::Pending { listed_as: None });
                cx.port.ask(lane, Request::Membership(mgid));
                Stage::Asking(Request::Membership(mgid))
            }
            Means::Counted(_) | Means::Listed => {
                cx.port.scheduler.submit(lane, Job::Hold(self.link.index, mgid));
                Stage::Queued
            }
            Means::Direct(_) => {
                cx.port.ask(lane, Request::Group(mgid));
                Stage::Asking(Request::Group(mgid))
            }
        };
        self.set_hold(mgid, Some(Hold { means, stage }), cx);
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
            (Means::Counted(JoinState::SendOnly), Stage::Taking) if group.receiver => {
                self.give_way(mgid, cx);
                return false;
            }
            // A join that is on its way could leave a record that nobody counts.
            (Means::Counted(_), Stage::Taking) | (_, Stage::Asking(Request::Join { .. })) => {
                return false;
            }
            (Means::Direct(_), _) | (_, Stage::Asking(_) | Stage::Pausing) => {
                cx.shared.timers.stop(self.timer(InterfaceTimer::Hold(mgid)));
            }
            _ if matches!(group.check, Some(Check::Repair(_))) => return false,
            (Means::Counted(JoinState::SendOnly), _) if group.receiver => {
                self.give_way(mgid, cx);
                return false;
            }
            _ => {
                cx.port.scheduler.submit(self.lane(mgid), Job::Release(index, mgid));
                return false;
            }
        }
        self.set_hold(mgid, None, cx);
        true
    }

    /// Leaves for a receiver's sake. That cannot wait its turn or for a silent SA, since the receiver
    /// may go at any moment; and it is the very leave that the driver alone would send.
    fn give_way(&mut self, mgid: Mgid, cx: &mut Context<'_>) {
        cx.port.scheduler.jump_queue(Job::Release(self.link.index, mgid), cx.shared);
        self.start_release(mgid, cx);
    }

    /// A queued release's turn has come.
    pub(crate) fn start_release(&mut self, mgid: Mgid, cx: &mut Context<'_>) {
        let Some(group) = self.groups.get_mut(&mgid) else {
            return;
        };
        let Some(hold) = group.hold else { return };
        group.hold_retry.reset();
        if hold.means == Means::Counted(JoinState::SendOnly)
            && !group.swept
            && self.released.len() < RELEASES_REMEMBERED
        {
            self.released.insert(mgid);
        }
        self.let_go(mgid, hold.means, cx);
        let timer = self.timer(InterfaceTimer::Hold(mgid));
        if self.flows_at(mgid, Verdict::Asking).is_empty() {
            cx.shared.timers.stop(timer);
        } else {
            cx.shared.timers.set(timer, cx.shared.now + LEAVE_DELAY);
        }
        self.reconcile(mgid, cx);
    }

    pub(super) fn let_go(&mut self, mgid: Mgid, means: Means, cx: &mut Context<'_>) {
        cx.port.scheduler.finish(Job::Hold(self.link.index, mgid), cx.shared);
        self.act(InterfaceAction::Release(mgid), cx);
        if means == Means::Listed {
            self.note_departure(mgid, cx);
            self.act(InterfaceAction::Unlist(mgid), cx);
        }
        self.set_hold(mgid, None, cx);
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

    /// Keeps true what rests on a group: the counts of created and joined ones, and what is vouched
    /// for. Forgets a group that nobody uses.
    pub(super) fn tidy(&mut self, mgid: Mgid, cx: &mut Context<'_>) {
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
        cx.port.crowding.recount(usize::from(was_member), usize::from(member));
        if group.is_unused() {
            self.groups.remove(&mgid);
            cx.shared.timers.stop(self.timer(InterfaceTimer::Hold(mgid)));
            cx.shared.timers.stop(self.timer(InterfaceTimer::Check(mgid)));
        }
        self.vouch(mgid, cx);
    }
}
