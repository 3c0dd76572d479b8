//! The control socket: one request as a line of JSON, then lines of JSON in answer.

mod client;
mod compact;
mod listener;
mod pins;
mod problems;
mod server;
mod snapshot;

use std::collections::BTreeSet;

use ibmcast_core::settings::Mode;
use ibmcast_core::status::{GroupStatus, Status};
use ibmcast_core::{GroupName, PinSelector};
use ibmcast_diag::doctor::Report;
use ibmcast_proto::Gid;
use serde::{Deserialize, Serialize};

pub(crate) use client::Client;
pub(crate) use listener::Listener;
pub(crate) use pins::{ListedPin, PinOrder};
pub(crate) use server::{Call, ReplySender, Server};
pub(crate) use snapshot::{Snapshot, Snapshots};

use crate::report::Change;

/// What a command asks of the daemon.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "each is the command of that name")]
pub enum Request {
    Readiness,
    Status,
    Watch,
    /// For one interface, or for all.
    Doctor(Option<String>),
    ListPins,
    Reload,
    /// Has a port compare its memberships with the SA's now.
    Audit(Gid),
    AddPins(PinOrder),
    /// On this interface or bond.
    PinsHeld(String, BTreeSet<GroupName>),
    RemovePins(PinSelector),
}

impl Request {
    /// The request that a client's line makes, if any.
    pub fn parse(line: &[u8]) -> Option<Self> {
        serde_json::from_slice(line).ok()
    }
}

/// One line of the daemon's answer.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "each carries what its name says")]
pub enum Response {
    WaitingFor(Vec<String>),
    /// A status without its groups. They follow one to a line, so that no client costs a whole copy.
    Status(Status),
    /// A group, and the position of its interface.
    Group(usize, #[serde(serialize_with = "compact::group")] GroupStatus),
    End,
    Change(Change),
    Missed(u64),
    Report(Report),
    Pins(Vec<ListedPin>),
    Added {
        pins: Vec<ListedPin>,
        /// The interface's mode, if that holds no pins.
        idle_mode: Option<Mode>,
    },
    Reloaded {
        notes: Vec<String>,
    },
    /// The request was wrong, or not this user's to make.
    Refused(String),
    /// The request was right, and did not work.
    Failed(String),
}
