//! Telling the gate beforehand what the policy is sure to allow.
//!
//! A daemon that is held up cannot decide, and the way to it takes only so many packets. Past those,
//! the gate passes what has been vouched for and drops the rest, so a flood gains nothing.

use ibmcast_proto::Mgid;

use super::{Context, Interface};
use crate::{InterfaceAction, Vouched};

impl Interface {
    /// Brings up to date what the gate knows of this group, and of new ones.
    pub(super) fn vouch(&mut self, mgid: Mgid, cx: &mut Context<'_>) {
        self.vouch_for_group(mgid, cx);
        self.vouch_for_bursts(cx);
    }

    fn vouch_for_group(&mut self, mgid: Mgid, cx: &mut Context<'_>) {
        let member = self.groups.get(&mgid).is_some_and(|group| group.is_received_or_pinned());
        let allowed = member && mgid.is_ipoib() && !self.settings.may_drop(mgid);
        self.set_vouched(Vouched::Group(mgid), allowed, cx);
    }

    fn vouch_for_bursts(&mut self, cx: &mut Context<'_>) {
        let unrestricted = self.settings.creates_every_group() && self.is_clear_of_limits(cx);
        self.set_vouched(Vouched::AnyBurst, unrestricted, cx);
    }

    pub(super) fn vouch_for_all(&mut self, cx: &mut Context<'_>) {
        for mgid in self.mgids() {
            self.vouch_for_group(mgid, cx);
        }
        self.vouch_for_bursts(cx);
    }

    pub(super) fn vouch_for_none(&mut self, cx: &mut Context<'_>) {
        for what in std::mem::take(&mut self.vouched) {
            self.act(InterfaceAction::Vouch(what, false), cx);
        }
    }

    fn set_vouched(&mut self, what: Vouched, allowed: bool, cx: &mut Context<'_>) {
        let changed = if allowed { self.vouched.insert(what) } else { self.vouched.remove(&what) };
        if changed {
            self.act(InterfaceAction::Vouch(what, allowed), cx);
        }
    }
}
