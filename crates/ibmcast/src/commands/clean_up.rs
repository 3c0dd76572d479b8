//! `ibmcast clean-up`

use super::run::run_logged;
use crate::daemon;
use crate::exit::Exit;
use crate::report::LogOptions;

pub(crate) fn run(log: &LogOptions) -> anyhow::Result<Exit> {
    run_logged(log, daemon::remove_leftovers())
}
