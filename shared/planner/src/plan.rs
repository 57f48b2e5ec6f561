//! The planner's results.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use joiner_core::api::{Event, EventType};
use joiner_core::catalog::CapacityType;
use joiner_core::resources::Resources;
use joiner_core::snapshot::{PodId, Snapshot};
use serde::Serialize;

use crate::node_pool::overhead_price;
use crate::pool_labels::LabelChoice;

/// An event has room for about this many pools' reasons.
const MAX_POOLS_IN_SUMMARY: usize = 4;

/// Where each waiting pod goes, and which nodes to launch.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    pub nodes: Vec<PlannedNode>,
    pub assignments: Vec<Assignment>,
    pub unschedulable: Vec<Unschedulable>,
    pub skipped_pools: Vec<SkippedPool>,
    /// The placed pods, in an order in which kube-scheduler accepts each on its node.
    pub binding_order: Vec<PodId>,
    /// How many waiting pods are left for a later batch.
    pub deferred: usize,
    /// Dollars an hour for the CPU credits that the assigned pods add to existing nodes.
    pub added_credits: f64,
    /// How many more dollars an hour of on-demand prices the commitments cover. A move can make it negative.
    pub covered: f64,
    /// The moved pods whose workloads would have more replicas on one node than before, or be left in one zone.
    pub less_spread: Vec<PodId>,
}

impl Plan {
    /// Drops placeholder pods from `unschedulable`. They do not exist yet, so users should not be warned about them.
    pub fn forget_unplaced_placeholders(&mut self, snapshot: &Snapshot) {
        self.unschedulable.iter_mut().for_each(|group| group.pods.retain(|id| !snapshot.pod(*id).is_placeholder()));
        self.unschedulable.retain(|group| !group.pods.is_empty());
    }

    /// Dollars an hour for the new nodes, with their volumes, addresses and CPU credits.
    pub fn total_price(&self) -> f64 {
        self.nodes.iter().fold(0.0, |total, node| total + node.total_price)
    }

    /// Dollars an hour for the new nodes' instances.
    pub fn price(&self) -> f64 {
        self.nodes.iter().fold(0.0, |total, node| total + node.price)
    }

    /// What the plan adds to the bill, in dollars an hour, with the pools' overhead prices and the commitments.
    pub fn cost(&self, snapshot: &Snapshot) -> f64 {
        let overhead = |node: &PlannedNode| overhead_price(&snapshot.pools[node.options.pool]).unwrap_or_default();
        self.total_price() + self.added_credits - self.covered + self.nodes.iter().map(overhead).sum::<f64>()
    }

    /// Warnings come first. `claim_names` is indexed like [`Self::nodes`], with `None` where no claim was created.
    pub fn events<'a>(
        &'a self,
        snapshot: &'a Snapshot,
        claim_names: &'a [Option<String>],
    ) -> impl Iterator<Item = Event> {
        let about = move |pods: &'a [PodId], type_, reason: &'static str, message: String| {
            // A pod on a leaving node is not nominated, since its successor is the pod that will be scheduled.
            let real = pods.iter().map(|pod| snapshot.pod(*pod)).filter(|pod| !pod.is_placeholder());
            let concerned = real.filter(move |pod| type_ == EventType::Warning || pod.node.is_none());
            concerned.map(move |pod| Event::new(pod.reference(), type_, reason, message.clone()))
        };
        let failures = self.unschedulable.iter().flat_map(move |each| {
            let message = format!("Failed to schedule pod, {}", each.reason);
            about(&each.pods, EventType::Warning, "FailedScheduling", message)
        });
        let new = self.nodes.iter().zip(claim_names).map(|(node, claim)| (&node.pods, claim, &None));
        let present = self.assignments.iter().map(|assignment| (&assignment.pods, &assignment.claim, &assignment.node));
        let nominations = new.chain(present).filter(|(_, claim, node)| claim.is_some() || node.is_some());
        let nominations = nominations.flat_map(move |(pods, claim, node)| {
            let places = [("nodeclaim", claim), ("node", node)].into_iter();
            let places = places.filter_map(|(kind, name)| Some(format!("{kind}/{}", name.as_ref()?))).join(", ");
            about(pods, EventType::Normal, "Nominated", format!("Pod should schedule on: {places}"))
        });
        failures.chain(nominations)
    }
}

/// A node to launch.
#[derive(Clone, Debug)]
pub struct PlannedNode {
    pub pool: String,
    pub instance_type: String,
    pub zone: String,
    pub capacity_type: CapacityType,
    /// Dollars an hour for the instance.
    pub price: f64,
    /// The same with its volumes, address and CPU credits.
    pub total_price: f64,
    /// The size of its data volume, if that follows the pods.
    pub volume_gib: Option<u32>,
    /// The ID of the warm instance that it starts in place of a launch.
    pub warm_instance: Option<String>,
    pub(crate) vcpus: i64,
    /// Other instance types that fit the same pods, cheapest first.
    pub alternatives: Vec<String>,
    pub pods: Vec<PodId>,
    pub allocatable: Arc<Resources>,
    /// What the node's DaemonSet pods request.
    pub overhead: Resources,
    pub(crate) options: Arc<ClaimOptions>,
}

/// What a node's claim allows besides the planned offering.
#[derive(Debug)]
pub(crate) struct ClaimOptions {
    /// The pool's index in the snapshot.
    pub pool: usize,
    pub label_choice: LabelChoice,
    pub zones: Vec<String>,
    pub capacity_types: Vec<CapacityType>,
    pub reservation: Option<String>,
    /// The `minValues` that the listed types do not meet, and how many values they have.
    pub unmet_min_values: Vec<(String, usize)>,
    /// Whether it allows ten, and in two zones unless its pods or its pool have only one.
    pub has_enough_spot_pools: bool,
    /// The requests of the DaemonSets that run on every offering that the claim allows.
    pub min_overhead: Resources,
}

/// Pods that fit on a node which exists or is in flight.
#[derive(Clone, Debug)]
pub struct Assignment {
    pub node: Option<String>,
    pub claim: Option<String>,
    pub pods: Vec<PodId>,
}

impl Assignment {
    /// The claim's name, or else the node's.
    pub fn name(&self) -> &str {
        self.claim.as_deref().or(self.node.as_deref()).unwrap_or_default()
    }
}

/// Pods with equal needs that fit nowhere.
#[derive(Clone, Debug)]
pub struct Unschedulable {
    pub pods: Vec<PodId>,
    pub reason: String,
    /// Why each NodePool has no node for the pods. Empty if the pods could not run on any node at all.
    pub pools: BTreeMap<String, String>,
}

impl Unschedulable {
    /// What `reason` says besides each pool's own cause.
    pub fn general_reason(&self) -> Option<&str> {
        let rest = self.reason.strip_suffix(&summary(&self.pools)).filter(|_| !self.pools.is_empty());
        Some(rest.unwrap_or(&self.reason).trim_end_matches("; ")).filter(|it| !it.is_empty())
    }
}

pub(crate) fn summary(pools: &BTreeMap<String, String>) -> String {
    let named = pools.iter().take(MAX_POOLS_IN_SUMMARY).map(|(pool, why)| format!("nodepool {pool}: {why}")).join("; ");
    match pools.len() {
        0 => "there is no NodePool".into(),
        1..=MAX_POOLS_IN_SUMMARY => named,
        all => format!("{named}; and {} more NodePools", all - MAX_POOLS_IN_SUMMARY),
    }
}

/// A NodePool that can launch nothing.
#[derive(Clone, Debug)]
pub struct SkippedPool {
    pub pool: String,
    pub reason: String,
}

/// What each NodePool could do for one pod.
#[derive(Clone, Debug, Default)]
pub struct Explanation {
    /// Why the pod cannot run on any node at all. `pools` is then empty.
    pub error: Option<String>,
    /// By NodePool: its cheapest node for the pod, or why it has none.
    pub pools: BTreeMap<String, Result<Offer, String>>,
}

/// An offering that a node would be launched from. The CLI's JSON has it in this shape.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Offer {
    pub instance_type: String,
    pub zone: String,
    pub capacity_type: CapacityType,
    /// Dollars an hour for the instance.
    #[serde(rename = "pricePerHour")]
    pub price: f64,
}
