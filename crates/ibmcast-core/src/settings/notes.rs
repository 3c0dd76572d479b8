//! Settings that are valid but may not do what their writer expects.

use std::collections::HashSet;

use ibmcast_proto::GroupAttributes;

use super::{
    Settings, checks,
    pin::ScopedPin,
    precedence::{Assignment, Target},
    scope::Scope,
    setting::Setting,
};
use crate::GroupName;

impl Settings {
    /// Remarks for `config check` and the log, one line each, starting with the place.
    pub fn notes(&self) -> Vec<String> {
        let attributes =
            self.assignments.iter().filter(|assignment| self.is_only_compared(assignment));
        let rules = checks::hidden_rules(&self.rules).map(|(rule, by)| {
            format!("{}: this rule is never reached: {} is tried first", rule.origin, by.origin)
        });
        attributes
            .map(attribute_note)
            .chain(rules)
            .chain(self.pins.iter().filter_map(pin_note))
            .collect()
    }

    /// Whether this chooses an attribute, and none of the interfaces where it wins creates a group
    /// that could take it.
    fn is_only_compared(&self, assignment: &Assignment) -> bool {
        if assignment.setting.chosen_attribute().is_empty() {
            return false;
        }
        let scopes = self.assignments.iter().map(|other| &other.scope);
        let scopes = scopes.chain(self.pins.iter().map(|pin| &pin.scope));
        let within: HashSet<&Scope> =
            scopes.filter(|scope| assignment.scope.covers(scope)).collect();
        let mut wins = false;
        for target in within.into_iter().map(Target::all_of) {
            let winners = self.assignments_for(&target);
            if winners.get(assignment.setting.key()) != Some(&assignment) {
                continue;
            }
            let creates_broadcast = winners
                .values()
                .any(|winner| winner.setting == Setting::CreateBroadcastGroup(true));
            if creates_broadcast || self.pins_for(&target).any(|pin| !pin.pin.group.is_ipoib()) {
                return false;
            }
            wins = true;
        }
        wins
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
