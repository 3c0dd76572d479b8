//! `ibmcast status`

mod filter;
mod jobs;
mod text;

use std::io::{self, IsTerminal, Write};
use std::net::IpAddr;
use std::path::Path;

use ibmcast_core::settings::InterfaceName;
use ibmcast_core::status::Status;
use ibmcast_core::{GroupName, printable};
use ibmcast_proto::Mgid;
use serde::Serialize;

use crate::control::Client;
use crate::exit::Exit;
use crate::output::write_json;
use filter::Filter;

/// More of an interface's groups would push the problems off a screen.
const ROWS_ON_A_TERMINAL: usize = 25;

#[derive(Debug, clap::Args)]
pub(crate) struct Arguments {
    /// Only this interface or this bond's slaves; or only this group, by its address or MGID
    #[arg(value_name = "IFACE | GROUP", value_parser = subject)]
    subject: Option<Subject>,
    #[command(flatten)]
    filter: Filter,
    /// List every group on a terminal too
    #[arg(short, long)]
    all: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct WithJobs<'a> {
    #[serde(flatten)]
    status: &'a Status,
    jobs: Vec<jobs::Job<'a>>,
}

#[derive(Debug, Clone)]
enum Subject {
    Interface(InterfaceName),
    Group(GroupName),
}

fn subject(text: &str) -> Result<Subject, String> {
    match text.parse::<IpAddr>() {
        Ok(_) => text.parse().map(Subject::Group),
        Err(_) => {
            text.parse().map(Subject::Group).or_else(|_| text.parse().map(Subject::Interface))
        }
    }
}

pub(crate) fn run(
    arguments: &Arguments,
    socket: &Path,
    out: &mut dyn Write,
) -> anyhow::Result<Exit> {
    let mut status = match &arguments.subject {
        None => status_of(None, socket),
        Some(Subject::Interface(name)) => status_of(Some(name), socket),
        Some(Subject::Group(group)) => status_of_group(*group, socket),
    }?;
    arguments.filter.apply(&mut status);
    if arguments.json {
        write_json(&WithJobs { status: &status, jobs: jobs::sum_up(&status) }, out)?;
    } else {
        let all = arguments.all || !io::stdout().is_terminal();
        text::write(&status, if all { usize::MAX } else { ROWS_ON_A_TERMINAL }, out)?;
    }
    Ok(Exit::Fine)
}

/// The daemon's status, cut down to the interface or the bond's slaves if one is named.
pub(super) fn status_of(name: Option<&InterfaceName>, socket: &Path) -> anyhow::Result<Status> {
    let mut status = Client::status(socket)?;
    let Some(name) = name.map(InterfaceName::as_str) else {
        return Ok(status);
    };
    let Status { interfaces, unmanaged, ports, .. } = &mut status;
    interfaces
        .retain(|interface| interface.name == name || interface.bond.as_deref() == Some(name));
    unmanaged.retain(|interface| interface.name == name);
    ports.retain(|port| interfaces.iter().any(|interface| interface.port == port.name));
    let found = !interfaces.is_empty() || !unmanaged.is_empty();
    anyhow::ensure!(found, "{} is not an IPoIB interface", printable(name));
    Ok(status)
}

fn status_of_group(group: GroupName, socket: &Path) -> anyhow::Result<Status> {
    let mut status = Client::status(socket)?;
    for interface in &mut status.interfaces {
        let mgid = group.mgid(Mgid::broadcast_of(interface.pkey));
        interface.groups.retain(|listed| listed.mgid == mgid);
    }
    Ok(status)
}
