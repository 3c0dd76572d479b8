//! What `fabric check` concludes of each group, and the report that sums it up.

use std::collections::{BTreeMap, BTreeSet};

use ibmcast_proto::{Guid, Lid, Mgid};
use serde::Serialize;

use super::census::Census;
use super::proof::{Flaw, Parted, Seat};
use super::switches::Tables;
use super::{Finding, View};
use crate::cause::FabricCause;

/// Each can name every node, and an SM that has written nothing leaves one at every port.
const MOST_BREAKS: usize = 50;

/// What the switches carry.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct CheckReport {
    /// What it covers.
    pub view: View,
    /// The switches whose tables were read.
    pub switches: usize,
    /// The groups in which every member reaches every receiver.
    pub proven: usize,
    /// Those in which no member has a receiver other than itself.
    pub nothing_to_carry: usize,
    /// Those in `breaks`.
    pub broken: usize,
    /// Those of which nothing can be said. The findings say why.
    pub unproven: usize,
    /// Where trees are wrong: the first 50 places.
    pub breaks: Vec<Break>,
    /// How many places that leaves out.
    pub more_breaks: usize,
    /// The breaks in words, and what stood in the way.
    pub findings: Vec<Finding>,
}

/// One place at which one group or several are forwarded wrongly.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Break {
    /// The switch's description.
    pub switch: String,
    /// Its LID.
    pub lid: Lid,
    /// Its port, unless the tree does not come near the switch.
    pub port: Option<u8>,
    /// The groups.
    pub groups: Vec<Mgid>,
    /// The receivers that miss packets for it.
    pub cut_off: Vec<String>,
    /// The members whose packets they miss.
    pub unheard: Vec<String>,
}

pub(super) enum Verdict {
    Proven,
    NothingToCarry,
    Broken {
        flaws: BTreeMap<Flaw, Parted>,
        seats: Vec<Seat>,
    },
    /// Flawed at both looks, in different places.
    Changing,
    /// Sound as far as the members' places are known.
    MembersUnplaced,
    CrossesSilentSwitch,
}

impl Verdict {
    /// A second look's verdict, with only the flaws that the first has seen too.
    pub(super) fn confirmed(mut self, was_seen: impl Fn(Flaw) -> bool) -> Self {
        let Self::Broken { flaws, .. } = &mut self else { return self };
        flaws.retain(|&flaw, _| was_seen(flaw));
        if flaws.is_empty() { Self::Changing } else { self }
    }
}

/// One group's part in a flaw.
type Victim<'a> = (Mgid, &'a Parted, &'a [Seat]);

impl CheckReport {
    fn empty(census: &Census) -> Self {
        Self {
            view: census.view.clone(),
            switches: 0,
            proven: 0,
            nothing_to_carry: 0,
            broken: 0,
            unproven: 0,
            breaks: Vec::new(),
            more_breaks: 0,
            findings: Vec::new(),
        }
    }

    pub(super) fn hindered(census: &Census, cause: &FabricCause) -> Self {
        let findings = vec![cause.at(&census.view.port)];
        Self { unproven: census.groups.len(), findings, ..Self::empty(census) }
    }

    pub(super) fn of(census: &Census, tables: &Tables, verdicts: &[(Mgid, Verdict)]) -> Self {
        let mut report = Self { switches: tables.switches_read(), ..Self::empty(census) };
        let mut places: BTreeMap<Flaw, Vec<Victim<'_>>> = BTreeMap::new();
        let (mut changing, mut unplaced) = (0, 0);
        for (mgid, verdict) in verdicts {
            *match verdict {
                Verdict::Proven => &mut report.proven,
                Verdict::NothingToCarry => &mut report.nothing_to_carry,
                Verdict::Changing => &mut changing,
                Verdict::MembersUnplaced => &mut unplaced,
                Verdict::CrossesSilentSwitch => &mut report.unproven,
                Verdict::Broken { flaws, seats } => {
                    for (flaw, parted) in flaws {
                        places.entry(*flaw).or_default().push((*mgid, parted, seats));
                    }
                    &mut report.broken
                }
            } += 1;
        }
        report.unproven += changing + unplaced;

        report.more_breaks = places.len().saturating_sub(MOST_BREAKS);
        for (flaw, victims) in places.into_iter().take(MOST_BREAKS) {
            report.add_break(census, flaw, &victims);
        }
        let silent =
            tables.silent().map(|lid| FabricCause::SwitchSilent.at(&place(census, lid, None)));
        let doubts = [
            (changing > 0).then_some(FabricCause::TreesChanging(changing)),
            (unplaced > 0).then_some(FabricCause::MembersUnplaced(unplaced)),
        ];
        report
            .findings
            .extend(silent.chain(doubts.iter().flatten().map(|it| it.at(&census.view.port))));
        report
    }

    fn add_break(&mut self, census: &Census, flaw: Flaw, victims: &[Victim<'_>]) {
        let side = |is_on: fn(Flaw, &Parted, &Seat) -> bool| {
            let seats = victims.iter().flat_map(|&(_, parted, seats)| {
                seats.iter().filter(move |seat| is_on(flaw, parted, seat))
            });
            let ports: BTreeSet<Guid> = seats.map(|seat| seat.port).collect();
            let mut names: Vec<_> = ports.into_iter().map(|port| census.name_of(port)).collect();
            names.sort_unstable();
            names
        };
        let (lid, port) = match flaw {
            Flaw::Missing((lid, port)) | Flaw::Deaf((lid, port)) | Flaw::Loop((lid, port)) => {
                (lid, Some(port))
            }
            Flaw::Apart(lid) => (lid, None),
        };
        let found = Break {
            switch: census.name_of_switch(lid),
            lid,
            port,
            groups: victims.iter().map(|(mgid, ..)| *mgid).collect(),
            cut_off: side(Flaw::cuts_off),
            unheard: side(Flaw::stops),
        };
        let cause = match flaw {
            Flaw::Loop(_) => FabricCause::TreeLoops(found.groups.clone()),
            _ => FabricCause::TreeBroken(Box::new(found.clone())),
        };
        self.findings.push(cause.at(&place(census, lid, port)));
        self.breaks.push(found);
    }
}

fn place(census: &Census, switch: Lid, port: Option<u8>) -> String {
    let port = port.map(|port| format!(" port {port}")).unwrap_or_default();
    format!("{} (LID {switch}){port}", census.name_of_switch(switch))
}
