//! Taking a census of the receivers after they have changed, and telling the log who they are.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::{Duration, Instant};

use ibmcast_core::{Cause, GroupName, IfIndex, Link, Notice, Subject, Uid, is_kernels_own};
use ibmcast_proto::Mgid;
use tokio::sync::mpsc;

use super::Daemon;
use crate::census::{self, Census};
use crate::control::Call;
use crate::output::job_of;
use crate::report::{Reporter, yield_to_packets};

/// A job joins its groups in a rush, and one census serves for all of them.
const SETTLING: Duration = Duration::from_secs(1);
/// Between two censuses lies this many times what the first took.
const REST: u32 = 20;

/// An interface, a user and a job.
type Place = (IfIndex, Option<Uid>, Option<String>);

#[derive(Debug, Clone, Copy)]
enum Phase {
    Current,
    Due(Instant),
    Taking { since: Instant, outdated: bool },
}

#[derive(Debug)]
pub(super) struct Receivers {
    calls: mpsc::Sender<Call>,
    phase: Phase,
    rested_at: Instant,
    /// Of the groups that programs receive and their interfaces' names. None if there are none.
    fingerprint: Option<u64>,
    census: Census,
    /// How many groups the log has each job down for, and whom it has warned of.
    logged: HashMap<Place, usize>,
    warned: BTreeSet<Place>,
    told_of_obstacle: bool,
}

impl Receivers {
    pub(super) fn new(calls: mpsc::Sender<Call>) -> Self {
        let (fingerprint, census, logged, warned, told_of_obstacle) = Default::default();
        Self {
            calls,
            phase: Phase::Current,
            rested_at: Instant::now(),
            fingerprint,
            census,
            logged,
            warned,
            told_of_obstacle,
        }
    }

    /// Takes in the drivers' lists, which have mostly not changed.
    pub(super) fn note(
        &mut self,
        lists: &BTreeMap<IfIndex, BTreeSet<Mgid>>,
        links: &BTreeMap<IfIndex, Link>,
    ) {
        let mut hasher = None;
        for (link, list) in links.values().filter_map(|link| Some((link, lists.get(&link.index)?)))
        {
            for mgid in list.iter().filter(|mgid| !is_kernels_own(**mgid)) {
                (&link.name, mgid).hash(hasher.get_or_insert_with(DefaultHasher::new));
            }
        }
        let fingerprint = hasher.map(|hasher| hasher.finish());
        if std::mem::replace(&mut self.fingerprint, fingerprint) != fingerprint {
            self.outdate();
        }
    }

    fn outdate(&mut self) {
        self.phase = match self.phase {
            Phase::Current => Phase::Due(self.rested_at.max(Instant::now() + SETTLING)),
            Phase::Taking { since, .. } => Phase::Taking { since, outdated: true },
            due @ Phase::Due(_) => due,
        };
    }

    /// The last census. A process that has ended may have left its groups to another.
    pub(super) fn census(&mut self) -> Census {
        if self.census.forget_ended() {
            self.outdate();
        }
        self.census.clone()
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        if let Phase::Due(at) = self.phase { Some(at) } else { None }
    }

    /// Logs each job when it starts to receive, and whenever its groups have doubled.
    fn log_jobs(&mut self, links: &BTreeMap<IfIndex, Link>, reporter: &Reporter) {
        let before = std::mem::take(&mut self.logged);
        for link in links.values() {
            for share in self.census.shares(&link.name) {
                let place = (link.index, share.job.uid, job_of(share.job).map(str::to_owned));
                let logged = before.get(&place).copied().filter(|logged| share.groups < 2 * logged);
                if logged.is_none() {
                    let cause = Cause::Received(share.groups, GroupName::Address(share.first));
                    reporter
                        .notice_of_receiver(notice(link, cause), Some((share.job.clone(), None)));
                }
                self.logged.insert(place, logged.unwrap_or(share.groups));
            }
        }
    }
}

fn notice(link: &Link, cause: Cause) -> Notice {
    Notice { place: link.name.clone(), subject: Subject::Place, cause }
}

impl Daemon<'_> {
    pub(super) fn start_due_census(&mut self) {
        let since = Instant::now();
        if self.receivers.deadline().is_none_or(|due| due > since) {
            return;
        }
        self.receivers.phase = Phase::Taking { since, outdated: false };
        if self.receivers.fingerprint.is_none() {
            return self.on_census(Census::default());
        }
        let (links, calls) =
            (Vec::from_iter(self.links.values().cloned()), self.receivers.calls.clone());
        let started = std::thread::Builder::new().name("census".into()).spawn(move || {
            yield_to_packets();
            let _ = calls.blocking_send(Call::Counted(census::take(&links)));
        });
        if let Err(error) = started {
            self.reporter.warn(format!("cannot look for the receivers' owners: {error}"));
            self.on_census(Census::default());
        }
    }

    pub(super) fn on_census(&mut self, census: Census) {
        let receivers = &mut self.receivers;
        if let Some(obstacle) = census.obstacle()
            && !std::mem::replace(&mut receivers.told_of_obstacle, true)
        {
            let needs = "that takes pidfd_getfd (Linux 5.6) and CAP_SYS_PTRACE";
            self.reporter.info(format!("cannot name receivers: {obstacle}; {needs}"));
        }
        receivers.census = census;
        if let Phase::Taking { since, outdated } =
            std::mem::replace(&mut receivers.phase, Phase::Current)
        {
            receivers.rested_at = Instant::now() + since.elapsed() * REST;
            if outdated {
                receivers.outdate();
            }
        }
        receivers.log_jobs(&self.links, self.reporter);
        let warned = std::mem::take(&mut receivers.warned);
        for link in self.links.values() {
            if let Some(warning) = self.agent.receivers_warning(link.index) {
                let most = receivers.census.shares(&link.name).pop();
                let job = most.as_ref().map(|share| share.job);
                let place = (
                    link.index,
                    job.and_then(|job| job.uid),
                    job.and_then(job_of).map(str::to_owned),
                );
                if !warned.contains(&place) {
                    let whose = most.map(|share| (share.job.clone(), Some(share.groups)));
                    self.reporter.notice_of_receiver(notice(link, warning), whose);
                }
                receivers.warned.insert(place);
            }
        }
    }
}
