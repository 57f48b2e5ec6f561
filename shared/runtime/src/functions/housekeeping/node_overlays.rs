//! Writing each NodeOverlay's conditions.

use anyhow::{Context, Result};
use joiner_cluster::Unreadable;
use joiner_core::api::{EC2NodeClass, NodePool};
use joiner_core::catalog::Catalog;
use joiner_core::overlay::Overlays;

use crate::Invocation;
use crate::functions::housekeeping::Outcome;

pub(crate) async fn update(
    invocation: &Invocation,
    catalog: &Catalog,
    classes: &[EC2NodeClass],
    outcome: &mut Outcome,
) -> Result<()> {
    let (cluster, config) = (&invocation.cluster, &invocation.settings.config);
    if !config.node_overlay || catalog.is_empty() {
        return Ok(());
    }
    let listed = cluster.overlays().await.context("listing NodeOverlays")?;
    let mut events: Vec<_> = listed.unreadable.iter().map(Unreadable::event).collect();
    if !listed.items.is_empty() {
        let pools = cluster.list::<NodePool>().await.context("listing NodePools")?;
        let now = invocation.now();
        let overlays = Overlays::judge(&listed.items, &pools.items, |name| {
            let mut class = classes.iter().find(|it| it.name() == name && it.is_ready() && !it.is_deleting())?.clone();
            config.narrow(&mut class);
            Some(catalog.resolve(&class, &Default::default(), &Default::default(), &config.catalog, now))
        });
        for overlay in &listed.items {
            let (assessed, event) = overlays.assess(overlay, now);
            if let Err(error) = cluster.update_status(overlay, &assessed).await {
                outcome.note_failure(invocation, error, "NodeOverlay", overlay.name());
            }
            events.extend(event);
        }
    }
    cluster.notify_all(&events).await;
    Ok(())
}
