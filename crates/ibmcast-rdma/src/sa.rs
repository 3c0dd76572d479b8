//! Requests to the SA from one port, and matching its answers to them.

use std::collections::HashMap;
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::time::Duration;

use ibmcast_proto::{Dialect, Gid, Heard, Phrasing, Reply, Request, transaction_of};

use crate::umad::{Class, Patience, Route, Umad};
use crate::{Error, PortDetails, PortName};

/// How long the kernel will still deliver an answer. The core asks again much sooner.
const ONE_TRY: Patience = Patience { each_try_ms: 10_000, retries: 0 };

/// A request that is on its way.
#[derive(Debug, Clone, Copy)]
struct Asked {
    phrasing: Phrasing,
    route: Route,
    port: Gid,
}

/// One port's line to the SA. It neither retries nor limits: its caller does. It only puts a
/// question differently where the SA or the adapter needs that.
#[derive(Debug)]
pub struct SaClient {
    umad: Umad,
    last_transaction: u32,
    /// The kernel returns every request, answered or not, so none stays here.
    unanswered: HashMap<u32, Asked>,
    dialect: Dialect,
}

impl SaClient {
    /// Opens the port's umad device.
    pub fn open(name: &PortName) -> Result<Self, Error> {
        Ok(Self {
            umad: Umad::open(name, Class::SA)?,
            last_transaction: 0,
            unanswered: HashMap::new(),
            dialect: Dialect::default(),
        })
    }

    /// Sends a request to the SM that `port` knows.
    pub fn send(&mut self, request: Request, port: &PortDetails) -> io::Result<()> {
        let phrasing = self.dialect.phrase(request, self.unanswered.values().map(|it| it.phrasing));
        self.ask(Asked { phrasing, route: port.route_to_sa(), port: port.gid })
    }

    fn ask(&mut self, asked: Asked) -> io::Result<()> {
        self.last_transaction = self.last_transaction.wrapping_add(1);
        let mad = asked.phrasing.encode(self.last_transaction, asked.port);
        self.umad.send(asked.route, &mad, ONE_TRY)?;
        self.unanswered.insert(self.last_transaction, asked);
        Ok(())
    }

    /// What an SM that is gone may still answer is no longer true.
    pub fn forget_unanswered(&mut self) {
        self.unanswered.clear();
        self.dialect.forget_sm();
    }

    /// The next answer, or `WouldBlock`. `None` stands for a datagram that answers nothing: one that
    /// is malformed, about something else, not from the SM, our own request come back, or
    /// only a step on the way.
    pub fn read(&mut self) -> io::Result<Option<(Request, Reply)>> {
        let received = self.umad.receive()?;
        let asked = transaction_of(&received.mad).and_then(|id| self.unanswered.remove(&id));
        let Some(asked) = asked.filter(|asked| received.from == Some(asked.route.lid)) else {
            return Ok(None);
        };
        Ok(match self.dialect.hear(asked.phrasing, &received.mad) {
            Ok(Heard::Reply(reply)) => Some((asked.phrasing.request(), reply)),
            Ok(Heard::AskAgain(phrasing)) => {
                // One that cannot be sent is one that gets no answer.
                let _ = self.ask(Asked { phrasing, ..asked });
                None
            }
            Err(_) => None,
        })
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
