//! A service manager's store of descriptors, for guests that have no systemd.

use std::collections::BTreeMap;
use std::io::IoSliceMut;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixDatagram;
use std::path::PathBuf;
use std::process::Command;

use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg};

use crate::Host;

/// Keeps what one agent stores, and passes it to the next. It reads its messages only then, and the
/// kernel queues ten, which is enough for one agent.
#[derive(Debug)]
pub struct Store {
    path: PathBuf,
    socket: UnixDatagram,
    descriptors: BTreeMap<String, OwnedFd>,
}

impl Store {
    /// An empty one.
    pub fn on(host: Host) -> Self {
        let path = host.directory().join("notify.sock");
        let socket = UnixDatagram::bind(&path).expect("binding the manager's socket");
        Self { path, socket, descriptors: BTreeMap::new() }
    }

    /// The names of what it has, after the messages so far.
    pub fn names(&mut self) -> Vec<String> {
        while self.read_message().is_some() {}
        self.descriptors.keys().cloned().collect()
    }

    fn read_message(&mut self) -> Option<()> {
        let (mut text, mut space) = ([0; 256], [MaybeUninit::uninit(); 64]);
        let mut rights = RecvAncillaryBuffer::new(&mut space);
        let flags = RecvFlags::DONTWAIT | RecvFlags::CMSG_CLOEXEC;
        let read = recvmsg(&self.socket, &mut [IoSliceMut::new(&mut text)], &mut rights, flags);
        let text = String::from_utf8_lossy(&text[..read.ok()?.bytes]);
        let name = text.lines().find_map(|line| line.strip_prefix("FDNAME=")).unwrap_or_default();
        if text.contains("FDSTOREREMOVE=1") {
            self.descriptors.remove(name);
        }
        if text.contains("FDSTORE=1")
            && let Some(RecvAncillaryMessage::ScmRights(descriptors)) = rights.drain().next()
        {
            self.descriptors.extend(descriptors.map(|it| (name.to_owned(), it)));
        }
        Some(())
    }

    /// The command as the manager would run it. A shell moves the descriptors to their numbers.
    pub(crate) fn manage(&mut self, command: &Command) -> Command {
        let names = self.names();
        let mut managed = Command::new("sh");
        managed.args(["-c", "LISTEN_PID=$$ exec \"$@\" 3<&0 4<&1 </dev/null >/dev/null", "sh"]);
        managed.arg(command.get_program()).args(command.get_args());
        managed.env("NOTIFY_SOCKET", &self.path).env("LISTEN_FDS", names.len().to_string());
        managed.env("LISTEN_FDNAMES", names.join(":"));
        let mut copies = self.descriptors.values().map(|it| it.try_clone().expect("a descriptor"));
        if let Some((first, second)) = copies.next().zip(copies.next()) {
            managed.stdin(first).stdout(second);
        }
        managed
    }
}
