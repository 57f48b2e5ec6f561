//! Measuring what each pool runs.

use anyhow::{Context, Result};
use joiner_controllers::backoff;
use joiner_core::api::{NodeClaim, NodePool};
use joiner_core::catalog::Catalog;
use joiner_core::metrics;

use crate::Invocation;

pub(crate) async fn measure(invocation: &Invocation, catalog: &Catalog) -> Result<()> {
    let pools = invocation.cluster.list::<NodePool>().await.context("listing NodePools")?;
    let claims = invocation.cluster.list::<NodeClaim>().await.context("listing claims")?;
    for (pool, totals) in metrics::pool_totals(&pools.items, &claims.items, |claim| catalog.price_of(claim)) {
        invocation.measure(metrics::POOL_NODES, pool, totals.nodes as f64);
        invocation.measure(metrics::POOL_PRICE, pool, totals.price_per_hour);
    }
    for (trouble, _) in pools.items.iter().flat_map(|pool| backoff::troubles(pool, invocation.now())) {
        invocation.count(metrics::POOLS_BACKING_OFF, Some(trouble.as_str()), 1);
    }
    Ok(())
}
