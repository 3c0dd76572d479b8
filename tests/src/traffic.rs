//! The work of `lab-send`, the process behind every [`crate::Sender`].

use std::fs::{self, File};
use std::io::{self, Read};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use nix::net::if_::if_nametoindex;
use nix::sched::{CloneFlags, setns};
use nix::sys::socket::{setsockopt, sockopt};
use nix::unistd::{Gid, Uid, setgid, setuid};
use rustix::net::sockopt::set_ip_multicast_if_with_ifindex;
use serde::{Deserialize, Serialize};
use socket2::{Domain, Socket, Type};
use zerocopy::IntoBytes;

use crate::datagram::{PORT, Stamp};
use crate::now;
use crate::priority::{Priority, take_real_time_priority};
use crate::receiver::join_groups;
use crate::record::address_after;

/// What to send, from where and as whom.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Traffic {
    pub(crate) namespace: String,
    pub(crate) interface: String,
    pub(crate) first_group: IpAddr,
    /// Datagrams go round this many consecutive groups.
    pub(crate) groups: u32,
    pub(crate) count: u64,
    pub(crate) gap: Duration,
    pub(crate) size: usize,
    pub(crate) uid: Option<u32>,
    pub(crate) cgroup: Option<String>,
    pub(crate) blocking: bool,
    pub(crate) own_processor: bool,
    /// It sends nothing, and joins its groups instead.
    pub(crate) receives: bool,
}

/// What a sender did.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Sent {
    /// Calls of `sendto` that succeeded.
    pub sent: u64,
    /// Calls of `sendto` that failed. `IP_RECVERR` is on, so a drop by a queue counts.
    pub failed: u64,
    /// When it began. See [`crate::now`].
    pub started: Duration,
    /// From the first call to the end of the last.
    pub elapsed: Duration,
}

impl Traffic {
    /// Turns this process into the sender. Sends until the count is reached or standard input
    /// closes, and calls `on_start` just before the first datagram.
    pub fn run(&self, on_start: impl FnOnce()) -> io::Result<Sent> {
        self.take_identity()?;
        if self.receives {
            let _members = join_groups(&self.interface, self.first_group, self.groups)?;
            on_start();
            return io::stdin().read(&mut [0]).map(|_| Sent::default());
        }
        let socket = self.open_socket()?;
        let (alive, stopped) = mpsc::channel::<()>();
        thread::spawn(move || {
            let _ = io::stdin().read(&mut [0]);
            drop(alive);
        });
        let mut payload = vec![0; self.size.max(size_of::<Stamp>())];
        on_start();

        let started = now();
        let mut report = Sent { started, ..Sent::default() };
        let mut due = started;
        for sequence in 0..self.count {
            let pause = if self.gap.is_zero() { Duration::ZERO } else { due.saturating_sub(now()) };
            if stopped.recv_timeout(pause) == Err(RecvTimeoutError::Disconnected) {
                break;
            }
            due += self.gap;
            let stamp = Stamp {
                started_ns: started.as_nanos() as u64,
                sent_ns: now().as_nanos() as u64,
                sequence,
            };
            stamp.write_to_prefix(&mut payload).expect("the payload has room");
            match socket.send_to(&payload, &self.destination(sequence).into()) {
                Ok(_) => report.sent += 1,
                Err(_) => report.failed += 1,
            }
        }
        report.elapsed = now() - started;
        Ok(report)
    }

    fn take_identity(&self) -> io::Result<()> {
        if let Some(cgroup) = &self.cgroup {
            let directory = format!("/sys/fs/cgroup/{cgroup}");
            fs::create_dir_all(&directory)?;
            fs::write(format!("{directory}/cgroup.procs"), "0")?;
        }
        if self.own_processor {
            take_real_time_priority(Priority::Sender);
        }
        setns(File::open(&self.namespace)?, CloneFlags::CLONE_NEWNET)?;
        if let Some(uid) = self.uid {
            setgid(Gid::from_raw(uid))?;
            setuid(Uid::from_raw(uid))?;
        }
        Ok(())
    }

    fn open_socket(&self) -> io::Result<Socket> {
        let socket = Socket::new(Domain::for_address(self.destination(0)), Type::DGRAM, None)?;
        socket.set_nonblocking(!self.blocking)?;
        let index = if_nametoindex(self.interface.as_str())?;
        if self.first_group.is_ipv4() {
            // Before Linux 5.7 only root may bind to a device.
            let any = Ipv4Addr::UNSPECIFIED;
            set_ip_multicast_if_with_ifindex(&socket, &any, &any, index)?;
            setsockopt(&socket, sockopt::Ipv4RecvErr, &true)?;
        } else {
            socket.set_multicast_if_v6(index)?;
            setsockopt(&socket, sockopt::Ipv6RecvErr, &true)?;
        }
        Ok(socket)
    }

    fn destination(&self, sequence: u64) -> SocketAddr {
        (address_after(self.first_group, (sequence % u64::from(self.groups)) as u32), PORT).into()
    }
}
