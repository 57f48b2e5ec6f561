//! The events that tell pods why their node was not launched.

use std::collections::BTreeMap;

use joiner_core::api::{Event, EventType};
use joiner_core::catalog::Diagnosis;
use joiner_core::snapshot::Snapshot;
use joiner_planner::Plan;
use k8s_openapi::api::core::v1::ObjectReference;

/// More events than this would take too long to publish.
const MAX_PODS: usize = 2000;

/// The pods that a plan puts on each claim that has no node yet.
#[derive(Debug, Default)]
pub(crate) struct WaitingPods(BTreeMap<String, Vec<ObjectReference>>);

impl WaitingPods {
    /// `claim_names` is in the order of [`Plan::nodes`], with `None` where no claim was created.
    pub fn of(plan: &Plan, snapshot: &Snapshot, claim_names: &[Option<String>]) -> Self {
        let new = plan.nodes.iter().zip(claim_names).map(|(node, name)| (name, &node.pods));
        let earlier = plan.assignments.iter().filter(|it| it.node.is_none()).map(|it| (&it.claim, &it.pods));
        let claims = new.chain(earlier).filter_map(|(name, pods)| Some((name.as_ref()?, pods)));
        let pods = claims.flat_map(|(name, pods)| pods.iter().map(move |id| (name, snapshot.pod(*id))));
        let mut by_claim = BTreeMap::<_, Vec<_>>::new();
        for (name, pod) in pods.filter(|(_, pod)| !pod.is_placeholder()).take(MAX_PODS) {
            by_claim.entry(name.clone()).or_default().push(pod.reference());
        }
        Self(by_claim)
    }

    pub fn events(&self, claim: &str, diagnosis: &Diagnosis) -> Vec<Event> {
        let message = format!("EC2 launched no node for the pod: {}", diagnosis.message);
        let pods = self.0.get(claim).into_iter().flatten();
        pods.map(|pod| Event::new(pod.clone(), EventType::Warning, diagnosis.kind.as_str(), message.clone())).collect()
    }
}
