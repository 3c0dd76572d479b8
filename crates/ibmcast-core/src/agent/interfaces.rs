//! What happens to an interface, and what that means for its groups.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::time::Duration;

use ibmcast_proto::{Mgid, Request};

use super::Agent;
use crate::clock::Window;
use crate::group::Group;
use crate::interface::{Interface, gate, readiness};
use crate::limits::DriverIdle;
use crate::port::Lane;
use crate::shared::Part;
use crate::terms::Job;
use crate::{Cause, GateMode, IfIndex, InterfaceAction, Link, Subject};

/// After a new SM every kernel in the cluster rejoins at once. Pins follow soon, and the rest later.
const PINS_AFTER_RESET: Window = [Duration::from_millis(400), Duration::from_secs(1)];
const REST_AFTER_RESET: Window = [Duration::from_secs(4), Duration::from_millis(4500)];
/// Late enough for the leave of a receiver that was never seen.
const AUDIT_AFTER_LEAVE: Window = [Duration::from_millis(700), Duration::from_millis(1500)];

impl Agent {
    pub(super) fn on_link(&mut self, link: Link) {
        let index = link.index;
        let known = self.interfaces.get(&index).map(|interface| interface.link.clone());
        match known.filter(|old| (old.port, old.broadcast) == (link.port, link.broadcast)) {
            Some(old) => {
                let interface = self.touch(index);
                // Carrier that has only just come finds nothing held, and what the SA said is fresh.
                if (old.up, old.carrier) != (link.up, link.carrier) && (old.carrier || !link.up) {
                    interface.readiness.handle_loss(None);
                } else if old.carrier != link.carrier {
                    interface.readiness.handle_urgency();
                }
                let renamed = (&old.name, &old.bond) != (&link.name, &link.bond);
                interface.link = link;
                if renamed {
                    self.apply_settings(index);
                }
                self.wake_groups_of(index);
            }
            None => {
                self.remove_interface(index);
                debug_assert!(self.ports.contains_key(&link.port), "a port is announced first");
                if self.ports.contains_key(&link.port) {
                    let settings = self.settings.for_interface(&link.name, link.bond.as_deref());
                    self.shared.report(&link.name, Subject::Place, Cause::Found(settings.mode));
                    self.interfaces.insert(index, Interface::new(link, settings.mode));
                    self.apply_settings(index);
                }
            }
        }
        self.follow_harmful_holds();
    }

    pub(super) fn on_gc_interval(&mut self, interval: Duration) {
        let new = DriverIdle(interval.max(Duration::from_secs(1)));
        if std::mem::replace(&mut self.shared.driver_idle, new) != new {
            for gid in self.ports.keys().copied().collect::<Vec<_>>() {
                self.wake_groups(gid, |_| true);
            }
        }
    }

    /// With `umcast` a hold hides its group from receivers, on each of the port's interfaces with that
    /// P_Key. And where the driver leaves as a full member while a hold stays, OpenSM leaks the MLID.
    pub(super) fn follow_harmful_holds(&mut self) {
        let place = |link: &Link| (link.port, link.broadcast);
        let links = self.interfaces.values().map(|interface| &interface.link);
        let affected: BTreeSet<_> = links.filter(|link| link.umcast).map(place).collect();
        for (index, interface) in &mut self.interfaces {
            let harm = self.senders_may_be_full || affected.contains(&place(&interface.link));
            if std::mem::replace(&mut interface.holds_harm, harm) != harm {
                self.shared.agenda.wake(Part::Interface(*index));
            }
        }
    }

    pub(super) fn remove_interface(&mut self, index: IfIndex) {
        if !self.interfaces.contains_key(&index) {
            return;
        }
        self.touch(index).bypass.handle_end();
        self.follow_bypass(index);
        self.shared.act(index, InterfaceAction::UnbindHolds);
        self.tell_groups(index, |group, cx| group.handle_removal(index, cx));
        self.shared.act(index, InterfaceAction::SetGateMode(GateMode::Absent));
        self.shared.agenda.set_deadline(Part::Interface(index), None);
        self.report(index, Subject::Place, Cause::Gone);
        self.interfaces.remove(&index);
        self.follow_harmful_holds();
    }

    /// The SA has forgotten the port, or the kernel has voided the interface's holds.
    pub(super) fn reset_interface(&mut self, index: IfIndex) {
        let interface = &self.interfaces[&index];
        let urgent = !interface.pins.is_empty() || interface.settings.create_broadcast_group;
        let until =
            self.shared.clock.between(if urgent { PINS_AFTER_RESET } else { REST_AFTER_RESET });
        self.touch(index).readiness.handle_loss(Some(until));
        self.touch(index).bypass.handle_end();
        self.tell_groups(index, |group, cx| {
            group.handle_review(index, Some(REST_AFTER_RESET), &mut cx.shared.clock)
        });
    }

    pub(super) fn on_holds_bound(&mut self, index: IfIndex, outcome: Result<(), String>) {
        self.shared.agenda.wake(Part::Interface(index));
        let interface = self.interfaces.get_mut(&index).expect("the interface is known");
        interface.readiness.handle_bound(outcome, &mut self.shared.clock);
    }

    pub(super) fn on_gate_failed(&mut self, index: IfIndex, reason: String) {
        let now = self.shared.clock.now();
        self.touch(index).gate.handle_failure(Cause::NoGate(reason), now);
    }

    pub(super) fn on_gate_possible(&mut self, index: IfIndex) {
        let now = self.shared.clock.now();
        self.touch(index).gate.handle_end_of_fault(now);
    }

    pub(super) fn on_receivers(&mut self, index: IfIndex, mut receivers: BTreeSet<Mgid>) {
        let interface = self.interfaces.get_mut(&index).expect("the interface is known");
        receivers.retain(|mgid| interface.carries(*mgid));
        receivers.insert(interface.link.broadcast);
        let changes = receivers.symmetric_difference(&interface.receivers);
        let changes: Vec<_> = changes.map(|mgid| (*mgid, receivers.contains(mgid))).collect();
        interface.receivers = receivers;
        for (mgid, receives) in changes {
            self.tell_group(index, mgid, |group, cx| group.handle_receiver(index, receives, cx));
        }
    }

    pub(super) fn on_receiver_left(&mut self, index: IfIndex, address: IpAddr) {
        let mgid = Mgid::for_address(address, self.interfaces[&index].link.broadcast);
        if self.tell_group(index, mgid, |group, _| group.handle_receiver_left()) {
            self.wish_audit(index, AUDIT_AFTER_LEAVE);
        }
    }

    /// Lets the interface's parts take their steps, and passes on what they say.
    pub(super) fn settle_interface(&mut self, index: IfIndex) {
        self.follow_bypass(index);
        // It may have gone since it was woken.
        while let Some(interface) = self.interfaces.get_mut(&index) {
            let port =
                self.ports.get_mut(&interface.link.port).expect("a port outlasts its interfaces");
            let (surveying, clock) = (port.subnet.is_being_surveyed(), &self.shared.clock);
            let moved = interface.step(self.stop_by.is_some(), &port.state, surveying, clock);
            // A full bit that the driver is no longer about to take would be left over.
            let request = interface.readiness.request();
            let stale =
                std::mem::replace(&mut interface.asked, request).filter(|it| Some(*it) != request);
            if let Some(join @ Request::Join { .. }) = stale {
                port.scheduler.revoke(Job::Ask(join));
            }
            if let Some(request) = request {
                match request {
                    Request::Join { .. } => port.scheduler.offer(Lane::Link, Job::Ask(request)),
                    // A check that asks the same must not be able to revoke it.
                    _ => port.scheduler.ask(Lane::Link, request),
                }
                port.subnet.handle_interest(port.state.lid);
            }
            if let Some(output) = interface.gate.poll_output() {
                self.follow_gate(index, output);
            } else if let Some(output) = interface.readiness.poll_output() {
                self.follow_readiness(index, output);
            } else if !moved {
                let deadline = interface.poll_timeout();
                return self.shared.agenda.set_deadline(Part::Interface(index), deadline);
            }
        }
    }

    fn follow_bypass(&mut self, index: IfIndex) {
        if let Some(interface) = self.interfaces.get_mut(&index)
            && let Some(groups) = interface.bypass.poll_output(self.shared.clock.now())
        {
            let port = interface.link.port;
            self.shared.act(index, InterfaceAction::Bypass(groups));
            self.wake_groups(port, Group::has_waiting_flows);
        }
    }

    fn follow_gate(&mut self, index: IfIndex, output: gate::Output) {
        match output {
            gate::Output::Report(cause) => self.report(index, Subject::Place, cause),
            gate::Output::Set(mode) => {
                self.shared.act(index, InterfaceAction::SetGateMode(mode));
                self.wake_groups_of(index);
                self.wish_periodic_audit(index);
            }
        }
    }

    fn follow_readiness(&mut self, index: IfIndex, output: readiness::Output) {
        let interface = &self.interfaces[&index];
        match output {
            readiness::Output::Report(cause) => self.report(index, Subject::Place, cause),
            readiness::Output::Confirmed => {
                if let Some(conflict) = interface.attribute_conflict() {
                    self.report(index, Subject::Place, conflict);
                }
            }
            readiness::Output::Bind => self.shared.act(index, InterfaceAction::BindHolds),
            readiness::Output::Unbind => self.shared.act(index, InterfaceAction::UnbindHolds),
            readiness::Output::Lost => {
                self.tell_groups(index, |group, cx| group.handle_void(index, cx))
            }
            readiness::Output::Ready => {
                self.wish_audit(index, self.ports[&interface.link.port].spread());
                self.wake_groups_of(index);
            }
        }
    }
}
