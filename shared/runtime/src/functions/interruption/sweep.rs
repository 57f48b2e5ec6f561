//! What no message tells: failed status checks, maintenance that has come due, and reservations that end.

use std::time::Duration;

use anyhow::{Context, Result};
use joiner_controllers::effect::Reports;
use joiner_controllers::interruption::{self, Policy, Survey, is_reserved};
use joiner_core::api::NodeClaim;
use joiner_core::nodeclass::Query;
use tokio::time::timeout;

use super::cases;
use crate::executor::Executor;
use crate::invocation::Invocation;

/// Leaves time to act on the other answers, and on what the claims remember.
const TIME_FOR_EC2: Duration = Duration::from_secs(8);

pub(super) async fn handle(invocation: &Invocation, executor: &Executor<'_>) -> Result<()> {
    let mut claims = invocation.cluster.list::<NodeClaim>().await.context("listing NodeClaims")?.items;
    claims.retain(|claim| claim.is_managed() && claim.instance_id().is_some());
    let (pools, survey) = futures::join!(cases::read_pools(invocation), survey(invocation, &claims));
    let cases = interruption::sweep_cases(&claims, &survey, pools.as_deref(), invocation.now());
    cases::record(invocation, executor, &cases).await;
    let events = pools.iter().flatten().flat_map(|pool| Policy::of(pool).1).collect();
    executor.report_if_active(&Reports { events, ..Reports::default() }).await
}

async fn survey(invocation: &Invocation, claims: &[NodeClaim]) -> Survey {
    if claims.is_empty() {
        return Survey::default();
    }
    let reserved = claims.iter().filter(|claim| is_reserved(claim));
    let reserved: Vec<_> = reserved.filter_map(|claim| claim.instance_id().map(str::to_owned)).collect();
    let all_if_needed = Vec::from_iter((!reserved.is_empty()).then(Query::default));
    let (statuses, reservations, unreserved) = futures::join!(
        ask(invocation, "reading instance status", invocation.cloud.troubled_instances()),
        ask(invocation, "reading reservations", invocation.cloud.reservations(&all_if_needed)),
        ask(invocation, "reading reserved instances", invocation.cloud.unreserved_instances(&reserved)),
    );
    Survey { statuses, reservations: reservations.unwrap_or_default(), unreserved: unreserved.unwrap_or_default() }
}

async fn ask<T>(
    invocation: &Invocation,
    what: &'static str,
    question: impl Future<Output = joiner_cloud::Result<T>>,
) -> Option<T> {
    let answer = timeout(TIME_FOR_EC2, question).await.context(what).and_then(|answer| answer.context(what));
    invocation.optional(answer)
}
