//! Jobs that wait to go to the SA, served in turn so that nobody's backlog delays anyone else.

use std::collections::{BTreeMap, HashSet, VecDeque};

use crate::Uid;
use crate::terms::Job;

/// On whose behalf a job is done.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Lane {
    /// Questions about the port and its partitions. They find out when a silent SA is back.
    Link,
    /// Pins, and questions about the subnet.
    Agent,
    /// Audits and idle holds.
    Housekeeping,
    User(Uid),
    /// `doctor`'s questions.
    Inquiry,
}

impl Lane {
    /// The kernel would send a sender's join and leave anyway, and a check's hold costs the SA nothing.
    pub(super) fn rations(self, job: Job) -> bool {
        !matches!(
            (self, job),
            (Self::User(_), Job::Release(_)) | (Self::User(_) | Self::Housekeeping, Job::Hold(_))
        )
    }
}

/// A lane, and whether these are its jobs that the rate limit applies to.
pub(super) type Turn = (Lane, bool);

#[derive(Debug, Default)]
struct Jobs {
    waiting: VecDeque<Job>,
    newest_next: bool,
}

#[derive(Debug, Default)]
pub(super) struct FairQueue {
    lanes: BTreeMap<Turn, Jobs>,
    turns: VecDeque<Turn>,
}

impl FairQueue {
    pub(super) fn push(&mut self, lane: Lane, job: Job) {
        let lane = (lane, lane.rations(job));
        let jobs = &mut self.lanes.entry(lane).or_default().waiting;
        if jobs.is_empty() {
            self.turns.push_back(lane);
        }
        jobs.push_back(job);
    }

    /// The next job of the first lane in turn that `may_go`. While the rate limit is `tight`, every
    /// other question of a user's is the newest, so that a spray does not hold up what follows it.
    pub(super) fn pop(&mut self, tight: bool, may_go: impl Fn(Turn) -> bool) -> Option<Job> {
        let turn = self.turns.iter().position(|lane| may_go(*lane))?;
        let lane = self.turns.remove(turn)?;
        let jobs = self.lanes.get_mut(&lane)?;
        let job =
            if jobs.newest_next { jobs.waiting.pop_back() } else { jobs.waiting.pop_front() }?;
        jobs.newest_next = tight && matches!(lane, (Lane::User(_), true)) && !jobs.newest_next;
        if jobs.waiting.is_empty() {
            self.lanes.remove(&lane);
        } else {
            self.turns.push_back(lane);
        }
        Some(job)
    }

    pub(super) fn len(&self) -> usize {
        self.lanes.values().map(|jobs| jobs.waiting.len()).sum()
    }

    /// Keeps one entry in each lane of each job that is `wanted`.
    pub(super) fn retain(&mut self, wanted: impl Fn(&Job) -> bool) {
        self.lanes.retain(|_, jobs| {
            let mut seen = HashSet::new();
            jobs.waiting.retain(|job| wanted(job) && seen.insert(*job));
            !jobs.waiting.is_empty()
        });
        self.turns.retain(|lane| self.lanes.contains_key(lane));
    }

    pub(super) fn has_any(&self, may_go: impl Fn(Turn) -> bool) -> bool {
        self.turns.iter().any(|lane| may_go(*lane))
    }
}
