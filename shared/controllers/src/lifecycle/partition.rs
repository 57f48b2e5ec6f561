//! Labels a node with the placement group partition that EC2 chose for its instance.

use joiner_core::api::condition::REGISTERED;
use joiner_core::api::{ConditionStatus, NodeClaim};
use joiner_core::labels::PLACEMENT_GROUP_PARTITION;

use super::{Facts, Pass, reason};

/// A launch that leaves the choice to EC2 leaves the label empty.
pub(super) fn is_due(claim: &NodeClaim) -> bool {
    claim.label(PLACEMENT_GROUP_PARTITION) == Some("") && claim.instance_id().is_some() && !claim.is_true(REGISTERED)
}

/// Returns whether the node may register. Pods that spread over partitions must not land before it has the label.
pub(super) fn settle(pass: &mut Pass, facts: &Facts) -> bool {
    if !is_due(&pass.claim) {
        return true;
    }
    let mut instances = facts.instances.into_iter().flatten();
    let instance = instances.find(|instance| Some(instance.id.as_str()) == pass.claim.instance_id());
    let Some(partition) = instance.and_then(|instance| instance.placement.partition) else {
        let message = "EC2 has not reported the instance's partition";
        pass.wait_for(REGISTERED, ConditionStatus::Unknown, "RegistrationHookPending", message);
        pass.poll_ec2();
        return false;
    };
    let label = (PLACEMENT_GROUP_PARTITION.to_owned(), partition.to_string());
    pass.update_claim("label the claim", reason::REGISTERING, |claim| {
        claim.metadata.labels.get_or_insert_default().extend([label])
    });
    true
}
