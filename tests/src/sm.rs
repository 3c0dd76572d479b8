//! OpenSM.

use std::fs::{self, File};
use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::record::port_guid;
use crate::{Process, SCRATCH, Signal};

#[derive(Debug)]
struct Instance {
    adapter: usize,
    process: Process,
}

/// The subnet managers. Methods act on the one that has run longest.
///
/// Starting returns at once: wait for the effect that the scenario is about.
#[derive(Debug)]
pub struct Sm {
    scheduling: [&'static str; 2],
    running: Mutex<Vec<Instance>>,
}

fn path(name: &str) -> String {
    format!("{SCRATCH}/{name}")
}

impl Sm {
    /// Real-time priority stands in for the processor that an SM has to itself. One that is `busy`
    /// for a fifth of a second at a time must do without, or it would hold up every host.
    pub(crate) fn new(busy: bool) -> Self {
        let scheduling = if busy { ["--batch", "0"] } else { ["--fifo", "50"] };
        Self { scheduling, running: Mutex::default() }
    }

    /// Writes `opensm.conf`, for the next start or [`Self::reload`].
    pub fn write_options(&self, text: &str) {
        fs::write(path("opensm.conf"), format!("{text}\n")).expect("writing opensm.conf");
    }

    /// Writes `partitions.conf`, for the next start or [`Self::reload`].
    pub fn write_partitions(&self, text: &str) {
        fs::write(path("partitions.conf"), format!("{text}\n")).expect("writing partitions.conf");
    }

    /// Starts an SM on adapter 0.
    pub fn start(&self) {
        self.start_on(0);
    }

    /// Starts an SM on the adapter. Of two, the one on the lower adapter is the master.
    pub fn start_on(&self, adapter: usize) {
        let output = File::options()
            .create(true)
            .append(true)
            .open(path("opensm.out"))
            .expect("creating a file");
        let process = Process::spawn(
            Command::new("chrt")
                .args(self.scheduling)
                .args(["opensm", "-d2"])
                .args(["--guid", &format!("{:#x}", port_guid(adapter))])
                .args(["--config", &path("opensm.conf")])
                .args(["--Pconfig", &path("partitions.conf")])
                .args(["--log_file", &path("opensm.log")])
                .env("OSM_CACHE_DIR", SCRATCH)
                .env("OSM_TMP_DIR", SCRATCH)
                .stderr(output.try_clone().expect("duplicating a descriptor"))
                .stdout(output),
        );
        self.running().push(Instance { adapter, process });
    }

    /// Kills it, so that it tells nobody. Returns the adapter that it ran on.
    pub fn kill(&self) -> usize {
        let mut running = self.running();
        assert!(!running.is_empty(), "no SM is running");
        running.remove(0).adapter
    }

    /// Kills it and starts another in its place, which knows no group and no member.
    pub fn restart(&self) {
        self.start_on(self.kill());
    }

    /// Freezes it: the SA is silent but keeps its records.
    pub fn stop(&self) {
        self.signal(Signal::SIGSTOP);
    }

    /// Lets it continue after [`Self::stop`].
    pub fn resume(&self) {
        self.signal(Signal::SIGCONT);
    }

    /// Makes it read its files again and sweep the fabric.
    pub fn reload(&self) {
        self.signal(Signal::SIGHUP);
    }

    /// The log of every SM of this scenario.
    pub fn log(&self) -> String {
        String::from_utf8_lossy_owned(fs::read(path("opensm.log")).unwrap_or_default())
    }

    /// The log's ERR lines.
    pub fn errors(&self) -> Vec<String> {
        self.log().lines().filter(|line| line.contains("ERR ")).map(str::to_owned).collect()
    }

    pub(crate) fn kill_all(&self) {
        self.running().clear();
    }

    fn signal(&self, signal: Signal) {
        self.running().first().expect("no SM is running").process.signal(signal);
    }

    fn running(&self) -> MutexGuard<'_, Vec<Instance>> {
        self.running.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
