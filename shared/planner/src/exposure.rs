//! What the failure of one node or one zone would take down.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use joiner_core::labels;
use joiner_core::snapshot::{PodId, Snapshot, WorkloadId};
use serde::Serialize;

use crate::plan::Plan;

/// Covers the pods of ReplicaSets and StatefulSets. The CLI's JSON has it in this shape.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Exposure {
    pub replicas: usize,
    pub worst_node: Option<Loss>,
    pub worst_zone: Option<Loss>,
    /// The workloads that have several replicas, and all of them on one node.
    pub on_one_node: BTreeSet<String>,
    pub in_one_zone: BTreeSet<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Loss {
    /// The workloads of several replicas that would lose them all.
    pub workloads: usize,
    pub replicas: usize,
    pub name: String,
}

impl Exposure {
    /// For the cluster once the plan is carried out. A new node is named by its place in the plan.
    pub fn of(snapshot: &Snapshot, plan: &Plan) -> Self {
        let nodes = snapshot.nodes.iter().map(|it| (it.name.as_str(), it.labels.get(labels::ZONE).map(String::as_str)));
        let claims = snapshot.claims.iter().map(|it| (it.name(), it.label(labels::ZONE)));
        let mut zones: HashMap<_, _> = claims.chain(nodes).collect();
        let names: Vec<_> = (1..=plan.nodes.len()).map(|number| format!("new node {number}")).collect();
        zones.extend(names.iter().zip(&plan.nodes).map(|(name, node)| (name.as_str(), Some(node.zone.as_str()))));

        let mut places: Vec<_> =
            snapshot.pods.iter().map(|pod| pod.node.as_deref().filter(|_| !pod.is_terminating)).collect();
        let new = plan.nodes.iter().zip(&names).map(|(node, name)| (&node.pods, name.as_str()));
        let present = plan.assignments.iter().map(|it| (&it.pods, it.node.as_deref().unwrap_or(it.name())));
        for (pods, name) in new.chain(present) {
            pods.iter().for_each(|PodId(at)| places[*at as usize] = Some(name));
        }
        let mut workloads: HashMap<WorkloadId, Vec<&str>> = HashMap::new();
        for (pod, node) in snapshot.pods.iter().zip(places).filter(|(pod, _)| pod.is_replica() && !pod.is_terminal) {
            if let Some((workload, node)) = pod.workload().zip(node) {
                workloads.entry(workload).or_default().push(node);
            }
        }
        let (worst_node, on_one_node) = losses(&workloads, Some);
        let (worst_zone, in_one_zone) = losses(&workloads, |node| *zones.get(node)?);
        Self { replicas: workloads.values().map(Vec::len).sum(), worst_node, worst_zone, on_one_node, in_one_zone }
    }
}

/// The worst domain, and the workloads that run in only one.
fn losses<'a>(
    workloads: &HashMap<WorkloadId, Vec<&'a str>>,
    domain_of: impl Fn(&'a str) -> Option<&'a str>,
) -> (Option<Loss>, BTreeSet<String>) {
    let (mut losses, mut exposed) = (BTreeMap::<_, Loss>::new(), BTreeSet::new());
    for (workload, nodes) in workloads {
        let domains: Vec<_> = nodes.iter().map(|node| domain_of(node)).collect();
        domains.iter().flatten().for_each(|domain| losses.entry(*domain).or_default().replicas += 1);
        if let Some(only) = domains[0].filter(|_| nodes.len() > 1 && domains.iter().all(|it| *it == domains[0])) {
            losses.entry(only).or_default().workloads += 1;
            exposed.insert(workload.to_string());
        }
    }
    (losses.into_iter().map(|(name, loss)| Loss { name: name.into(), ..loss }).max(), exposed)
}
