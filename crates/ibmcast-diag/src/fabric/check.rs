//! `fabric check`: the SA's members against the switches' own tables.

use std::collections::BTreeMap;
use std::time::Duration;

use foldhash::HashSet;
use ibmcast_proto::{Guid, Mgid, Table};

use super::census::{Census, Group};
use super::proof::{self, Flaw, Parted, Seat};
use super::sa::Sa;
use super::switches::{Cables, Entries, Tables};
use super::verdict::{CheckReport, Verdict};
use super::{Error, Line, Selection, Vantage};
use crate::cause::{FabricCause, NoSmps};

/// The SM writes the switches after it has answered a join: opa-fm over a second later.
const SETTLING: Duration = Duration::from_secs(2);

/// Why the check ends early.
enum Stop {
    /// There is no report.
    Failed(Error),
    /// The report says only this.
    Hindered(FabricCause),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl From<NoSmps> for Stop {
    fn from(why: NoSmps) -> Self {
        Self::Hindered(FabricCause::NoSmps(why))
    }
}

struct Checker<'a> {
    census: &'a Census,
    cables: Cables,
}

/// Proves each group's tree, or finds where it is broken.
pub fn check(
    line: &mut dyn Line,
    vantage: &Vantage,
    selection: Option<Selection>,
) -> Result<CheckReport, Error> {
    let sa = &mut Sa::new(line, vantage);
    let census =
        if selection.is_some() { Census::take(sa, selection) } else { Census::of_members(sa) }?;
    let switches = census.nodes().filter(|node| node.is_switch).map(|node| node.lid);
    let cables = Cables::new(switches, &sa.table(&Table::links())?);
    match (Checker { census: &census, cables }).run(sa) {
        Ok(report) => Ok(report),
        Err(Stop::Hindered(cause)) => Ok(CheckReport::hindered(&census, &cause)),
        Err(Stop::Failed(error)) => Err(error),
    }
}

impl Checker<'_> {
    fn run(&self, sa: &mut Sa<'_>) -> Result<CheckReport, Stop> {
        let mut tables = Tables::default();
        self.try_nearest_switch(sa, &mut tables)?;
        let groups = &self.census.groups;
        let mut verdicts = self.judge(sa.line, &mut tables, groups)?;

        // A member that comes or goes looks like a flaw for a moment, so each must be seen twice.
        let (mut suspects, mut seen) = (Vec::new(), HashSet::<(Mgid, Flaw)>::default());
        for (group, (mgid, verdict)) in groups.iter().zip(&verdicts) {
            if let Verdict::Broken { flaws, .. } = verdict {
                suspects.push(group);
                seen.extend(flaws.keys().map(|flaw| (*mgid, *flaw)));
            }
        }
        if !suspects.is_empty() {
            sa.line.pause(SETTLING);
            tables.forget_contents();
            verdicts.retain(|(_, verdict)| !matches!(verdict, Verdict::Broken { .. }));
            let recounted = Census::recount(sa, &suspects)?;
            for (mgid, verdict) in self.judge(sa.line, &mut tables, &recounted)? {
                verdicts.push((mgid, verdict.confirmed(|flaw| seen.contains(&(mgid, flaw)))));
            }
        }
        Ok(CheckReport::of(self.census, &tables, &verdicts))
    }

    /// A switch that wants an M_Key counts each SMP without one as a violation, and may raise an
    /// alarm. So the SA is asked first, and then one switch.
    fn try_nearest_switch(&self, sa: &mut Sa<'_>, tables: &mut Tables) -> Result<(), Stop> {
        let own = self.census.lid_of(Guid(sa.vantage.gid.guid()));
        let socket = own.and_then(|lid| self.cables.socket_of(lid));
        let (nearest, _) = socket.ok_or(Stop::Hindered(FabricCause::SwitchesHidden))?;
        if sa.table(&Table::demands_m_key(nearest))?.contains(&true) {
            return Err(NoSmps::MKey.into());
        }
        tables.greet(sa.line, [nearest].into()).map_err(NoSmps::Port)?;
        if tables.is_silent(nearest) { Err(NoSmps::Unanswered.into()) } else { Ok(()) }
    }

    /// Reads only the blocks that the groups' trees lead to, a level of switches at a time.
    fn judge(
        &self,
        line: &mut dyn Line,
        tables: &mut Tables,
        groups: &[Group],
    ) -> Result<Vec<(Mgid, Verdict)>, NoSmps> {
        let unjudged = |group: &Group| {
            (group.record.mgid, self.if_all_are_seen(group, Verdict::NothingToCarry))
        };
        let mut verdicts: Vec<_> = groups.iter().map(unjudged).collect();
        let carries = |group: &Group| group.members.len() > 1 && group.receivers() > 0;
        let open = groups.iter().zip(&mut verdicts).filter(|(group, _)| carries(group));
        let mut open: Vec<_> =
            open.map(|(group, (_, verdict))| (group, self.seat(group), verdict)).collect();
        while !open.is_empty() {
            let mut wanted = HashSet::default();
            open.retain_mut(|(group, seats, verdict)| {
                let mut entries = Entries::new(tables, group.record.mlid);
                proof::explore(&self.cables, &mut |end| entries.forwards(end), seats);
                if entries.unread.iter().any(|&(switch, _)| tables.is_silent(switch)) {
                    **verdict = Verdict::CrossesSilentSwitch;
                } else if entries.unread.is_empty() {
                    let flaws = proof::flaws(&self.cables, &mut |end| entries.forwards(end), seats);
                    **verdict = self.verdict_of(group, std::mem::take(seats), flaws);
                } else {
                    wanted.extend(entries.unread);
                    return true;
                }
                false
            });
            tables.read(line, wanted.into_iter().collect()).map_err(NoSmps::Port)?;
        }
        Ok(verdicts)
    }

    fn seat(&self, group: &Group) -> Vec<Seat> {
        let seats = group.members.iter().filter_map(|&(port, state)| {
            let socket = self.cables.socket_of(self.census.lid_of(port)?)?;
            Some(Seat { port, socket, receives: state.receives() })
        });
        seats.collect()
    }

    fn verdict_of(
        &self,
        group: &Group,
        seats: Vec<Seat>,
        flaws: BTreeMap<Flaw, Parted>,
    ) -> Verdict {
        if !flaws.is_empty() {
            Verdict::Broken { flaws, seats }
        } else if seats.len() < group.members.len() {
            Verdict::MembersUnplaced
        } else {
            self.if_all_are_seen(group, Verdict::Proven)
        }
    }

    fn if_all_are_seen(&self, group: &Group, verdict: Verdict) -> Verdict {
        if self.census.view.sees_members_in(group.record.pkey) {
            verdict
        } else {
            Verdict::MembersUnplaced
        }
    }
}
