//! Writing an attempt's outcome to its claim.

use std::time::Duration;

use joiner_cloud::Found;
use joiner_cluster::Result;
use joiner_controllers::gate;
use joiner_core::api::{ConditionStatus, Event, NodeClaim, condition};
use joiner_core::launch::{self, Failure, FleetInstance, LaunchRecord, Order, RETRY_DELAY};

use super::{GivenUp, Launched, Launcher, Next};

const MAX_WRITES: usize = 8;
/// EC2 may not know a new instance at first, and with its claim gone there is nowhere to note it for later.
const DISCARD_PAUSE_SECONDS: [u64; 5] = [0, 1, 2, 4, 8];

#[derive(Clone, Copy)]
enum Part {
    Metadata,
    Status,
}

impl Launcher<'_> {
    pub(super) async fn succeed(&self, claim: &NodeClaim, order: &Order, instance: &FleetInstance) -> Result<Next> {
        let launched = match launch::Launched::new(order, instance, &self.supply.instance_types(claim)) {
            Ok(launched) => launched,
            // The next step finds the instance by its tag, with its type and zone.
            Err(failure) => return self.fail(claim, &failure).await,
        };
        match self.record(claim, &launched).await? {
            Some(stored) if stored.provider_id() == Some(&launched.provider_id()) => {
                // Not before now: without its record, a claim with no provider ID would be launched again.
                if let Err(error) = self.amend(&stored, Part::Metadata, LaunchRecord::remove_from).await {
                    tracing::warn!(%error, "cannot remove the launch record");
                }
            }
            _ => self.discard(claim, &launched.instance_id).await,
        }
        Ok(Next::Launched { subnet: launched.subnet })
    }

    /// A claim that is being deleted gets its provider ID too, so that finalising it ends the instance.
    async fn record(&self, claim: &NodeClaim, launched: &launch::Launched) -> Result<Option<NodeClaim>> {
        let labelled = self.amend(claim, Part::Metadata, |claim| {
            if claim.provider_id().is_none() {
                launched.write_metadata(claim);
            }
        });
        let Some(claim) = labelled.await? else { return Ok(None) };
        let mut first_to_record = false;
        let stored = self.amend(&claim, Part::Status, |claim| {
            first_to_record = claim.provider_id().is_none();
            if first_to_record {
                launched.write_status(claim, self.cluster.now());
            }
        });
        let stored = stored.await?;
        if first_to_record && stored.is_some() {
            self.announce(&claim, launched);
        }
        Ok(stored)
    }

    fn announce(&self, claim: &NodeClaim, launched: &launch::Launched) {
        let launch::Launched { instance_id: instance, instance_type, zone, price_per_hour, .. } = launched;
        let (node_pool, capacity_type) = (claim.pool_name().unwrap_or_default(), launched.capacity_type.as_str());
        let claim = claim.name();
        tracing::info!(claim, node_pool, instance, instance_type, zone, capacity_type, price_per_hour, "launched");
        self.report().launched.push(Launched { node_pool: node_pool.into() });
    }

    /// Ends an instance whose claim is gone or has another.
    async fn discard(&self, claim: &NodeClaim, instance: &str) {
        let Ok(permit) = gate::check_unregistered(claim) else { return };
        for pause in DISCARD_PAUSE_SECONDS {
            tokio::time::sleep(Duration::from_secs(pause)).await;
            match self.cloud.terminate(&[(instance.to_owned(), permit)]).await.remove(instance) {
                Some(Ok(Found::Yes)) => return tracing::warn!(instance, "terminated an instance that no claim holds"),
                outcome => tracing::warn!(instance, ?outcome, "the instance is not terminated yet"),
            }
        }
        tracing::error!(instance, "cannot terminate an instance that no claim holds");
    }

    /// Moves on to the next attempt, unless another invocation has.
    pub(super) async fn advance(
        &self,
        claim: &NodeClaim,
        answered: &LaunchRecord,
        next: &LaunchRecord,
    ) -> Result<Option<NodeClaim>> {
        let advance = |claim: &mut NodeClaim| {
            if claim.provider_id().is_none()
                && LaunchRecord::of(claim).is_ok_and(|it| it.attempt() == answered.attempt())
            {
                next.write_to(claim);
            }
        };
        self.amend(claim, Part::Metadata, advance).await
    }

    /// Says on the claim why it has no instance yet. The launch timeout ends the retries.
    pub(super) async fn fail(&self, claim: &NodeClaim, failure: &Failure) -> Result<Next> {
        let Failure { reason, message } = failure;
        tracing::warn!(reason, cause = message, "launch failed; it will be tried again");
        self.report().failures.push(claim.pool_name().map(Into::into));
        self.retry_after(RETRY_DELAY.unsigned_abs());
        let explain = |claim: &mut NodeClaim| {
            if claim.provider_id().is_none() {
                claim.set_condition(condition::LAUNCHED, ConditionStatus::Unknown, reason, message, self.cluster.now());
            }
        };
        self.amend(claim, Part::Status, explain).await?;
        self.cluster.notify(&Event::warning(claim, reason, message)).await;
        Ok(Next::Nothing)
    }

    pub(super) async fn give_up(
        &self,
        claim: &NodeClaim,
        reason: &'static str,
        event: &str,
        cause: &str,
    ) -> Result<Next> {
        let Ok(permit) = gate::check_unregistered(claim) else { return Ok(Next::Nothing) };
        // This fails if another invocation has since stored an order or an instance.
        self.cluster.delete_once(claim, permit).await?;
        tracing::warn!(reason, cause, "gave up the claim");
        self.cluster.notify(&Event::warning(claim, event, cause)).await;
        let node_pool = claim.pool_name().unwrap_or_default().into();
        self.report().given_up.push(GivenUp { node_pool });
        Ok(Next::Nothing)
    }

    /// The claim as now stored, unless it is gone.
    pub(super) async fn reread(&self, claim: &NodeClaim) -> Result<Option<NodeClaim>> {
        let stored = self.cluster.get::<NodeClaim>(claim.name()).await?;
        Ok(stored.filter(|stored| stored.metadata.uid == claim.metadata.uid))
    }

    /// Applies `change`, and again to the stored claim for as long as other writers come first.
    async fn amend(
        &self,
        claim: &NodeClaim,
        part: Part,
        mut change: impl FnMut(&mut NodeClaim),
    ) -> Result<Option<NodeClaim>> {
        let mut before = claim.clone();
        let mut writes = 0;
        loop {
            let mut after = before.clone();
            change(&mut after);
            let written = match part {
                Part::Metadata => self.cluster.update(&before, &after).await,
                Part::Status => self.cluster.update_status(&before, &after).await,
            };
            writes += 1;
            match written {
                Err(error) if (error.is_conflict() || error.is_not_found()) && writes < MAX_WRITES => {
                    let Some(stored) = self.reread(&before).await? else { return Ok(None) };
                    before = stored;
                }
                written => return written.map(Some),
            }
        }
    }
}
