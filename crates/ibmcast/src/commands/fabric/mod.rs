//! `ibmcast fabric`

mod line;
mod text;

use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;
use ibmcast_diag::fabric::{self, Line, Selection, Vantage};
use ibmcast_proto::SaKey;

use super::findings::Level;
use super::input;
use crate::exit::Exit;
use crate::output::write_json;

/// A key is 20 characters at most. This keeps a wrong file, such as a device, from being read for ever.
const LONGEST_KEY_FILE: u64 = 256;

#[derive(Debug, clap::Args)]
pub(crate) struct Arguments {
    #[command(subcommand)]
    report: FabricReport,
    /// Ask from this adapter or port, such as mlx5_0 or mlx5_0/1 [default: the first active one]
    #[arg(long, global = true, value_name = "PORT")]
    port: Option<String>,
    /// A file that holds the SM's sa_key, or - for standard input; then one question lists all members
    #[arg(long, global = true, value_name = "FILE")]
    sa_key_file: Option<PathBuf>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

/// What `ibmcast fabric` can report.
#[derive(Debug, Clone, Copy, clap::Subcommand)]
pub enum FabricReport {
    /// List the groups and what fills the multicast table, or one group's members
    Groups {
        /// An IP address, an MGID or "broadcast"
        group: Option<Selection>,
    },
    /// List the ports by their number of groups, most first
    Ports,
    /// Read the switches' tables, and prove that every member reaches every receiver
    Check {
        /// An IP address, an MGID or "broadcast" [default: every group]
        group: Option<Selection>,
    },
}

pub(crate) fn run(arguments: &Arguments, out: &mut dyn Write) -> anyhow::Result<Exit> {
    let key = arguments.sa_key_file.as_deref().map(|path| {
        read_key(path).with_context(|| format!("cannot read a key from {}", input::name(path)))
    });
    let key = key.transpose()?;
    let (mut line, vantage) = line::open(arguments.port.as_deref(), key)?;
    let is_fine = arguments.report.write(&mut line, &vantage, arguments.json, out)?;
    Ok(if is_fine { Exit::Fine } else { Exit::Problem })
}

fn read_key(path: &Path) -> anyhow::Result<SaKey> {
    let mut bytes = Vec::new();
    input::open(path)?.take(LONGEST_KEY_FILE).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).parse()?)
}

impl FabricReport {
    /// Asks, prints the report, and returns whether all is well.
    pub fn write(
        self,
        line: &mut dyn Line,
        vantage: &Vantage,
        json: bool,
        out: &mut dyn Write,
    ) -> anyhow::Result<bool> {
        let failed = |error| Exit::Problem.because(error);
        match self {
            Self::Groups { group } => {
                let report = fabric::groups(line, vantage, group).map_err(failed)?;
                if json { write_json(&report, out) } else { text::groups(&report, out) }?;
                let severities = report.findings.iter().map(|it| it.explanation.severity);
                Ok(Level::Outage.judge(severities) == Exit::Fine)
            }
            Self::Ports => {
                let report = fabric::ports(line, vantage).map_err(failed)?;
                if json { write_json(&report, out) } else { text::ports(&report, out) }?;
                Ok(true)
            }
            Self::Check { group } => {
                let report = fabric::check(line, vantage, group).map_err(failed)?;
                if json { write_json(&report, out) } else { text::check(&report, out) }?;
                Ok(report.findings.is_empty())
            }
        }
    }
}
