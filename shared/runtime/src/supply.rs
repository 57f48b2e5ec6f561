//! Reads what can be launched, for the provisioner and disruption.

use anyhow::{Context, Result};
use joiner_controllers::supply::Supply;
use joiner_core::api::NodePool;
use joiner_core::records::preview::Preview;

use crate::invocation::Invocation;

/// `None` while there is no catalog.
pub(crate) async fn read(invocation: &Invocation) -> Result<Option<Supply>> {
    let (cluster, cache) = (&invocation.cluster, &invocation.cache);
    let read = tokio::try_join!(cluster.load_shared(&cache.catalog), cluster.list());
    let (catalog, classes) = read.context("reading the catalog and the node classes")?;
    let Some(catalog) = catalog.filter(|catalog| !catalog.is_empty()) else {
        tracing::info!("waiting for housekeeping to fill the catalog");
        return Ok(None);
    };
    let mut supply = Supply::new(catalog, classes, &invocation.settings.config, cache.supply.clone());
    let ids = supply.reservation_ids();
    // Housekeeping's counts serve if EC2 does not answer: a full reservation only costs an attempt.
    if !ids.is_empty()
        && let Some(counts) = invocation.optional(invocation.cloud.reservation_counts(&ids).await.map_err(Into::into))
    {
        supply.set_reservation_counts(counts);
    }
    refresh(invocation, &mut supply).await?;
    Ok(Some(supply))
}

/// Reads what earlier launches showed. That is stored before a claim is given up or registered, so a read after the
/// claims' misses none of it. Overlays are read here too, so that they cover every pool of a plan.
pub(crate) async fn refresh(invocation: &Invocation, supply: &mut Supply) -> Result<()> {
    let cluster = &invocation.cluster;
    let (shortages, memory) = tokio::try_join!(cluster.load(), cluster.load()).context("reading shortages")?;
    supply.set_observations(shortages.unwrap_or_default(), memory.unwrap_or_default());
    if invocation.settings.config.node_overlay {
        // Housekeeping reports those that cannot be read.
        let overlays = cluster.overlays().await.context("listing NodeOverlays")?.items;
        let pools = match overlays.is_empty() {
            true => Vec::new(),
            false => cluster.list::<NodePool>().await.context("listing NodePools")?.items,
        };
        supply.set_overlays(&overlays, &pools);
    }
    Ok(())
}

/// For an observer, which plans with the node classes as it has resolved them itself.
pub(crate) async fn apply_preview(invocation: &Invocation, supply: &mut Supply) -> Result<Option<Preview>> {
    let preview = invocation.cluster.load::<Preview>().await.context("reading the preview")?;
    if let Some(preview) = &preview {
        supply.apply_preview(preview, &invocation.settings.config);
    }
    Ok(preview)
}
