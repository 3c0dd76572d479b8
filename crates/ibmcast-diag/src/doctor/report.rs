//! The result of an examination. Its JSON form is what `doctor --json` prints.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use ibmcast_core::Severity;
use ibmcast_core::cause::words::group_name;
use ibmcast_core::status::Explanation;
use ibmcast_proto::{GroupAttributes, Mgid};
use serde::{Deserialize, Serialize};

use super::{NODE, SETTINGS, Scope};

/// One node's health.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Report {
    /// The worst first.
    pub findings: Vec<Finding>,
    /// What is in order, in words that are the same on every healthy node.
    pub passed: Vec<Check>,
    /// What could not be checked, and why.
    #[serde(default)]
    pub skipped: Vec<Check>,
    /// The figures that differ from node to node.
    pub interfaces: Vec<InterfaceReport>,
    #[serde(skip)]
    local: bool,
}

/// Something that is wrong, or could be better.
#[derive(Debug, Serialize, Deserialize)]
pub struct Finding {
    /// The interface, port or partition, or `node` or `settings`.
    pub place: String,
    /// What is wrong.
    #[serde(flatten)]
    pub explanation: Explanation,
    /// The number of further findings with this place and code.
    pub alike: usize,
}

/// A check that found nothing, or could not be made.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Check {
    /// Its name.
    pub check: String,
    /// What it saw, or why it could not look.
    pub text: String,
}

/// One interface whose broadcast group exists.
#[derive(Debug, Serialize, Deserialize)]
pub struct InterfaceReport {
    /// Its name.
    pub name: String,
    /// Its adapter and port.
    pub port: String,
    /// Its broadcast group.
    pub broadcast: Mgid,
    /// That group's values.
    pub attributes: GroupAttributes,
    /// The MLIDs of the groups in the port's partitions, if the SA gives tables.
    pub mlids_in_use: Option<usize>,
    /// The size of the switch's table, if the SA tells.
    pub mlid_capacity: Option<u16>,
    /// The groups that it receives, with the broadcast group.
    pub receivers: usize,
    /// Its port's other memberships in the partition: those of senders and of RDMA programs.
    pub senders: usize,
    /// All of these and its pins, with the values that they have or should get.
    pub groups: BTreeMap<Mgid, GroupAttributes>,
}

impl Report {
    pub(super) fn new(scope: Scope<'_>) -> Self {
        Self { local: scope.local, ..Self::default() }
    }

    /// Findings that differ only in their group are counted, not repeated.
    pub(super) fn add(&mut self, place: &str, explanation: Explanation) {
        let is_alike = |finding: &&mut Finding| {
            finding.place == place
                && finding.explanation.code == explanation.code
                && (![NODE, SETTINGS].contains(&place) || finding.explanation == explanation)
        };
        match self.findings.iter_mut().find(is_alike) {
            Some(first) => first.alike += usize::from(first.explanation != explanation),
            None => self.findings.push(Finding { place: place.to_owned(), explanation, alike: 0 }),
        }
    }

    /// For the daemon's causes, whose text leaves the group to its reader.
    pub(super) fn add_about(&mut self, place: &str, group: Mgid, mut explanation: Explanation) {
        explanation.text = format!("{} {}", group_name(group), explanation.text);
        self.add(place, explanation);
    }

    /// A fault that every node has alike. A local report only says what it stood in the way of.
    pub(super) fn add_of_fabric(&mut self, check: &str, place: &str, explanation: Explanation) {
        match self.local {
            true => self.skip(check, format!("a fault of the fabric: {}", explanation.text)),
            false => self.add(place, explanation),
        }
    }

    /// A fault that one node cannot tell from one that all have. It is no reason to drain the node.
    pub(super) fn add_doubtful(&mut self, place: &str, mut explanation: Explanation) {
        if self.local {
            explanation.severity = explanation.severity.min(Severity::Warning);
        }
        self.add(place, explanation);
    }

    pub(super) fn pass(&mut self, check: &str, text: String) {
        add_once(&mut self.passed, check, text);
    }

    pub(super) fn skip(&mut self, check: &str, reason: impl Into<String>) {
        add_once(&mut self.skipped, check, reason.into());
    }

    pub(super) fn rank(&mut self) {
        self.findings.sort_by_key(|finding| Reverse(finding.explanation.severity));
    }

    /// Leaves out the findings with these codes.
    pub fn ignore(&mut self, codes: &[String]) {
        self.findings.retain(|finding| !codes.contains(&finding.explanation.code));
    }
}

fn add_once(checks: &mut Vec<Check>, name: &str, text: String) {
    let check = Check { check: name.to_owned(), text };
    if !checks.contains(&check) {
        checks.push(check);
    }
}
