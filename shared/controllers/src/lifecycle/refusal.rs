//! What a user is told when admission control refuses Joiner's write to a new node.
//!
//! The claim is kept and still counts as capacity on its way, since another node would be refused as well.

use std::collections::HashMap;

use jiff::Timestamp;
use joiner_core::api::condition::{NODE_UPDATE_REFUSED, REGISTERED};
use joiner_core::api::{ConditionStatus, Event, EventType, NodeClaim};
use joiner_core::records::planned_shapes::planned_shapes;
use joiner_core::snapshot::PodRecord;

use super::Pass;
use crate::effect::{Job, OnFailure};

pub struct Refusal<'a> {
    pub claim: &'a NodeClaim,
    pub node: &'a str,
    /// The API server's answer, which names the webhook or policy.
    pub answer: &'a str,
}

pub fn node_update_refused(&Refusal { claim, node, answer }: &Refusal, now: Timestamp) -> Job {
    let mut pass = Pass::new(claim, &[], now);
    let message = format!("Joiner may not update the node {node}: {answer}");
    if !claim.is_true(REGISTERED) {
        pass.wait_for(REGISTERED, ConditionStatus::False, NODE_UPDATE_REFUSED, &message);
    }
    pass.warn(NODE_UPDATE_REFUSED, message);
    let mut job = pass.progress.job;
    // The event goes out even if the condition cannot be written.
    job.effects.iter_mut().for_each(|effect| effect.on_failure = OnFailure::Skip);
    job
}

/// An event for each of the pending pods that such a claim was planned for.
pub fn refusal_events(refused: &[Refusal], pending: &[PodRecord]) -> Vec<Event> {
    let by_shape = refused.iter().flat_map(|it| planned_shapes(it.claim).into_keys().map(move |key| (key, it)));
    let by_shape: HashMap<_, _> = by_shape.collect();
    let event = |pod: &PodRecord| {
        let Refusal { claim, answer, .. } = by_shape.get(&pod.shape_key())?;
        let message =
            format!("The pod waits for NodeClaim {}, whose node Joiner may not update: {answer}", claim.name());
        Some(Event::new(pod.reference(), EventType::Warning, NODE_UPDATE_REFUSED, message))
    };
    pending.iter().filter_map(event).collect()
}
