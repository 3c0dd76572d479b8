//! Sections, rules and pins that are for no interface of this node.

use std::collections::HashSet;

use super::Settings;
use super::precedence::Target;
use super::scope::Scope;
use crate::Origin;

/// Of the sections, and of the pins. A file for another kind of node can have thousands.
const MOST_LISTED: usize = 10;

/// Something for an interface of this name or pattern, which the node does not have.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Unmatched {
    /// A section or a rule.
    Section(String, Origin),
    /// A pin. One that was added at run time has no origin.
    Pin(String, Option<Origin>),
}

impl Settings {
    /// What matches none of these `interfaces`, each a name and its bond's, here and among the names
    /// of the pins `added`. With no interface the adapter has yet to come, and nothing can be said.
    pub fn unmatched<'a>(
        &self,
        interfaces: impl Iterator<Item = (&'a str, Option<&'a str>)>,
        added: impl IntoIterator<Item = &'a str>,
    ) -> Vec<Unmatched> {
        let targets: Vec<_> =
            interfaces.map(|(name, bond)| Target::interface(name, bond)).collect();
        if targets.is_empty() {
            return Vec::new();
        }
        let values = self.assignments.iter().map(|value| (&value.scope, &value.origin));
        let rules = self.rules.iter().map(|rule| (&rule.scope, &rule.origin));
        let sections = outside(&targets, values.chain(rules));
        let added: Vec<_> = added.into_iter().map(|name| Scope::Name(name.into())).collect();
        let written = self.pins.iter().map(|pin| (&pin.scope, Some(&pin.origin)));
        let pins = outside(&targets, written.chain(added.iter().map(|scope| (scope, None))));
        sections
            .map(|(name, origin)| Unmatched::Section(name, origin.clone()))
            .chain(pins.map(|(name, origin)| Unmatched::Pin(name, origin.cloned())))
            .collect()
    }
}

fn outside<'a, T>(
    targets: &[Target],
    places: impl Iterator<Item = (&'a Scope, T)>,
) -> impl Iterator<Item = (String, T)> {
    let mut seen = HashSet::new();
    places
        .filter(move |(scope, _)| {
            seen.insert(*scope) && !targets.iter().any(|target| target.is_within(scope))
        })
        .map(|(scope, origin)| (scope.to_string(), origin))
        .take(MOST_LISTED)
}
