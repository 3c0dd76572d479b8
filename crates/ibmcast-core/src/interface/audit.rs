//! Comparing what the kernel believes with what the SA has, and setting again what the SA lost.
//!
//! A repair goes through umad, outside the kernel's count. So it only ever sets a bit that the
//! kernel has, and we hold that bit meanwhile, so that the kernel's leave cannot overtake it.

use std::collections::BTreeMap;
use std::time::Duration;

use ibmcast_proto::{JoinState, Mgid, Mlid, Reply, Request, SaStatus};

use super::group::{Check, Group, Hold, Means, Stage};
use super::{Context, Interface};
use crate::Cause;
use crate::port::{Job, Lane};
use crate::timers::InterfaceTimer;

const FIRST_RETRY: Duration = Duration::from_secs(4);
const LONGEST_RETRY: Duration = Duration::from_secs(300);

impl Interface {
    /// Goes through the port's memberships as the SA lists them; with no list, asks about each.
    pub(crate) fn audit(&mut self, table: Option<&BTreeMap<Mgid, Mlid>>, cx: &mut Context<'_>) {
        self.sweep(table, cx);
        for mgid in self.mgids() {
            let Some(group) = self.groups.get(&mgid) else {
                continue;
            };
            let listed_as = table.and_then(|table| table.get(&mgid)).copied();
            let in_order = listed_as.is_some() && listed_as == group.mlid;
            let backing_off = cx.shared.timers.is_set(self.timer(InterfaceTimer::Check(mgid)));
            let member = group.receiver || group.held_since().is_some();
            let worth_checking = if in_order { group.fault.is_some() } else { !backing_off };
            if member && worth_checking {
                self.suspect(mgid, listed_as, cx);
            }
        }
    }

    /// Holds and releases once more each group that we have left and that the SA still lists.
    fn sweep(&mut self, table: Option<&BTreeMap<Mgid, Mlid>>, cx: &mut Context<'_>) {
        if !self.is_ready(cx) {
            return;
        }
        let unused = self.released.extract_if(.., |mgid| !self.groups.contains_key(mgid));
        let listed: Vec<_> =
            unused.filter(|mgid| table.is_some_and(|table| table.contains_key(mgid))).collect();
        for mgid in listed {
            let group = Group { doubtful: true, swept: true, ..Group::default() };
            self.groups.insert(mgid, group);
            self.reconcile(mgid, cx);
        }
    }

    /// Starts a check of one membership.
    pub(crate) fn suspect(&mut self, mgid: Mgid, listed_as: Option<Mlid>, cx: &mut Context<'_>) {
        let possible = self.is_ready(cx) && self.acts(cx.shared);
        if let Some(group) =
            self.groups.get_mut(&mgid).filter(|group| possible && group.check.is_none())
        {
            group.check = Some(Check::Pending { listed_as });
            self.reconcile(mgid, cx);
        }
    }

    /// Moves a pending check on once the hold that is `wanted` stands.
    pub(super) fn advance_check(
        &mut self,
        mgid: Mgid,
        wanted: Option<Means>,
        cx: &mut Context<'_>,
    ) {
        let Some(group) = self.groups.get_mut(&mgid) else {
            return;
        };
        let Some(Check::Pending { listed_as }) = group.check else {
            return;
        };
        match (group.hold, wanted) {
            (Some(Hold { means, stage: Stage::Held { .. } }), _) if Some(means) == wanted => {}
            (None, None) if group.receiver => group.mlid = group.mlid.or(listed_as),
            (_, None) => {
                group.check = None;
                return;
            }
            (_, Some(_)) => return,
        }
        if listed_as.is_some() && listed_as == group.mlid {
            self.finish_check(mgid, None, cx);
        } else {
            self.continue_check(mgid, Check::Membership, Request::Membership(mgid), cx);
        }
    }

    fn continue_check(&mut self, mgid: Mgid, check: Check, request: Request, cx: &mut Context<'_>) {
        if let Some(group) = self.groups.get_mut(&mgid) {
            group.check = Some(check);
            cx.port.ask(Lane::Housekeeping, request);
        }
    }

    /// Finds out why the SA refuses the join of a receiver or a pin.
    pub(super) fn diagnose(&mut self, mgid: Mgid, cx: &mut Context<'_>) {
        self.continue_check(mgid, Check::Diagnosis, Request::Group(mgid), cx);
    }

    pub(super) fn check_on_reply(
        &mut self,
        mgid: Mgid,
        request: Request,
        reply: &Reply,
        cx: &mut Context<'_>,
    ) {
        let Some(group) = self.groups.get_mut(&mgid) else {
            return;
        };
        let kernel = group.mlid;
        let moved = |sa: Mlid| {
            kernel.filter(|kernel| *kernel != sa).map(|kernel| Cause::Moved { kernel, sa })
        };
        let fault = match (group.check, request, reply) {
            (Some(Check::Membership), Request::Membership(_), Reply::Group(record)) => {
                group.mlid = kernel.or(Some(record.mlid));
                moved(record.mlid)
            }
            (
                Some(Check::Membership),
                Request::Membership(_),
                Reply::Refused(SaStatus::NO_RECORDS),
            ) => {
                return match kernel {
                    Some(_) => {
                        self.continue_check(mgid, Check::Existence, Request::Group(mgid), cx)
                    }
                    None => self.diagnose(mgid, cx),
                };
            }
            (Some(Check::Membership), Request::Membership(_), _) => group.fault.clone(),
            (Some(Check::Existence), Request::Group(_), reply) => {
                let obstacle = match reply {
                    _ if !mgid.is_ipoib() => None,
                    Reply::Group(record) => moved(record.mlid).or_else(|| self.unjoinable(record)),
                    _ if mgid.is_broadcast() && !self.settings.create_broadcast_group => {
                        Some(Cause::NoBroadcastGroup(mgid.pkey()))
                    }
                    _ => None,
                };
                if obstacle.is_none() {
                    return self.repair(mgid, cx);
                }
                obstacle
            }
            (Some(Check::Repair(join)), _, Reply::Group(record)) if join == request => {
                let fault = moved(record.mlid);
                if fault.is_none() {
                    self.counts.repairs += 1;
                    self.report_group(mgid, Cause::Repaired, cx);
                }
                fault
            }
            (Some(Check::Repair(join)), _, Reply::Refused(status)) if join == request => {
                cx.port.crowding.note_refusal(cx.shared.now);
                Some(Cause::RepairRefused(*status))
            }
            (Some(Check::Diagnosis), Request::Group(_), Reply::Group(record)) => {
                Some(self.unjoinable(record).unwrap_or(Cause::JoinRefused))
            }
            (Some(Check::Diagnosis), Request::Group(_), _) => Some(Cause::CreationRefused),
            _ => return,
        };
        self.finish_check(mgid, fault, cx);
    }

    fn repair(&mut self, mgid: Mgid, cx: &mut Context<'_>) {
        let Some(group) = self.groups.get(&mgid) else {
            return;
        };
        let leaving = cx.port.scheduler.has(Job::Release(self.link.index, mgid));
        let state = match group.hold {
            Some(Hold { means: Means::Direct(_), .. }) => {
                self.set_hold(mgid, None, cx);
                None
            }
            Some(Hold { means, stage: Stage::Held { .. } }) if !leaving => Some(means.join_state()),
            None if group.receiver && !self.may_use_rdma_cm() => Some(JoinState::Full),
            _ => None,
        };
        let mlid = self.groups.get(&mgid).and_then(|group| group.mlid);
        match state.zip(self.inherited()).filter(|_| self.acts(cx.shared)) {
            Some((state, attributes)) => {
                let join = Request::Join { mgid, pkey: mgid.pkey(), state, attributes, mlid };
                self.continue_check(mgid, Check::Repair(join), join, cx);
            }
            None => self.finish_check(mgid, None, cx),
        }
    }

    fn finish_check(&mut self, mgid: Mgid, fault: Option<Cause>, cx: &mut Context<'_>) {
        let timer = self.timer(InterfaceTimer::Check(mgid));
        let Some(group) = self.groups.get_mut(&mgid) else {
            return;
        };
        group.check = None;
        match fault {
            Some(fault) => {
                let retry = cx.shared.within(group.check_retry.next(FIRST_RETRY, LONGEST_RETRY));
                cx.shared.timers.set(timer, retry);
                self.set_fault(mgid, fault, cx);
            }
            None => {
                group.check_retry.reset();
                cx.shared.timers.stop(timer);
                if group.fault.take().is_some() {
                    self.report_group(mgid, Cause::Recovered, cx);
                }
            }
        }
        self.reconcile(mgid, cx);
    }

    /// Abandons a check that has set nothing, since what it was about has changed.
    pub(super) fn cancel_idle_check(&mut self, mgid: Mgid, cx: &mut Context<'_>) {
        if !self
            .groups
            .get(&mgid)
            .is_some_and(|group| matches!(group.check, Some(Check::Repair(_))))
        {
            self.cancel_check(mgid, cx);
        }
    }

    pub(super) fn cancel_check(&mut self, mgid: Mgid, cx: &mut Context<'_>) {
        cx.shared.timers.stop(self.timer(InterfaceTimer::Check(mgid)));
        let Some(group) = self.groups.get_mut(&mgid) else {
            return;
        };
        group.check_retry.reset();
        if let Some(Check::Repair(join)) = group.check.take() {
            cx.port.scheduler.finish(Job::Ask(join), cx.shared);
        }
    }
}
