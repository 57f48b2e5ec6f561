//! What a user is told when admission control refuses Joiner's write to a new node.
//!
//! The claim is kept and still counts as capacity on its way, since another node would be refused as well.

use std::collections::HashMap;

use jiff::Timestamp;
use joiner_core::api::condition::{NODE_UPDATE_REFUSED, REGISTERED};
use joiner_core::api::{ConditionStatus, Event, EventType, NodeClaim};
use joiner_core::records::planned_shapes::planned_shapes;
use joiner_core::snapshot::PodRecord;

use super::{Decision, Pass};

/// `answer` is the API server's, which names the webhook or policy.
pub fn node_update_refused(claim: &NodeClaim, node: &str, answer: &str, now: Timestamp) -> Decision {
    let mut pass = Pass::new(claim, &[], now);
    let message = format!("Joiner may not update the node {node}: {answer}");
    if !claim.is_true(REGISTERED) {
        pass.wait_for(REGISTERED, ConditionStatus::False, NODE_UPDATE_REFUSED, &message);
    }
    pass.warn(NODE_UPDATE_REFUSED, message);
    pass.decision
}

/// An event for each of the pending pods that such a claim was planned for. Each claim comes with the server's answer.
pub fn refusal_events(refused: &[(&NodeClaim, &str)], pending: &[PodRecord]) -> Vec<Event> {
    let by_shape = refused.iter().flat_map(|it| planned_shapes(it.0).into_keys().map(move |key| (key, *it)));
    let by_shape: HashMap<_, _> = by_shape.collect();
    let event = |pod: &PodRecord| {
        let (claim, answer) = by_shape.get(&pod.shape_key())?;
        let message =
            format!("The pod waits for NodeClaim {}, whose node Joiner may not update: {answer}", claim.name());
        Some(Event::new(pod.reference(), EventType::Warning, NODE_UPDATE_REFUSED, message))
    };
    pending.iter().filter_map(event).collect()
}
