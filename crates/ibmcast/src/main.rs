//! `ibmcast`: the multicast join agent for InfiniBand compute nodes, and its commands.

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

use clap::Parser;

fn main() -> ExitCode {
    let mut out = io::BufWriter::new(output::Stdout::default());
    let outcome = cli::Cli::parse().run(&mut out);
    let unwritten = out.flush().err().filter(|error| error.kind() != io::ErrorKind::BrokenPipe);
    exit::conclude(unwritten.map_or(outcome, |error| Err(error.into())))
}
