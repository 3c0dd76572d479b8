//! Serving one connection. Anyone may read, only root may change anything, and no client can take
//! more than a bounded share of time or memory.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ibmcast_core::settings::Settings;
use ibmcast_core::status::{InterfaceStatus, Sender};
use ibmcast_core::{Cause, GroupName, PinSelector, Uid};
use ibmcast_proto::{Gid, Reply, Request as SaRequest};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, BufWriter};
use tokio::net::UnixStream;
use tokio::sync::{broadcast, mpsc, oneshot};
use tokio::time::timeout;

use super::problems::settings_problems;
use super::{PinOrder, Request, Response, Snapshot};
use crate::census::Census;
use crate::daemon::SettingsSource;
use crate::examination::Examiner;
use crate::output::received_by;
use crate::report::Change;

pub(super) const ROOT: Uid = Uid(0);
const LONGEST_REQUEST: u64 = 4096;
/// Room for as many groups as may be pinned.
const LONGEST_REQUEST_OF_ROOT: u64 = 1 << 20;
const REQUEST_PATIENCE: Duration = Duration::from_secs(2);
const ANSWER_PATIENCE: Duration = Duration::from_secs(10);
/// Lines sent before packets get a turn.
const LINES_AT_A_TIME: usize = 64;

pub(crate) type ReplySender = std::sync::mpsc::Sender<(SaRequest, Reply)>;

/// What a connection needs from the event loop.
#[derive(Debug)]
pub(crate) enum Call {
    Readiness(oneshot::Sender<Response>),
    Status {
        for_root: bool,
        answer: oneshot::Sender<Result<Arc<Snapshot>, Instant>>,
    },
    /// Has a port ask the SA these questions, and pass on its replies for as long as they are read.
    Inquire(Gid, Vec<SaRequest>, ReplySender),
    Receivers(oneshot::Sender<Census>),
    /// A census has been taken.
    Counted(Census),
    ListPins(oneshot::Sender<Response>),
    Reload(Box<Settings>, oneshot::Sender<Response>),
    AddPins(PinOrder, oneshot::Sender<Response>),
    PinsHeld(String, BTreeSet<GroupName>, oneshot::Sender<Response>),
    RemovePins(PinSelector, oneshot::Sender<Response>),
}

/// What every connection shares.
#[derive(Debug)]
pub(crate) struct Server {
    calls: mpsc::Sender<Call>,
    changes: broadcast::Sender<Box<Change>>,
    source: SettingsSource,
    examiner: Examiner,
}

pub(super) struct Connection {
    stream: BufWriter<UnixStream>,
    user: Uid,
}

impl Connection {
    pub(super) fn new(stream: UnixStream, user: Uid) -> Self {
        Self { stream: BufWriter::new(stream), user }
    }

    pub(super) async fn turn_away(&mut self) -> io::Result<()> {
        self.finish(&Response::Failed("too many connections to the daemon".into())).await
    }

    pub(super) async fn serve(&mut self, server: &Server) -> io::Result<()> {
        let mut line = Vec::new();
        let longest = if self.user == ROOT { LONGEST_REQUEST_OF_ROOT } else { LONGEST_REQUEST };
        let mut reader = BufReader::new((&mut self.stream).take(longest));
        timeout(REQUEST_PATIENCE, reader.read_until(b'\n', &mut line)).await??;
        match Request::parse(&line) {
            Some(Request::Watch) => self.watch(server.changes.subscribe()).await,
            Some(request) => timeout(ANSWER_PATIENCE, self.answer(request, server)).await?,
            None => {
                self.finish(&Response::Refused("the daemon does not know this request".into()))
                    .await
            }
        }
    }

    async fn answer(&mut self, request: Request, server: &Server) -> io::Result<()> {
        let response = match request {
            Request::Status | Request::Watch => return self.send_status(server).await,
            Request::Readiness => server.call(Call::Readiness).await?,
            Request::Doctor(only) => {
                server.examiner.answer(only, &server.source, server.calls.clone()).await
            }
            Request::ListPins => self.without_tags(server.call(Call::ListPins).await?),
            _ if self.user != ROOT => Response::Refused("only root may do this".into()),
            Request::Audit(port) => server.examiner.audit(port, server.calls.clone()).await,
            Request::AddPins(order) => server.call(|answer| Call::AddPins(order, answer)).await?,
            Request::PinsHeld(name, groups) => {
                server.call(|answer| Call::PinsHeld(name, groups, answer)).await?
            }
            Request::RemovePins(selector) => {
                server.call(|answer| Call::RemovePins(selector, answer)).await?
            }
            Request::Reload => match server.source.reload().await {
                Ok(settings) => {
                    server.call(|answer| Call::Reload(Box::new(settings), answer)).await?
                }
                Err(reason) => Response::Refused(reason),
            },
        };
        self.finish(&response).await
    }

    async fn send_status(&mut self, server: &Server) -> io::Result<()> {
        let for_root = self.user == ROOT;
        let snapshot = loop {
            match server.call(|answer| Call::Status { for_root, answer }).await? {
                Ok(snapshot) => break snapshot,
                Err(retry) => tokio::time::sleep_until(retry.into()).await,
            }
        };
        let mut head = snapshot.head.clone();
        let Response::Pins(pins) = server.call(Call::ListPins).await? else {
            return Err(io::ErrorKind::InvalidData.into());
        };
        head.problems = settings_problems(&server.source, &head, &pins, for_root);
        let census = server.call(Call::Receivers).await?;
        head.interfaces.iter_mut().for_each(|interface| self.name_top_receiver(interface, &census));
        // They may be other jobs' RDMA groups, whose MGID is nearly all that it takes to join.
        head.ports.iter_mut().filter(|_| !for_root).for_each(|port| port.unaccounted.clear());
        self.send(&Response::Status(head)).await?;
        for groups in snapshot.groups.chunks(LINES_AT_A_TIME) {
            for (position, mut group) in groups.iter().cloned() {
                census.name(&snapshot.head.interfaces[position].name, &mut group);
                group.sender.iter_mut().chain(&mut group.receivers).for_each(|it| self.redact(it));
                self.send(&Response::Group(position, group)).await?;
            }
            tokio::task::yield_now().await;
        }
        self.finish(&Response::End).await
    }

    async fn watch(&mut self, mut changes: broadcast::Receiver<Box<Change>>) -> io::Result<()> {
        loop {
            let response = tokio::select! {
                // The client has nothing more to say, so this is the end of its connection.
                _ = self.stream.read_u8() => return Ok(()),
                change = changes.recv() => match change {
                    Ok(mut change) => {
                        change.sender.iter_mut().chain(&mut change.receiver).for_each(|it| self.redact(it));
                        Response::Change(*change)
                    }
                    Err(broadcast::error::RecvError::Lagged(count)) => Response::Missed(count),
                    Err(broadcast::error::RecvError::Closed) => return Ok(()),
                },
            };
            self.finish(&response).await?;
        }
    }

    /// Another user's processes and jobs are for root's eyes only.
    fn redact(&self, owner: &mut Sender) {
        if self.user != ROOT && owner.uid != Some(self.user) {
            (owner.pid, owner.process, owner.cgroup) = (None, None, None);
        }
    }

    fn name_top_receiver(&self, interface: &mut InterfaceStatus, census: &Census) {
        if let Some(warning) =
            interface.problems.iter_mut().find(|it| it.code == Cause::MANY_RECEIVED)
            && let Some(share) = census.shares(&interface.name).pop()
        {
            let mut receiver = share.job.clone();
            self.redact(&mut receiver);
            warning.text += &received_by(&receiver, Some(share.groups));
        }
    }

    /// A tag names a job.
    fn without_tags(&self, mut response: Response) -> Response {
        if let (Response::Pins(pins), false) = (&mut response, self.user == ROOT) {
            pins.iter_mut().for_each(|listed| listed.pin.tag = None);
            pins.dedup();
        }
        response
    }

    async fn send(&mut self, response: &Response) -> io::Result<()> {
        let mut line = serde_json::to_vec(response)?;
        line.push(b'\n');
        self.stream.write_all(&line).await
    }

    async fn finish(&mut self, response: &Response) -> io::Result<()> {
        self.send(response).await?;
        self.stream.flush().await
    }
}

impl Server {
    pub(crate) fn new(
        calls: mpsc::Sender<Call>,
        changes: broadcast::Sender<Box<Change>>,
        source: SettingsSource,
    ) -> Self {
        Self { calls, changes, source, examiner: Examiner::default() }
    }

    async fn call<T>(&self, call: impl FnOnce(oneshot::Sender<T>) -> Call) -> io::Result<T> {
        let (answer, answered) = oneshot::channel();
        self.calls.send(call(answer)).await.map_err(|_| io::ErrorKind::BrokenPipe)?;
        answered.await.map_err(io::Error::other)
    }
}
