//! What the journal is told of a plan.

use std::collections::BTreeSet;

use joiner_core::api::NodeClaim;
use joiner_core::journal::{Entry, Kind, NodeRef, Why};
use joiner_core::snapshot::{PodId, PodRecord, Snapshot};
use joiner_core::text::first_few;
use joiner_planner::{Plan, PlannedNode};

/// The entry for a new claim. The executor adds its name, if the API server chooses that.
pub(crate) fn planned(claim: &NodeClaim, node: &PlannedNode, snapshot: &Snapshot, why: Why) -> Entry {
    let offering = NodeRef {
        instance_type: Some(node.instance_type.clone()),
        zone: Some(node.zone.clone()),
        capacity_type: Some(node.capacity_type.as_str().into()),
        price_per_hour: Some(node.price),
        ..claim.into()
    };
    let removes: BTreeSet<_> = real(&node.pods, snapshot).filter_map(|pod| pod.node.as_deref()).collect();
    let others = first_few(&node.alternatives).map(|names| format!("{names} would fit too, and are the fallbacks"));
    Entry {
        removes: removes.into_iter().map(Into::into).collect(),
        rejected: others.into_iter().collect(),
        ..Entry::new(Kind::Planned, offering).because(why).with_pods(real(&node.pods, snapshot))
    }
}

pub(super) fn why_needed(node: &PlannedNode, snapshot: &Snapshot) -> Why {
    let pods = || node.pods.iter().map(|id| snapshot.pod(*id));
    if pods().all(PodRecord::is_virtual) {
        Why::new("CapacityBuffer", "a CapacityBuffer asks for spare room")
    } else if pods().any(|pod| pod.node.is_some()) {
        Why::new("Replacement", "the pods of a node that is being removed fit on no other node")
    } else {
        Why::new("PendingPods", "pending pods fit on no node")
    }
}

pub(super) fn unschedulable<'a>(plan: &'a Plan, snapshot: &'a Snapshot) -> impl Iterator<Item = Entry> + 'a {
    plan.unschedulable.iter().map(|group| {
        let why = Why::new("NoNodeFits", group.general_reason().unwrap_or("no NodePool has one that suits"));
        let entry = Entry::new(Kind::Unschedulable, NodeRef::default()).because(why);
        Entry {
            rejected: group.pools.iter().map(|(pool, cause)| format!("NodePool {pool}: {cause}")).collect(),
            ..entry.with_pods(real(&group.pods, snapshot))
        }
    })
}

fn real<'a>(pods: &'a [PodId], snapshot: &'a Snapshot) -> impl Iterator<Item = &'a PodRecord> {
    pods.iter().map(|id| snapshot.pod(*id)).filter(|pod| !pod.is_placeholder())
}
