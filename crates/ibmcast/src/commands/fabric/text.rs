//! The reports of `fabric`, for people.

use std::io::{self, Write};

use ibmcast_core::cause::words::with_use;
use ibmcast_core::{Severity, printable};
use ibmcast_diag::fabric::{
    CheckReport, Finding, GroupLine, GroupsReport, MemberLine, PortsReport, Usage, View,
};

use crate::commands::findings::{Page, counted};
use crate::output::{cell, table};

pub(super) fn groups(report: &GroupsReport, out: &mut dyn Write) -> io::Result<()> {
    const HEADER: [&str; 6] = ["GROUP", "PARTITION", "MLID", "RECEIVERS", "SENDERS", "MARKS"];
    match &report.table {
        Some(usage) => {
            writeln!(out, "{}", table(&HEADER, report.groups.iter().map(group_row)))?;
            write_usage(usage, out)?;
        }
        None => {
            for group in &report.groups {
                writeln!(out, "{}", table(&HEADER, [group_row(group)]))?;
                let members = group.members.iter().flatten().map(member_row);
                writeln!(out, "{}", table(&["NODE", "GUID", "LID", "ROLE", "JOINSTATE"], members))?;
            }
        }
    }
    conclude(&report.findings, &report.view, &mut Page::new(out))
}

fn group_row(group: &GroupLine) -> Vec<String> {
    let marks: Vec<_> = group.marks.iter().map(ToString::to_string).collect();
    vec![
        match group.address {
            _ if group.mgid.is_broadcast() => "broadcast".into(),
            Some(address) => with_use(address, Some(address)),
            None => group.mgid.to_string(),
        },
        group.partition.to_string(),
        group.mlid.to_string(),
        group.receivers.to_string(),
        group.senders.to_string(),
        if marks.is_empty() { "-".into() } else { marks.join(", ") },
    ]
}

fn member_row(member: &MemberLine) -> Vec<String> {
    vec![
        printable(&member.node),
        member.guid.to_string(),
        cell(member.lid),
        if member.receives { "receiver" } else { "sender" }.into(),
        member.join_state.0.to_string(),
    ]
}

fn write_usage(usage: &Usage, out: &mut dyn Write) -> io::Result<()> {
    match usage.capacity {
        Some(capacity) => writeln!(out, "{} of {capacity} MLIDs are in use:", usage.in_use),
        None => writeln!(
            out,
            "{} MLIDs are in use, of a number that the SA does not tell:",
            usage.in_use
        ),
    }?;
    let solicited = match usage.consolidation_frees {
        0 => "IPv6 neighbour discovery".into(),
        freed => format!(
            "IPv6 neighbour discovery; `consolidate_ipv6_snm_req TRUE` in opensm.conf would free {freed}"
        ),
    };
    let mut uses = [
        (usage.broadcast, "broadcast"),
        (usage.solicited_node, solicited.as_str()),
        (usage.received, "IP groups with a receiver"),
        (usage.unheard, "groups that nobody receives"),
        (usage.empty, "groups with no member"),
        (usage.out_of_view, "groups with no receiver in view"),
        (usage.not_ip, "groups that are not IP's"),
    ];
    uses.sort_by_key(|&(count, _)| std::cmp::Reverse(count));
    for (count, what) in uses.into_iter().filter(|&(count, _)| count > 0) {
        writeln!(out, "{count:7}  {what}")?;
    }
    if usage.gaps > 0 {
        writeln!(out, "Between them, and free or in partitions out of view: {}", usage.gaps)?;
    }
    writeln!(out)
}

pub(super) fn ports(report: &PortsReport, out: &mut dyn Write) -> io::Result<()> {
    let rows = report.ports.iter().map(|port| {
        let counts = [port.groups, port.receives, port.sends_only, port.alone];
        let who = [printable(&port.node), port.guid.to_string(), cell(port.lid)];
        who.into_iter().chain(counts.map(|count| count.to_string())).collect()
    });
    let header = ["NODE", "GUID", "LID", "GROUPS", "RECEIVES", "SENDS ONLY", "ALONE"];
    writeln!(out, "{}", table(&header, rows))?;
    conclude(&[], &report.view, &mut Page::new(out))
}

pub(super) fn check(report: &CheckReport, out: &mut dyn Write) -> io::Result<()> {
    let page = &mut Page::new(out);
    if report.proven > 0 {
        let switches = if report.switches == 1 { "switch" } else { "switches" };
        page.passed(format_args!(
            "in {} every member reaches every receiver, by the tables of {} {switches}",
            counted(report.proven, "group"),
            report.switches
        ))?;
    }
    if report.nothing_to_carry > 0 {
        let groups = counted(report.nothing_to_carry, "group");
        page.ranked(Severity::Info, format_args!("in {groups} no member has another to reach"))?;
    }
    if report.unproven > 0 {
        page.skipped(counted(report.unproven, "group"))?;
    }
    if report.more_breaks > 0 {
        let (shown, more) = (report.breaks.len(), report.more_breaks);
        page.ranked(
            Severity::Outage,
            format_args!("trees are wrong in {more} more places than these {shown}"),
        )?;
    }
    conclude(&report.findings, &report.view, page)
}

fn conclude(findings: &[Finding], view: &View, page: &mut Page<'_>) -> io::Result<()> {
    findings.iter().try_for_each(|finding| page.finding(&finding.place, &finding.explanation))?;
    view.blind_spots().iter().try_for_each(|spot| page.skipped(spot))
}
