//! Values by scope, for finding those that apply without a look at all the others.

use std::collections::HashMap;

use super::scope::Scope;

#[derive(Debug)]
pub(crate) struct ScopeMap<'a, T> {
    values: HashMap<&'a Scope, T>,
    /// The scopes that can cover others, by the text with which every name in them starts.
    wide: HashMap<&'a str, Vec<&'a Scope>>,
}

impl<T> Default for ScopeMap<'_, T> {
    fn default() -> Self {
        Self { values: HashMap::new(), wide: HashMap::new() }
    }
}

impl<'a, T: Default> ScopeMap<'a, T> {
    pub(crate) fn entry(&mut self, scope: &'a Scope) -> &mut T {
        self.values.entry(scope).or_insert_with(|| {
            if scope.name().is_none() {
                self.wide.entry(scope.stem()).or_default().push(scope);
            }
            T::default()
        })
    }

    pub(crate) fn scopes(&self) -> impl Iterator<Item = &'a Scope> {
        self.values.keys().copied()
    }

    /// The values of the scopes that cover `scope`, its own among them.
    pub(crate) fn covering<'s>(&'s self, scope: &'s Scope) -> impl Iterator<Item = &'s T> {
        let stem = scope.stem();
        let starts = (0..=stem.len()).filter_map(|length| stem.get(..length));
        let wide = starts.filter_map(|start| self.wide.get(start)).flatten().copied();
        let own = scope.name().map(|_| scope);
        wide.filter(|wide| wide.covers(scope)).chain(own).filter_map(|scope| self.values.get(scope))
    }
}
