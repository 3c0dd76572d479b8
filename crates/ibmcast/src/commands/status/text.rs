//! A status for people: what is wrong, whose the groups are, and then each interface's groups.

use std::collections::BTreeMap;
use std::io::{self, Write};

use ibmcast_core::cause::words::{group_name, with_use};
use ibmcast_core::status::{
    Explanation, GroupState, GroupStatus, InterfaceStatus, PortStatus, Status,
};
use ibmcast_core::{Severity, printable};

use super::jobs::{Job, dropped, sum_up};
use crate::commands::findings::counted;
use crate::output::{cell, describe_sender, table};

const COLUMNS: [&str; 11] = [
    "GROUP", "MGID", "MLID", "ROLE", "STATE", "WHY", "KEPT", "DROPPED", "IDLE", "SENDER",
    "RECEIVER",
];
const JOB_COLUMNS: [&str; 7] =
    ["USER", "JOB", "SENDS TO", "RECEIVES", "CLOSED", "FAILED", "DROPPED"];
const UNACCOUNTED_SHOWN: usize = 3;

/// A reason that groups of one interface share, as the first of them has it.
struct Reason<'a> {
    why: &'a Explanation,
    first: &'a GroupStatus,
    groups: usize,
}

impl Reason<'_> {
    fn is_problem(&self) -> bool {
        self.why.severity >= Severity::Warning || self.first.state == GroupState::Closed
    }
}

/// The table has only the codes. Those that call for a look are spelt out once each.
fn reasons(interface: &InterfaceStatus) -> Vec<Reason<'_>> {
    // A fix names its group, and that of a user's program is more likely wanted than the kernel's.
    let is_users = |group: &GroupStatus| group.sender.as_ref().is_some_and(|it| it.uid.is_some());
    let mut reasons = BTreeMap::new();
    for group in &interface.groups {
        let notable =
            |why: &&Explanation| group.state != GroupState::Open || why.severity != Severity::Info;
        if let Some(why) = group.why.as_ref().filter(notable) {
            let reason =
                reasons.entry(&why.code).or_insert(Reason { why, first: group, groups: 0 });
            reason.groups += 1;
            if is_users(group) && !is_users(reason.first) {
                (reason.why, reason.first) = (why, group);
            }
        }
    }
    reasons.into_values().collect()
}

/// Of each interface's groups it shows no more than `most_rows`.
pub(super) fn write(status: &Status, most_rows: usize, out: &mut dyn Write) -> io::Result<()> {
    if status.interfaces.is_empty() && status.unmanaged.is_empty() {
        writeln!(out, "There is no IPoIB interface; the daemon is waiting for one.")?;
    }
    let reasons: Vec<_> = status.interfaces.iter().map(reasons).collect();
    let mut problems = Vec::new();
    write_problems(status, &reasons, &mut problems)?;
    if !problems.is_empty() {
        writeln!(out, "Problems:\n{}", String::from_utf8_lossy(&problems))?;
    }
    let jobs = sum_up(status);
    if !jobs.is_empty() {
        writeln!(out, "{}", table(&JOB_COLUMNS, jobs.iter().map(job_row)))?;
    }
    status.ports.iter().try_for_each(|port| write_port(port, out))?;
    for (interface, reasons) in status.interfaces.iter().zip(&reasons) {
        write_interface(interface, most_rows, out)?;
        for reason in reasons.iter().filter(|reason| !reason.is_problem()) {
            write_explanation("", reason.why, out)?;
        }
    }
    Ok(())
}

fn write_problems(
    status: &Status,
    reasons: &[Vec<Reason<'_>>],
    out: &mut dyn Write,
) -> io::Result<()> {
    let ports = status.ports.iter().map(|it| (it.name.as_str(), &it.problems[..]));
    let unmanaged =
        status.unmanaged.iter().map(|it| (it.name.as_str(), std::slice::from_ref(&it.problem)));
    let interfaces = status.interfaces.iter().map(|it| (it.name.as_str(), &it.problems[..]));
    for (place, problems) in
        ports.chain(unmanaged).chain(interfaces).chain([("settings", &status.problems[..])])
    {
        problems
            .iter()
            .try_for_each(|problem| write_explanation(&format!("{place}: "), problem, out))?;
    }
    for (interface, reasons) in status.interfaces.iter().zip(reasons) {
        for Reason { why, first, groups } in reasons.iter().filter(|reason| reason.is_problem()) {
            let others = match groups - 1 {
                0 => String::new(),
                others => format!(" and {}", counted(others, "more group")),
            };
            write_explanation(
                &format!("{}: {}{others}: ", interface.name, name_of(first)),
                why,
                out,
            )?;
        }
    }
    if status.flood_drops > 0 {
        writeln!(
            out,
            "  {} packets of flooding senders were dropped at the gate",
            status.flood_drops
        )?;
    }
    Ok(())
}

fn job_row(job: &Job<'_>) -> Vec<String> {
    let user = match (job.user, job.uid) {
        (Some(name), _) => printable(name),
        (None, Some(uid)) => format!("uid {}", uid.0),
        (None, None) => "the kernel".into(),
    };
    let counts =
        [job.sends_to, job.receives, job.closed, job.failed].map(|count| count.to_string());
    [user, cell(job.job.map(printable))]
        .into_iter()
        .chain(counts)
        .chain([job.dropped.to_string()])
        .collect()
}

fn write_port(port: &PortStatus, out: &mut dyn Write) -> io::Result<()> {
    let name = printable(&port.name);
    write!(out, "{name}: SM at LID {}, {} SA requests so far", port.sm_lid, port.requests)?;
    if let Some(capacity) = port.mlid_capacity {
        write!(out, ", the switch has {capacity} MLIDs")?;
    }
    if let Some(time) = port.switch_microseconds {
        write!(out, ", the switches learn of a join in {:.1} ms", time as f64 / 1000.0)?;
    }
    writeln!(out)?;
    if !port.unaccounted.is_empty() {
        let some: Vec<_> =
            port.unaccounted.iter().take(UNACCOUNTED_SHOWN).map(|mgid| mgid.to_string()).collect();
        let more = if port.unaccounted.len() > some.len() { ", ..." } else { "" };
        writeln!(out, "  unaccounted for: {}{more}", some.join(", "))?;
    }
    Ok(())
}

fn write_interface(
    interface: &InterfaceStatus,
    most_rows: usize,
    out: &mut dyn Write,
) -> io::Result<()> {
    writeln!(
        out,
        "\n{}: {}, P_Key {}, {}, create_sendonly_mcast_groups = {}, {} of {} groups created{}",
        printable(&interface.name),
        printable(&interface.port),
        interface.pkey,
        interface.mode,
        u8::from(interface.create_sendonly_mcast_groups),
        interface.created_groups,
        interface.max_created_groups,
        if interface.carrier { "" } else { ", no carrier" },
    )?;
    let mut groups: Vec<_> = interface.groups.iter().collect();
    let hidden = groups.len().saturating_sub(most_rows);
    if hidden > 0 {
        groups.sort_by_key(|group| {
            (group.state != GroupState::Failed, group.state != GroupState::Closed)
        });
    }
    write!(out, "{}", table(&COLUMNS, groups.into_iter().take(most_rows).map(row)))?;
    if hidden > 0 {
        writeln!(
            out,
            "and {}; choose with --state, --user or --job, or see --all",
            counted(hidden, "more group")
        )?;
    }
    Ok(())
}

fn name_of(group: &GroupStatus) -> String {
    match group.address {
        Some(address) => with_use(address, Some(address)),
        None if group.mgid.is_broadcast() => "broadcast".into(),
        None => group_name(group.mgid),
    }
}

fn row(group: &GroupStatus) -> Vec<String> {
    let roles: Vec<_> = group.roles.iter().map(ToString::to_string).collect();
    let receivers: Vec<_> = group.receivers.iter().map(describe_sender).collect();
    vec![
        if group.mgid.is_ipoib() { name_of(group) } else { "-".into() },
        group.mgid.to_string(),
        cell(group.mlid),
        roles.join(","),
        group.held.map_or_else(
            || group.state.to_string(),
            |held| format!("{}, held {held}", group.state),
        ),
        cell(group.why.as_ref().map(|why| &why.code)),
        group.packets.kept.to_string(),
        dropped(group).to_string(),
        cell(
            group.sender.as_ref().and_then(|sender| sender.idle_seconds).map(|it| format!("{it}s")),
        ),
        cell(group.sender.as_ref().map(describe_sender)),
        if receivers.is_empty() { "-".into() } else { receivers.join("; ") },
    ]
}

fn write_explanation(subject: &str, why: &Explanation, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "  {}{}: {}", printable(subject), why.code, printable(&why.text))?;
    let mut alternatives = why.fix.iter().flat_map(|fix| fix.lines());
    alternatives.try_for_each(|line| writeln!(out, "    {}", printable(line)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_list_that_is_cut_keeps_the_failed_groups_and_says_how_many_are_missing() {
        let packets = json!({"kept": 0, "replayed": 0, "refused": 0, "overflowed": 0});
        let group = |(number, state)| json!({"mgid": format!("ff12:401b:ffff::f00:{number}"), "roles": [], "state": state, "packets": packets});
        let groups = [(1, "open"), (2, "closed"), (3, "open"), (4, "failed")].map(group);
        let interface = json!({
            "name": "ib0", "port": "mlx5_0/1", "pkey": "0xffff", "mode": "enforce", "carrier": true,
            "create_sendonly_mcast_groups": true, "created_groups": 0, "max_created_groups": 8,
            "packets": packets, "repairs": 0, "problems": [], "groups": groups,
        });
        let mut out = Vec::new();

        write_interface(&serde_json::from_value(interface).unwrap(), 2, &mut out).unwrap();

        let text = String::from_utf8(out).unwrap();
        let starts: Vec<_> = text.lines().skip(3).map(|line| &line[..10]).collect();
        assert_eq!(starts, ["239.0.0.4 ", "239.0.0.2 ", "and 2 more"]);
    }
}
