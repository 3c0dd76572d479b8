//! `ibmcast partitions suggest`

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use ibmcast_core::{GroupName, printable};
use ibmcast_diag::doctor::Scope;
use ibmcast_diag::partitions::{self, Changes, Members, NewMember};
use ibmcast_proto::{ChosenAttributes, Mgid, PKey, parse_number};

use crate::commands::{doctor, input};
use crate::exit::Exit;
use crate::output::write_json;

#[derive(Debug, clap::Args)]
#[command(
    after_help = "With none of --group, --ipoib and --member, it adds the groups that this node receives, sends to or pins."
)]
pub(crate) struct Arguments {
    /// The SM's partitions.conf; /dev/null if it has none, or - for standard input
    file: PathBuf,
    /// Define this IP group: an MGID, or an address on the default partition
    #[arg(long, value_parser = ip_group)]
    group: Vec<Mgid>,
    /// Give this partition a broadcast group, or give that flags such as rate=7
    #[arg(long, value_name = "PKEY[,FLAG]...", value_parser = broadcast)]
    ipoib: Vec<(PKey, ChosenAttributes)>,
    /// Make this port, or SELF for the SM's, a full or a limited member of this partition
    #[arg(long, value_name = "PKEY,GUID[=limited]", value_parser = member)]
    member: Vec<NewMember>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

fn ip_group(text: &str) -> Result<Mgid, String> {
    let default = Mgid::broadcast_of(PKey(0xffff));
    let mgid = text.parse::<GroupName>()?.mgid(default);
    match mgid.is_ipoib() && mgid.scope() == Mgid::LINK_LOCAL {
        true => Ok(mgid),
        false => Err(
            "write an IP group's address, or its MGID, which starts with ff12:401b or ff12:601b"
                .into(),
        ),
    }
}

fn partition(text: &str) -> Result<PKey, String> {
    let pkey = text.parse::<PKey>().ok().filter(|pkey| pkey.base() != PKey(0));
    pkey.ok_or_else(|| "start with a P_Key, such as 0x7fff or 0x0001".into())
}

fn broadcast(text: &str) -> Result<(PKey, ChosenAttributes), String> {
    let mut parts = text.split(',');
    Ok((partition(parts.next().unwrap_or_default())?, partitions::parse_flags(parts)?))
}

fn member(text: &str) -> Result<NewMember, String> {
    let (pkey, port) = text.split_once(',').unwrap_or((text, ""));
    let (port, full) = match port.strip_suffix("=limited") {
        Some(port) => (port, false),
        None => (port.strip_suffix("=full").unwrap_or(port), true),
    };
    let port = match parse_number(port, 1..=u64::MAX) {
        Ok(guid) if port.starts_with("0x") => Members::OneHost(guid),
        _ if port == "SELF" => Members::Manager,
        _ => return Err(
            "after the P_Key write a comma and the port's GUID, as in 0x0001,0x0002c90300001234"
                .into(),
        ),
    };
    Ok(NewMember { pkey: partition(pkey)?, port, full })
}

pub(super) fn run(
    arguments: &Arguments,
    socket: &Path,
    settings: Option<&Path>,
    out: &mut dyn Write,
) -> anyhow::Result<Exit> {
    let Arguments { file, group, ipoib, member, json } = arguments;
    let name = input::name(file);
    ensure!(
        !input::is_also_the_output(file),
        "{name} is also the output, so the shell may have emptied it; restore it, and write to another file"
    );
    let old = super::read(file).with_context(|| format!("cannot read {name}"))?;
    let changes = match group.is_empty() && ipoib.is_empty() && member.is_empty() {
        true => groups_of_this_node(socket, settings)?,
        false => Changes {
            members: member.clone(),
            broadcasts: ipoib.clone(),
            ip_groups: group.iter().copied().collect(),
            ..Changes::default()
        },
    };
    let new = partitions::suggest(&old, &changes)
        .map_err(|refusal| Exit::Problem.because(format!("cannot change {name}: {refusal}")))?;
    let text = String::from_utf8_lossy(&new.file);
    if *json {
        let (lines, then) = (text.lines().collect::<Vec<_>>(), new.activation.to_string());
        write_json(&serde_json::json!({ "lines": lines, "then": then }), out)?;
        return Ok(Exit::Fine);
    }
    if io::stdout().is_terminal() {
        for line in text.lines() {
            writeln!(out, "{}", line.split('\t').map(printable).collect::<Vec<_>>().join("\t"))?;
        }
    } else {
        out.write_all(&new.file)?;
    }
    let _ = match new.file == old {
        true => writeln!(io::stderr(), "ibmcast: {name} says all this already"),
        false => writeln!(
            io::stderr(),
            "ibmcast: install this on every SM's host, and {}",
            new.activation
        ),
    };
    Ok(Exit::Fine)
}

fn groups_of_this_node(socket: &Path, settings: Option<&Path>) -> anyhow::Result<Changes> {
    let doctor::Visit { report, status, .. } = doctor::visit(Scope::default(), socket, settings)?;
    if report.interfaces.is_empty() {
        let reason = "no IPoIB interface has a working broadcast group; run `ibmcast doctor`, or name a change with --group, --ipoib or --member";
        return Err(Exit::Problem.because(reason).into());
    }
    let (mut changes, status) = (Changes::default(), status.unwrap_or_default());
    for interface in &report.interfaces {
        changes.in_force.insert(interface.broadcast, interface.attributes);
        // The daemon adds the groups that senders were refused, of which the SA knows nothing.
        let known = status.interfaces.iter().filter(|known| known.name == interface.name);
        let known = known.flat_map(|known| &known.groups).map(|group| group.mgid);
        // Each host has a solicited-node group of its own, which it creates itself.
        changes.ip_groups.extend(known.chain(interface.groups.keys().copied()).filter(|mgid| {
            mgid.is_ipoib() && !mgid.is_foreign_to(interface.broadcast) && !mgid.is_solicited_node()
        }));
        let others = interface.groups.iter();
        let others =
            others.filter(|(mgid, _)| !mgid.is_ipoib() && mgid.reserved_because().is_none());
        let pkey = interface.broadcast.pkey();
        changes.other_groups.extend(others.map(|(mgid, values)| (*mgid, (pkey, *values))));
    }
    Ok(changes)
}
