//! Warnings for this cluster's Nodes that have no claim: leaked, or held by the garbage collector's breaker.

use std::collections::HashSet;

use anyhow::{Context, Result};
use futures::future;
use jiff::Timestamp;
use joiner_cluster::ListParams;
use joiner_controllers::interruption::{Finding, Unclaimed, decide_unclaimed};
use joiner_core::{api, labels};
use k8s_openapi::api::core::v1::Node;

use crate::Invocation;
use crate::functions::interruption::act;
use crate::functions::interruption::batch::News;

#[derive(Default)]
pub(crate) struct Warned {
    cases: Vec<Case>,
    /// Instances whose Node cannot be read.
    unreadable: HashSet<String>,
}

struct Case {
    instance: String,
    node: Node,
    decision: Unclaimed,
    sent_at: Timestamp,
}

impl Warned {
    /// Takes the news of instances that no claim names.
    pub(crate) async fn find(invocation: &Invocation, news: &News<'_>) -> Result<Self> {
        if !news.values().flat_map(|(findings, _)| findings).any(Finding::has_deadline) {
            return Ok(Self::default());
        }
        let case = |node: Node| {
            let instance = api::instance_id(node.spec.as_ref()?.provider_id.as_deref()?)?.to_owned();
            let (findings, sent_at) = news.get(instance.as_str())?;
            let decision = decide_unclaimed(&node, findings, invocation.now())?;
            Some(Case { instance, node, decision, sent_at: *sent_at })
        };
        let (managed, mut cases) = (ListParams::default().labels(labels::NODE_CLASS), Vec::new());
        let damaged =
            invocation.cluster.visit(managed, |node| cases.extend(case(node))).await.context("listing nodes")?;
        let unreadable = damaged.iter().filter_map(|it| api::instance_id(it.json["spec"]["providerID"].as_str()?));
        Ok(Self { cases, unreadable: unreadable.map(str::to_owned).collect() })
    }

    pub(crate) fn includes(&self, instance: &str) -> bool {
        self.unreadable.contains(instance) || self.cases.iter().any(|case| case.instance == instance)
    }

    pub(crate) fn preview(&self) {
        for Case { node, decision, .. } in &self.cases {
            tracing::info!(node = node.metadata.name, reason = decision.departure.kind.as_str(), "would delete node");
        }
    }

    /// Starts their drains. Returns the instances whose warnings are not wholly in the cluster.
    pub(crate) async fn release(self, invocation: &Invocation) -> HashSet<String> {
        let Self { cases, unreadable: mut failed } = self;
        if cases.is_empty() {
            return failed;
        }
        let marked = act::mark_shortages(invocation, cases.iter().flat_map(|case| &case.decision.shortages)).await;
        let is_marked = marked.inspect_err(|error| invocation.report(error)).is_ok();
        let results = future::join_all(cases.iter().map(|case| write(invocation, case))).await;
        act::hand_over(invocation).await;
        let mut events = Vec::new();
        for (case, result) in cases.into_iter().zip(results) {
            if result.is_err() || !is_marked {
                failed.insert(case.instance.clone());
            }
            match result {
                Ok(()) => events.extend(case.decision.events),
                Err(error) => invocation.report(&error.context(format!("the node of instance {}", case.instance))),
            }
        }
        invocation.cluster.notify_all(&events).await;
        failed
    }
}

/// After a conflict the message comes back, and is decided afresh.
async fn write(invocation: &Invocation, Case { node, decision, sent_at, .. }: &Case) -> Result<()> {
    let stored = invocation.cluster.update(node, &decision.node).await.context("cannot update the node")?;
    if decision.departure.is_news {
        tracing::info!(node = node.metadata.name, reason = decision.departure.kind.as_str(), "interrupted node");
        act::measure(invocation, decision.departure, Some(*sent_at));
    }
    if let Some(permit) = decision.permit {
        invocation.cluster.delete_unchanged(&stored, permit).await.context("cannot delete the node")?;
    }
    Ok(())
}
