//! `ibmcast doctor`

use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use ibmcast_core::Severity;
use ibmcast_core::settings::InterfaceName;
use ibmcast_diag::doctor::Report;

use super::findings::{Level, Page, counted};
use crate::control::{Client, Request, Response};
use crate::examination::{examine, judge};
use crate::exit::Exit;
use crate::output::{cell, write_json};
use crate::settings_files;

/// With the waits for a silent SA, a hung daemon still keeps the command under ten seconds.
const DAEMON_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Debug, clap::Args)]
pub(crate) struct Arguments {
    /// Only this interface, or this bond's slaves [default: every one that is up]
    #[arg(value_name = "IFACE")]
    interface: Option<InterfaceName>,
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

pub(crate) fn run(
    arguments: &Arguments,
    socket: &Path,
    settings: Option<&Path>,
    out: &mut dyn Write,
) -> anyhow::Result<Exit> {
    let (mut report, otherwise) =
        report(arguments.interface.as_ref().map(InterfaceName::as_str), socket, settings)?;
    if let Ok(status) = Client::status_within(socket, DAEMON_PATIENCE) {
        report.add_status(&status);
    }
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

/// Only root may ask the SA, so anyone else asks the daemon. If there is none, the report covers
/// what any user can see, and comes with [`Exit::NoDaemon`].
pub(super) fn report(
    only: Option<&str>,
    socket: &Path,
    settings: Option<&Path>,
) -> anyhow::Result<(Report, Exit)> {
    let mut exit = Exit::Fine;
    if !nix::unistd::geteuid().is_root() {
        match Client::ask(socket, &Request::Doctor(only.map(str::to_owned)))
            .and_then(|mut client| client.receive())
        {
            Ok(Response::Report(report)) => return Ok((report, exit)),
            Ok(_) => return Err(Client::misunderstood().into()),
            Err(failure) if failure.exit == Exit::NoDaemon => exit = Exit::NoDaemon,
            Err(failure) => return Err(failure.into()),
        }
    }
    let snapshot = examine(&settings_files::load(settings, &[])?, only)
        .map_err(|error| Exit::Problem.because(error))?;
    Ok((judge(&snapshot, only).map_err(anyhow::Error::msg)?, exit))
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
