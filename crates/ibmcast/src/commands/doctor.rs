//! `ibmcast doctor`

use std::io::{self, Write};
use std::path::Path;

use ibmcast_core::Severity;
use ibmcast_core::settings::InterfaceName;
use ibmcast_core::status::Status;
use ibmcast_diag::cause::catalogue::{self, Source};
use ibmcast_diag::doctor::{Daemon, Report, Scope};
use ibmcast_proto::Gid;

use super::findings::{Level, Page, counted};
use crate::control::{Client, Request, Response};
use crate::examination::{examine, judge, visit_daemon};
use crate::exit::Exit;
use crate::output::{cell, write_json};
use crate::settings_files;

#[derive(Debug, clap::Args)]
pub(crate) struct Arguments {
    /// Only this interface, or this bond's slaves [default: every one that is up]
    #[arg(value_name = "IFACE")]
    interface: Option<InterfaceName>,
    /// For a health check: only this node's own faults, with at most three questions to the SA
    #[arg(long)]
    local: bool,
    /// Leave out the findings with this code
    #[arg(long, value_name = "CODE", value_delimiter = ',', value_parser = code)]
    ignore: Vec<String>,
    /// Exit with 1 for a finding of this rank or worse
    #[arg(long, value_name = "LEVEL", default_value = "outage")]
    fail_on: Level,
    /// Add the figures that differ between healthy nodes: groups and MLIDs
    #[arg(short, long)]
    verbose: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// A slip here would drain nodes for the very finding that was to be left out.
fn code(text: &str) -> Result<String, &'static str> {
    let mut examples = catalogue::examples().into_iter();
    examples
        .find(|(source, example)| {
            matches!(source, Source::Doctor | Source::Daemon) && example.code == text
        })
        .map(|(_, example)| example.code)
        .ok_or("write a code as doctor shows it in brackets, such as port-errors")
}

pub(crate) fn run(
    arguments: &Arguments,
    socket: &Path,
    settings: Option<&Path>,
    out: &mut dyn Write,
) -> anyhow::Result<Exit> {
    let only = arguments.interface.as_ref().map(InterfaceName::as_str);
    let scope = Scope { only, local: arguments.local, ..Scope::default() };
    let Visit { mut report, otherwise, .. } = visit(scope, socket, settings)?;
    report.ignore(&arguments.ignore);
    if arguments.json {
        write_json(&report, out)
    } else {
        write_text(&report, arguments.verbose, &mut Page::new(out))
    }?;
    let severities = report.findings.iter().map(|finding| finding.explanation.severity);
    Ok(match arguments.fail_on.judge(severities) {
        Exit::Fine => otherwise,
        problem => problem,
    })
}

pub(super) struct Visit {
    pub(super) report: Report,
    pub(super) status: Option<Status>,
    /// The exit status if the report is good: [`Exit::NoDaemon`] where nobody could ask the SA.
    otherwise: Exit,
}

/// Only root may ask the SA, so anyone else asks the daemon to, unless the visit is a local one.
pub(super) fn visit(
    scope: Scope<'_>,
    socket: &Path,
    settings: Option<&Path>,
) -> anyhow::Result<Visit> {
    let (mut daemon, settings) = (visit_daemon(socket), settings_files::load(settings, &[]));
    let needs_daemon = !nix::unistd::geteuid().is_root() && !scope.local;
    let (mut report, otherwise) = if needs_daemon && matches!(daemon, Daemon::Running(_)) {
        match Client::ask(socket, &Request::Doctor(scope.only.map(str::to_owned)))?.receive()? {
            Response::Report(report) => {
                // Its examination was an audit too.
                daemon = visit_daemon(socket);
                (report, Exit::Fine)
            }
            _ => return Err(Client::misunderstood().into()),
        }
    } else {
        let examination = examine(settings.as_ref().unwrap_or(&Default::default()), scope, None)
            .map_err(|error| Exit::Problem.because(error))?;
        let report = judge(&examination, scope).map_err(anyhow::Error::msg)?;
        if let Daemon::Running(status) = &daemon
            && have_audited(examination.ports_to_audit(status), socket)
        {
            daemon = visit_daemon(socket);
        }
        (report, if needs_daemon { Exit::NoDaemon } else { Exit::Fine })
    };
    if let Err(error) = settings {
        match error.downcast_ref::<io::Error>().map(io::Error::kind) {
            Some(io::ErrorKind::PermissionDenied) => report.add_unreadable_settings(),
            _ => report.add_invalid_settings(format!("{error:#}")),
        }
    }
    report.add_daemon(&daemon, scope);
    let status = if let Daemon::Running(status) = daemon { Some(status) } else { None };
    Ok(Visit { report, status, otherwise })
}

/// True if the daemon has audited any of these ports.
fn have_audited(ports: Vec<Gid>, socket: &Path) -> bool {
    let audit = |port| Client::ask(socket, &Request::Audit(port))?.receive();
    ports.into_iter().flat_map(audit).count() > 0
}

fn write_text(report: &Report, verbose: bool, page: &mut Page<'_>) -> io::Result<()> {
    for finding in &report.findings {
        page.finding(&finding.place, &finding.explanation)?;
        if finding.alike > 0 {
            page.indented(format_args!("and likewise {}", counted(finding.alike, "more group")))?;
        }
    }
    for passed in &report.passed {
        page.passed(format_args!("{:11}{}", passed.check, passed.text))?;
    }
    for skipped in &report.skipped {
        page.skipped(format_args!("{:11}{}", skipped.check, skipped.text))?;
    }
    for interface in report.interfaces.iter().filter(|_| verbose) {
        let figures = format!(
            "{} on {}: {} of {} MLIDs in use; it receives {} and only sends to {}",
            interface.name,
            interface.port,
            cell(interface.mlids_in_use),
            cell(interface.mlid_capacity),
            counted(interface.receivers, "group"),
            interface.senders
        );
        page.ranked(Severity::Info, figures)?;
    }
    Ok(())
}
