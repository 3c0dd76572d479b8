//! The port's membership of one IPoIB group, and the whole conversation with the SA about it: ask,
//! create, give back, pause and back off.

use std::time::{Duration, Instant};

use ibmcast_proto::{JoinState, Mgid, Mlid, Reply, Request, SaStatus};

use super::needs::{Means, Needs};
use crate::backoff::{Backoff, LONGEST_JOIN_RETRY};
use crate::clock::{Clock, earliest};
use crate::limits::JOIN_AT_THE_SA;
use crate::outbox::Outbox;
use crate::terms::{Creation, Evidence, Job, Outcome, Via, Want};
use crate::{Cause, HoldError, IfIndex};
use State::*;

/// Time for a leave to reach the SA before a request that depends on it.
const LEAVE_DELAY: Duration = Duration::from_millis(50);
/// Without rdma_cm nothing says when the driver has joined a listed group, so the SA is asked.
const FIRST_POLL: Duration = Duration::from_millis(5);
/// After this many polls, over some five seconds, the driver's join has failed.
const POLLS: u32 = 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Hold {
    via: IfIndex,
    means: Means,
    /// Its join may create the group.
    creation: Option<Creation>,
}

/// Each `Instant` is the state's deadline.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum State {
    Idle,
    /// Does the group exist?
    Asking,
    /// If our sendonly bit were set before the driver's full one is cleared, OpenSM would lose the
    /// port. The answer to any question shows that the driver's join, which its leave waits for, is over.
    Confirming(Hold),
    AwaitingDriver(Hold, Instant),
    Queued(Hold),
    Joining(Hold),
    /// The SA is asked again and again whether the driver has joined: now, or after a pause.
    Polling(Hold, Backoff, Option<Instant>),
    Held(Hold),
    Releasing(Hold),
    /// The MLID is one of the reserve. If the group is still there once we have left, it is someone
    /// else's and may be joined; so no number of nodes can use up the reserve a group each.
    GivingBack(Hold),
    /// A leave is on its way, or idle holds are making room. Then the SA is asked.
    Pausing(Instant),
    /// The group is still listed, but the hold beside that is void. Another may be queued.
    Voided(Option<Hold>),
    /// The driver joins, so only the SA can tell the new group's MLID.
    LeftToDriver(Creation),
    AskingForMlid(Creation),
    BackingOff(HoldError, Instant),
}

/// What earlier joins have left behind.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum History {
    Clean,
    Refused,
    /// The SA may have a record that nobody counts. Only a hold and its release clear that.
    Doubtful,
    /// That has been tried, and once is enough: the record may be another program's.
    Swept,
}

#[derive(Debug, PartialEq, Eq)]
#[rustfmt::skip]
pub(super) enum Output {
    /// For every flow that waits.
    Outcome(Outcome),
    Hold(IfIndex, JoinState),
    Release(IfIndex),
    /// That release did not wait for its turn.
    JumpedQueue,
    /// A sendonly hold has ended, and its leave may be lost.
    Left,
    /// The waiting flow's user is about to create the group, perhaps as a probe.
    Creating { probe: bool },
    Evidence(Evidence),
    Held(Mlid),
    /// The switches may have yet to learn of that hold.
    Entered,
    Refused,
    /// The driver's join has not come about, for a reason that only the driver knows.
    Absent,
    /// The SM has no SendOnlyFullMember.
    Unsupported,
    /// OpenSM may have dropped the port.
    Suspect,
}

#[derive(Debug)]
pub(super) struct Membership {
    mgid: Mgid,
    state: State,
    history: History,
    /// Its last join may have created the group, and has not been kept.
    on_trial: bool,
    retry: Backoff,
    /// Until then the driver may still be giving up its full bit.
    departure: Option<Instant>,
    outbox: Outbox<Output>,
}

impl Membership {
    pub(super) fn new(mgid: Mgid) -> Self {
        let (retry, departure, outbox) = Default::default();
        Self {
            mgid,
            state: Idle,
            history: History::Clean,
            on_trial: false,
            retry,
            departure,
            outbox,
        }
    }

    fn hold(&self) -> Option<Hold> {
        match self.state {
            Confirming(hold) | AwaitingDriver(hold, _) | Queued(hold) | Joining(hold) => Some(hold),
            Polling(hold, ..) | Held(hold) | Releasing(hold) | GivingBack(hold) => Some(hold),
            Voided(queued) => queued,
            _ => None,
        }
    }

    /// The interface that the hold goes through.
    pub(super) fn via(&self) -> Option<IfIndex> {
        self.hold().map(|hold| hold.via)
    }

    pub(super) fn held(&self) -> Option<JoinState> {
        if let Held(hold) = self.state { Some(hold.means.join_state()) } else { None }
    }

    /// Whether the driver is to have the group on its list.
    pub(super) fn is_listed(&self) -> bool {
        let listed = self.hold().is_some_and(|hold| hold.means == Means::Listed);
        matches!(self.state, Voided(_)) || (listed && !matches!(self.state, Queued(_)))
    }

    /// Whether a hold stands or is on its way, and is meant to stay.
    pub(super) fn is_active(&self) -> bool {
        let ending = matches!(self.state, Releasing(_) | GivingBack(_));
        !ending && (self.hold().is_some() || self.is_listed())
    }

    /// Whether a hold is to be waited for.
    pub(super) fn is_coming(&self, needs: &Needs) -> bool {
        self.holds_anything()
            || self.needed(needs, needs.is_assured() && needs.has_senders()).is_some()
    }

    pub(super) fn is_queued(&self) -> bool {
        matches!(self.state, Queued(_))
    }

    /// Whether a sendonly hold waits for its turn, and the driver's own join would create nothing.
    pub(super) fn is_queued_for_existing(&self) -> bool {
        matches!(self.state, Queued(Hold { creation: None, means: Means::Counted(_), .. }))
    }

    pub(super) fn is_doubtful(&self) -> bool {
        self.history == History::Doubtful
    }

    /// Whether the group may exist, or have existed, only by a join that is not to stand.
    pub(super) fn is_on_trial(&self) -> bool {
        self.on_trial
    }

    /// Whether nothing would be lost by forgetting it.
    pub(super) fn is_spent(&self) -> bool {
        !self.holds_anything() && !self.is_doubtful() && self.departure.is_none()
    }

    pub(super) fn holds_anything(&self) -> bool {
        self.hold().is_some() || self.is_listed()
    }

    /// Whether packets get through, and the port is to stay a member.
    pub(super) fn is_ready(&self, needs: &Needs) -> bool {
        (needs.received && needs.sendonly_supported)
            || matches!(self.state, Held(hold) if !needs.unwritten && self.is_needed(hold, needs))
    }

    /// Whether the flows wait for an answer that the driver alone would not need.
    pub(super) fn is_asking(&self) -> bool {
        matches!(self.state, Asking | Pausing(_))
    }

    /// Whether a hold is to be taken that the switches may have to learn of. Nobody listens to a
    /// group that was missing.
    pub(super) fn is_entering(&self) -> bool {
        matches!(self.state, Queued(hold) | Joining(hold) | Polling(hold, ..) if hold.creation != Some(Creation::OfMissingGroup))
    }

    pub(super) fn job(&self) -> Option<Job> {
        match self.state {
            Asking | AskingForMlid(_) => Some(Job::Ask(Request::Group(self.mgid))),
            Confirming(_) | Polling(_, _, None) => Some(Job::Ask(Request::Membership(self.mgid))),
            Queued(_) | Joining(_) | Voided(Some(_)) => Some(Job::Hold(self.mgid)),
            Releasing(_) | GivingBack(_) => Some(Job::Release(self.mgid)),
            _ => None,
        }
    }

    fn needed(&self, needs: &Needs, for_senders: bool) -> Option<Hold> {
        let via = needs.via?;
        let means = needs.means(via, for_senders, self.is_doubtful())?;
        Some(Hold { via: via.index, means, creation: None })
    }

    fn is_needed(&self, hold: Hold, needs: &Needs) -> bool {
        self.needed(needs, needs.has_senders()) == Some(Hold { creation: None, ..hold })
    }

    /// Takes one step. False if there is none to take.
    pub(super) fn handle_needs(&mut self, needs: &Needs, clock: &mut Clock) -> bool {
        self.departure.take_if(|until| clock.is_past(*until));
        if needs.want.is_some()
            && let Some(outcome) = self.standing_answer(needs, clock)
        {
            self.tell(outcome);
            return true;
        }
        let before = self.state;
        self.state = self.next(needs, clock);
        self.state != before || !self.outbox.is_empty()
    }

    /// What a waiting flow can be told with no word to the SA.
    fn standing_answer(&mut self, needs: &Needs, clock: &Clock) -> Option<Outcome> {
        if self.is_ready(needs) {
            return Some(Outcome::Ready);
        }
        match &mut self.state {
            LeftToDriver(_) | AskingForMlid(_) => Some(Outcome::Ready),
            BackingOff(why, until) if !clock.is_past(*until) => {
                // With a sender waiting, the next join is not put off for long.
                *until = (*until).min(clock.now() + LONGEST_JOIN_RETRY);
                Some(failure(*why))
            }
            _ => needs.silent.then_some(Outcome::Unreachable),
        }
    }

    fn next(&mut self, needs: &Needs, clock: &mut Clock) -> State {
        let unneeded = self.hold().is_some_and(|hold| !self.is_needed(hold, needs));
        let in_the_way =
            |hold: Hold| needs.received && hold.means == Means::Counted(JoinState::SendOnly);
        let handed_over =
            needs.sending && needs.want.is_none() && !needs.is_assured() && !self.is_doubtful();
        match self.state {
            Idle => self.start(needs),
            Asking if needs.want.is_none() || needs.is_assured() => Idle,
            Confirming(_) | AwaitingDriver(..) | Queued(_) if unneeded => Idle,
            AwaitingDriver(hold, until) if clock.is_past(until) => {
                self.departure = None;
                Queued(hold)
            }
            // It was decided on before the table was known to be full, and asks first after all.
            Queued(hold) if hold.creation == Some(Creation::Unasked) && needs.must_ask() => Idle,
            // Its flows have been left to the driver, and ask again when there is less to do.
            Queued(_) if handed_over && self.is_queued_for_existing() => Idle,
            Polling(..) if unneeded => self.let_go(clock),
            Polling(hold, polls, Some(at)) if clock.is_past(at) => Polling(hold, polls, None),
            // The kernel's leave must not overtake a repair.
            Held(_) if needs.repairing => self.state,
            // The receiver may go at any moment, so this cannot wait for its turn or for a silent SA.
            // It is the very leave that the driver alone would send.
            Joining(hold) | Held(hold) | Releasing(hold) | GivingBack(hold) if in_the_way(hold) => {
                self.outbox.push(Output::JumpedQueue);
                self.let_go(clock)
            }
            // The driver has the same bit, so this release sends nothing.
            Held(hold) if unneeded && needs.received && hold.means != Means::Listed => {
                self.let_go(clock)
            }
            Held(hold) if unneeded => Releasing(hold),
            Releasing(hold) if !unneeded => Held(hold),
            GivingBack(hold) if !needs.may_give_back() => Held(hold),
            Pausing(until) if clock.is_past(until) => {
                if needs.want.is_some() {
                    Asking
                } else {
                    Idle
                }
            }
            Voided(_) => match self.needed(needs, needs.has_senders()) {
                Some(hold) if hold.means == Means::Listed => Voided(Some(hold)),
                None if needs.via.is_none() && needs.has_senders() => Voided(None),
                _ => self.let_go(clock),
            },
            LeftToDriver(_) | AskingForMlid(_) if !needs.sending || needs.is_assured() => Idle,
            BackingOff(_, until) if clock.is_past(until) => Idle,
            state => state,
        }
    }

    /// Only the policy lets a sender start a membership, so a flow that is merely running does not.
    fn start(&mut self, needs: &Needs) -> State {
        let assured = needs.is_assured() && needs.has_senders();
        match &needs.want {
            _ if needs.silent => Idle,
            Some(_) if assured => self.join(None, needs),
            Some(Want::Create(room))
                if room.limit.is_none() && self.history != History::Refused =>
            {
                self.outbox.push(Output::Creating { probe: false });
                self.join(Some(Creation::Unasked), needs)
            }
            Some(_) => Asking,
            None => self.needed(needs, assured).map_or(Idle, |hold| self.take(hold)),
        }
    }

    /// Joins for the flows that wait.
    fn join(&mut self, creation: Option<Creation>, needs: &Needs) -> State {
        if let Some(hold) = self.needed(needs, true) {
            return self.take(Hold { creation, ..hold });
        }
        self.tell(Outcome::Ready);
        creation.map_or(Idle, LeftToDriver)
    }

    fn tell(&mut self, outcome: Outcome) {
        self.outbox.push(Output::Outcome(outcome));
    }

    fn take(&mut self, hold: Hold) -> State {
        if self.departure.is_some() && hold.means == Means::Counted(JoinState::SendOnly) {
            self.outbox.push(Output::Suspect);
            return Confirming(hold);
        }
        Queued(hold)
    }

    fn let_go(&mut self, clock: &Clock) -> State {
        if self.is_listed() {
            self.handle_departure(clock);
        }
        if let Some(hold) = self.hold() {
            self.outbox.push(Output::Release(hold.via));
            if hold.means == Means::Counted(JoinState::SendOnly) && self.history != History::Swept {
                self.outbox.push(Output::Left);
            }
        }
        Idle
    }

    /// The scheduler has come to [its job](Self::job), a hold or a release.
    pub(super) fn handle_turn(&mut self, needs: &Needs, clock: &mut Clock) {
        let can_hold = needs.via.is_some_and(|via| via.can_hold);
        let hold = match self.state {
            Queued(hold) | Voided(Some(hold)) => hold,
            Releasing(_) => return self.state = self.let_go(clock),
            GivingBack(_) => {
                self.let_go(clock);
                return self.state = Pausing(clock.now() + LEAVE_DELAY);
            }
            state => return debug_assert!(false, "a turn for a membership that is {state:?}"),
        };
        self.on_trial = hold.creation.is_some();
        self.state = if can_hold {
            self.outbox.push(Output::Hold(hold.via, hold.means.join_state()));
            Joining(hold)
        } else {
            poll_later(hold, Backoff::default(), clock)
        };
    }

    pub(super) fn handle_reply(
        &mut self,
        request: Request,
        reply: &Reply,
        needs: &Needs,
        clock: &mut Clock,
    ) {
        if self.job() != Some(Job::Ask(request)) {
            return;
        }
        self.state = match (self.state, reply) {
            (Confirming(hold), _) => AwaitingDriver(hold, clock.now() + LEAVE_DELAY),
            (Polling(hold, ..), Reply::Group(record)) => self.on_held(hold, record.mlid, needs),
            (Polling(hold, polls, _), _) if !polls.has_spent(POLLS) => {
                poll_later(hold, polls, clock)
            }
            (Polling(hold, ..), _) => {
                self.outbox.push(Output::Absent);
                self.on_failed(hold, HoldError::Unanswered, needs, clock)
            }
            (AskingForMlid(creation), Reply::Group(record)) => {
                self.outbox.push(Output::Evidence(Evidence::Kept(creation, record.mlid)));
                Idle
            }
            (Asking, _) => match needs.via.zip(needs.want.as_ref()) {
                Some((via, want)) => self.on_answer(reply, via, want, needs),
                None => Idle,
            },
            _ => Idle,
        };
    }

    /// The SA has said whether the group exists.
    fn on_answer(&mut self, reply: &Reply, via: Via, want: &Want, needs: &Needs) -> State {
        let outcome = match (reply, want) {
            (Reply::Group(record), _) => {
                self.outbox.push(Output::Evidence(Evidence::Exists));
                // Only the SA can say that a join fails; the values then tell why, and spare it another.
                match via.unjoinable(record).filter(|_| self.history == History::Refused) {
                    Some(cause) => Outcome::Refused(cause),
                    None => return self.join(None, needs),
                }
            }
            (Reply::Refused(SaStatus::NO_RECORDS), Want::Create(room)) => {
                if room.limit.is_none() || room.may_probe {
                    self.outbox.push(Output::Creating { probe: room.may_probe });
                    return self.join(Some(Creation::OfMissingGroup), needs);
                }
                Outcome::Missing(room.limit.clone())
            }
            (Reply::Refused(SaStatus::NO_RECORDS), Want::IfExists) => Outcome::Missing(None),
            _ => Outcome::Unreachable,
        };
        self.tell(outcome);
        Idle
    }

    /// False if the hold has been let go since the kernel answered.
    pub(super) fn handle_hold(
        &mut self,
        outcome: Result<Mlid, HoldError>,
        needs: &Needs,
        clock: &mut Clock,
    ) -> bool {
        self.state = match (self.state, outcome) {
            (Joining(hold), Ok(mlid)) => self.on_held(hold, mlid, needs),
            (Joining(hold), Err(error)) => self.on_failed(hold, error, needs, clock),
            _ => return false,
        };
        true
    }

    fn on_held(&mut self, hold: Hold, mlid: Mlid, needs: &Needs) -> State {
        let entered = self.is_entering();
        let swept = self.is_doubtful() && !needs.has_senders();
        (self.history, self.retry) =
            (if swept { History::Swept } else { History::Clean }, Backoff::default());
        self.outbox.push(Output::Held(mlid));
        match (hold.creation, &needs.want) {
            (Some(creation), Some(Want::Create(room)))
                if usize::from(mlid.index()) >= room.ceiling.0 && needs.may_give_back() =>
            {
                self.outbox.push(Output::Evidence(Evidence::GivenBack(creation, mlid)));
                if creation == Creation::OfMissingGroup {
                    let limit = Cause::ReserveReached(room.ceiling.1);
                    self.tell(Outcome::Missing(Some(limit)));
                }
                return GivingBack(hold);
            }
            (Some(creation), _) => {
                self.outbox.push(Output::Evidence(Evidence::Kept(creation, mlid)))
            }
            (None, _) => {}
        }
        self.on_trial = false;
        if entered {
            self.outbox.push(Output::Entered);
        }
        Held(hold)
    }

    fn on_failed(&mut self, hold: Hold, why: HoldError, needs: &Needs, clock: &mut Clock) -> State {
        self.let_go(clock);
        let sendonly = hold.means == Means::Counted(JoinState::SendOnly);
        match why {
            HoldError::Unsupported if sendonly => {
                self.outbox.push(Output::Unsupported);
                return Idle;
            }
            HoldError::Refused => {
                let first =
                    std::mem::replace(&mut self.history, History::Refused) != History::Refused;
                self.outbox.push(Output::Refused);
                if hold.creation.is_some() {
                    self.outbox.push(Output::Evidence(Evidence::CreationRefused));
                }
                match (needs.want.is_some() && !needs.is_assured(), hold.creation) {
                    (true, Some(Creation::OfMissingGroup)) => {
                        self.tell(Outcome::Refused(Cause::CreationRefused));
                        return Idle;
                    }
                    // The packets wait for idle holds to make room, and for the SA's reason.
                    (true, _) if first => {
                        return Pausing(clock.now() + LEAVE_DELAY);
                    }
                    _ => {}
                }
            }
            _ if sendonly => self.history = History::Doubtful,
            _ => {}
        }
        let nobody_waits = needs.faulty && needs.want.is_none() && !needs.sending;
        BackingOff(why, clock.within(self.retry.next_join(nobody_waits)))
    }

    /// The driver has sent a packet, and so has joined. False if that is no news.
    pub(super) fn handle_driver_joined(&mut self) -> bool {
        let LeftToDriver(creation) = self.state else {
            return false;
        };
        self.state = AskingForMlid(creation);
        true
    }

    /// The driver is about to give up its full bit, once its own join is over.
    pub(super) fn handle_departure(&mut self, clock: &Clock) {
        self.departure = Some(clock.now() + JOIN_AT_THE_SA);
    }

    /// The SA still lists a hold that has been released.
    pub(super) fn handle_leftover(&mut self) {
        self.history = History::Doubtful;
    }

    /// The kernel no longer has the hold. A listing stays, and the driver rejoins for it.
    pub(super) fn handle_void(&mut self) {
        self.state = if self.is_listed() { Voided(None) } else { Idle };
        self.retry.reset();
        if self.history == History::Refused {
            self.history = History::Clean;
        }
    }

    pub(super) fn poll_output(&mut self) -> Option<Output> {
        self.outbox.pop()
    }

    pub(super) fn poll_timeout(&self) -> Option<Instant> {
        let own = match self.state {
            AwaitingDriver(_, until) | Pausing(until) | BackingOff(_, until) => Some(until),
            Polling(_, _, at) => at,
            _ => None,
        };
        earliest([own, self.departure])
    }
}

fn poll_later(hold: Hold, mut polls: Backoff, clock: &mut Clock) -> State {
    let at = clock.within(polls.next(FIRST_POLL, LONGEST_JOIN_RETRY));
    Polling(hold, polls, Some(at))
}

fn failure(why: HoldError) -> Outcome {
    if why == HoldError::Refused {
        Outcome::Refused(Cause::JoinRefused)
    } else {
        Outcome::Unreachable
    }
}

#[cfg(test)]
mod tests;
