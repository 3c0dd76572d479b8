//! Putting the gate on and taking it off, without holding up a running flow or losing a kept packet.

use std::time::{Duration, Instant};

use crate::outbox::Outbox;
use crate::{Cause, GateMode};

/// A new gate only watches for this long, to learn which flows are already running.
const LEARNING: Duration = Duration::from_millis(500);
/// How long decisions in progress may keep a gate that is to go.
const HANDOVER: Duration = Duration::from_secs(2);
const RETRY_AFTER_FAULT: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[rustfmt::skip]
enum State {
    #[default]
    Absent,
    Observing,
    Learning { until: Instant },
    Enforcing,
    Draining { until: Instant },
    Failed { cause: Cause, retry_at: Instant },
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Situation {
    pub(crate) wanted: GateMode,
    /// Flows may be running.
    pub(crate) carrier: bool,
    pub(crate) keeps_packets: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Output {
    Set(GateMode),
    Report(Cause),
}

#[derive(Debug, Default)]
pub(crate) struct GateState {
    state: State,
    /// The fault that the last try met, and when. It is no news if the next try meets it too.
    last_fault: Option<(Cause, Instant)>,
    outbox: Outbox<Output>,
}

impl GateState {
    /// Whether the interface may join groups and decide about packets.
    pub(crate) fn acts(&self) -> bool {
        matches!(self.state, State::Learning { .. } | State::Enforcing | State::Draining { .. })
    }

    pub(crate) fn mode(&self) -> GateMode {
        match self.state {
            State::Absent | State::Failed { .. } => GateMode::Absent,
            State::Observing | State::Learning { .. } => GateMode::Observing,
            State::Enforcing | State::Draining { .. } => GateMode::Enforcing,
        }
    }

    pub(crate) fn is_changing(&self) -> bool {
        matches!(self.state, State::Learning { .. } | State::Draining { .. })
    }

    pub(crate) fn fault(&self) -> Option<&Cause> {
        match &self.state {
            State::Failed { cause, .. } => Some(cause),
            _ => None,
        }
    }

    pub(crate) fn handle_situation(&mut self, situation: Situation, now: Instant) {
        let Situation { wanted, carrier, keeps_packets } = situation;
        let state = match (&self.state, wanted) {
            (State::Failed { retry_at, .. }, _) if now < *retry_at => return,
            (State::Learning { until }, GateMode::Enforcing) if now < *until => return,
            (State::Absent | State::Failed { .. }, GateMode::Enforcing) if carrier => {
                State::Learning { until: now + LEARNING }
            }
            (_, GateMode::Enforcing) => State::Enforcing,
            (State::Enforcing, _) if keeps_packets => State::Draining { until: now + HANDOVER },
            (State::Draining { until }, _) if keeps_packets && now < *until => return,
            (_, GateMode::Observing) => State::Observing,
            (_, GateMode::Absent) => State::Absent,
        };
        self.enter(state);
    }

    /// The gate could not be attached, or does not work on this driver.
    pub(crate) fn handle_failure(&mut self, cause: Cause, now: Instant) {
        let last = self.last_fault.replace((cause.clone(), now));
        if last.is_none_or(|(known, at)| known != cause || now > at + 2 * RETRY_AFTER_FAULT) {
            self.outbox.push(Output::Report(cause.clone()));
        }
        self.enter(State::Failed { cause, retry_at: now + RETRY_AFTER_FAULT });
    }

    pub(crate) fn handle_end_of_fault(&mut self, now: Instant) {
        if let State::Failed { retry_at, .. } = &mut self.state {
            *retry_at = now;
        }
    }

    fn enter(&mut self, state: State) {
        let before = (self.mode(), self.acts());
        self.state = state;
        if before != (self.mode(), self.acts()) {
            self.outbox.push(Output::Set(self.mode()));
        }
    }

    pub(crate) fn poll_output(&mut self) -> Option<Output> {
        self.outbox.pop()
    }

    pub(crate) fn poll_timeout(&self) -> Option<Instant> {
        match self.state {
            State::Learning { until } | State::Draining { until } => Some(until),
            State::Failed { retry_at, .. } => Some(retry_at),
            State::Absent | State::Observing | State::Enforcing => None,
        }
    }
}

#[cfg(test)]
mod tests;
