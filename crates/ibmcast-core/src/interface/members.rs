//! Following the reasons for a membership other than sending: local receivers and pins.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::time::Duration;

use ibmcast_proto::{JoinState, Mgid};

use super::flow::Verdict;
use super::group::Means;
use super::{Context, Interface};
use crate::Cause;
use crate::settings::Pin;
use crate::timers::InterfaceTimer;

/// Soon enough to matter, and late enough for the driver's join and for a job's other joins.
const AUDIT_AFTER_CHANGE: [Duration; 2] = [Duration::from_millis(700), Duration::from_millis(1500)];

/// How long after its local receiver has left a flow is decided again.
const AFTER_RECEIVER: Duration = Duration::from_millis(200);

/// The driver's leave waits for its own join, which the kernel gives up on within this time.
const DEPARTURE: Duration = Duration::from_secs(5);

impl Interface {
    /// An IPoIB group of another partition or scope, which the driver would skip.
    pub(crate) fn is_foreign(&self, mgid: Mgid) -> bool {
        mgid.is_foreign_to(self.link.broadcast)
    }

    pub(super) fn on_receivers(&mut self, mut receivers: BTreeSet<Mgid>, cx: &mut Context<'_>) {
        receivers.retain(|mgid| mgid.is_ipoib() && !self.is_foreign(*mgid));
        receivers.insert(self.link.broadcast);
        self.departures.retain(|_, until| cx.shared.now < *until);
        let known = self.groups.iter().filter(|(_, group)| group.receiver);
        let known: BTreeSet<Mgid> = known.map(|(mgid, _)| *mgid).collect();
        for &mgid in receivers.symmetric_difference(&known) {
            let arrived = receivers.contains(&mgid);
            self.cancel_idle_check(mgid, cx);
            if !arrived {
                self.note_departure(mgid, cx);
            }
            let group = self.groups.entry(mgid).or_default();
            group.receiver = arrived;

            if group.hold.is_none() {
                group.mlid = None;
                group.fault = None;
            }
            self.review_group(mgid, cx);
        }
        if receivers != known {
            self.audit_soon(cx);
        }
    }

    pub(super) fn note_departure(&mut self, mgid: Mgid, cx: &Context<'_>) {
        self.departures.insert(mgid, cx.shared.now + DEPARTURE);
    }

    /// If our sendonly hold stood while the receiver left, OpenSM may have dropped the port.
    pub(super) fn on_receiver_left(&mut self, address: IpAddr, cx: &mut Context<'_>) {
        let mgid = Mgid::for_address(address, self.link.broadcast);
        if self.groups.get(&mgid).is_some_and(|group| !group.receiver && group.hold.is_some()) {
            self.suspect(mgid, None, cx);
            self.audit_soon(cx);
        }
    }

    fn audit_soon(&self, cx: &mut Context<'_>) {
        if self.is_ready(cx) && self.acts(cx.shared) {
            let [earliest, latest] = AUDIT_AFTER_CHANGE;
            cx.port.audit_between(earliest, latest, cx.shared);
        }
    }

    pub(super) fn apply_pins(&mut self, cx: &mut Context<'_>) {
        let mut pins: BTreeMap<Mgid, Pin> = BTreeMap::new();
        for pin in &self.settings.pins {
            let merged =
                pins.entry(pin.group.mgid(self.link.broadcast)).or_insert_with(|| pin.clone());
            merged.join = merged.join.max(pin.join);
            merged.attributes = merged.attributes.or(pin.attributes);
        }
        let pinned = self.groups.iter().filter(|(_, group)| group.pin.is_some());
        let unpinned: Vec<Mgid> =
            pinned.map(|(mgid, _)| *mgid).filter(|mgid| !pins.contains_key(mgid)).collect();
        let changes = pins.into_iter().map(|(mgid, pin)| (mgid, Some(pin)));
        for (mgid, pin) in changes.chain(unpinned.into_iter().map(|mgid| (mgid, None))) {
            if self.groups.entry(mgid).or_default().pin == pin {
                continue;
            }
            if pin.is_none() {
                self.report_group(mgid, Cause::Unpinned, cx);
            }
            let foreign = pin.is_some() && self.is_foreign(mgid);
            let group = self.groups.entry(mgid).or_default();
            group.pin = pin;
            if group.hold.is_none() && !group.receiver {
                group.fault = None;
            }
            if foreign {
                self.set_fault(mgid, Cause::PinElsewhere(self.link.broadcast), cx);
            }
            self.review_group(mgid, cx);
        }
        if !self.settings.pins.is_empty() {
            self.urge_attach(cx);
        }
    }

    /// A group has gained or lost its receiver or pin, which its flows' verdicts rest on.
    fn review_group(&mut self, mgid: Mgid, cx: &mut Context<'_>) {
        let Some(group) = self.groups.get(&mgid) else {
            return;
        };
        let member = group.is_received_or_pinned();
        let held = group.hold.is_some_and(|hold| hold.means != Means::Counted(JoinState::Full));
        for destination in group.flows.clone() {
            match self.verdict(destination) {
                Some(Verdict::Refused) if member => self.rearm(destination, cx),
                Some(Verdict::Waiting | Verdict::Asking | Verdict::Deferred) if member => {
                    self.decide(destination, cx)
                }
                Some(Verdict::Allowed) if member || held => self.decide(destination, cx),
                // Until the driver has left, the SA would say that the group exists.
                Some(Verdict::Allowed) => {
                    self.set_verdict(destination, Verdict::Deferred, cx);
                    let timer = self.timer(InterfaceTimer::Decide(destination));
                    cx.shared.timers.set(timer, cx.shared.now + AFTER_RECEIVER);
                }
                _ => {}
            }
        }
        self.reconcile(mgid, cx);
    }
}
