//! Builds the Kubernetes events that tell users what a plan means for their pods.

use joiner_core::api::{Event, EventType};
use joiner_core::snapshot::{PodId, Snapshot};

use crate::plan::Plan;

impl Plan {
    /// Warnings come first. `claim_names` is indexed like [`Self::nodes`], with `None` where no claim was created.
    pub fn events<'a>(
        &'a self,
        snapshot: &'a Snapshot,
        claim_names: &'a [Option<String>],
    ) -> impl Iterator<Item = Event> {
        let about = move |pods: &'a [PodId], type_, reason: &'static str, message: String| {
            // A pod on a leaving node is not nominated, since its successor is the pod that will be scheduled.
            let real = pods.iter().map(|pod| snapshot.pod(*pod)).filter(|pod| !pod.is_placeholder());
            let concerned = real.filter(move |pod| type_ == EventType::Warning || pod.node.is_none());
            concerned.map(move |pod| Event::new(pod.reference(), type_, reason, message.clone()))
        };
        let failures = self.unschedulable.iter().flat_map(move |each| {
            about(
                &each.pods,
                EventType::Warning,
                "FailedScheduling",
                format!("Failed to schedule pod, {}", each.reason),
            )
        });
        let new = self.nodes.iter().zip(claim_names).map(|(node, claim)| (&node.pods, claim, &None));
        let present = self.assignments.iter().map(|assignment| (&assignment.pods, &assignment.claim, &assignment.node));
        let nominations = new.chain(present).filter(|(_, claim, node)| claim.is_some() || node.is_some());
        let nominations = nominations.flat_map(move |(pods, claim, node)| {
            let places = [
                claim.as_ref().map(|name| format!("nodeclaim/{name}")),
                node.as_ref().map(|name| format!("node/{name}")),
            ];
            let places: Vec<_> = places.into_iter().flatten().collect();
            about(pods, EventType::Normal, "Nominated", format!("Pod should schedule on: {}", places.join(", ")))
        });
        failures.chain(nominations)
    }
}
