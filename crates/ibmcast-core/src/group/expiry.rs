//! Whether a flow has gone idle. Running flows never reach the daemon, so the gate is asked first.

use std::time::{Duration, Instant};

use crate::clock::Clock;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum State {
    Busy,
    Due(Instant),
    Reading,
    Read,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Step {
    ReadGate,
    Idle,
}

#[derive(Debug)]
pub(super) struct Expiry {
    state: State,
    last_packet: Instant,
}

impl Expiry {
    pub(super) fn new(now: Instant) -> Self {
        Self { state: State::Busy, last_packet: now }
    }

    pub(super) fn handle_packet(&mut self, now: Instant) {
        self.last_packet = now;
    }

    /// The flow has something to wait for.
    pub(super) fn handle_business(&mut self) {
        self.state = State::Busy;
    }

    /// The gate saw the flow's last packet then.
    pub(super) fn handle_reading(&mut self, last_packet: Option<Instant>) {
        self.last_packet = last_packet.map_or(self.last_packet, |at| at.max(self.last_packet));
        self.state = State::Read;
    }

    /// The next step for a flow that may be quiet for as long as `limit`, if there is one yet.
    pub(super) fn handle_quiet(&mut self, limit: Duration, clock: &Clock) -> Option<Step> {
        let idle_at = self.last_packet + limit;
        let look_at = clock.coarse(idle_at, limit / 10);
        let (state, step) = match self.state {
            State::Read if clock.is_past(idle_at) => (State::Busy, Some(Step::Idle)),
            State::Reading => (State::Reading, None),
            _ if clock.is_past(look_at) => (State::Reading, Some(Step::ReadGate)),
            _ => (State::Due(look_at), None),
        };
        self.state = state;
        step
    }

    pub(super) fn poll_timeout(&self) -> Option<Instant> {
        if let State::Due(at) = self.state { Some(at) } else { None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::*;

    #[test]
    fn a_flow_is_idle_only_once_the_gate_has_seen_no_packet_either() {
        let (mut clock, limit) = (clock(), millis(10_000));
        let mut expiry = Expiry::new(clock.now());
        for (seen, verdict) in [(true, None), (false, Some(Step::Idle))] {
            assert_eq!(expiry.handle_quiet(limit, &clock), None);
            clock.set(expiry.poll_timeout().unwrap());
            assert_eq!(expiry.handle_quiet(limit, &clock), Some(Step::ReadGate));
            expiry.handle_reading(seen.then(|| clock.now()));
            assert_eq!(expiry.handle_quiet(limit, &clock), verdict);
        }
    }
}
