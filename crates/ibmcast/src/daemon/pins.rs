//! Jobs' pins: adding and removing them, ending them in time, and following their interfaces.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use ibmcast_core::{Link, PinSelector, RuntimePin};

use super::Daemon;
use crate::control::{ListedPin, PinOrder, Response};

impl Daemon<'_> {
    fn since_boot(&self) -> Duration {
        self.started.since_boot + self.started.instant.elapsed()
    }

    pub(super) fn listed<'a>(
        &self,
        pins: impl IntoIterator<Item = &'a RuntimePin>,
    ) -> Vec<ListedPin> {
        let (ends, now) = (BTreeMap::from_iter(self.pin_terms.ends()), self.since_boot());
        let left = |pin| ends.get(pin).map(|end| end.saturating_sub(now).as_secs());
        pins.into_iter()
            .map(|pin| ListedPin { pin: pin.clone(), seconds_left: left(pin) })
            .collect()
    }

    pub(super) fn add_pins(&mut self, order: PinOrder) -> Response {
        let pins = order.pins();
        if let Err(error) = self.agent.add_pins(&pins, Instant::now()) {
            return Response::Refused(error.to_string());
        }
        let end = order.lifetime.map(|lifetime| self.since_boot().saturating_add(lifetime));
        self.pin_terms.set_end(&pins, end);
        self.follow_renames(&Vec::from_iter(self.links.values().cloned()));
        let idle_mode = self.agent.mode_without_pins(&order.interface);
        self.once_stored(Response::Added { pins: self.listed(&pins), idle_mode })
    }

    pub(super) fn remove_pins(&mut self, selector: &PinSelector) -> Response {
        let removed = self.agent.remove_pins(|pin| selector.matches(pin), Instant::now());
        self.pin_terms.set_end(&removed, None);
        self.once_stored(Response::Pins(self.listed(&removed)))
    }

    /// A change of pins is confirmed only once the next daemon would know of it.
    fn once_stored(&self, confirmation: Response) -> Response {
        self.save().map_or_else(|error| Response::Failed(format!("{error:#}")), |()| confirmation)
    }

    /// Takes in the interfaces before the core hears of them. True if there is something to save.
    pub(super) fn follow_renames(&mut self, links: &[Link]) -> bool {
        let renames = self.pin_terms.follow(self.agent.pins(), links);
        if !renames.is_empty() {
            self.agent.rename_pins(&renames);
        }
        !renames.is_empty()
    }

    pub(super) fn next_pin_end(&self) -> Option<Instant> {
        let (_, end) = self.pin_terms.ends().next()?;
        self.started.instant.checked_add(end.saturating_sub(self.started.since_boot))
    }

    pub(super) fn end_due_pins(&mut self) {
        if self.next_pin_end().is_some_and(|end| end <= Instant::now()) {
            let now = self.since_boot();
            let due = self.pin_terms.ends().take_while(|(_, end)| *end <= now);
            let due: BTreeSet<_> = due.map(|(pin, _)| pin.clone()).collect();
            self.agent.remove_pins(|pin| due.contains(pin), Instant::now());
            self.pin_terms.set_end(&due, None);
            self.save_or_warn();
        }
    }

    pub(super) fn save(&self) -> anyhow::Result<()> {
        self.saved.store(self.agent.saved(), self.pin_terms.clone())
    }

    pub(super) fn save_or_warn(&self) {
        if let Err(error) = self.save() {
            self.reporter.warn(format!("{error:#}"));
        }
    }
}
