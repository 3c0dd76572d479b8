//! `ibmcast metrics`

use std::fs::Permissions;
use std::io::{self, Write};
use std::net::SocketAddr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Context;

use crate::control::Client;
use crate::exit::Exit;
use crate::metrics;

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
            replace(path, &text).with_context(|| format!("cannot write {}", path.display()))?;
        }
        None => out.write_all(text.as_bytes())?,
    }
    status?;
    Ok(Exit::Fine)
}

fn replace(path: &Path, text: &str) -> io::Result<()> {
    // Renaming over /dev/stdout or the like would destroy it.
    if path.symlink_metadata().is_ok_and(|about| !about.is_file()) {
        return Err(io::Error::other("it is not a regular file"));
    }
    let path = std::path::absolute(path)?;
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
    file.write_all(text.as_bytes())?;
    // The collector runs as another user.
    file.as_file().set_permissions(Permissions::from_mode(0o644))?;
    file.persist(path)?;
    Ok(())
}
