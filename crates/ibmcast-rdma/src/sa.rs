//! Requests to the SA from one port, and matching its answers to them.

use std::collections::HashMap;
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::time::Duration;

use ibmcast_proto::{Lid, Reply, Request, transaction_of};

use crate::umad::{Class, Patience, Umad};
use crate::{Error, PortDetails, PortName};

/// How long the kernel will still deliver an answer. The core asks again much sooner.
const ONE_TRY: Patience = Patience { each_try_ms: 10_000, retries: 0 };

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
        Ok(Self {
            umad: Umad::open(name, Class::SA)?,
            last_transaction: 0,
            unanswered: HashMap::new(),
        })
    }

    /// Sends a request to the SM that `port` knows.
    pub fn send(&mut self, request: Request, port: &PortDetails) -> io::Result<()> {
        let route = port.route_to_sa();
        self.last_transaction = self.last_transaction.wrapping_add(1);
        self.umad.send(route, &request.encode(self.last_transaction, port.gid), ONE_TRY)?;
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
        self.umad.wait(limit);
    }
}

impl AsRawFd for SaClient {
    fn as_raw_fd(&self) -> RawFd {
        self.umad.as_raw_fd()
    }
}
