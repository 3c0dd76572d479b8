//! A value's or a log's explanation, for people.

use std::io;

use ibmcast_diag::log::{GroupSummary, Occurrences, PortSummary, Summary};
use ibmcast_diag::value::{Decoded, Meaning};

use crate::commands::findings::{Page, counted};

/// Of each cause's groups and each group's ports, the text shows so many.
const SHOWN: usize = 5;

pub(super) fn write_value(decoded: &Decoded, page: &mut Page<'_>) -> io::Result<()> {
    write_meaning(&decoded.first, page)?;
    decoded.also.iter().try_for_each(|meaning| {
        page.plain("")?;
        write_meaning(meaning, page)
    })
}

fn write_meaning(meaning: &Meaning, page: &mut Page<'_>) -> io::Result<()> {
    if let (Some(cause), [_, (_, value)]) = (&meaning.cause, meaning.facts.as_slice()) {
        return page.finding(value, cause);
    }
    for (name, value) in &meaning.facts {
        page.plain(format_args!("{name:11}{value}"))?;
    }
    meaning.cause.iter().try_for_each(|cause| page.finding("for example", cause))
}

pub(super) fn write_summary(summary: &Summary, page: &mut Page<'_>) -> io::Result<()> {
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
    if summary.understood && summary.causes.is_empty() {
        page.plain("None is a message about multicast that is known here. That does not show that multicast works; `ibmcast doctor` checks a node.")?;
    }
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
