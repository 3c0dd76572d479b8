//! Findings from a snapshot of one node.

mod daemon;
mod examination;
mod interface;
mod members;
mod port;
mod report;

use ibmcast_core::Severity;

pub use daemon::Daemon;
pub use examination::{Answers, Examination, ExaminedInterface, ExaminedPort, LinkState, Scope};
pub use report::{Check, Finding, InterfaceReport, Report};

use crate::cause::NodeFault;

const NODE: &str = "node";
const NO_ANSWER: &str = "the SA has not told";
const SETTINGS: &str = "settings";

/// Judges the node. `None` if the scope names an interface that it does not have.
pub fn diagnose(examination: &Examination, scope: Scope<'_>) -> Option<Report> {
    let mut report = Report::new(scope);
    let all = || examination.interfaces();
    if scope.only.is_some_and(|name| !all().any(|interface| interface.link.answers_to(name)))
        && all().next().is_some()
    {
        return None;
    }
    let wanted = |interface: &&ExaminedInterface| examination.is_wanted(interface, scope);
    let ports = examination
        .ports
        .iter()
        .map(|port| (port, port.interfaces.iter().filter(wanted).collect::<Vec<_>>()));
    let ports: Vec<_> = ports.filter(|(_, interfaces)| !interfaces.is_empty()).collect();

    for cause in
        examination.software.iter().chain(ports.iter().flat_map(|(port, _)| &port.software))
    {
        match cause {
            NodeFault::NotRoot if scope.local => {}
            _ => report.add(NODE, cause.explain()),
        }
    }
    if report.findings.is_empty() {
        report.pass("software", "modules, device files, permissions and verbs provider".into());
    }
    for (port, interfaces) in ports {
        let found_before = report.findings.len();
        if port::check(port, scope, &mut report) {
            interfaces
                .iter()
                .for_each(|interface| interface::check(interface, port, scope, &mut report));
            if !scope.local {
                port::check_mlids(port, &interfaces, &mut report);
            }
        }
        // While a bond has a working slave, another's fault stops no traffic.
        let covered = |interface: &&ExaminedInterface| {
            interface.link.bond.is_some()
                && !interface.link.carrier
                && all().any(|other| other.link.bond == interface.link.bond && other.link.carrier)
        };
        if interfaces.iter().all(covered) {
            for finding in &mut report.findings[found_before..] {
                finding.explanation.severity = finding.explanation.severity.min(Severity::Warning);
            }
        }
    }
    for cause in examination.unmatched.iter().filter(|_| scope.only.is_none()) {
        report.add(SETTINGS, cause.explain(None));
    }
    report.rank();
    Some(report)
}
