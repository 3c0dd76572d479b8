//! An examination's way to the SA. Its questions pass the core's scheduler like all others: the
//! daemon's if this is the daemon, and otherwise that of a core with no interfaces.

use std::collections::{HashMap, HashSet};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use ibmcast_core::{Action, Agent, Event};
use ibmcast_proto::{Gid, Reply, Request};
use ibmcast_rdma::{PortDetails, SaClient};
use tokio::sync::mpsc;

use crate::control::Call;

pub(super) struct Line<'a> {
    sa: SaClient,
    port: PortDetails,
    daemon: Option<&'a mpsc::Sender<Call>>,
}

/// One round of questions.
pub(super) struct Round {
    questions: Vec<Request>,
    open: HashSet<Request>,
    answers: HashMap<Request, Reply>,
    deadline: Instant,
}

impl Round {
    pub(super) fn new(questions: Vec<Request>, patience: Duration) -> Self {
        let open = questions.iter().copied().collect();
        Self { questions, open, answers: HashMap::new(), deadline: Instant::now() + patience }
    }

    /// `None` if the daemon does not have the port open.
    pub(super) fn ask_daemon(&mut self, daemon: &mpsc::Sender<Call>, port: Gid) -> Option<()> {
        let (sender, replies) = channel();
        daemon.blocking_send(Call::Inquire(port, self.questions.clone(), sender)).ok()?;
        while let Some(left) = self.time_left() {
            match replies.recv_timeout(left) {
                Ok((question, reply)) => self.note(question, reply),
                Err(RecvTimeoutError::Timeout) => break,
                Err(RecvTimeoutError::Disconnected) => return None,
            }
        }
        Some(())
    }

    fn time_left(&self) -> Option<Duration> {
        self.deadline.checked_duration_since(Instant::now()).filter(|_| !self.open.is_empty())
    }

    fn note(&mut self, question: Request, reply: Reply) {
        let busy = matches!(reply, Reply::Refused(status) if status.is_busy());
        if !busy && self.open.remove(&question) {
            self.answers.insert(question, reply);
        }
    }
}

impl<'a> Line<'a> {
    pub(super) fn new(
        sa: SaClient,
        port: PortDetails,
        daemon: Option<&'a mpsc::Sender<Call>>,
    ) -> Self {
        Self { sa, port, daemon }
    }

    /// Asks until everything is answered or `patience` is spent, and returns the answers.
    pub(super) fn ask_all(
        &mut self,
        questions: Vec<Request>,
        patience: Duration,
    ) -> HashMap<Request, Reply> {
        let mut round = Round::new(questions, patience);
        if self.daemon.and_then(|daemon| round.ask_daemon(daemon, self.port.gid)).is_none() {
            self.ask_alone(&mut round);
        }
        round.answers
    }

    fn ask_alone(&mut self, round: &mut Round) {
        let (port, state, now) = (self.port.gid, self.port.state.clone(), Instant::now);
        let mut core = Agent::new(Default::default(), Default::default(), fastrand::u64(..), now());
        core.handle_event(Event::Port { port, state, reset: false }, now());
        round.questions.iter().for_each(|question| core.handle_inquiry(port, *question));
        while let Some(left) = round.time_left() {
            core.handle_timeout(now());
            while let Some(action) = core.poll_action() {
                if let Action::Ask(_, question) = action {
                    // One that cannot be sent is one that gets no answer.
                    let _ = self.sa.send(question, &self.port);
                }
            }
            let due = core.poll_timeout().map(|at| at.saturating_duration_since(now()));
            self.sa.wait(due.map_or(left, |due| due.min(left)));
            while let Ok(answer) = self.sa.read() {
                if let Some((question, reply)) = answer {
                    core.handle_event(Event::Reply(port, question, reply.clone()), now());
                    round.note(question, reply);
                }
            }
        }
    }
}
