//! `ibmcast partitions`: checking OpenSM's partitions.conf, and changing it.

mod suggest;

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use ibmcast_core::cause::words::group_name;
use ibmcast_diag::partitions::{self, Checked, DefinedGroup};

use super::findings::{Level, Page};
use super::input;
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
    /// Print the whole file with groups, members or IPoIB added, and all else as it was
    Suggest(suggest::Arguments),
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
        PartitionsCommand::Suggest(arguments) => suggest::run(arguments, socket, settings, out),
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
