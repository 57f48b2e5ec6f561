//! Chooses values for the labels that a NodePool leaves open, such as `team In (a, b)`, to match what the waiting pods
//! ask for. The instance type and the offering supply the other labels.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::slice;

use indexmap::IndexSet;
use joiner_core::api::NodePool;
use joiner_core::labels;
use joiner_core::requirements::{Requirement, RequirementError, Requirements};
use joiner_core::snapshot::Snapshot;

use crate::daemons::Daemon;
use crate::market::ClassCatalog;
use crate::shapes::Shape;

/// Caps the combinations of values, which multiply when pods spread over several custom labels.
const MAX_COMBINATIONS: usize = 256;

/// A value for each label that the pool decides. `None` leaves the label off the node.
pub(crate) type LabelChoice = BTreeMap<String, Option<String>>;

/// What the waiting pods ask of node labels.
pub(crate) struct RequestedLabels<'a> {
    terms: Vec<Requirements>,
    topology_keys: BTreeSet<&'a str>,
}

impl<'a> RequestedLabels<'a> {
    pub fn of(snapshot: &'a Snapshot, shapes: &[Shape<'a>], daemons: &'a [Daemon]) -> Self {
        let mut requested = Self { terms: Vec::new(), topology_keys: BTreeSet::new() };
        // A running pod's anti-affinity can rule out one value of a label, and a DaemonSet can take up room on nodes
        // with one value. Every value of such a label must therefore be considered.
        let avoided = snapshot.pods.iter().flat_map(|pod| &pod.needs.anti_affinity).map(|term| term.key.as_str());
        let selected = daemons.iter().flat_map(|daemon| &daemon.needs.node.terms).flat_map(Requirements::iter);
        requested
            .topology_keys
            .extend(avoided.chain(selected.map(|(key, _)| key).filter(|key| !labels::is_well_known(key))));
        let mut seen = HashSet::new();
        for Shape { needs, volumes, .. } in shapes {
            requested.topology_keys.extend(needs.spreads.iter().map(|spread| spread.key.as_str()));
            requested.topology_keys.extend(needs.pod_terms().map(|term| term.key.as_str()));
            let is_custom = |term: &Requirements| term.iter().any(|(key, _)| !labels::is_well_known(key));
            let volumes: Vec<_> = volumes.iter().filter(|terms| terms.iter().any(is_custom)).collect();
            if seen.insert((&needs.node, volumes.clone())) {
                for term in volumes.iter().fold(needs.node.terms.clone(), |terms, volume| cross_product(&terms, volume))
                {
                    requested.terms.extend(cross_product(slice::from_ref(&term), &needs.node.preferred));
                    requested.terms.push(term);
                }
            }
        }
        requested
    }

    fn mentions(&self, key: &str) -> bool {
        self.topology_keys.contains(key) || self.terms.iter().any(|term| term.get(key).is_some())
    }
}

/// The cross product of two lists of terms, with each pair merged into one term.
fn cross_product(terms: &[Requirements], others: &[Requirements]) -> Vec<Requirements> {
    let both = |term: &Requirements, other| {
        let mut both = term.clone();
        both.add_all(other);
        both
    };
    terms.iter().flat_map(|term| others.iter().map(move |other| both(term, other))).take(MAX_COMBINATIONS).collect()
}

/// The pool's requirements, together with its template's labels and the label that names the pool.
pub(crate) fn requirements_of(pool: &NodePool) -> Result<Requirements, RequirementError> {
    let template = &pool.spec.template;
    let mut requirements = Requirements::from_specs(&template.spec.requirements)?;
    requirements.add_all(&Requirements::from_labels(&template.metadata.labels));
    requirements.set(labels::NODE_POOL, Requirement::equal_to(pool.name()));
    Ok(requirements)
}

/// Enough choices of labels that every requested term which the pool can meet is met by at least one choice.
pub(crate) fn choices(
    requirements: &Requirements,
    catalog: &ClassCatalog,
    requested: &RequestedLabels,
) -> IndexSet<LabelChoice> {
    let decided = requirements.iter().filter(|(key, _)| !labels::is_well_known(key) || *key == labels::NODE_POOL);
    let mut open: Requirements = decided.map(|(key, allowed)| (key, allowed.clone())).collect();
    for (key, offered) in catalog.open_labels.iter().filter(|(key, _)| requested.mentions(key)) {
        open.set(key, requirements.get(key).map_or_else(|| offered.clone(), |allowed| allowed.intersection(offered)));
    }
    let mut label_choices = IndexSet::new();
    for term in [&Requirements::new()].into_iter().chain(&requested.terms) {
        let mut combinations = vec![LabelChoice::new()];
        for (key, allowed) in open.iter() {
            let allowed = term.get(key).map_or_else(|| allowed.clone(), |wanted| wanted.intersection(allowed));
            let values: Vec<_> = match allowed.finite_values().filter(|values| !values.is_empty()) {
                // Dedicated tenancy costs more, and only a pod that asks for it gets it.
                _ if key == labels::INSTANCE_TENANCY && allowed.allows("default") => vec![Some("default".into())],
                Some(values) if requested.topology_keys.contains(key) => values.iter().cloned().map(Some).collect(),
                _ => allowed.is_satisfiable().then(|| allowed.any_value()).into_iter().collect(),
            };
            let extended = combinations.iter().flat_map(|start| {
                values.iter().map(move |value| start.clone().into_iter().chain([(key.into(), value.clone())]).collect())
            });
            combinations = extended.take(MAX_COMBINATIONS).collect();
        }
        label_choices.extend(combinations);
    }
    label_choices
}
