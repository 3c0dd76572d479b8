//! One IPoIB group on one port: the loop that carries what its flows, its membership and its check
//! say to each other and to the rest of the node.

mod backlog;
mod books;
mod changes;
mod check;
mod expiry;
mod flow;
mod membership;
mod needs;
mod parts;
mod snapshot;

use std::collections::BTreeSet;
use std::time::Instant;

use ibmcast_proto::{Mlid, Reply, Request};

pub(crate) use parts::{Context, Group};

use crate::clock::earliest;
use crate::port::Lane;
use crate::terms::{Job, Outcome};
use crate::{
    Cause, Destination, GateMode, HoldError, IfIndex, InterfaceAction, InterfaceEvent, Subject,
};

/// Far more than any event takes. A fault of ours must not make the daemon spin.
const MOST_ROUNDS: usize = 100;

/// What some news may have changed in a group.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Stir {
    Any,
    /// One flow's kept packets. Unless it waits, other parts only care whether there are any.
    Packets(usize),
}

impl From<()> for Stir {
    fn from((): ()) -> Self {
        Self::Any
    }
}

impl Group {
    /// Takes in what the edge says about one flow, which may have been forgotten meanwhile.
    pub(crate) fn handle_event(
        &mut self,
        index: IfIndex,
        event: InterfaceEvent,
        cx: &mut Context<'_>,
    ) -> Stir {
        let by_driver = !self.holds_anything() && !self.is_received();
        let nth = match event {
            InterfaceEvent::Diverted(to, ref packet) => {
                self.track(index, to, packet.sender, cx).map_err(Some)
            }
            InterfaceEvent::Passed(to, user) => self.track(index, to, user, cx).map_err(Some),
            _ => event.destination().and_then(|to| self.find(index, to)).ok_or(None),
        };
        let (gate, now) = (&cx.interfaces[&index].gate, cx.now());
        let (acts, enforcing) = (gate.acts(), gate.mode() == GateMode::Enforcing);
        let (nth, event) = match (nth, event) {
            (Ok(nth), event) => (nth, event),
            (Err(Some(why)), InterfaceEvent::Diverted(to, packet)) => {
                self.hand_on((index, to), packet, why, cx);
                return Stir::Any;
            }
            (
                _,
                InterfaceEvent::Congested(..)
                | InterfaceEvent::Interrupted(..)
                | InterfaceEvent::ReplayFailed(_),
            ) => {
                cx.interface(index).counts.packets.note_failure();
                return Stir::Any;
            }
            _ => return Stir::Any,
        };
        // Where the driver has joined the port to the group, the switches are only now being written.
        let written = by_driver.then(|| now + cx.port.switches.guess());
        let (sender, books) = (&mut self.senders[nth], &mut cx.books(index));
        match event {
            InterfaceEvent::Diverted(_, packet) => {
                let sent = packet.first.and_then(|lag| now.checked_sub(lag)).unwrap_or(now);
                let undecided = sender.backlog.handle_packet(packet, books).then_some(sent);
                sender.flow.handle_packet(undecided, acts, now);
                if undecided.is_none() {
                    return Stir::Packets(nth);
                }
            }
            InterfaceEvent::Passed(..) => {
                sender.flow.handle_passed(now);
                // It has spent credit, whatever becomes of it.
                if enforcing && by_driver && cx.port.directory.get(self.mgid).is_none() {
                    cx.port.admission.handle_creation(self.mgid, index, sender.user);
                }
            }
            InterfaceEvent::NewSender(_) => sender.flow.handle_new_sender(),
            InterfaceEvent::LeadTaken(_) => {
                let led = sender.backlog.handle_lead_taken(written);
                if !(led && self.membership.handle_driver_joined()) {
                    return Stir::Packets(nth);
                }
            }
            InterfaceEvent::Congested(_, packet) => sender.backlog.handle_congestion(packet, books),
            InterfaceEvent::Interrupted(_, packet) => {
                sender.backlog.handle_interruption(packet, books)
            }
            InterfaceEvent::ReplayFailed(_) => sender.backlog.handle_failure(books),
            InterfaceEvent::GateRead(_, reading) => {
                sender.backlog.handle_gate_drops(reading.dropped);
                sender.flow.handle_reading(reading.last_packet);
            }
            _ => {}
        }
        Stir::Any
    }

    /// The pacer has come to this flow, and has a packet's worth left in its batch or not.
    pub(crate) fn handle_replay(
        &mut self,
        index: IfIndex,
        to: Destination,
        cx: &mut Context<'_>,
    ) -> Stir {
        let Some(nth) = self.find(index, to) else {
            return Stir::Any;
        };
        let (now, has_room) = (cx.now(), cx.shared.pacer.has_room());
        if self.senders[nth].backlog.handle_turn(has_room, &mut cx.books(index)) {
            cx.shared.pacer.spend(now);
        }
        Stir::Packets(nth)
    }

    /// The scheduler has come to the membership's hold or release.
    pub(crate) fn handle_turn(&mut self, cx: &mut Context<'_>) {
        self.membership.handle_turn(&self.needs(cx), &mut cx.shared.clock);
    }

    pub(crate) fn handle_hold(&mut self, outcome: Result<Mlid, HoldError>, cx: &mut Context<'_>) {
        if self.membership.handle_hold(outcome, &self.needs(cx), &mut cx.shared.clock) {
            cx.port.scheduler.handle_hold(self.mgid, outcome, cx.shared.clock.now());
        }
    }

    pub(crate) fn handle_reply(&mut self, request: Request, reply: &Reply, cx: &mut Context<'_>) {
        let found = self.is_asking() && matches!(reply, Reply::Group(_));
        let (undecided, now) = (cx.shared.undecided_flows.total(), cx.now());
        if found && cx.port.directory.handle_found(undecided, now) {
            cx.port.scheduler.ask(Lane::Link, Request::Groups);
        }
        let needs = self.needs(cx);
        let situation = self.check_situation(&needs, cx);
        self.check.handle_reply(request, reply, situation, &mut cx.shared.clock);
        self.membership.handle_reply(request, reply, &needs, &mut cx.shared.clock);
    }

    /// Lets each part take its steps and passes on what it says, until none has any left.
    pub(crate) fn settle(&mut self, stir: Stir, cx: &mut Context<'_>) {
        if let Stir::Packets(nth) = stir {
            self.follow_flow(nth, cx);
            let parts::Sender { flow, backlog, keeps, .. } = &self.senders[nth];
            if !flow.is_waiting() && *keeps != backlog.is_empty() {
                return;
            }
        }
        for _ in 0..MOST_ROUNDS {
            if let Some(record) = cx.port.directory.get(self.mgid).filter(|_| self.is_asking()) {
                let (question, needs) = (Request::Group(self.mgid), self.needs(cx));
                self.membership.handle_reply(
                    question,
                    &Reply::Group(record),
                    &needs,
                    &mut cx.shared.clock,
                );
            }
            self.follow_membership(cx);
            self.follow_check(cx);
            (0..self.senders.len()).rev().for_each(|nth| self.follow_flow(nth, cx));
            let (needs, mut moved) = (self.needs(cx), false);
            for nth in (0..self.senders.len()).rev() {
                let situation = self.flow_situation(nth, &needs, cx);
                moved |= self.senders[nth].flow.handle_situation(&situation, &mut cx.shared.clock);
                self.follow_flow(nth, cx);
            }
            if !moved && !self.membership.handle_needs(&needs, &mut cx.shared.clock) {
                let situation = self.check_situation(&needs, cx);
                if !self.check.handle_situation(situation, &mut cx.shared.clock) {
                    debug_assert!(
                        self.poll_timeout().is_none_or(|at| cx.now() < at) || self.is_unused(),
                        "{self:?} is overdue"
                    );
                    let (undecided, now) = (cx.shared.undecided_flows.total(), cx.now());
                    if self.is_asking() && cx.port.directory.handle_question(undecided, now) {
                        cx.port.scheduler.ask(Lane::Link, Request::Groups);
                    }
                    return self.keep_books(&needs, cx);
                }
            }
        }
        debug_assert!(false, "the parts go round in a circle: {:?}", self.membership);
    }

    /// Passes on what a flow and its backlog say. The flow may be gone afterwards.
    fn follow_flow(&mut self, nth: usize, cx: &mut Context<'_>) {
        use {backlog::Output::*, flow::Output::*};
        let parts::Sender { index, to, user, ref mut flow, ref mut backlog, .. } =
            self.senders[nth];
        let (mgid, subject) =
            (self.mgid, Subject::Flow { interface: index, destination: to, sender: user });
        while let Some(output) = flow.poll_output() {
            match output {
                Go { at } => backlog.handle_go(at, &mut cx.books(index)),
                Assure => backlog.handle_assurance(),
                MayCreate => cx.port.admission.handle_creation(mgid, index, user),
                Overrun => cx.open_bypass(index),
                Close { until } => backlog.handle_close(until, &mut cx.books(index)),
                Rearm => backlog.handle_rearm(),
                Report(cause) => cx.report(index, subject, cause),
                ReadGate => cx.shared.act(index, InterfaceAction::ReadGate(to)),
                Forget => return self.forget(nth, cx),
            }
        }
        if backlog.poll_timeout().is_some() {
            backlog.handle_timeout(&mut cx.books(index));
        }
        while let Some(output) = backlog.poll_output() {
            match output {
                SetRule(rule) => cx.shared.act(index, InterfaceAction::SetGate(to, rule)),
                Send { packet, lead } => {
                    cx.shared.act(
                        index,
                        InterfaceAction::Replay { destination: to, mgid, packet, lead },
                    );
                }
                Turn(when) => cx.shared.pacer.queue((index, to), when),
            }
        }
    }

    fn follow_membership(&mut self, cx: &mut Context<'_>) {
        use membership::Output::*;
        let (mgid, now) = (self.mgid, cx.now());
        self.keep_listings(cx);
        while let Some(output) = self.membership.poll_output() {
            match output {
                Outcome(outcome) => self.tell_waiting_flows(&outcome, cx),
                Hold(via, state) => cx.shared.act(via, InterfaceAction::Hold(mgid, state)),
                Release(via) => {
                    cx.port.scheduler.revoke(Job::Hold(mgid));
                    cx.shared.act(via, InterfaceAction::Release(mgid));
                }
                JumpedQueue => cx.port.scheduler.handle_unscheduled(),
                Left => cx.port.audit.handle_release(mgid),
                Creating { probe } => {
                    let (sender, _) = self.claimant(cx).expect("a flow asked for it");
                    cx.port.admission.handle_creation(mgid, sender.index, sender.user);
                    if probe {
                        cx.port.admission.handle_probe(sender.user, &mut cx.shared.clock);
                    }
                    cx.pass_on_headroom(sender.index);
                    let room =
                        cx.port.admission.credit(cx.port.limits(&cx.interfaces[&sender.index]), 0);
                    if cx.port.directory.handle_unasked(room.unwrap_or(0) as usize, now) {
                        cx.port.scheduler.ask(Lane::Link, Request::Groups);
                    }
                }
                Evidence(it) => {
                    cx.port.admission.handle_evidence(mgid, it, &mut cx.shared.clock);
                    if let Some(index) = self.indexes().next() {
                        cx.pass_on_headroom(index);
                    }
                }
                Held(mlid) => {
                    self.check.handle_held(mlid);
                    if !self.is_received() || self.membership.is_listed() {
                        self.report(
                            Cause::PinHeld(mlid),
                            |index| self.interest(index).pin.is_some(),
                            cx,
                        );
                    }
                }
                Entered => {
                    if let Some(patience) = self.patience(cx) {
                        cx.port.switches.handle_join(mgid, patience, now);
                    }
                }
                Refused => {
                    cx.port.crowding.handle_refusal(now);
                    if self.interests.iter().any(|(_, interest)| interest.is_assured()) {
                        self.check.handle_refusal();
                    }
                }
                Absent => self.check.handle_absence(),
                Unsupported => cx.port.subnet.handle_abilities(false),
                Suspect => self.check.handle_suspicion(),
            }
        }
    }

    fn tell_waiting_flows(&mut self, outcome: &Outcome, cx: &mut Context<'_>) {
        let needs = self.needs(cx);
        for nth in (0..self.senders.len()).rev() {
            if self.want(&self.senders[nth], cx).is_some() {
                let situation = self.flow_situation(nth, &needs, cx);
                self.senders[nth].flow.handle_outcome(
                    outcome.clone(),
                    &situation,
                    &mut cx.shared.clock,
                );
                self.follow_flow(nth, cx);
            }
        }
    }

    fn follow_check(&mut self, cx: &mut Context<'_>) {
        while let Some(cause) = self.check.poll_output() {
            match (&cause, self.indexes().next()) {
                (Cause::Repaired, Some(index)) => cx.interface(index).counts.repairs += 1,
                (Cause::RepairRefused(_), _) => {
                    cx.port.crowding.handle_refusal(cx.shared.clock.now())
                }
                _ => {}
            }
            self.report(cause, |_| true, cx);
        }
    }

    /// Tells of the membership, under each `chosen` interface that has to do with it.
    fn report(&self, cause: Cause, chosen: impl Fn(IfIndex) -> bool, cx: &mut Context<'_>) {
        for index in self.indexes().filter(|index| chosen(*index)).collect::<BTreeSet<_>>() {
            cx.report(index, Subject::Group(self.label(index)), cause.clone());
        }
    }

    pub(crate) fn poll_timeout(&self) -> Option<Instant> {
        let flows =
            self.senders.iter().flat_map(|it| [it.flow.poll_timeout(), it.backlog.poll_timeout()]);
        earliest(flows.chain([self.membership.poll_timeout(), self.check.poll_timeout()]))
    }
}
