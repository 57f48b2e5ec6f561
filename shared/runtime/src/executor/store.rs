//! Writes to Joiner's own ConfigMaps.

use joiner_cluster::Result;
use joiner_controllers::effect::{Output, Store};
use joiner_core::catalog::{ObservedMemory, Shortages};
use joiner_core::snapshot::History;

use super::Executor;

impl Executor<'_> {
    pub(super) async fn store(&self, store: &Store) -> Result<Output> {
        let (cluster, now) = (&self.invocation.cluster, self.invocation.now());
        match store {
            Store::Shortages(new) => {
                // Launches that save at once would only conflict with each other, so one write serves them all.
                self.aws.shortages.borrow_mut().merge(new);
                let _guard = self.aws.saving_shortages.lock().await;
                let add = |stored: &mut Shortages| {
                    stored.merge(&self.aws.shortages.borrow());
                    stored.prune(now);
                };
                return cluster.amend(add).await.map(Output::Shortages);
            }
            Store::ObservedMemory(new) => {
                let add = |stored: &mut ObservedMemory| {
                    stored.merge(new);
                    stored.prune(now);
                };
                _ = cluster.amend(add).await?;
            }
            Store::History { before, after } => _ = cluster.amend(|it: &mut History| it.merge(before, after)).await?,
            Store::Catalog(update) => _ = cluster.amend(|catalog| update.apply(catalog, now)).await?,
            Store::Ledger(update) => _ = cluster.amend(|ledger| update.apply(ledger, now)).await?,
            Store::Preview(update) => _ = cluster.amend(|preview| update.apply(preview)).await?,
            Store::Settings(config) => cluster.publish_config(config).await?,
        }
        Ok(Output::Done)
    }
}
