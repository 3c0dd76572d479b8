//! What receivers, pins, settings, audits and interfaces do to a group.

use ibmcast_proto::Mlid;

use super::parts::{Context, Group, Interest};
use crate::IfIndex;
use crate::clock::{Clock, Window};
use crate::settings::Pin;
use crate::terms::Job;

impl Group {
    /// The SA's table lists the port under this MLID, or not at all. True if a check starts.
    pub(crate) fn handle_audit(&mut self, listed_as: Option<Mlid>) -> bool {
        let member = self.is_received() || self.membership.held().is_some();
        member && self.check.handle_audit(listed_as)
    }

    /// Its hold has been released, and the SA still lists it.
    pub(crate) fn handle_leftover(&mut self) {
        self.membership.handle_leftover();
    }

    pub(crate) fn handle_receiver(&mut self, index: IfIndex, receives: bool, cx: &mut Context<'_>) {
        let clock = &mut cx.shared.clock;
        self.interest_mut(index).receives = receives;
        self.check.handle_new_members(self.holds_anything());
        if receives {
            cx.port.switches.handle_receiver(clock.now());
            self.check.handle_arrival(clock)
        } else {
            let senders = self.senders.iter_mut().filter(|sender| sender.index == index);
            senders.for_each(|sender| sender.backlog.handle_departure(clock.now()));
            self.membership.handle_departure(clock)
        }
    }

    /// If our sendonly hold stood while an unseen receiver left, OpenSM may have dropped the port.
    /// True if it may.
    pub(crate) fn handle_receiver_left(&mut self) -> bool {
        let suspect = !self.is_received() && self.holds_anything();
        if suspect {
            self.check.handle_suspicion();
        }
        suspect
    }

    pub(crate) fn handle_pin(&mut self, index: IfIndex, pin: Option<Pin>) {
        self.interest_mut(index).pin = pin.map(|pin| (pin.group, pin.join));
        if !self.is_received() && !self.holds_anything() {
            self.check.handle_new_members(false);
        }
    }

    /// The interface's closed flows are to be decided again: after a `rest`, or else at once.
    pub(crate) fn handle_review(
        &mut self,
        index: IfIndex,
        rest: Option<Window>,
        clock: &mut Clock,
    ) {
        let senders = self.senders.iter_mut().filter(|sender| sender.index == index);
        senders.for_each(|sender| sender.flow.handle_review(rest, clock));
    }

    /// Every hold through this interface is void.
    pub(crate) fn handle_void(&mut self, index: IfIndex, cx: &mut Context<'_>) {
        if self.membership.via().is_none_or(|via| via == index) {
            // The next hold may go through another interface, and is another job.
            cx.port.scheduler.revoke(Job::Hold(self.mgid));
            self.membership.handle_void();
            self.check.handle_void();
        }
    }

    /// Gives back everything that the interface counts against the node's budgets.
    pub(crate) fn handle_removal(&mut self, index: IfIndex, cx: &mut Context<'_>) {
        self.handle_void(index, cx);
        while let Some(nth) = self.senders.iter().position(|sender| sender.index == index) {
            self.forget(nth, cx);
        }
        if self.interest(index).receives || self.interest(index).listed_at.is_some() {
            self.membership.handle_departure(&cx.shared.clock);
        }
        self.set_interest(index, Interest::default(), cx);
        self.interests.retain(|(other, _)| *other != index);
    }
}
