//! Whether a NodePool makes sense. The CRD checks part of this, but a pool from a file has not passed through it.

use std::collections::BTreeSet;

use super::syntax::{is_label_value, is_qualified_name};
use super::{NodePool, taints};
use crate::requirements::{Operator, Requirement, RequirementSpec, Requirements};
use crate::{duration, labels};

pub(super) const MAX_REQUIREMENTS: usize = 100;
const MAX_MIN_VALUES: u32 = 50;
pub(super) const MAX_WEIGHT: i32 = 100;

/// Labels that have only these values, whatever the region offers.
const CLOSED_LABELS: [(&str, &[&str]); 2] = [
    (labels::CAPACITY_TYPE, &["on-demand", "spot", "reserved"]),
    (labels::INSTANCE_TENANCY, &["default", "dedicated"]),
];

/// Everything that is wrong with a pool, each error with its field.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", .0.join("; "))]
pub struct InvalidNodePool(Vec<String>);

#[derive(Default)]
struct Errors(Vec<String>);

impl NodePool {
    /// Budgets are validated only when nodes are disrupted, so that a mistake in one never keeps pods from getting nodes.
    pub fn validate(&self) -> Result<(), InvalidNodePool> {
        let mut errors = Errors::default();
        errors.check_pool(self);
        errors.check_metadata(self);
        errors.check_requirements(self);
        errors.check_taints(self);
        errors.check_durations(self);
        if errors.0.is_empty() { Ok(()) } else { Err(InvalidNodePool(errors.0)) }
    }

    /// The template's requirements and labels together, leaving out any requirement that cannot be read.
    pub fn template_requirements(&self) -> Requirements {
        let mut requirements = Requirements::from_labels(&self.spec.template.metadata.labels);
        for spec in &self.spec.template.spec.requirements {
            if let Ok(requirement) = spec.try_into() {
                requirements.add(&spec.key, requirement);
            }
        }
        requirements
    }
}

impl Errors {
    fn add(&mut self, field: &str, error: impl std::fmt::Display) {
        self.0.push(format!("{field}: {error}"));
    }

    fn check_pool(&mut self, pool: &NodePool) {
        if !is_label_value(pool.name()) {
            self.add(
                "metadata.name",
                "it becomes a label's value, so it can have at most 63 characters: letters, digits, and inner - _ .",
            );
        }
        let class = &pool.spec.template.spec.node_class_ref;
        if !class.is_ec2() || class.name.is_empty() {
            let super::ClassKind { group, kind, .. } = super::ClassKind::served();
            self.add(
                "spec.template.spec.nodeClassRef",
                format!(
                    "it needs the group {group}, the kind {kind} and a name, not {:?}, {:?} and {:?}",
                    class.group, class.kind, class.name
                ),
            );
        }
        if let Some(weight) = pool.spec.weight.filter(|weight| !(1..=MAX_WEIGHT).contains(weight)) {
            self.add("spec.weight", format!("{weight} is not between 1 and {MAX_WEIGHT}"));
        }
        if let Some(replicas) = pool.spec.replicas.filter(|replicas| *replicas < 0) {
            self.add("spec.replicas", format!("{replicas} is negative"));
        }
        for (name, limit) in pool.spec.limits.iter().filter(|(_, limit)| limit.is_negative()) {
            self.add("spec.limits", format!("the limit of {limit} on {name:?} is negative"));
        }
    }

    fn check_metadata(&mut self, pool: &NodePool) {
        let metadata = &pool.spec.template.metadata;
        for (key, value) in &metadata.labels {
            self.check_label("spec.template.metadata.labels", key, std::slice::from_ref(value));
        }
        for key in metadata.annotations.keys().filter(|key| !is_qualified_name(&key.to_ascii_lowercase())) {
            self.add("spec.template.metadata.annotations", format!("{key:?} is not a valid key"));
        }
    }

    fn check_label(&mut self, field: &str, key: &str, values: &[String]) {
        if !is_qualified_name(key) {
            self.add(field, format!("{key:?} is not a valid label key"));
        } else if key == labels::NODE_POOL || (labels::is_restricted(key) && key != labels::NODE_CLASS) {
            self.add(field, format!("the label {key} is restricted"));
        }
        for value in values.iter().filter(|value| !is_label_value(value)) {
            self.add(field, format!("{value:?} is not a valid value for the label {key}"));
        }
    }

    fn check_requirements(&mut self, pool: &NodePool) {
        const FIELD: &str = "spec.template.spec.requirements";
        let specs = &pool.spec.template.spec.requirements;
        if specs.len() > MAX_REQUIREMENTS {
            return self.add(FIELD, format!("{} are more than the limit of {MAX_REQUIREMENTS}", specs.len()));
        }
        let earlier = self.0.len();
        for (index, spec) in specs.iter().enumerate() {
            self.check_requirement(&format!("{FIELD}[{index}]"), spec);
        }
        if self.0.len() > earlier {
            return;
        }
        let requirements = pool.template_requirements();
        for (key, requirement) in requirements.iter() {
            let choices = requirement.finite_values().map(BTreeSet::len);
            if !requirement.is_satisfiable() {
                self.add(FIELD, format!("the requirements and labels on {key} contradict each other"));
            } else if let Some((choices, least)) = choices.zip(requirement.min_values())
                && choices < least as usize
            {
                self.add(FIELD, format!("minValues is {least} for {key}, but it can have only {choices}"));
            }
        }
        for (key, known) in CLOSED_LABELS {
            if let Some(requirement) = requirements.get(key).filter(|requirement| requirement.is_satisfiable())
                && !known.iter().any(|value| requirement.allows(value))
            {
                self.add(FIELD, format!("{key} {requirement} allows none of {}", known.join(", ")));
            }
        }
    }

    fn check_requirement(&mut self, field: &str, spec: &RequirementSpec) {
        self.check_label(field, &spec.key, &spec.values);
        if let Err(error) = Requirement::try_from(spec) {
            self.add(field, error);
        }
        if spec.operator == Operator::In && spec.values.is_empty() {
            self.add(field, format!("In needs at least one value for {}", spec.key));
        }
        if let Some(least) = spec.min_values.filter(|least| !(1..=MAX_MIN_VALUES).contains(least)) {
            self.add(field, format!("minValues is {least}, not between 1 and {MAX_MIN_VALUES}"));
        }
    }

    fn check_taints(&mut self, pool: &NodePool) {
        let spec = &pool.spec.template.spec;
        let mut seen = BTreeSet::new();
        for (field, list) in
            [("spec.template.spec.taints", &spec.taints), ("spec.template.spec.startupTaints", &spec.startup_taints)]
        {
            for taint in list {
                let text = taints::display(taint);
                if !is_qualified_name(&taint.key) || !taint.value.as_deref().is_none_or(is_label_value) {
                    self.add(field, format!("{text:?} has an invalid key or value"));
                }
                if !taints::EFFECTS.contains(&taint.effect.as_str()) {
                    self.add(field, format!("the effect of {text:?} is none of {}", taints::EFFECTS.join(", ")));
                }
                if !seen.insert((&taint.key, &taint.effect)) {
                    self.add(field, format!("{text:?} repeats the key and effect of another taint"));
                }
            }
        }
    }

    fn check_durations(&mut self, pool: &NodePool) {
        let spec = &pool.spec.template.spec;
        for (field, text, may_be_never) in [
            ("spec.template.spec.expireAfter", &spec.expire_after, true),
            ("spec.template.spec.terminationGracePeriod", &spec.termination_grace_period, false),
            ("spec.disruption.consolidateAfter", &pool.spec.disruption.consolidate_after, true),
        ] {
            let Some(text) = text.as_deref().filter(|text| !(may_be_never && *text == duration::NEVER)) else {
                continue;
            };
            match duration::parse(text) {
                Ok(length) if length.is_negative() => self.add(field, format!("{text} is negative")),
                Ok(_) => {}
                Err(error) => self.add(field, error),
            }
        }
    }
}
