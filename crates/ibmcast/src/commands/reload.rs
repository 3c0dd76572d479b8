//! `ibmcast reload`

use std::io::Write;
use std::path::Path;

use crate::control::{Client, Request, Response};
use crate::exit::Exit;

pub(crate) fn run(socket: &Path, out: &mut dyn Write) -> anyhow::Result<Exit> {
    let Response::Reloaded { notes } = Client::ask(socket, &Request::Reload)?.receive()? else {
        return Err(Client::misunderstood().into());
    };
    for note in notes {
        writeln!(out, "note: {note}")?;
    }
    Ok(Exit::Fine)
}
