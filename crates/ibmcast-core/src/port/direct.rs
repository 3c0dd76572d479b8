//! The pin of a group that is not IPoIB's. It is joined through umad, with values of its own.
//!
//! Nothing counts such a membership, so it is left only if it was the pin that joined.

use std::time::{Duration, Instant};

use ibmcast_proto::{ChosenAttributes, GroupAttributes, JoinState, Mgid, Mlid, PKey};
use ibmcast_proto::{Reply, Request, SaStatus};

use crate::Cause;
use crate::backoff::Backoff;
use crate::clock::Clock;
use crate::outbox::Outbox;

/// A new daemon has heard of every interface, and so of every pin, within this time.
const INHERITANCE: Duration = Duration::from_secs(2);

/// What the pin asks for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Wanted {
    pub(crate) state: JoinState,
    pub(crate) pkey: PKey,
    pub(crate) chosen: ChosenAttributes,
    /// The broadcast group's values, once the interface is ready.
    pub(crate) inherited: Option<GroupAttributes>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[rustfmt::skip]
enum State {
    /// An earlier daemon joined, and the pin may be about to turn up.
    Inherited { until: Instant },
    Idle,
    /// Does the group exist?
    Asking(Wanted),
    /// It does, with these values, which a join must repeat. Is the port a member already?
    Confirming(Wanted, GroupAttributes),
    Joining(Wanted, GroupAttributes),
    Held(JoinState, Mlid),
    /// An audit did not find it.
    Checking(JoinState, Mlid),
    BackingOff { until: Instant },
    Leaving(JoinState),
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Output {
    Report(Cause),
    /// [`DirectPin::joined`] has changed.
    Save,
}

#[derive(Debug)]
pub(crate) struct DirectPin {
    mgid: Mgid,
    state: State,
    joined: Option<JoinState>,
    retry: Backoff,
    fault: Option<Cause>,
    outbox: Outbox<Output>,
}

impl DirectPin {
    pub(crate) fn new(mgid: Mgid) -> Self {
        let (retry, outbox) = Default::default();
        Self { mgid, state: State::Idle, joined: None, retry, fault: None, outbox }
    }

    pub(crate) fn inherited(mgid: Mgid, joined: JoinState, now: Instant) -> Self {
        let state = State::Inherited { until: now + INHERITANCE };
        Self { state, joined: Some(joined), ..Self::new(mgid) }
    }

    /// The bit that the port has only for the pin's sake.
    pub(crate) fn joined(&self) -> Option<JoinState> {
        self.joined
    }

    pub(crate) fn held(&self) -> Option<(JoinState, Mlid)> {
        match self.state {
            State::Held(state, mlid) | State::Checking(state, mlid) => Some((state, mlid)),
            _ => None,
        }
    }

    pub(crate) fn fault(&self) -> Option<&Cause> {
        self.fault.as_ref()
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.state == State::Idle && self.joined.is_none()
    }

    /// The request whose answer it waits for.
    pub(crate) fn request(&self) -> Option<Request> {
        let mgid = self.mgid;
        match self.state {
            State::Asking(_) => Some(Request::Group(mgid)),
            State::Confirming(..) | State::Checking(..) => Some(Request::Membership(mgid)),
            State::Joining(Wanted { state, pkey, .. }, attributes) => {
                Some(Request::Join { mgid, pkey, state, attributes, mlid: None })
            }
            State::Leaving(state) => Some(Request::Leave { mgid, state }),
            _ => None,
        }
    }

    pub(crate) fn handle_wanted(&mut self, wanted: Option<Wanted>, clock: &Clock) {
        let ready = wanted.filter(|wanted| wanted.inherited.is_some());
        let is_unwanted = |bit| wanted.is_none() || ready.is_some_and(|ready| ready.state != bit);
        let start = ready.map_or(State::Idle, State::Asking);
        self.state = match (self.state, self.joined) {
            (State::Joining(..) | State::Leaving(_), _) => return,
            (State::Inherited { until }, _) if wanted.is_none() && !clock.is_past(until) => return,
            (_, Some(bit)) if is_unwanted(bit) => State::Leaving(bit),
            (State::Held(bit, _) | State::Checking(bit, _), _) if is_unwanted(bit) => start,
            (State::BackingOff { until }, _) if clock.is_past(until) => start,
            (State::Idle | State::Inherited { .. }, _) => start,
            _ if wanted.is_none() => State::Idle,
            _ => return,
        };
    }

    pub(crate) fn handle_reply(&mut self, request: Request, reply: &Reply, clock: &mut Clock) {
        if self.request() != Some(request) {
            return;
        }
        self.state = match (self.state, reply) {
            (State::Asking(wanted), Reply::Group(record)) => {
                let differences = wanted.chosen.differences(&record.attributes);
                if !differences.is_empty() {
                    self.outbox.push(Output::Report(Cause::PinValuesDiffer(differences)));
                }
                State::Confirming(wanted, record.attributes)
            }
            (State::Confirming(wanted, values), Reply::Group(_)) => State::Joining(wanted, values),
            (State::Confirming(wanted, values), _) => self.join_anew(wanted, values),
            (State::Asking(wanted), _) => {
                let inherited = wanted.inherited.unwrap_or(GroupAttributes::IPOIB_DEFAULT);
                self.join_anew(wanted, wanted.chosen.over(inherited))
            }
            (State::Joining(wanted, _), Reply::Group(record)) => {
                (self.fault, self.retry) = Default::default();
                self.outbox.push(Output::Report(Cause::PinHeld(record.mlid)));
                State::Held(wanted.state, record.mlid)
            }
            (State::Joining(..), Reply::Refused(status)) => {
                self.set_joined(None);
                let fault = Cause::PinRefused(*status);
                if self.fault.replace(fault.clone()).as_ref() != Some(&fault) {
                    self.outbox.push(Output::Report(fault));
                }
                State::BackingOff { until: clock.within(self.retry.next_join(true)) }
            }
            (State::Checking(bit, _), Reply::Group(record)) => State::Held(bit, record.mlid),
            (State::Checking(bit, mlid), other)
                if *other != Reply::Refused(SaStatus::NO_RECORDS) =>
            {
                State::Held(bit, mlid)
            }
            (State::Leaving(_), _) => {
                self.set_joined(None);
                State::Idle
            }
            _ => State::Idle,
        };
    }

    /// Noted before the join, whose answer may be lost.
    fn join_anew(&mut self, wanted: Wanted, values: GroupAttributes) -> State {
        self.set_joined(Some(wanted.state));
        State::Joining(wanted, values)
    }

    fn set_joined(&mut self, joined: Option<JoinState>) {
        if std::mem::replace(&mut self.joined, joined) != joined {
            self.outbox.push(Output::Save);
        }
    }

    /// The SA's table lists the port under this MLID, or not at all.
    pub(crate) fn handle_audit(&mut self, listed_as: Option<Mlid>) {
        if let State::Held(bit, mlid) = self.state {
            self.state =
                listed_as.map_or(State::Checking(bit, mlid), |mlid| State::Held(bit, mlid));
        }
    }

    /// The SA has forgotten the port.
    pub(crate) fn handle_reset(&mut self) {
        self.set_joined(None);
        (self.state, self.retry) = (State::Idle, Backoff::default());
    }

    pub(crate) fn poll_output(&mut self) -> Option<Output> {
        self.outbox.pop()
    }

    pub(crate) fn poll_timeout(&self) -> Option<Instant> {
        match self.state {
            State::Inherited { until } | State::BackingOff { until } => Some(until),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests;
