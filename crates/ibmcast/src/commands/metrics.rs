//! `ibmcast metrics`

use std::io::Write;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::Context;

use crate::control::Client;
use crate::exit::Exit;
use crate::metrics;
use crate::replace::replace_file;

#[derive(Debug, clap::Args)]
pub(crate) struct Arguments {
    /// Replace this file in one step, for node_exporter's textfile collector
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Keep running, and serve /metrics over HTTP at an address such as 127.0.0.1:9711
    #[arg(long, value_name = "ADDRESS:PORT", conflicts_with = "output")]
    listen: Option<SocketAddr>,
}

pub(crate) fn run(
    arguments: &Arguments,
    socket: &Path,
    out: &mut dyn Write,
) -> anyhow::Result<Exit> {
    if let Some(address) = arguments.listen {
        metrics::serve(address, socket).map_err(|error| Exit::Problem.because(error))?;
        return Ok(Exit::Fine);
    }
    // With no daemon there is still `ibmcast_up 0` to write, in place of stale figures.
    let status = Client::status(socket);
    let text = metrics::render(status.as_ref().ok())?;
    match &arguments.output {
        Some(path) => {
            // The collector runs as another user.
            replace_file(path, text.as_bytes(), 0o644)
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        None => out.write_all(text.as_bytes())?,
    }
    status?;
    Ok(Exit::Fine)
}
