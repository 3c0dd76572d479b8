//! `ibmcast clean-up`

use std::path::Path;

use crate::daemon;
use crate::exit::Exit;
use crate::report::{LogOptions, Reporter, start_logging};

pub(crate) fn run(log: &LogOptions, socket: &Path) -> anyhow::Result<Exit> {
    start_logging(log)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let reporter = Reporter::start()?;
    let outcome = runtime.block_on(daemon::remove_leftovers(socket, &reporter));
    reporter.finish();
    outcome.map_err(|error| Exit::Problem.because(error))?;
    Ok(Exit::Fine)
}
