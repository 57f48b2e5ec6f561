//! Terminates the instance of a deleted claim that never registered.

use jiff::Timestamp;
use joiner_core::api::NodeClaim;
use joiner_core::api::condition::{INSTANCE_TERMINATING, LAUNCHED, REGISTERED};
use joiner_core::api::finalizers::{self, has_termination};
use joiner_core::launch::{self, Instance, InstanceState, VISIBLE_WITHIN};
use joiner_core::{duration, labels};
use serde_json::{Value, json};

use super::{Pass, is_marked, reason};
use crate::effect::Write;
use crate::gate;

pub(super) fn is_due(claim: &NodeClaim) -> bool {
    claim.is_deleting() && has_termination(claim) && !claim.is_true(REGISTERED)
}

pub(super) fn finalize(pass: &mut Pass, instances: Option<&[Instance]>) {
    // The node was opened to pods, but the claim was deleted before it could record that. Such a node needs a drain.
    if let Some(node) = pass.nodes.iter().find(|node| is_marked(node, labels::REGISTERED)) {
        pass.claim.status.node_name = node.metadata.name.clone();
        return pass.mark_true(REGISTERED, reason::REGISTERED);
    }
    let Some(instances) = instances else { return pass.poll_ec2() };
    let known_id = pass.claim.instance_id();
    let ours: Vec<_> = instances.iter().filter(|instance| known_id.is_none_or(|id| id == instance.id)).collect();

    if ours.iter().any(|instance| instance.state != InstanceState::Terminated) {
        for running in ours.iter().filter(|instance| !instance.is_ending()) {
            let Ok(permit) = gate::check_unregistered(&pass.claim) else { return };
            let write = Write::Terminate { instance_id: running.id.clone(), permit };
            let reports = pass.write("terminate the instance", reason::NEVER_REGISTERED, write);
            reports.info("terminating instance", json!({"instance": running.id, "reason": reason::NEVER_REGISTERED}));
        }
        pass.mark_true(INSTANCE_TERMINATING, reason::NEVER_REGISTERED);
        return pass.poll_ec2();
    }
    // A claim has at most one instance, so a terminated one is conclusive. An empty answer is not, until EC2 has had
    // time to list it.
    if ours.is_empty() && may_appear_until(&pass.claim).is_some_and(|until| pass.now < until) {
        return pass.poll_ec2();
    }
    let reports = pass.update_claim("remove the finalizer", reason::FINALIZED, finalizers::remove_termination);
    reports.info("finalized nodeclaim", Value::Null);
}

fn may_appear_until(claim: &NodeClaim) -> Option<Timestamp> {
    if claim.provider_id().is_none() {
        return launch::in_doubt_until(claim);
    }
    let launched = claim.condition(LAUNCHED).filter(|launched| launched.is_true()).and_then(|it| it.since());
    let launched = launched.or(claim.metadata.deletion_timestamp.as_ref().map(|time| time.0))?;
    Some(duration::after(launched, VISIBLE_WITHIN))
}
