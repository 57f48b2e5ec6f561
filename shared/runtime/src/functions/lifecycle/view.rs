//! The claims, their nodes and, where it matters, their instances.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, Result};
use joiner_cluster::Unreadable;
use joiner_controllers::lifecycle::{self, Action, Decision};
use joiner_core::api::{Event, NodeClaim};
use joiner_core::launch::Instance;
use joiner_core::quantity::Quantity;
use joiner_core::{labels, resources};
use k8s_openapi::api::core::v1::Node;
use tokio::time::timeout;

use crate::Invocation;

const TIME_FOR_EC2: Duration = Duration::from_secs(10);

pub(crate) struct View {
    pub(crate) claims: Vec<NodeClaim>,
    pub(crate) nodes: Vec<Node>,
    pub(crate) unreadable: Vec<Unreadable>,
    /// By claim name. A claim is missing if EC2 was not asked, or did not answer.
    instances: HashMap<String, Vec<Instance>>,
}

impl View {
    pub(crate) async fn read(invocation: &Invocation) -> Result<Self> {
        let claims = invocation.cluster.list::<NodeClaim>().await.context("listing NodeClaims")?;
        let (claims, mut unreadable) = (claims.items, claims.unreadable);
        let instances = read_instances(invocation, &claims).await;
        // Last, so that a claim is never given up for want of a node that came while EC2 was slow.
        let mut nodes = Vec::new();
        // A held node may have outlived the last claim.
        if !claims.is_empty() || invocation.is_sweep() {
            let listed = invocation.cluster.list_nodes().await.context("listing nodes")?;
            nodes = listed.items;
            unreadable.extend(listed.unreadable);
        }
        Ok(Self { claims, nodes, unreadable, instances })
    }

    /// Leaves out a claim whose node cannot be read, which would otherwise look like a node that never came.
    pub(crate) fn claims_with_nodes(&self) -> impl Iterator<Item = (&NodeClaim, Vec<&Node>)> {
        let mut nodes: HashMap<&str, Option<Vec<&Node>>> = HashMap::new();
        for node in &self.nodes {
            if let Some(id) = node.spec.as_ref().and_then(|spec| spec.provider_id.as_deref()) {
                nodes.entry(id).or_default().get_or_insert_default().push(node);
            }
        }
        let in_doubt = self.unreadable.iter().filter_map(|node| node.json["spec"]["providerID"].as_str());
        nodes.extend(in_doubt.map(|id| (id, None)));
        self.claims.iter().filter_map(move |claim| match claim.provider_id().and_then(|id| nodes.get(id)) {
            Some(known) => Some((claim, known.clone()?)),
            None => Some((claim, Vec::new())),
        })
    }

    /// The nodes as these decisions have left them.
    pub(crate) fn nodes_after<'a>(
        &'a self,
        decisions: impl Iterator<Item = &'a Decision>,
    ) -> impl Iterator<Item = &'a Node> {
        let written = decisions.flat_map(|decision| &decision.steps).filter_map(|step| match &step.action {
            Action::UpdateNode { after, .. } => Some((&after.metadata.name, &**after)),
            _ => None,
        });
        let written: HashMap<_, _> = written.collect();
        self.nodes.iter().map(move |node| written.get(&node.metadata.name).copied().unwrap_or(node))
    }

    pub(crate) fn instances(&self, claim: &NodeClaim) -> Option<&[Instance]> {
        self.instances.get(claim.name()).map(Vec::as_slice)
    }

    pub(crate) fn events(&self) -> impl Iterator<Item = Event> {
        self.unreadable.iter().map(Unreadable::event)
    }
}

/// The claim's instance type and image, and the memory that its node reports.
pub(crate) fn memory_sighting<'a>(claim: &'a NodeClaim, nodes: &[&Node]) -> Option<(&'a str, &'a str, Quantity)> {
    let [node] = nodes else { return None };
    let memory = node.status.as_ref()?.capacity.as_ref()?.get(resources::MEMORY)?.try_into().ok()?;
    Some((claim.label(labels::INSTANCE_TYPE)?, claim.status.image_id.as_deref()?, memory))
}

/// A failure is reported and leaves its claims out, so that registration goes on without EC2.
async fn read_instances(invocation: &Invocation, claims: &[NodeClaim]) -> HashMap<String, Vec<Instance>> {
    let cloud = &invocation.cloud;
    let wanted = claims.iter().filter(|claim| lifecycle::needs_instances(claim));
    let (with_id, without_id): (Vec<_>, Vec<_>) = wanted.partition(|claim| claim.instance_id().is_some());
    let mut instances = HashMap::new();

    let uid = |claim: &NodeClaim| claim.metadata.uid.clone().unwrap_or_default();
    let uids: Vec<_> = without_id.iter().map(|claim| uid(claim)).collect();
    // Apart, since the search by tag can fail as a whole while one zone is impaired.
    let provider_ids = Vec::from_iter(with_id.iter().filter_map(|claim| claim.provider_id()));
    let by_id = cloud.look_up(&provider_ids, TIME_FOR_EC2);
    let (by_id, by_tag) = tokio::join!(by_id, timeout(TIME_FOR_EC2, cloud.instances_of_claims(&uids)));
    for claim in &with_id {
        if let Some(listed) = claim.instance_id().and_then(|id| by_id.answer(id)) {
            instances.insert(claim.name().to_owned(), Vec::from_iter(listed.cloned()));
        }
    }
    if let Some(error) = by_id.error {
        invocation.report(&error.into());
    }
    match by_tag.context("EC2 did not answer in time").and_then(|read| Ok(read?)) {
        Ok(mut found) => {
            let own = |claim: &&NodeClaim| (claim.name().to_owned(), found.remove(&uid(claim)).unwrap_or_default());
            instances.extend(without_id.iter().map(own));
        }
        Err(error) => invocation.report(&error),
    }
    instances
}
