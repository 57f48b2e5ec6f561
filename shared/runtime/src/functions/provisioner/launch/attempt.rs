//! One attempt at a launch: store the order, send it, and act on the answer.

use std::time::Duration;

use jiff::SignedDuration;
use joiner_cloud::Doubt;
use joiner_cluster::Result;
use joiner_controllers::provisioner;
use joiner_core::api::{Event, NodeClaim, finalizers};
use joiner_core::launch::{Failure, FleetAnswer, Instance, LaunchRecord, Order, Refusal, Template, Verdict};
use tokio::time::Instant;

use super::{Launcher, Next, locked};

/// A call that EC2 has throttled for this long is reported on its claim.
const LONGEST_THROTTLED: Duration = Duration::from_secs(30);
/// AWS does not say how long a client token lasts, so an older claim's order is never sent on trust.
const TOKEN_TRUSTED_FOR: SignedDuration = SignedDuration::from_mins(15);

impl Launcher<'_> {
    pub(super) async fn step(&self, claim: &NodeClaim) -> Result<Next> {
        let record = match LaunchRecord::of(claim) {
            Ok(record) => record,
            Err(failure) => return self.fail(claim, &failure).await,
        };
        if let Some(rest) = record.rest(self.cluster.now()) {
            self.retry_after(rest.unsigned_abs());
            return Ok(Next::Nothing);
        }
        match record.order() {
            Some(order) => self.resume(claim, &record, order).await,
            None => self.begin(claim, &record).await,
        }
    }

    async fn begin(&self, claim: &NodeClaim, record: &LaunchRecord) -> Result<Next> {
        if provisioner::is_late(claim) {
            let cause = "it was created after its planner's lease had run out, so its pods are planned anew";
            return self.give_up(claim, "planned_too_late", "PlannedTooLate", cause).await;
        }
        let prepared = match self.supply.prepare(claim).await {
            Ok(prepared) => prepared,
            Err(Refusal::NoCapacity(cause)) => {
                // Or the claim's replacement would meet the same shortages.
                self.supply.save_shortages().await?;
                return self.give_up(claim, "insufficient_capacity", "InsufficientCapacityError", &cause).await;
            }
            Err(Refusal::ClassNotReady(cause)) => {
                return self.give_up(claim, "nodeclass_not_ready", "NodeClassNotReady", &cause).await;
            }
            Err(Refusal::Retry(failure)) => return self.fail(claim, &failure).await,
        };
        self.supply.hold_addresses(&prepared);
        let next = match self.supply.ensure_templates(&prepared.templates).await {
            Ok(()) => self.send(claim, record, &prepared.order, &prepared.templates).await,
            Err(error) => self.postpone(claim, record, &Failure::of(&error.to_string())).await,
        };
        let used = if let Ok(Next::Launched { subnet }) = &next { Some(subnet.as_str()) } else { None };
        self.supply.release_addresses(&prepared, used);
        next
    }

    /// Rests a claim that has no order, so that the next wake-up does not repeat the failing call at once.
    async fn postpone(&self, claim: &NodeClaim, record: &LaunchRecord, failure: &Failure) -> Result<Next> {
        let mut resting = claim.clone();
        record.advanced(Some(self.cluster.now())).write_to(&mut resting);
        self.fail(&self.cluster.update(claim, &resting).await?, failure).await
    }

    /// An earlier invocation stored this order, and may have sent it.
    async fn resume(&self, claim: &NodeClaim, record: &LaunchRecord, order: &Order) -> Result<Next> {
        let is_young = claim.created().is_some_and(|made| self.cluster.now().duration_since(made) < TOKEN_TRUSTED_FOR);
        match self.instances_of(claim).await {
            Ok(instances) if !instances.is_empty() => self.adopt(claim, order, &instances).await,
            Err(failure) if !is_young => self.fail(claim, &failure).await,
            // While one zone is impaired no search by tag works, and the token alone must prevent a second instance.
            _ => self.send(claim, record, order, &[]).await,
        }
    }

    async fn send(
        &self,
        claim: &NodeClaim,
        record: &LaunchRecord,
        order: &Order,
        templates: &[Template],
    ) -> Result<Next> {
        let mut intent = claim.clone();
        record.sending(order, self.cluster.now()).write_to(&mut intent);
        finalizers::add_termination(&mut intent);
        // This fails if anyone has since launched, advanced or deleted the claim.
        let claim = &match claim.is_owned_by_pool() {
            true => self.cluster.update_untracked(claim, &intent).await?,
            false => self.cluster.update(claim, &intent).await?,
        };

        let doubt = Doubt::default();
        let mut answer = self.create_fleet(claim, record, order, &doubt).await;
        if lacks_template(&answer) {
            let can_restore = self.supply.restore_templates(claim, order, templates).await;
            answer = self.create_fleet(claim, record, order, &doubt).await;
            if !can_restore && lacks_template(&answer) {
                let cause = "a launch template was deleted, and the node class has changed since it was made";
                return self.abandon(claim, order, &Failure::new(Failure::TEMPLATE_NOT_FOUND, cause)).await;
            }
        }
        let error = match answer {
            Ok(answer) => return self.answered(claim, record, order, &answer).await,
            Err(error) => error,
        };
        let failure = Failure::of(&error.to_string());
        match error.code.and_then(|code| FleetAnswer::refusal(&code, &error.message)) {
            // A refusal of this call says nothing of an earlier one with the same token.
            Some(refusal) if record.order().is_some() || doubt.is_raised() => {
                self.learn_from(claim, order, &refusal).await;
                self.abandon(claim, order, &failure).await
            }
            Some(refusal) => self.answered(claim, record, order, &refusal).await,
            None => self.doubt(claim, order, &failure).await,
        }
    }

    async fn create_fleet(
        &self,
        claim: &NodeClaim,
        record: &LaunchRecord,
        order: &Order,
        doubt: &Doubt,
    ) -> joiner_cloud::Result<FleetAnswer> {
        let request = &order.request;
        let (attempt, overrides) = (record.attempt(), request.overrides().len());
        tracing::info!(
            attempt,
            capacity_type = request.market.capacity_type().as_str(),
            overrides,
            "calling CreateFleet"
        );
        let (token, turnstile, start) = (record.client_token(), self.turnstile(claim), Instant::now());
        loop {
            turnstile.pass().await;
            let answer = self.cloud.create_fleet(request, &token, doubt).await;
            if !answer.as_ref().is_err_and(|error| error.is(Failure::THROTTLED)) {
                return answer;
            }
            turnstile.throttled();
            if start.elapsed() > LONGEST_THROTTLED {
                return answer;
            }
        }
    }

    /// Marks what to avoid, and notes what users should hear of.
    async fn learn_from(&self, claim: &NodeClaim, order: &Order, answer: &FleetAnswer) {
        let (shortages, diagnosis) = (answer.shortages(&order.request), answer.diagnosis(&order.request));
        self.report().shortages += shortages.len() as u32;
        let mut is_news = self.supply.note_failure(claim, diagnosis.as_ref(), shortages).await;
        if answer.instance.is_some() {
            is_news |= self.supply.note_launch(claim, order.request.market.capacity_type()).await;
            self.report().diagnoses.remove(claim.name());
        } else {
            self.report().diagnoses.extend(diagnosis.map(|diagnosis| (claim.name().to_owned(), diagnosis)));
        }
        self.report().has_news_for_pools |= is_news;
        if answer.lacks_spot_role() {
            let message = "spot needs the service-linked role for spot.amazonaws.com, which this account lacks";
            self.cluster.notify(&Event::warning(claim, "SpotServiceLinkedRoleCreationFailure", message)).await;
        }
    }

    async fn answered(
        &self,
        claim: &NodeClaim,
        record: &LaunchRecord,
        order: &Order,
        answer: &FleetAnswer,
    ) -> Result<Next> {
        self.learn_from(claim, order, answer).await;
        let now = self.cluster.now();
        // EC2 would give the same token the same answer, so even a throttled order needs a new attempt.
        let (next, failure) = match answer.verdict(&order.request) {
            Verdict::Launched(instance) => return self.succeed(claim, order, &instance).await,
            Verdict::Doubt(failure) => return self.doubt(claim, order, &failure).await,
            Verdict::SoldOut(failure) => {
                tracing::info!(cause = failure.message, "no capacity; trying what is left");
                (record.advanced(None), None)
            }
            Verdict::Throttled(failure) => {
                self.turnstile(claim).out_of_instances();
                let since = *locked(&self.throttled_since).entry(claim.name().into()).or_insert_with(Instant::now);
                let failure = Some(failure).filter(|_| since.elapsed() > LONGEST_THROTTLED);
                (record.advanced(failure.as_ref().map(|_| now)), failure)
            }
            Verdict::Refused(failure) => (record.refused(now), Some(failure)),
            Verdict::Failed(failure) => (record.advanced(Some(now)), Some(failure)),
        };
        let Some(claim) = self.advance(claim, record, &next).await? else { return Ok(Next::Nothing) };
        // Another invocation may have stored an order or an instance meanwhile.
        let is_unsent = claim.provider_id().is_none() && LaunchRecord::of(&claim).is_ok_and(|stored| stored == next);
        match failure {
            None => Ok(Next::Step(claim.into())),
            Some(failure) if is_unsent && self.supply.should_replan(&claim, next.refusals()) => {
                self.give_up(&claim, "launch_failed", failure.reason, &failure.message).await
            }
            Some(failure) => self.fail(&claim, &failure).await,
        }
    }

    async fn doubt(&self, claim: &NodeClaim, order: &Order, failure: &Failure) -> Result<Next> {
        match self.instances_of(claim).await {
            Ok(instances) if !instances.is_empty() => self.adopt(claim, order, &instances).await,
            _ => self.fail(claim, failure).await,
        }
    }

    /// The order can never be sent again, and another could launch a second instance. Deleting the claim ends any
    /// instance that shows up late, and its pods get a new claim.
    async fn abandon(&self, claim: &NodeClaim, order: &Order, failure: &Failure) -> Result<Next> {
        match self.instances_of(claim).await {
            Ok(instances) if instances.is_empty() => {
                self.give_up(claim, "launch_failed", failure.reason, &failure.message).await
            }
            Ok(instances) => self.adopt(claim, order, &instances).await,
            Err(failure) => self.fail(claim, &failure).await,
        }
    }

    /// Those that EC2 lists under the claim's tags.
    async fn instances_of(&self, claim: &NodeClaim) -> std::result::Result<Vec<Instance>, Failure> {
        let uid = claim.metadata.uid.as_deref().unwrap_or_default();
        self.cloud.claim_instances(claim.name(), uid).await.map_err(|error| Failure::of(&error.to_string()))
    }

    async fn adopt(&self, claim: &NodeClaim, order: &Order, instances: &[Instance]) -> Result<Next> {
        let Some(instance) = instances.iter().find(|instance| !instance.is_ending()) else {
            let id = instances.first().map_or("", |instance| &instance.id);
            let cause = format!("instance {id} ended before it was recorded");
            return self.give_up(claim, "launch_failed", "LaunchFailed", &cause).await;
        };
        tracing::info!(instance = instance.id, "found the claim's instance by its tag");
        self.succeed(claim, order, &instance.into()).await
    }
}

fn lacks_template(answer: &joiner_cloud::Result<FleetAnswer>) -> bool {
    answer.as_ref().is_err_and(|error| Failure::of(&error.to_string()).reason == Failure::TEMPLATE_NOT_FOUND)
}
