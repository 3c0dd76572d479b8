//! The daemon and its settings: whether it runs, and the troubles that only it knows of.

use ibmcast_core::status::{Explanation, InterfaceStatus, Status};
use ibmcast_core::{Cause, Severity};

use super::{NODE, Report, SETTINGS, Scope};
use crate::cause::NodeFault;

/// Of an interface's problems, those that are this node's own.
const LOCAL_PROBLEMS: [&str; 2] = ["no-gate", "cannot-hold"];

/// What came of asking the daemon for its status.
#[derive(Debug)]
pub enum Daemon {
    /// It answered.
    Running(Status),
    /// It took the connection, and did not answer.
    Hung,
    /// There is none, though its unit is enabled.
    Stopped,
    /// There is none, and none is meant to run.
    Unused,
    /// It would not tell, for this reason.
    Unwilling(String),
}

impl Report {
    /// Adds that the settings files have a mistake, and were left out of the examination.
    pub fn add_invalid_settings(&mut self, reason: String) {
        self.add(SETTINGS, NodeFault::SettingsInvalid(reason).explain());
        self.rank();
    }

    /// Adds that this user may not read the settings files.
    pub fn add_unreadable_settings(&mut self) {
        self.skip(SETTINGS, "you may not read the files");
    }

    /// Adds the daemon's state, and what it knows of the interfaces in this report.
    pub fn add_daemon(&mut self, daemon: &Daemon, scope: Scope<'_>) {
        match daemon {
            Daemon::Running(status) => self.add_status(status, scope),
            Daemon::Hung => self.add(NODE, NodeFault::DaemonHung.explain()),
            Daemon::Stopped => self.add(NODE, NodeFault::DaemonStopped.explain()),
            Daemon::Unused => {}
            Daemon::Unwilling(reason) => self.skip("daemon", reason),
        }
        self.rank();
    }

    fn add_status(&mut self, status: &Status, scope: Scope<'_>) {
        let known: Vec<_> =
            self.findings.iter().map(|finding| finding.explanation.code.clone()).collect();
        let is_news =
            |why: &&Explanation| why.severity >= Severity::Warning && !known.contains(&why.code);
        let is_asked_about = |name: &str| scope.only.is_none_or(|only| only == name);
        let examined: Vec<_> =
            self.interfaces.iter().map(|interface| interface.name.clone()).collect();
        let is_examined = |interface: &&InterfaceStatus| match scope.local {
            true => {
                is_asked_about(&interface.name)
                    || interface.bond.as_deref().is_some_and(is_asked_about)
            }
            false => examined.contains(&interface.name),
        };
        for interface in status.interfaces.iter().filter(is_examined) {
            let counts = |problem: &&Explanation| {
                !scope.local || LOCAL_PROBLEMS.contains(&problem.code.as_str())
            };
            for problem in interface.problems.iter().filter(is_news).filter(counts) {
                self.add(&interface.name, problem.clone());
            }
            for group in interface.groups.iter().filter(|_| !scope.local) {
                if let Some(why) = group.why.as_ref().filter(is_news) {
                    self.add_about(&interface.name, group.mgid, why.clone());
                }
            }
        }
        for port in status.ports.iter().filter(|_| !scope.local) {
            let mut interfaces = status.interfaces.iter().filter(is_examined);
            if interfaces.any(|interface| interface.port == port.name) {
                let unaccounted = port.problems.iter().filter(|it| it.code == Cause::UNACCOUNTED);
                unaccounted.for_each(|problem| self.add(&port.name, problem.clone()));
            }
        }
        for interface in status.unmanaged.iter().filter(|interface| is_asked_about(&interface.name))
        {
            self.add(&interface.name, interface.problem.clone());
        }
        for problem in status.problems.iter().filter(|_| scope.only.is_none()) {
            self.add(SETTINGS, problem.clone());
        }
    }
}
