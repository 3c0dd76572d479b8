//! Which of several values wins. Nothing else decides that.

use std::collections::BTreeMap;

use super::{
    InterfaceSettings, Origin, Settings,
    pin::ScopedPin,
    rule::{Rule, RuleTable},
    scope::Scope,
    setting::Setting,
};

/// One `key = value`, wherever it was given.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Assignment {
    pub(crate) scope: Scope,
    pub(crate) setting: Setting,
    pub(crate) origin: Origin,
}

impl Assignment {
    pub(crate) fn parts(&self) -> (&'static str, &Scope, &Origin) {
        (self.setting.key(), &self.scope, &self.origin)
    }
}

/// What settings are wanted for: one interface, or whatever a set of them has in common.
pub(crate) struct Target {
    own: Scope,
    bond: Option<Scope>,
}

/// The fields are compared in turn. Between equals, the one that was read last wins.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Strength {
    on_command_line: bool,
    closeness: Closeness,
    by_own_name: bool,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Closeness {
    Global,
    Glob,
    ExactName,
}

impl Target {
    pub(crate) fn interface(name: &str, bond: Option<&str>) -> Self {
        Self { own: Scope::Name(name.into()), bond: bond.map(|bond| Scope::Name(bond.into())) }
    }

    pub(crate) fn all_of(scope: &Scope) -> Self {
        Self { own: scope.clone(), bond: None }
    }

    pub(crate) fn is_within(&self, scope: &Scope) -> bool {
        scope.covers(&self.own) || self.bond.as_ref().is_some_and(|bond| scope.covers(bond))
    }

    fn strength(&self, scope: &Scope, origin: &Origin) -> Option<Strength> {
        self.is_within(scope).then(|| Strength {
            on_command_line: *origin == Origin::CommandLine,
            closeness: match scope {
                Scope::All => Closeness::Global,
                Scope::Glob(_) => Closeness::Glob,
                Scope::Name(_) => Closeness::ExactName,
            },
            by_own_name: scope.covers(&self.own),
        })
    }

    /// Of the `items` that apply to this target, the strongest for each key.
    pub(crate) fn strongest<'a, 'b, T, K: Ord>(
        &self,
        items: &'a [T],
        parts: impl Fn(&'a T) -> (K, &'b Scope, &'b Origin),
    ) -> BTreeMap<K, &'a T> {
        let mut applying: Vec<_> = items
            .iter()
            .filter_map(|item| {
                let (key, scope, origin) = parts(item);
                Some((self.strength(scope, origin)?, key, item))
            })
            .collect();
        // The sort is stable, which keeps equals in the order of reading.
        applying.sort_by(|a, b| a.0.cmp(&b.0));
        let mut winners = BTreeMap::new();
        for (_, key, item) in applying {
            winners.insert(key, item);
        }
        winners
    }
}

impl Settings {
    pub(crate) fn resolve(&self, target: &Target) -> InterfaceSettings {
        let mut resolved = InterfaceSettings {
            pins: self.pins_for(target).map(|pin| pin.pin.clone()).collect(),
            rules: RuleTable::new(self.rules_for(target)),
            ..InterfaceSettings::default()
        };
        for assignment in self.assignments_for(target).into_values() {
            assignment.setting.apply(&mut resolved);
        }
        resolved
    }

    /// The winning assignment of each key that has one.
    pub(crate) fn assignments_for(&self, target: &Target) -> BTreeMap<&str, &Assignment> {
        target.strongest(&self.assignments, Assignment::parts)
    }

    /// The winning pin of each group.
    pub(crate) fn pins_for(&self, target: &Target) -> impl Iterator<Item = &ScopedPin> {
        target.strongest(&self.pins, |p| (p.pin.group, &p.scope, &p.origin)).into_values()
    }

    /// The rules that apply, in the order of trying.
    pub(crate) fn rules_for(&self, target: &Target) -> impl DoubleEndedIterator<Item = &Rule> {
        self.rules.iter().filter(|rule| target.is_within(&rule.scope))
    }
}
