//! The whole fabric's multicast: its groups, its ports, and whether the switches carry it.
//!
//! The questions go through a [`Line`], so this module decides what to ask and what the answers
//! mean, and nothing else. Every question is a Get.

mod census;
mod check;
mod groups;
mod ports;
mod proof;
mod sa;
mod switches;
mod verdict;
mod view;

use std::time::Duration;

use ibmcast_core::status::Explanation;
use ibmcast_proto::{Gid, Lid, MAD_LEN, MalformedReply, PKey, SaKey, SaStatus};
use serde::Serialize;

pub use check::check;
pub use groups::{GroupLine, GroupsReport, Mark, MemberLine, Usage, groups};
pub use ports::{PortLine, PortsReport, ports};
pub use verdict::{Break, CheckReport};
pub use view::{Selection, View};

/// The way to the SA and the switches.
pub trait Line {
    /// The SA's answer, unless it stays silent.
    fn ask_sa(&mut self, request: [u8; MAD_LEN]) -> Result<Option<Vec<u8>>, Error>;

    /// Sends SMPs, and gives `take` the number and the answer of each that gets one. An error says
    /// why this port can send none.
    fn ask_switches(
        &mut self,
        requests: &mut dyn Iterator<Item = (Lid, [u8; MAD_LEN])>,
        take: &mut dyn FnMut(usize, Vec<u8>),
    ) -> Result<(), String>;

    /// Lets time pass.
    fn pause(&mut self, time: Duration);

    /// The time since some fixed moment.
    fn clock(&self) -> Duration;

    /// Hears how many ports have been asked about.
    fn progress(&mut self, done: usize, total: usize);
}

/// The port that asks.
#[derive(Debug, Clone)]
pub struct Vantage {
    /// Its adapter and number.
    pub name: String,
    /// Its GID.
    pub gid: Gid,
    /// Its P_Key table.
    pub pkeys: Vec<PKey>,
    /// The key that the user gave.
    pub key: Option<SaKey>,
}

/// Why there is no report.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message says it")]
pub enum Error {
    #[error("cannot ask the SA: {0}")]
    Port(String),
    #[error("the SA does not answer; `ibmcast doctor` looks into that")]
    Silent,
    #[error("the SA ignores requests for whole tables; it may answer them with --sa-key-file")]
    TablesIgnored,
    #[error("the SA ignores requests for tables with this key; it is probably not the SM's sa_key")]
    KeyIgnored,
    #[error("the SA refuses a request for a table: {0}")]
    Refused(SaStatus),
    #[error("cannot read the SA's answer: {0}")]
    Malformed(#[from] MalformedReply),
    #[error("there is no such group in {0}")]
    NoSuchGroup(String),
}

/// Something that a report wants to be noticed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Finding {
    /// The group, the switch or the port that it is about.
    pub place: String,
    /// What it is.
    #[serde(flatten)]
    pub explanation: Explanation,
}
