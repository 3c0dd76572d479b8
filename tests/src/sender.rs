//! Senders. Each is a process of its own, `lab-send`, with an ordinary blocking UDP socket.

use std::io::{BufRead, BufReader, Lines};
use std::process::{ChildStdout, Command, Stdio};
use std::time::Duration;

use crate::record::address;
use crate::{Host, Process, Sent, Traffic};

/// Describes numbered datagrams: by default 64 bytes each, back to back, from root.
#[derive(Clone, Debug)]
#[must_use = "a sender sends nothing until it is told how much"]
pub struct Sender(Traffic);

impl Sender {
    #[track_caller]
    pub(crate) fn new(host: &Host, group: &str) -> Self {
        Self(Traffic {
            namespace: host.namespace_path(),
            interface: host.interface(),
            first_group: address(group),
            groups: 1,
            count: u64::MAX,
            gap: Duration::ZERO,
            size: 64,
            uid: None,
            cgroup: None,
            blocking: true,
            own_processor: false,
            receives: false,
        })
    }

    /// Sends through another interface of the host.
    pub fn on(mut self, interface: &str) -> Self {
        self.0.interface = interface.to_owned();
        self
    }

    /// Sends one datagram per `gap`.
    pub fn gap(mut self, gap: Duration) -> Self {
        self.0.gap = gap;
        self
    }

    /// Sets the UDP payload, at least 24 bytes. Above about 2000 it is fragmented.
    pub fn size(mut self, bytes: usize) -> Self {
        self.0.size = bytes;
        self
    }

    /// Sends as this user, without privileges.
    pub fn uid(mut self, uid: u32) -> Self {
        self.0.uid = Some(uid);
        self
    }

    /// Sends from this cgroup, such as `system.slice/ntpd.service`, which is made if missing.
    pub fn cgroup(mut self, path: &str) -> Self {
        self.0.cgroup = Some(path.to_owned());
        self
    }

    /// Makes the socket non-blocking, so that a datagram for which it has no room fails.
    pub fn non_blocking(mut self) -> Self {
        self.0.blocking = false;
        self
    }

    /// Keeps its pace whatever else runs, the SM included. With no gap, nothing else runs.
    pub fn on_own_processor(mut self) -> Self {
        self.0.own_processor = true;
        self
    }

    /// Goes round this many consecutive groups, a datagram to each.
    pub fn groups(mut self, count: u32) -> Self {
        self.0.groups = count;
        self
    }

    /// Sends `count` datagrams and returns when the last has left the socket.
    pub fn burst(self, count: u64) -> Sent {
        self.start_burst(count).wait()
    }

    /// Sends one datagram to each of `groups` consecutive groups.
    pub fn spray(self, groups: u32) -> Sent {
        self.start_spray(groups).wait()
    }

    /// Like [`Self::spray`], in the background.
    pub fn start_spray(self, groups: u32) -> Flow {
        self.groups(groups).start_burst(groups.into())
    }

    /// Sends nothing, and is a member of `groups` consecutive groups until it is dropped.
    pub fn receive(mut self, groups: u32) -> Flow {
        self.0.receives = true;
        self.start_spray(groups)
    }

    /// Sends one datagram per `gap` in the background until [`Flow::stop`].
    pub fn flow(self, gap: Duration) -> Flow {
        self.gap(gap).start_burst(u64::MAX)
    }

    /// Like [`Self::burst`], in the background.
    pub fn start_burst(mut self, count: u64) -> Flow {
        self.0.count = count;
        let description = serde_json::to_string(&self.0).expect("plain data");
        let mut process = Process::spawn(
            Command::new("lab-send").arg(description).stdin(Stdio::piped()).stdout(Stdio::piped()),
        );
        let mut output = BufReader::new(process.child.stdout.take().expect("a pipe")).lines();
        assert!(output.next().is_some(), "cannot send {:?}", self.0);
        Flow { process, output }
    }
}

/// A sender at work in the background, killed when dropped.
#[derive(Debug)]
#[must_use = "dropping a flow kills its sender"]
pub struct Flow {
    process: Process,
    output: Lines<BufReader<ChildStdout>>,
}

impl Flow {
    /// The sender's process ID.
    pub fn pid(&self) -> u32 {
        self.process.pid()
    }

    /// Stops it now.
    pub fn stop(mut self) -> Sent {
        drop(self.process.child.stdin.take());
        self.wait()
    }

    /// Waits until it has sent its count.
    pub fn wait(mut self) -> Sent {
        let report = self.output.next().expect("the sender died").expect("reading a pipe");
        serde_json::from_str(&report).expect("the sender's report")
    }
}
