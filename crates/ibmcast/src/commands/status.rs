//! `ibmcast status`

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::net::IpAddr;
use std::path::Path;

use ibmcast_core::cause::words::{group_name, with_use};
use ibmcast_core::settings::InterfaceName;
use ibmcast_core::status::{
    Explanation, GroupState, GroupStatus, InterfaceStatus, PortStatus, Status,
};
use ibmcast_core::{GroupName, Severity, printable};
use ibmcast_proto::Mgid;

use crate::control::Client;
use crate::exit::Exit;
use crate::output::{cell, describe_sender, table, write_json};

const COLUMNS: [&str; 10] =
    ["GROUP", "MGID", "MLID", "ROLE", "STATE", "WHY", "KEPT", "DROPPED", "IDLE", "SENDER"];

#[derive(Debug, clap::Args)]
pub(crate) struct Arguments {
    /// Only this interface or this bond's slaves; or only this group, by its address or MGID
    #[arg(value_name = "IFACE | GROUP", value_parser = subject)]
    subject: Option<Subject>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Debug, Clone)]
enum Subject {
    Interface(InterfaceName),
    Group(GroupName),
}

fn subject(text: &str) -> Result<Subject, String> {
    match text.parse::<IpAddr>() {
        Ok(_) => text.parse().map(Subject::Group),
        Err(_) => {
            text.parse().map(Subject::Group).or_else(|_| text.parse().map(Subject::Interface))
        }
    }
}

pub(crate) fn run(
    arguments: &Arguments,
    socket: &Path,
    out: &mut dyn Write,
) -> anyhow::Result<Exit> {
    let status = match &arguments.subject {
        None => status_of(None, socket),
        Some(Subject::Interface(name)) => status_of(Some(name), socket),
        Some(Subject::Group(group)) => status_of_group(*group, socket),
    }?;
    if arguments.json {
        write_json(&status, out)?;
    } else {
        write_text(&status, out)?;
    }
    Ok(Exit::Fine)
}

/// The daemon's status, cut down to the interface or the bond's slaves if one is named.
pub(super) fn status_of(name: Option<&InterfaceName>, socket: &Path) -> anyhow::Result<Status> {
    let mut status = Client::status(socket)?;
    let Some(name) = name.map(InterfaceName::as_str) else {
        return Ok(status);
    };
    let Status { interfaces, unmanaged, ports, .. } = &mut status;
    interfaces
        .retain(|interface| interface.name == name || interface.bond.as_deref() == Some(name));
    unmanaged.retain(|interface| interface.name == name);
    ports.retain(|port| interfaces.iter().any(|interface| interface.port == port.name));
    let found = !interfaces.is_empty() || !unmanaged.is_empty();
    anyhow::ensure!(found, "{} is not an IPoIB interface", printable(name));
    Ok(status)
}

fn status_of_group(group: GroupName, socket: &Path) -> anyhow::Result<Status> {
    let mut status = Client::status(socket)?;
    for interface in &mut status.interfaces {
        let mgid = group.mgid(Mgid::broadcast_of(interface.pkey));
        interface.groups.retain(|listed| listed.mgid == mgid);
    }
    Ok(status)
}

fn write_text(status: &Status, out: &mut dyn Write) -> io::Result<()> {
    if status.interfaces.is_empty() && status.unmanaged.is_empty() {
        writeln!(out, "There is no IPoIB interface; the daemon is waiting for one.")?;
    }
    for port in &status.ports {
        write_port(port, out)?;
    }
    for interface in &status.unmanaged {
        writeln!(out, "\n{}:", printable(&interface.name))?;
        write_explanation(&interface.problem, out)?;
    }
    for interface in &status.interfaces {
        write_interface(interface, out)?;
    }
    if !status.problems.is_empty() {
        writeln!(out, "\nSettings:")?;
        status.problems.iter().try_for_each(|problem| write_explanation(problem, out))?;
    }
    if status.flood_drops > 0 {
        writeln!(
            out,
            "\n{} packets of flooding senders were dropped at the gate.",
            status.flood_drops
        )?;
    }
    Ok(())
}

fn write_port(port: &PortStatus, out: &mut dyn Write) -> io::Result<()> {
    let name = printable(&port.name);
    write!(out, "{name}: SM at LID {}, {} SA requests so far", port.sm_lid, port.requests)?;
    if let Some(capacity) = port.mlid_capacity {
        write!(out, ", the switch has {capacity} MLIDs")?;
    }
    writeln!(out)?;
    port.problems.iter().try_for_each(|problem| write_explanation(problem, out))
}

fn write_interface(interface: &InterfaceStatus, out: &mut dyn Write) -> io::Result<()> {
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
    interface.problems.iter().try_for_each(|problem| write_explanation(problem, out))?;
    write!(out, "{}", table(&COLUMNS, interface.groups.iter().map(row)))?;
    // The table has only the codes. Those that call for a look are spelt out once each.
    let mut legend = BTreeMap::new();
    // A fix names its group, and that of a user's program is more likely wanted than the kernel's.
    let is_users =
        |group: &&GroupStatus| group.sender.as_ref().is_some_and(|sender| sender.uid.is_some());
    for group in interface.groups.iter().filter(is_users).chain(&interface.groups) {
        let notable =
            |why: &&Explanation| group.state != GroupState::Open || why.severity != Severity::Info;
        if let Some(why) = group.why.as_ref().filter(notable) {
            legend.entry(&why.code).or_insert(why);
        }
    }
    legend.values().try_for_each(|why| write_explanation(why, out))
}

fn row(group: &GroupStatus) -> Vec<String> {
    let roles: Vec<_> = group.roles.iter().map(ToString::to_string).collect();
    vec![
        match group.address {
            Some(address) => with_use(address, Some(address)),
            None if group.mgid.is_broadcast() => "broadcast".into(),
            None => cell(group.mgid.is_ipoib().then(|| group_name(group.mgid))),
        },
        group.mgid.to_string(),
        cell(group.mlid),
        roles.join(","),
        group.held.map_or_else(
            || group.state.to_string(),
            |held| format!("{}, held {held}", group.state),
        ),
        cell(group.why.as_ref().map(|why| &why.code)),
        group.packets.kept.to_string(),
        (group.packets.refused + group.packets.overflowed + group.packets.failed).to_string(),
        cell(
            group.sender.as_ref().and_then(|sender| sender.idle_seconds).map(|it| format!("{it}s")),
        ),
        cell(group.sender.as_ref().map(describe_sender)),
    ]
}

fn write_explanation(explanation: &Explanation, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "  {}: {}", explanation.code, printable(&explanation.text))?;
    let mut alternatives = explanation.fix.iter().flat_map(|fix| fix.lines());
    alternatives.try_for_each(|line| writeln!(out, "    {}", printable(line)))
}
