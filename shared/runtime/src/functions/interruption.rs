//! Acts on what EC2 is about to do to a node, whether a message or the sweep brings the news.

use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::join_all;
use futures::{StreamExt, stream};
use joiner_cluster::ListParams;
use joiner_controllers::effect::Reports;
use joiner_controllers::interruption::{self, Batch, Case, Policy, Survey, is_reserved};
use joiner_core::api::{self, ClassKind, NodeClaim, NodePool};
use joiner_core::config::Mode;
use joiner_core::listed::Listed;
use joiner_core::metrics;
use joiner_core::nodeclass::Query;
use k8s_openapi::api::core::v1::Node;
use tokio::time::timeout_at;

use crate::executor::{Executor, Limits};
use crate::invocation::{Invocation, within};

pub(crate) async fn handle(invocation: &Invocation, executor: &Executor<'_>) -> Result<()> {
    if invocation.is_sweep { sweep(invocation, executor).await } else { work_through_batch(invocation, executor).await }
}

async fn work_through_batch(invocation: &Invocation, executor: &Executor<'_>) -> Result<()> {
    let messages = &invocation.messages;
    let mut batch = Batch::parse(messages.iter().map(|message| message.body.as_str()));
    settle(invocation, |at| batch.is_settled(at));
    let malformed =
        messages.iter().enumerate().filter_map(|(at, it)| Some((it, batch.dead_letter(at, &it.id, &it.body)?)));
    let moves = join_all(
        malformed
            .map(async |(message, job)| executor.run(&job, Limits::default()).await.is_ok().then(|| message.settle())),
    );
    let (recorded, _) = tokio::join!(record_batch(invocation, executor, &mut batch), moves);

    invocation.count(metrics::INTERRUPTIONS_DELETED, None, messages.iter().filter(|it| it.is_settled()).count());
    let kept = messages.iter().filter(|message| !message.is_settled());
    let jobs = kept.map(|message| Batch::redeliver(&message.id, &message.receipt, message.deliveries));
    join_all(jobs.map(async |job| executor.run(&job, Limits::default()).await)).await;
    recorded
}

fn settle(invocation: &Invocation, is_settled: impl Fn(usize) -> bool) {
    invocation.messages.iter().enumerate().filter(|(at, _)| is_settled(*at)).for_each(|(_, message)| message.settle());
}

async fn record_batch(invocation: &Invocation, executor: &Executor<'_>, batch: &mut Batch) -> Result<()> {
    if !batch.has_news() {
        return Ok(());
    }
    let list = async { invocation.cluster.list_if_defined::<NodeClaim>().await.context("listing NodeClaims") };
    let (is_observing, claims) = tokio::try_join!(executor.is_observing(), list)?;
    batch.drop_false_alarms(&claims.items);
    let may_take_over = invocation.settings.mode == Mode::Active;
    settle(invocation, |at| is_observing && batch.may_drop_while_observing(at, may_take_over, invocation.now()));

    let pools = if batch.needs_pools(&claims.items) { read_pools(invocation).await } else { None };
    let cases = batch.cases(&claims.items, pools.as_deref());
    batch.note_recorded(&record(invocation, executor, &cases).await);
    settle(invocation, |at| batch.is_settled(at));

    record_unclaimed(invocation, executor, batch, &claims).await?;
    settle(invocation, |at| batch.is_settled(at));
    Ok(())
}

async fn record_unclaimed(
    invocation: &Invocation,
    executor: &Executor<'_>,
    batch: &mut Batch,
    claims: &Listed<NodeClaim>,
) -> Result<()> {
    let mut unknown = batch.unknown(&claims.items);
    if unknown.is_empty() {
        return Ok(());
    }
    // An instance may belong to a claim that is damaged, or that has yet to record its launch.
    let launching = claims.items.iter().filter(|claim| claim.is_managed() && claim.provider_id().is_none());
    let uids: Vec<_> = launching.filter_map(|claim| claim.metadata.uid.clone()).collect();
    let launched = invocation.cloud.instances_of_claims(&uids).await.context("looking for unrecorded launches")?;
    for instance in
        launched.values().flatten().map(|it| it.id.as_str()).chain(interruption::named_by(&claims.unreadable))
    {
        if unknown.remove(instance) {
            tracing::warn!(instance, "keeping a message until the instance's claim can be read");
        }
    }

    let mut nodes = Listed::default();
    if batch.needs_nodes(&unknown) {
        let managed = ListParams::default().labels(ClassKind::served().key);
        let keep = |node: Node| {
            let instance = node.spec.as_ref().and_then(|spec| api::instance_id(spec.provider_id.as_deref()?));
            nodes.items.extend(instance.is_some_and(|id| unknown.contains(id)).then_some(node));
        };
        nodes.unreadable = invocation.cluster.visit(managed, keep).await.context("listing nodes")?;
    }
    let warned = batch.sort_out(unknown, &claims.items, &nodes, invocation.now());
    let marks = interruption::mark_unavailable(warned.iter().flat_map(|it| it.shortages.clone()), invocation.now());
    let is_marked = executor.run(&marks, Limits::default()).await.is_ok();
    let outcomes = join_all(warned.iter().map(|it| executor.run(&it.job, Limits::default()))).await;
    let drained = warned.iter().zip(outcomes).filter(|(_, outcome)| is_marked && outcome.is_ok());
    drained.for_each(|(warned, _)| batch.note_drained(&warned.instance));
    Ok(())
}

/// Leaves time to act on the other answers, and on what the claims remember.
const TIME_FOR_EC2: Duration = Duration::from_secs(8);

/// Finds what no message tells: failed status checks, maintenance that has come due, and reservations that end.
async fn sweep(invocation: &Invocation, executor: &Executor<'_>) -> Result<()> {
    let mut claims = invocation.cluster.list::<NodeClaim>().await.context("listing NodeClaims")?.items;
    claims.retain(|claim| claim.is_managed() && claim.instance_id().is_some());
    let (pools, survey) = futures::join!(read_pools(invocation), survey(invocation, &claims));
    let cases = interruption::sweep_cases(&claims, &survey, pools.as_deref(), invocation.now());
    record(invocation, executor, &cases).await;
    executor.report_if_active(&Reports::of_events(pools.iter().flatten().flat_map(|pool| Policy::of(pool).1))).await
}

async fn survey(invocation: &Invocation, claims: &[NodeClaim]) -> Survey {
    if claims.is_empty() {
        return Survey::default();
    }
    let reserved = claims.iter().filter(|claim| is_reserved(claim));
    let reserved: Vec<_> = reserved.filter_map(|claim| claim.instance_id().map(str::to_owned)).collect();
    let all_if_needed = Vec::from_iter((!reserved.is_empty()).then(Query::default));
    let (statuses, reservations, unreserved) = futures::join!(
        within(TIME_FOR_EC2, invocation.cloud.troubled_instances()),
        within(TIME_FOR_EC2, invocation.cloud.reservations(&all_if_needed)),
        within(TIME_FOR_EC2, invocation.cloud.unreserved_instances(&reserved)),
    );
    Survey {
        statuses: invocation.optional(statuses.context("reading instance status")),
        reservations: invocation.optional(reservations.context("reading reservations")).unwrap_or_default(),
        unreserved: invocation.optional(unreserved.context("reading reserved instances")).unwrap_or_default(),
    }
}

const CLAIMS_AT_ONCE: usize = 16;

/// Returns each case with whether all its writes have succeeded.
async fn record<'a>(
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

async fn read_pools(invocation: &Invocation) -> Option<Vec<NodePool>> {
    invocation.optional(invocation.cluster.pools_or_their_metadata().await.context("listing NodePools"))
}
