//! Label selectors over pods and namespaces.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use super::Labels;
use crate::requirements::{Requirement, RequirementError, RequirementSpec};

/// Unlike node requirements, its keys have no aliases.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Selector(Vec<(String, Requirement)>);

impl Selector {
    /// A missing selector matches nothing, and an empty one everything.
    pub fn read(selector: Option<&LabelSelector>) -> Result<Self, RequirementError> {
        let Some(selector) = selector else {
            return Ok(Self(vec![(String::new(), Requirement::one_of::<String>([]))]));
        };
        let mut read = Self::default();
        for (key, value) in selector.match_labels.iter().flatten() {
            read.add(key, Requirement::equal_to(value));
        }
        for term in selector.match_expressions.iter().flatten() {
            let spec = RequirementSpec::new(&term.key, term.operator.as_str().into(), term.values.iter().flatten());
            read.add(&term.key, (&spec).try_into()?);
        }
        Ok(read)
    }

    /// Keys stay sorted and unique, so that selectors which mean the same are equal.
    pub fn add(&mut self, key: &str, requirement: Requirement) {
        match self.0.binary_search_by(|(present, _)| present.as_str().cmp(key)) {
            Ok(at) => self.0[at].1 = self.0[at].1.intersection(&requirement),
            Err(at) => self.0.insert(at, (key.into(), requirement)),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.matches_with(|key| labels.get(key).map(String::as_str))
    }

    pub(crate) fn matches_with<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.0.iter().all(|(key, requirement)| requirement.matches(label(key)))
    }

    /// Labels that every match has, by which selectors can be indexed.
    pub fn fixed_labels(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().filter_map(|(key, requirement)| Some((key.as_str(), requirement.single_value()?)))
    }
}
