//! The five rules, and convergence.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use ibmcast_core::settings::{InterfaceSettings, Mode, Policy};
use ibmcast_core::{Action, GateMode, GateRule, InterfaceAction, Notice};
use ibmcast_proto::{GroupAttributes, Mgid, Request};

use crate::count::Owner;
use crate::gate::Fate;
use crate::node::{address, broadcast, mgid};
use crate::sm::{FULL, SENDONLY};
use crate::world::{LOCAL, World};

/// A packet that has not arrived by then is lost.
const DELIVERY: Duration = Duration::from_secs(5);
/// A flow with no longer pause than this is running.
const RUNNING: Duration = Duration::from_secs(20);

#[derive(Debug)]
struct Sent {
    group: u32,
    at: Duration,
    owed: bool,
    delivered: bool,
}

/// What has been sent, delivered, asked and reported.
#[derive(Debug, Default)]
pub struct Ledger {
    /// What the core has reported.
    pub notices: Vec<Notice>,
    /// Joins, leaves and questions of the daemon's.
    pub requests: usize,
    /// Times that a timer woke the daemon.
    pub wake_ups: usize,
    /// Packets that a receiver was owed, and got.
    pub proven: usize,
    /// MLIDs that OpenSM leaked because of the daemon's sendonly hold.
    pub(crate) leaks: usize,
    sent: Vec<Sent>,
    checked: usize,
    latest_delivered: BTreeMap<u32, usize>,
    /// When each group's gate last passed a packet by its rule.
    last_passed: BTreeMap<u32, Duration>,
    /// Times in which the kernel alone would lose packets too: of one group, or of all.
    troubles: Vec<(Option<u32>, Duration, Duration)>,
    /// Groups for which the kernel gave up waiting, and may have left a record.
    unanswered: BTreeSet<Mgid>,
    /// When the rate limit would allow a whole burst again.
    paid_until: Duration,
}

impl Ledger {
    /// Packets that have reached the remote receiver.
    pub fn delivered(&self) -> usize {
        self.sent.iter().filter(|packet| packet.delivered).count()
    }

    pub(crate) fn note_trouble(&mut self, group: Option<u32>, from: Duration, to: Duration) {
        self.troubles.push((group, from, to));
    }

    fn is_calm(&self, group: u32, at: Duration) -> bool {
        let touches = |&(only, from, to): &(Option<u32>, Duration, Duration)| {
            only.is_none_or(|only| only == group) && from <= at + DELIVERY && at <= to
        };
        !self.troubles.iter().any(touches)
    }

    pub(crate) fn note_start(&mut self) {
        self.paid_until = Duration::ZERO;
    }

    pub(crate) fn note_kill(&mut self) {
        self.last_passed.clear();
    }

    pub(crate) fn note_unanswered(&mut self, mgid: Mgid) {
        self.unanswered.insert(mgid);
    }

    /// The group has another MLID than the kernel uses, which nothing can repair.
    pub(crate) fn excuse(&mut self, number: usize) {
        self.sent[number].owed = false;
    }

    pub(crate) fn note_delivered(&mut self, number: usize) {
        let Sent { group, at, owed, delivered } = self.sent[number];
        assert!(!delivered, "rule 1: a packet to group {group} sent at {at:?} came twice");
        self.sent[number].delivered = true;
        let overtaken =
            self.latest_delivered.insert(group, number).is_some_and(|latest| latest > number);
        assert!(
            !(overtaken && owed && self.is_calm(group, at)),
            "rule 1: a packet to group {group} sent at {at:?} was overtaken"
        );
    }

    pub(crate) fn check_deliveries(&mut self, now: Duration) {
        while let Some(packet) =
            self.sent.get(self.checked).filter(|packet| packet.at + DELIVERY < now)
        {
            if packet.owed && self.is_calm(packet.group, packet.at) {
                assert!(
                    packet.delivered,
                    "rule 1: a packet to group {} sent at {:?} was lost",
                    packet.group, packet.at
                );
                self.proven += 1;
            }
            self.checked += 1;
        }
    }
}

impl World {
    pub(crate) fn effective(&self) -> InterfaceSettings {
        self.settings.for_interface("ib0", None)
    }

    pub(crate) fn note_sent(&mut self, group: u32, fate: Fate) -> usize {
        let enforcing = self.gate.mode == GateMode::Enforcing;
        let previous = self.ledger.last_passed.remove(&group);
        if fate == Fate::Pass && enforcing {
            self.ledger.last_passed.insert(group, self.now);
        }
        let running = previous.is_some_and(|previous| self.now < previous + RUNNING);
        let diverted = matches!(fate, Fate::Divert { .. });
        assert!(
            !(running && diverted && self.ledger.is_calm(group, self.now)),
            "rule 5: the running flow to group {group} was diverted at {:?}",
            self.now
        );
        let dropped = self.effective().rule_for(address(group)) == Some(Policy::Drop);
        let owed = enforcing && !dropped && self.remote_receivers.contains(&mgid(group));
        self.ledger.sent.push(Sent { group, at: self.now, owed, delivered: false });
        self.ledger.sent.len() - 1
    }

    pub(crate) fn check_action(&mut self, action: &Action) {
        match action {
            Action::Ask(_, Request::Leave { mgid, .. }) => {
                assert!(!mgid.is_ipoib(), "rule 2: {mgid} was left outside the kernel's count");
            }
            Action::Ask(_, Request::Join { mgid, state, attributes, .. }) if mgid.is_ipoib() => {
                assert_eq!(
                    *attributes,
                    GroupAttributes::IPOIB_DEFAULT,
                    "rule 3: {mgid} would be unjoinable"
                );
                let counted = self
                    .count
                    .get(mgid)
                    .is_some_and(|group| group.is_held_with(Owner::Daemon, state.bits()));
                assert!(
                    counted || self.listed.contains(mgid),
                    "rule 2: a bit of {mgid} was set that nobody counts"
                );
            }
            Action::Interface(_, InterfaceAction::Hold(mgid, _)) => {
                assert!(
                    self.bound,
                    "rule 3: {mgid} was held before the driver had the broadcast group's values"
                );
                assert!(!self.holds.contains_key(mgid), "{mgid} was held twice");
            }
            Action::Interface(
                _,
                InterfaceAction::SetGate(closed, Some(GateRule::Closed { .. })),
            ) => {
                return self
                    .ledger
                    .last_passed
                    .retain(|group, _| address(*group) != closed.address);
            }
            Action::Ask(..) => {}
            // A leave for a receiver's sake is the one that the driver alone would send.
            Action::Interface(_, InterfaceAction::Release(mgid))
                if self.holds.contains_key(mgid) && !self.receivers.contains(mgid) => {}
            _ => return,
        }
        self.ledger.requests += 1;
        self.ledger.paid_until = self.ledger.paid_until.max(self.now) + Duration::from_millis(20);
        let ahead = self.ledger.paid_until - self.now;
        assert!(
            ahead <= Duration::from_millis(20) * 1000,
            "rule 4: more than a burst of 1000 and 50 a second"
        );
    }

    /// With no fault and no sender for long enough, the SA has the receivers and pins and no more.
    pub fn check_convergence(&mut self) {
        let settings = self.effective();
        let mut expected: BTreeMap<Mgid, u8> = BTreeMap::new();
        for pin in settings.pins.iter().filter(|_| settings.mode == Mode::Enforce) {
            let bits = if pin.join == ibmcast_core::settings::Join::Full { FULL } else { SENDONLY };
            expected.insert(pin.group.mgid(broadcast()), bits);
        }
        expected.extend(self.receivers.iter().chain([&broadcast()]).map(|mgid| (*mgid, FULL)));
        let at_the_sa = self.sm.memberships(LOCAL).map(|(mgid, _)| mgid);
        for mgid in at_the_sa.chain(expected.keys().copied()).filter(|mgid| mgid.is_ipoib()) {
            let (wanted, actual) =
                (expected.get(&mgid).copied().unwrap_or(0), self.sm.join_state(LOCAL, mgid));
            let status = self.status();
            let groups = || status.interfaces.iter().flat_map(|interface| &interface.groups);
            let reported = groups().any(|group| {
                group.mgid == mgid
                    && group.why.as_ref().is_some_and(|why| why.code == "mlid-changed")
            });
            // A record whose answer the kernel gave up on is left by the kernel alone as well.
            let excess_excused =
                self.ledger.unanswered.contains(&mgid) && (actual != 0 || wanted == 0);
            assert!(
                actual == wanted || reported || excess_excused,
                "convergence: {mgid} has JoinState {actual}, not {wanted}"
            );
        }
        assert!(self.gate.is_empty(), "convergence: the gate still has {:?}", self.gate);
        let before = self.ledger.wake_ups;
        self.run_for(Duration::from_secs(600));
        let audits = settings.audit_interval.map_or(0, |interval| 1200 / interval.as_secs());
        let wake_ups = self.ledger.wake_ups - before;
        assert!(
            wake_ups as u64 <= 3 * audits + 30,
            "rule 5: {wake_ups} wake-ups in ten idle minutes"
        );
    }
}
