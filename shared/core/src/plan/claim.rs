//! The NodeClaim that asks for a planned node.

use k8s_openapi::Resource as _;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};

use super::templates::Template;
use super::{PlannedNode, record};
use crate::api::{HASH_VERSION, NodeClaim, NodeClaimSpec, NodePool, annotations, finalizers};
use crate::catalog::CapacityType;
use crate::labels;
use crate::requirements::{Requirement, Requirements};
use crate::resources::Resources;
use crate::snapshot::Snapshot;

/// How far a launch may stray from the planned offering.
#[derive(Debug)]
pub(super) struct Terms {
    /// Its place in the snapshot.
    pub pool: usize,
    pub template: Template,
    pub zones: Vec<String>,
    pub capacity_types: Vec<CapacityType>,
    pub reservation: Option<String>,
    /// The `minValues` that the listed types do not meet, and how many values they have.
    pub unmet_min_values: Vec<(String, usize)>,
    pub least_overhead: Resources,
}

impl PlannedNode {
    /// `snapshot` is the one that was planned from.
    pub fn to_claim(&self, snapshot: &Snapshot) -> NodeClaim {
        let pool = &snapshot.pools[self.terms.pool];
        let pods = || self.pods.iter().map(|pod| snapshot.pod(*pod));
        let mut spec = NodeClaimSpec::from(pool.spec.template.spec.clone());
        spec.requirements = self.requirements(pool).to_specs();
        spec.resources.requests = self.terms.least_overhead.clone();
        pods().for_each(|pod| spec.resources.requests += pod.requests());

        let mut labels = pool.spec.template.metadata.labels.clone();
        labels.extend(self.terms.template.iter().filter_map(|(key, value)| Some((key.clone(), value.clone()?))));
        labels.insert(labels::NODE_CLASS.into(), spec.node_class_ref.name.clone());
        let mut annotations = pool.spec.template.metadata.annotations.clone();
        // A reservation is exempt from `minValues`.
        let is_relaxed = !self.terms.unmet_min_values.is_empty() && self.terms.reservation.is_none();
        let own = [
            (annotations::NODE_POOL_HASH, pool.drift_hash()),
            (annotations::NODE_POOL_HASH_VERSION, HASH_VERSION.into()),
            (annotations::MIN_VALUES_RELAXED, is_relaxed.to_string()),
            (record::ANNOTATION, record::write(pods())),
        ];
        annotations.extend(own.map(|(key, value)| (key.to_owned(), value)));
        let owner = pool.metadata.uid.clone().map(|uid| OwnerReference {
            api_version: NodePool::API_VERSION.into(),
            kind: NodePool::KIND.into(),
            name: self.pool.clone(),
            uid,
            block_owner_deletion: Some(true),
            controller: None,
        });
        let metadata = ObjectMeta {
            generate_name: Some(format!("{}-", self.pool)),
            labels: Some(labels),
            annotations: Some(annotations),
            finalizers: Some(vec![finalizers::TERMINATION.into()]),
            owner_references: owner.map(|owner| vec![owner]),
            ..ObjectMeta::default()
        };
        NodeClaim { metadata, spec, ..NodeClaim::default() }
    }

    /// Every listed type meets the pods' own requirements in every listed zone, so those need no repeating.
    fn requirements(&self, pool: &NodePool) -> Requirements {
        let Terms { template, zones, capacity_types, reservation, unmet_min_values, .. } = &*self.terms;
        // The pool was planned from, so its requirements are sound.
        let mut requirements = super::templates::requirements_of(pool).unwrap_or_default();
        for (key, value) in template {
            requirements.set(key, value.as_ref().map_or_else(Requirement::absent, Requirement::equal_to));
        }
        requirements
            .add(labels::INSTANCE_TYPE, Requirement::one_of(self.alternatives.iter().chain([&self.instance_type])));
        requirements.set(labels::ZONE, Requirement::one_of(zones));
        requirements.set(labels::CAPACITY_TYPE, Requirement::one_of(capacity_types.iter().map(|each| each.as_str())));
        if let Some(id) = reservation {
            requirements.set(labels::CAPACITY_RESERVATION_ID, Requirement::equal_to(id));
        }
        for (key, achievable) in unmet_min_values {
            if let Some(requirement) = requirements.remove(key) {
                requirements.set(key, requirement.with_min_values(u32::try_from(*achievable).ok().filter(|n| *n > 0)));
            }
        }
        requirements
    }
}
