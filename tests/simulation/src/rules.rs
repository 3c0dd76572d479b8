//! The five rules and the policy, judged at every packet and every action.

use std::time::Duration;

use ibmcast_core::settings::{InterfaceSettings, Join, Mode, Policy};
use ibmcast_core::{Action, Cause, Destination, GateMode, GateRule, IfIndex, InterfaceAction, Uid};
use ibmcast_proto::{GroupAttributes, Mgid, Request};

use crate::count::Owner;
use crate::daemon::Input;
use crate::gate::frame::number_of;
use crate::ledger::{Due, Sent};
use crate::node::{destination, mgid_on};
use crate::sender::{SPRAYER, Sender};
use crate::world::World;

/// What one question takes of the rate limit.
pub(crate) const REQUEST_COST: Duration = Duration::from_millis(20);
/// A flow with no longer pause than this is running.
const RUNNING: Duration = Duration::from_secs(20);
/// A packet that may create its group keeps that right for as long as a hold may outlast it.
const LICENCE: Duration = Duration::from_secs(400);
/// No trouble keeps a packet with the daemon for longer.
const LONGEST_WAIT: Duration = Duration::from_secs(25);

impl World {
    /// The settings of an interface, if a daemon runs and they tell it to act.
    pub(crate) fn enforced(&self, index: IfIndex) -> Option<&InterfaceSettings> {
        self.resolved.get(&index).filter(|its| self.daemon.is_some() && its.mode.acts())
    }

    /// Every pin that is to be held.
    pub(crate) fn pins(&self) -> Vec<(Mgid, Join)> {
        let mut pins = Vec::new();
        for link in self.netdevs.values().map(|netdev| &netdev.link) {
            if let Some(settings) = self.enforced(link.index) {
                let added = self.saved.pins.iter().filter(|pin| pin.interface == link.name);
                let all = settings.pins.iter().map(|pin| (pin.group, pin.join));
                let all = all.chain(added.map(|pin| (pin.group, pin.join)));
                pins.extend(all.map(|(group, join)| (group.mgid(link.broadcast), join)));
            }
        }
        pins
    }

    pub(crate) fn is_received(&self, mgid: Mgid) -> bool {
        self.netdevs.values().any(|netdev| netdev.receivers.contains(&mgid))
    }

    fn policy(&self, index: IfIndex, to: Destination) -> Option<Policy> {
        self.enforced(index).map(|settings| match settings.rule_for(to.address) {
            _ if settings.mode == Mode::Permissive => Policy::Create,
            _ if to.control => Policy::JoinExisting,
            Some(action) => action,
            None if settings.create_sendonly_mcast_groups => Policy::Create,
            None => Policy::JoinExisting,
        })
    }

    /// A packet sent `at` that time may create its group if the present settings say so.
    fn license(&mut self, mgid: Mgid, index: IfIndex, to: Destination, at: Duration) {
        if self.policy(index, to).is_none_or(|policy| policy == Policy::Create) {
            let latest = self.ledger.last_licence.entry(mgid).or_default();
            *latest = at.max(*latest);
        }
    }

    /// Flows that have been sent are decided by the new settings from now on.
    pub(crate) fn note_new_settings(&mut self) {
        for ((mgid, index, to), at) in self.ledger.last_sent.clone() {
            self.license(mgid, index, to, at);
        }
    }

    pub(crate) fn note_sent(&mut self, sender: &Sender) -> usize {
        let (to, mgid) = (destination(sender.group), mgid_on(sender.index, sender.group));
        let policy = self.policy(sender.index, to);
        self.ledger.last_sent.insert((mgid, sender.index, to), self.now);
        self.license(mgid, sender.index, to, self.now);
        let due = match policy {
            Some(Policy::Drop) => Due::Drop,
            // It cannot be known in time whether the group exists, and no backlog opens the gate.
            Some(Policy::JoinExisting) if sender.floods => Due::Nothing,
            Some(_) if self.remote_receivers.contains(&mgid) => Due::Delivery,
            Some(Policy::JoinExisting)
                if self.sm.mlid(mgid).is_none() && !self.may_create(mgid) =>
            {
                Due::NoCreation
            }
            _ => Due::Nothing,
        };
        let (flow, at, may_overtake) = ((sender.index, to), self.now, sender.floods);
        let (past_the_gate, delivered) = (false, false);
        self.ledger.note_sent(Sent { flow, mgid, at, due, may_overtake, past_the_gate, delivered })
    }

    /// The gate has `passed` the packet just sent or not, and has `told` the daemon or not.
    pub(crate) fn note_fate(&mut self, sender: &Sender, passed: bool, told: bool) {
        let (flow, now) = ((sender.index, destination(sender.group)), self.now);
        let previous = self.ledger.last_passed.remove(&flow);
        let calm = || self.ledger.is_calm(Some(mgid_on(sender.index, sender.group)), now);
        let running = previous.is_some_and(|previous| now < previous + RUNNING);
        assert!(
            !(running && told && !passed && calm()),
            "rule 5: a running flow was diverted: {flow:?} at {now:?}"
        );
        if passed && self.gate_mode(sender.index) == GateMode::Enforcing && calm() {
            self.ledger.last_passed.insert(flow, now);
        }
    }

    fn may_create(&self, mgid: Mgid) -> bool {
        let licensed =
            self.ledger.last_licence.get(&mgid).is_some_and(|at| self.now < *at + LICENCE);
        licensed || self.is_received(mgid) || self.pins().iter().any(|(pinned, _)| *pinned == mgid)
    }

    /// The SA is about to create this group for the node.
    pub(crate) fn note_creation(&mut self, mgid: Mgid) {
        if !self.may_create(mgid) {
            self.ledger.note_wild_creation(mgid, self.now);
        }
    }

    fn gate_mode(&self, index: IfIndex) -> GateMode {
        let mode = self.daemon.as_ref().and_then(|daemon| daemon.gate_modes.get(&index));
        mode.copied().unwrap_or(GateMode::Absent)
    }

    pub(crate) fn check_gate_modes(&self) {
        if self.daemon.is_none() || !self.ledger.is_calm(None, self.now) {
            return;
        }
        for index in self.netdevs.keys() {
            let wanted = match self.resolved[index].mode {
                Mode::Enforce | Mode::Permissive => GateMode::Enforcing,
                Mode::Observe => GateMode::Observing,
                Mode::Off => GateMode::Absent,
            };
            assert!(self.gate_mode(*index) == wanted, "policy: the gate's mode is not {wanted:?}");
        }
    }

    pub(crate) fn check_action(&mut self, action: &Action) {
        let daemon = self.daemon.as_ref().expect("a daemon");
        let holds = |index, mgid| daemon.holds.get(index).is_some_and(|all| all.contains_key(mgid));
        let has_news = || {
            let mut unread = daemon.inbox.iter();
            unread.any(|input| matches!(input, Input::Links | Input::Unbound(_)))
                || daemon.is_reading_links
        };
        match action {
            Action::Ask(_, Request::Leave { mgid, .. }) => {
                assert!(!mgid.is_ipoib(), "rule 2: left outside the kernel's count: {mgid}");
            }
            Action::Ask(_, Request::Join { mgid, state, attributes, .. }) if mgid.is_ipoib() => {
                let inherited = *attributes == GroupAttributes::IPOIB_DEFAULT;
                assert!(inherited, "rule 3: a group would be unjoinable: {mgid}");
                // Where it can hold nothing, the daemon has only the driver's own bit to go by.
                let counts =
                    |owner| matches!(owner, Owner::Daemon(_)) || self.is_hidden_by_holds(*mgid);
                let count = self.count.get(mgid);
                let counted = count.is_some_and(|group| group.owners(state.bits()).any(counts));
                assert!(counted || has_news(), "rule 2: a bit was set that nobody counts: {mgid}");
            }
            Action::Interface(index, InterfaceAction::Hold(mgid, _)) => {
                let bound = daemon.holds.contains_key(index) && self.has_broadcast(*index);
                assert!(bound || has_news(), "rule 3: held without the broadcast group: {mgid}");
                assert!(!holds(index, mgid), "held twice: {mgid}");
                let hides = self.is_hidden_by_holds(*mgid) && self.ledger.is_calm(None, self.now);
                assert!(!hides, "rule 1: a hold hides a group from `umcast`: {mgid}");
            }
            Action::Interface(
                index,
                InterfaceAction::SetGate(to, Some(GateRule::Closed { .. })),
            ) => {
                self.ledger.last_passed.remove(&(*index, *to));
                return;
            }
            Action::Interface(_, InterfaceAction::Replay { destination, packet, .. }) => {
                let waited = self.now - self.ledger.sent_at(number_of(&packet.bytes));
                let left_waiting = waited > LONGEST_WAIT && packet.sender != Uid(SPRAYER);
                return assert!(!left_waiting, "rule 1: a flow was left waiting: {destination:?}");
            }
            Action::Report(notice) => {
                let blames_sa = matches!(notice.cause, Cause::JoinRefused | Cause::CreationRefused);
                return assert!(
                    !blames_sa || self.ledger.refusals,
                    "the SA refused nothing: {notice:?}"
                );
            }
            Action::Ask(..) => {}
            Action::Interface(index, InterfaceAction::Release(mgid)) if holds(index, mgid) => {}
            _ => return,
        }
        self.ledger.requests += 1;
        if matches!(action, Action::Ask(..)) {
            self.ledger.questions += 1;
            self.ledger.paid_until = self.ledger.paid_until.max(self.now) + REQUEST_COST;
            let ahead = self.ledger.paid_until - self.now;
            assert!(ahead <= REQUEST_COST * 1000, "rule 4: more than 1000 and then 50 a second");
        }
    }
}
