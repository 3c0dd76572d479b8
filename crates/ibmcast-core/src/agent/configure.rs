//! Changing settings and pins while running.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use ibmcast_proto::Mgid;

use super::Agent;
use crate::limits::RUNTIME_PINS;
use crate::port::direct::DirectPin;
use crate::settings::{InterfaceSettings, Pin, Policy, Settings};
use crate::shared::Part;
use crate::{Cause, IfIndex, Link, PinError, RuntimePin, Saved, Subject};

impl Agent {
    /// Puts new settings in force. Flows that they do not concern are not touched.
    pub fn reload(&mut self, settings: Settings, now: Instant) {
        self.shared.clock.set(now);
        self.settings = settings;
        self.apply_to(|_| true);
    }

    /// Adds all of these pins or none, after which [`saved`](Self::saved) is to be stored. Adding
    /// one again changes nothing.
    pub fn add_pins(&mut self, pins: &BTreeSet<RuntimePin>, now: Instant) -> Result<(), PinError> {
        self.shared.clock.set(now);
        pins.iter().try_for_each(|pin| self.check_pin(pin))?;
        let new: Vec<_> = pins.difference(&self.pins).cloned().collect();
        if !new.is_empty() && self.pins.len() + new.len() > RUNTIME_PINS {
            return Err(PinError::TooMany);
        }
        self.pins.extend(new.iter().cloned());
        self.apply_to(|link| new.iter().any(|pin| link.answers_to(&pin.interface)));
        Ok(())
    }

    fn check_pin(&self, pin: &RuntimePin) -> Result<(), PinError> {
        let interface = self.named(&pin.interface).next();
        let interface =
            interface.ok_or_else(|| PinError::NoSuchInterface(pin.interface.clone()))?;
        let rule = pin.group.address().and_then(|address| interface.settings.rule_for(address));
        if rule == Some(Policy::Drop) {
            return Err(PinError::Dropped(pin.group));
        }
        if pin.group.mgid(interface.link.broadcast).is_foreign_to(interface.link.broadcast) {
            return Err(PinError::Elsewhere(pin.group));
        }
        Ok(())
    }

    /// Removes pins that were added at run time and returns them. [`saved`](Self::saved) changes too.
    pub fn remove_pins(
        &mut self,
        chosen: impl FnMut(&RuntimePin) -> bool,
        now: Instant,
    ) -> BTreeSet<RuntimePin> {
        self.shared.clock.set(now);
        let removed: BTreeSet<_> = self.pins.extract_if(.., chosen).collect();
        if !removed.is_empty() {
            self.apply_to(|_| true);
        }
        removed
    }

    /// Moves pins to their interfaces' new names, which are to be announced next.
    pub fn rename_pins(&mut self, new_names: &BTreeMap<String, String>) {
        let pins = std::mem::take(&mut self.pins).into_iter();
        self.pins = pins.map(|pin| pin.renamed(new_names)).collect();
    }

    /// The pins that were added at run time.
    pub fn pins(&self) -> &BTreeSet<RuntimePin> {
        &self.pins
    }

    /// What the next daemon must be started with.
    pub fn saved(&self) -> Saved {
        let pins = self.direct_pins.iter();
        let joins = pins.filter_map(|(&(port, mgid), pin)| Some((port, mgid, pin.joined()?)));
        Saved { pins: self.pins.clone(), direct_joins: joins.collect() }
    }

    fn apply_to(&mut self, chosen: impl Fn(&Link) -> bool) {
        let links = self.interfaces.values().map(|interface| &interface.link);
        for index in links.filter(|link| chosen(link)).map(|link| link.index).collect::<Vec<_>>() {
            self.apply_settings(index);
        }
    }

    /// Puts the settings and pins in force. Flows that they do not concern are not touched.
    pub(super) fn apply_settings(&mut self, index: IfIndex) {
        let link = &self.interfaces[&index].link;
        let mut settings = self.settings.for_interface(&link.name, link.bond.as_deref());
        let mut pins: BTreeMap<Mgid, Pin> = BTreeMap::new();
        let added = self.pins.iter().filter_map(|pin| pin.on(link));
        for pin in std::mem::take(&mut settings.pins).into_iter().chain(added) {
            let merged = pins.entry(pin.group.mgid(link.broadcast)).or_insert_with(|| pin.clone());
            merged.join = merged.join.max(pin.join);
            merged.attributes = merged.attributes.or(pin.attributes);
        }
        self.apply_pins(index, pins);
        let old = std::mem::replace(&mut self.touch(index).settings, settings);
        let interface = &self.interfaces[&index];
        if old != interface.settings {
            let InterfaceSettings { mode, attributes, .. } = interface.settings;
            let conflict = interface.attribute_conflict().filter(|_| old.attributes != attributes);
            for cause in
                (mode != old.mode).then_some(Cause::Found(mode)).into_iter().chain(conflict)
            {
                self.report(index, Subject::Place, cause);
            }
            self.touch(index).bypass.handle_end();
            self.tell_groups(index, |group, cx| {
                group.handle_review(index, None, &mut cx.shared.clock)
            });
            self.wish_periodic_audit(index);
        }
    }

    fn apply_pins(&mut self, index: IfIndex, pins: BTreeMap<Mgid, Pin>) {
        let interface = self.touch(index);
        let old = std::mem::replace(&mut interface.pins, pins);
        let (gid, broadcast, pins) =
            (interface.link.port, interface.link.broadcast, &interface.pins);
        let changed = old.keys().chain(pins.keys()).filter(|mgid| old.get(mgid) != pins.get(mgid));
        let changes: BTreeMap<_, _> =
            changed.map(|mgid| (*mgid, pins.get(mgid).cloned())).collect();
        for (mgid, pin) in changes {
            match &pin {
                None => self.report(index, Subject::Group(old[&mgid].group), Cause::Unpinned),
                Some(pin) if mgid.is_foreign_to(broadcast) => {
                    self.report(index, Subject::Group(pin.group), Cause::PinElsewhere(broadcast));
                }
                Some(_) => _ = self.touch(index).readiness.handle_urgency(),
            }
            if !mgid.is_ipoib() {
                self.direct_pins.entry((gid, mgid)).or_insert_with(|| DirectPin::new(mgid));
                self.shared.agenda.wake(Part::Direct(gid, mgid));
            } else if !mgid.is_foreign_to(broadcast) {
                self.tell_group(index, mgid, |group, _| group.handle_pin(index, pin));
            }
        }
    }
}
