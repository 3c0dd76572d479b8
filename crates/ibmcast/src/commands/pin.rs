//! `ibmcast pin`: pins for a job's prolog and epilog.

use std::io::{self, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use ibmcast_core::settings::{InterfaceName, Join};
use ibmcast_core::{GroupName, PinSelector, printable};

use super::wait;
use crate::control::{Client, ListedPin, PinOrder, Request, Response};
use crate::daemon::remove_saved_pins;
use crate::exit::{Exit, Failure};
use crate::output::{cell, table, write_json};

const LONGEST_TAG: usize = 128;
/// An epilog holds up its node, and the file does as well as a daemon that is slow to answer.
const REMOVAL_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Debug, clap::Subcommand)]
pub(crate) enum PinCommand {
    /// Create groups if need be and hold them
    Add(Addition),
    /// Remove every pin of a tag, or these groups' pins; other tags' pins stay. Needs no daemon
    #[command(
        override_usage = "ibmcast pin remove --tag <TAG> [IFACE] [GROUP]...\n       ibmcast pin remove <IFACE> <GROUP>..."
    )]
    Remove(Removal),
    /// List the pins that `pin add` made, and to root their tags; `config show` has those of the settings
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
}

#[derive(Debug, clap::Args)]
pub(crate) struct Addition {
    /// The interface or bond to hold them on
    #[arg(value_name = "IFACE")]
    interface: InterfaceName,
    /// Multicast addresses or MGIDs; if one is refused, none is pinned
    #[arg(value_name = "GROUP", required = true)]
    groups: Vec<GroupName>,
    /// Receive the groups as well
    #[arg(long)]
    full: bool,
    /// A name to remove the pins by, such as a job's number
    #[arg(long, value_parser = tag)]
    tag: Option<String>,
    /// End the pins after this long, such as 12h, if nothing has removed them
    #[arg(long = "for", value_name = "TIME", value_parser = lifetime)]
    lifetime: Option<Duration>,
    /// Return when these pins are held, and wait for a daemon that is restarting
    #[arg(long)]
    wait: bool,
    /// Give up waiting after this long; the pins stay
    #[arg(long, default_value = "30s", value_name = "TIME", requires = "wait")]
    #[arg(value_parser = humantime::parse_duration)]
    timeout: Duration,
    /// Print the pins as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Removal {
    /// The interface or bond that the pins are on
    #[arg(value_name = "IFACE")]
    interface: Option<InterfaceName>,
    /// Multicast addresses or MGIDs
    #[arg(value_name = "GROUP", required_unless_present = "tag")]
    groups: Vec<GroupName>,
    /// The tag that the pins were added with
    #[arg(long, value_parser = tag)]
    tag: Option<String>,
    /// Print the removed pins as JSON
    #[arg(long)]
    json: bool,
}

fn tag(text: &str) -> Result<String, String> {
    match text.len() {
        1..=LONGEST_TAG => Ok(text.to_owned()),
        _ => Err(format!("a tag has 1 to {LONGEST_TAG} bytes")),
    }
}

fn lifetime(text: &str) -> Result<Duration, &'static str> {
    const YEAR: Duration = Duration::from_secs(366 * 24 * 3600);
    let time = humantime::parse_duration(text).ok().filter(|time| !time.is_zero() && *time <= YEAR);
    time.ok_or("write a time of up to a year with its unit, such as 90m or 2d")
}

pub(crate) fn run(command: PinCommand, socket: &Path, out: &mut dyn Write) -> anyhow::Result<Exit> {
    match command {
        PinCommand::Add(addition) => add(addition, socket, out),
        PinCommand::Remove(removal) => remove(removal, socket, out),
        PinCommand::List { json } => list(json, socket, out),
    }?;
    Ok(Exit::Fine)
}

fn pins_in_answer(mut client: Client) -> Result<Vec<ListedPin>, Failure> {
    match client.receive()? {
        Response::Pins(pins) => Ok(pins),
        _ => Err(Client::misunderstood()),
    }
}

fn add(addition: Addition, socket: &Path, out: &mut dyn Write) -> anyhow::Result<()> {
    let Addition { interface, groups, full, tag, lifetime, wait, timeout, json } = addition;
    let (interface, groups) = (interface.as_str().to_owned(), groups.into_iter().collect());
    let join = if full { Join::Full } else { Join::Sendonly };
    let order = PinOrder { interface, groups, join, tag, lifetime };
    let (request, started) = (Request::AddPins(order.clone()), Instant::now());
    let answer = match wait {
        true => wait::repeat(
            timeout,
            |patience| Client::send(socket, &request, Some(patience))?.receive(),
            |answer| !matches!(answer, Err(failure) if failure.exit == Exit::NoDaemon),
        ),
        false => Client::ask(socket, &request)?.receive(),
    };
    let Response::Added { pins, idle_mode } = answer? else {
        return Err(Client::misunderstood().into());
    };
    if json {
        write_json(&pins, out)?;
    }
    if let Some(mode) = idle_mode {
        let name = printable(&order.interface);
        let note = format!(
            "{name} is in mode {mode}, which holds no pins; these are kept until it enforces"
        );
        let _ = writeln!(io::stderr(), "ibmcast: {note}");
    } else if wait {
        let question = Request::PinsHeld(order.interface, order.groups);
        let missing =
            wait::ask_until_ready(socket, &question, timeout.saturating_sub(started.elapsed()))?;
        wait::judge(&missing)?;
    }
    Ok(())
}

fn remove(removal: Removal, socket: &Path, out: &mut dyn Write) -> anyhow::Result<()> {
    let selector = PinSelector {
        interface: removal.interface.map(|name| name.as_str().to_owned()),
        groups: removal.groups.into_iter().collect(),
        tag: removal.tag,
    };
    let request = Request::RemovePins(selector.clone());
    let send = || Client::send(socket, &request, Some(REMOVAL_PATIENCE));
    let removed = match send().and_then(pins_in_answer) {
        Err(failure) if failure.exit == Exit::NoDaemon => {
            let removed = remove_saved_pins(socket, &selector)?;
            // A daemon that has started meanwhile may have read the file, and was listening by then.
            let _ = send();
            removed.into_iter().map(|pin| ListedPin { pin, seconds_left: None }).collect()
        }
        answer => answer?,
    };
    if removal.json {
        write_json(&removed, out)?;
    }
    // An epilog removes its tag whether or not the prolog ran, and must not fail for that.
    if let Some(group) = selector.groups.first().filter(|_| removed.is_empty()) {
        let advice = "see `ibmcast pin list`; a tagged pin is removed with its --tag";
        return Err(Exit::Problem
            .because(format!("there is no such pin of {group}: {advice}"))
            .into());
    }
    Ok(())
}

fn list(json: bool, socket: &Path, out: &mut dyn Write) -> anyhow::Result<()> {
    let pins = pins_in_answer(Client::ask(socket, &Request::ListPins)?)?;
    if json {
        return Ok(write_json(&pins, out)?);
    }
    let rows = pins.into_iter().map(|ListedPin { pin, seconds_left }| {
        let left = seconds_left.map(|left| humantime::format_duration(Duration::from_secs(left)));
        let tag = cell(pin.tag.as_deref().map(printable));
        vec![
            printable(&pin.interface),
            pin.group.to_string(),
            pin.join.to_string(),
            tag,
            cell(left),
        ]
    });
    Ok(write!(out, "{}", table(&["INTERFACE", "GROUP", "JOIN", "TAG", "ENDS IN"], rows))?)
}
