//! Reports the writes to nodes that a webhook or an admission policy has refused.

use anyhow::{Context, Result};
use joiner_controllers::lifecycle;
use joiner_core::api::NodeClaim;
use joiner_core::snapshot::Snapshot;

use crate::Invocation;
use crate::functions::lifecycle::{TIME_FOR_A_CLAIM, steps};

pub(crate) struct Refusal {
    node: String,
    answer: String,
}

impl Refusal {
    pub(crate) fn of(error: &anyhow::Error) -> Option<Self> {
        let (node, answer) = error.downcast_ref::<joiner_cluster::Error>()?.node_refused_by_admission()?;
        Some(Self { node: node.to_owned(), answer: answer.to_owned() })
    }

    pub(crate) fn claim_among<'a>(&self, claims: &'a [NodeClaim]) -> Option<&'a NodeClaim> {
        claims.iter().find(|claim| claim.status.node_name.as_ref() == Some(&self.node))
    }
}

pub(crate) async fn report(invocation: &Invocation, refused: &[(&NodeClaim, Refusal)]) -> Result<()> {
    if refused.is_empty() {
        return Ok(());
    }
    let mut events = Vec::new();
    for (claim, Refusal { node, answer }) in refused {
        let decision = lifecycle::node_update_refused(claim, node, answer, invocation.now());
        if invocation.has_time_for(2 * TIME_FOR_A_CLAIM)
            && let Err(error) = steps::take(invocation, claim, &decision).await
        {
            tracing::warn!(nodeclaim = claim.name(), "could not record the refusal: {error:#}");
        }
        events.extend(decision.events);
    }
    invocation.cluster.notify_all(&events).await;

    let mut pending = Snapshot::default();
    invocation.cluster.add_unbound_pods(&mut pending).await.context("listing pending pods")?;
    let answers: Vec<_> = refused.iter().map(|(claim, refusal)| (*claim, refusal.answer.as_str())).collect();
    invocation.cluster.notify_all(&lifecycle::refusal_events(&answers, &pending.pods)).await;
    Ok(())
}
