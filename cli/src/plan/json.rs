//! The plan for programs. Fields may be added, and none may change.

use std::collections::BTreeMap;
use std::time::Duration;

use joiner_core::api::NodeClaim;
use joiner_core::catalog::Offering;
use joiner_core::requirements::Requirements;
use joiner_core::resources::Resources;
use joiner_core::snapshot::{PodId, Snapshot};
use joiner_core::{devices, labels};
use joiner_planner::{Exposure, Offer, Plan, PlannedNode};
use k8s_openapi::api::core::v1::Taint;
use serde::{Serialize, Serializer};

use super::Savings;
use crate::cluster_wide::ClusterWide;
use crate::input::Input;
use crate::output::rounded;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Report<'a> {
    node_claims: Vec<Claim<'a>>,
    existing: Vec<Assignment<'a>>,
    unschedulable: Vec<Unschedulable<'a>>,
    skipped_pools: Vec<SkippedPool<'a>>,
    binding_order: Pods<'a>,
    price_per_hour: f64,
    total_price_per_hour: f64,
    /// The same, less what commitments cover of it.
    added_per_hour: f64,
    prices_are_estimates: bool,
    exposure: Exposure,
    #[serde(flatten)]
    savings: Savings,
    #[serde(flatten)]
    wide: ClusterWide,
    planning_seconds: f64,
    notes: &'a [String],
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Claim<'a> {
    node_pool: &'a str,
    #[serde(flatten)]
    offer: Offer,
    total_price_per_hour: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    volume_gib: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    warm_instance: Option<&'a str>,
    alternatives: &'a [String],
    zones: &'a [String],
    pods: Pods<'a>,
    labels: BTreeMap<String, String>,
    taints: Vec<Taint>,
    allocatable: Resources,
    /// With the DaemonSets' pods.
    requested: Resources,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Assignment<'a> {
    /// The claim's name while it has no node.
    node: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    node_claim: Option<&'a str>,
    pods: Pods<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Unschedulable<'a> {
    pod: String,
    reason: &'a str,
    node_pools: &'a BTreeMap<String, String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct SkippedPool<'a> {
    node_pool: &'a str,
    reason: &'a str,
}

/// Pod names are formatted as they are written, since there can be very many.
struct Pods<'a>(&'a Snapshot, &'a [PodId]);

impl Serialize for Pods<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.1.iter().map(|id| self.0.pod(*id).full_name()))
    }
}

impl<'a> Report<'a> {
    pub(super) fn new(
        input: &'a Input,
        plan: &'a Plan,
        savings: Savings,
        wide: ClusterWide,
        added: f64,
        took: Duration,
    ) -> Self {
        let snapshot = &input.snapshot;
        let assignments = plan.assignments.iter().map(|assignment| Assignment {
            node: assignment.node.as_deref().or(assignment.claim.as_deref()),
            node_claim: assignment.claim.as_deref(),
            pods: Pods(snapshot, &assignment.pods),
        });
        let unschedulable = plan.unschedulable.iter().flat_map(|group| {
            let names = group.pods.iter().map(|id| snapshot.pod(*id).full_name());
            names.map(|pod| Unschedulable { pod, reason: &group.reason, node_pools: &group.pools })
        });
        let skipped = plan.skipped_pools.iter().map(|it| SkippedPool { node_pool: &it.pool, reason: &it.reason });
        Self {
            node_claims: plan.nodes.iter().map(|node| Claim::new(input, node)).collect(),
            existing: assignments.collect(),
            unschedulable: unschedulable.collect(),
            skipped_pools: skipped.collect(),
            binding_order: Pods(snapshot, &plan.binding_order),
            price_per_hour: rounded(plan.price()),
            total_price_per_hour: rounded(plan.total_price()),
            added_per_hour: rounded(added.max(0.0)),
            exposure: Exposure::of(snapshot, plan),
            savings,
            wide,
            prices_are_estimates: input.catalog.prices_are_estimates(),
            planning_seconds: took.as_secs_f64(),
            notes: &input.notes,
        }
    }
}

impl<'a> Claim<'a> {
    fn new(input: &'a Input, node: &'a PlannedNode) -> Self {
        let claim = node.to_claim(&input.snapshot);
        let mut labels = bought_labels(input, node, &claim).unwrap_or_default();
        labels.extend(claim.metadata.labels.unwrap_or_default());
        Self {
            node_pool: &node.pool,
            offer: node.offer(),
            total_price_per_hour: rounded(node.total_price),
            volume_gib: node.volume_gib,
            warm_instance: node.warm_instance.as_deref(),
            alternatives: &node.alternatives,
            zones: node.zones(),
            pods: Pods(&input.snapshot, &node.pods),
            labels,
            taints: claim.spec.taints,
            allocatable: devices::without_made_up(&node.allocatable),
            requested: claim.spec.resources.requests,
        }
    }
}

/// The labels that the instance type and the offering give the node.
fn bought_labels(input: &Input, node: &PlannedNode, claim: &NodeClaim) -> Option<BTreeMap<String, String>> {
    let types = input.types.get(&claim.spec.node_class_ref.name)?;
    let instance_type = &types[types.binary_search_by(|each| (*each.name).cmp(&node.instance_type)).ok()?];
    let is_claimed = |offering: &Offering| {
        Requirements::from_specs(&claim.spec.requirements).is_ok_and(|wanted| offering.is_compatible(&wanted))
    };
    let offering = instance_type.offerings.iter().find(|it| {
        *it.zone == node.zone && it.capacity_type == node.capacity_type && (it.reservation.is_none() || is_claimed(it))
    })?;
    let mut labels = instance_type.requirements.labels();
    labels.entry(labels::INSTANCE_TENANCY.into()).or_insert_with(|| "default".into());
    labels.extend(offering.labels());
    Some(labels)
}
