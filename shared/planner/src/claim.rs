//! Builds the NodeClaim for a planned node.

use itertools::Itertools;
use joiner_core::api::{ClassKind, HASH_VERSION, NodeClaim, NodeClaimSpec, NodePool, annotations, finalizers};
use joiner_core::records::planned_offering::PlannedOffering;
use joiner_core::requirements::{Requirement, Requirements};
use joiner_core::snapshot::Snapshot;
use joiner_core::{devices, keys, labels};
use k8s_openapi::Resource as _;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};

use crate::plan::{ClaimOptions, Offer, PlannedNode};
use crate::{planned_pods, pool_labels};

/// The NodeClaim that a pool's template describes, before any pods narrow it. A static pool's claims are exactly this.
pub fn claim_from_template(pool: &NodePool) -> NodeClaim {
    let template = &pool.spec.template;
    let mut labels = template.metadata.labels.clone();
    labels.insert(labels::NODE_POOL.into(), pool.name().into());
    labels.insert(ClassKind::served().key.into(), template.spec.node_class_ref.name.clone());
    let owner = pool.metadata.uid.clone().map(|uid| OwnerReference {
        api_version: NodePool::API_VERSION.into(),
        kind: NodePool::KIND.into(),
        name: pool.name().into(),
        uid,
        block_owner_deletion: Some(true),
        controller: None,
    });
    let metadata = ObjectMeta {
        generate_name: Some(format!("{}-", pool.name())),
        labels: Some(labels),
        annotations: Some(template.metadata.annotations.clone()),
        finalizers: Some(vec![finalizers::TERMINATION.into()]),
        owner_references: owner.map(|owner| vec![owner]),
        ..ObjectMeta::default()
    };
    let mut claim = NodeClaim { metadata, spec: NodeClaimSpec::from(template.spec.clone()), ..NodeClaim::default() };
    claim.annotate(annotations::NODE_POOL_HASH, pool.drift_hash());
    claim.annotate(annotations::NODE_POOL_HASH_VERSION, HASH_VERSION);
    // A requirement on a custom label is met by giving the node one of the allowed values.
    let requirements = pool_labels::requirements_of(pool).unwrap_or_default();
    let own = requirements.iter().filter(|(key, _)| !labels::is_well_known(key));
    let values = own.filter_map(|(key, allowed)| Some((key.to_owned(), allowed.any_value()?)));
    claim.metadata.labels.get_or_insert_default().extend(values);
    claim
}

impl PlannedNode {
    /// `snapshot` must be the snapshot that the plan was made from.
    pub fn to_claim(&self, snapshot: &Snapshot) -> NodeClaim {
        let pool = &snapshot.pools[self.options.pool];
        let pods = || self.pods.iter().map(|pod| snapshot.pod(*pod));
        let mut claim = claim_from_template(pool);
        claim.spec.requirements = self.requirements(pool).to_specs();
        claim.spec.resources.requests = self.options.min_overhead.clone();
        pods().for_each(|pod| claim.spec.resources.requests += &pod.needs_elsewhere().requests);
        let requests = &mut claim.spec.resources.requests;
        let drivers = devices::drivers_in(&self.allocatable).filter(|it| devices::uses_driver(requests, it)).join(",");
        *requests = devices::without_made_up(requests);
        if !drivers.is_empty() {
            claim.annotate(annotations::REQUESTED_DRA_DRIVERS, drivers);
        }
        let labels = claim.metadata.labels.get_or_insert_default();
        for (key, value) in &self.options.label_choice {
            match value {
                Some(value) => labels.insert(key.clone(), value.clone()),
                None => labels.remove(key),
            };
        }
        claim.annotate(annotations::MIN_VALUES_RELAXED, (!self.meets_min_values()).to_string());
        for (key, is_virtual) in [(keys::PLANNED_SHAPES, false), (keys::BUFFERS, true)] {
            let counts = planned_pods::annotation(pods().filter(|pod| pod.is_virtual() == is_virtual));
            if !counts.is_empty() {
                claim.annotate(key, counts);
            }
        }
        if let Some(id) = &self.warm_instance {
            claim.annotate(keys::WARM_INSTANCE, id);
        }
        let Offer { instance_type, zone, capacity_type, .. } = self.offer();
        PlannedOffering { instance_type, zone, capacity_type: capacity_type.to_string() }.write_to(&mut claim);
        claim
    }

    pub fn offer(&self) -> Offer {
        let (instance_type, zone) = (self.instance_type.clone(), self.zone.clone());
        Offer { instance_type, zone, capacity_type: self.capacity_type, price: self.price }
    }

    /// A node in a capacity reservation is exempt from `minValues`.
    pub fn meets_min_values(&self) -> bool {
        self.options.unmet_min_values.is_empty() || self.options.reservation.is_some()
    }

    /// Where its claim may launch.
    pub fn zones(&self) -> &[String] {
        &self.options.zones
    }

    pub fn has_enough_spot_pools(&self) -> bool {
        self.options.has_enough_spot_pools
    }

    /// The pods' own requirements are left out, because every listed type meets them in every listed zone.
    fn requirements(&self, pool: &NodePool) -> Requirements {
        let ClaimOptions { label_choice, zones, capacity_types, reservation, unmet_min_values, .. } = &*self.options;
        // A pool with invalid requirements gets no planned nodes, so this cannot fail.
        let mut requirements = pool_labels::requirements_of(pool).unwrap_or_default();
        for (key, value) in label_choice {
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
