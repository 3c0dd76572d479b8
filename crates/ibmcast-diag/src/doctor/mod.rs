//! Findings from a snapshot of one node.

mod examination;
mod interface;
mod members;
mod port;
mod report;

use ibmcast_core::Severity;

pub use examination::{Answers, Examination, ExaminedInterface, ExaminedPort, LinkState};
pub use report::{Finding, InterfaceReport, Passed, Report};

use crate::cause::NodeFault;

const NODE: &str = "node";

/// Judges the node, or `only` one interface or one bond's slaves. `None` if there is no such one.
pub fn diagnose(examination: &Examination, only: Option<&str>) -> Option<Report> {
    let mut report = Report::default();
    let all = || examination.ports.iter().flat_map(|port| &port.interfaces);
    if only.is_some_and(|name| !all().any(|interface| interface.link.answers_to(name)))
        && all().next().is_some()
    {
        return None;
    }
    // A port that nobody uses is no fault, unless it is asked about or there is no other.
    let any_up = all().any(|interface| interface.link.up);
    let wanted = |interface: &&ExaminedInterface| match only {
        Some(name) => interface.link.answers_to(name),
        None => interface.link.up || !any_up,
    };
    let ports = examination
        .ports
        .iter()
        .map(|port| (port, port.interfaces.iter().filter(wanted).collect::<Vec<_>>()));
    let ports: Vec<_> = ports.filter(|(_, interfaces)| !interfaces.is_empty()).collect();

    for cause in
        examination.software.iter().chain(ports.iter().flat_map(|(port, _)| &port.software))
    {
        report.add(NODE, cause.explain());
    }
    if report.findings.is_empty() {
        report.pass("software", "modules, device files, permissions and verbs provider".into());
    }
    for (port, interfaces) in ports {
        let found_before = report.findings.len();
        if port::check(port, &mut report) {
            interfaces.iter().for_each(|interface| interface::check(interface, port, &mut report));
            port::check_mlids(port, &interfaces, &mut report);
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
    for name in examination.pinned_interfaces.iter().filter(|_| only.is_none()) {
        if !all().any(|interface| interface.link.answers_to(name)) {
            report.add("settings", NodeFault::PinWithoutInterface(name.clone()).explain());
        }
    }
    report.rank();
    Some(report)
}
