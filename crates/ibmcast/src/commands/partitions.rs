//! `ibmcast partitions`: checking OpenSM's partitions.conf, and writing lines for it.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use ibmcast_core::cause::words::group_name;
use ibmcast_core::status::Status;
use ibmcast_diag::doctor::Report;
use ibmcast_diag::partitions::{self, Checked, DefinedGroup};
use ibmcast_proto::{GroupAttributes, Mgid};

use super::findings::{Level, Page};
use super::{doctor, input};
use crate::control::Client;
use crate::exit::Exit;
use crate::output::{cell, table, write_json};

const LARGEST_MIB: u64 = 16;
const COLUMNS: [&str; 10] =
    ["P_KEY", "MGID", "GROUP", "RATE", "MTU", "Q_KEY", "SL", "TCLASS", "FLOWLABEL", "LINE"];

#[derive(Debug, clap::Subcommand)]
pub(crate) enum PartitionsCommand {
    /// Say where OpenSM will not do what the file means, and which groups it will create
    Check {
        /// partitions.conf, or - for standard input
        file: PathBuf,
        /// opensm.conf has `qos TRUE`, without which sl= becomes 0
        #[arg(long)]
        qos: bool,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Print the lines that would define the groups that this node receives, sends to or pins
    Suggest {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
}

pub(crate) fn run(
    command: &PartitionsCommand,
    socket: &Path,
    settings: Option<&Path>,
    out: &mut dyn Write,
) -> anyhow::Result<Exit> {
    match command {
        PartitionsCommand::Check { file, qos, json } => {
            let name = input::name(file);
            let checked = partitions::check(
                &read(file).with_context(|| format!("cannot read {name}"))?,
                *qos,
            );
            if *json { write_json(&checked, out) } else { write_checked(&checked, &name, out) }?;
            Ok(Level::Warning
                .judge(checked.findings.iter().map(|finding| finding.explanation.severity)))
        }
        PartitionsCommand::Suggest { json } => {
            let (report, _) = doctor::report(None, socket, settings)?;
            let lines = suggestions(&report, &Client::status(socket).unwrap_or_default());
            if lines.is_empty() {
                return Err(Exit::Problem.because("no IPoIB interface has a working broadcast group to take values from; run `ibmcast doctor`").into());
            }
            if *json {
                write_json(&serde_json::json!({ "lines": lines }), out)?;
            } else {
                writeln!(
                    out,
                    "# Add to a partitions.conf that names these partitions' members.\n{}",
                    lines.join("\n")
                )?;
            }
            Ok(Exit::Fine)
        }
    }
}

/// The bytes are not decoded, since OpenSM does not either.
fn read(path: &Path) -> anyhow::Result<Vec<u8>> {
    let (mut bytes, limit) = (Vec::new(), LARGEST_MIB << 20);
    input::open(path)?.take(limit + 1).read_to_end(&mut bytes)?;
    ensure!(!bytes.contains(&0), "it is binary or UTF-16; OpenSM reads plain ASCII");
    ensure!(
        bytes.len() as u64 <= limit,
        "it is larger than {LARGEST_MIB} MiB, so it is not a partitions.conf"
    );
    Ok(bytes)
}

fn write_checked(checked: &Checked, name: &str, out: &mut dyn Write) -> io::Result<()> {
    let mut page = Page::new(out);
    for finding in &checked.findings {
        let place = finding.line.map_or_else(|| name.to_owned(), |line| format!("{name}:{line}"));
        page.finding(place, &finding.explanation)?;
    }
    if checked.findings.is_empty() {
        page.passed(format_args!("{name}: OpenSM will do what it says"))?;
    }
    match checked.groups.as_slice() {
        [] => writeln!(out, "\nOpenSM will create no group."),
        groups => write!(out, "\n{}", table(&COLUMNS, groups.iter().map(row))),
    }
}

fn row(group: &DefinedGroup) -> Vec<String> {
    let values = group.attributes;
    vec![
        group.pkey.to_string(),
        group.mgid.to_string(),
        cell(group.mgid.is_ipoib().then(|| group_name(group.mgid))),
        values.rate.to_string(),
        values.mtu.to_string(),
        values.qkey.to_string(),
        values.sl.to_string(),
        values.tclass.to_string(),
        values.flow_label.to_string(),
        cell(group.line),
    ]
}

/// The daemon adds the groups that senders were refused, of which the SA knows nothing.
fn suggestions(report: &Report, status: &Status) -> Vec<String> {
    let mut by_partition: BTreeMap<Mgid, (GroupAttributes, BTreeMap<Mgid, GroupAttributes>)> =
        BTreeMap::new();
    for interface in &report.interfaces {
        let (_, groups) = by_partition
            .entry(interface.broadcast)
            .or_insert((interface.attributes, BTreeMap::new()));
        let known = status
            .interfaces
            .iter()
            .filter(|known| known.name == interface.name)
            .flat_map(|known| &known.groups);
        let usable = known
            .map(|group| group.mgid)
            .filter(|mgid| mgid.is_ipoib() && !mgid.is_foreign_to(interface.broadcast));
        groups.extend(usable.map(|mgid| (mgid, interface.attributes)));
        groups.extend(&interface.groups);
        // Each host has its own, which it creates itself.
        groups.retain(|mgid, _| !mgid.is_solicited_node());
    }
    by_partition
        .iter()
        .flat_map(|(&broadcast, (values, groups))| partitions::suggest(broadcast, *values, groups))
        .collect()
}
