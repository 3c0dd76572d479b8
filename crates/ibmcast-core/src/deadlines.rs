//! Things that each have one deadline, by name and by time. There may be thousands, so nothing here
//! is a search.

use std::collections::BTreeMap;
use std::collections::hash_map::Entry;
use std::hash::Hash;
use std::time::Instant;

use foldhash::HashMap;

/// Many share a deadline, and a number tells them apart faster than their names do.
type Slot = (Instant, u64);

#[derive(Debug)]
pub(crate) struct Deadlines<Name> {
    by_name: HashMap<Name, Slot>,
    in_order: BTreeMap<Slot, Name>,
    slots: u64,
    /// Not yet among those. Events come in runs about one thing, and often leave its deadline as it was.
    latest: Option<(Name, Option<Instant>)>,
}

impl<Name> Default for Deadlines<Name> {
    fn default() -> Self {
        Self { by_name: HashMap::default(), in_order: BTreeMap::new(), slots: 0, latest: None }
    }
}

impl<Name: Copy + Eq + Hash> Deadlines<Name> {
    pub(crate) fn set(&mut self, name: Name, deadline: Option<Instant>) {
        if let Some((other, its)) = self.latest.replace((name, deadline))
            && other != name
        {
            self.store(other, its);
        }
    }

    fn store(&mut self, name: Name, deadline: Option<Instant>) {
        self.slots += 1;
        let slot = deadline.map(|at| (at, self.slots));
        let old = match (self.by_name.entry(name), slot) {
            (Entry::Occupied(old), _) if Some(old.get().0) == deadline => return,
            (Entry::Occupied(mut old), Some(slot)) => Some(old.insert(slot)),
            (Entry::Occupied(old), None) => Some(old.remove()),
            (Entry::Vacant(entry), slot) => slot.map(|slot| entry.insert(slot)).and(None),
        };
        old.map(|old| self.in_order.remove(&old));
        slot.map(|slot| self.in_order.insert(slot, name));
    }

    pub(crate) fn first(&self) -> Option<(Instant, Name)> {
        let (name, deadline) = self.latest?;
        let mut stored = self.in_order.iter().map(|((at, _), other)| (*at, *other));
        let both = [stored.find(|(_, other)| *other != name), deadline.map(|at| (at, name))];
        both.into_iter().flatten().min_by_key(|(at, _)| *at)
    }
}
