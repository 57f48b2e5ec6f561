//! The algebra of node label requirements.

mod requirement;
mod spec;

use std::collections::BTreeMap;
use std::fmt;

use itertools::Itertools;
pub use requirement::{Requirement, RequirementError};
pub use spec::{Operator, RequirementSpec};

use crate::labels;

/// Requirements by label key, all of which must be met. Aliases are stored under the key they stand for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Requirements(BTreeMap<String, Requirement>);

/// Why two sets of requirements cannot both be met.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Incompatibility {
    #[error("incompatible requirements, key {key}, {key} {wanted} not in {key} {offered}")]
    Disjoint { key: String, wanted: String, offered: String },
    #[error("label {key:?} does not have known values")]
    UndefinedLabel { key: String },
}

impl Requirements {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn from_specs<'a>(specs: impl IntoIterator<Item = &'a RequirementSpec>) -> Result<Self, RequirementError> {
        specs.into_iter().map(|spec| Ok((spec.key.as_str(), spec.try_into()?))).collect()
    }

    pub fn from_labels<'a>(labels: impl IntoIterator<Item = (&'a String, &'a String)>) -> Self {
        labels.into_iter().map(|(key, value)| (key, Requirement::equal_to(value))).collect()
    }

    pub fn to_specs(&self) -> Vec<RequirementSpec> {
        self.iter().flat_map(|(key, requirement)| requirement.to_specs(key)).collect()
    }

    /// Narrows the key by one more requirement.
    pub fn add(&mut self, key: &str, requirement: Requirement) {
        let key = labels::canonical(key);
        match self.0.get_mut(key) {
            Some(present) => *present = present.intersection(&requirement),
            None => self.set(key, requirement),
        }
    }

    /// Replaces whatever the key had.
    pub fn set(&mut self, key: &str, requirement: Requirement) {
        self.0.insert(labels::canonical(key).into(), requirement);
    }

    pub fn remove(&mut self, key: &str) -> Option<Requirement> {
        self.0.remove(key)
    }

    /// Narrows by all of `other`.
    pub fn add_all(&mut self, other: &Self) {
        other.iter().for_each(|(key, requirement)| self.add(key, requirement.clone()));
    }

    pub fn get(&self, key: &str) -> Option<&Requirement> {
        self.0.get(key)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Requirement)> {
        self.0.iter().map(|(key, requirement)| (key.as_str(), requirement))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether the key may have this value. A key without a requirement may have any.
    pub fn allows(&self, key: &str, value: &str) -> bool {
        self.get(key).is_none_or(|requirement| requirement.allows(value))
    }

    pub fn single_value(&self, key: &str) -> Option<&str> {
        self.get(key)?.single_value()
    }

    /// A label for each key that can have just one value.
    pub fn labels(&self) -> BTreeMap<String, String> {
        self.iter().filter_map(|(key, requirement)| Some((key.into(), requirement.single_value()?.into()))).collect()
    }

    pub(crate) fn has_min_values(&self) -> bool {
        self.0.values().any(|requirement| requirement.min_values().is_some())
    }

    /// Whether a node that is still being planned, with these requirements, can meet `wanted`.
    ///
    /// A well-known label that the node leaves open gets its value at launch. Any other label that it lacks stays absent.
    pub fn admit(&self, wanted: &Self) -> Result<(), Incompatibility> {
        for (key, wanted) in wanted.iter() {
            let disjoint = |offered: &Requirement| Incompatibility::Disjoint {
                key: key.into(),
                wanted: wanted.to_string(),
                offered: offered.to_string(),
            };
            match self.get(key) {
                Some(offered) if !offered.intersects(wanted) => return Err(disjoint(offered)),
                None if !wanted.is_satisfiable() => return Err(disjoint(&Requirement::exists())),
                None if !wanted.may_be_absent() && !labels::is_well_known(key) => {
                    return Err(Incompatibility::UndefinedLabel { key: key.into() });
                }
                _ => {}
            }
        }
        Ok(())
    }
}

impl<Key: AsRef<str>> FromIterator<(Key, Requirement)> for Requirements {
    fn from_iter<I: IntoIterator<Item = (Key, Requirement)>>(entries: I) -> Self {
        let mut requirements = Self::new();
        entries.into_iter().for_each(|(key, requirement)| requirements.add(key.as_ref(), requirement));
        requirements
    }
}

impl fmt::Display for Requirements {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.iter().map(|(key, requirement)| format!("{key} {requirement}")).join(", "))
    }
}

#[cfg(test)]
mod tests;
