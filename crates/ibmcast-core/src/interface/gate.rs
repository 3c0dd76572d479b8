//! Putting the gate on and taking it off, without holding up a running flow or losing a kept packet.

use std::time::Duration;

use super::flow::{Passage, Verdict};
use super::{Context, Interface};
use crate::settings::Mode;
use crate::shared::Shared;
use crate::timers::InterfaceTimer;
use crate::{Cause, GateMode, InterfaceAction, Subject};

/// A new gate only watches for this long, to learn which flows are already running.
const LEARNING: Duration = Duration::from_millis(500);
/// How long decisions in progress may keep a gate that is to go.
const HANDOVER: Duration = Duration::from_secs(2);
const RETRY_AFTER_FAULT: Duration = Duration::from_secs(60);

impl Interface {
    fn wanted_gate(&self, shared: &Shared) -> GateMode {
        match self.settings.mode {
            _ if shared.stopping || self.gate_fault.is_some() => GateMode::Absent,
            Mode::Enforce => GateMode::Enforcing,
            Mode::Observe => GateMode::Observing,
            Mode::Off => GateMode::Absent,
        }
    }

    /// Whether the interface may join groups and decide about packets.
    pub(crate) fn acts(&self, shared: &Shared) -> bool {
        self.gate == GateMode::Enforcing || self.wanted_gate(shared) == GateMode::Enforcing
    }

    pub(super) fn gate_is_settled(&self, shared: &Shared) -> bool {
        self.gate == self.wanted_gate(shared)
    }

    /// Moves the gate towards the mode that is wanted.
    pub(crate) fn steer_gate(&mut self, cx: &mut Context<'_>) {
        let wanted = self.wanted_gate(cx.shared);
        let overdue = self.gate_deadline.map(|deadline| deadline <= cx.shared.now);
        match (self.gate, wanted, overdue) {
            (gate, wanted, _) if gate == wanted => self.gate_deadline = None,
            (GateMode::Absent, GateMode::Enforcing, _) if self.link.carrier => {
                self.switch_gate(GateMode::Observing, cx);
                self.put_off_gate(LEARNING, cx);
            }
            (GateMode::Observing, GateMode::Enforcing, Some(false)) => {}
            (GateMode::Enforcing, _, None) if self.kept_packets > 0 => {
                self.put_off_gate(HANDOVER, cx);
            }
            (GateMode::Enforcing, _, Some(false)) if self.kept_packets > 0 => {}
            _ => self.switch_gate(wanted, cx),
        }
    }

    fn put_off_gate(&mut self, delay: Duration, cx: &mut Context<'_>) {
        let deadline = cx.shared.now + delay;
        self.gate_deadline = Some(deadline);
        cx.shared.timers.set(self.timer(InterfaceTimer::GateMode), deadline);
    }

    fn switch_gate(&mut self, mode: GateMode, cx: &mut Context<'_>) {
        self.gate = mode;
        self.gate_deadline = None;
        self.act(InterfaceAction::SetGateMode(mode), cx);
        let acts = self.acts(cx.shared);
        for destination in self.destinations() {
            let with_kernel = self.flows.get(&destination).is_some_and(|flow| {
                flow.verdict() == Verdict::Observed
                    || (flow.verdict() == Verdict::Idle && flow.passage == Passage::Open)
            });
            match (acts, with_kernel) {
                (true, true) => self.adopt(destination, cx),
                (true, false) => {}
                (false, _) => self.stand_aside(destination, cx),
            }
        }
        self.reconcile_all(cx);
    }

    pub(super) fn on_gate_failed(&mut self, reason: String, cx: &mut Context<'_>) {
        let fault = Cause::NoGate(reason);
        if self.retried_gate_fault.take().as_ref() != Some(&fault) {
            self.report(Subject::Place, fault.clone(), cx);
        }
        self.gate_fault = Some(fault);
        self.switch_gate(GateMode::Absent, cx);
        let retry = cx.shared.now + RETRY_AFTER_FAULT;
        cx.shared.timers.set(self.timer(InterfaceTimer::GateMode), retry);
    }

    pub(super) fn on_gate_timer(&mut self, cx: &mut Context<'_>) {
        self.retried_gate_fault = self.gate_fault.take();
        self.steer_gate(cx);
        if self.retried_gate_fault.is_some() {
            self.attach(cx);
        }
    }

    /// Whether a stopping daemon has nothing left to do here.
    pub(crate) fn has_stopped(&self, sa_silent: bool) -> bool {
        let holds_remain = || self.groups.values().any(|group| group.hold.is_some());
        self.gate == GateMode::Absent && self.kept_packets == 0 && (sa_silent || !holds_remain())
    }
}
