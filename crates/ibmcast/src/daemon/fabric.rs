//! The RDMA edge on the event loop: each port's events and SA answers, and the holds.

use std::collections::BTreeMap;
use std::task::{Context, Poll};

use ibmcast_core::{HoldError, IfIndex, PortState};
use ibmcast_proto::{Gid, JoinState, Mgid, Reply, Request};
use ibmcast_rdma::{
    Error, HoldEvent, Holds, PortDetails, PortEvent, PortName, PortWatcher, SaClient,
};
use tokio::io::unix::AsyncFd;

use super::readable::{BATCH, OwnsDescriptor, poll_read, register};
use crate::control::ReplySender;

#[derive(Debug)]
pub(super) enum Input {
    Port(Gid, PortEvent),
    Reply(Gid, Request, Reply),
    Hold(HoldEvent),
    Nothing,
}

#[derive(Debug)]
struct OpenPort {
    watcher: AsyncFd<PortWatcher>,
    sa: AsyncFd<SaClient>,
    details: PortDetails,
    /// An examination that is under way.
    inquirer: Option<ReplySender>,
}

#[derive(Debug, Default)]
pub(super) struct Fabric {
    ports: BTreeMap<Gid, OpenPort>,
    /// Open while there is a port.
    holds: Option<AsyncFd<Holds>>,
}

fn watched<S: OwnsDescriptor>(source: S) -> Result<AsyncFd<S>, Error> {
    register(source).map_err(|error| Error::Call("epoll_ctl", error))
}

impl Fabric {
    /// Opens a port, and gives its state unless it was open already.
    pub(super) fn open(&mut self, gid: Gid) -> Result<Option<PortState>, Error> {
        if self.ports.contains_key(&gid) {
            return Ok(None);
        }
        let name = PortName::find(gid)?;
        let watcher = watched(PortWatcher::open(&name)?)?;
        let sa = watched(SaClient::open(&name)?)?;
        if self.holds.is_none() {
            self.holds = Some(watched(Holds::open()?)?);
        }
        let details = watcher.get_ref().query()?;
        let state = details.state.clone();
        self.ports.insert(gid, OpenPort { watcher, sa, details, inquirer: None });
        Ok(Some(state))
    }

    pub(super) fn close(&mut self, gid: Gid) {
        self.ports.remove(&gid);
        if self.ports.is_empty() {
            self.holds = None;
        }
    }

    pub(super) fn ports(&self) -> Vec<Gid> {
        self.ports.keys().copied().collect()
    }

    /// Reads a port's state again after an event.
    pub(super) fn refresh(&mut self, gid: Gid, reset: bool) -> Result<PortState, Error> {
        let port = self.ports.get_mut(&gid).ok_or(Error::NoSuchPort(gid))?;
        if reset {
            port.sa.get_mut().forget_unanswered();
        }
        port.details = port.watcher.get_ref().query()?;
        Ok(port.details.state.clone())
    }

    /// As many answers at a time as the tap gives packets, or new flows would starve those that wait.
    pub(super) fn poll_inputs(&mut self, cx: &mut Context<'_>) -> Poll<Vec<Input>> {
        let mut inputs = Vec::new();
        while inputs.len() < BATCH
            && !matches!(inputs.last(), Some(Input::Port(..)))
            && let Poll::Ready(input) = self.poll_input(cx)
        {
            inputs.push(input);
        }
        if inputs.is_empty() { Poll::Pending } else { Poll::Ready(inputs) }
    }

    /// Port events come first, since they void whatever else is waiting to be read. Holds come
    /// last: there can be hundreds, and they would keep the list of groups waiting.
    fn poll_input(&mut self, cx: &mut Context<'_>) -> Poll<Input> {
        for (&gid, port) in &mut self.ports {
            if let Poll::Ready(event) = poll_read(&mut port.watcher, cx, PortWatcher::read) {
                return Poll::Ready(Input::Port(gid, event.unwrap_or(PortEvent::Lost)));
            }
        }
        for (&gid, port) in &mut self.ports {
            if let Poll::Ready(answer) = poll_read(&mut port.sa, cx, SaClient::read) {
                return Poll::Ready(match answer {
                    Ok(Some((request, reply))) => {
                        port.inquirer
                            .take_if(|inquirer| inquirer.send((request, reply.clone())).is_err());
                        Input::Reply(gid, request, reply)
                    }
                    Ok(None) => Input::Nothing,
                    Err(_) => Input::Port(gid, PortEvent::Lost),
                });
            }
        }
        if let Some(holds) = &mut self.holds
            && let Poll::Ready(event) = poll_read(holds, cx, Holds::read)
        {
            return Poll::Ready(event.map_or(Input::Nothing, Input::Hold));
        }
        Poll::Pending
    }

    /// False if the port is not open.
    pub(super) fn pass_replies_to(&mut self, gid: Gid, inquirer: ReplySender) -> bool {
        self.ports.get_mut(&gid).map(|port| port.inquirer = Some(inquirer)).is_some()
    }

    pub(super) fn ask(&mut self, gid: Gid, request: Request) {
        if let Some(port) = self.ports.get_mut(&gid) {
            // A request that cannot be sent is one that gets no answer, and the core knows that case.
            let _ = port.sa.get_mut().send(request, &port.details);
        }
    }

    fn holds(&mut self) -> Option<&mut Holds> {
        self.holds.as_mut().map(AsyncFd::get_mut)
    }

    pub(super) fn bind(&mut self, index: IfIndex) -> Result<(), String> {
        self.holds().ok_or("rdma_cm is not open")?.bind(index).map_err(|error| error.to_string())
    }

    pub(super) fn unbind(&mut self, index: IfIndex) {
        if let Some(holds) = self.holds() {
            holds.unbind(index);
        }
    }

    pub(super) fn hold(
        &mut self,
        index: IfIndex,
        mgid: Mgid,
        state: JoinState,
    ) -> Result<(), HoldError> {
        self.holds().ok_or(HoldError::Voided)?.hold(index, mgid, state)
    }

    pub(super) fn release(&mut self, index: IfIndex, mgid: Mgid) {
        if let Some(holds) = self.holds() {
            holds.release(index, mgid);
        }
    }
}
