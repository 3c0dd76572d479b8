//! `ibmcast run`: the daemon.

use std::path::Path;

use ibmcast_core::settings::Override;

use crate::daemon::{self, SettingsSource};
use crate::exit::Exit;
use crate::report::{LogOptions, start_logging};

#[derive(Debug, clap::Args)]
pub(crate) struct Arguments {
    /// Override a setting, everywhere or on one interface
    #[arg(short = 'o', long = "option", value_name = "[IFACE:]KEY=VALUE")]
    overrides: Vec<Override>,
    #[command(flatten)]
    log: LogOptions,
}

pub(crate) fn run(
    arguments: Arguments,
    socket: &Path,
    path: Option<&Path>,
) -> anyhow::Result<Exit> {
    let source = SettingsSource::new(path.map(Path::to_owned), arguments.overrides);
    let settings = source.load()?;
    start_logging(&arguments.log)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(daemon::run(settings, source, socket));
    runtime.shutdown_background();
    outcome.map_err(|error| Exit::Problem.because(error))?;
    Ok(Exit::Fine)
}
