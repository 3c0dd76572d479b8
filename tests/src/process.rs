//! Programs that a scenario runs.

use std::fmt::Display;
use std::fs;
use std::process::{Child, Command, ExitStatus};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::eventually;

/// What a finished command left.
#[derive(Clone, Debug)]
pub struct Output {
    /// The exit status, or `None` if a signal ended it.
    pub code: Option<i32>,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
}

impl Output {
    /// Runs the command to its end.
    #[track_caller]
    pub fn of(command: &mut Command) -> Self {
        let output = match command.output() {
            Ok(output) => output,
            Err(error) => panic!("cannot run {command:?}: {error}"),
        };
        Self {
            code: output.status.code(),
            stdout: String::from_utf8_lossy_owned(output.stdout),
            stderr: String::from_utf8_lossy_owned(output.stderr),
        }
    }

    /// Whether the exit status was 0.
    pub fn success(&self) -> bool {
        self.code == Some(0)
    }
}

pub(crate) fn shell(line: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", line]);
    command
}

/// Runs a command that must succeed, and returns its standard output.
#[track_caller]
pub(crate) fn run(command: &mut Command) -> String {
    let output = Output::of(command);
    assert!(output.success(), "{command:?} failed: {output:?}");
    output.stdout
}

/// The number after `field:` in a file such as `/proc/1/status`.
pub fn proc_figure(path: &str, field: &str) -> u64 {
    let text = fs::read_to_string(path).expect("the process runs");
    let line = text.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
    line.expect("the field").trim_end_matches("kB").trim().parse().expect("a number")
}

/// How often the process's threads have gone to sleep, and so woken up.
pub fn wake_ups(pid: impl Display) -> u64 {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).expect("the process runs").flatten();
    let files = threads.map(|thread| format!("{}/status", thread.path().display()));
    files.map(|file| proc_figure(&file, "voluntary_ctxt_switches")).sum()
}

/// A running program, killed when dropped.
#[derive(Debug)]
pub struct Process {
    pub(crate) child: Child,
}

impl Process {
    /// Starts the command.
    #[track_caller]
    pub fn spawn(command: &mut Command) -> Self {
        match command.spawn() {
            Ok(child) => Self { child },
            Err(error) => panic!("cannot start {command:?}: {error}"),
        }
    }

    /// Its process ID.
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Sends it a signal.
    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.pid().cast_signed()), signal).expect("signalling a process");
    }

    /// Sets the nice value of its threads.
    pub fn renice(&self, nice: i32) {
        run(&mut shell(&format!("renice {nice} -p $(ls /proc/{}/task)", self.pid())));
    }

    /// How it ended, or `None` while it runs.
    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().expect("asking after a process")
    }

    /// Waits for it to end. Panics after `timeout`.
    #[track_caller]
    pub fn wait(&mut self, timeout: Duration) -> ExitStatus {
        eventually(timeout, "the process ends", || self.exit_status().is_some());
        self.child.wait().expect("the process has ended")
    }

    /// Sends SIGKILL and waits until it is gone.
    pub fn kill(&mut self) {
        // Both fail only for a process that is gone already.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    /// Its resident memory, in bytes.
    pub fn resident_bytes(&self) -> u64 {
        self.memory("status", "VmRSS")
    }

    /// The most resident memory that it has had, in bytes.
    pub fn peak_bytes(&self) -> u64 {
        self.memory("status", "VmHWM")
    }

    /// Its memory other than code, in bytes. The pages are counted: the usual figure lags by up to
    /// 64 of them for each thread.
    pub fn private_bytes(&self) -> u64 {
        self.memory("smaps_rollup", "Anonymous") + self.memory("status", "RssShmem")
    }

    fn memory(&self, file: &str, field: &str) -> u64 {
        proc_figure(&format!("/proc/{}/{file}", self.pid()), field) << 10
    }

    /// How many file descriptors it has open.
    pub fn descriptor_count(&self) -> usize {
        fs::read_dir(format!("/proc/{}/fd", self.pid())).expect("it runs").count()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}
