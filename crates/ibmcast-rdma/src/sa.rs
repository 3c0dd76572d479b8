//! Requests to the SA from one port, and matching its answers to them.

use std::collections::HashMap;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::time::Duration;

use ibmcast_proto::{Lid, PKey, Reply, Request, transaction_of};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::umad::{Route, Umad};
use crate::{Error, PortDetails, PortName};

const DEFAULT_PARTITION: [PKey; 2] = [PKey(0xffff), PKey(0x7fff)];

/// One port's line to the SA. It neither retries nor limits: its caller does.
#[derive(Debug)]
pub struct SaClient {
    umad: Umad,
    last_transaction: u32,
    /// The kernel returns every request, answered or not, so none stays here.
    unanswered: HashMap<u32, (Request, Lid)>,
}

impl SaClient {
    /// Opens the port's umad device.
    pub fn open(name: &PortName) -> Result<Self, Error> {
        Ok(Self { umad: Umad::open(name)?, last_transaction: 0, unanswered: HashMap::new() })
    }

    /// Sends a request to the SM that `port` knows.
    pub fn send(&mut self, request: Request, port: &PortDetails) -> io::Result<()> {
        let index_of = |wanted: &PKey| port.state.pkeys.iter().position(|pkey| pkey == wanted);
        let pkey_index = DEFAULT_PARTITION.iter().find_map(index_of).unwrap_or(0);
        let route = Route {
            lid: port.state.sm_lid,
            sl: port.sm_sl.map_or(0, |sl| sl.get()),
            pkey_index: u16::try_from(pkey_index).unwrap_or(0),
        };
        self.last_transaction = self.last_transaction.wrapping_add(1);
        self.umad.send(route, &request.encode(self.last_transaction, port.gid))?;
        self.unanswered.insert(self.last_transaction, (request, route.lid));
        Ok(())
    }

    /// What an SM that is gone may still answer is no longer true.
    pub fn forget_unanswered(&mut self) {
        self.unanswered.clear();
    }

    /// The next answer, or `WouldBlock`. `None` stands for a datagram that answers nothing: one that
    /// is malformed, about something else, not from the SM, or our own request come back.
    pub fn read(&mut self) -> io::Result<Option<(Request, Reply)>> {
        let received = self.umad.receive()?;
        let asked = transaction_of(&received.mad).and_then(|id| self.unanswered.remove(&id));
        let asked = asked.filter(|(_, sm)| received.from == Some(*sm));
        Ok(asked
            .and_then(|(request, _)| Some((request, request.decode_reply(&received.mad).ok()?))))
    }

    /// Blocks until there is something to read, for `limit` at most. An error only ends it early.
    pub fn wait(&self, limit: Duration) {
        // SAFETY: the descriptor is open as long as `self` is.
        let descriptor = unsafe { BorrowedFd::borrow_raw(self.as_raw_fd()) };
        let limit = Timespec::try_from(limit).unwrap_or_default();
        let _ = poll(&mut [PollFd::new(&descriptor, PollFlags::IN)], Some(&limit));
    }
}

impl AsRawFd for SaClient {
    fn as_raw_fd(&self) -> RawFd {
        self.umad.as_raw_fd()
    }
}
