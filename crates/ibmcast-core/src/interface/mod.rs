//! One IPoIB interface.
//!
//! A packet's way leads through the modules in this order: [`intake`] keeps it, [`decide`] applies
//! the policy within the limits of [`pressure`], [`hold`] and [`join`] join the group, [`verdict`]
//! lets the flow go or closes it, [`replay`] hands the packet back and opens the gate, and [`expiry`]
//! lets go. [`gate`] and [`attach`] get the interface ready for that, [`members`] follows receivers
//! and pins, [`review`] follows the settings, [`vouch`] provides for a daemon that is held up, and
//! [`audit`] repairs what the SA lost.

mod attach;
mod audit;
mod decide;
mod direct;
mod expiry;
mod flow;
mod gate;
mod group;
mod hold;
mod intake;
mod join;
mod members;
mod pressure;
mod replay;
mod review;
mod snapshot;
mod verdict;
mod vouch;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use ibmcast_proto::{Mgid, Reply, Request};

use attach::Standing;
use flow::Flow;
use group::Group;
use pressure::Pressure;
pub(crate) use replay::ReplayStep;

use crate::backoff::Backoff;
use crate::port::Port;
use crate::settings::InterfaceSettings;
use crate::shared::Shared;
use crate::shares::Shares;
use crate::status::InterfaceCounts;
use crate::timers::{InterfaceTimer, Timer};
use crate::{
    Action, Cause, Destination, GateMode, GroupName, InterfaceAction, InterfaceEvent, Link, Notice,
    Subject, Vouched,
};

/// What an interface works with besides its own state.
#[derive(Debug)]
pub(crate) struct Context<'a> {
    pub(crate) port: &'a mut Port,
    pub(crate) shared: &'a mut Shared,
}

#[derive(Debug)]
pub(crate) struct Interface {
    pub(crate) link: Link,
    /// Its pins include those added at run time.
    pub(crate) settings: InterfaceSettings,
    gate: GateMode,
    /// When a change of the gate's mode that is being put off must happen.
    gate_deadline: Option<Instant>,
    gate_fault: Option<Cause>,
    /// The fault that a new try is to overcome. It is no news if it comes again.
    retried_gate_fault: Option<Cause>,
    standing: Standing,
    attach_retry: Backoff,
    /// Why the interface cannot hold groups, once that has lasted long enough to be news.
    obstacle: Option<Cause>,
    flows: BTreeMap<Destination, Flow>,
    groups: BTreeMap<Mgid, Group>,
    /// Groups whose hold has ended since the last audit. The kernel does not say if its leave is lost.
    released: BTreeSet<Mgid>,
    /// Groups whose full bit the driver may still be giving up, and until when.
    departures: BTreeMap<Mgid, Instant>,
    vouched: BTreeSet<Vouched>,
    kept_packets: usize,
    held_groups: usize,
    created: Shares,
    pressure: Pressure,
    counts: InterfaceCounts,
}

impl Interface {
    pub(crate) fn new(link: Link, settings: InterfaceSettings, cx: &mut Context<'_>) -> Self {
        let mut interface = Self {
            link,
            settings,
            gate: GateMode::Absent,
            gate_deadline: None,
            gate_fault: None,
            retried_gate_fault: None,
            standing: Standing::Down,
            attach_retry: Backoff::default(),
            obstacle: None,
            flows: BTreeMap::new(),
            groups: BTreeMap::new(),
            released: BTreeSet::new(),
            departures: BTreeMap::new(),
            vouched: BTreeSet::new(),
            kept_packets: 0,
            held_groups: 0,
            created: Shares::default(),
            pressure: Pressure::default(),
            counts: InterfaceCounts::default(),
        };
        interface.report(Subject::Place, Cause::Found(interface.settings.mode), cx);
        interface.steer_gate(cx);
        interface.apply_pins(cx);
        interface.attach(cx);
        interface
    }

    pub(crate) fn handle_event(&mut self, event: InterfaceEvent, cx: &mut Context<'_>) {
        match event {
            InterfaceEvent::GateFailed(reason) => self.on_gate_failed(reason, cx),
            InterfaceEvent::Diverted(destination, packet) => self.take_in(destination, packet, cx),
            InterfaceEvent::Observed(destination, user) => self.on_observed(destination, user, cx),
            InterfaceEvent::LeadTaken(destination) => self.on_lead_taken(destination, cx),
            InterfaceEvent::Congested(destination, packet) => {
                self.on_congested(destination, packet, cx);
            }
            InterfaceEvent::GateRead(destination, reading) => {
                self.on_gate_read(destination, reading, cx);
            }
            InterfaceEvent::Receivers(receivers) => self.on_receivers(receivers, cx),
            InterfaceEvent::ReceiverLeft(address) => self.on_receiver_left(address, cx),
            InterfaceEvent::HoldsBound(outcome) => self.on_holds_bound(outcome, cx),
            InterfaceEvent::HoldsVoided => self.on_reset(cx),
            InterfaceEvent::Hold(mgid, outcome) => self.on_hold(mgid, outcome, cx),
        }
    }

    pub(crate) fn handle_timer(&mut self, timer: InterfaceTimer, cx: &mut Context<'_>) {
        match timer {
            InterfaceTimer::GateMode => self.on_gate_timer(cx),
            InterfaceTimer::Attach => self.attach(cx),
            InterfaceTimer::Decide(destination) => self.on_decide_timer(destination, cx),
            InterfaceTimer::Proceed(destination) => self.proceed(destination, cx),
            InterfaceTimer::Expire(destination) => {
                self.act(InterfaceAction::ReadGate(destination), cx);
            }
            InterfaceTimer::Hold(mgid) => self.on_hold_timer(mgid, cx),
            InterfaceTimer::Check(mgid) => self.suspect(mgid, None, cx),
        }
    }

    /// Every interface of a port hears every reply, and takes what it was waiting for.
    pub(crate) fn handle_reply(&mut self, request: Request, reply: &Reply, cx: &mut Context<'_>) {
        self.attach_on_reply(request, reply, cx);
        let (Request::Group(mgid) | Request::Membership(mgid) | Request::Join { mgid, .. }) =
            request
        else {
            return;
        };
        // The check comes first, since a hold that this reply confirms may start a new one.
        self.check_on_reply(mgid, request, reply, cx);
        self.direct_on_reply(mgid, request, reply, cx);
        match request {
            Request::Group(_) => self.decide_on_reply(mgid, reply, cx),
            Request::Membership(_) => self.hold_on_membership(mgid, reply, cx),
            _ => {}
        }
    }

    /// The link changed in anything but its port and partition.
    pub(crate) fn set_link(&mut self, link: Link, cx: &mut Context<'_>) {
        let old = std::mem::replace(&mut self.link, link);
        if (old.up, old.carrier, old.umcast) != (self.link.up, self.link.carrier, self.link.umcast)
        {
            // Carrier that has only just come finds nothing held, and what the SA said is fresh.
            if old.carrier || !self.link.up {
                self.detach(cx);
            }
            self.attach(cx);
        }
    }

    pub(crate) fn set_settings(&mut self, settings: InterfaceSettings, cx: &mut Context<'_>) {
        if settings == self.settings {
            return;
        }
        let mut old = std::mem::replace(&mut self.settings, settings);
        self.apply_pins(cx);
        old.pins.clone_from(&self.settings.pins);
        if old == self.settings {
            return;
        }
        if old.mode != self.settings.mode {
            self.report(Subject::Place, Cause::Found(self.settings.mode), cx);
        }
        if old.attributes != self.settings.attributes {
            self.compare_attributes(cx);
        }
        self.steer_gate(cx);
        self.attach(cx);
        self.review_flows(&old, cx);
        self.vouch_for_all(cx);
        self.hasten_expiry(cx);
    }

    /// Gives back everything that the interface counts against the node's and the port's budgets.
    pub(crate) fn remove(&mut self, cx: &mut Context<'_>) {
        self.detach(cx);
        for destination in self.destinations() {
            self.forget_flow(destination, cx);
        }
        for (mgid, group) in std::mem::take(&mut self.groups) {
            cx.port.crowding.recount(usize::from(group.counted_as_member), 0);
            if group.hold.is_some_and(|hold| hold.means == group::Means::Listed) {
                self.act(InterfaceAction::Unlist(mgid), cx);
            }
        }
        self.vouch_for_none(cx);
        self.act(InterfaceAction::SetGateMode(GateMode::Absent), cx);
        let index = self.link.index;
        cx.shared.timers.stop_all(|timer| matches!(timer, Timer::Interface(of, _) if of == index));
        self.report(Subject::Place, Cause::Gone, cx);
    }

    fn destinations(&self) -> Vec<Destination> {
        self.flows.keys().copied().collect()
    }

    fn mgids(&self) -> Vec<Mgid> {
        self.groups.keys().copied().collect()
    }

    fn act(&self, action: InterfaceAction, cx: &mut Context<'_>) {
        cx.shared.actions.push_back(Action::Interface(self.link.index, action));
    }

    fn timer(&self, timer: InterfaceTimer) -> Timer {
        Timer::Interface(self.link.index, timer)
    }

    fn report(&self, subject: Subject, cause: Cause, cx: &mut Context<'_>) {
        cx.shared.report(Notice { place: self.link.name.clone(), subject, cause });
    }

    /// The name that people know a group by.
    fn label(&self, mgid: Mgid) -> GroupName {
        let group = self.groups.get(&mgid);
        let pinned = group.and_then(|group| group.pin.as_ref()).map(|pin| pin.group);
        let sent_to = group.and_then(|group| group.flows.first()).map(|flow| flow.address);
        let address = sent_to.or(mgid.ipv4_address().map(Into::into));
        pinned.or(address.map(GroupName::Address)).unwrap_or(GroupName::Mgid(mgid))
    }

    fn report_group(&self, mgid: Mgid, cause: Cause, cx: &mut Context<'_>) {
        self.report(Subject::Group(self.label(mgid)), cause, cx);
    }

    /// Records what is wrong with a group, and reports it unless it is known.
    fn set_fault(&mut self, mgid: Mgid, fault: Cause, cx: &mut Context<'_>) {
        let Some(group) = self.groups.get_mut(&mgid) else {
            return;
        };
        if group.fault.replace(fault.clone()).as_ref() != Some(&fault) {
            self.report_group(mgid, fault, cx);
        }
    }
}
