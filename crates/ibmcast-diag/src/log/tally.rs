//! Counting lines by kind, group and port, within fixed limits.

use foldhash::HashMap;
use ibmcast_proto::Mgid;
use serde::Serialize;

use super::{Entry, Origin, Stamp};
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
}

impl Occurrences {
    pub(super) fn add(&mut self, other: Self) {
        let later = |one: Option<Stamp>, other: Option<Stamp>| one?.seconds_after(other?);
        self.count += other.count;
        if self.first.is_none() || later(other.first, self.first).is_some_and(|by| by < 0.0) {
            self.first = other.first;
        }
        if self.last.is_none() || later(other.last, self.last).is_some_and(|by| by > 0.0) {
            self.last = other.last;
        }
    }

    /// Lines a minute between the first and the last, if those are at least a second apart.
    pub fn per_minute(&self) -> Option<f64> {
        let seconds = self.last?.seconds_after(self.first?).filter(|seconds| *seconds >= 1.0)?;
        Some((self.count - 1) as f64 * 60.0 / seconds)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum PortKey {
    Guid(u64),
    Interface(String),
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
    positions: HashMap<PortKey, u32>,
    pairs: usize,
    /// Lines whose group or port there was no room for.
    pub(super) not_itemised: u64,
    /// Lines whose very kind there was no room for.
    pub(super) not_classified: u64,
}

fn name(bytes: &[u8]) -> String {
    String::from_utf8_lossy(&bytes[..bytes.len().min(LONGEST_NAME)]).into_owned()
}

impl Tallies {
    pub(super) fn add(&mut self, entry: Entry<'_>, stamp: Option<Stamp>) {
        let once = Occurrences { count: 1, first: stamp, last: stamp };
        let mut key = (entry.what, entry.group);
        let mut itemised = true;
        // A missing broadcast group is an outage that no flood of other groups may hide.
        if self.groups.len() >= MOST_GROUPS && !self.groups.contains_key(&key) {
            key.1 = key.1.filter(|group| group.is_broadcast());
            itemised = key.1 == entry.group;
            if self.groups.len() >= 2 * MOST_GROUPS && !self.groups.contains_key(&key) {
                return self.not_classified += 1;
            }
        }
        let position = entry.origin.map(|origin| self.position(origin));
        let tally = self.groups.entry(key).or_default();
        tally.all.add(once);
        match position {
            Some(Some(port)) if self.pairs < MOST_PAIRS || tally.ports.contains_key(&port) => {
                let occurrences = tally.ports.entry(port).or_default();
                self.pairs += usize::from(occurrences.count == 0);
                occurrences.add(once);
            }
            Some(_) => itemised = false,
            None => {}
        }
        self.not_itemised += u64::from(!itemised);
    }

    fn position(&mut self, origin: Origin<'_>) -> Option<u32> {
        let (key, description) = match origin {
            Origin::Port { guid, description } => (PortKey::Guid(guid), description),
            Origin::Interface { host: [], name: interface } => {
                (PortKey::Interface(name(interface)), &b""[..])
            }
            Origin::Interface { host, name: interface } => {
                (PortKey::Interface(format!("{} {}", name(host), name(interface))), &b""[..])
            }
        };
        let position = match self.positions.get(&key) {
            Some(&position) => position,
            None if self.ports.len() >= MOST_PORTS => return None,
            None => {
                let position = self.ports.len() as u32;
                self.ports.push(match &key {
                    PortKey::Guid(guid) => LoggedPort { guid: Some(*guid), name: String::new() },
                    PortKey::Interface(name) => LoggedPort { guid: None, name: name.clone() },
                });
                self.positions.insert(key, position);
                position
            }
        };
        // Some of OpenSM's lines have only the GUID.
        let port = &mut self.ports[position as usize];
        if port.name.is_empty() {
            port.name = name(description);
        }
        Some(position)
    }
}
