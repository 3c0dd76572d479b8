//! What ties a job's pins to a time and to an interface.
//!
//! Times count from the boot, so that setting the clock ends no pin, and the next daemon of the
//! same boot reads them alike.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Link, RuntimePin};

/// An interface, by what outlasts its name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
struct Anchor {
    index: u32,
    port_guid: u64,
    /// The pins name its bond.
    bond: bool,
}

impl Anchor {
    fn new(link: &Link, name: &str) -> Self {
        Self { index: link.index.0, port_guid: link.port.guid(), bond: link.name != name }
    }

    /// The interface that `name` stood for, and what stands for it now.
    fn find<'a>(self, name: &'a str, links: &'a [Link]) -> Option<(&'a Link, &'a str)> {
        let same = links.iter().find(|link| link.index.0 == self.index);
        let named = links.iter().find(|link| link.answers_to(name));
        if self.bond {
            named.map(|link| (link, name)).or_else(|| Some((same?, same?.bond.as_deref()?)))
        } else {
            // A driver that is loaded anew may give the name to another port, until udev renames that.
            let link = same.or(named.filter(|link| link.port.guid() == self.port_guid))?;
            Some((link, &link.name))
        }
    }
}

/// The ends of pins, and the interfaces behind the names that they were added under.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct PinTerms {
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    ends: BTreeSet<(Duration, RuntimePin)>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    anchors: BTreeMap<String, Anchor>,
}

impl PinTerms {
    /// These pins last until `end`, or until they are removed, whatever was said of them before.
    pub fn set_end(&mut self, pins: &BTreeSet<RuntimePin>, end: Option<Duration>) {
        self.ends.retain(|(_, pin)| !pins.contains(pin));
        self.ends.extend(pins.iter().filter_map(|pin| Some((end?, pin.clone()))));
    }

    /// The pins that have an end, soonest first.
    pub fn ends(&self) -> impl Iterator<Item = (&RuntimePin, Duration)> {
        self.ends.iter().map(|(end, pin)| (pin, *end))
    }

    /// Takes in the interfaces as they are now. Returns the new name of each that `pins` have under an old one.
    pub fn follow(
        &mut self,
        pins: &BTreeSet<RuntimePin>,
        links: &[Link],
    ) -> BTreeMap<String, String> {
        let (old, mut renames) = (std::mem::take(&mut self.anchors), BTreeMap::new());
        for name in pins.iter().map(|pin| pin.interface.as_str()).collect::<BTreeSet<_>>() {
            let found = match old.get(name) {
                Some(anchor) => anchor.find(name, links),
                None => links.iter().find(|link| link.answers_to(name)).map(|link| (link, name)),
            };
            if let Some((link, new)) = found {
                self.anchors.insert(new.to_owned(), Anchor::new(link, new));
                renames.extend((new != name).then(|| (name.to_owned(), new.to_owned())));
            } else if let Some(anchor) = old.get(name) {
                self.anchors.entry(name.to_owned()).or_insert(*anchor);
            }
        }
        if !renames.is_empty() {
            let ends = std::mem::take(&mut self.ends).into_iter();
            self.ends = ends.map(|(end, pin)| (end, pin.renamed(&renames))).collect();
        }
        renames
    }
}

#[cfg(test)]
mod tests;
