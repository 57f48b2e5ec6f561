//! Carrying out garbage collection.

use std::time::Duration;

use anyhow::{Context, Result};
use futures::{StreamExt, future, stream};
use joiner_controllers::drain;
use joiner_controllers::garbage::{self, Action, Facts};
use joiner_core::api::NodeClaim;
use joiner_core::metrics;

use crate::{Function, Invocation, is_outdated};

/// `TerminateInstances` refills at five calls a second.
const ACTIONS_AT_ONCE: usize = 4;
const TIME_FOR_AN_ACTION: Duration = Duration::from_secs(5);

pub(crate) async fn collect(invocation: &Invocation) -> Result<()> {
    let (cluster, cloud, settings) = (&invocation.cluster, &invocation.cloud, &invocation.settings);
    // One after another, in the order that `Facts` demands.
    let now = invocation.now();
    let mut instances = cloud.cluster_instances().await?;
    let mut nodes = cluster.list_nodes().await.context("listing nodes")?;
    let claims = cluster.list::<NodeClaim>().await;
    // Unlike other failed reads, a missing CRD lasts until someone acts.
    if claims.as_ref().is_err_and(joiner_cluster::Error::is_not_found) {
        invocation.measure(metrics::COLLECTION_HALTED, None, 1.0);
    }
    let mut claims = claims.context("listing claims")?;
    let unreadable = nodes.unreadable.iter().chain(&claims.unreadable).map(|object| &object.json);
    garbage::set_aside(unreadable, &mut instances, &mut nodes.items, &mut claims.items);
    let (instances, nodes, claims) = (&instances, &nodes.items, &claims.items);
    let looked_up = &cloud.instances(&garbage::unlisted(instances, claims)).await?;

    let facts = Facts { cluster_name: &settings.cluster_name, instances, nodes, claims, looked_up };
    let decision = garbage::decide(&facts, settings.leak_allowance, now);
    invocation.measure(metrics::LEAKED_INSTANCES, None, decision.leaked as f64);
    invocation.measure(metrics::COLLECTION_HALTED, None, decision.halted.is_some().into());
    if let Some(excess) = decision.halted {
        let (unclaimed, total) = (excess.unclaimed, excess.total);
        tracing::error!(unclaimed, total, "garbage collection is halted: too many instances have no NodeClaim");
    }
    if !invocation.may_act().await? {
        for action in decision.actions.iter().map(describe).filter(|action| invocation.is_news(action)) {
            tracing::info!("would {action}");
        }
        return Ok(());
    }

    cluster.notify_all(&decision.events).await;
    let actions = stream::iter(&decision.actions);
    let actions = actions.take_while(|_| future::ready(invocation.has_time_for(TIME_FOR_AN_ACTION)));
    let take = actions.for_each_concurrent(ACTIONS_AT_ONCE, async |action| match apply(invocation, action).await {
        Ok(()) => tracing::warn!(action = describe(action), "collected garbage"),
        // The next sweep decides afresh.
        Err(error) if is_outdated(&error) => {}
        Err(error) => invocation.report(&error.context(format!("cannot {}", describe(action)))),
    });
    take.await;
    if decision.actions.iter().any(|action| matches!(action, Action::Claim(_))) {
        invocation.wake(Function::Provisioner).await?;
    }
    if decision.actions.iter().any(|action| matches!(action, Action::Terminate { .. } | Action::DeleteClaim { .. })) {
        invocation.wake(Function::Termination).await?;
    }
    Ok(())
}

async fn apply(invocation: &Invocation, action: &Action<'_>) -> Result<()> {
    let cluster = &invocation.cluster;
    match action {
        Action::Terminate { instance, nodes, permit } => {
            for result in invocation.cloud.terminate(&[(instance.to_string(), *permit)]).await.into_values() {
                if let Err(error) = result {
                    cluster.notify_all(&drain::termination_failed(None, nodes, &error.to_string())).await;
                    return Err(error.into());
                }
            }
            for node in nodes {
                cluster.delete(*node, *permit).await?;
            }
        }
        Action::Mark { node, marked } => drop(cluster.update(*node, &**marked).await?),
        Action::Claim(claim) => drop(cluster.create(&**claim).await?),
        Action::DeleteClaim { claim, marked, permit } => {
            cluster.delete_once(&cluster.update(*claim, &**marked).await?, *permit).await?;
            invocation.count(metrics::NODECLAIMS_DISRUPTED, claim.pool_name(), 1);
        }
    }
    Ok(())
}

fn describe(action: &Action) -> String {
    match action {
        Action::Terminate { instance, .. } => format!("end instance {instance}, which has no NodeClaim"),
        Action::Mark { node, .. } => {
            format!("note whether node {} has a NodeClaim", node.metadata.name.as_deref().unwrap_or_default())
        }
        Action::Claim(claim) => format!("make NodeClaim {}, to replace a node that has none", claim.name()),
        Action::DeleteClaim { claim, .. } => format!("delete NodeClaim {}, whose instance is gone", claim.name()),
    }
}
