//! The events that tell users what a plan means for their pods.

use super::Plan;
use crate::api::{Notice, NoticeType};
use crate::snapshot::{PodId, Snapshot};

impl Plan {
    /// Warnings come first. `claim_names` follows [`Self::nodes`], with `None` where no claim was created.
    pub fn notices<'a>(
        &'a self,
        snapshot: &'a Snapshot,
        claim_names: &'a [Option<String>],
    ) -> impl Iterator<Item = Notice> {
        let about = move |pods: &'a [PodId], type_, reason: &'static str, message: String| {
            // A pod that is still on a leaving node is not the one that will be scheduled.
            let real = pods.iter().map(|pod| snapshot.pod(*pod)).filter(|pod| !pod.is_stand_in());
            let concerned = real.filter(move |pod| type_ == NoticeType::Warning || pod.node.is_none());
            concerned.map(move |pod| Notice::new(pod.reference(), type_, reason, message.clone()))
        };
        let failures = self.unschedulable.iter().flat_map(move |each| {
            about(
                &each.pods,
                NoticeType::Warning,
                "FailedScheduling",
                format!("Failed to schedule pod, {}", each.reason),
            )
        });
        let new = self.nodes.iter().zip(claim_names).map(|(node, claim)| (&node.pods, claim, &None));
        let present = self.seats.iter().map(|seat| (&seat.pods, &seat.claim, &seat.node));
        let nominations = new.chain(present).filter(|(_, claim, node)| claim.is_some() || node.is_some());
        let nominations = nominations.flat_map(move |(pods, claim, node)| {
            let places = [
                claim.as_ref().map(|name| format!("nodeclaim/{name}")),
                node.as_ref().map(|name| format!("node/{name}")),
            ];
            let places: Vec<_> = places.into_iter().flatten().collect();
            about(pods, NoticeType::Normal, "Nominated", format!("Pod should schedule on: {}", places.join(", ")))
        });
        failures.chain(nominations)
    }
}
