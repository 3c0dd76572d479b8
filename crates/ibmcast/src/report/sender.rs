//! Who sent: from a socket's owner, cgroup and port to a user, a unit or job, and a process.

use std::collections::VecDeque;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use ibmcast_core::status::Sender;
use ibmcast_core::{Packet, Uid};
use procfs::process::{FDTarget, Process};
use walkdir::WalkDir;
use walkdir::os::unix::MetadataExt;

const UDP: u8 = 17;

/// How long an answer serves for further flows of the same socket.
const FRESH: Duration = Duration::from_secs(2);
/// Searches through /proc for one user within `FRESH`, and for all users.
const SEARCHES_PER_USER: usize = 8;
const SEARCHES: usize = 32;
/// Once a search runs, it has the processor for a whole tick. A flow's first packet goes before that.
const PACKET_FIRST: Duration = Duration::from_millis(3);

/// What the gate can tell of a sending socket.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Clues {
    uid: Uid,
    cgroup: u64,
    udp_port: Option<u16>,
}

/// The sender of a flow, known once the reporter has looked.
#[derive(Debug)]
pub(crate) struct Attribution {
    clues: Clues,
    since: Instant,
    sender: OnceLock<Sender>,
}

impl Attribution {
    pub(crate) fn new(first: &Packet, cgroup: u64) -> Self {
        let clues = Clues { uid: first.sender, cgroup, udp_port: udp_source_port(&first.bytes) };
        Self { clues, since: Instant::now(), sender: OnceLock::new() }
    }

    pub(crate) fn is_same_job(&self, other: &Self) -> bool {
        (self.clues.uid, self.clues.cgroup) == (other.clues.uid, other.clues.cgroup)
    }

    pub(crate) fn known(&self) -> Option<Sender> {
        self.sender.get().cloned()
    }
}

fn udp_source_port(ip: &[u8]) -> Option<u16> {
    const FRAGMENT: u8 = 44;
    let (protocol, offset) = match (ip.first()? >> 4, *ip.get(6)?) {
        (6, FRAGMENT) => (*ip.get(40)?, 48),
        (6, next) => (next, 40),
        _ => (*ip.get(9)?, usize::from(ip.first()? & 0xf) * 4),
    };
    let port = ip.get(offset..)?.first_chunk()?;
    (protocol == UDP).then_some(u16::from_be_bytes(*port))
}

#[derive(Debug, Default)]
pub(super) struct Finder {
    recent: VecDeque<(Instant, Clues, Sender)>,
}

impl Finder {
    pub(super) fn identify(&mut self, attribution: &Attribution) {
        let clues = attribution.clues;
        self.recent.retain(|(at, ..)| at.elapsed() < FRESH);
        let mut by_user = self.recent.iter().filter(|(_, other, _)| other.uid == clues.uid);
        let sender =
            if let Some((.., sender)) = by_user.clone().find(|(_, other, _)| *other == clues) {
                sender.clone()
            } else if by_user.clone().count() < SEARCHES_PER_USER && self.recent.len() < SEARCHES {
                std::thread::sleep(PACKET_FIRST.saturating_sub(attribution.since.elapsed()));
                let sender = search(clues);
                self.recent.push_back((Instant::now(), clues, sender.clone()));
                sender
            } else if let Some((.., sender)) =
                by_user.find(|(_, other, _)| other.cgroup == clues.cgroup)
            {
                Sender { pid: None, process: None, ..sender.clone() }
            } else {
                clues.uid.into()
            };
        let _ = attribution.sender.set(sender);
    }
}

fn search(clues: Clues) -> Sender {
    let process = owner_of_socket(clues);
    let user = nix::unistd::User::from_uid(clues.uid.0.into()).ok().flatten();
    Sender {
        uid: Some(clues.uid),
        user: user.map(|user| user.name),
        cgroup: process.as_ref().and_then(cgroup_of).or_else(|| cgroup_by_id(clues.cgroup)),
        pid: process.as_ref().map(|process| process.pid.cast_unsigned()),
        process: process.and_then(|process| process.stat().ok()).map(|stat| stat.comm),
        idle_seconds: None,
    }
}

fn owner_of_socket(clues: Clues) -> Option<Process> {
    let port = clues.udp_port?;
    let sockets = [procfs::net::udp(), procfs::net::udp6()].into_iter().flatten().flatten();
    let sockets =
        sockets.filter(|socket| socket.local_address.port() == port && socket.uid == clues.uid.0);
    // Where sockets share a port, naming one of their owners would be a guess.
    let inodes: Vec<u64> = sockets.map(|socket| socket.inode).collect();
    let mut owners = procfs::process::all_processes()
        .ok()
        .filter(|_| !inodes.is_empty())?
        .flatten()
        .filter(|process| {
            let mut descriptors = process.fd().into_iter().flatten().flatten();
            descriptors
                .any(|fd| matches!(fd.target, FDTarget::Socket(inode) if inodes.contains(&inode)))
        });
    let first = owners.next()?;
    (inodes.len() == 1 || owners.next().is_none()).then_some(first)
}

/// With cgroup v1 a process is in several; the deepest one is the job's.
pub(crate) fn cgroup_of(process: &Process) -> Option<String> {
    let paths = process.cgroups().ok()?.into_iter().map(|cgroup| cgroup.pathname);
    paths.max_by_key(String::len).filter(|path| path != "/")
}

/// A cgroup's id is its directory's inode number, in the low half on old kernels.
fn cgroup_by_id(id: u64) -> Option<String> {
    let mounts = Process::myself().ok()?.mountinfo().ok()?;
    let root = mounts.into_iter().find(|mount| mount.fs_type == "cgroup2")?.mount_point;
    let directories = WalkDir::new(&root).min_depth(1).same_file_system(true).into_iter();
    let mut directories = directories.filter_entry(|entry| entry.file_type().is_dir()).flatten();
    let found = directories
        .find(|entry| entry.metadata().is_ok_and(|about| about.ino() as u32 == id as u32))?;
    Some(format!("/{}", found.path().strip_prefix(&root).ok()?.display()))
}
