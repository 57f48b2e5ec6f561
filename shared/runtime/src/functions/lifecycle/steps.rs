//! Carrying out one claim's decision.

use anyhow::{Context, Result};
use joiner_controllers::gate;
use joiner_controllers::lifecycle::{Action, Decision, Step, reason};
use joiner_core::api::{NodeClaim, finalizers};
use joiner_core::metrics;

use crate::Invocation;

/// Takes the steps in order and stops at the first that fails. Returns the claim as it is then stored.
pub(crate) async fn take(invocation: &Invocation, claim: &NodeClaim, decision: &Decision) -> Result<NodeClaim> {
    let mut stored = claim.clone();
    for step in &decision.steps {
        let applied = apply(invocation, &stored, &step.action).await;
        stored = applied.with_context(|| format!("NodeClaim {}: cannot {}", claim.name(), describe(step)))?;
        record(invocation, &stored, step);
    }
    Ok(stored)
}

pub(crate) fn describe(step: &Step) -> &'static str {
    match step.action {
        Action::UpdateNode { .. } | Action::HoldByTaint(_) => "update the node",
        Action::SetClaimStatus(_) => "set the claim's status",
        Action::AnnotateClaim(_) | Action::RemoveAnnotation(_) => "annotate the claim",
        Action::LabelClaim(_) => "label the claim",
        Action::AddFinalizer => "add the finalizer",
        Action::RemoveFinalizer => "remove the finalizer",
        Action::DeleteClaim => "delete the claim",
        Action::TagInstance { .. } => "tag the instance",
        Action::TerminateInstances(_) => "terminate the instance",
    }
}

/// Returns the claim as it is stored afterwards.
async fn apply(invocation: &Invocation, claim: &NodeClaim, action: &Action) -> Result<NodeClaim> {
    let (cluster, cloud) = (&invocation.cluster, &invocation.cloud);
    let mut changed = claim.clone();
    match action {
        Action::SetClaimStatus(status) => {
            changed.status.clone_from(status);
            return Ok(cluster.update_status(claim, &changed).await?);
        }
        Action::AnnotateClaim(added) => changed.metadata.annotations.get_or_insert_default().extend(added.clone()),
        Action::RemoveAnnotation(key) => changed.remove_annotation(key),
        Action::LabelClaim(added) => changed.metadata.labels.get_or_insert_default().extend(added.clone()),
        Action::AddFinalizer => finalizers::add_termination(&mut changed),
        Action::RemoveFinalizer => finalizers::remove_termination(&mut changed),
        Action::UpdateNode { before, after } => drop(cluster.update(&**before, &**after).await?),
        Action::HoldByTaint(node) => cluster.edit(node, joiner_core::records::hold::by_taint).await?,
        Action::DeleteClaim => cluster.delete_once(claim, gate::check_unregistered(claim)?).await?,
        Action::TagInstance { instance_id, tags } => drop(cloud.tag_instance(instance_id, tags).await?),
        Action::TerminateInstances(ids) => {
            let permit = gate::check_unregistered(claim)?;
            for result in
                cloud.terminate(&Vec::from_iter(ids.iter().map(|id| (id.clone(), permit)))).await.into_values()
            {
                result?;
            }
        }
    }
    Ok(cluster.update(claim, &changed).await?)
}

fn record(invocation: &Invocation, claim: &NodeClaim, step: &Step) {
    let (nodeclaim, node, pool) = (claim.name(), claim.status.node_name.as_deref(), claim.pool_name());
    match (step.reason, &step.action) {
        (reason::REGISTERED, _) => {
            tracing::info!(nodeclaim, node, "registered nodeclaim");
            invocation.count(metrics::NODES_CREATED, pool, 1);
        }
        (reason::INITIALIZED, _) => {
            tracing::info!(nodeclaim, node, "initialized nodeclaim");
            if let Some(created) = &claim.metadata.creation_timestamp {
                let seconds = invocation.now().duration_since(created.0).as_secs_f64();
                invocation.measure(metrics::NODE_STARTUP_DURATION, pool, seconds);
            }
        }
        (reason, Action::DeleteClaim) => {
            tracing::warn!(nodeclaim, reason, "deleted nodeclaim");
            invocation.count(metrics::NODECLAIMS_DISRUPTED, pool, 1);
        }
        (reason, Action::TerminateInstances(ids)) => {
            tracing::info!(nodeclaim, reason, instances = ids.join(","), "terminating instance");
        }
        (reason::FINALIZED, _) => tracing::info!(nodeclaim, "finalized nodeclaim"),
        (reason, _) => tracing::debug!(nodeclaim, reason, "did {}", describe(step)),
    }
}
