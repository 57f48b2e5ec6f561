//! Finds the pods that must share a node because they mount one `ReadWriteOnce` volume. kube-scheduler may put them on
//! different nodes, and all but the first would then fail with a Multi-Attach error.

use std::collections::{BTreeMap, HashMap};

use joiner_core::snapshot::{PodRecord, Snapshot};

use crate::cluster_state::ClusterState;
use crate::pod_sets::{PodSets, SetId};

/// Waiting pods that are linked by shared `ReadWriteOnce` volumes, directly or through each other.
pub(crate) struct ColocatedPods {
    /// The set also includes the running pods that use the volumes.
    pub set: SetId,
    pub shapes: Vec<usize>,
}

/// Adds a pod set for each group of pods that must share a node.
pub(crate) fn add_sets<'a>(snapshot: &'a Snapshot, cluster: &ClusterState<'a>, sets: &mut PodSets<'a>) {
    let claims_of = |pod: &'a PodRecord| snapshot.volumes.single_node_claims(pod);
    let waiting = || cluster.waiting.iter().map(|id| snapshot.pod(*id));
    let mut users = BTreeMap::new();
    waiting().flat_map(claims_of).for_each(|claim| *users.entry(claim).or_insert(0) += 1);
    if users.is_empty() {
        return;
    }
    let running = cluster.bound_pods().filter(|pod| !pod.is_terminating);
    for claim in running.flat_map(claims_of) {
        users.entry(claim).and_modify(|count| *count += 1);
    }
    let shared: Vec<_> = users.into_iter().filter(|(_, count)| *count > 1).map(|(claim, _)| claim).collect();

    // Union-find over the shared claims.
    let mut parents: Vec<_> = (0..shared.len()).collect();
    for pod in waiting() {
        let own: Vec<_> = claims_of(pod).filter_map(|claim| shared.binary_search(&claim).ok()).collect();
        for pair in own.windows(2) {
            let (first, second) = (root(&mut parents, pair[0]), root(&mut parents, pair[1]));
            parents[second] = first;
        }
    }
    let mut by_root = HashMap::new();
    for (at, claim) in shared.into_iter().enumerate() {
        let set = *by_root.entry(root(&mut parents, at)).or_insert_with(|| sets.add_unnamed());
        sets.add_users_of(claim, set);
    }
}

fn root(parents: &mut [usize], mut at: usize) -> usize {
    while parents[at] != at {
        parents[at] = parents[parents[at]];
        at = parents[at];
    }
    at
}
