//! Mistakes that show only when rules and pins are taken together.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use rangemap::{RangeInclusiveMap, RangeInclusiveSet};

use super::rule::{Rule, position};
use super::{Policy, SettingsError, pin::ScopedPin, scope::Scope, scope_map::ScopeMap};

/// Takes one file's rules: hiding another file's rule is how a drop-in overrides it.
pub(crate) fn every_rule_can_match(rules: &[Rule]) -> Result<(), SettingsError> {
    let only_neighbours = |rule: &&Rule| {
        rule.action != Policy::JoinExisting
            && rule.groups.iter().all(|groups| groups.are_solicited_node())
    };
    if let Some(rule) = rules.iter().find(only_neighbours) {
        return Err(rule.origin.error(
            "this rule can never match: neighbour discovery's groups are always \"join-existing\"; remove it",
        ));
    }
    match hidden_rules(rules).next() {
        Some((rule, by)) => Err(rule.origin.error(format!(
            "this rule can never match: earlier rules take all its groups, starting with {}; move it above that one, or remove it",
            by.origin
        ))),
        None => Ok(()),
    }
}

/// For each scope and group, the number of the first rule with both.
#[derive(Default)]
struct FirstRules<'a>(ScopeMap<'a, RangeInclusiveMap<u128, usize>>);

impl<'a> FirstRules<'a> {
    fn add(&mut self, number: usize, rule: &'a Rule) {
        let taken = self.0.entry(&rule.scope);
        for groups in &rule.groups {
            let free: Vec<_> = taken.gaps(&groups.positions()).collect();
            taken.extend(free.into_iter().map(|range| (range, number)));
        }
    }

    /// What the rules so far take of these groups, on all of `scope`.
    fn taken<'s>(
        &'s self,
        scope: &'s Scope,
        groups: &'s RangeInclusive<u128>,
    ) -> impl Iterator<Item = (&'s RangeInclusive<u128>, &'s usize)> {
        self.0.covering(scope).flat_map(move |taken| taken.overlapping(groups))
    }
}

/// Each rule that earlier ones leave nothing to match, with the first of those.
pub(crate) fn hidden_rules(rules: &[Rule]) -> impl Iterator<Item = (&Rule, &Rule)> {
    let mut earlier = FirstRules::default();
    rules.iter().enumerate().filter_map(move |(number, rule)| {
        let own = positions(rule);
        let (mut left, mut first) = (own.clone(), number);
        for (range, &by) in own.iter().flat_map(|range| earlier.taken(&rule.scope, range)) {
            left.remove(range.clone());
            first = first.min(by);
        }
        earlier.add(number, rule);
        left.is_empty().then(|| (rule, &rules[first]))
    })
}

fn positions(rule: &Rule) -> RangeInclusiveSet<u128> {
    rule.groups.iter().map(|groups| groups.positions()).collect()
}

/// Takes one file's pins: a later file may replace a pin.
pub(crate) fn no_pins_disagree(pins: &[ScopedPin]) -> Result<(), SettingsError> {
    let mut seen = HashMap::new();
    for pin in pins {
        if let Some(earlier) = seen.insert((pin.pin.group, &pin.scope), pin)
            && earlier.pin != pin.pin
        {
            return Err(pin.origin.error(format!(
                "{} is already pinned on {} with other values, at {}: keep one of the two",
                pin.pin.group, pin.scope, earlier.origin
            )));
        }
    }
    Ok(())
}

pub(crate) fn no_rule_drops_a_pin(rules: &[Rule], pins: &[ScopedPin]) -> Result<(), SettingsError> {
    let mut first = FirstRules::default();
    for (number, rule) in rules.iter().enumerate() {
        first.add(number, rule);
    }
    // A pin for several interfaces can also be dropped on just some of them.
    let mut narrow_drops: Vec<_> =
        rules.iter().filter(|rule| rule.action == Policy::Drop).collect();
    let dropped: RangeInclusiveSet<_> =
        narrow_drops.iter().flat_map(|rule| positions(rule)).collect();
    narrow_drops.dedup_by_key(|rule| &rule.scope);
    for pin in pins {
        let Some(group) =
            pin.pin.group.address().map(position).filter(|group| dropped.contains(group))
        else {
            continue;
        };
        let candidates = if pin.scope.name().is_some() { &[] } else { narrow_drops.as_slice() };
        let narrower =
            candidates.iter().map(|rule| &rule.scope).filter(|scope| pin.scope.covers(scope));
        for scope in std::iter::once(&pin.scope).chain(narrower) {
            let rule = first.taken(scope, &(group..=group)).map(|(_, &number)| number).min();
            if let Some(rule) =
                rule.map(|number| &rules[number]).filter(|rule| rule.action == Policy::Drop)
            {
                return Err(pin.origin.error(format!(
                    "{} is pinned, but on {scope} the rule at {} drops it: remove the pin, or put a \"create\" rule for the group above that one",
                    pin.pin.group, rule.origin
                )));
            }
        }
    }
    Ok(())
}
