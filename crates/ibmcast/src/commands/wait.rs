//! `ibmcast wait`: for units and scripts that must start after the daemon is ready.

use std::path::Path;
use std::time::{Duration, Instant};

use crate::control::{Client, Request, Response};
use crate::exit::{Exit, Failure};

const POLL: Duration = Duration::from_millis(50);

#[derive(Debug, clap::Args)]
pub(crate) struct Arguments {
    /// Give up after this long
    #[arg(long, default_value = "30s", value_name = "TIME", value_parser = humantime::parse_duration)]
    timeout: Duration,
}

pub(crate) fn run(arguments: &Arguments, socket: &Path) -> anyhow::Result<Exit> {
    let started = Instant::now();
    loop {
        let left = arguments.timeout.saturating_sub(started.elapsed());
        match check(socket, left.max(Duration::from_secs(1))) {
            Ok(()) => return Ok(Exit::Fine),
            Err(failure) if started.elapsed() >= arguments.timeout => return Err(failure.into()),
            Err(_) => std::thread::sleep(POLL.min(left)),
        }
    }
}

fn check(socket: &Path, patience: Duration) -> Result<(), Failure> {
    match Client::send(socket, &Request::Readiness, Some(patience))?.receive()? {
        Response::WaitingFor(missing) if missing.is_empty() => Ok(()),
        Response::WaitingFor(missing) => {
            Err(Exit::Problem.because(format!("not ready: {}", missing.join("; "))))
        }
        _ => Err(Client::misunderstood()),
    }
}
