//! Carrying out the decisions about several claims at once.

use std::collections::HashSet;

use anyhow::{Context, Result, anyhow};
use futures::{StreamExt, future, stream};
use jiff::Timestamp;
use joiner_controllers::interruption::{self, Decision, Departure, Finding, Policy};
use joiner_core::api::{Event, NodeClaim};
use joiner_core::catalog::{Shortage, Shortages};
use joiner_core::metrics;
use k8s_openapi::api::core::v1::Node;
use tokio::time::{Duration, timeout, timeout_at};

use crate::{Function, Invocation, is_outdated};

const CLAIMS_AT_ONCE: usize = 16;
const MAX_TRIES: u32 = 5;
const TIME_FOR_A_TAINT: Duration = Duration::from_secs(3);

/// A claim, and what was found about its instance.
pub(crate) struct Case<'a> {
    pub(crate) claim: &'a NodeClaim,
    pub(crate) findings: Vec<Finding>,
    pub(crate) policy: Option<Policy>,
    /// When AWS sent the news, if a message brought it.
    pub(crate) sent_at: Option<Timestamp>,
}

impl Case<'_> {
    pub(crate) fn decide(&self, claim: &NodeClaim, now: Timestamp) -> Decision {
        interruption::decide(claim, &self.findings, self.policy.as_ref(), now)
    }
}

pub(crate) struct Outcome<'a> {
    /// The instances whose findings are not wholly in the cluster.
    pub(crate) failed: HashSet<&'a str>,
    pub(crate) events: Vec<Event>,
}

pub(crate) fn preview(invocation: &Invocation, cases: &[Case]) {
    for case in cases {
        let (nodeclaim, decision) = (case.claim.name(), case.decide(case.claim, invocation.now()));
        let reason = decision.departure.as_ref().map(|departure| departure.kind.as_str());
        let action = match reason {
            Some(_) if decision.deletes_claim().is_some() => "delete",
            _ if decision.claim != *case.claim => "update",
            _ => continue,
        };
        if invocation.is_news((nodeclaim, reason, action)) {
            tracing::info!(nodeclaim, reason, "would {action} nodeclaim");
        }
    }
}

pub(crate) async fn carry_out<'a>(invocation: &Invocation, cases: &[Case<'a>]) -> Outcome<'a> {
    let decisions: Vec<_> = cases.iter().map(|case| case.decide(case.claim, invocation.now())).collect();
    // First, so that the replacements avoid these pools. A drain is still worth more than the mark.
    let marked = mark_shortages(invocation, decisions.iter().flat_map(|decision| &decision.shortages)).await;
    let marked = marked.inspect_err(|error| invocation.report(error)).is_ok();
    let results: Vec<_> = stream::iter(cases.iter().zip(&decisions))
        .map(|(case, decision)| async move {
            let result = timeout_at(invocation.deadline, record(invocation, case)).await;
            (case.claim, decision, result.unwrap_or_else(|_| Err(anyhow!("ran out of time"))))
        })
        .buffer_unordered(CLAIMS_AT_ONCE)
        .collect()
        .await;

    // Also after a repeat, since the first call may have ended just here.
    if results.iter().any(|(_, decision, result)| decision.departure.is_some() && result.is_ok()) {
        hand_over(invocation).await;
    }
    if results.iter().any(|(_, decision, _)| decision.is_due_for_replacement)
        && let Err(error) = invocation.wake(Function::Disruption).await
    {
        invocation.report(&error);
    }
    let mut outcome = Outcome { failed: HashSet::new(), events: Vec::new() };
    for (claim, decision, result) in results {
        if result.is_err() || !(marked || decision.shortages.is_empty()) {
            outcome.failed.extend(claim.instance_id());
        }
        match result {
            Ok(events) => outcome.events.extend(events),
            Err(error) => invocation.report(&error.context(format!("NodeClaim {}", claim.name()))),
        }
    }
    outcome
}

/// Asks for the replacements and the drains.
pub(crate) async fn hand_over(invocation: &Invocation) {
    let woken = future::join_all([Function::Provisioner, Function::Termination].map(|it| invocation.wake(it)));
    woken.await.iter().filter_map(|result| result.as_ref().err()).for_each(|error| invocation.report(error));
}

pub(crate) async fn mark_shortages(invocation: &Invocation, shortages: impl Iterator<Item = &Shortage>) -> Result<()> {
    let now = invocation.now();
    let mut marks = Shortages::default();
    shortages.for_each(|shortage| marks.mark(shortage.clone(), now));
    if !marks.is_empty() {
        let add = |stored: &mut Shortages| {
            stored.merge(&marks);
            stored.prune(now);
        };
        invocation.cluster.amend(add).await.context("marking the interrupted pools as unavailable")?;
    }
    Ok(())
}

/// Decides afresh whenever someone else wrote first.
async fn record(invocation: &Invocation, case: &Case<'_>) -> Result<Vec<Event>> {
    let mut claim = case.claim.clone();
    let mut tries = 1;
    loop {
        match write(invocation, case, &claim).await {
            Err(error) if is_outdated(&error) && tries < MAX_TRIES => tries += 1,
            result => return result,
        }
        match invocation.cluster.get::<NodeClaim>(claim.name()).await.context("cannot read the claim")? {
            Some(fresh) if fresh.metadata.uid == claim.metadata.uid => claim = fresh,
            _ => return Ok(Vec::new()),
        }
    }
}

async fn write(invocation: &Invocation, case: &Case<'_>, claim: &NodeClaim) -> Result<Vec<Event>> {
    let (cluster, decision) = (&invocation.cluster, case.decide(claim, invocation.now()));
    if decision.is_idle(claim) {
        return Ok(Vec::new());
    }
    let node = node_of(invocation, claim).await.context("cannot read the node")?;
    let update_node = async || match &node {
        Some(node) => cluster.update(node, &decision.node(node)).await.map(drop).context("cannot update the node"),
        None => Ok(()),
    };
    // A new label goes on the node first, since the claim's would keep a later look from seeing the need.
    if decision.departure.is_none() {
        update_node().await?;
    }
    let stored = cluster.update(claim, &decision.claim).await.context("cannot update the claim")?;
    let mut events = decision.events(node.as_ref());
    if let Some(departure) = decision.departure {
        if departure.is_news {
            count(invocation, case, departure);
        }
        // Only once the claim says why, so that no node is ever closed without a reason.
        if decision.needs_taint() {
            update_node().await?;
        } else {
            events.extend(taint_or_report(update_node(), claim).await?);
        }
    }
    if let Some(permit) = decision.deletes_claim() {
        cluster.delete_once(&stored, permit).await.context("cannot delete the claim")?;
        invocation.count(metrics::NODECLAIMS_DISRUPTED, claim.pool_name(), 1);
    }
    Ok(events)
}

/// The replacement and the drain wait for no webhook. The drain tries the taint again.
async fn taint_or_report(taint: impl Future<Output = Result<()>>, claim: &NodeClaim) -> Result<Option<Event>> {
    match timeout(TIME_FOR_A_TAINT, taint).await.context("the API server gave no answer in time").flatten() {
        Ok(()) => Ok(None),
        Err(error) if is_outdated(&error) => Err(error),
        Err(error) => Ok(Some(Event::warning(claim, "FailedTainting", format!("Cannot taint the node: {error:#}")))),
    }
}

async fn node_of(invocation: &Invocation, claim: &NodeClaim) -> Result<Option<Node>> {
    let Some(name) = claim.status.node_name.as_deref().filter(|name| !name.is_empty()) else { return Ok(None) };
    // A name made from an address can pass to another instance.
    let is_ours = |node: &Node| node.spec.as_ref().and_then(|spec| spec.provider_id.as_deref()) == claim.provider_id();
    Ok(invocation.cluster.get(name).await?.filter(is_ours))
}

fn count(invocation: &Invocation, case: &Case, departure: Departure) {
    let (claim, reason) = (case.claim, departure.kind.as_str());
    let deadline = departure.deadline.map(|deadline| deadline.to_string());
    tracing::info!(nodeclaim = claim.name(), node = claim.status.node_name, reason, deadline, "interrupted nodeclaim");
    measure(invocation, departure, case.sent_at);
}

pub(crate) fn measure(invocation: &Invocation, departure: Departure, sent_at: Option<Timestamp>) {
    invocation.count(metrics::INTERRUPTIONS, Some(departure.kind.as_str()), 1);
    if let Some(sent_at) = sent_at {
        let delay = invocation.now().duration_since(sent_at).as_secs_f64().max(0.0);
        invocation.measure(metrics::INTERRUPTION_QUEUE_DURATION, None, delay);
    }
}
