//! The call that each kind of write makes.

use std::time::Duration;

use futures::future::try_join_all;
use joiner_cloud::{CloudError, Found};
use joiner_cluster::{Result, Versions};
use joiner_controllers::effect::{Effect, Outcome, Output, Store, Write};
use joiner_core::account::Account;
use joiner_core::catalog::{ObservedMemory, Shortages};
use joiner_core::journal::Progress;
use joiner_core::snapshot::History;
use serde_json::Value;

use super::Executor;
use crate::invocation::Invocation;

impl Executor<'_> {
    pub(super) async fn write(&self, effect: &Effect, subject: &Value, versions: &mut Versions) -> Outcome {
        let Invocation { cluster, cloud, settings, .. } = self.invocation;
        let queue =
            |url: &Option<String>| url.clone().ok_or_else(|| CloudError::new("SQS", "the queue's URL is not set"));
        match &effect.write {
            Write::Update { .. }
            | Write::UpdateUntracked { .. }
            | Write::EditNode(..)
            | Write::CreateClaim(_)
            | Write::CreatePod(_)
            | Write::Delete { .. } => return Ok(cluster.write(&effect.write, versions).await?),
            Write::RemovePods { removals, entry } => self.remove_pods(removals, entry, effect, subject).await?,
            Write::Steer(pods) => self.steer(pods).await,
            Write::Store(store) => return Ok(self.store(store).await?),
            Write::CreateFleet { request, client_token, is_urgent } => {
                return Ok(self.create_fleet(request, client_token, *is_urgent).await);
            }
            Write::DryRun(sample) => cloud.dry_run(sample).await?,
            Write::TagInstance { instance_id, tags } => _ = cloud.tag_instance(instance_id, tags).await?,
            Write::Terminate { instance_id, permit } => {
                if self.terminate(instance_id, *permit).await? == Found::No {
                    return Ok(Output::InstanceNotFound);
                }
            }
            Write::Stop { instance_id, permit } => cloud.stop(instance_id, *permit).await?,
            Write::Start { instance_id } => cloud.start(instance_id).await?,
            Write::Reboot { instance_id, permit } => cloud.reboot(instance_id, *permit).await?,
            Write::EnsureTemplates { templates, were_deleted } => {
                try_join_all(templates.iter().map(|template| self.ensure_template(template, *were_deleted))).await?;
            }
            Write::DeleteTemplate(template) => cloud.delete_template(template).await?,
            Write::EnsureProfile(source) => return Ok(Output::Profile(cloud.ensure_instance_profile(source).await?)),
            Write::DeleteProfile(profile) => cloud.delete_profile(profile).await?,
            Write::DeadLetter { body } => {
                cloud.wake(&queue(&settings.dead_letter_queue)?, body, Duration::ZERO).await?
            }
            Write::Redeliver { receipt, delay } => {
                cloud.redeliver_after(&queue(&settings.interruption_queue)?, receipt, *delay).await?
            }
        }
        Ok(Output::Done)
    }

    async fn store(&self, store: &Store) -> Result<Output> {
        let (cluster, now) = (&self.invocation.cluster, self.invocation.now());
        match store {
            Store::Shortages(new) => {
                // Launches that save at once would only conflict with each other, so one write serves them all.
                let (found, saving) = &self.shortages;
                found.borrow_mut().merge(new);
                let _guard = saving.lock().await;
                let add = |stored: &mut Shortages| {
                    stored.merge(&found.borrow());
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
            Store::Progress(new) => _ = cluster.amend(|it: &mut Progress| it.clone_from(new)).await?,
            Store::Account(new) => _ = cluster.amend(|it: &mut Account| it.clone_from(new)).await?,
            Store::Settings(config) => cluster.publish_config(config).await?,
        }
        Ok(Output::Done)
    }
}
