//! Counting lines by kind, group and port, within fixed limits.

use foldhash::HashMap;
use ibmcast_proto::Mgid;
use serde::Serialize;

use super::Stamp;
use super::message::{Entry, Origin};
use crate::cause::Logged;

/// Beyond these, lines are still counted, but no longer by group or by port.
const MOST_GROUPS: usize = 5_000;
const MOST_PORTS: usize = 50_000;
const MOST_PAIRS: usize = 100_000;
/// The length of a node description.
const LONGEST_NAME: usize = 64;

/// How often and when something was logged.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub struct Occurrences {
    /// The number of lines.
    pub count: u64,
    /// The time of the earliest, if the lines have one.
    pub first: Option<Stamp>,
    /// The time of the latest.
    pub last: Option<Stamp>,
    /// The lines' times are from different clocks, so that none is the first.
    #[serde(skip)]
    incomparable: bool,
}

impl Occurrences {
    pub(super) fn at(stamp: Option<Stamp>, times: u32) -> Self {
        Self { count: times.into(), first: stamp, last: stamp, incomparable: false }
    }

    pub(super) fn add(&mut self, other: Self) {
        self.count += other.count;
        self.incomparable |= other.incomparable;
        match (self.first.zip(self.last), other.first.zip(other.last)) {
            (None, _) => (self.first, self.last) = (other.first, other.last),
            (Some((first, last)), Some((other_first, other_last))) => {
                match other_last.microseconds_after(last) {
                    None => self.incomparable = true,
                    Some(1..) => self.last = Some(other_last),
                    Some(_) => {}
                }
                if other_first.microseconds_after(first).is_some_and(i64::is_negative) {
                    self.first = Some(other_first);
                }
            }
            (Some(_), None) => {}
        }
        if self.incomparable {
            (self.first, self.last) = (None, None);
        }
    }

    /// Lines a minute between the first and the last, if those are at least a second apart.
    pub fn per_minute(&self) -> Option<f64> {
        let seconds = self.last?.microseconds_after(self.first?)? as f64 / 1e6;
        (seconds >= 1.0).then(|| (self.count - 1) as f64 * 60.0 / seconds)
    }
}

#[derive(Debug)]
pub(super) struct LoggedPort {
    pub(super) guid: Option<u64>,
    pub(super) name: String,
}

#[derive(Debug, Default)]
pub(super) struct GroupTally {
    pub(super) all: Occurrences,
    /// By position in [`Tallies::ports`].
    pub(super) ports: HashMap<u32, Occurrences>,
}

#[derive(Debug, Default)]
pub(super) struct Tallies {
    pub(super) groups: HashMap<(Logged, Option<Mgid>), GroupTally>,
    pub(super) ports: Vec<LoggedPort>,
    by_guid: HashMap<u64, u32>,
    by_name: HashMap<Box<[u8]>, u32>,
    /// Room for the name of a host and an interface, which saves each line an allocation.
    name: Vec<u8>,
    pairs: usize,
    /// Lines whose group or port there was no room for.
    pub(super) not_itemised: u64,
    /// Lines whose very kind there was no room for.
    pub(super) not_classified: u64,
}

/// Where a line is counted.
#[derive(Debug, Clone, Copy)]
pub(super) struct Slot {
    what: Logged,
    group: Option<Mgid>,
    /// For a line that names a port, its position, if there was room for it.
    port: Option<Option<u32>>,
}

fn shortened(name: &[u8]) -> &[u8] {
    &name[..name.len().min(LONGEST_NAME)]
}

impl Tallies {
    pub(super) fn add(&mut self, entry: Entry<'_>, once: Occurrences) -> Option<Slot> {
        let port = entry.origin.map(|origin| self.position(origin));
        self.add_at(Slot { what: entry.what, group: entry.group, port }, once)
    }

    pub(super) fn add_at(&mut self, slot: Slot, once: Occurrences) -> Option<Slot> {
        let mut key = (slot.what, slot.group);
        let mut itemised = true;
        // A missing broadcast group is an outage that no flood of other groups may hide.
        if self.groups.len() >= MOST_GROUPS && !self.groups.contains_key(&key) {
            key.1 = key.1.filter(|group| group.is_broadcast());
            itemised = key.1 == slot.group;
            if self.groups.len() >= 2 * MOST_GROUPS && !self.groups.contains_key(&key) {
                self.not_classified += 1;
                return None;
            }
        }
        let tally = self.groups.entry(key).or_default();
        tally.all.add(once);
        match slot.port {
            Some(Some(port)) if self.pairs < MOST_PAIRS || tally.ports.contains_key(&port) => {
                let occurrences = tally.ports.entry(port).or_default();
                self.pairs += usize::from(occurrences.count == 0);
                occurrences.add(once);
            }
            Some(_) => itemised = false,
            None => {}
        }
        self.not_itemised += u64::from(!itemised);
        Some(slot)
    }

    fn position(&mut self, origin: Origin<'_>) -> Option<u32> {
        let next = (self.ports.len() < MOST_PORTS).then_some(self.ports.len() as u32);
        let (position, guid, name) = match origin {
            Origin::Port { guid, description } => {
                let position = match self.by_guid.get(&guid) {
                    Some(&known) => known,
                    None => *self.by_guid.entry(guid).or_insert(next?),
                };
                (position, Some(guid), shortened(description))
            }
            Origin::Interface { host, name } => {
                self.name.clear();
                self.name.extend(shortened(host));
                self.name.extend((!host.is_empty()).then_some(b' '));
                self.name.extend(shortened(name));
                let position = match self.by_name.get(self.name.as_slice()) {
                    Some(&known) => known,
                    None => *self.by_name.entry(self.name.as_slice().into()).or_insert(next?),
                };
                (position, None, self.name.as_slice())
            }
        };
        if Some(position) == next {
            self.ports.push(LoggedPort { guid, name: String::new() });
        }
        // Some of OpenSM's lines have only the GUID.
        let port = &mut self.ports[position as usize];
        if port.name.is_empty() {
            port.name = String::from_utf8_lossy(name).into_owned();
        }
        Some(position)
    }
}
