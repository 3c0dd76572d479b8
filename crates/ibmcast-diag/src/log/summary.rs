//! What a log comes to: causes, their groups, and their ports.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;

use ibmcast_core::Severity;
use ibmcast_proto::Mgid;
use serde::Serialize;

use super::tally::{Occurrences, Tallies};

/// How many lines there were, and what became of them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct LineCounts {
    /// All of them.
    pub total: u64,
    /// Those that were understood.
    pub explained: u64,
    /// Those that are about something else, or in no known form.
    pub unrelated: u64,
    /// Those that start as a known message does, and lack its fields.
    pub damaged: u64,
    /// Of the explained ones, those whose group or port is not listed, for lack of room.
    pub not_itemised: u64,
}

/// A whole log.
#[derive(Debug, Serialize)]
pub struct Summary {
    /// False if no line was explained, unless this is an SM's or a kernel's log with no damaged one.
    pub understood: bool,
    /// Its lines.
    pub lines: LineCounts,
    /// The worst first, and then the most frequent.
    pub causes: Vec<CauseSummary>,
}

/// The lines of one cause.
#[derive(Debug, Serialize)]
pub struct CauseSummary {
    /// Its stable code.
    pub code: String,
    /// How much it matters.
    pub severity: Severity,
    /// How often and when.
    #[serde(flatten)]
    pub occurrences: Occurrences,
    /// Lines a minute.
    pub per_minute: Option<f64>,
    /// The most frequent first.
    pub groups: Vec<GroupSummary>,
}

/// The lines of one cause about one group, or about none.
#[derive(Debug, Serialize)]
pub struct GroupSummary {
    /// The group.
    pub mgid: Option<Mgid>,
    /// Its IP address.
    pub address: Option<IpAddr>,
    /// How the log puts it, such as `ERR 1B11`.
    pub logged_as: Option<String>,
    /// What happened and why.
    pub text: String,
    /// What to do about it.
    pub fix: Option<String>,
    /// How often and when.
    #[serde(flatten)]
    pub occurrences: Occurrences,
    /// Lines a minute.
    pub per_minute: Option<f64>,
    /// The most frequent first.
    pub ports: Vec<PortSummary>,
}

/// One port's, or one interface's, share of a group's lines.
#[derive(Debug, Serialize)]
pub struct PortSummary {
    /// The port's GUID, in the SM's log.
    pub guid: Option<Arc<str>>,
    /// The node description, or the host and interface. It is the log's text, and may hold anything.
    pub name: Arc<str>,
    /// How often and when.
    #[serde(flatten)]
    pub occurrences: Occurrences,
}

impl Summary {
    pub(super) fn new(mut lines: LineCounts, tallies: Tallies, recognised: bool) -> Self {
        lines.not_itemised = tallies.not_itemised;
        lines.explained -= tallies.not_classified;
        lines.unrelated += tallies.not_classified;
        let ports = tallies.ports.into_iter();
        let ports: Vec<(Option<Arc<str>>, Arc<str>)> = ports
            .map(|port| (port.guid.map(|guid| format!("{guid:#018x}").into()), port.name.into()))
            .collect();
        let mut groups: Vec<_> = tallies.groups.into_iter().collect();
        groups.sort_by_key(|(key, tally)| (Reverse(tally.all.count), *key));

        let mut by_cause: BTreeMap<_, (Occurrences, Vec<_>)> = BTreeMap::new();
        let groups: Vec<_> = groups
            .into_iter()
            .map(|((what, mgid), tally)| (what, mgid, what.explain(mgid), tally))
            .collect();
        let originals = groups.iter().filter(|(what, mgid, ..)| !what.is_an_echo(*mgid));
        let told: BTreeSet<_> =
            originals.map(|(.., explanation, _)| explanation.code.clone()).collect();
        for (what, mgid, explanation, tally) in groups {
            if what.is_an_echo(mgid) && told.contains(&explanation.code) {
                continue;
            }
            let mut shares: Vec<_> = tally.ports.into_iter().collect();
            shares.sort_by_key(|(position, occurrences)| (Reverse(occurrences.count), *position));
            let shares = shares.into_iter().map(|(position, occurrences)| {
                let (guid, name) = ports[position as usize].clone();
                PortSummary { guid, name, occurrences }
            });
            let (all, groups) =
                by_cause.entry((explanation.severity, explanation.code)).or_default();
            all.add(tally.all);
            groups.push(GroupSummary {
                mgid,
                address: mgid.and_then(Mgid::likely_address),
                logged_as: what.label(),
                text: explanation.text,
                fix: explanation.fix,
                occurrences: tally.all,
                per_minute: tally.all.per_minute(),
                ports: shares.collect(),
            });
        }
        let causes =
            by_cause.into_iter().map(|((severity, code), (occurrences, groups))| CauseSummary {
                code,
                severity,
                occurrences,
                per_minute: occurrences.per_minute(),
                groups,
            });
        let mut causes: Vec<_> = causes.collect();
        causes.sort_by_key(|cause| Reverse((cause.severity, cause.occurrences.count)));
        let understood = lines.explained > 0 || recognised && lines.damaged == 0;
        Self { understood, lines, causes }
    }
}
