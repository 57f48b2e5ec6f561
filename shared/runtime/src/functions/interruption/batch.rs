//! Works through one batch from the interruption queue.

use anyhow::{Context, Result};
use futures::future::join_all;
use joiner_cluster::ListParams;
use joiner_controllers::interruption::{self, Batch};
use joiner_core::api::{self, NodeClaim};
use joiner_core::config::Mode;
use joiner_core::labels;
use joiner_core::listed::Listed;
use k8s_openapi::api::core::v1::Node;

use super::cases;
use crate::executor::{Executor, Limits};
use crate::invocation::Invocation;

pub(super) async fn handle(invocation: &Invocation, executor: &Executor<'_>) -> Result<()> {
    let messages = &invocation.messages;
    let mut batch = Batch::parse(messages.iter().map(|message| message.body.as_str()));
    settle(invocation, |at| batch.is_settled(at));
    let malformed =
        messages.iter().enumerate().filter_map(|(at, it)| Some((it, batch.dead_letter(at, &it.id, &it.body)?)));
    let moves = join_all(
        malformed
            .map(async |(message, job)| executor.run(&job, Limits::default()).await.is_ok().then(|| message.settle())),
    );
    let (recorded, _) = tokio::join!(record(invocation, executor, &mut batch), moves);

    let kept = messages.iter().filter(|message| !message.is_settled());
    let jobs = kept.map(|message| Batch::redeliver(&message.id, &message.receipt, message.deliveries));
    join_all(jobs.map(async |job| executor.run(&job, Limits::default()).await)).await;
    recorded
}

fn settle(invocation: &Invocation, is_settled: impl Fn(usize) -> bool) {
    invocation.messages.iter().enumerate().filter(|(at, _)| is_settled(*at)).for_each(|(_, message)| message.settle());
}

async fn record(invocation: &Invocation, executor: &Executor<'_>, batch: &mut Batch) -> Result<()> {
    if !batch.has_news() {
        return Ok(());
    }
    let list = async { invocation.cluster.list_if_defined::<NodeClaim>().await.context("listing NodeClaims") };
    let (is_observing, claims) = tokio::try_join!(executor.is_observing(), list)?;
    let may_take_over = invocation.settings.mode == Mode::Active;
    settle(invocation, |at| is_observing && batch.may_drop_while_observing(at, may_take_over, invocation.now()));

    let pools = if batch.needs_pools(&claims.items) { cases::read_pools(invocation).await } else { None };
    let cases = batch.cases(&claims.items, pools.as_deref());
    batch.note_recorded(&cases::record(invocation, executor, &cases).await);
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
        let managed = ListParams::default().labels(labels::NODE_CLASS);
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
