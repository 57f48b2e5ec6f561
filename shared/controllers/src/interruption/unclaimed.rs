//! A warning for a managed Node that has no claim to record it on.

use jiff::Timestamp;
use joiner_core::api::{Event, NodeClaim, finalizers};
use joiner_core::catalog::Shortage;
use joiner_core::labels;
use k8s_openapi::api::core::v1::Node;
use kube_core::{Resource, ResourceExt};

use super::{Departure, Finding, assess};
use crate::gate::Permit;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Unclaimed {
    pub node: Node,
    /// For deleting the node once it is stored, unless it is deleted already.
    pub permit: Option<Permit>,
    pub departure: Departure,
    pub shortages: Vec<Shortage>,
    pub events: Vec<Event>,
}

/// Only a deadline overrides garbage collection's quarantine, since keeping such a node would save none of its pods.
pub(crate) fn assess_unclaimed(node: &Node, findings: &[Finding], now: Timestamp) -> Option<Unclaimed> {
    if !node.labels().contains_key(labels::NODE_CLASS) {
        return None;
    }
    let warnings: Vec<_> = findings.iter().filter(|finding| finding.has_deadline()).cloned().collect();
    // The Node has its claim's labels, and takes the annotations that the claim would.
    let synthetic_claim = NodeClaim { metadata: node.metadata.clone(), ..NodeClaim::default() };
    let assessment = (!warnings.is_empty()).then(|| assess(&synthetic_claim, &warnings, None, now))?;
    let departure = assessment.departure?;

    let mut node = assessment.node(&Node { metadata: assessment.claim.metadata.clone(), ..node.clone() });
    // Without the finalizer the Node would vanish when deleted, with its pods still running.
    if assessment.deletes_claim().is_some() {
        finalizers::add_termination(&mut node);
    }
    let on_node = |event| Event { object: node.object_ref(&()), ..event };
    let events = assessment.events(None).into_iter().map(on_node).collect();
    Some(Unclaimed { node, permit: assessment.deletes_claim(), departure, shortages: assessment.shortages, events })
}
