//! Keeps the catalog fresh and the status of node classes and NodePools true, and collects garbage.

mod catalog;
mod fleet;
mod garbage;
mod node_classes;
mod node_overlays;
mod node_pools;
mod preview;
mod silence;
mod zonal_shifts;

use std::time::Duration;

use anyhow::{Context, Result};
use joiner_core::api::EC2NodeClass;
use joiner_core::catalog::Catalog;
use joiner_core::metrics;
use joiner_core::nodeclass::{self, Ledger};

use crate::{Function, Invocation};

pub(crate) async fn handle(invocation: &Invocation) -> Result<()> {
    let stored = invocation
        .cluster
        .load_shared(&invocation.cache.catalog)
        .await
        .context("loading the catalog")?
        .unwrap_or_default();
    // Side by side, so that a slow price list never keeps a new class from turning ready.
    let (refreshed, classes, ()) = futures::join!(
        catalog::refresh(invocation, &stored),
        update_statuses(invocation, &stored),
        survey(invocation, &stored)
    );
    refreshed?;
    catalog::count_reservations(invocation, &stored, &classes?).await
}

/// The work that only a sweep does. A failure waits for the next.
async fn survey(invocation: &Invocation, catalog: &Catalog) {
    if !invocation.is_sweep() {
        return;
    }
    let counted = silence::measure(invocation).await.context("reading the heartbeats");
    let published =
        invocation.cluster.publish_config(&invocation.settings.config).await.context("storing the settings");
    let shifted = zonal_shifts::refresh(invocation, catalog).await;
    let measured = fleet::measure(invocation, catalog).await.context("measuring the pools");
    let collected = garbage::collect(invocation).await.context("skipped garbage collection");
    let results = [counted, published, shifted, measured, collected];
    results.into_iter().filter_map(Result::err).for_each(|error| invocation.report(&error));
}

/// What a round of status writes leaves for others to do.
#[derive(Default)]
struct Outcome {
    /// Pods that had nowhere to go may have now.
    wakes_provisioner: bool,
    /// An object changed between the read and the write.
    needs_another_look: bool,
    /// Another invocation may have judged these since they were read, and their pools with them.
    outdated_classes: Vec<String>,
}

impl Outcome {
    /// One object's failure stops no other.
    fn note_failure(&mut self, invocation: &Invocation, error: joiner_cluster::Error, kind: &str, name: &str) {
        if error.is_conflict() {
            self.needs_another_look = true;
        } else if !error.is_not_found() {
            invocation.report(&anyhow::Error::new(error).context(format!("writing the status of {kind} {name}")));
        }
    }
}

/// Returns the classes as they are now in effect.
async fn update_statuses(invocation: &Invocation, catalog: &Catalog) -> Result<Vec<EC2NodeClass>> {
    let listed = invocation.cluster.list::<EC2NodeClass>().await.context("listing node classes")?;
    if !invocation.may_act().await? {
        return preview::run(invocation, listed.items).await;
    }
    let mut outcome = Outcome::default();
    let ledger: Ledger = invocation.cluster.load().await.context("reading the classes' ledger")?.unwrap_or_default();
    let classes = node_classes::update(invocation, listed, &ledger, &mut outcome).await;
    if invocation.is_sweep() {
        let unresolved = classes.iter().filter(|class| nodeclass::uses_last_resolved(class));
        invocation.count(metrics::UNRESOLVED_CLASSES, None, unresolved.count());
    }
    let in_effect: Vec<_> = classes.iter().cloned().map(nodeclass::in_effect).collect();
    let pools = node_pools::update(invocation, catalog, &in_effect, &mut outcome).await;
    if let Err(error) = node_overlays::update(invocation, catalog, &in_effect, &mut outcome).await {
        invocation.report(&error);
    }
    if outcome.wakes_provisioner {
        invocation.wake(Function::Provisioner).await?;
    }
    if outcome.needs_another_look {
        invocation.wake_after(Function::Housekeeping, Duration::from_secs(1)).await?;
    }
    node_classes::clear_away(invocation, &classes, &ledger).await;
    pools.map(|()| in_effect)
}
