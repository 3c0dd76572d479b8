//! Flows that exist already when the mode or the settings change.

use ibmcast_proto::Mgid;

use super::decide::policy;
use super::flow::{Passage, Verdict};
use super::{Context, Interface};
use crate::settings::{InterfaceSettings, Policy};
use crate::{Destination, GateMode};

impl Interface {
    /// Takes on a flow that the kernel is already carrying. Its gate is open while it is decided.
    pub(super) fn adopt(&mut self, destination: Destination, cx: &mut Context<'_>) {
        self.let_through(destination, cx.shared.now, cx);
        self.set_verdict(destination, Verdict::Deferred, cx);
        self.schedule_expiry(destination, cx);
        if self.is_ready(cx) || self.is_dropped(destination) {
            self.decide(destination, cx);
        }
    }

    /// The interface no longer acts, so the flow is the kernel's.
    pub(super) fn stand_aside(&mut self, destination: Destination, cx: &mut Context<'_>) {
        // A spray's backlog must not become groups just because the daemon stops.
        if self.verdict(destination).is_some_and(Verdict::is_undecided) {
            self.defer(destination, cx);
        }
        if self.gate == GateMode::Observing {
            self.decide(destination, cx);
        } else if self
            .flows
            .get(&destination)
            .is_some_and(|flow| matches!(flow.passage, Passage::Closed { .. }))
        {
            self.rearm(destination, cx);
        } else {
            self.set_verdict(destination, Verdict::Idle, cx);
        }
    }

    fn is_dropped(&self, destination: Destination) -> bool {
        let mgid = Mgid::for_address(destination.address, self.link.broadcast);
        policy(&self.settings, destination, mgid).0 == Policy::Drop
    }

    /// New settings reach the flows that they concern, and no others.
    pub(super) fn review_flows(&mut self, old: &InterfaceSettings, cx: &mut Context<'_>) {
        let limits = |settings: &InterfaceSettings| {
            (settings.max_created_groups, settings.mlid_reserve, settings.recheck_interval)
        };
        let limits_changed = limits(old) != limits(&self.settings);
        for destination in self.destinations() {
            let mgid = Mgid::for_address(destination.address, self.link.broadcast);
            let changed =
                policy(old, destination, mgid) != policy(&self.settings, destination, mgid);
            match self.verdict(destination) {
                Some(Verdict::Refused) if changed || limits_changed => self.rearm(destination, cx),
                Some(Verdict::Observed) if changed => self.decide(destination, cx),
                Some(Verdict::Idle | Verdict::Observed) | None => {}
                // A flow that is running has its group, so only `drop` changes anything for it.
                Some(_) if changed && self.is_dropped(destination) => self.decide(destination, cx),
                Some(_) => {}
            }
        }
    }
}
