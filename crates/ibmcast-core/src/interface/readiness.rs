//! Getting an interface ready to hold groups, at start and after every port event.
//!
//! A hold is filled in from the kernel's record of the broadcast group. Taken before the driver has
//! that record, it raises a kernel warning. So the SA must first confirm the group, and the kernel
//! then that it has joined.

use std::time::{Duration, Instant};

use ibmcast_proto::{ChosenAttributes, GroupAttributes, JoinState, Mgid, QKey};
use ibmcast_proto::{Reply, Request, SaStatus};

use crate::backoff::Backoff;
use crate::cause::NodeCause;
use crate::clock::Clock;
use crate::outbox::Outbox;
use crate::{Cause, PortState};

/// How long the SA's list of abilities is waited for.
const SURVEY_PATIENCE: Duration = Duration::from_millis(250);
const FIRST_BIND_RETRY: Duration = Duration::from_millis(20);
const PROMPT_BIND_RETRY: Duration = Duration::from_millis(200);
const LONGEST_BIND_RETRY: Duration = Duration::from_secs(2);
/// After a new SM the driver may need a second and a third try to rejoin, 2 and 4 s apart, and
/// nothing says when it has. For that long, failures are no news and are retried promptly.
const DRIVER_REJOIN: Duration = Duration::from_secs(7);
const FIRST_BROADCAST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_BROADCAST_RETRY: Duration = Duration::from_secs(30);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[rustfmt::skip]
enum State {
    /// The link or the port is down, or the interface is not to join anything.
    Down,
    /// After a reset the kernels of the whole cluster go first, unless something waits.
    Resting { until: Instant },
    /// Does the broadcast group exist? One refusal to create it may only mean that another node
    /// was first, with other values.
    Asking { was_refused: bool },
    Creating { values: GroupAttributes, was_refused: bool },
    BackingOff { until: Instant, was_refused: bool },
    Surveying { values: GroupAttributes, until: Instant },
    AwaitingCarrier { values: GroupAttributes },
    Binding { values: GroupAttributes, since: Instant },
    Rebinding { values: GroupAttributes, since: Instant, at: Instant },
    Ready { values: GroupAttributes, can_hold: bool },
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Situation<'a> {
    /// The interface is up, and is to join groups.
    pub(crate) wanted: bool,
    pub(crate) carrier: bool,
    pub(crate) holds_harm: bool,
    pub(crate) port: &'a PortState,
    pub(crate) surveying: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Output {
    Report(Cause),
    /// The broadcast group's values are known.
    Confirmed,
    Bind,
    Unbind,
    Ready,
    /// It is not ready any more, and its holds are void.
    Lost,
}

#[derive(Debug)]
pub(crate) struct Readiness {
    broadcast: Mgid,
    state: State,
    retry: Backoff,
    /// Why the interface cannot hold groups, once that has lasted long enough to be news.
    obstacle: Option<Cause>,
    outbox: Outbox<Output>,
}

impl Readiness {
    pub(super) fn new(broadcast: Mgid) -> Self {
        let (retry, obstacle, outbox) = Default::default();
        Self { broadcast, state: State::Down, retry, obstacle, outbox }
    }

    /// The broadcast group's values, and whether holds can be taken.
    pub(super) fn ready(&self) -> Option<(GroupAttributes, bool)> {
        match self.state {
            State::Ready { values, can_hold } => Some((values, can_hold)),
            _ => None,
        }
    }

    pub(crate) fn values(&self) -> Option<GroupAttributes> {
        match self.state {
            State::Surveying { values, .. }
            | State::AwaitingCarrier { values }
            | State::Binding { values, .. }
            | State::Rebinding { values, .. }
            | State::Ready { values, .. } => Some(values),
            _ => None,
        }
    }

    pub(crate) fn obstacle(&self) -> Option<&Cause> {
        self.obstacle.as_ref()
    }

    /// The request whose answer it waits for.
    pub(crate) fn request(&self) -> Option<Request> {
        let (mgid, pkey) = (self.broadcast, self.broadcast.pkey());
        match self.state {
            State::Asking { .. } => Some(Request::Group(mgid)),
            // The full bit is the one that the driver is about to take, and will give back.
            State::Creating { values: attributes, .. } => {
                Some(Request::Join { mgid, pkey, state: JoinState::Full, attributes, mlid: None })
            }
            _ => None,
        }
    }

    /// Takes one step. False if there is none to take.
    pub(crate) fn handle_situation(&mut self, situation: Situation<'_>, clock: &Clock) -> bool {
        let Situation { carrier, holds_harm, port, surveying, .. } = situation;
        let (wanted, pkey) = (situation.wanted && port.active, self.broadcast.pkey());
        if wanted && !port.is_in_partition(pkey) {
            self.set_obstacle(Cause::NotInPartition(pkey));
            if self.state != State::Down {
                self.handle_loss(None);
            }
            return false;
        }
        // With Q_Key 0 the kernel warns about every rdma_cm join.
        let can_hold = |values: GroupAttributes| !holds_harm && values.qkey != QKey(0);
        self.state = match self.state {
            State::Ready { values, can_hold: could } if could != can_hold(values) => {
                self.handle_loss(None);
                State::Down
            }
            State::Down if !wanted => return false,
            State::Ready { .. } | State::Binding { .. } => return false,
            _ if !wanted => State::Down,
            State::Down => State::Asking { was_refused: false },
            State::Resting { until } if clock.is_past(until) => State::Down,
            State::BackingOff { until, was_refused } if clock.is_past(until) => {
                State::Asking { was_refused }
            }
            State::Surveying { values, until } if !surveying || clock.is_past(until) => {
                State::AwaitingCarrier { values }
            }
            State::AwaitingCarrier { values } if !carrier => {
                let faults =
                    NodeCause::shortfalls(self.broadcast, &values, port.rate, Some(port.mtu));
                faults.into_iter().take(1).for_each(|fault| self.set_obstacle(Cause::Node(fault)));
                return false;
            }
            State::AwaitingCarrier { values } if !can_hold(values) => {
                self.become_ready(values, false)
            }
            State::AwaitingCarrier { values } => self.bind(values, clock.now()),
            State::Rebinding { values, since, at } if clock.is_past(at) => self.bind(values, since),
            _ => return false,
        };
        true
    }

    fn bind(&mut self, values: GroupAttributes, since: Instant) -> State {
        self.outbox.push(Output::Bind);
        State::Binding { values, since }
    }

    fn become_ready(&mut self, values: GroupAttributes, can_hold: bool) -> State {
        (self.retry, self.obstacle) = Default::default();
        self.outbox.push(Output::Ready);
        State::Ready { values, can_hold }
    }

    /// A missing broadcast group is created with the values `to_create`, if there are any.
    /// False if it was not waiting for this reply.
    pub(crate) fn handle_reply(
        &mut self,
        request: Request,
        reply: &Reply,
        to_create: Option<ChosenAttributes>,
        clock: &mut Clock,
    ) -> bool {
        if self.request() != Some(request) {
            return false;
        }
        let was_refused = match (self.state, reply, to_create) {
            (state, Reply::Group(record), _) => {
                let values = record.attributes;
                if matches!(state, State::Creating { .. }) {
                    self.outbox.push(Output::Report(Cause::BroadcastCreated(values)));
                }
                (self.retry, self.obstacle) = Default::default();
                self.outbox.push(Output::Confirmed);
                self.state = State::Surveying { values, until: clock.now() + SURVEY_PATIENCE };
                return true;
            }
            (State::Asking { was_refused }, Reply::Refused(SaStatus::NO_RECORDS), Some(chosen)) => {
                let values = chosen.over(GroupAttributes::IPOIB_DEFAULT);
                self.state = State::Creating { values, was_refused };
                return true;
            }
            (State::Creating { was_refused: true, .. }, Reply::Refused(status), _) => {
                self.set_obstacle(Cause::BroadcastRefused(*status));
                true
            }
            (State::Creating { .. }, ..) => true,
            _ => {
                self.set_obstacle(Cause::NoBroadcastGroup(self.broadcast.pkey()));
                false
            }
        };
        let until = clock.within(self.retry.next(FIRST_BROADCAST_RETRY, LONGEST_BROADCAST_RETRY));
        self.state = State::BackingOff { until, was_refused };
        true
    }

    pub(crate) fn handle_bound(&mut self, outcome: Result<(), String>, clock: &mut Clock) {
        // The link may have changed since the action was queued.
        let State::Binding { values, since } = self.state else {
            return;
        };
        let longest = match outcome {
            Ok(()) => return self.state = self.become_ready(values, true),
            Err(_) if !clock.is_past(since + DRIVER_REJOIN) => PROMPT_BIND_RETRY,
            Err(reason) => {
                self.set_obstacle(Cause::CannotHold(reason));
                LONGEST_BIND_RETRY
            }
        };
        let at = clock.within(self.retry.next(FIRST_BIND_RETRY, longest));
        self.state = State::Rebinding { values, since, at };
    }

    /// Something waits, so the interface gets ready at once unless it is backing off.
    pub(crate) fn handle_urgency(&mut self) -> bool {
        let resting = matches!(self.state, State::Resting { .. });
        if resting {
            self.state = State::Down;
        }
        resting
    }

    /// Every hold is void. It starts again at once, or when it has rested.
    pub(crate) fn handle_loss(&mut self, rest_until: Option<Instant>) {
        if matches!(self.state, State::Ready { can_hold: true, .. } | State::Binding { .. }) {
            self.outbox.push(Output::Unbind);
        }
        self.outbox.push(Output::Lost);
        self.retry.reset();
        self.state = rest_until.map_or(State::Down, |until| State::Resting { until });
    }

    fn set_obstacle(&mut self, obstacle: Cause) {
        if self.obstacle.replace(obstacle.clone()).as_ref() != Some(&obstacle) {
            self.outbox.push(Output::Report(obstacle));
        }
    }

    pub(crate) fn poll_output(&mut self) -> Option<Output> {
        self.outbox.pop()
    }

    pub(crate) fn poll_timeout(&self) -> Option<Instant> {
        match self.state {
            State::Resting { until }
            | State::BackingOff { until, .. }
            | State::Surveying { until, .. }
            | State::Rebinding { at: until, .. } => Some(until),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests;
