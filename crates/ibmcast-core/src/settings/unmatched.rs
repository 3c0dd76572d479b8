//! Sections, rules and pins that are for no interface of this node.

use std::collections::HashSet;

use super::precedence::Target;
use super::scope::Scope;
use super::{Origin, Settings};
use crate::Cause;

/// Of the sections, and of the pins. A file for another kind of node can have thousands.
const MOST_LISTED: usize = 10;

impl Settings {
    /// What matches none of these `interfaces`, each a name and its bond's. With none at all the
    /// adapter has yet to come, and nothing can be said.
    pub fn unmatched<'a>(
        &self,
        interfaces: impl Iterator<Item = (&'a str, Option<&'a str>)>,
    ) -> Vec<Cause> {
        let targets: Vec<_> =
            interfaces.map(|(name, bond)| Target::interface(name, bond)).collect();
        if targets.is_empty() {
            return Vec::new();
        }
        let values = self.assignments.iter().map(|value| (&value.scope, &value.origin));
        let rules = self.rules.iter().map(|rule| (&rule.scope, &rule.origin));
        let pins = self.pins.iter().map(|pin| (&pin.scope, &pin.origin));
        let sections = outside(&targets, values.chain(rules))
            .map(|(name, at)| Cause::SectionUnmatched(name, at));
        sections
            .chain(outside(&targets, pins).map(|(name, at)| Cause::PinUnmatched(name, Some(at))))
            .collect()
    }
}

fn outside<'a>(
    targets: &[Target],
    places: impl Iterator<Item = (&'a Scope, &'a Origin)>,
) -> impl Iterator<Item = (String, Origin)> {
    let mut seen = HashSet::new();
    places
        .filter(move |(scope, _)| {
            seen.insert(*scope) && !targets.iter().any(|target| target.is_within(scope))
        })
        .map(|(scope, origin)| (scope.to_string(), origin.clone()))
        .take(MOST_LISTED)
}
