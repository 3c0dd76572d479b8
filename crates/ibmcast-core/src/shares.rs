//! Who uses how much of something that is limited.

use std::collections::BTreeMap;

use crate::Uid;

#[derive(Debug, Default)]
pub(crate) struct Shares {
    total: usize,
    by_user: BTreeMap<Uid, usize>,
}

impl Shares {
    pub(crate) fn total(&self) -> usize {
        self.total
    }

    pub(crate) fn of(&self, user: Uid) -> usize {
        self.by_user.get(&user).copied().unwrap_or(0)
    }

    pub(crate) fn users(&self) -> impl Iterator<Item = (Uid, usize)> {
        self.by_user.iter().map(|(user, amount)| (*user, *amount))
    }

    /// Nobody may have more than they leave free, so a newcomer always finds room.
    pub(crate) fn has_room(&self, user: Uid, amount: usize, limit: usize) -> bool {
        self.of(user) + amount <= limit.saturating_sub(self.total + amount)
    }

    pub(crate) fn add(&mut self, user: Uid, amount: usize) {
        self.total += amount;
        if amount > 0 {
            *self.by_user.entry(user).or_default() += amount;
        }
    }

    /// Moves one unit, which is `booked` to some user or to none.
    pub(crate) fn rebook(&mut self, booked: &mut Option<Uid>, to: Option<Uid>) {
        if *booked != to {
            booked.inspect(|user| self.remove(*user, 1));
            *booked = to.inspect(|user| self.add(*user, 1));
        }
    }

    pub(crate) fn remove(&mut self, user: Uid, amount: usize) {
        debug_assert!(amount <= self.of(user), "{user:?} gives back more than was taken");
        let amount = amount.min(self.of(user));
        self.total -= amount;
        match self.of(user) - amount {
            0 => self.by_user.remove(&user),
            left => self.by_user.insert(user, left),
        };
    }
}
