//! One adapter port, and what it has learnt about its subnet.

mod allowance;
mod crowding;
mod queue;
mod scheduler;

use std::time::Duration;

use ibmcast_proto::{Gid, Mlid, Reply, Request, SaStatus};

use crowding::Crowding;
pub(crate) use queue::Lane;
pub(crate) use scheduler::Job;
use scheduler::Scheduler;

use crate::shared::Shared;
use crate::status::{Latencies, RequestResults};
use crate::timers::{PortTimer, Timer};
use crate::{Cause, HoldError, Notice, PortState, Subject};

#[derive(Debug)]
pub(crate) struct Port {
    pub(crate) gid: Gid,
    pub(crate) state: PortState,
    pub(crate) scheduler: Scheduler,
    /// Whether the SM has SendOnlyFullMember. Not knowing is not a no.
    pub(crate) sendonly_supported: Option<bool>,
    /// The size of the nearest switch's multicast table.
    pub(crate) table_size: Option<u16>,
    /// Times that the SA has forgotten this port's memberships.
    pub(crate) resets: u64,
    pub(crate) results: RequestResults,
    pub(crate) join_latency: Latencies,
    surveyed: bool,
    pub(crate) crowding: Crowding,
}

impl Port {
    pub(crate) fn new(gid: Gid, state: PortState, shared: &Shared) -> Self {
        Self {
            gid,
            state,
            scheduler: Scheduler::new(gid, shared),
            sendonly_supported: None,
            table_size: None,
            resets: 0,
            results: RequestResults::default(),
            join_latency: Latencies::default(),
            surveyed: false,
            crowding: Crowding::default(),
        }
    }

    pub(crate) fn reset(&mut self, shared: &mut Shared) {
        self.scheduler.clear(shared);
        shared.timers.stop(Timer::Port(self.gid, PortTimer::Audit));
        self.resets += 1;
        self.surveyed = false;
        self.crowding.forget_sm();
        if !self.state.active {
            // The cable may come back in another switch.
            self.table_size = None;
        }
    }

    pub(crate) fn ask(&mut self, lane: Lane, request: Request) {
        self.scheduler.submit(lane, Job::Ask(request));
    }

    /// Asks for what is not yet known about the subnet, once for each SM that answers.
    pub(crate) fn survey(&mut self) {
        if std::mem::replace(&mut self.surveyed, true) {
            return;
        }
        self.ask(Lane::Agent, Request::Capabilities);
        if self.table_size.is_none() {
            self.ask(Lane::Agent, Request::LinkFrom(self.state.lid));
        }
    }

    /// Whether the SM's abilities are being asked for, so that a join could be of the wrong kind.
    pub(crate) fn is_surveying(&self) -> bool {
        self.scheduler.has(Job::Ask(Request::Capabilities))
    }

    /// Takes in the answer to a survey question; `None` if the SA ignored it.
    pub(crate) fn learn(&mut self, request: Request, reply: Option<&Reply>, shared: &mut Shared) {
        match (request, reply) {
            (_, Some(&Reply::Capabilities { send_only_full_member })) => {
                self.note_abilities(send_only_full_member, shared);
            }
            (_, Some(&Reply::Link { to })) => self.ask(Lane::Agent, Request::Switch(to)),
            (_, Some(&Reply::Switch { multicast_capacity })) if multicast_capacity > 0 => {
                self.table_size = Some(multicast_capacity);
            }
            (Request::LinkFrom(_) | Request::Switch(_), _) => {
                shared.report(self.notice(Cause::TableSizeUnknown));
            }
            _ => {}
        }
    }

    pub(crate) fn note_abilities(&mut self, sendonly_supported: bool, shared: &mut Shared) {
        let before = self.sendonly_supported.replace(sendonly_supported);
        if !sendonly_supported && before != Some(false) {
            shared.report(self.notice(Cause::NoSendonlyJoins));
        }
    }

    pub(crate) fn count_reply(&mut self, reply: &Reply) {
        *match reply {
            Reply::Refused(SaStatus::NO_RECORDS) => &mut self.results.not_found,
            Reply::Refused(_) => &mut self.results.refused,
            _ => &mut self.results.succeeded,
        } += 1;
    }

    /// Notes the outcome of a hold, before its job is finished.
    pub(crate) fn count_hold(
        &mut self,
        job: Job,
        outcome: Result<Mlid, HoldError>,
        shared: &mut Shared,
    ) {
        match outcome {
            Ok(_) => {
                self.results.succeeded += 1;
                if let Some(started) = self.scheduler.started_at(job) {
                    self.join_latency.record(shared.now - started);
                }
            }
            Err(HoldError::Refused) => self.results.refused += 1,
            Err(_) => return self.results.unanswered += 1,
        }
        self.scheduler.note_progress(shared);
    }

    /// Notes that the SA answered something. True if that ends a silence.
    pub(crate) fn heard_from_sa(&mut self, shared: &mut Shared) -> bool {
        let back = self.scheduler.heard_from_sa(shared);
        if back {
            shared.report(self.notice(Cause::SaBack));
            // Questions that went unanswered meanwhile say nothing about this SA.
            self.surveyed = false;
        }
        back
    }

    /// The silence timer ran out. True if that begins a silence.
    pub(crate) fn heard_nothing(&mut self, shared: &mut Shared) -> bool {
        let silent = self.scheduler.heard_nothing();
        if silent {
            shared.report(self.notice(Cause::SaSilent));
        }
        silent
    }

    /// Queues an overdue job again. False if it is given up instead.
    pub(crate) fn retry(&mut self, job: Job, shared: &mut Shared) -> bool {
        self.results.unanswered += u64::from(matches!(job, Job::Ask(_)));
        self.scheduler.retry(job, shared)
    }

    /// Has the port audited between `earliest` and `latest` from now, if not sooner.
    pub(crate) fn audit_between(&self, earliest: Duration, latest: Duration, shared: &mut Shared) {
        let at = shared.between(earliest, latest);
        shared.timers.hasten(Timer::Port(self.gid, PortTimer::Audit), at);
    }

    pub(crate) fn notice(&self, cause: Cause) -> Notice {
        Notice { place: self.state.name.clone(), subject: Subject::Place, cause }
    }
}
