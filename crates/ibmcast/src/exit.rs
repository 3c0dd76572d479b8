//! Exit statuses, and the one place where an error reaches the user.

use std::io::{self, Write};
use std::process::ExitCode;

/// How a command ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Exit {
    Fine = 0,
    Problem = 1,
    BadInput = 2,
    NoDaemon = 3,
}

/// An error with an exit status of its own. Any other error means bad usage or input.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub(crate) struct Failure {
    pub(crate) exit: Exit,
    message: String,
}

impl Exit {
    pub(crate) fn because(self, message: impl std::fmt::Display) -> Failure {
        Failure { exit: self, message: format!("{message:#}") }
    }
}

pub(crate) fn conclude(outcome: anyhow::Result<Exit>) -> ExitCode {
    let exit = outcome.unwrap_or_else(|error| {
        // A reader such as `head` has had all that it wants.
        if error
            .downcast_ref::<io::Error>()
            .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
        {
            return Exit::Fine;
        }
        let _ = writeln!(io::stderr(), "ibmcast: {error:#}");
        error.downcast_ref::<Failure>().map_or(Exit::BadInput, |failure| failure.exit)
    });
    ExitCode::from(exit as u8)
}
