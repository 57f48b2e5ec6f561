//! Falls back to another capacity type or pool once a few launches have failed.
//!
//! A failed launch rules out only the offerings that it asked for, and a pool may have thousands. So the whole capacity
//! type is skipped, but only for pods that have an alternative. The other pods keep trying its remaining offerings.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use joiner_core::api::NodeClaim;
use joiner_core::catalog::{FailureKind, Failures, PoolFailure};
use joiner_core::requirements::{Operator, RequirementSpec};
use joiner_core::snapshot::{PodId, Snapshot};
use joiner_core::{deadline, labels};
use joiner_planner::Plan;

const SHORTAGES_BEFORE_FALLBACK: u32 = 3;
/// A second refusal shows that the first was not just a new policy or image that had yet to reach EC2.
const REFUSALS_BEFORE_FALLBACK: u32 = 2;
/// When a drain's deadline is this near, one failure is enough to fall back.
const NEAR: SignedDuration = SignedDuration::from_mins(10);

pub(crate) struct FallbackPlan {
    pub plan: Plan,
    /// The plan leaves out pods that can use only the skipped capacity. Plan again once its claims are created.
    pub is_partial: bool,
}

/// Plans without the capacity that keeps failing. The snapshot is restored before this returns.
pub(crate) fn plan_with_fallback(
    snapshot: &mut Snapshot,
    failures: &Failures,
    now: Timestamp,
    planner: impl Fn(&Snapshot) -> Plan,
) -> FallbackPlan {
    let usual = FallbackPlan { plan: planner(snapshot), is_partial: false };
    let is_urgent = snapshot.claims.iter().filter_map(deadline::annotated).any(|at| at.duration_since(now) < NEAR);
    let retries = |failure: &&PoolFailure| {
        let nodes = usual.plan.nodes.iter().filter(|node| node.pool == failure.pool);
        nodes.into_iter().any(|node| node.capacity_type == failure.diagnosis.capacity_type)
    };
    let failing: Vec<_> = failures.all(now).filter(|failure| calls_for_fallback(failure, is_urgent)).collect();
    if !failing.iter().any(retries) {
        return usual;
    }

    let pools = snapshot.pools.clone();
    for pool in &mut snapshot.pools {
        for failure in failing.iter().filter(|failure| Some(&failure.pool) == pool.metadata.name.as_ref()) {
            let without = [failure.diagnosis.capacity_type.as_str()];
            let without = RequirementSpec::new(labels::CAPACITY_TYPE, Operator::NotIn, without);
            pool.spec.template.spec.requirements.push(without);
        }
    }
    let mut plan = planner(snapshot);
    snapshot.pools = pools;

    // A spot-only pod that waits for a scarce type is no reason to buy on-demand for the others.
    let has_failed = |id: &PodId| {
        let key = snapshot.pod(*id).shape_key();
        failing.iter().any(|failure| failure.shapes.contains(&key))
    };
    if !plan.nodes.iter().flat_map(|node| &node.pods).any(has_failed) {
        return usual;
    }
    let unplaced = |plan: &Plan| plan.unschedulable.iter().flat_map(|it| it.pods.clone()).collect::<BTreeSet<_>>();
    let is_partial = unplaced(&plan) != unplaced(&usual.plan);
    // This plan's reasons would blame requirements that only the fallback added to the pools.
    plan.unschedulable = if is_partial { Vec::new() } else { usual.plan.unschedulable };
    FallbackPlan { plan, is_partial }
}

fn calls_for_fallback(failure: &PoolFailure, is_urgent: bool) -> bool {
    let enough = match failure.diagnosis.kind {
        FailureKind::InsufficientCapacity | FailureKind::QuotaExceeded => SHORTAGES_BEFORE_FALLBACK,
        FailureKind::LaunchRefused => REFUSALS_BEFORE_FALLBACK,
        // A partial refusal marks its offerings unavailable already, and an ended instance pauses the pool.
        FailureKind::PartlyRefused | FailureKind::InstanceEnded => return false,
    };
    is_urgent || failure.count >= enough
}

/// Whether to delete a claim that EC2 keeps refusing, so that its pods can fall back. A claim that was planned when the
/// refusals were already known has no fallback, and is retried until it times out.
pub(crate) fn should_replan(claim: &NodeClaim, refusals: u32, failures: &Failures, now: Timestamp) -> bool {
    let known = claim.pool_name().map(|pool| failures.of(pool, now)).unwrap_or_default();
    let is_older =
        |it: &&PoolFailure| it.diagnosis.kind == FailureKind::LaunchRefused && claim.created() <= Some(it.since);
    refusals >= REFUSALS_BEFORE_FALLBACK && claim.is_owned_by_pool() && known.iter().any(is_older)
}

/// Puts EC2's reason before the planner's, for pods that are unschedulable only because launches failed.
pub(crate) fn explain_failures(plan: &mut Plan, failures: &Failures, now: Timestamp) {
    for group in &mut plan.unschedulable {
        let lacking = group.pools.iter().filter(|(_, why)| why.contains("instance type") || why.contains("to join"));
        let gravest = lacking.flat_map(|(pool, _)| failures.of(pool, now)).max_by_key(|it| it.diagnosis.kind);
        if let Some(PoolFailure { pool, diagnosis, .. }) = gravest {
            group.reason = format!("launches of nodepool {pool} fail: {}; {}", diagnosis.message, group.reason);
        }
    }
}

#[cfg(test)]
mod tests;
