//! `ibmcast`: the multicast join agent for InfiniBand compute nodes, and its commands.
//!
//! This is a library only so that the fuzz targets and the benchmarks can reach its formats.

mod census;
mod cli;
mod commands;
mod control;
mod daemon;
mod examination;
mod exit;
mod metrics;
mod output;
mod replace;
mod report;
mod settings_files;

use std::io::{self, Write};
use std::process::ExitCode;

pub use commands::fabric::FabricReport;
pub use control::{Request as ControlRequest, Response as ControlResponse};
pub use daemon::read_state_file;
pub use report::Change;

/// Runs the command line.
pub fn main() -> ExitCode {
    let mut out = io::BufWriter::new(output::Stdout::default());
    let outcome = cli::Cli::from_arguments().run(&mut out);
    let unwritten = out.flush().err().filter(|error| error.kind() != io::ErrorKind::BrokenPipe);
    exit::conclude(unwritten.map_or(outcome, |error| Err(error.into())))
}
