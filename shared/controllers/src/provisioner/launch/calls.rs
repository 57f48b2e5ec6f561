//! The call that each stage of a launch makes.

use std::time::Duration;

use jiff::Timestamp;
use joiner_core::api::ConditionStatus::Unknown;
use joiner_core::api::condition::LAUNCHED;
use joiner_core::api::{NodeClaim, finalizers, tags};
use joiner_core::keys;
use joiner_core::launch::{Failure, LaunchRecord};
use joiner_core::records::Record;
use kube_core::ResourceExt;

use super::{Call, Launch, Launches, Stage};
use crate::effect::{Effect, Store, Write};
use crate::gate;

/// EC2 may not know a new instance at first, and with the claim gone there is nowhere to record the instance for later.
pub(super) const DISCARD_PAUSE_SECONDS: [u64; 5] = [0, 1, 2, 4, 8];

impl Launch {
    pub(super) fn call(&self, shared: &Launches, now: Timestamp) -> Option<Call> {
        let (claim, attempt) = (&self.claim, self.attempt.as_ref());
        let changed = |change: &dyn Fn(&mut NodeClaim)| {
            let mut after = claim.clone();
            change(&mut after);
            after
        };
        // Another invocation may have recorded an instance meanwhile, or have given up on the warm one.
        let is_warm = attempt.is_some_and(|it| it.is_warm);
        let is_open = claim.provider_id().is_none() && (!is_warm || self.warm_instance().is_some());
        let if_unlaunched = |change: &dyn Fn(&mut NodeClaim)| {
            if is_open { changed(change) } else { claim.clone() }
        };
        let mut after = Duration::ZERO;
        let (action, write) = match &self.stage {
            Stage::Start | Stage::Done => return None,
            Stage::FindInstance(_) => {
                return Some(Call::ListInstances { claim: claim.name().into(), uid: claim.uid().unwrap_or_default() });
            }
            Stage::FindWarm => return Some(Call::GetInstance(self.warm_instance()?.into())),
            Stage::StartWarm(launched) => {
                ("start the warm instance", Write::Start { instance_id: launched.instance_id.clone() })
            }
            Stage::TagWarm(launched) => {
                let tags = [(tags::NODE_CLAIM.into(), claim.name().into()), (keys::CLAIM_UID_TAG.into(), claim.uid()?)];
                (
                    "tag the warm instance",
                    Write::TagInstance { instance_id: launched.instance_id.clone(), tags: tags.into() },
                )
            }
            Stage::LeaveWarm => (
                "give up the warm instance",
                Write::update(claim, &if_unlaunched(&|it| it.remove_annotation(keys::WARM_INSTANCE))),
            ),
            Stage::EnsureTemplates => {
                let templates = attempt?.prepared.as_ref()?.templates.clone();
                ("ensure the launch templates", Write::EnsureTemplates { templates, were_deleted: false })
            }
            Stage::RestoreTemplates(templates) => (
                "restore the launch templates",
                Write::EnsureTemplates { templates: templates.clone(), were_deleted: true },
            ),
            // This fails if anyone has since launched, advanced or deleted the claim.
            Stage::StoreOrder => {
                let mut intent = claim.clone();
                attempt?.record.sending(&attempt?.order, now).write_to(&mut intent);
                finalizers::add_termination(&mut intent);
                // Somebody may apply a claim that was written by hand, and that needs its `managedFields`.
                let untracked =
                    || Write::UpdateUntracked { before: claim.clone().into(), after: intent.clone().into() };
                ("store the order", if claim.is_owned_by_pool() { untracked() } else { Write::update(claim, &intent) })
            }
            Stage::CreateFleet => {
                let (request, client_token) = (attempt?.order.request.clone().into(), attempt?.record.client_token());
                let is_urgent = shared.replacements.contains(claim.name());
                ("launch an instance", Write::CreateFleet { request, client_token, is_urgent })
            }
            Stage::SaveShortages { .. } => {
                ("store the shortages", Write::Store(Store::Shortages(shared.shortages().clone())))
            }
            Stage::Advance { next, .. } => {
                let answered = attempt?.record.attempt();
                let is_current = LaunchRecord::of(claim).is_ok_and(|stored| stored.attempt() == answered);
                let advanced = if is_current { if_unlaunched(&|it| next.write_to(it)) } else { claim.clone() };
                ("record the failed attempt", Write::update(claim, &advanced))
            }
            Stage::Postpone(_) => {
                let resting = attempt?.record.advanced(Some(now));
                ("postpone the launch", Write::update(claim, &changed(&|it| resting.write_to(it))))
            }
            Stage::Explain(failure) => {
                let Failure { reason, message, .. } = failure;
                let explain = |it: &mut NodeClaim| _ = it.set_condition(LAUNCHED, Unknown, reason, message, now);
                ("set the claim's status", Write::update_status(claim, &if_unlaunched(&explain)))
            }
            // This fails if another invocation has since stored an order or an instance.
            Stage::GiveUp { .. } => ("give up the claim", Write::delete(claim, gate::check_unregistered(claim).ok()?)),
            Stage::Label(launched) => {
                let label = |it: &mut NodeClaim| {
                    launched.write_metadata(it);
                    // With a price and no record, it would pass for a claim that was restored from a backup.
                    attempt.iter().filter(|_| is_warm).for_each(|attempt| attempt.record.write_to(it));
                };
                ("label the claim", Write::update(claim, &if_unlaunched(&label)))
            }
            Stage::SetProviderId(launched) => (
                "record the instance",
                Write::update_status(claim, &if_unlaunched(&|it| launched.write_status(it, now))),
            ),
            Stage::RemoveRecord => {
                ("remove the launch record", Write::update(claim, &changed(&LaunchRecord::remove_from)))
            }
            Stage::Discard { instance, tries } => {
                after = Duration::from_secs(*DISCARD_PAUSE_SECONDS.get(*tries)?);
                let write = Write::Terminate { instance_id: instance.clone(), permit: attempt?.discard? };
                ("terminate an instance that no claim has", write)
            }
        };
        let effect = Effect::new(action, format!("NodeClaim {} has no instance", claim.name()), write).into();
        Some(Call::Write { effect, after })
    }
}
