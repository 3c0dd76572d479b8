//! `ibmcast watch`: decisions and changes as they happen.

use std::io::Write;
use std::path::Path;

use ibmcast_core::settings::InterfaceName;

use super::status::status_of;
use crate::control::{Client, Request, Response};
use crate::exit::Exit;

#[derive(Debug, clap::Args)]
pub(crate) struct Arguments {
    /// Only this interface, or this bond's slaves, and their ports
    #[arg(value_name = "IFACE")]
    interface: Option<InterfaceName>,
    /// Print one JSON object to a line
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(
    arguments: &Arguments,
    socket: &Path,
    out: &mut dyn Write,
) -> anyhow::Result<Exit> {
    let mut client = Client::send(socket, &Request::Watch, None)?;
    let places = arguments.interface.as_ref().map(|name| places_of(name, socket)).transpose()?;
    let wanted = |place: &String| places.as_ref().is_none_or(|places| places.contains(place));
    loop {
        match client.receive()? {
            Response::Change(change) if !wanted(&change.place) => {}
            Response::Change(change) if arguments.json => {
                writeln!(out, "{}", serde_json::to_string(&change)?)?
            }
            Response::Change(change) => writeln!(out, "{} {change}", change.time)?,
            Response::Missed(count) if arguments.json => {
                writeln!(out, "{}", serde_json::json!({ "missed": count }))?
            }
            Response::Missed(count) => writeln!(out, "({count} changes came too fast to show)")?,
            _ => return Err(Client::misunderstood().into()),
        }
        out.flush()?;
    }
}

fn places_of(name: &InterfaceName, socket: &Path) -> anyhow::Result<Vec<String>> {
    let slaves = status_of(Some(name), socket)?.interfaces.into_iter();
    let places = slaves.flat_map(|interface| [interface.name, interface.port]);
    Ok(places.chain([name.as_str().to_owned()]).collect())
}
