//! `ibmcast wait`: for units and scripts that must start after the daemon is ready.

use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use crate::control::{Client, Request, Response};
use crate::exit::{Exit, Failure};
use crate::output::write_json;

const POLL: Duration = Duration::from_millis(50);

#[derive(Debug, clap::Args)]
pub(crate) struct Arguments {
    /// Give up after this long
    #[arg(long, default_value = "30s", value_name = "TIME", value_parser = humantime::parse_duration)]
    timeout: Duration,
    /// Print what is still missing as JSON
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(
    arguments: &Arguments,
    socket: &Path,
    out: &mut dyn Write,
) -> anyhow::Result<Exit> {
    let missing = ask_until_ready(socket, &Request::Readiness, arguments.timeout)?;
    if arguments.json {
        write_json(&serde_json::json!({ "waiting_for": missing }), out)?;
    }
    judge(&missing)?;
    Ok(Exit::Fine)
}

pub(super) fn judge(missing: &[String]) -> Result<(), Failure> {
    match missing {
        [] => Ok(()),
        _ => Err(Exit::Problem.because(format!("not ready: {}", missing.join("; ")))),
    }
}

/// Returns what is missing when the time is up.
pub(super) fn ask_until_ready(
    socket: &Path,
    question: &Request,
    timeout: Duration,
) -> Result<Vec<String>, Failure> {
    let ask = |patience| match Client::send(socket, question, Some(patience))?.receive()? {
        Response::WaitingFor(missing) => Ok(missing),
        _ => Err(Client::misunderstood()),
    };
    repeat(timeout, ask, |answer| answer.as_ref().is_ok_and(Vec::is_empty))
}

/// Repeats an `attempt`, which is told how long it may take, until its outcome `is_final` or the
/// time is up.
pub(super) fn repeat<T>(
    timeout: Duration,
    attempt: impl Fn(Duration) -> T,
    is_final: impl Fn(&T) -> bool,
) -> T {
    let started = Instant::now();
    loop {
        let left = timeout.saturating_sub(started.elapsed());
        let outcome = attempt(left.max(Duration::from_secs(1)));
        if is_final(&outcome) || started.elapsed() >= timeout {
            return outcome;
        }
        std::thread::sleep(POLL.min(left));
    }
}
