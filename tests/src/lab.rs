//! A scenario's fabric, from set-up to teardown.

use std::fmt::Display;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;

use crate::kernel_log::{self, KernelLog};
use crate::process::{run, shell};
use crate::{
    Fabric, Host, Oddity, Output, SCRATCH, Sa, Sm, Tree, Wire, agent, fabric, secs, sleep,
};

/// The guest has room for one fabric.
static IN_USE: Mutex<()> = Mutex::new(());

/// How much of each log a failed scenario prints.
const REPORTED_LINES: usize = 60;

/// How far [`LabBuilder::start`] goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    NoAdapters,
    NoSm,
    NoCarrier,
    Running,
}

/// A lab that has yet to start.
#[derive(Debug)]
#[must_use = "nothing happens before `start`"]
pub struct LabBuilder {
    hosts: usize,
    spare_adapters: usize,
    dual_port: bool,
    mlids: usize,
    tree: Option<Tree>,
    busy_sm: bool,
    odd_adapters: Vec<(usize, Oddity)>,
    partitions: String,
    sm_options: String,
    links_up: bool,
    stage: Stage,
}

impl LabBuilder {
    /// Sets the number of hosts; 4 by default. The fabric has room for 15 ports.
    pub fn hosts(mut self, count: usize) -> Self {
        self.hosts = count;
        self
    }

    /// Adds adapters after the hosts' own, for [`Host::take_interface`].
    pub fn spare_adapters(mut self, count: usize) -> Self {
        self.spare_adapters = count;
        self
    }

    /// Gives the last adapter a second port, for [`Host::take_interface`]. Its interface, and
    /// the port wherever the lab speaks of an adapter, has the next free number.
    pub fn dual_port(mut self) -> Self {
        self.dual_port = true;
        self
    }

    /// Sets the size of the switch's multicast table, up to 16,384.
    pub fn mlids(mut self, count: usize) -> Self {
        self.mlids = count;
        self
    }

    /// Has OpenSM share the processor. At real-time priority it would rewrite a large table for each
    /// join before the next could come, and stall the senders meanwhile.
    pub fn busy_sm(mut self) -> Self {
        self.busy_sm = true;
        self
    }

    /// Puts a tree of switches in place of the one, and gives them tables of [`Tree::MLIDS`].
    pub fn tree(mut self, tree: Tree) -> Self {
        self.tree = Some(tree);
        self.busy_sm |= tree != Tree::Bare;
        self.mlids(Tree::MLIDS)
    }

    /// Makes one adapter, other than the SM's, of another kind.
    pub fn odd_adapter(mut self, adapter: usize, oddity: Oddity) -> Self {
        self.odd_adapters.push((adapter, oddity));
        self
    }

    /// Sets the text of `partitions.conf`.
    pub fn partitions(mut self, text: &str) -> Self {
        self.partitions = text.to_owned();
        self
    }

    /// Sets the text of `opensm.conf`.
    pub fn sm_options(mut self, text: &str) -> Self {
        self.sm_options = text.to_owned();
        self
    }

    /// Leaves the hosts' interfaces down, with their addresses.
    pub fn links_down(mut self) -> Self {
        self.links_up = false;
        self
    }

    /// Does not wait for carrier, as on a partition with no broadcast group.
    pub fn without_carrier(mut self) -> Self {
        self.stage = Stage::NoCarrier;
        self
    }

    /// Starts no SM.
    pub fn without_sm(mut self) -> Self {
        self.stage = Stage::NoSm;
        self
    }

    /// Starts hosts that have no InfiniBand device until [`Lab::add_adapters`], and no SM.
    pub fn without_adapters(mut self) -> Self {
        self.stage = Stage::NoAdapters;
        self
    }

    /// Builds the lab.
    pub fn start(self) -> Lab {
        assert!(
            Path::new(fabric::MODULE).exists(),
            "this runs only in the lab's guest: make scenarios"
        );
        let fabric = Fabric::new(
            self.hosts + self.spare_adapters,
            self.dual_port,
            self.mlids,
            self.tree,
            self.odd_adapters,
        );
        let mut lab = Lab {
            _alone: IN_USE.lock().unwrap_or_else(PoisonError::into_inner),
            kernel_log: KernelLog::from_now_on(),
            sm: Sm::new(self.busy_sm),
            sa: Sa::new(fabric.ports()),
            fabric,
            hosts: Vec::new(),
            links_up: self.links_up,
        };
        fs::create_dir(SCRATCH).expect("creating the scenario's directory");
        // Every time, since a scenario may have unloaded one.
        run(Command::new("modprobe").args([
            "-a",
            "ib_umad",
            "ib_uverbs",
            "rdma_ucm",
            "ib_ipoib",
            "tun",
        ]));
        lab.sm.write_options(&self.sm_options);
        let other_groups = self.tree.map(Tree::other_groups).unwrap_or_default();
        lab.sm.write_partitions(&(self.partitions + &other_groups));
        lab.hosts = Host::create_all(self.hosts);

        if self.stage != Stage::NoAdapters {
            lab.add_adapters();
        }
        if matches!(self.stage, Stage::NoCarrier | Stage::Running) {
            lab.sm.start();
            lab.fabric.wait_until_active();
        }
        if self.stage == Stage::Running && self.links_up {
            lab.wait_for_hosts();
        }
        lab
    }
}

/// A fresh fabric with its SM and hosts.
///
/// Dropping it takes everything down. That fails the scenario if the kernel has warned or the wire
/// log has overflowed, and prints the logs if the scenario has failed.
#[derive(Debug)]
pub struct Lab {
    /// OpenSM.
    pub sm: Sm,
    /// The SA's records.
    pub sa: Sa,
    /// The cables, the switches and their faults.
    pub fabric: Fabric,
    hosts: Vec<Host>,
    links_up: bool,
    kernel_log: KernelLog,
    _alone: MutexGuard<'static, ()>,
}

impl Lab {
    /// Four hosts that are ready for traffic, with OpenSM on adapter 0.
    pub fn start() -> Self {
        Self::builder().start()
    }

    /// Describes another lab.
    pub fn builder() -> LabBuilder {
        LabBuilder {
            hosts: 4,
            spare_adapters: 0,
            dual_port: false,
            mlids: Fabric::MLIDS,
            tree: None,
            busy_sm: false,
            odd_adapters: Vec::new(),
            partitions: "Default=0x7fff, ipoib : ALL=full ;".to_owned(),
            sm_options: String::new(),
            links_up: true,
            stage: Stage::Running,
        }
    }

    /// Host `index`, from 0.
    #[track_caller]
    pub fn host(&self, index: usize) -> Host {
        self.hosts[index]
    }

    /// Loads the fabric and gives each host its interface, after [`LabBuilder::without_adapters`].
    pub fn add_adapters(&self) {
        self.fabric.load();
        Host::take_interfaces(&self.hosts);
        for host in &self.hosts {
            host.configure_interface(self.links_up);
        }
    }

    /// Waits until every host has carrier and has announced itself.
    #[track_caller]
    pub fn wait_for_hosts(&self) {
        for host in &self.hosts {
            host.wait_for_carrier(&host.interface());
        }
        // Duplicate address detection takes up to two seconds, and joins groups on its way.
        sleep(secs(3));
    }

    /// Everything that has crossed the wire since the lab started.
    #[track_caller]
    pub fn wire(&self) -> Wire {
        assert_eq!(self.fabric.wire_overflows(), 0, "the wire log has overflowed");
        self.fabric.wire()
    }

    /// Returns what went wrong on the way.
    fn take_down(&mut self) -> Vec<String> {
        let mut problems = Vec::new();
        self.sm.kill_all();
        if self.fabric.is_loaded() {
            if self.fabric.wire_overflows() > 0 {
                problems.push("the wire log overflowed; read it more often".to_owned());
            }
            let unloaded = self.fabric.unload();
            if !unloaded.success() {
                problems.push(format!("something still uses the fabric: {}", unloaded.stderr));
            }
        }
        let cleared = Output::of(&mut shell(&format!(
            "/bin/ip -all netns delete && rm -rf {SCRATCH} &&
             if [ ! -d /run/systemd/system ]; then
               find /sys/fs/cgroup -mindepth 1 -depth -type d | xargs -r rmdir
             fi"
        )));
        if !cleared.success() {
            problems.push(format!("cannot clear up: {}", cleared.stderr));
        }
        problems
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        let agent_logs = agent::all_logs();
        let sm_errors = self.sm.errors();
        let fabric =
            self.fabric.is_loaded().then(|| (self.fabric.wire(), self.fabric.ring_losses()));

        let mut problems = self.take_down();
        let kernel_lines = self.kernel_log.new_lines();
        problems.extend(kernel_lines.iter().filter(|line| kernel_log::is_trouble(line)).cloned());
        if problems.is_empty() && !thread::panicking() {
            return;
        }

        for (name, log) in agent_logs {
            print_end(&name, &log.lines().collect::<Vec<_>>());
        }
        if let Some((wire, ring_losses)) = fabric {
            print_end("wire log", &wire.events);
            eprintln!("--- lost at a full receive ring, by adapter: {ring_losses:?}");
        }
        print_end("OpenSM's errors", &sm_errors);
        print_end("kernel log", &kernel_lines);
        print_end("problems of the lab", &problems);
        assert!(thread::panicking(), "{}", problems.join("\n"));
    }
}

fn print_end(title: &str, lines: &[impl Display]) {
    let end = &lines[lines.len().saturating_sub(REPORTED_LINES)..];
    eprintln!("--- {title} (the last {} of {} lines)", end.len(), lines.len());
    for line in end {
        eprintln!("{line}");
    }
}
