//! A status summed up by user and job.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use ibmcast_core::Uid;
use ibmcast_core::status::{GroupState, GroupStatus, Sender, Status};
use serde::Serialize;

use crate::output::job_of;

/// One user's groups in one job or unit.
#[derive(Debug, Default, Serialize)]
pub(super) struct Job<'a> {
    /// None for the kernel.
    pub(super) uid: Option<Uid>,
    pub(super) user: Option<&'a str>,
    pub(super) job: Option<&'a str>,
    pub(super) sends_to: usize,
    pub(super) receives: usize,
    /// Of those groups.
    pub(super) closed: usize,
    pub(super) failed: usize,
    /// Packets.
    pub(super) dropped: u64,
}

pub(super) fn users_of(group: &GroupStatus) -> impl Iterator<Item = &Sender> {
    group.sender.iter().chain(&group.receivers)
}

pub(super) fn dropped(group: &GroupStatus) -> u64 {
    group.packets.refused + group.packets.overflowed + group.packets.failed
}

fn key_of(owner: &Sender) -> (Option<Uid>, Option<&str>) {
    (owner.uid, job_of(owner))
}

/// Those with the most groups first.
pub(super) fn sum_up(status: &Status) -> Vec<Job<'_>> {
    let mut jobs = BTreeMap::new();
    for group in status.interfaces.iter().flat_map(|interface| &interface.groups) {
        let sender = group.sender.as_ref().map(key_of);
        for (position, owner) in users_of(group).enumerate() {
            let key @ (uid, job) = key_of(owner);
            let sum: &mut Job<'_> = jobs.entry(key).or_insert(Job { uid, job, ..Job::default() });
            sum.user = sum.user.or(owner.user.as_deref());
            let sends = position == 0 && sender.is_some();
            if sends {
                sum.sends_to += 1;
                sum.closed += usize::from(group.state == GroupState::Closed);
                sum.dropped += dropped(group);
            } else {
                sum.receives += 1;
            }
            sum.failed +=
                usize::from(group.state == GroupState::Failed && (sends || sender != Some(key)));
        }
    }
    let mut jobs: Vec<_> = jobs.into_values().collect();
    jobs.sort_by_key(|job| Reverse(job.sends_to + job.receives));
    jobs
}
