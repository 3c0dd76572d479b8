//! The groups that exist, for a sender of thousands. OpenSM searches all its groups for each question,
//! so after so many it is cheaper to list them once.

use std::time::{Duration, Instant};

use foldhash::HashMap;
use ibmcast_proto::{GroupRecord, Mgid};

/// So many questions cost the SA about as much as the longest list.
const WORTH_A_LIST: usize = 256;
/// Once so many have found their group, those that still wait will mostly find theirs too.
const SAMPLE: usize = 16;
/// A group that has ended since would be created anew, so a list is soon too old.
const FRESH: Duration = Duration::from_secs(2);
/// A spray looks the same as a publisher until the SA has answered, and gets a list only this often.
const FORESIGHT: Duration = Duration::from_secs(60);

/// How often something has happened since a time that is still [`FRESH`].
#[derive(Debug, Default)]
struct Recent(Option<(usize, Instant)>);

impl Recent {
    fn count(&mut self, now: Instant) -> usize {
        self.0.take_if(|(_, until)| *until <= now);
        let (count, _) = self.0.get_or_insert((0, now + FRESH));
        *count += 1;
        *count
    }
}

#[derive(Debug, Default)]
pub(crate) struct Directory {
    /// Questions that have found their group.
    found: Recent,
    /// Joins that have gone without a question.
    unasked: Recent,
    foresaw: Option<Instant>,
    /// New flows that the list has served in the second half of its time.
    served_late: usize,
    asking: bool,
    list: Option<(HashMap<Mgid, GroupRecord>, Instant)>,
}

impl Directory {
    pub(crate) fn get(&self, mgid: Mgid) -> Option<GroupRecord> {
        self.list.as_ref()?.0.get(&mgid).copied()
    }

    /// None unless there is a list. An SA that has listed nothing has not said what exists.
    pub(crate) fn lacks(&self, mgid: Mgid) -> Option<bool> {
        let (records, _) = self.list.as_ref()?;
        (!records.is_empty()).then(|| !records.contains_key(&mgid))
    }

    /// The groups, and until when they may be taken to exist.
    pub(crate) fn listed(&self) -> Option<(impl Iterator<Item = Mgid>, Instant)> {
        self.list.as_ref().map(|(records, until)| (records.keys().copied(), *until))
    }

    pub(crate) fn is_in_use(&self) -> bool {
        self.asking || self.list.is_some()
    }

    /// A question has found its group, and so many flows are `undecided`. True if the list is to be asked for.
    pub(crate) fn handle_found(&mut self, undecided: usize, now: Instant) -> bool {
        let found = self.found.count(now);
        found >= SAMPLE && found + undecided >= WORTH_A_LIST && self.ask()
    }

    /// A join goes without a question, and so many more may. True if the list is to be asked for,
    /// so that it is here when they have gone.
    pub(crate) fn handle_unasked(&mut self, room: usize, now: Instant) -> bool {
        let unasked = self.unasked.count(now);
        unasked >= WORTH_A_LIST / 2 && room <= 2 * unasked && self.foresee(now)
    }

    /// A question is to be asked, and so many flows are `undecided`. True if the list is to be asked
    /// for, since a slow SA's first answers would come too late to go by.
    pub(crate) fn handle_question(&mut self, undecided: usize, now: Instant) -> bool {
        undecided >= WORTH_A_LIST && self.foresee(now)
    }

    /// A new flow goes to this group. True if the next list is to be asked for, so that it is here
    /// when this one is too old.
    pub(crate) fn handle_flow(&mut self, mgid: Mgid, now: Instant) -> bool {
        let late = self.poll_timeout().is_some_and(|until| until <= now + FRESH / 2);
        let served = late && self.get(mgid).is_some();
        self.served_late += usize::from(served);
        served && self.served_late == WORTH_A_LIST && !std::mem::replace(&mut self.asking, true)
    }

    /// These groups were waiting when the list came. If it has most of them, they are no spray.
    pub(crate) fn handle_waiting(&mut self, groups: impl Iterator<Item = Mgid>) {
        let balance: isize = groups.map(|mgid| if self.get(mgid).is_some() { 1 } else { -1 }).sum();
        self.foresaw.take_if(|_| balance > 0);
    }

    fn foresee(&mut self, now: Instant) -> bool {
        let asks = self.foresaw.is_none_or(|at| at + FORESIGHT <= now) && self.ask();
        self.foresaw = asks.then_some(now).or(self.foresaw);
        asks
    }

    fn ask(&mut self) -> bool {
        self.list.is_none() && !std::mem::replace(&mut self.asking, true)
    }

    /// The SA has listed its groups, for this or for `doctor`, or will not. True if that is of use.
    pub(crate) fn handle_list(
        &mut self,
        records: impl IntoIterator<Item = GroupRecord>,
        now: Instant,
    ) -> bool {
        let wanted = std::mem::take(&mut self.asking);
        if wanted {
            self.served_late = 0;
            self.list = Some((records.into_iter().map(|it| (it.mgid, it)).collect(), now + FRESH));
        }
        wanted
    }

    pub(crate) fn handle_timeout(&mut self, now: Instant) {
        self.list.take_if(|(_, until)| *until <= now);
    }

    pub(super) fn poll_timeout(&self) -> Option<Instant> {
        self.list.as_ref().map(|(_, until)| *until)
    }
}

#[cfg(test)]
mod tests {
    use ibmcast_proto::Reply;

    use super::*;
    use crate::fixtures::*;

    #[test]
    fn only_many_finds_in_a_short_time_bring_a_list_and_it_is_soon_forgotten() {
        let (mut directory, start) = (Directory::default(), Instant::now());
        let Reply::Group(record) = found(group(1), 7) else { unreachable!() };
        assert!(!(0..1000).any(|number| directory.handle_found(0, start + millis(10 * number))));
        assert!(!directory.handle_list([record], start), "that one is `doctor`'s");

        let now = start + millis(20_000);
        assert!((1..=1000).filter(|_| directory.handle_found(500, now)).eq([SAMPLE]));
        assert!(directory.handle_list([record], now));
        assert_eq!([1, 2].map(|number| directory.get(group(number))), [Some(record), None]);

        directory.handle_timeout(directory.poll_timeout().unwrap());
        assert_eq!(directory.get(group(1)), None);
    }

    #[test]
    fn a_list_that_serves_many_new_flows_in_its_second_half_is_renewed_before_it_is_too_old() {
        let Reply::Group(record) = found(group(1), 7) else { unreachable!() };
        let (mut directory, start) = (Directory::default(), Instant::now());
        assert!(directory.handle_question(256, start) && directory.handle_list([record], start));
        let mut asked_at = |number, now| {
            (1..=1000).filter(|_| directory.handle_flow(group(number), now)).collect::<Vec<_>>()
        };
        let late = start + FRESH / 2;
        let asked = [asked_at(1, start), asked_at(2, late), asked_at(1, late)];
        assert_eq!(asked, [vec![], vec![], vec![WORTH_A_LIST]]);

        assert!(directory.handle_list([record], late));
        assert_eq!(directory.poll_timeout(), Some(late + FRESH));
    }

    #[test]
    fn many_joins_that_near_a_limit_bring_one_list_a_minute() {
        let (mut directory, start) = (Directory::default(), Instant::now());
        let mut asked_at = |now| {
            let asked = (1..=960).find(|joins| directory.handle_unasked(960 - joins, now));
            directory.handle_list([], now);
            directory.handle_timeout(now + FRESH);
            asked
        };
        let times = [start, start + FORESIGHT / 2, start + FORESIGHT];
        assert_eq!(times.map(&mut asked_at), [Some(320), None, Some(320)]);
    }

    #[test]
    fn many_questions_bring_one_at_once_and_again_only_if_the_last_had_most_of_their_groups() {
        let Reply::Group(record) = found(group(1), 7) else { unreachable!() };
        let gets_another = |waiting: &[u16]| {
            let (mut directory, now) = (Directory::default(), Instant::now());
            assert!(!directory.handle_question(255, now) && directory.handle_question(256, now));
            directory.handle_list([record], now);
            directory.handle_waiting(waiting.iter().copied().map(group));
            directory.handle_timeout(now + FRESH);
            directory.handle_question(256, now + FRESH)
        };
        assert_eq!([gets_another(&[1]), gets_another(&[1, 2, 3])], [true, false]);
    }
}
