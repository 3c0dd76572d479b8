//! Changing settings and pins while running.

use std::time::Instant;

use super::Agent;
use crate::limits::RUNTIME_PINS;
use crate::settings::{InterfaceSettings, Policy, Settings};
use crate::{Link, PinError, PinSelector, RuntimePin, Saved};

impl Agent {
    /// Puts new settings in force. Flows that they do not concern are not touched.
    pub fn reload(&mut self, settings: Settings, now: Instant) {
        self.shared.now = now;
        self.settings = settings;
        self.apply_settings(|_| true);
    }

    /// Adds a pin, after which [`saved`](Self::saved) is to be stored. Adding it again changes nothing.
    pub fn add_pin(&mut self, pin: RuntimePin, now: Instant) -> Result<(), PinError> {
        self.shared.now = now;
        let mut interfaces = self.interfaces.values();
        let interface = interfaces.find(|interface| pin.on(&interface.link).is_some());
        let interface =
            interface.ok_or_else(|| PinError::NoSuchInterface(pin.interface.clone()))?;
        let rule = pin.group.address().and_then(|address| interface.settings.rule_for(address));
        if rule == Some(Policy::Drop) {
            return Err(PinError::Dropped(pin.group));
        }
        if interface.is_foreign(pin.group.mgid(interface.link.broadcast)) {
            return Err(PinError::Elsewhere(pin.group));
        }
        if self.pins.len() >= RUNTIME_PINS && !self.pins.contains(&pin) {
            return Err(PinError::TooMany);
        }
        if self.pins.insert(pin.clone()) {
            self.apply_settings(|link| pin.on(link).is_some());
        }
        Ok(())
    }

    /// Removes pins that were added at run time and returns them. [`saved`](Self::saved) changes too.
    pub fn remove_pins(&mut self, selector: &PinSelector, now: Instant) -> Vec<RuntimePin> {
        self.shared.now = now;
        let removed: Vec<_> = self.pins.extract_if(.., |pin| selector.matches(pin)).collect();
        if !removed.is_empty() {
            self.apply_settings(|_| true);
        }
        removed
    }

    /// What the next daemon must be started with.
    pub fn saved(&self) -> Saved {
        let joins = self.shared.direct_joins.iter();
        Saved {
            pins: self.pins.clone(),
            direct_joins: joins.map(|(&(port, mgid), &state)| (port, mgid, state)).collect(),
        }
    }

    pub(super) fn settings_for(&self, link: &Link) -> InterfaceSettings {
        let mut settings = self.settings.for_interface(&link.name, link.bond.as_deref());
        settings.pins.extend(self.pins.iter().filter_map(|pin| pin.on(link)));
        settings
    }

    pub(super) fn apply_settings(&mut self, chosen: impl Fn(&Link) -> bool) {
        let links = self.interfaces.values().map(|interface| &interface.link);
        let changes: Vec<_> = links
            .filter(|link| chosen(link))
            .map(|link| (link.index, link.port, self.settings_for(link)))
            .collect();
        for (index, port, settings) in changes {
            self.with_interface(index, |interface, cx| interface.set_settings(settings, cx));
            self.schedule_audit(port);
        }
        self.leave_unpinned();
    }
}
