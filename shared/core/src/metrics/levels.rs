//! The levels that the template's alarms and dashboard watch.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Pod;

use crate::api::{NodeClaim, NodePool};
use crate::function::Function;
use crate::pod;

/// The watcher leaves its heartbeat over a minute after its sweep starts, and one sweep may be lost.
const SILENT_AFTER: SignedDuration = SignedDuration::from_mins(4);

/// Since when a pod has needed a node.
pub fn waiting_since(pod: &Pod) -> Option<Timestamp> {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    let tried = conditions.find(|it| it.type_ == "PodScheduled").and_then(|it| it.last_transition_time.as_ref());
    tried.or(pod.metadata.creation_timestamp.as_ref()).filter(|_| pod::is_provisionable(pod)).map(|time| time.0)
}

/// The functions whose last sweep is too long ago. Housekeeping, which asks, is not among them.
pub fn silent_functions(
    last_sweep: impl Fn(Function) -> Option<Timestamp>,
    has_watcher: bool,
    now: Timestamp,
) -> Vec<Function> {
    let is_counted = |it: &Function| *it != Function::Housekeeping && (has_watcher || *it != Function::Watcher);
    let is_silent = |it: &Function| last_sweep(*it).is_none_or(|time| is_late(time, now));
    Function::ALL.into_iter().filter(is_counted).filter(is_silent).collect()
}

/// Whether a function should have swept again by now.
pub fn is_late(last_sweep: Timestamp, now: Timestamp) -> bool {
    now.duration_since(last_sweep) > SILENT_AFTER
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct PoolTotals {
    pub nodes: usize,
    pub price_per_hour: f64,
}

/// Sums the claims that have an instance, by pool. One that is draining is still paid for. `listed_price` serves for
/// those that record no price, as Karpenter's do not.
pub fn pool_totals<'a>(
    pools: &'a [NodePool],
    claims: &'a [NodeClaim],
    listed_price: impl Fn(&NodeClaim) -> Option<f64>,
) -> BTreeMap<Option<&'a str>, PoolTotals> {
    let ours = pools.iter().filter(|pool| pool.spec.template.spec.node_class_ref.is_ec2());
    let mut totals: BTreeMap<_, _> = ours.map(|pool| (Some(pool.name()), PoolTotals::default())).collect();
    for claim in claims.iter().filter(|claim| claim.is_managed() && claim.provider_id().is_some()) {
        let price = claim.price_at_launch().or_else(|| listed_price(claim));
        let total = totals.entry(claim.pool_name()).or_default();
        total.nodes += 1;
        total.price_per_hour += price.unwrap_or_default();
    }
    totals
}
