//! `ibmcast explain`

mod read;
mod text;

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use ibmcast_diag::log::{LineCounts, LogReader};
use ibmcast_diag::value;

use read::read_log;
use text::{write_summary, write_value};

use super::findings::{Level, Page};
use super::input;
use crate::exit::Exit;
use crate::output::write_json;

#[derive(Debug, clap::Args)]
pub(crate) struct Arguments {
    /// Logs of the SM or the kernel, compressed or not, or lines of them; or an MGID, a group address,
    /// a P_Key, an MLID, a component mask, an ERR code, a status or a finding's code [default: standard input]
    #[arg(value_name = "FILE | VALUE", allow_negative_numbers = true)]
    input: Vec<PathBuf>,
    /// Exit with 1 if a log has a cause of this rank or worse
    #[arg(long, value_name = "LEVEL", default_value = "outage")]
    fail_on: Level,
    /// Print JSON, with every group and port
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(arguments: &Arguments, out: &mut dyn Write) -> anyhow::Result<Exit> {
    let standard = [PathBuf::from(input::STANDARD_INPUT)];
    let paths = if arguments.input.is_empty() { &standard } else { arguments.input.as_slice() };
    let are_files = paths.iter().any(|path| path == input::STANDARD_INPUT || path.exists());
    let mut reader = LogReader::default();
    // The text, where it is short enough to be a value or a paste.
    let mut short = None;
    if are_files {
        for path in paths {
            short = read_log(path, &mut reader)
                .with_context(|| format!("cannot read {}", input::name(path)))?;
        }
        short = short.filter(|_| paths.len() == 1);
    } else {
        let text = paths.iter().map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ");
        reader.read(text.as_bytes());
        short = Some(text);
    }
    let summary = reader.finish();
    let is_paste = !summary.understood && summary.lines.damaged == 0;
    let decoded = short.as_deref().and_then(|text| {
        value::decode(text).or_else(|| is_paste.then(|| value::groups_in(text)).flatten())
    });
    if let Some(decoded) = decoded {
        if arguments.json {
            write_json(&decoded, out)
        } else {
            write_value(&decoded, &mut Page::new(out))
        }?;
        return Ok(Exit::Fine);
    }
    if is_paste && !are_files {
        bail!(
            "{}: no such file, and not an MGID (ff12:401b:ffff::101), a multicast address, a P_Key (0x8001), a mask (0x10083), an ERR code (1B11), a status (-22), a finding's code (no-listener) or a log line",
            input::name(Path::new(&short.unwrap_or_default()))
        );
    }
    if arguments.json {
        write_json(&summary, out)
    } else {
        write_summary(&summary, &mut Page::new(out))
    }?;
    ensure!(
        summary.understood,
        "nothing was understood, which says nothing about multicast: {}",
        match summary.lines {
            LineCounts { total: 0, .. } => "the input is empty",
            LineCounts { damaged: 0, .. } => "no line is from an SM, a kernel or ibdiagnet",
            _ => "the messages are cut short; give the log itself, not what a pager shows",
        }
    );
    Ok(arguments.fail_on.judge(summary.causes.iter().map(|cause| cause.severity)))
}
