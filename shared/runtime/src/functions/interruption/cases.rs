//! Records the news of several claims at once.

use anyhow::Context;
use futures::{StreamExt, stream};
use joiner_controllers::interruption::{self, Case};
use joiner_core::api::{NodeClaim, NodePool};
use tokio::time::timeout_at;

use crate::executor::{Executor, Limits};
use crate::invocation::Invocation;

const CLAIMS_AT_ONCE: usize = 16;

/// Returns each case with whether all its writes have succeeded.
pub(super) async fn record<'a>(
    invocation: &Invocation,
    executor: &Executor<'_>,
    cases: &'a [Case<'a>],
) -> Vec<(&'a Case<'a>, bool)> {
    let now = invocation.now();
    // A drain is worth more than the mark, and goes ahead without it.
    let marks = interruption::mark_unavailable(cases.iter().flat_map(|case| case.shortages(now)), now);
    let is_marked = executor.run(&marks, Limits::default()).await.is_ok();
    let record = async |case: &'a Case<'a>| {
        let decide = async |claim: &NodeClaim| {
            let node = match claim.status.node_name.as_deref().filter(|name| !name.is_empty()) {
                Some(name) if !case.is_idle(claim, invocation.now()) => invocation.cluster.get(name).await?,
                _ => None,
            };
            Ok(case.job(claim, node.as_ref(), invocation.now()))
        };
        let outcome = timeout_at(invocation.deadline, executor.run_until_current(case.claim, decide)).await;
        let outcome =
            invocation.optional(outcome.with_context(|| format!("recording the news of {}", case.claim.name())));
        (case, outcome.is_some_and(|it| it.is_ok()) && (is_marked || case.shortages(now).is_empty()))
    };
    let recorded = stream::iter(cases).map(record).buffer_unordered(CLAIMS_AT_ONCE).collect().await;
    executor.flush().await;
    recorded
}

pub(super) async fn read_pools(invocation: &Invocation) -> Option<Vec<NodePool>> {
    invocation.optional(invocation.cluster.pools_or_their_metadata().await.context("listing NodePools"))
}
