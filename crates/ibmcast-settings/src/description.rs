//! The settings in force with their origins, for `config show`.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{
    Join, Origin, Policy, Settings, Written,
    pin::ScopedPin,
    precedence::{Assignment, Target},
    rule::Rule,
    scope::Scope,
    setting::Setting,
};
use crate::GroupName;

/// What is in force, and why.
#[derive(Debug, Clone, Serialize)]
pub struct Description {
    /// Every setting with its effective value.
    pub values: Vec<DescribedValue>,
    /// The values given for particular interfaces. Empty when one interface is described.
    pub per_interface: Vec<DescribedValue>,
    /// The rules, in the order in which they are tried.
    pub rules: Vec<DescribedRule>,
    /// The pins.
    pub pins: Vec<DescribedPin>,
}

/// A setting's value.
#[derive(Debug, Clone, Serialize)]
pub struct DescribedValue {
    /// The setting.
    pub key: &'static str,
    /// Its value.
    pub value: Written,
    /// The name or glob that it was given for, if any.
    pub interface: Option<String>,
    /// Where it was given.
    pub origin: Origin,
}

/// A rule.
#[derive(Debug, Clone, Serialize)]
pub struct DescribedRule {
    /// Its addresses and prefixes.
    pub groups: Vec<String>,
    /// The name or glob that it is limited to, if any.
    pub interface: Option<String>,
    /// What it decides.
    pub action: Policy,
    /// Where it was given.
    pub origin: Origin,
}

/// A pin.
#[derive(Debug, Clone, Serialize)]
pub struct DescribedPin {
    /// Its group.
    pub group: GroupName,
    /// The name or glob that it is for.
    pub interface: String,
    /// How it joins.
    pub join: Join,
    /// Its own attributes.
    pub attributes: BTreeMap<&'static str, Written>,
    /// Where it was given.
    pub origin: Origin,
}

impl Settings {
    /// The values for an interface that nothing names, and all that is given for others.
    pub fn describe(&self) -> Description {
        let target = Target::all_of(&Scope::All);
        let named = self.assignments.iter().filter(|assignment| assignment.scope != Scope::All);
        Description {
            values: self.describe_values(&target),
            per_interface: named.map(describe_value).collect(),
            rules: self.rules.iter().map(describe_rule).collect(),
            pins: self.pins.iter().map(describe_pin).collect(),
        }
    }

    /// What [`for_interface`](Self::for_interface) gives, with origins.
    pub fn describe_interface(&self, name: &str, bond: Option<&str>) -> Description {
        let target = Target::interface(name, bond);
        Description {
            values: self.describe_values(&target),
            per_interface: Vec::new(),
            rules: self.rules_for(&target).map(describe_rule).collect(),
            pins: self.pins_for(&target).map(describe_pin).collect(),
        }
    }

    fn describe_values(&self, target: &Target) -> Vec<DescribedValue> {
        let winners = self.assignments_for(target);
        let describe = |setting: Setting| {
            let default = Assignment { scope: Scope::All, setting, origin: Origin::Default };
            describe_value(winners.get(setting.key()).copied().unwrap_or(&default))
        };
        Setting::defaults().into_iter().map(describe).collect()
    }
}

fn interface(scope: &Scope) -> Option<String> {
    (*scope != Scope::All).then(|| scope.to_string())
}

fn describe_value(assignment: &Assignment) -> DescribedValue {
    DescribedValue {
        key: assignment.setting.key(),
        value: assignment.setting.value(),
        interface: interface(&assignment.scope),
        origin: assignment.origin.clone(),
    }
}

fn describe_rule(rule: &Rule) -> DescribedRule {
    DescribedRule {
        groups: rule.groups.iter().map(ToString::to_string).collect(),
        interface: interface(&rule.scope),
        action: rule.action,
        origin: rule.origin.clone(),
    }
}

fn describe_pin(ScopedPin { pin, scope, origin }: &ScopedPin) -> DescribedPin {
    let attributes = Setting::of_attributes(pin.attributes);
    DescribedPin {
        group: pin.group,
        interface: scope.to_string(),
        join: pin.join,
        attributes: attributes.map(|setting| (setting.key(), setting.value())).collect(),
        origin: origin.clone(),
    }
}
