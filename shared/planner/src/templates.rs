//! The labels that a NodePool can give its nodes before the instance type and the offering add theirs.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::slice;

use joiner_core::api::NodePool;
use joiner_core::labels;
use joiner_core::requirements::{Requirement, RequirementError, Requirements};
use joiner_core::snapshot::Snapshot;

use super::daemons::Daemon;
use super::market::Shelf;
use super::shapes::Shape;

/// Bounds the combinations that spreading over several custom labels would bring.
const MAX_COMBINATIONS: usize = 256;

/// A value, or none, for each label that the pool settles.
pub(super) type Template = BTreeMap<String, Option<String>>;

/// What the waiting pods ask of node labels.
pub(super) struct Wishes<'a> {
    terms: Vec<Requirements>,
    topology_keys: BTreeSet<&'a str>,
}

impl<'a> Wishes<'a> {
    pub fn of(snapshot: &'a Snapshot, shapes: &[Shape<'a>], daemons: &'a [Daemon]) -> Self {
        let mut wishes = Self { terms: Vec::new(), topology_keys: BTreeSet::new() };
        // A running pod can close one value of a label to others, and a DaemonSet can crowd it.
        let avoided = snapshot.pods.iter().flat_map(|pod| &pod.needs.anti_affinity).map(|term| term.key.as_str());
        let selected = daemons.iter().flat_map(|daemon| &daemon.needs.node.terms).flat_map(Requirements::iter);
        wishes
            .topology_keys
            .extend(avoided.chain(selected.map(|(key, _)| key).filter(|key| !labels::is_well_known(key))));
        let mut seen = HashSet::new();
        for Shape { needs, volumes, .. } in shapes {
            wishes.topology_keys.extend(needs.spreads.iter().map(|spread| spread.key.as_str()));
            wishes.topology_keys.extend(needs.pod_terms().map(|term| term.key.as_str()));
            let is_custom = |term: &Requirements| term.iter().any(|(key, _)| !labels::is_well_known(key));
            let volumes: Vec<_> = volumes.iter().filter(|terms| terms.iter().any(is_custom)).collect();
            if seen.insert((&needs.node, volumes.clone())) {
                for term in volumes.iter().fold(needs.node.terms.clone(), |terms, volume| each_with(&terms, volume)) {
                    wishes.terms.extend(each_with(slice::from_ref(&term), &needs.node.preferred));
                    wishes.terms.push(term);
                }
            }
        }
        wishes
    }

    fn mentions(&self, key: &str) -> bool {
        self.topology_keys.contains(key) || self.terms.iter().any(|term| term.get(key).is_some())
    }
}

/// Each of the terms together with each of the others.
fn each_with(terms: &[Requirements], others: &[Requirements]) -> Vec<Requirements> {
    let both = |term: &Requirements, other| {
        let mut both = term.clone();
        both.add_all(other);
        both
    };
    terms.iter().flat_map(|term| others.iter().map(move |other| both(term, other))).take(MAX_COMBINATIONS).collect()
}

/// The pool's requirements with its labels, and those that every one of its nodes gets.
pub(super) fn requirements_of(pool: &NodePool) -> Result<Requirements, RequirementError> {
    let template = &pool.spec.template;
    let mut requirements = Requirements::from_specs(&template.spec.requirements)?;
    requirements.add_all(&Requirements::from_labels(&template.metadata.labels));
    requirements.set(labels::NODE_POOL, Requirement::equal_to(pool.name()));
    Ok(requirements)
}

/// Enough templates that each wish which the pool can meet is met by one.
pub(super) fn of(requirements: &Requirements, shelf: &Shelf, wishes: &Wishes) -> Vec<Template> {
    let settled = requirements.iter().filter(|(key, _)| !labels::is_well_known(key) || *key == labels::NODE_POOL);
    let mut choices: Requirements = settled.map(|(key, allowed)| (key, allowed.clone())).collect();
    for (key, offered) in shelf.open_labels.iter().filter(|(key, _)| wishes.mentions(key)) {
        choices
            .set(key, requirements.get(key).map_or_else(|| offered.clone(), |allowed| allowed.intersection(offered)));
    }
    let mut templates = Vec::new();
    let mut seen = HashSet::new();
    for wish in [&Requirements::new()].into_iter().chain(&wishes.terms) {
        let mut combinations = vec![Template::new()];
        for (key, allowed) in choices.iter() {
            let allowed = wish.get(key).map_or_else(|| allowed.clone(), |wanted| wanted.intersection(allowed));
            let values: Vec<_> = match allowed.finite_values().filter(|values| !values.is_empty()) {
                // Dedicated tenancy costs more, and only a pod that asks for it gets it.
                _ if key == labels::INSTANCE_TENANCY && allowed.allows("default") => vec![Some("default".into())],
                Some(values) if wishes.topology_keys.contains(key) => values.iter().cloned().map(Some).collect(),
                _ => allowed.is_satisfiable().then(|| allowed.any_value()).into_iter().collect(),
            };
            let extended = combinations.iter().flat_map(|start| {
                values.iter().map(move |value| start.clone().into_iter().chain([(key.into(), value.clone())]).collect())
            });
            combinations = extended.take(MAX_COMBINATIONS).collect();
        }
        templates.extend(combinations.into_iter().filter(|template| seen.insert(template.clone())));
    }
    templates
}
