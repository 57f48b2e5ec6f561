//! Registers and initialises nodes, steers their pods to them, and gives up on those that never come.

mod node_facts;
mod pools;
mod refusals;
mod steer;
mod steps;
mod surge_binding;
mod view;

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::{StreamExt, future, stream};
use jiff::Timestamp;
use joiner_controllers::drain;
use joiner_controllers::lifecycle::{self, Decision, Facts, NodeFacts, reason};
use joiner_core::api::{NodeClaim, condition};
use joiner_core::catalog::ObservedMemory;
use joiner_core::records::moves::is_moving;
use k8s_openapi::api::core::v1::Node;

use crate::functions::lifecycle::node_facts::Lists;
use crate::functions::lifecycle::refusals::Refusal;
use crate::functions::lifecycle::view::View;
use crate::{Function, Invocation, is_outdated};

const CLAIMS_AT_ONCE: usize = 16;
/// Someone else wrote first, or time ran out. The next look starts from what is stored.
const SOON: Duration = Duration::from_secs(1);
const AFTER_ERROR: Duration = Duration::from_secs(10);
/// A timeout longer ago than this is left to the provisioner's sweep, or every look would wake it.
const JUST_NOW: Duration = Duration::from_secs(5);
const TIME_FOR_A_CLAIM: Duration = Duration::from_secs(3);

pub(crate) async fn handle(invocation: &Invocation) -> Result<()> {
    let may_act = invocation.may_act().await?;
    let now = invocation.now();
    let view = View::read(invocation).await?;
    let progress = lifecycle::LaunchProgress::of(&view.claims);
    let decide = |claim: &NodeClaim, nodes: &[&Node], node_facts: Option<&NodeFacts>| {
        let settings = &invocation.settings;
        let (instances, cluster_name) = (view.instances(claim), &settings.cluster_name);
        let facts = Facts { nodes, instances, cluster_name, steers: settings.steers };
        let timeouts = progress.timeouts_for(claim, &settings.config.timeouts);
        lifecycle::decide_awaiting(claim, &facts, node_facts, &timeouts, now)
    };
    // Before any claim is marked as registered, since no later look would come back for it.
    if let Err(error) = remember_memory(invocation, &view, now).await {
        invocation.report(&error);
    }
    if !may_act {
        observe(invocation, &view, &decide_all(&view, |claim, nodes| decide(claim, nodes, None)));
        return Ok(());
    }

    let lists = Lists::read(invocation, &view).await;
    let mut node_facts = lists.facts(&view, now);
    lists.add_pods(invocation, &view, &mut node_facts, |claim, node, facts| decide(claim, &[node], Some(facts))).await;
    let decisions = decide_all(&view, |claim, nodes| decide(claim, nodes, node_facts.get(claim.name())));
    // Before a failed claim is deleted, since that has its pods planned for again.
    if view.claims.iter().any(|claim| invocation.settings.config.timeouts.failure_to_join(claim, now).is_some())
        && let Err(error) = pools::update(invocation, &view, &[]).await
    {
        invocation.report(&error);
    }
    let results: Vec<_> = stream::iter(&decisions)
        .take_while(|_| future::ready(invocation.has_time_for(TIME_FOR_A_CLAIM)))
        .map(|(claim, decision)| async move { (*claim, decision, steps::take(invocation, claim, decision).await) })
        .buffer_unordered(CLAIMS_AT_ONCE)
        .collect()
        .await;

    let mut waits = Vec::from_iter((results.len() < decisions.len()).then_some(SOON));
    let (mut done, mut written) = (Vec::new(), HashMap::new());
    let mut refused = Vec::new();
    for (claim, decision, result) in results {
        match result {
            Ok(stored) => {
                done.push((claim, decision));
                written.insert(claim.name(), stored);
            }
            Err(error) if is_outdated(&error) => waits.push(SOON),
            Err(error) => {
                invocation.report(&error);
                refused.extend(Refusal::of(&error).map(|refusal| (claim, refusal)));
                waits.push(AFTER_ERROR);
            }
        }
    }
    waits.extend(done.iter().filter_map(|(_, decision)| decision.requeue_at).map(|time| invocation.time_until(time)));
    let claims = view.claims.iter().map(|claim| written.get(claim.name()).unwrap_or(claim));
    match steer::steer(invocation, claims, view.nodes_after(done.iter().map(|(_, decision)| *decision))).await {
        Ok(requeue_at) => waits.extend(requeue_at.map(|time| invocation.time_until(time))),
        Err(error) => {
            invocation.report(&error);
            refused.extend(Refusal::of(&error).and_then(|refusal| Some((refusal.claim_among(&view.claims)?, refusal))));
            waits.push(AFTER_ERROR);
        }
    }
    // A wait for pods has its own end, and in a long burst it would outlast a chain of wake-ups.
    if done.iter().any(|(claim, decision)| node_facts.contains_key(claim.name()) && decision.requeue_at == Some(now)) {
        invocation.requeue_after(SOON).await?;
    } else if let Some(wait) = waits.into_iter().min() {
        invocation.wake_after(Function::Lifecycle, wait.max(SOON)).await?;
    }
    if decisions.iter().any(|(claim, decision)| changes_capacity(invocation, claim, decision, now)) {
        invocation.wake(Function::Provisioner).await?;
    }
    // A drain may be keeping its pods for this node, and a move its old nodes.
    let mut reasons = decisions.iter().flat_map(|(_, decision)| &decision.steps).map(|step| step.reason);
    if reasons.any(|it| it == reason::INITIALIZED) {
        if view.claims.iter().any(drain::needs_room) {
            invocation.wake(Function::Termination).await?;
        }
        if view.claims.iter().any(is_moving) {
            invocation.wake(Function::Disruption).await?;
        }
    }
    let events = done.iter().flat_map(|(_, decision)| decision.events.iter().cloned());
    invocation.cluster.notify_all(&events.chain(view.events()).collect::<Vec<_>>()).await;
    if let Err(error) = refusals::report(invocation, &refused).await {
        invocation.report(&error);
    }
    pools::update(invocation, &view, &done).await
}

fn observe(invocation: &Invocation, view: &View, decisions: &[(&NodeClaim, Decision)]) {
    for (claim, decision) in decisions {
        for step in &decision.steps {
            let (nodeclaim, reason, action) = (claim.name(), step.reason, steps::describe(step));
            if invocation.is_news((nodeclaim, reason, action)) {
                tracing::info!(nodeclaim, reason, "would {action}");
            }
        }
    }
    let held = view
        .nodes
        .iter()
        .filter(|node| joiner_core::records::hold::is_held(node))
        .map(|node| node.metadata.name.as_deref());
    for node in held.filter(|node| invocation.is_news(("held", node))) {
        tracing::warn!(node, "would open the held node; `joiner release` does so");
    }
}

/// The decisions that ask for something, those that pods wait for first.
fn decide_all(view: &View, decide: impl Fn(&NodeClaim, &[&Node]) -> Decision) -> Vec<(&NodeClaim, Decision)> {
    let all = view.claims_with_nodes().map(|(claim, nodes)| (claim, decide(claim, &nodes)));
    let mut decisions: Vec<_> = all.filter(|(_, decision)| *decision != Decision::default()).collect();
    decisions.sort_by_key(|(claim, _)| claim.is_deleting() || claim.is_true(condition::INITIALIZED));
    decisions
}

async fn remember_memory(invocation: &Invocation, view: &View, now: Timestamp) -> Result<()> {
    let mut seen = ObservedMemory::default();
    for (claim, nodes) in view.claims_with_nodes().filter(|(claim, _)| !claim.is_true(condition::INITIALIZED)) {
        if let Some((instance_type, image, memory)) = view::memory_sighting(claim, &nodes) {
            seen.record(instance_type, image, memory, now);
        }
    }
    if seen != ObservedMemory::default() {
        let add = |stored: &mut ObservedMemory| {
            stored.merge(&seen);
            stored.prune(now);
        };
        invocation.cluster.amend(add).await.context("storing observed memory")?;
    }
    Ok(())
}

/// Whether pods that were waiting for this claim may now need another.
fn changes_capacity(invocation: &Invocation, claim: &NodeClaim, decision: &Decision, now: Timestamp) -> bool {
    let turning_points =
        [reason::REGISTERED, reason::INITIALIZED, reason::LAUNCH_TIMEOUT, reason::REGISTRATION_TIMEOUT];
    let is_on_its_way = |time| invocation.settings.config.timeouts.counts_as_on_its_way(claim, time);
    decision.steps.iter().any(|step| turning_points.contains(&step.reason))
        || (is_on_its_way(now - JUST_NOW) && !is_on_its_way(now))
}
