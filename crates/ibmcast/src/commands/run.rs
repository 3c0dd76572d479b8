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
    run_logged(&arguments.log, daemon::run(settings, source, socket))
}

/// Nothing that fails from here on is bad input, after which the unit would not restart.
pub(super) fn run_logged(
    log: &LogOptions,
    work: impl Future<Output = anyhow::Result<()>>,
) -> anyhow::Result<Exit> {
    let outcome = start_logging(log).and_then(|()| {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let outcome = runtime.block_on(work);
        runtime.shutdown_background();
        outcome
    });
    outcome.map_err(|error| Exit::Problem.because(error))?;
    Ok(Exit::Fine)
}
