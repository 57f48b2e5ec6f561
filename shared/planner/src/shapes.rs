//! Groups the waiting pods into shapes: pods that no scheduling rule can tell apart. The work of planning then grows
//! with the number of shapes rather than pods.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;

use joiner_core::snapshot::{Needs, PodId, PodRecord, Snapshot, VolumeNeeds};

use crate::cluster_state::{ClusterState, Purpose};
use crate::daemons::Daemon;
use crate::dimensions::{Dimensions, Vector};
use crate::paused::PausedPools;
use crate::pod_keys::identity_key;
use crate::pod_sets::{PodSet, PodSets, SetId};
use crate::settings::Settings;
use crate::shared_volumes::{self, ColocatedPods};

const IGNORED_CLAIMS: &str = "it has resource claims, which get no node while IgnoreDraRequests is on";

pub(crate) struct Shape<'a> {
    pub pods: Vec<PodId>,
    /// Any pod of the shape, to read the namespace and labels from.
    pub sample: &'a PodRecord,
    pub needs: &'a Needs,
    pub size: Vector,
    /// The node affinity that the pods' volumes impose.
    pub volumes: VolumeNeeds,
    /// The pod sets that the shape's pods belong to.
    pub sets: Vec<SetId>,
    /// The pod sets that share a volume which is not provisioned yet, and so must share a zone.
    pub same_zone_sets: Vec<SetId>,
    /// The pods that must run on the same node as these, because they share a `ReadWriteOnce` volume.
    pub colocated: Option<Rc<ColocatedPods>>,
    /// The pod sets that compete for a `ReadWriteOncePod` volume. Only one pod of each set can run.
    pub exclusive_sets: Vec<SetId>,
    /// The pools that are paused for these pods, and why.
    pub paused_pools: BTreeMap<&'a str, String>,
    /// Why the pods cannot run on any node at all.
    pub error: Option<String>,
}

pub(crate) fn of<'a>(
    snapshot: &'a Snapshot,
    cluster: &ClusterState<'a>,
    daemons: &'a [Daemon],
    settings: &Settings,
) -> (Vec<Shape<'a>>, Dimensions<'a>, PodSets<'a>) {
    let pauses = PausedPools::in_cluster(snapshot, cluster.now);
    // A workload's pods are listed next to each other, so most pods cost one comparison.
    let runs: Vec<(&PodRecord, &[PodId])> = cluster
        .waiting
        .chunk_by(|a, b| {
            let (a, b) = (snapshot.pod(*a), snapshot.pod(*b));
            identity_key(a) == identity_key(b) && a.volume_claims == b.volume_claims && pauses.are_alike(a, b)
        })
        .map(|run| (snapshot.pod(run[0]), run))
        .collect();
    let requests = runs.iter().map(|(pod, _)| &pod.needs_elsewhere().requests);
    let dimensions = Dimensions::new(snapshot, &cluster.waiting, cluster.bound_pods(), requests);
    let mut sets = PodSets::default();
    for (pod, _) in &runs {
        sets.add_rules_of(pod.needs_elsewhere(), &pod.namespace, !settings.ignore_preferences);
    }
    let mut seen = HashSet::new();
    for pod in cluster.bound_pods().filter(|pod| !pod.needs.anti_affinity.is_empty()) {
        if seen.insert(Arc::as_ptr(&pod.needs)) {
            pod.needs.anti_affinity.iter().for_each(|term| sets.add(PodSet::of_term(term)));
        }
    }
    daemons.iter().flat_map(|daemon| &daemon.needs.anti_affinity).for_each(|term| sets.add(PodSet::of_term(term)));
    shared_volumes::add_sets(snapshot, cluster, &mut sets);
    let mut claimants = BTreeMap::new();
    for (pod, run) in &runs {
        snapshot.volumes.exclusive_claims(pod).for_each(|claim| *claimants.entry(claim).or_insert(0) += run.len());
    }
    let contested = claimants.into_iter().filter(|(_, pods)| *pods > 1);
    let contested: HashMap<_, _> = contested.map(|(claim, _)| (claim, sets.add_unnamed())).collect();

    let mut shapes: Vec<Shape> = Vec::new();
    let (mut known, mut sets_by_volume) = (HashMap::new(), HashMap::new());
    let mut groups: HashMap<SetId, Vec<usize>> = HashMap::new();
    let bound = cluster.bound_pods().filter(|pod| !pod.is_terminating);
    let in_use: HashSet<_> = bound.flat_map(|pod| snapshot.volumes.exclusive_claims(pod)).collect();
    for (pod, run) in runs {
        let needs = &**pod.needs_elsewhere();
        let volumes = match snapshot.volumes.exclusive_claims(pod).find(|claim| in_use.contains(claim)) {
            Some((_, name)) => {
                Err(format!("persistent volume claim {name:?} is ReadWriteOncePod, and another pod uses it"))
            }
            None => snapshot.volumes.needs(pod),
        };
        let slots = dimensions.slots_taken(&snapshot.volumes.attachments(pod).collect::<BTreeSet<_>>());
        let unprovisioned = snapshot
            .volumes
            .attachments(pod)
            .filter(|each| dimensions.is_shared(each) && snapshot.volumes.awaits_zone(each));
        let same_zone_sets: Vec<_> =
            unprovisioned.map(|volume| *sets_by_volume.entry(volume).or_insert_with(|| sets.add_unnamed())).collect();
        let mut in_sets = sets.containing(snapshot, &pod.namespace, &pod.labels);
        let exclusive_sets = snapshot.volumes.exclusive_claims(pod).filter_map(|claim| contested.get(&claim).copied());
        let exclusive_sets: Vec<_> = exclusive_sets.collect();
        in_sets.extend(same_zone_sets.iter().chain(&exclusive_sets));
        let group = sets.by_volumes(pod).next();
        in_sets.extend(group);
        let namespace = needs.has_pod_rules().then_some(&pod.namespace);
        let paused_pools = pauses.pools_of(pod);
        let key = (
            std::ptr::from_ref(needs),
            namespace,
            in_sets.clone(),
            volumes.clone(),
            slots.clone(),
            paused_pools.clone(),
        );
        let at = *known.entry(key).or_insert_with(|| {
            // Steering follows a plan that has resolved the claims.
            let unresolved = needs.has_unresolved_claims && cluster.purpose != Purpose::Steering;
            let error = needs.unsupported.clone().or_else(|| unresolved.then(|| IGNORED_CLAIMS.into()));
            let error = error.or_else(|| volumes.as_ref().err().cloned());
            let size = [dimensions.measure(&needs.requests), slots].concat();
            let volumes = volumes.unwrap_or_default();
            shapes.push(Shape {
                pods: Vec::new(),
                sample: pod,
                needs,
                size,
                volumes,
                sets: in_sets,
                same_zone_sets,
                colocated: None,
                exclusive_sets,
                paused_pools,
                error,
            });
            if let Some(set) = group {
                groups.entry(set).or_default().push(shapes.len() - 1);
            }
            shapes.len() - 1
        });
        shapes[at].pods.extend(run);
    }
    for colocated in groups.into_iter().map(|(set, shapes)| Rc::new(ColocatedPods { set, shapes })) {
        colocated.shapes.iter().for_each(|at| shapes[*at].colocated = Some(colocated.clone()));
    }
    (shapes, dimensions, sets)
}
