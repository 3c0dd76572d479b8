//! The product under test: the real `ibmcast` binary, driven as an administrator would.

use std::fs::{self, File};
use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::process::{run, shell};
use crate::{Host, Output, Process, SCRATCH, Signal, Store, secs};

const BINARY: &str = "/bin/ibmcast";
const LOG_PREFIX: &str = "agent-";

/// An agent that has yet to start.
#[derive(Debug)]
#[must_use = "nothing runs before `start` or `spawn`"]
pub struct AgentBuilder {
    host: Host,
    arguments: Vec<String>,
    socket: PathBuf,
    uid: Option<u32>,
    log_to: Option<Stdio>,
}

impl AgentBuilder {
    pub(crate) fn new(host: Host, settings: &str) -> Self {
        write_settings(host, settings);
        Self {
            host,
            arguments: Vec::new(),
            socket: host.directory().join("control.sock"),
            uid: None,
            log_to: None,
        }
    }

    /// Adds arguments after `run`.
    pub fn args(mut self, arguments: &[&str]) -> Self {
        self.arguments.extend(arguments.iter().map(|&argument| argument.to_owned()));
        self
    }

    /// Uses a control socket of another name, in the host's directory.
    pub fn socket(mut self, name: &str) -> Self {
        self.socket = self.host.directory().join(name);
        self
    }

    /// Runs it as this user, without privileges.
    pub fn uid(mut self, uid: u32) -> Self {
        self.uid = Some(uid);
        self
    }

    /// Sends its standard error there, and not to [`Agent::log`].
    pub fn log_to(mut self, destination: impl Into<Stdio>) -> Self {
        self.log_to = Some(destination.into());
        self
    }

    /// Starts it and waits until it is ready.
    #[track_caller]
    pub fn start(self) -> Agent {
        let agent = self.spawn();
        agent.wait_until_ready();
        agent
    }

    /// Starts it and returns at once.
    pub fn spawn(self) -> Agent {
        self.spawn_as(|command| command)
    }

    /// Like [`Self::start`], under a manager that stores descriptors.
    #[track_caller]
    pub fn start_with(self, store: &mut Store) -> Agent {
        let agent = self.spawn_with(store);
        agent.wait_until_ready();
        agent
    }

    /// Like [`Self::spawn`], likewise.
    pub fn spawn_with(self, store: &mut Store) -> Agent {
        self.spawn_as(|command| store.manage(&command))
    }

    fn spawn_as(self, wrap: impl FnOnce(Command) -> Command) -> Agent {
        static STARTED: AtomicUsize = AtomicUsize::new(0);
        assert!(
            Path::new(BINARY).exists(),
            "the guest has no ibmcast: build it with --release first"
        );
        let number = STARTED.fetch_add(1, Ordering::Relaxed);
        let log = Path::new(SCRATCH)
            .join(format!("{LOG_PREFIX}{number:04}-on-{}.log", self.host.namespace()));
        let mut command = ibmcast(self.host, &self.socket, self.uid);
        command.arg("run").args(&self.arguments);
        let to_file = || File::create(&log).expect("creating the agent's log").into();
        let process = Process::spawn(wrap(command).stderr(self.log_to.unwrap_or_else(to_file)));
        Agent { process, host: self.host, socket: self.socket, log }
    }
}

/// A running `ibmcast run`, killed when dropped. It is also a [`Process`].
#[derive(Debug)]
#[must_use = "dropping an agent kills it"]
pub struct Agent {
    process: Process,
    host: Host,
    socket: PathBuf,
    log: PathBuf,
}

impl Agent {
    /// Gives the thread that handles packets the nice value and the policy that the unit does.
    pub fn schedule_as_its_unit_does(&self) {
        run(&mut shell(&format!("renice -10 -p {0} && chrt --batch --pid 0 {0}", self.pid())));
    }

    /// Runs `ibmcast wait`, which must succeed.
    #[track_caller]
    pub fn wait_until_ready(&self) {
        let output = self.cli(&["wait", "--timeout", "30s"]);
        assert!(output.success(), "the agent is not ready: {output:?}");
    }

    /// Runs `ibmcast` with this agent's settings and socket.
    pub fn cli(&self, arguments: &[&str]) -> Output {
        Output::of(&mut self.command(arguments))
    }

    /// Like [`Self::cli`], as another user.
    pub fn cli_as(&self, uid: u32, arguments: &[&str]) -> Output {
        Output::of(ibmcast(self.host, &self.socket, Some(uid)).args(arguments))
    }

    /// The command that [`Self::cli`] would run, for one that does not end by itself.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = ibmcast(self.host, &self.socket, None);
        command.args(arguments);
        command
    }

    /// The output of `status --json`.
    #[track_caller]
    pub fn status(&self) -> serde_json::Value {
        let output = self.cli(&["status", "--json"]);
        match serde_json::from_str(&output.stdout) {
            Ok(status) => status,
            Err(error) => panic!("status is not JSON ({error}): {output:?}"),
        }
    }

    /// What it has written to standard error.
    pub fn log(&self) -> String {
        read_log(&self.log)
    }

    /// Its control socket.
    pub fn socket(&self) -> &Path {
        &self.socket
    }

    /// Replaces its settings file, without telling it.
    pub fn write_settings(&self, settings: &str) {
        write_settings(self.host, settings);
    }

    /// Sends SIGTERM and waits until it has ended.
    #[track_caller]
    pub fn terminate(&mut self) -> ExitStatus {
        self.signal(Signal::SIGTERM);
        self.wait(secs(60))
    }
}

impl Deref for Agent {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl DerefMut for Agent {
    fn deref_mut(&mut self) -> &mut Process {
        &mut self.process
    }
}

fn settings_path(host: Host) -> PathBuf {
    host.directory().join("ibmcast.toml")
}

fn write_settings(host: Host, settings: &str) {
    fs::write(settings_path(host), settings).expect("writing the agent's settings");
}

fn ibmcast(host: Host, socket: &Path, uid: Option<u32>) -> Command {
    let mut command = host.command(if uid.is_some() { "setpriv" } else { BINARY });
    if let Some(uid) = uid {
        command.args([
            &format!("--reuid={uid}"),
            &format!("--regid={uid}"),
            "--clear-groups",
            BINARY,
        ]);
    }
    command.arg("--config").arg(settings_path(host)).arg("--socket").arg(socket);
    command
}

fn read_log(path: &Path) -> String {
    String::from_utf8_lossy_owned(fs::read(path).unwrap_or_default())
}

/// The name and text of each log that an agent has left in this scenario, oldest first.
pub(crate) fn all_logs() -> Vec<(String, String)> {
    let mut logs: Vec<_> = fs::read_dir(SCRATCH)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| (entry.file_name().to_string_lossy().into_owned(), entry.path()))
        .filter(|(name, _)| name.starts_with(LOG_PREFIX))
        .map(|(name, path)| (name, read_log(&path)))
        .collect();
    logs.sort();
    logs
}
