//! `ibmcast explain`

mod read;
mod text;

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use ibmcast_diag::log::LogReader;
use ibmcast_diag::value;

use read::read_log;
use text::{write_summary, write_value};

use super::findings::{Level, Page};
use super::input;
use crate::exit::Exit;
use crate::output::write_json;

#[derive(Debug, clap::Args)]
pub(crate) struct Arguments {
    /// Logs of the SM or the kernel, or one line of them; or an MGID, a group address, a component
    /// mask, an ERR code or a status [default: standard input]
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
    let mut reader = LogReader::default();
    if paths.iter().any(|path| path == input::STANDARD_INPUT || path.exists()) {
        for path in paths {
            read_log(path, &mut reader)
                .with_context(|| format!("cannot read {}", input::name(path)))?;
        }
    } else {
        let text = paths.iter().map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ");
        if let Some(decoded) = value::decode(&text) {
            if arguments.json {
                write_json(&decoded, out)
            } else {
                write_value(&decoded, &mut Page::new(out))
            }?;
            return Ok(Exit::Fine);
        }
        reader.read(text.as_bytes());
        if reader.explained() == 0 {
            bail!(
                "{}: no such file, and not an MGID (ff12:401b:ffff::101), a multicast address, a mask (0x10083), an ERR code (1B11), a status (-22) or a log line",
                input::name(Path::new(&text))
            );
        }
    }
    let summary = reader.finish();
    if arguments.json {
        write_json(&summary, out)
    } else {
        write_summary(&summary, &mut Page::new(out))
    }?;
    Ok(arguments.fail_on.judge(summary.causes.iter().map(|cause| cause.severity)))
}
