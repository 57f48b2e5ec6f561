//! One batch from the interruption queue. A message is settled only once nothing in it can be lost.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result};
use futures::future;
use jiff::Timestamp;
use joiner_cluster::Listed;
use joiner_controllers::interruption::{self, Finding, Malformed, Notification};
use joiner_core::api::{self, NodeClaim};

use crate::functions::interruption::act::{self, Case};
use crate::functions::interruption::policies::Policies;
use crate::functions::interruption::unclaimed::Warned;
use crate::{Invocation, Message, Mode};

/// By instance, what was found and when AWS first sent word.
pub(crate) type News<'a> = HashMap<&'a str, (Vec<Finding>, Timestamp)>;

pub(crate) struct Queues {
    pub(crate) own: String,
    pub(crate) dead_letters: String,
}

pub(crate) async fn handle(invocation: &Invocation) -> Result<()> {
    let queues = &Queues {
        own: invocation.settings.interruption_queue.clone().context("INTERRUPTION_QUEUE_URL is not set")?,
        dead_letters: invocation
            .settings
            .dead_letter_queue
            .clone()
            .context("INTERRUPTION_DEAD_LETTERS_URL is not set")?,
    };
    let (mut parsed, mut malformed) = (Vec::new(), Vec::new());
    for message in &invocation.messages {
        match interruption::parse(&message.body) {
            Ok(Some(event)) => parsed.push((message, event)),
            Ok(None) => message.settle(),
            Err(cause) => malformed.push(set_aside(invocation, queues, message, cause)),
        }
    }
    let (recorded, _) = future::join(record(invocation, &parsed), future::join_all(malformed)).await;
    let kept = invocation.messages.iter().filter(|message| !message.is_settled());
    future::join_all(kept.map(|message| bring_back_soon(invocation, queues, message))).await;
    recorded
}

async fn record(invocation: &Invocation, parsed: &[(&Message, Notification)]) -> Result<()> {
    if parsed.is_empty() {
        return Ok(());
    }
    let list = async { invocation.cluster.list_if_defined::<NodeClaim>().await.context("listing NodeClaims") };
    let (may_act, claims) = future::try_join(invocation.may_act(), list).await?;
    let mut news = news(parsed);
    let mut cases = cases(&claims.items, &news);
    let ours: HashSet<_> = cases.iter().filter_map(|case| case.claim.instance_id()).collect();
    let unanswered = apply_policies(invocation, &mut cases).await;
    let claimed: HashSet<_> = claims.items.iter().filter_map(NodeClaim::instance_id).collect();
    news.retain(|id, _| !claimed.contains(id));

    if !may_act {
        act::preview(invocation, &cases);
        let warned = Warned::find(invocation, &news).await?;
        warned.preview();
        let is_ours = |id: &str| ours.contains(id) || warned.includes(id);
        // Karpenter has a queue of its own. But its lease outlives it for a moment, and then the warning is ours.
        let may_take_over = invocation.settings.mode == Mode::Active;
        let now = invocation.now();
        let waits = |event: &Notification| may_take_over && event.is_recent(now) && ids(event).any(is_ours);
        parsed.iter().filter(|(_, event)| !waits(event)).for_each(|(message, _)| message.settle());
        return Ok(());
    }

    let outcome = act::carry_out(invocation, &cases).await;
    let is_recorded = |id: &str| ours.contains(id) && !outcome.failed.contains(id) && !unanswered.contains(id);
    let settle = |is_done: &dyn Fn(&str) -> bool| {
        parsed.iter().filter(|(_, event)| ids(event).all(is_done)).for_each(|(message, _)| message.settle());
    };
    settle(&is_recorded);
    invocation.cluster.notify_all(&outcome.events).await;

    let unknown: HashSet<_> = parsed.iter().flat_map(|(_, event)| ids(event)).filter(|id| !ours.contains(id)).collect();
    if !unknown.is_empty() {
        let unpaired = unpaired_instances(invocation, &claims).await?;
        for instance in unpaired.iter().filter(|id| unknown.contains(id.as_str())) {
            tracing::warn!(instance, "keeping a message until the instance's claim can be read");
        }
        news.retain(|id, _| !unpaired.contains(*id));
        let failed = Warned::find(invocation, &news).await?.release(invocation).await;
        settle(&|id| is_recorded(id) || (unknown.contains(id) && !unpaired.contains(id) && !failed.contains(id)));
    }
    Ok(())
}

fn ids(event: &Notification) -> impl Iterator<Item = &str> {
    event.findings.iter().map(|(id, _)| id.as_str())
}

fn news<'a>(parsed: &'a [(&Message, Notification)]) -> News<'a> {
    let mut news = News::new();
    for (_, event) in parsed {
        for (id, finding) in &event.findings {
            let (findings, sent_at) = news.entry(id).or_insert((Vec::new(), event.time));
            findings.push(finding.clone());
            *sent_at = event.time.min(*sent_at);
        }
    }
    news
}

/// One for each claim that the batch concerns, however many of its messages do.
fn cases<'a>(claims: &'a [NodeClaim], news: &News) -> Vec<Case<'a>> {
    let case = |claim: &'a NodeClaim| {
        let (findings, sent_at) = news.get(claim.instance_id()?)?.clone();
        Some(Case { claim, findings, policy: None, sent_at: Some(sent_at) })
    };
    claims.iter().filter(|claim| claim.is_managed()).filter_map(case).collect()
}

/// Reads the pools if they have a say. Returns the instances with a finding that must wait because that failed.
async fn apply_policies<'a>(invocation: &Invocation, cases: &mut [Case<'a>]) -> HashSet<&'a str> {
    let asking = cases.iter().filter(|case| case.findings.iter().any(Finding::needs_policy));
    let mut unanswered: HashSet<_> = asking.filter_map(|case| case.claim.instance_id()).collect();
    if !unanswered.is_empty() {
        match Policies::read(invocation).await {
            Ok(policies) => {
                cases.iter_mut().for_each(|case| case.policy = Some(policies.of(case.claim)));
                unanswered.clear();
            }
            Err(error) => invocation.report(&error),
        }
    }
    unanswered
}

/// This cluster's instances that no readable claim names: the claim is damaged, or has yet to record its launch.
async fn unpaired_instances(invocation: &Invocation, claims: &Listed<NodeClaim>) -> Result<HashSet<String>> {
    let launching = claims.items.iter().filter(|claim| claim.is_managed() && claim.provider_id().is_none());
    let uids: Vec<_> = launching.filter_map(|claim| claim.metadata.uid.clone()).collect();
    let launched = invocation.cloud.instances_of_claims(&uids).await.context("looking for unrecorded launches")?;
    let damaged = claims.unreadable.iter().filter_map(|it| api::instance_id(it.json["status"]["providerID"].as_str()?));
    Ok(launched.into_values().flatten().map(|instance| instance.id).chain(damaged.map(str::to_owned)).collect())
}

/// Trying again would not mend it, so it does not wait for the queue's many deliveries.
async fn set_aside(invocation: &Invocation, queues: &Queues, message: &Message, cause: Malformed) {
    tracing::error!(message_id = message.id, %cause, "moving a malformed message to the dead-letter queue");
    match invocation
        .cloud
        .wake(&queues.dead_letters, &message.body, std::time::Duration::ZERO)
        .await
        .context("moving a message")
    {
        Ok(()) => message.settle(),
        Err(error) => invocation.report(&error),
    }
}

async fn bring_back_soon(invocation: &Invocation, queues: &Queues, message: &Message) {
    let delay = interruption::redelivery_delay(message.deliveries);
    tracing::info!(message_id = message.id, deliveries = message.deliveries, "keeping a message");
    if let Err(error) = invocation.cloud.redeliver_after(&queues.own, &message.receipt, delay).await {
        tracing::warn!(message_id = message.id, %error, "the message comes back only after its visibility timeout");
    }
}
