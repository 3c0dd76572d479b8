//! The result of an examination. Its JSON form is what `doctor --json` prints.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use ibmcast_core::Severity;
use ibmcast_core::cause::words::group_name;
use ibmcast_core::status::{Explanation, Status};
use ibmcast_proto::{GroupAttributes, Mgid};
use serde::{Deserialize, Serialize};

/// One node's health.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Report {
    /// The worst first.
    pub findings: Vec<Finding>,
    /// What is in order, in words that are the same on every healthy node.
    pub passed: Vec<Passed>,
    /// The figures that differ from node to node.
    pub interfaces: Vec<InterfaceReport>,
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

/// A check that found nothing.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Passed {
    /// Its name.
    pub check: String,
    /// What it saw.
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
    /// Findings that differ only in their group are counted, not repeated.
    pub(super) fn add(&mut self, place: &str, explanation: Explanation) {
        let is_alike = |finding: &&mut Finding| {
            finding.place == place
                && finding.explanation.code == explanation.code
                && (place != super::NODE || finding.explanation == explanation)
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

    pub(super) fn pass(&mut self, check: &str, text: String) {
        let passed = Passed { check: check.to_owned(), text };
        if !self.passed.contains(&passed) {
            self.passed.push(passed);
        }
    }

    pub(super) fn rank(&mut self) {
        self.findings.sort_by_key(|finding| Reverse(finding.explanation.severity));
    }

    /// Adds the troubles that only the daemon knows of, for the interfaces in this report.
    pub fn add_status(&mut self, status: &Status) {
        let known: Vec<_> =
            self.findings.iter().map(|finding| finding.explanation.code.clone()).collect();
        let is_news =
            |why: &&Explanation| why.severity >= Severity::Warning && !known.contains(&why.code);
        let examined: Vec<_> =
            self.interfaces.iter().map(|interface| interface.name.clone()).collect();
        for interface in
            status.interfaces.iter().filter(|interface| examined.contains(&interface.name))
        {
            for problem in interface.problems.iter().filter(is_news) {
                self.add(&interface.name, problem.clone());
            }
            for group in &interface.groups {
                if let Some(why) = group.why.as_ref().filter(is_news) {
                    self.add_about(&interface.name, group.mgid, why.clone());
                }
            }
        }
        for interface in
            status.unmanaged.iter().filter(|interface| examined.contains(&interface.name))
        {
            self.add(&interface.name, interface.problem.clone());
        }
        self.rank();
    }
}
