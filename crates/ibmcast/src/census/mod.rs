//! Who receives each group.

mod search;

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;
use std::sync::Arc;

use ibmcast_core::status::{GroupStatus, Role, Sender};
use ibmcast_proto::Mgid;
use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};

pub(crate) use search::take;

#[derive(Debug)]
struct Received {
    /// An MGID keeps too little of an IPv6 address to tell it.
    address: IpAddr,
    /// Positions in [`Census::jobs`].
    jobs: Vec<usize>,
}

/// The receivers of this network namespace at one moment.
#[derive(Debug, Clone, Default)]
pub(crate) struct Census {
    /// One process of each user and job, unless it has ended since.
    jobs: Vec<Option<Sender>>,
    /// By the interface's name.
    groups: Arc<HashMap<String, HashMap<Mgid, Received>>>,
    /// Why no socket could be borrowed, if none could.
    obstacle: Option<String>,
}

/// What one job receives on one interface.
#[derive(Debug)]
pub(crate) struct Share<'a> {
    pub(crate) job: &'a Sender,
    pub(crate) groups: usize,
    pub(crate) first: IpAddr,
}

impl Census {
    pub(crate) fn obstacle(&self) -> Option<&str> {
        self.obstacle.as_deref()
    }

    /// Leaves out the processes that have ended. True if there were any.
    pub(crate) fn forget_ended(&mut self) -> bool {
        let has_ended = |job: &mut Sender| {
            let pid = job.pid.and_then(|pid| Pid::from_raw(pid.cast_signed()));
            pid.is_some_and(|pid| test_kill_process(pid) == Err(Errno::SRCH))
        };
        self.jobs.iter_mut().filter_map(|job| job.take_if(has_ended)).count() > 0
    }

    /// Adds the receivers to a group's status.
    pub(crate) fn name(&self, interface: &str, group: &mut GroupStatus) {
        if group.roles.contains(&Role::Receiver)
            && let Some(received) = self.groups.get(interface).and_then(|all| all.get(&group.mgid))
        {
            group.address.get_or_insert(received.address);
            group.receivers =
                received.jobs.iter().filter_map(|job| self.jobs[*job].clone()).collect();
        }
    }

    /// Each job's share of an interface's groups, the largest last.
    pub(crate) fn shares(&self, interface: &str) -> Vec<Share<'_>> {
        let mut shares = BTreeMap::new();
        for Received { address, jobs } in
            self.groups.get(interface).into_iter().flat_map(HashMap::values)
        {
            for job in jobs {
                let (groups, first) = shares.entry(*job).or_insert((0, *address));
                (*groups, *first) = (*groups + 1, *address.min(first));
            }
        }
        let share = |(job, (groups, first)): (usize, _)| {
            Some(Share { job: self.jobs[job].as_ref()?, groups, first })
        };
        let mut shares: Vec<_> = shares.into_iter().filter_map(share).collect();
        shares.sort_by_key(|share| share.groups);
        shares
    }
}
