//! Flows that exist already when the mode or the settings change.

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
        let flow = self.flows.get(&destination);
        flow.is_some_and(|flow| policy(&self.settings, destination, flow.mgid).0 == Policy::Drop)
    }

    /// New settings reach the flows that they concern, and no others.
    pub(super) fn review_flows(&mut self, old: &InterfaceSettings, cx: &mut Context<'_>) {
        let limits = |settings: &InterfaceSettings| {
            (settings.max_created_groups, settings.mlid_reserve, settings.recheck_interval)
        };
        let limits_changed = limits(old) != limits(&self.settings);
        for destination in self.destinations() {
            let Some(flow) = self.flows.get(&destination) else {
                continue;
            };
            let new = policy(&self.settings, destination, flow.mgid);
            let changed = policy(old, destination, flow.mgid) != new;
            match flow.verdict() {
                Verdict::Refused if changed || limits_changed => self.rearm(destination, cx),
                Verdict::Observed if changed => self.decide(destination, cx),
                Verdict::Idle | Verdict::Observed => {}
                // A flow that is running has its group, so only `drop` changes anything for it.
                _ if changed && new.0 == Policy::Drop => self.decide(destination, cx),
                _ => {}
            }
        }
    }
}
