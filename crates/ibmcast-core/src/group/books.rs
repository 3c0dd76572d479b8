//! What a group takes of the node's and the port's budgets, and what the scheduler, the driver and
//! the gate are told of it. All of it is derived from how the parts stand.

use std::time::Duration;

use ibmcast_proto::Request;

use super::backlog::Backlog;
use super::flow::Flow;
use super::needs::Needs;
use super::parts::{Context, Group, Interest, Sender};
use crate::limits::{FLOWS_PER_GROUP, FlowLimit, JOIN_AT_THE_SA, TRACKED_FLOWS, UNDECIDED_FLOWS};
use crate::port::Lane;
use crate::settings::{Mode, Policy};
use crate::shared::Part;
use crate::terms::Job;
use crate::{Cause, Destination, IfIndex, InterfaceAction, Packet, Subject, Uid};

/// With a hold standing, the driver's join waits only for its worker to run.
const JOIN_BESIDE_HOLD: Duration = Duration::from_millis(20);

impl Group {
    /// The position of the flow to that destination, made if need be, unless `user` has too many.
    pub(super) fn track(
        &mut self,
        index: IfIndex,
        to: Destination,
        user: Uid,
        cx: &mut Context<'_>,
    ) -> Result<usize, Cause> {
        let user =
            if to.control && self.mgid.is_solicited_node() { Uid::SOLICITATIONS } else { user };
        let (now, tracked) = (cx.now(), &mut cx.shared.tracked_flows);
        if let Some(nth) = self.find(index, to) {
            // A spray that touched the group first must not decide another user's lane and limits.
            let sender = &mut self.senders[nth];
            if !sender.flow.is_sending() && tracked.of(user) < tracked.of(sender.user) {
                tracked.remove(std::mem::replace(&mut sender.user, user), 1);
                tracked.add(user, 1);
            }
            return Ok(nth);
        }
        let aliases = self.senders.iter().filter(|other| other.user == user).count();
        let limit = match cx.shared.undecided_flows.of(user) {
            _ if aliases >= FLOWS_PER_GROUP => FlowLimit::PerGroup,
            _ if !tracked.has_room(user, 1, TRACKED_FLOWS) => FlowLimit::Tracked,
            UNDECIDED_FLOWS.. if cx.port.scheduler.is_rationing(now) => FlowLimit::Undecided,
            _ => {
                tracked.add(user, 1);
                if cx.port.directory.handle_flow(self.mgid, now) {
                    cx.port.scheduler.ask(Lane::Link, Request::Groups);
                }
                let (flow, backlog) = (Flow::new(now), Backlog::default());
                self.senders.reserve_exact(1);
                self.senders.push(Sender {
                    index,
                    to,
                    user,
                    waits_as: None,
                    vain_as: None,
                    keeps: false,
                    flow,
                    backlog,
                });
                return Ok(self.senders.len() - 1);
            }
        };
        cx.shared.act(index, InterfaceAction::ForgetGate(to));
        Err(Cause::TooManyGroups(user, limit))
    }

    /// A packet of a flow that cannot be tracked goes to the driver if that creates no further group.
    pub(super) fn hand_on(
        &self,
        (index, destination): (IfIndex, Destination),
        packet: Packet,
        why: Cause,
        cx: &mut Context<'_>,
    ) {
        let settings = &cx.interfaces[&index].settings;
        let sending = self.senders.iter().any(|it| it.flow.is_sending());
        let joined = sending || self.is_received() || self.membership.is_active();
        let allowed = joined && self.policy(settings, destination).0 != Policy::Drop;
        if allowed || settings.mode == Mode::Permissive {
            let counts = &mut cx.interface(index).counts.packets;
            (counts.kept, counts.replayed) = (counts.kept + 1, counts.replayed + 1);
            let mgid = self.mgid;
            cx.shared
                .act(index, InterfaceAction::Replay { destination, mgid, packet, lead: false });
        } else {
            cx.interface(index).counts.packets.overflowed += 1;
            cx.report(index, Subject::Place, why);
        }
    }

    pub(super) fn forget(&mut self, nth: usize, cx: &mut Context<'_>) {
        let Sender { index, to, user, mut waits_as, mut vain_as, backlog, .. } =
            self.senders.remove(nth);
        backlog.end(&mut cx.books(index));
        cx.shared.tracked_flows.remove(user, 1);
        cx.shared.undecided_flows.rebook(&mut waits_as, None);
        cx.shared.vain_flows.rebook(&mut vain_as, None);
        cx.shared.act(index, InterfaceAction::ForgetGate(to));
    }

    /// Every interface that pins or sends is listed, since its driver has no other way to join.
    pub(super) fn keep_listings(&mut self, cx: &mut Context<'_>) {
        let (listed, now) = (self.membership.is_listed(), cx.now());
        if listed || self.interests.iter().any(|(_, interest)| interest.listed_at.is_some()) {
            for index in self.indexes().collect::<Vec<_>>() {
                let mut flows =
                    self.senders.iter().filter(|it| it.index == index).map(|it| &it.flow);
                let pins = self.interest(index).pin.is_some() && cx.interfaces[&index].gate.acts();
                let needed = pins || flows.any(|flow| flow.is_waiting() || flow.is_sending());
                let since = self.interest(index).listed_at.or(needed.then_some(now));
                self.set_interest(
                    index,
                    Interest { listed_at: since.filter(|_| listed), ..self.interest(index) },
                    cx,
                );
            }
        }
    }

    /// Tells the driver and the gate what has changed.
    pub(super) fn set_interest(&mut self, index: IfIndex, new: Interest, cx: &mut Context<'_>) {
        let (old, mgid) = (std::mem::replace(self.interest_mut(index), new), self.mgid);
        match (old.listed_at, new.listed_at) {
            (None, Some(_)) => cx.shared.act(index, InterfaceAction::List(mgid)),
            (Some(_), None) => cx.shared.act(index, InterfaceAction::Unlist(mgid)),
            _ => {}
        }
        if old.vouched != new.vouched {
            cx.shared.act(index, InterfaceAction::Vouch(mgid, new.vouched));
        }
    }

    pub(super) fn keep_books(&mut self, needs: &Needs, cx: &mut Context<'_>) {
        for sender in &mut self.senders {
            sender.keeps = !sender.backlog.is_empty();
            let waits = sender.flow.is_waiting();
            let unlisted = cx.port.directory.lacks(self.mgid).unwrap_or(sender.vain_as.is_some());
            let vain = sender.flow.is_closed() || (waits && unlisted);
            cx.shared.undecided_flows.rebook(&mut sender.waits_as, waits.then_some(sender.user));
            cx.shared.vain_flows.rebook(&mut sender.vain_as, vain.then_some(sender.user));
            if let Some(until) = sender.flow.waits_until() {
                cx.port.scheduler.handle_urgency(until, cx.shared.clock.now());
            }
            let interface = cx.interface(sender.index);
            let drained = interface.gate.is_changing() && interface.in_hand == 0;
            if drained | (waits && interface.readiness.handle_urgency()) {
                cx.shared.agenda.wake(Part::Interface(sender.index));
            }
        }
        while let Some((index, vouched)) = self.unvouched(needs, cx) {
            self.set_interest(index, Interest { vouched, ..self.interest(index) }, cx);
        }
        self.interests.retain(|(_, interest)| *interest != Interest::default());
        if !(needs.in_driver || (needs.want.is_some() && self.membership.is_active())) {
            cx.port.admission.handle_unused(self.mgid);
        }
        let received = needs.received && self.check.mlid().is_some();
        let member = received || self.membership.held().is_some();
        cx.port.crowding.handle_membership(self.mgid, member, cx.shared.clock.now());
        self.offer_jobs(needs, cx);
    }

    /// An interface whose gate has yet to be told how long the driver may need to join, if the port is
    /// a member. Its first packets then need no daemon.
    fn unvouched(&self, needs: &Needs, cx: &Context<'_>) -> Option<(IfIndex, Option<Duration>)> {
        let held = self.membership.held().is_some()
            && !needs.unwritten
            && (!needs.received || self.membership.is_listed());
        self.indexes().find_map(|index| {
            let interest = self.interest(index);
            let sends =
                || self.senders.iter().any(|it| it.index == index && it.flow.has_reached_driver());
            let time = match interest.receives {
                true if self.check.mlid().is_some() => Some(Duration::ZERO),
                true => Some(JOIN_AT_THE_SA),
                false => (held && (interest.pin.is_some() || sends())).then_some(JOIN_BESIDE_HOLD),
            };
            let time = time.filter(|_| !cx.interfaces[&index].settings.may_drop(self.mgid));
            (time != interest.vouched).then_some((index, time))
        })
    }

    /// The scheduler has exactly the jobs that the parts now wait for.
    fn offer_jobs(&mut self, needs: &Needs, cx: &mut Context<'_>) {
        let lane = || match self.claimant(cx) {
            Some((sender, _)) => Lane::User(sender.user),
            None if needs.pin.is_some() => Lane::Agent,
            None => Lane::Housekeeping,
        };
        let check = self.check.request().filter(|_| !self.is_unused()).map(Job::Ask);
        let mut own = self.membership.job().map(|job| (lane(), job));
        let entering = own != self.jobs[0] && self.is_queued() && self.membership.is_entering();
        if entering && self.patience(cx).is_some() {
            let (now, spare) = (cx.now(), cx.port.scheduler.has_spare(cx.now()));
            own = own.filter(|_| cx.port.switches.handle_intent(self.mgid, spare, now));
        }
        let jobs = [own, check.map(|job| (Lane::Housekeeping, job))];
        let before = std::mem::replace(&mut self.jobs, jobs);
        for (_, job) in before.into_iter().flatten() {
            if !jobs.iter().flatten().any(|(_, wanted)| *wanted == job) {
                cx.port.scheduler.revoke(job);
            }
        }
        for offer @ (lane, job) in jobs.into_iter().flatten() {
            if !before.contains(&Some(offer)) || !cx.port.scheduler.has(job) {
                cx.port.scheduler.offer(lane, job);
            }
        }
    }
}
