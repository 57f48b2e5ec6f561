//! The status of CapacityBuffers.

use jiff::Timestamp;
use joiner_core::api::ConditionStatus::{False, True};
use joiner_core::api::condition::{PROVISIONING, READY_FOR_PROVISIONING};
use joiner_core::api::{ACTIVE_CAPACITY, CapacityBuffer, ConditionStatus};
use joiner_core::snapshot::{Buffer, BufferPods, PodId, Snapshot};
use joiner_planner::Plan;
use serde_json::json;

use crate::effect::{Decision, Effect, Job, Write};

/// `plan` is the virtual pods'.
pub(super) fn update_statuses(snapshot: &Snapshot, plan: &Plan, now: Timestamp) -> Decision {
    Decision::of(snapshot.buffers.resolved.iter().filter_map(|buffer| {
        let (before, after) = (&buffer.object, updated(buffer, snapshot, plan, now));
        let write = (*before != after).then(|| Write::update_status(before, &after))?;
        let subject = json!({"capacitybuffer": before.name(), "namespace": before.metadata.namespace});
        Some(Job::new(subject, [Effect::new("set the buffer's status", "it has changed", write)]).routine())
    }))
}

fn updated(Buffer { object, pods }: &Buffer, snapshot: &Snapshot, plan: &Plan, now: Timestamp) -> CapacityBuffer {
    let mut after = object.clone();
    let (status, known) = (&mut after.status, pods.as_ref().ok());
    status.provisioning_strategy = Some(ACTIVE_CAPACITY.into());
    status.replicas = known.and_then(|pods| pods.count.try_into().ok());
    status.pod_template_ref = known.and(object.spec.pod_template_ref.clone());
    status.pod_template_generation = status.pod_template_ref.as_ref().and_then(|_| known?.template_generation);
    let (ready, provisioning) = match pods {
        Ok(pods) => ((True, "Resolved", ""), room(pods, snapshot, plan)),
        Err((reason, message)) => ((False, *reason, &**message), (False, "NotReadyForProvisioning", message.clone())),
    };
    after.set_condition(READY_FOR_PROVISIONING, ready.0, ready.1, ready.2, now);
    after.set_condition(PROVISIONING, provisioning.0, provisioning.1, &provisioning.2, now);
    after
}

fn room(pods: &BufferPods, snapshot: &Snapshot, plan: &Plan) -> (ConditionStatus, &'static str, String) {
    let own = |ids: &[PodId]| ids.iter().filter(|id| *snapshot.pod(**id).uid == pods.key).count();
    let lacking = pods.count - plan.assignments.iter().map(|it| own(&it.pods)).sum::<usize>();
    let obstacle = plan.unschedulable.iter().find(|group| own(&group.pods) > 0).map(|group| &group.reason);
    match (pods.count, lacking) {
        (0, _) => (False, "BufferEmpty", "It asks for no pods".into()),
        (all, 0) => {
            (True, "FitsExistingCapacity", format!("All {all} pods have room, on nodes that run or are starting"))
        }
        (all, _) => {
            let outlook =
                obstacle.map_or("nodes are being launched".into(), |why| format!("no node can be launched: {why}"));
            (False, "RequiresNewCapacity", format!("{lacking} of {all} pods lack room, and {outlook}"))
        }
    }
}
