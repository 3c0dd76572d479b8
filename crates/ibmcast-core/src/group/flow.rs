//! The decision about the packets to one IP destination: it says what it wants of its group, hears
//! one outcome, and is let go of when it is idle.

use std::time::{Duration, Instant};

use super::expiry::{Expiry, Step};
use crate::backoff::Backoff;
use crate::clock::{Clock, Window, earliest};
use crate::limits::{DriverIdle, JOIN_AT_THE_SA, SILENCE};
use crate::outbox::Outbox;
use crate::settings::Policy;
use crate::status::GroupState;
use crate::terms::Outcome;
use crate::{Cause, GateMode};

const FIRST_RECHECK: Duration = Duration::from_millis(500);
/// A gate that a rule has closed still lets the daemon hear of the flow this often.
const DROP_INTERVAL: Duration = Duration::from_secs(60);
/// How soon a flow is decided again when the SA is there but has given no usable answer.
const DEFERRAL: Duration = Duration::from_secs(10);
/// Until the driver has left a receiver's group, the SA would say that it exists.
const AFTER_MEMBERSHIP: Duration = Duration::from_millis(200);
/// By then the kernel has given up on the neighbour, so an answer is of no use.
const SOLICITATION_LIFE: Duration = Duration::from_secs(3);
/// The driver drops its own queue when a second join has failed.
const DRIVER_PATIENCE: Duration = JOIN_AT_THE_SA.saturating_mul(2);
/// A flow of this many packets is a burst, and not part of a spray.
const BURST: usize = 256;
/// A sprayer's closed flows are forgotten this soon.
const SPRAY_IDLE: Duration = Duration::from_secs(30);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[rustfmt::skip]
enum Decision {
    /// The next packet is decided afresh. The driver may still be a member.
    Idle,
    /// It waits for an outcome. A running flow stays open meanwhile, and a closed one is shown closed.
    Pending { since: Instant, until: Option<Instant>, was_refused: bool },
    Allowed,
    /// Left to the kernel for now.
    Deferred { retry_at: Instant },
    /// Left to the kernel until the SA can be asked.
    Stranded,
    Refused,
    /// It would be refused under this policy, but the mode is permissive. The driver creates the group,
    /// so asking again would tell nothing.
    Excused(Policy),
    /// The kernel's, since the interface does not act.
    Observed,
}

/// Whether the flow's interface can ask and join.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[rustfmt::skip]
pub(super) enum Reach {
    /// With the time over which deferred flows are to be decided.
    Ready(Window),
    NotReady { carrier: bool },
    /// The SA is silent, or the interface has carrier and is known not to get ready.
    Blocked,
    /// It does not act, and its gate is in this mode.
    Aside(GateMode),
}

/// How the port stands with the flow's group.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Footing {
    /// The flow's own interface receives it.
    Received,
    Member,
    /// A join is on its way, or is the driver's business.
    Coming,
    None,
}

#[derive(Debug, Clone)]
pub(super) struct Situation {
    pub(super) policy: Policy,
    /// What to say if the policy keeps the packets from going.
    pub(super) refusal: Cause,
    /// What to say if they go.
    pub(super) allowance: Cause,
    /// The limit that keeps the sender from creating this group.
    pub(super) limit: Option<Cause>,
    /// It may be left to the driver unasked, with no harm to the policy or the limits.
    pub(super) has_credit: bool,
    pub(super) permissive: bool,
    /// The SA is being asked whether the group exists.
    pub(super) asking: bool,
    /// The SA is silent, and it must wait for it all the same.
    pub(super) waits_out_silence: bool,
    /// How long it may wait, if the group is sure to exist and is one of many to be joined.
    pub(super) held_up: Option<Duration>,
    /// When the driver will have joined for the daemon's listing.
    pub(super) listed_until: Option<Instant>,
    pub(super) reach: Reach,
    pub(super) footing: Footing,
    pub(super) pinned: bool,
    /// A hold ends with the flow.
    pub(super) keeps_hold: bool,
    pub(super) recheck_interval: Duration,
    pub(super) idle_timeout: Duration,
    pub(super) driver_idle: DriverIdle,
    /// How long an allowed packet may be kept for a reason of the daemon's own.
    pub(super) patience: Duration,
    /// The hold should end before the driver's own, so as to keep nobody out and nothing stale.
    pub(super) hold_is_a_burden: bool,
    pub(super) sender_sprays: bool,
    pub(super) kept_packets: usize,
}

#[derive(Debug, PartialEq, Eq)]
#[rustfmt::skip]
pub(super) enum Output {
    /// The packets may go, from then on.
    Go { at: Instant },
    /// They are sure to be allowed, so those that would overflow may go now.
    Assure,
    /// The driver is left to join, and may create the group.
    MayCreate,
    /// It could not wait for its turn.
    Overrun,
    /// The packets are dropped until then.
    Close { until: Instant },
    /// The next packet is to be diverted.
    Rearm,
    Report(Cause),
    ReadGate,
    Forget,
}

#[derive(Debug)]
pub(super) struct Flow {
    decision: Decision,
    /// The reason for the latest decision.
    cause: Option<Cause>,
    expiry: Expiry,
    /// The driver has had a packet, so it may be a member on its own account.
    reached_driver: bool,
    recheck: Backoff,
    outbox: Outbox<Output>,
}

impl Flow {
    pub(super) fn new(now: Instant) -> Self {
        let (cause, reached_driver, recheck, outbox) = Default::default();
        let (decision, expiry) = (Decision::Idle, Expiry::new(now));
        Self { decision, cause, expiry, reached_driver, recheck, outbox }
    }

    pub(super) fn is_waiting(&self) -> bool {
        matches!(self.decision, Decision::Pending { .. })
    }

    pub(super) fn is_closed(&self) -> bool {
        self.status().0 == GroupState::Closed
    }

    /// When it will have waited for as long as it may, if that is known.
    pub(super) fn waits_until(&self) -> Option<Instant> {
        if let Decision::Pending { until, .. } = self.decision { until } else { None }
    }

    pub(super) fn waited(&self, now: Instant) -> Duration {
        if let Decision::Pending { since, .. } = self.decision {
            now - since
        } else {
            Duration::ZERO
        }
    }

    /// Whether its packets go, or are about to.
    pub(super) fn is_sending(&self) -> bool {
        matches!(self.decision, Decision::Allowed | Decision::Deferred { .. } | Decision::Stranded)
    }

    pub(super) fn has_reached_driver(&self) -> bool {
        self.reached_driver
    }

    pub(super) fn status(&self) -> (GroupState, Option<&Cause>) {
        let state = match self.decision {
            Decision::Refused | Decision::Pending { was_refused: true, .. } => GroupState::Closed,
            Decision::Pending { .. } => GroupState::Pending,
            Decision::Allowed | Decision::Deferred { .. } | Decision::Stranded => GroupState::Open,
            Decision::Excused(_) => GroupState::Open,
            Decision::Observed => GroupState::Observed,
            Decision::Idle => GroupState::Idle,
        };
        (state, self.cause.as_ref())
    }

    /// A packet has been diverted. If no earlier decision covers it, it has been `undecided` since then.
    pub(super) fn handle_packet(&mut self, undecided: Option<Instant>, acts: bool, now: Instant) {
        self.expiry.handle_packet(now);
        match (undecided, acts) {
            (Some(_), true) if matches!(self.decision, Decision::Excused(_)) => self.go(now),
            (Some(since), true) if !self.is_waiting() => self.wait(since),
            (Some(_), false) => self.observe(now),
            _ => {}
        }
    }

    /// The gate has passed a packet with no open rule.
    pub(super) fn handle_passed(&mut self, now: Instant) {
        self.expiry.handle_packet(now);
        self.reached_driver = true;
        match self.decision {
            Decision::Idle => self.observe(now),
            Decision::Refused => self.wait(now),
            _ => {}
        }
    }

    /// What was decided is news to whoever sends now.
    pub(super) fn handle_new_sender(&mut self) {
        self.cause.clone().into_iter().for_each(|cause| self.outbox.push(Output::Report(cause)));
    }

    pub(super) fn handle_outcome(&mut self, outcome: Outcome, its: &Situation, clock: &mut Clock) {
        debug_assert!(self.is_waiting(), "an outcome for a flow that is {:?}", self.decision);
        match outcome {
            Outcome::Ready => self.allow(its.listed_until.unwrap_or(clock.now()), its),
            Outcome::Missing(Some(limit)) if its.policy == Policy::Create => {
                self.refuse(limit, its, clock);
            }
            Outcome::Missing(_) => self.refuse(its.refusal.clone(), its, clock),
            Outcome::Refused(cause) => self.refuse(cause, its, clock),
            Outcome::Unreachable => self.defer(its, clock),
        }
    }

    /// Takes one step. False if there is none to take.
    pub(super) fn handle_situation(&mut self, its: &Situation, clock: &mut Clock) -> bool {
        use Decision::*;
        let now = clock.now();
        let ready = matches!(its.reach, Reach::Ready(_));
        let member = its.footing == Footing::Received || (its.footing == Footing::Member && ready);
        match (self.decision, its.reach) {
            // A spray's backlog must not become groups just because the daemon stops.
            (Pending { .. }, Reach::Aside(_)) => self.defer(its, clock),
            (Refused, Reach::Aside(_)) => self.rearm(),
            (Allowed | Deferred { .. } | Stranded | Excused(_), Reach::Aside(_)) => {
                self.observe(now)
            }
            (Observed, Reach::Aside(mode)) => {
                let member = its.footing == Footing::Received || its.pinned;
                let cause = Cause::Observed { policy: its.policy, member };
                if mode == GateMode::Absent {
                    self.cause = None;
                } else if self.conclude(Observed, cause) {
                    return true;
                }
                return self.expire(its, clock);
            }
            (Idle, _) => return self.expire(its, clock),
            (Refused, _) if member && its.policy != Policy::Drop => self.rearm(),
            (Excused(policy), _) if !its.permissive || policy != its.policy => self.wait(now),
            (Excused(policy), _) if member && its.pinned && policy != Policy::Drop => {
                self.wait(now)
            }
            (Refused | Excused(_), _) => return self.expire(its, clock),
            _ if its.policy == Policy::Drop => self.refuse(its.refusal.clone(), its, clock),
            (Pending { .. }, _) => return self.keep_waiting(its, clock),
            (Allowed, _) if its.footing == Footing::None => {
                self.decision = Deferred { retry_at: now + AFTER_MEMBERSHIP };
            }
            (Allowed, _) => {
                return (member && self.conclude(Allowed, its.allowance.clone()))
                    || self.expire(its, clock);
            }
            _ if member => self.wait(now),
            (Observed, Reach::Ready(_)) => self.wait(now),
            (Deferred { retry_at }, Reach::Ready(_)) if clock.is_past(retry_at) => self.wait(now),
            // By then the driver has joined for a running flow, and the hold costs nothing.
            (Stranded, Reach::Ready(spread)) => {
                self.decision = Deferred { retry_at: clock.between(spread) }
            }
            (Observed | Deferred { .. }, _) if !ready => self.decision = Stranded,
            _ => return self.expire(its, clock),
        }
        true
    }

    fn keep_waiting(&mut self, its: &Situation, clock: &mut Clock) -> bool {
        let Decision::Pending { since, until, .. } = &mut self.decision else {
            unreachable!("only a pending flow waits");
        };
        let soliciting = its.refusal == Cause::NoNeighbour;
        let longest = match its.reach {
            Reach::NotReady { carrier: true } if its.has_credit || its.policy == Policy::Create => {
                Some(its.patience)
            }
            Reach::NotReady { .. } => Some(SILENCE),
            // The driver would wait for the join too, but not for its turn or for a question.
            _ if its.held_up.is_some() => its.held_up,
            _ if its.has_credit && its.asking => Some(its.patience),
            _ if soliciting => Some(SOLICITATION_LIFE),
            _ => its.waits_out_silence.then_some(DRIVER_PATIENCE),
        };
        *until = longest.map(|longest| *since + longest);
        let overdue = until.is_some_and(|until| clock.is_past(until));
        let sure = its.pinned || (its.policy == Policy::Create && its.limit.is_none());
        match its.reach {
            _ if its.footing == Footing::Received => self.allow(clock.now(), its),
            // The membership is about to say so.
            _ if its.footing == Footing::Member => return false,
            Reach::Blocked => self.defer(its, clock),
            Reach::NotReady { carrier: true } if overdue => self.defer(its, clock),
            Reach::NotReady { .. } if overdue => self.refuse(Cause::NoCarrier, its, clock),
            _ if overdue && its.held_up.is_some() => {
                self.leave_to_driver(its.allowance.clone(), clock);
                self.outbox.push(Output::Overrun);
            }
            _ if overdue && its.has_credit => self.defer(its, clock),
            _ if overdue && soliciting => self.refuse(Cause::NoNeighbour, its, clock),
            _ if overdue => self.refuse(Cause::NoAnswer, its, clock),
            // The gate has no credit to go by: rules differ between groups, or another user sprays.
            _ if sure && !its.has_credit && !self.reached_driver && its.kept_packets >= BURST => {
                self.reached_driver = true;
                self.outbox.push(Output::Assure);
            }
            _ => return false,
        }
        true
    }

    fn wait(&mut self, since: Instant) {
        let was_refused = self.decision == Decision::Refused;
        self.decision = Decision::Pending { since, until: None, was_refused };
        self.expiry.handle_business();
    }

    fn go(&mut self, at: Instant) {
        self.reached_driver = true;
        self.outbox.push(Output::Go { at });
    }

    fn observe(&mut self, now: Instant) {
        self.decision = Decision::Observed;
        self.go(now);
    }

    fn allow(&mut self, at: Instant, its: &Situation) {
        self.recheck.reset();
        self.conclude(Decision::Allowed, its.allowance.clone());
        self.go(at);
    }

    fn refuse(&mut self, cause: Cause, its: &Situation, clock: &mut Clock) {
        if its.permissive {
            self.conclude(Decision::Excused(its.policy), Cause::WouldRefuse(cause.into()));
            return self.go(clock.now());
        }
        let longest = its.recheck_interval;
        let pause = match cause {
            Cause::NoNeighbour | Cause::NoCarrier | Cause::NoAnswer => Duration::ZERO,
            Cause::DroppedByRule => DROP_INTERVAL,
            Cause::NoListener | Cause::NoListenerByRule => {
                self.recheck.next(FIRST_RECHECK, longest)
            }
            // These tend to come for many groups at once.
            _ => self.recheck.next(FIRST_RECHECK * 4, longest),
        };
        self.outbox.push(Output::Close { until: clock.between([pause - pause / 10, pause]) });
        self.conclude(Decision::Refused, cause);
    }

    /// No decision can be had now. Delivery outranks policy, so the kernel gets the packets.
    fn defer(&mut self, its: &Situation, clock: &mut Clock) {
        if !self.reached_driver && !its.pinned {
            // What was closed stays closed: no receiver can have joined at an SA that does not answer.
            let closed = self.cause.clone().filter(Cause::is_lasting_refusal);
            let cap = its.limit.clone().filter(|limit| matches!(limit, Cause::CapReached(_)));
            if let Some(cause) = closed.or(cap) {
                return self.refuse(cause, its, clock);
            }
            self.outbox.push(Output::MayCreate);
        }
        self.leave_to_driver(Cause::Undecided, clock);
    }

    fn leave_to_driver(&mut self, cause: Cause, clock: &mut Clock) {
        self.conclude(Decision::Deferred { retry_at: clock.within(DEFERRAL) }, cause);
        self.go(clock.now());
    }

    /// Records a decision, and reports it if its cause is new. True if it is.
    fn conclude(&mut self, decision: Decision, cause: Cause) -> bool {
        self.decision = decision;
        let new = self.cause.as_ref() != Some(&cause);
        if new {
            self.cause = Some(cause.clone());
            self.outbox.push(Output::Report(cause));
        }
        new
    }

    fn rearm(&mut self) {
        (self.decision, self.cause, self.recheck) = (Decision::Idle, None, Backoff::default());
        self.outbox.push(Output::Rearm);
    }

    /// New settings decide a closed flow's next packet. After a new SM it can `rest` instead, since
    /// the listeners have yet to rejoin.
    pub(super) fn handle_review(&mut self, rest: Option<Window>, clock: &mut Clock) {
        let lasting = self.cause.as_ref().is_some_and(Cause::is_lasting_refusal);
        if self.decision == Decision::Refused && (rest.is_none() || lasting) {
            self.outbox.push(Output::Close { until: clock.between(rest.unwrap_or_default()) });
        }
    }

    /// The gate saw the flow's last packet then.
    pub(super) fn handle_reading(&mut self, last_packet: Option<Instant>) {
        self.expiry.handle_reading(last_packet);
    }

    /// Takes the next step towards being forgotten, if the flow has been idle long enough.
    fn expire(&mut self, its: &Situation, clock: &Clock) -> bool {
        if its.kept_packets > 0 {
            self.expiry.handle_business();
            return false;
        }
        let timeout = its.idle_timeout;
        let limit = match self.decision {
            Decision::Idle if self.reached_driver => its.driver_idle.most(),
            Decision::Idle => Duration::ZERO,
            Decision::Refused | Decision::Observed | Decision::Excused(_) if its.sender_sprays => {
                SPRAY_IDLE
            }
            _ if its.hold_is_a_burden => timeout.min(its.driver_idle.least()),
            _ => timeout,
        };
        match self.expiry.handle_quiet(limit, clock) {
            None => return false,
            Some(Step::ReadGate) => self.outbox.push(Output::ReadGate),
            Some(Step::Idle) if self.decision == Decision::Idle => self.outbox.push(Output::Forget),
            Some(Step::Idle) => {
                if its.keeps_hold {
                    self.outbox.push(Output::Report(Cause::Expired));
                }
                self.rearm();
            }
        }
        true
    }

    pub(super) fn poll_output(&mut self) -> Option<Output> {
        self.outbox.pop()
    }

    pub(super) fn poll_timeout(&self) -> Option<Instant> {
        let decision = match self.decision {
            Decision::Pending { until, .. } => until,
            Decision::Deferred { retry_at } => Some(retry_at),
            _ => None,
        };
        earliest([decision, self.expiry.poll_timeout()])
    }
}

#[cfg(test)]
mod tests;
