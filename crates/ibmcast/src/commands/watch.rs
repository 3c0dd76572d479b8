//! `ibmcast watch`: decisions and changes as they happen.

use std::io::Write;
use std::path::Path;

use ibmcast_core::settings::InterfaceName;

use crate::control::{Client, Request, Response};
use crate::exit::Exit;

#[derive(Debug, clap::Args)]
pub(crate) struct Arguments {
    /// Only this interface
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
    let wanted =
        |place: &str| arguments.interface.as_ref().is_none_or(|name| name.as_str() == place);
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
