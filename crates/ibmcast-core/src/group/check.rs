//! Comparing one membership with the SA's record, and setting again what the SA lost.
//!
//! A repair goes through umad, outside the kernel's count. So it only ever sets a bit that the
//! kernel has, and that bit is held meanwhile, so that the kernel's leave cannot overtake it.

use std::time::{Duration, Instant};

use ibmcast_proto::{JoinState, Mgid, Mlid, Reply, Request, SaStatus};

use crate::Cause;
use crate::backoff::Backoff;
use crate::clock::{Clock, Window};
use crate::outbox::Outbox;
use crate::terms::Via;

/// Soon enough to matter, and late enough for the driver's join.
const ARRIVAL: Window = [Duration::from_millis(700), Duration::from_millis(1500)];
const FIRST_RETRY: Duration = Duration::from_secs(4);
const LONGEST_RETRY: Duration = Duration::from_secs(300);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[rustfmt::skip]
enum Step {
    Idle,
    /// The last check found a fault.
    Retrying { at: Instant },
    /// Has the driver's join got through by now? A hold of ours might, and show only that it could.
    Watch,
    /// The driver is joining for a new receiver.
    Arriving { until: Instant },
    /// Waiting for a hold, which shows how that join went with no word to the SA.
    Arrived,
    /// Waiting for a hold. The SA's table had the port under this MLID, if at all.
    Pending { listed_as: Option<Mlid> },
    /// Is the port a member?
    Membership,
    /// It is not. Does the group exist?
    Existence,
    /// This join is on its way, and the hold must outlast it.
    Repair(Request),
    /// The SA refuses the join. How does the group look?
    Diagnosis,
    /// The port is no member, and with no hold to try, the reason is unknown. How does the group look?
    Absence,
}

/// The daemon's own part in the membership.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Grip {
    Held(JoinState),
    Coming,
    None,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Situation {
    pub(super) via: Option<Via>,
    pub(super) grip: Grip,
    pub(super) received: bool,
    pub(super) may_create_broadcast: bool,
}

#[derive(Debug)]
pub(super) struct Check {
    mgid: Mgid,
    step: Step,
    retry: Backoff,
    /// The MLID that the kernel uses, when last seen.
    mlid: Option<Mlid>,
    fault: Option<Cause>,
    outbox: Outbox<Cause>,
}

impl Check {
    pub(super) fn new(mgid: Mgid) -> Self {
        let (retry, mlid, fault, outbox) = Default::default();
        Self { mgid, step: Step::Idle, retry, mlid, fault, outbox }
    }

    pub(super) fn mlid(&self) -> Option<Mlid> {
        self.mlid
    }

    /// What is wrong with the membership.
    pub(super) fn fault(&self) -> Option<&Cause> {
        self.fault.as_ref()
    }

    fn is_resting(&self) -> bool {
        matches!(
            self.step,
            Step::Idle | Step::Retrying { .. } | Step::Arriving { .. } | Step::Arrived
        )
    }

    pub(super) fn needs_hold(&self) -> bool {
        matches!(
            self.step,
            Step::Arrived
                | Step::Pending { .. }
                | Step::Membership
                | Step::Existence
                | Step::Repair(_)
        )
    }

    pub(super) fn is_repairing(&self) -> bool {
        matches!(self.step, Step::Repair(_))
    }

    /// The request whose answer it waits for.
    pub(super) fn request(&self) -> Option<Request> {
        match self.step {
            Step::Membership | Step::Watch => Some(Request::Membership(self.mgid)),
            Step::Existence | Step::Diagnosis | Step::Absence => Some(Request::Group(self.mgid)),
            Step::Repair(join) => Some(join),
            _ => None,
        }
    }

    /// The port should be a member, and the SA's table has it under this MLID, or not at all.
    pub(super) fn handle_audit(&mut self, listed_as: Option<Mlid>) -> bool {
        let in_order = listed_as.is_some() && listed_as == self.mlid;
        let worth_it = if in_order {
            self.fault.is_some()
        } else {
            !matches!(self.step, Step::Retrying { .. })
        };
        let starts = worth_it && self.is_resting();
        if starts {
            self.step = Step::Pending { listed_as };
        }
        starts
    }

    pub(super) fn handle_suspicion(&mut self) {
        if self.is_resting() {
            self.step = Step::Pending { listed_as: None };
        }
    }

    pub(super) fn handle_held(&mut self, mlid: Mlid) {
        self.mlid = Some(mlid);
        if self.is_resting() {
            self.fault = None;
        }
    }

    /// The SA refuses the join of a receiver or a pin.
    pub(super) fn handle_refusal(&mut self) {
        (self.step, self.mlid) = (Step::Diagnosis, None);
    }

    pub(super) fn handle_absence(&mut self) {
        self.step = Step::Absence;
    }

    /// A receiver or a pin has come or gone. What was known stands only if the group is `held`.
    pub(super) fn handle_new_members(&mut self, held: bool) {
        if !self.is_repairing() {
            (self.step, self.retry) = (Step::Idle, Backoff::default());
        }
        if !held {
            (self.mlid, self.fault) = (None, None);
        }
    }

    pub(super) fn handle_arrival(&mut self, clock: &mut Clock) {
        if self.step == Step::Idle {
            self.step = Step::Arriving { until: clock.between(ARRIVAL) };
        }
    }

    /// The kernel's memberships are void.
    pub(super) fn handle_void(&mut self) {
        (self.step, self.retry, self.mlid) = (Step::Idle, Backoff::default(), None);
    }

    /// Takes one step. False if there is none to take.
    pub(super) fn handle_situation(&mut self, its: Situation, clock: &mut Clock) -> bool {
        match (self.step, its.grip) {
            (Step::Idle | Step::Repair(_), _) => return false,
            _ if its.via.is_none() => self.step = Step::Idle,
            (Step::Retrying { at }, _) if !clock.is_past(at) => return false,
            (Step::Retrying { .. }, _) if its.received && self.mlid.is_none() => {
                self.step = Step::Watch
            }
            (Step::Retrying { .. }, _) => self.handle_suspicion(),
            (Step::Arriving { until }, _) if clock.is_past(until) => self.step = Step::Arrived,
            (Step::Arrived, Grip::Held(_)) => self.finish(None, clock),
            (Step::Arrived, Grip::None) => self.handle_suspicion(),
            (Step::Pending { .. }, Grip::None) if !its.received => self.step = Step::Idle,
            (Step::Pending { listed_as }, Grip::Held(_) | Grip::None) => {
                self.mlid = self.mlid.or(listed_as);
                self.step = Step::Membership;
                if listed_as.is_some() && listed_as == self.mlid {
                    self.finish(None, clock);
                }
            }
            _ => return false,
        }
        true
    }

    fn moved(&self, sa: Mlid) -> Option<Cause> {
        self.mlid.filter(|kernel| *kernel != sa).map(|kernel| Cause::Moved { kernel, sa })
    }

    pub(super) fn handle_reply(
        &mut self,
        request: Request,
        reply: &Reply,
        its: Situation,
        clock: &mut Clock,
    ) {
        if self.request() != Some(request) {
            return;
        }
        let unjoinable = |record| its.via.and_then(|via| via.unjoinable(record));
        let fault = match (self.step, reply) {
            (Step::Watch, Reply::Group(record)) => {
                return self.step = Step::Pending { listed_as: Some(record.mlid) };
            }
            (Step::Membership, Reply::Group(record)) => {
                self.mlid.get_or_insert(record.mlid);
                self.moved(record.mlid)
            }
            (Step::Membership, Reply::Refused(SaStatus::NO_RECORDS)) => {
                return self.step =
                    if self.mlid.is_some() { Step::Existence } else { Step::Absence };
            }
            (Step::Existence, reply) => {
                let obstacle = match reply {
                    Reply::Group(record) => self.moved(record.mlid).or_else(|| unjoinable(record)),
                    _ => (self.mgid.is_broadcast() && !its.may_create_broadcast)
                        .then_some(Cause::NoBroadcastGroup(self.mgid.pkey())),
                };
                match self.repair(its).filter(|_| obstacle.is_none()) {
                    Some(join) => return self.step = Step::Repair(join),
                    None => obstacle,
                }
            }
            (Step::Repair(_), Reply::Group(record)) => self.moved(record.mlid).or_else(|| {
                self.outbox.push(Cause::Repaired);
                None
            }),
            (Step::Repair(_), Reply::Refused(status)) => Some(Cause::RepairRefused(*status)),
            (Step::Diagnosis, Reply::Group(record)) => {
                Some(unjoinable(record).unwrap_or(Cause::JoinRefused))
            }
            (Step::Absence, Reply::Group(record)) => unjoinable(record).or(Some(Cause::NoMember)),
            (Step::Absence, _) => Some(Cause::NoMember),
            (Step::Diagnosis, _) => Some(Cause::CreationRefused),
            _ => self.fault.clone(),
        };
        self.finish(fault, clock);
    }

    /// The join that sets the record again, if the kernel is sure to have its bit.
    fn repair(&self, its: Situation) -> Option<Request> {
        let (mgid, via) = (self.mgid, its.via?);
        let state = match its.grip {
            Grip::Held(state) => state,
            Grip::None if its.received && !via.can_hold => JoinState::Full,
            _ => return None,
        };
        Some(Request::Join {
            mgid,
            pkey: mgid.pkey(),
            state,
            attributes: via.values,
            mlid: self.mlid,
        })
    }

    fn finish(&mut self, fault: Option<Cause>, clock: &mut Clock) {
        self.step = if fault.is_some() {
            Step::Retrying { at: clock.within(self.retry.next(FIRST_RETRY, LONGEST_RETRY)) }
        } else {
            self.retry.reset();
            Step::Idle
        };
        if std::mem::replace(&mut self.fault, fault.clone()) != fault {
            self.outbox.push(fault.unwrap_or(Cause::Recovered));
        }
    }

    pub(super) fn poll_output(&mut self) -> Option<Cause> {
        self.outbox.pop()
    }

    pub(super) fn poll_timeout(&self) -> Option<Instant> {
        match self.step {
            Step::Retrying { at } | Step::Arriving { until: at } => Some(at),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests;
