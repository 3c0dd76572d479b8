//! Settings that are valid but may not do what their writer expects.

use std::collections::BTreeMap;

use ibmcast_proto::GroupAttributes;

use super::{
    Settings, checks,
    pin::ScopedPin,
    precedence::{Assignment, Target},
    scope_map::ScopeMap,
    setting::Setting,
};
use crate::GroupName;

impl Settings {
    /// Remarks for `config check` and the log, one line each, starting with the place.
    pub fn notes(&self) -> Vec<String> {
        let rules = checks::hidden_rules(&self.rules).map(|(rule, by)| {
            format!("{}: this rule is never reached: {} is tried first", rule.origin, by.origin)
        });
        self.only_compared()
            .map(attribute_note)
            .chain(rules)
            .chain(self.pins.iter().filter_map(pin_note))
            .collect()
    }

    /// The assignments that choose an attribute, where none of the interfaces on which they win
    /// creates a group that could take it.
    fn only_compared(&self) -> impl Iterator<Item = &Assignment> {
        let (mut by_scope, mut with_own_groups) =
            (ScopeMap::<Vec<_>>::default(), ScopeMap::<()>::default());
        for (number, assignment) in self.assignments.iter().enumerate() {
            by_scope.entry(&assignment.scope).push(number);
        }
        for pin in &self.pins {
            by_scope.entry(&pin.scope);
            if !pin.pin.group.is_ipoib() {
                with_own_groups.entry(&pin.scope);
            }
        }
        // For each winner, whether it is applied anywhere.
        let mut applied = BTreeMap::new();
        for scope in by_scope.scopes() {
            let mut numbers: Vec<_> = by_scope.covering(scope).flatten().copied().collect();
            numbers.sort_unstable();
            let winners = Target::all_of(scope)
                .strongest(&numbers, |&number| self.assignments[number].parts());
            let creates = with_own_groups.covering(scope).next().is_some()
                || winners.values().any(|&&number| {
                    self.assignments[number].setting == Setting::CreateBroadcastGroup(true)
                });
            for &number in winners.into_values() {
                *applied.entry(number).or_insert(false) |= creates;
            }
        }
        let unapplied = applied.into_iter().filter(|(_, applied)| !applied);
        let assignments = unapplied.map(|(number, _)| &self.assignments[number]);
        assignments.filter(|assignment| !assignment.setting.chosen_attribute().is_empty())
    }
}

fn attribute_note(assignment: &Assignment) -> String {
    let Assignment { setting, origin, .. } = assignment;
    let flag = setting
        .chosen_attribute()
        .differences(&GroupAttributes::IPOIB_DEFAULT)
        .pop()
        .and_then(|difference| difference.partitions_flag);
    let remedy =
        flag.map(|flag| format!("; to apply it, give the partition {flag} in partitions.conf"));
    format!(
        "{origin}: {setting} can only be compared, not applied: IPoIB groups take their values from the broadcast group{}",
        remedy.unwrap_or_default()
    )
}

fn pin_note(ScopedPin { pin, origin, .. }: &ScopedPin) -> Option<String> {
    let group = pin.group;
    if group.is_ipoib() && !pin.attributes.is_empty() {
        let remedy = match group {
            GroupName::Address(address) if address.is_ipv6() => {
                format!("; if it is an MGID, write \"mgid={address}\"")
            }
            _ => String::new(),
        };
        return Some(format!(
            "{origin}: this pin's attributes can only be compared, not applied: {group} is an IPoIB group and takes the broadcast group's{remedy}"
        ));
    }
    let GroupName::Mgid(mgid) = group else {
        return None;
    };
    let reason = mgid.reserved_because()?;
    Some(format!("{origin}: OpenSM lets a host join {group} but not create it: {reason}"))
}
