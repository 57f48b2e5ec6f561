//! Launches the warm instances that a pool lacks.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use joiner_core::api::{Event, NodePool, tags};
use joiner_core::catalog::{CapacityType, InstanceType, Offering, Shortages, quota_name};
use joiner_core::launch::{FleetAnswer, FleetRequest, Instance, Refusal, Verdict, digest};
use joiner_core::records::pool_backoff::pause;
use joiner_core::warm::WarmSettings;
use joiner_core::{keys, labels};
use serde_json::json;

use super::jobs::FAILED;
use super::{Pool, has_ended_early};
use crate::effect::{Decision, Effect, ErrorKind, Job, Outcome, Output, Reports, Store, Write};

/// EC2 gives a client token the same answer each time, so a token serves for only so many seconds.
const TOKEN_SECONDS: i64 = 300;
/// In one sweep, for one pool. It leaves EC2's rate limit to the launches that pods wait for.
const MAX_AT_ONCE: usize = 10;

pub struct Refill {
    pub job: Job,
    pool: NodePool,
    request: FleetRequest,
}

/// `all` has the pool's instances with the warm tag, whatever has become of them.
pub(super) fn plan(pool: &Pool, kept: &[&Instance], all: &[&Instance], reports: &mut Reports) -> Vec<Refill> {
    let (Ok(settings), Some(class)) = (&pool.settings, pool.class) else { return Vec::new() };
    let mut resting = 0;
    for instance in all.iter().filter(|it| has_ended_early(it, pool.now)) {
        let ended = pool.view.ended.iter().find(|it| it.instance.id == instance.id);
        let message = ended.map(|it| format!("EC2 ended the warm instance {}: {}", instance.id, it.reason));
        reports.reminders.extend(message.map(|it| Event::warning(pool.object, FAILED, it)));
        resting += usize::from(ended.is_some() || instance.tags.contains_key(keys::WARM_FAILED_TAG));
    }
    let missing = settings.nodes.saturating_sub(kept.len() + resting).min(MAX_AT_ONCE);
    if missing == 0 || !pool.object.is_ready() || pause(pool.object, pool.now).is_some() {
        return Vec::new();
    }
    let shortages = pool.view.supply.shortages();
    let in_stock = pool.view.supply.types_of(class, shortages, pool.now);
    let mut choices = choices(pool, settings, &in_stock);
    // The last of a quota is for the pods that wait.
    for (name, _) in pool.view.account.quotas_in_force(pool.now).filter(|(name, it)| it.warning(name).is_some()) {
        choices.retain(|(each, _)| quota_name(CapacityType::OnDemand, &each.name) != name);
    }
    let mut present = Vec::from_iter(kept.iter().map(|it| (it.instance_type.as_str(), it.zone.as_str())));
    let known = BTreeSet::from_iter(all.iter().map(|it| &it.id));
    let mut refills = Vec::new();
    for number in 0..missing {
        let rank = |(each, offering): &&(&InstanceType, &Offering)| {
            let of_type = present.iter().filter(|(name, _)| **name == *each.name).count();
            (of_type, present.iter().filter(|(_, zone)| **zone == *offering.zone).count())
        };
        let chosen = choices.iter().min_by(|a, b| rank(a).cmp(&rank(b)).then(a.1.price.total_cmp(&b.1.price)));
        let none = || {
            Refusal::NoCapacity("none of its types is available on demand in this pool, within 80% of its quota".into())
        };
        let launch =
            chosen.ok_or_else(none).and_then(|(each, offering)| pool.launch(&each.name, &offering.zone, shortages));
        let launch = match launch {
            Ok(launch) => launch,
            Err(Refusal::NoCapacity(cause)) => {
                reports.reminders.push(Event::warning(
                    pool.object,
                    FAILED,
                    format!("Cannot launch a warm instance: {cause}"),
                ));
                break;
            }
            Err(_) => break,
        };
        present.extend(chosen.map(|(each, offering)| (&*each.name, &*offering.zone)));
        let mut request = launch.order.request.clone();
        request.tags.retain(|key, _| ![tags::NODE_CLAIM, keys::CLAIM_UID_TAG].contains(&key.as_str()));
        request.tags.insert(keys::WARM_TAG.into(), launch.template_digest());
        request.tags.insert(keys::WARM_IMAGES_TAG.into(), settings.images_digest());
        // A sweep that has yet to see the last one's launches repeats their tokens, and so launches nothing.
        let seed = (&pool.object.metadata.uid, &known, &request, pool.now.as_second() / TOKEN_SECONDS);
        let client_token = format!("warm-{}-{number}", digest(&seed));
        let writes = [
            ("ensure the launch template", Write::EnsureTemplates { templates: launch.templates, were_deleted: false }),
            (
                "launch a warm instance",
                Write::CreateFleet { request: request.clone().into(), client_token, is_urgent: false },
            ),
        ];
        let effects = writes.map(|(action, write)| Effect::new(action, "the pool has too few warm nodes", write));
        refills.push(Refill {
            job: Job::new(json!({"nodepool": pool.object.name()}), effects),
            pool: pool.object.clone(),
            request,
        });
    }
    refills
}

/// The listed types, or else the one that the pool runs most of, or else its cheapest that is of some use.
fn choices<'t>(
    pool: &Pool,
    settings: &WarmSettings,
    types: &'t [InstanceType],
) -> Vec<(&'t InstanceType, &'t Offering)> {
    let wanted = pool.object.template_requirements();
    let allowed = types.iter().filter(|each| each.is_compatible(&wanted));
    let offerings = allowed.flat_map(|each| each.usable_offerings(&wanted).map(move |offering| (each, offering)));
    let mut all = Vec::from_iter(offerings.filter(|(_, offering)| offering.capacity_type == CapacityType::OnDemand));
    let own = pool.view.claims.items.iter().filter(|claim| claim.pool_name() == Some(pool.object.name()));
    let mut running = BTreeMap::<_, usize>::new();
    own.filter_map(|claim| claim.label(labels::INSTANCE_TYPE)).for_each(|name| *running.entry(name).or_default() += 1);
    let rank = |each: &InstanceType| (std::cmp::Reverse(running.get(&*each.name)), each.is_exotic(), each.is_tiny());
    let usual =
        all.iter().min_by(|a, b| rank(a.0).cmp(&rank(b.0)).then(a.1.price.total_cmp(&b.1.price))).map(|it| it.0);
    all.retain(|(each, _)| match settings.instance_types.is_empty() {
        true => usual.is_some_and(|usual| usual.name == each.name),
        false => settings.instance_types.iter().any(|name| **name == *each.name),
    });
    all
}

/// Stores what EC2 lacks, so that the next sweep tries another zone or type.
pub fn after_refill(refill: &Refill, outcome: Outcome, now: Timestamp) -> Decision {
    let answer = match outcome {
        Ok(Output::Fleet { answer, .. }) => answer.map_err(|error| *error),
        Err(error) if error.kind != ErrorKind::NotTried => Err(error),
        _ => return Decision::default(),
    };
    let answer = answer.or_else(|error| match &error.kind {
        ErrorKind::Aws { code: Some(code), detail, .. } => FleetAnswer::refusal(code, detail).ok_or(error),
        _ => Err(error),
    });
    let (mut decision, mut shortages) = (Decision::default(), Shortages::default());
    answer.iter().flat_map(|it| it.shortages(&refill.request)).for_each(|it| shortages.mark(it, now));
    decision
        .jobs
        .extend((!shortages.is_empty()).then(|| Job::store("store the shortages", Some(Store::Shortages(shortages)))));
    let cause = match answer.map(|it| it.verdict(&refill.request)) {
        Ok(Verdict::Launched(_)) => return decision,
        Ok(
            Verdict::SoldOut(it)
            | Verdict::Throttled(it)
            | Verdict::Refused(it)
            | Verdict::Failed(it)
            | Verdict::Doubt(it),
        ) => it.message,
        Err(error) => error.message,
    };
    decision.reports.events.push(Event::warning(
        &refill.pool,
        FAILED,
        format!("Cannot launch a warm instance: {cause}"),
    ));
    decision
}
