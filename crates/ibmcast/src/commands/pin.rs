//! `ibmcast pin`: pins for a job's prolog and epilog.

use std::io::Write;
use std::path::Path;

use ibmcast_core::settings::{InterfaceName, Join};
use ibmcast_core::{GroupName, PinSelector, RuntimePin, printable};

use crate::control::{Client, Request, Response};
use crate::exit::Exit;
use crate::output::{cell, table, write_json};

const LONGEST_TAG: usize = 128;

#[derive(Debug, clap::Subcommand)]
pub(crate) enum PinCommand {
    /// Create a group if need be and hold it; `ibmcast wait` returns once it is held
    Add {
        /// The interface or bond to hold it on
        #[arg(value_name = "IFACE")]
        interface: InterfaceName,
        /// A multicast address or an MGID
        group: GroupName,
        /// Receive the group as well
        #[arg(long)]
        full: bool,
        /// A name to remove the pin by, such as a job's number
        #[arg(long, value_parser = tag)]
        tag: Option<String>,
    },
    /// Remove every pin of a tag, or one group's pin; other tags' pins stay
    #[command(
        override_usage = "ibmcast pin remove --tag <TAG> [IFACE] [GROUP]\n       ibmcast pin remove <IFACE> <GROUP>"
    )]
    Remove {
        /// The interface or bond that the pins are on
        #[arg(value_name = "IFACE")]
        interface: Option<InterfaceName>,
        /// A multicast address or an MGID
        #[arg(required_unless_present = "tag")]
        group: Option<GroupName>,
        /// The tag that the pins were added with
        #[arg(long, value_parser = tag)]
        tag: Option<String>,
    },
    /// List the pins that `pin add` made, and to root their tags; `config show` has those of the settings
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
}

fn tag(text: &str) -> Result<String, String> {
    match text.len() {
        1..=LONGEST_TAG => Ok(text.to_owned()),
        _ => Err(format!("a tag has 1 to {LONGEST_TAG} bytes")),
    }
}

pub(crate) fn run(command: PinCommand, socket: &Path, out: &mut dyn Write) -> anyhow::Result<Exit> {
    let pins = |request| match Client::ask(socket, &request)?.receive()? {
        Response::Pins(pins) => Ok(pins),
        _ => Err(Client::misunderstood()),
    };
    match command {
        PinCommand::Add { interface, group, full, tag } => {
            let join = if full { Join::Full } else { Join::Sendonly };
            pins(Request::AddPin(RuntimePin {
                interface: interface.as_str().to_owned(),
                group,
                join,
                tag,
            }))?;
        }
        PinCommand::Remove { interface, group, tag } => {
            let interface = interface.map(|name| name.as_str().to_owned());
            let removed = pins(Request::RemovePins(PinSelector { interface, group, tag }))?;
            // An epilog removes its tag whether or not the prolog ran, and must not fail for that.
            if let Some(group) = group.filter(|_| removed.is_empty()) {
                let advice = "see `ibmcast pin list`; a tagged pin is removed with its --tag";
                return Err(Exit::Problem
                    .because(format!("there is no such pin of {group}: {advice}"))
                    .into());
            }
        }
        PinCommand::List { json: true } => write_json(&pins(Request::ListPins)?, out)?,
        PinCommand::List { json: false } => {
            let rows = pins(Request::ListPins)?.into_iter().map(|pin| {
                let tag = cell(pin.tag.as_deref().map(printable));
                vec![printable(&pin.interface), pin.group.to_string(), pin.join.to_string(), tag]
            });
            write!(out, "{}", table(&["INTERFACE", "GROUP", "JOIN", "TAG"], rows))?;
        }
    }
    Ok(Exit::Fine)
}
