//! On whose behalf a call is made, and what it may reach.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Error, Result, code};

/// Travels with every call. The kernel gives the keys no meaning; it only enforces that a nested
/// call's scope is no wider than its caller's. A provider that finds no grant denies.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Scope {
    /// Where the call belongs. A nested call may change them, so they confer nothing by themselves.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// Who is calling. Once set, a key keeps its value.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub identity: BTreeMap<String, String>,
    /// What may be reached. Once set, a key can only lose entries, or swap `a` for `a/b`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub grants: BTreeMap<String, Vec<String>>,
    /// What may not be reached, whatever is granted. A key only ever gains entries.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub bars: BTreeMap<String, Vec<String>>,
    /// How much may be spent. Once set, a key can only go down.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub limits: BTreeMap<String, f64>,
}

impl Scope {
    /// Sets a label.
    #[must_use]
    pub fn label(mut self, key: &str, value: impl Into<String>) -> Self {
        self.labels.insert(key.into(), value.into());
        self
    }

    /// Sets a part of the identity.
    #[must_use]
    pub fn identity(mut self, key: &str, value: impl Into<String>) -> Self {
        self.identity.insert(key.into(), value.into());
        self
    }

    /// Sets a grant.
    #[must_use]
    pub fn grant<T: Into<String>>(mut self, key: &str, all: impl IntoIterator<Item = T>) -> Self {
        self.grants.insert(key.into(), all.into_iter().map(Into::into).collect());
        self
    }

    /// Adds to a bar.
    #[must_use]
    pub fn bar<T: Into<String>>(mut self, key: &str, all: impl IntoIterator<Item = T>) -> Self {
        let held = self.bars.entry(key.into()).or_default();
        for entry in all.into_iter().map(Into::into) {
            if !held.contains(&entry) {
                held.push(entry);
            }
        }
        self
    }

    /// Sets a limit.
    #[must_use]
    pub fn limit(mut self, key: &str, amount: f64) -> Self {
        self.limits.insert(key.into(), amount);
        self
    }

    /// This scope with the keys of `change` set, or an error if that would widen it.
    pub fn narrowed(&self, change: Self) -> Result<Self> {
        let mut scope = self.clone();
        scope.labels.extend(change.labels);
        merge(&mut scope.identity, change.identity, |old, new| old == new)?;
        merge(&mut scope.limits, change.limits, |old, new| new <= old)?;
        merge(&mut scope.grants, change.grants, |old, new| {
            new.iter().all(|entry| old.iter().any(|held| lies_within(entry, held)))
        })?;
        Ok(change.bars.into_iter().fold(scope, |scope, (key, all)| scope.bar(&key, all)))
    }

    /// Whether every label and identity key of `filter` has the same value here.
    pub fn matches(&self, filter: &Self) -> bool {
        let has_all = |ours: &BTreeMap<String, String>, wanted: &BTreeMap<String, String>| {
            wanted.iter().all(|(key, value)| ours.get(key) == Some(value))
        };
        has_all(&self.labels, &filter.labels) && has_all(&self.identity, &filter.identity)
    }
}

fn merge<T>(
    held: &mut BTreeMap<String, T>,
    change: BTreeMap<String, T>,
    is_no_wider: impl Fn(&T, &T) -> bool,
) -> Result<()> {
    for (key, new) in change {
        if held.get(&key).is_some_and(|old| !is_no_wider(old, &new)) {
            let message = format!("a nested call may narrow its scope's `{key}`, not widen it");
            return Err(Error::new(code::DENIED, message));
        }
        held.insert(key, new);
    }
    Ok(())
}

fn lies_within(entry: &str, held: &str) -> bool {
    entry.strip_prefix(held).is_some_and(|rest| {
        let at_boundary = rest.is_empty() || rest.starts_with('/') || held.ends_with('/');
        at_boundary && !rest.split('/').any(|part| part == "..")
    })
}
