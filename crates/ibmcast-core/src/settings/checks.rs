//! Mistakes that show only when rules and pins are taken together.

use std::collections::HashMap;

use rangemap::RangeInclusiveSet;

use super::{Policy, SettingsError, pin::ScopedPin, rule::Rule, scope::Scope};

/// Takes one file's rules: hiding another file's rule is how a drop-in overrides it.
pub(super) fn every_rule_can_match(rules: &[Rule]) -> Result<(), SettingsError> {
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

/// Each rule that earlier ones leave nothing to match, with the first of those.
pub(super) fn hidden_rules(rules: &[Rule]) -> impl Iterator<Item = (&Rule, &Rule)> {
    let mut taken: HashMap<&Scope, RangeInclusiveSet<u128>> = HashMap::new();
    rules.iter().filter_map(move |rule| {
        let own = positions(rule);
        let mut left = own.clone();
        for (_, earlier) in taken.iter().filter(|(scope, _)| scope.covers(&rule.scope)) {
            for range in own.iter().flat_map(|range| earlier.overlapping(range)) {
                left.remove(range.clone());
            }
        }
        taken.entry(&rule.scope).or_default().extend(own.iter().cloned());
        if !left.is_empty() {
            return None;
        }
        let by = rules.iter().find(|earlier| {
            earlier.scope.covers(&rule.scope)
                && earlier.groups.iter().any(|groups| own.overlaps(&groups.positions()))
        })?;
        Some((rule, by))
    })
}

fn positions(rule: &Rule) -> RangeInclusiveSet<u128> {
    rule.groups.iter().map(|groups| groups.positions()).collect()
}

/// Takes one file's pins: a later file may replace a pin.
pub(super) fn no_pins_disagree(pins: &[ScopedPin]) -> Result<(), SettingsError> {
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

pub(super) fn no_rule_drops_a_pin(rules: &[Rule], pins: &[ScopedPin]) -> Result<(), SettingsError> {
    for pin in pins {
        if let Some((rule, scope)) = dropping_rule(rules, pin) {
            return Err(pin.origin.error(format!(
                "{} is pinned, but on {scope} the rule at {} drops it: remove the pin, or put a \"create\" rule for the group above that one",
                pin.pin.group, rule.origin
            )));
        }
    }
    Ok(())
}

/// The rule that drops the pin's group, and on which of the pin's interfaces.
fn dropping_rule<'a>(rules: &'a [Rule], pin: &'a ScopedPin) -> Option<(&'a Rule, &'a Scope)> {
    let address = pin.pin.group.address()?;
    let matching: Vec<_> = rules.iter().filter(|rule| rule.matches(address)).collect();
    let narrower = matching.iter().map(|rule| &rule.scope).filter(|scope| pin.scope.covers(scope));
    std::iter::once(&pin.scope).chain(narrower).find_map(|scope| {
        let first = matching.iter().find(|rule| rule.scope.covers(scope))?;
        (first.action == Policy::Drop).then_some((*first, scope))
    })
}
