//! What each NodePool's status and annotations say about its nodes.

use std::time::Duration;

use anyhow::{Context, Result};
use joiner_cluster::Cluster;
use joiner_controllers::backoff;
use joiner_controllers::lifecycle::{self, Decision};
use joiner_core::api::{NodeClaim, NodePool};
use joiner_core::labels;

use crate::Invocation;
use crate::functions::lifecycle::surge_binding;
use crate::functions::lifecycle::view::View;

const MAX_WRITES: usize = 3;
const TIME_FOR_A_POOL: Duration = Duration::from_secs(1);

pub(crate) async fn update(invocation: &Invocation, view: &View, done: &[(&NodeClaim, &Decision)]) -> Result<()> {
    let pools = invocation.cluster.list::<NodePool>().await.context("listing NodePools")?.items;
    if let Err(error) = surge_binding::update(invocation, &pools, &view.claims).await {
        invocation.report(&error);
    }
    let pools = pools.into_iter().filter(|pool| pool.spec.template.spec.node_class_ref.is_ec2() && !pool.is_deleting());
    for pool in pools.take_while(|_| invocation.has_time_for(TIME_FOR_A_POOL)) {
        let name = pool.name().to_owned();
        let is_complete =
            !view.unreadable.iter().any(|object| object.json["metadata"]["labels"][labels::NODE_POOL] == name);
        let change = |pool: &mut NodePool| {
            if is_complete {
                pool.status = lifecycle::pool_usage(pool, &view.claims, &view.nodes);
            }
            backoff::review_joining(pool, &view.claims, &invocation.settings.config.timeouts, invocation.now());
            for (claim, decision) in done {
                if let Some(outcome) = &decision.outcome {
                    lifecycle::record_outcome(pool, claim, outcome, invocation.now());
                }
            }
        };
        if let Err(error) = write(&invocation.cluster, pool, change).await {
            invocation.report(&anyhow::Error::new(error).context(format!("updating NodePool {name}")));
        }
    }
    Ok(())
}

/// Housekeeping writes the same status, so a conflict starts over from the stored pool.
async fn write(cluster: &Cluster, mut pool: NodePool, change: impl Fn(&mut NodePool)) -> joiner_cluster::Result<()> {
    let mut writes = 0;
    loop {
        let mut wanted = pool.clone();
        change(&mut wanted);
        writes += 1;
        match async { cluster.update_status(&cluster.update(&pool, &wanted).await?, &wanted).await }.await {
            Err(error) if error.is_conflict() && writes < MAX_WRITES => match cluster.get(pool.name()).await? {
                Some(stored) => pool = stored,
                None => return Ok(()),
            },
            Err(error) if error.is_not_found() => return Ok(()),
            written => return written.map(drop),
        }
    }
}
