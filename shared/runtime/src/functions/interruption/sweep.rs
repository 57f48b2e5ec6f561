//! What no message tells: failed status checks, maintenance that has come due, and reservations that end.

use anyhow::{Context, Result};
use joiner_controllers::interruption::{Survey, is_reserved};
use joiner_core::api::NodeClaim;
use joiner_core::nodeclass::Query;
use tokio::time::{Duration, timeout};

use crate::Invocation;
use crate::functions::interruption::act::{self, Case};
use crate::functions::interruption::policies::Policies;

/// Leaves time to act on the other answers, and on what the claims remember.
const TIME_FOR_EC2: Duration = Duration::from_secs(8);

pub(crate) async fn handle(invocation: &Invocation) -> Result<()> {
    let may_act = invocation.may_act().await?;
    let mut claims = invocation.cluster.list::<NodeClaim>().await.context("listing NodeClaims")?.items;
    claims.retain(|claim| claim.is_managed() && claim.instance_id().is_some());
    let (policies, survey) = futures::join!(Policies::read(invocation), survey(invocation, &claims));
    let policies = policies.inspect_err(|error| invocation.report(error)).ok();

    let now = invocation.now();
    let case = |claim| {
        let policy = policies.as_ref().map(|policies| policies.of(claim));
        Case { claim, findings: survey.findings(claim, now), policy, sent_at: None }
    };
    let mut cases: Vec<_> =
        claims.iter().map(case).filter(|case| !case.decide(case.claim, invocation.now()).is_idle(case.claim)).collect();
    if !may_act {
        act::preview(invocation, &cases);
        return Ok(());
    }
    cases.sort_by_cached_key(|case| case.decide(case.claim, invocation.now()).departure.is_none());
    let mut events = act::carry_out(invocation, &cases).await.events;
    events.extend(policies.into_iter().flat_map(|policies| policies.warnings));
    invocation.cluster.notify_all(&events).await;
    Ok(())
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
    answer.inspect_err(|error| invocation.report(error)).ok()
}
