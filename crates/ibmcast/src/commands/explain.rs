//! `ibmcast explain`

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use ibmcast_diag::log::{GroupSummary, LogReader, Occurrences, PortSummary, Summary};
use ibmcast_diag::value::{self, Decoded};

use super::findings::{Level, Page, counted};
use super::input;
use crate::exit::Exit;
use crate::output::write_json;

/// Small enough to stay in the processor's cache between reading and searching.
const BLOCK: usize = 128 << 10;
const LONGEST_LINE_MIB: usize = 1;
/// Of each cause's groups and each group's ports, the text shows so many.
const SHOWN: usize = 5;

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

fn read_log(path: &Path, reader: &mut LogReader) -> anyhow::Result<()> {
    // This decodes only what has a byte-order mark.
    let mut source = DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(input::open(path)?);
    // The first block is read whole, since it decides whether this is text.
    let mut first = Vec::new();
    source.by_ref().take(BLOCK as u64).read_to_end(&mut first)?;
    let (mut source, explained_before) = (first.as_slice().chain(source), reader.explained());
    let longest = LONGEST_LINE_MIB << 20;
    let mut buffer = vec![0; longest + BLOCK];
    // The start of a line whose end has yet to be read stays at the buffer's start.
    let mut kept = 0;
    let mut is_first = true;
    loop {
        let filled = kept + source.read(&mut buffer[kept..kept + BLOCK])?;
        if filled == kept {
            reader.read(&buffer[..kept]);
            return Ok(());
        }
        let newline = buffer[kept..filled].iter().rposition(|&byte| byte == b'\n');
        let whole = newline.map_or(0, |at| kept + at + 1);
        reader.read(&buffer[..whole]);
        // A crash leaves zeros in a real log, so they alone do not make it binary.
        ensure!(
            !std::mem::take(&mut is_first)
                || reader.explained() > explained_before
                || !buffer[..filled].contains(&0),
            "it is binary, not a log; if it is compressed or a journal, pipe it through zcat or journalctl"
        );
        buffer.copy_within(whole..filled, 0);
        kept = filled - whole;
        ensure!(
            kept <= longest,
            "it has a line of more than {LONGEST_LINE_MIB} MiB, so it is not a log"
        );
    }
}

fn write_value(decoded: &Decoded, page: &mut Page<'_>) -> io::Result<()> {
    if let Some((cause, (_, value))) = decoded.cause.as_ref().zip(decoded.facts.last()) {
        return page.finding(value, cause);
    }
    decoded.facts.iter().try_for_each(|(name, value)| page.plain(format_args!("{name:11}{value}")))
}

fn write_summary(summary: &Summary, page: &mut Page<'_>) -> io::Result<()> {
    for cause in &summary.causes {
        page.ranked(
            cause.severity,
            format_args!("[{}] {}", cause.code, how_often(&cause.occurrences)),
        )?;
        for (index, group) in cause.groups.iter().take(SHOWN).enumerate() {
            if index > 0 {
                page.plain("")?;
            }
            write_group(group, cause.groups.len() > 1, page)?;
        }
        if let Some(rest) = cause.groups.get(SHOWN..).filter(|rest| !rest.is_empty()) {
            let lines: u64 = rest.iter().map(|group| group.occurrences.count).sum();
            page.indented(format_args!(
                "and {} more, with {}; --json has all",
                rest.len(),
                counted(lines, "line")
            ))?;
        }
        page.plain("")?;
    }
    let lines = summary.lines;
    page.plain(format_args!(
        "{}: {} explained, {} not read ({} about something else, {} damaged)",
        counted(lines.total, "line"),
        lines.explained,
        lines.unrelated + lines.damaged,
        lines.unrelated,
        lines.damaged
    ))?;
    if lines.not_itemised > 0 {
        page.plain(format_args!(
            "{} are counted under their cause alone: there were too many groups or ports to list",
            lines.not_itemised
        ))?;
    }
    Ok(())
}

fn write_group(group: &GroupSummary, with_count: bool, page: &mut Page<'_>) -> io::Result<()> {
    let who = match group.ports.as_slice() {
        [] => String::new(),
        [port] => format!("{}: ", port_name(port)),
        ports => format!("{} ports: ", ports.len()),
    };
    page.indented(format_args!("{who}{}", group.text))?;
    let count = with_count.then(|| how_often(&group.occurrences));
    let evidence: Vec<_> =
        [group.logged_as.clone(), group.mgid.map(|mgid| format!("MGID {mgid}")), count]
            .into_iter()
            .flatten()
            .collect();
    if !evidence.is_empty() {
        page.indented(format_args!("log: {}", evidence.join(", ")))?;
    }
    if group.ports.len() > 1 {
        let shown = || group.ports.iter().take(SHOWN);
        let width = shown().map(|port| port_name(port).chars().count()).max().unwrap_or(0);
        for port in shown() {
            page.indented(format_args!(
                "     {:width$}  {}",
                port_name(port),
                how_often(&port.occurrences)
            ))?;
        }
        if group.ports.len() > SHOWN {
            page.indented(format_args!(
                "     and {} more; --json has all",
                group.ports.len() - SHOWN
            ))?;
        }
    }
    page.fix(group.fix.as_deref())
}

fn port_name(port: &PortSummary) -> String {
    match (&*port.name, &port.guid) {
        ("", Some(guid)) => format!("port {guid}"),
        (name, Some(guid)) => format!("{name} ({guid})"),
        (name, None) => name.to_owned(),
    }
}

/// `5000 lines, 4980 a minute, Jul 23 14:28:22 to Jul 23 14:29:22`
fn how_often(occurrences: &Occurrences) -> String {
    let rate = occurrences.per_minute().map(|rate| match rate {
        10.0.. => format!("{rate:.0} a minute"),
        1.0.. => format!("{rate:.1} a minute"),
        _ => format!("{:.2} an hour", rate * 60.0),
    });
    let span = occurrences.first.zip(occurrences.last).map(|(first, last)| {
        match (first.to_string(), last.to_string()) {
            (first, last) if first == last => first,
            (first, last) => format!("{first} to {last}"),
        }
    });
    [Some(counted(occurrences.count, "line")), rate, span]
        .into_iter()
        .flatten()
        .collect::<Vec<_>>()
        .join(", ")
}
