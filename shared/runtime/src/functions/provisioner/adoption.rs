//! Finding the instances of restored claims, and of those that Karpenter had not finished launching.

use std::collections::{BTreeSet, HashSet};

use anyhow::{Context, Result, ensure};
use futures::future::join_all;
use joiner_cluster::{Error, HeldLease};
use joiner_controllers::provisioner::{self, Adoption};
use joiner_core::api::{self, Event, NodeClaim};

use crate::functions::provisioner::SOON;
use crate::{Function, Invocation, Supply};

/// The lease is checked again before each group of this many claims.
const CLAIMS_AT_ONCE: usize = 20;

/// Under the planner's lease, so that two invocations cannot give one instance to two claims.
pub(crate) async fn adopt(invocation: &Invocation, supply: &Supply) -> Result<()> {
    if let Some(mut lease) = invocation.take_lease().await? {
        // After a failure a write may yet land. The lease then runs out by itself, so nobody adopts meanwhile.
        adopt_all(invocation, supply, &mut lease).await.context("adopting claims")?;
        lease.release().await;
        invocation.wake(Function::Lifecycle).await?;
    }
    invocation.wake_after(Function::Provisioner, SOON).await
}

async fn adopt_all(invocation: &Invocation, supply: &Supply, lease: &mut HeldLease) -> Result<()> {
    // First, so that an instance is never newer than the claims that might have it.
    let instances = invocation.cloud.cluster_instances().await?;
    let claims = invocation.cluster.list::<NodeClaim>().await?;
    let damaged = claims.unreadable.iter().filter_map(|it| api::instance_id(it.json["status"]["providerID"].as_str()?));
    let recorded: HashSet<_> = claims.items.iter().filter_map(NodeClaim::instance_id).chain(damaged).collect();
    let waiting: Vec<_> = claims.items.iter().filter(|claim| awaits(claim, supply)).collect();

    let now = invocation.now();
    let overlays = supply.overlays(now);
    // Pool by pool, since each has its own overlays. An instance's tags name one pool.
    let pools: BTreeSet<_> = waiting.iter().map(|claim| claim.pool_name()).collect();
    let adopt_pool = |pool: Option<&str>| {
        let own: Vec<_> = waiting.iter().copied().filter(|claim| claim.pool_name() == pool).collect();
        let is_wanted = |name: &str| own.iter().any(|claim| claim.spec.node_class_ref.name == name);
        let classes = supply.classes().iter().filter(|class| is_wanted(class.name())).map(|class| {
            let mut types = supply.types().of(class, supply.shortages(), now);
            overlays.apply(pool.unwrap_or_default(), &mut types);
            (class, types)
        });
        provisioner::adopt(&own, &instances, &recorded, &Vec::from_iter(classes), &invocation.details, now)
    };
    let adoptions: Vec<_> = pools.into_iter().flat_map(adopt_pool).collect();
    for group in adoptions.chunks(CLAIMS_AT_ONCE) {
        ensure!(lease.renew().await?, "lost the lease");
        for written in join_all(group.iter().map(|adoption| store(invocation, adoption))).await {
            match written {
                Err(error) if !error.is_rejection() => return Err(error.into()),
                Err(error) if !error.is_outdated() => invocation.report(&error.into()),
                _ => {}
            }
        }
    }
    Ok(())
}

/// A claim whose class cannot be read has to wait, or its instance would not be recognised.
pub(crate) fn awaits(claim: &NodeClaim, supply: &Supply) -> bool {
    provisioner::awaits_adoption(claim) && !supply.is_in_doubt(&claim.spec.node_class_ref.name)
}

async fn store(invocation: &Invocation, adoption: &Adoption<'_>) -> Result<(), Error> {
    let (cluster, Adoption { before, after, obsolete, .. }) = (&invocation.cluster, adoption);
    if let Some(permit) = obsolete {
        cluster.delete_unchanged(*before, *permit).await?;
        let message = "The claim was made for an instance that is gone or has another claim, so it is not launched";
        cluster.notify(&Event::warning(*before, "InstanceGone", message)).await;
        return Ok(());
    }
    match after.instance_id() {
        Some(_) => cluster.update_status(&cluster.update(*before, after).await?, after).await?,
        None => cluster.update(&cluster.update_status(*before, after).await?, after).await?,
    };
    tracing::info!(nodeclaim = after.name(), instance = after.instance_id(), "adopted nodeclaim");
    Ok(())
}
