//! Going through the processes' sockets for those that have joined IP's groups.

use std::collections::{HashMap, HashSet};
use std::io::{self, ErrorKind};
use std::net::IpAddr;
use std::sync::Arc;

use ibmcast_core::status::Sender;
use ibmcast_core::{Link, Uid, is_kernels_own};
use ibmcast_net::{BorrowedSocket, GroupLists};
use ibmcast_proto::Mgid;
use procfs::process::{FDTarget, Process};
use rustix::thread::{CapabilitySet, capabilities};

use super::{Census, Received};
use crate::output::job_of;
use crate::report::cgroup_of;

/// Questions to one user's sockets. With that spent, enough of the user's groups have a name.
const QUESTIONS_PER_USER: usize = 1 << 20;

struct Candidate<'a> {
    link: &'a Link,
    address: IpAddr,
    mgid: Mgid,
    jobs: Vec<usize>,
}

struct Search<'a> {
    candidates: Vec<Candidate<'a>>,
    /// Programs join groups in order, so the next find is most likely just after the last.
    cursor: usize,
    asked: HashMap<Uid, usize>,
    jobs: Vec<Sender>,
    refusal: Option<io::Error>,
}

/// Finds the receivers on these interfaces. It reads all of /proc, so it is not for the event loop.
pub(crate) fn take(links: &[Link]) -> Census {
    let candidates = GroupLists::read().ip.into_iter().filter_map(|(index, address)| {
        let link = links.iter().find(|link| link.index == index)?;
        let mgid = Mgid::for_address(address, link.broadcast);
        (!is_kernels_own(mgid)).then_some(Candidate { link, address, mgid, jobs: Vec::new() })
    });
    let mut search = Search {
        candidates: candidates.collect(),
        cursor: 0,
        asked: HashMap::new(),
        jobs: Vec::new(),
        refusal: None,
    };
    if !search.candidates.is_empty() {
        search.visit_processes();
    }
    let mut groups: HashMap<String, HashMap<_, _>> = HashMap::new();
    for Candidate { link, address, mgid, jobs } in search.candidates {
        let of_link = groups.entry(link.name.clone()).or_default();
        let received = of_link.entry(mgid).or_insert(Received { address, jobs: Vec::new() });
        received.jobs.extend(jobs);
        received.jobs.sort_unstable();
        received.jobs.dedup();
    }
    let obstacle = search.refusal.filter(|_| search.jobs.is_empty()).map(|error| error.to_string());
    Census { obstacle, jobs: search.jobs.into_iter().map(Some).collect(), groups: Arc::new(groups) }
}

/// The cgroups that class a process's packets.
fn traffic_classes(process: &Process) -> Option<Vec<String>> {
    let cgroups = process.cgroups().ok()?.into_iter();
    let classing = cgroups.filter(|it| it.controllers.iter().any(|name| name.starts_with("net_")));
    Some(classing.map(|cgroup| cgroup.pathname).collect())
}

impl Search<'_> {
    fn visit_processes(&mut self) {
        // Without it, other users' processes only seem to have no descriptors.
        if capabilities(None).is_ok_and(|sets| !sets.effective.contains(CapabilitySet::SYS_PTRACE))
        {
            self.refusal = Some(ErrorKind::PermissionDenied.into());
        }
        let ours = Process::myself().ok().as_ref().and_then(traffic_classes);
        let processes = procfs::process::all_processes().into_iter().flatten().flatten();
        let mut seen = HashSet::new();
        // Process 1 also has the sockets that it has opened for services.
        for process in processes.filter(|process| process.pid != 1).chain(Process::new(1)) {
            let descriptors = process.fd().into_iter().flatten().flatten();
            let mut is_new_socket =
                |target| matches!(target, FDTarget::Socket(inode) if seen.insert(inode));
            let sockets: Vec<_> =
                descriptors.filter_map(|it| is_new_socket(it.target).then_some(it.fd)).collect();
            // Borrowing a socket would put its packets in our classes.
            if !sockets.is_empty() && traffic_classes(&process) == ours {
                self.visit(&process, &sockets);
            }
        }
    }

    fn visit(&mut self, process: &Process, sockets: &[i32]) {
        let mut known = None;
        for descriptor in sockets {
            let socket = BorrowedSocket::of(process.pid, *descriptor).unwrap_or_else(|error| {
                // Any other error is that of a socket or a process that has ended meanwhile.
                if matches!(error.kind(), ErrorKind::Unsupported | ErrorKind::PermissionDenied) {
                    self.refusal = Some(error);
                }
                None
            });
            let Some((uid, joined)) = socket.and_then(|socket| self.ask(socket)) else {
                continue;
            };
            let job = match known {
                Some((same, job)) if same == uid => job,
                _ => known.insert((uid, self.job_of(process, uid))).1,
            };
            joined.into_iter().for_each(|candidate| self.candidates[candidate].jobs.push(job));
        }
    }

    /// The socket's owner and the candidates that it has joined, if any.
    fn ask(&mut self, mut socket: BorrowedSocket) -> Option<(Uid, Vec<usize>)> {
        let (uid, mut joined) = (socket.owner().ok()?, Vec::new());
        let asked = self.asked.entry(uid).or_default();
        for position in (self.cursor..self.candidates.len()).chain(0..self.cursor) {
            if !socket.may_have_more() || *asked >= QUESTIONS_PER_USER {
                break;
            }
            *asked += 1;
            let Candidate { link, address, .. } = self.candidates[position];
            if socket.has_joined(link.index, address) {
                joined.push(position);
            }
        }
        self.cursor = joined.last()? + 1;
        Some((uid, joined))
    }

    /// The position of the process's job, for which it stands if it is the first.
    fn job_of(&mut self, process: &Process, uid: Uid) -> usize {
        let found = Sender { cgroup: cgroup_of(process), ..uid.into() };
        let same =
            self.jobs.iter().position(|it| it.uid == found.uid && job_of(it) == job_of(&found));
        same.unwrap_or_else(|| {
            let user = nix::unistd::User::from_uid(uid.0.into()).ok().flatten();
            self.jobs.push(Sender {
                user: user.map(|user| user.name),
                pid: Some(process.pid.cast_unsigned()),
                process: process.stat().ok().map(|stat| stat.comm),
                ..found
            });
            self.jobs.len() - 1
        })
    }
}
