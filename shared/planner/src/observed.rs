//! Corrects the estimated allocatable and attach limits of new nodes by what running nodes report. A driver's flag or a
//! line of user data can leave a node with less than its type and class suggest, and the next node will be no
//! different.

use std::borrow::Cow;
use std::collections::HashMap;

use joiner_core::api::condition::{DRIFTED, INITIALIZED};
use joiner_core::api::{NodeClaim, annotations};
use joiner_core::catalog::InstanceType;
use joiner_core::quantity::Quantity;
use joiner_core::resources::{CPU, EPHEMERAL_STORAGE, MEMORY, PODS, Resources};
use joiner_core::snapshot::{NodeRecord, Snapshot, Volumes};

use crate::market::Market;

/// Extended resources are not corrected: a missing device is a failure of one node, and says nothing of the next.
const RESOURCES: [&str; 4] = [CPU, MEMORY, PODS, EPHEMERAL_STORAGE];
/// For a node of unknown type. Most types have 28 attachments, less the root volume and two interfaces.
const USUAL_EBS_LIMIT: i64 = 25;

/// A node to learn from.
pub(crate) struct RunningNode<'h, 'a> {
    pub node: &'a NodeRecord,
    pub claim: Option<&'a NodeClaim>,
    pub instance_type: &'h str,
    pub pool: Option<&'h str>,
}

#[derive(Default)]
pub(crate) struct Observed<'a> {
    classes: HashMap<&'a str, ClassSizes<'a>>,
    /// By instance type, the lowest EBS attach limit that a node has reported, or else the type's estimate.
    ebs_limits: HashMap<&'a str, i64>,
    /// By driver, the attach limit to assume for a type whose nodes have reported none.
    driver_limits: HashMap<&'a str, i64>,
    has_catalog: bool,
}

#[derive(Default)]
struct ClassSizes<'a> {
    /// By instance type, the most that any of its nodes has.
    allocatable: HashMap<&'a str, Resources>,
    /// The CPU and memory that every node reserves beyond the estimate.
    extra_reserved: HashMap<&'static str, Quantity>,
    /// The highest pod limit of any node, and whether any node's limit is as high as estimated.
    max_pods: (Quantity, bool),
}

impl<'a> Observed<'a> {
    pub fn new<'h>(
        nodes: impl Iterator<Item = RunningNode<'h, 'a>>,
        snapshot: &'a Snapshot,
        market: &'a Market,
    ) -> Self {
        let mut observed = Self { has_catalog: !market.is_empty(), ..Self::default() };
        let hashes: HashMap<_, _> = snapshot.classes.iter().map(|class| (class.name(), class.drift_hash())).collect();
        let classes_of_pools: HashMap<_, _> =
            snapshot.pools.iter().map(|pool| (pool.name(), &pool.spec.template.spec.node_class_ref.name)).collect();
        let mut estimates = Vec::new();
        for RunningNode { node, claim, instance_type: name, pool } in nodes {
            let of_pool = || classes_of_pools.get(pool?).copied();
            let class = claim.map(|claim| &claim.spec.node_class_ref.name).or_else(of_pool);
            let own = class.and_then(|class| market.catalog(class, None)?.find(name));
            let Some(estimate) = own.or_else(|| market.any_type_named(name)) else { continue };
            observed.add_attach_limits(estimate, snapshot.volumes.attach_limits(&node.name));
            estimates.push(estimate);
            if let Some(class) = class.filter(|_| own.is_some() && node.is_ready)
                && claim.is_none_or(|claim| is_representative(claim, hashes.get(class.as_str())))
            {
                observed.classes.entry(class).or_default().add(estimate, node);
            }
        }
        for estimate in estimates {
            let limit = observed.attach_limit(Volumes::EBS_DRIVER, Some(estimate));
            observed.ebs_limits.extend(limit.map(|limit| (&*estimate.name, limit)));
        }
        observed
    }

    fn add_attach_limits(&mut self, estimate: &'a InstanceType, limits: impl Iterator<Item = (&'a str, i64)>) {
        let lower = |known: &mut HashMap<&'a str, i64>, key, limit: i64| {
            known.entry(key).and_modify(|min| *min = limit.min(*min)).or_insert(limit);
        };
        for (driver, limit) in limits {
            if driver == Volumes::EBS_DRIVER {
                lower(&mut self.ebs_limits, &estimate.name, limit);
            }
            // An EBS limit as high as its type's says nothing of other types.
            if driver != Volumes::EBS_DRIVER || limit < estimate.volume_slots.into() {
                lower(&mut self.driver_limits, driver, limit);
            }
        }
    }

    /// The attach limit to assume for a node that has not reported one. `None` if the driver has no known limit.
    pub fn attach_limit(&self, driver: &str, instance_type: Option<&InstanceType>) -> Option<i64> {
        let general = self.driver_limits.get(driver).copied();
        if driver != Volumes::EBS_DRIVER {
            return general;
        }
        let seen = instance_type.and_then(|each| self.ebs_limits.get(&*each.name).copied()).or(general);
        let estimate = instance_type.map(|each| each.volume_slots.into());
        seen.into_iter().chain(estimate.or(self.has_catalog.then_some(USUAL_EBS_LIMIT))).min()
    }

    /// Like [`Self::attach_limit`], for a running node of which only the type's name is known.
    pub fn attach_limit_of_running(&self, driver: &str, instance_type: Option<&str>) -> Option<i64> {
        let own = instance_type.filter(|_| driver == Volumes::EBS_DRIVER).and_then(|name| self.ebs_limits.get(name));
        own.copied().or_else(|| self.attach_limit(driver, None))
    }

    pub fn has_nodes_of(&self, class: &str) -> bool {
        self.classes.contains_key(class)
    }

    /// The most of a resource that a new node of the class will have. `None` if the class's nodes give no evidence.
    pub fn ceiling(&self, class: &str, instance_type: &InstanceType, resource: &str) -> Option<Quantity> {
        let follows_the_pods = resource == EPHEMERAL_STORAGE && instance_type.extras.volume.is_some();
        let sizes = self.classes.get(class).filter(|_| !follows_the_pods)?;
        match sizes.allocatable.get(&*instance_type.name).filter(|seen| seen.contains(resource)) {
            Some(seen) => Some(seen.get(resource)),
            None if resource == PODS => Some(sizes.max_pods.0).filter(|max| !max.is_zero() && !sizes.max_pods.1),
            None => Some(instance_type.allocatable.get(resource) - *sizes.extra_reserved.get(resource)?),
        }
    }

    /// Lowers each estimated resource to its [`Self::ceiling`].
    pub fn correct(&self, class: &str, instance_type: &InstanceType, allocatable: &mut Cow<Resources>) {
        for resource in RESOURCES {
            if let Some(max) = self.ceiling(class, instance_type, resource).filter(|it| *it < allocatable.get(resource))
            {
                allocatable.to_mut().set(resource, max);
            }
        }
    }
}

impl<'a> ClassSizes<'a> {
    fn add(&mut self, estimate: &'a InstanceType, node: &NodeRecord) {
        let reported = RESOURCES.map(|name| (name, node.allocatable.get(name)));
        let reported: Resources = reported.into_iter().filter(|(_, amount)| *amount > Quantity::ZERO).collect();
        for name in [CPU, MEMORY].into_iter().filter(|name| reported.contains(name)) {
            let expected = estimate.capacity.get(name) - estimate.allocatable.get(name);
            let extra = (node.capacity.get(name) - reported.get(name) - expected).max(Quantity::ZERO);
            self.extra_reserved.entry(name).and_modify(|min| *min = extra.min(*min)).or_insert(extra);
        }
        self.max_pods.0 = self.max_pods.0.max(reported.get(PODS));
        self.max_pods.1 |= reported.get(PODS) >= estimate.allocatable.get(PODS);
        self.allocatable.entry(&estimate.name).or_default().raise_to(&reported);
    }
}

/// Whether the claim's node predicts the next node: it is initialised, and was launched from the current version of its
/// class.
fn is_representative(claim: &NodeClaim, class_hash: Option<&String>) -> bool {
    let hashes = claim.annotation(annotations::NODE_CLASS_HASH).zip(class_hash);
    claim.is_true(INITIALIZED) && !claim.is_true(DRIFTED) && hashes.is_none_or(|(own, present)| own == present)
}
