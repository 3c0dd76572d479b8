//! OpenSM's partitions.conf: what OpenSM will make of one, and how to change one safely.

mod buffer;
mod definitions;
mod flags;
mod layout;
mod reader;
mod subnet;
mod suggest;

use ibmcast_core::status::Explanation;
use ibmcast_proto::{GroupAttributes, Mgid, PKey};
use serde::Serialize;

pub use flags::parse_flags;
pub use subnet::Members;
pub use suggest::{Changes, NewMember, Refusal, Suggestion, suggest};

use crate::cause::Lint;

/// A group that OpenSM creates at its start.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct DefinedGroup {
    /// The group.
    pub mgid: Mgid,
    /// Its partition, with the full-member bit.
    pub pkey: PKey,
    /// Its values.
    #[serde(flatten)]
    pub attributes: GroupAttributes,
    /// The line that defines it; none for the one that OpenSM falls back on.
    pub line: Option<usize>,
}

/// A place where OpenSM will not do what was meant.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct LineFinding {
    /// The line, from 1; none if it is about the whole file.
    pub line: Option<usize>,
    /// What is wrong.
    #[serde(flatten)]
    pub explanation: Explanation,
}

/// What OpenSM makes of a file.
#[derive(Debug, Serialize)]
pub struct Checked {
    /// In the order of their lines.
    pub findings: Vec<LineFinding>,
    /// In the order of partition and MGID.
    pub groups: Vec<DefinedGroup>,
}

/// The findings so far, and the line that is being read.
#[derive(Debug, Default)]
struct Findings {
    line: Option<usize>,
    found: Vec<LineFinding>,
}

impl Findings {
    fn add(&mut self, lint: &Lint) {
        self.found.push(LineFinding { line: self.line, explanation: lint.explain() });
    }
}

/// Reads the file as OpenSM does, with `qos` as in opensm.conf and its other options at their
/// defaults. Every GUID is taken to be on the fabric.
pub fn check(file: &[u8], qos: bool) -> Checked {
    let reader::Reading { groups, mut findings, .. } = reader::read(file, qos);
    findings.sort_by_key(|finding| finding.line);
    findings.dedup();
    Checked { findings, groups }
}
