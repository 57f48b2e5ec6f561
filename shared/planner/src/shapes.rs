//! Waiting pods that no rule can tell apart, gathered so that the work grows with shapes and not with pods.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;

use joiner_core::snapshot::{Needs, PodId, PodRecord, Snapshot, VolumeNeeds};

use super::Settings;
use super::census::Census;
use super::daemons::Daemon;
use super::dimensions::{Dimensions, Vector};
use super::pod_sets::{PodSet, PodSets, SetId};
use super::shared_volumes::{self, NodeMates};
use crate::paused::PausedPools;

pub(super) struct Shape<'a> {
    pub pods: Vec<PodId>,
    /// One of the pods.
    pub sample: &'a PodRecord,
    pub needs: &'a Needs,
    pub size: Vector,
    pub volumes: VolumeNeeds,
    /// The selections that its pods belong to.
    pub sets: Vec<SetId>,
    /// Those of them that share a volume which is yet to be made, and so must share a zone.
    pub zone_mates: Vec<SetId>,
    /// The pods with which its own must share a node, for a volume's sake.
    pub node_mates: Option<Rc<NodeMates>>,
    /// The sets that want one `ReadWriteOncePod` volume, and of which only one pod can run.
    pub rivals: Vec<SetId>,
    /// The pools that buy no nodes for its pods just now, and why.
    pub paused_pools_by: BTreeMap<&'a str, String>,
    /// Why no node at all would take its pods.
    pub fault: Option<String>,
}

/// Records share their parts, so equal addresses mean equal contents.
pub(super) fn kinship(pod: &PodRecord) -> [usize; 3] {
    [Arc::as_ptr(&pod.needs).addr(), Arc::as_ptr(&pod.labels).addr(), Arc::as_ptr(&pod.namespace).addr()]
}

pub(super) fn of<'a>(
    snapshot: &'a Snapshot,
    census: &Census<'a>,
    daemons: &'a [Daemon],
    settings: &Settings,
) -> (Vec<Shape<'a>>, Dimensions<'a>, PodSets<'a>) {
    let paused_pools = PausedPools::in_cluster(snapshot, census.now);
    // Siblings are listed together, so most pods cost one comparison.
    let runs: Vec<(&PodRecord, &[PodId])> = census
        .waiting
        .chunk_by(|a, b| {
            let (a, b) = (snapshot.pod(*a), snapshot.pod(*b));
            kinship(a) == kinship(b) && a.volume_claims == b.volume_claims && paused_pools.are_alike(a, b)
        })
        .map(|run| (snapshot.pod(run[0]), run))
        .collect();
    let dimensions = Dimensions::new(snapshot, census, runs.iter().map(|(pod, _)| &pod.needs_elsewhere().requests));
    let mut sets = PodSets::default();
    for (pod, _) in &runs {
        sets.add_rules_of(pod.needs_elsewhere(), &pod.namespace, !settings.ignore_preferences);
    }
    let mut seen = HashSet::new();
    for pod in census.hosts.iter().flat_map(|host| &host.pods).filter(|pod| !pod.needs.anti_affinity.is_empty()) {
        if seen.insert(Arc::as_ptr(&pod.needs)) {
            pod.needs.anti_affinity.iter().for_each(|term| sets.add(PodSet::of_term(term)));
        }
    }
    daemons.iter().flat_map(|daemon| &daemon.needs.anti_affinity).for_each(|term| sets.add(PodSet::of_term(term)));
    shared_volumes::add_sets(snapshot, census, &mut sets);
    let mut suitors = BTreeMap::new();
    for (pod, run) in &runs {
        snapshot.volumes.exclusive_claims(pod).for_each(|claim| *suitors.entry(claim).or_insert(0) += run.len());
    }
    let contested = suitors.into_iter().filter(|(_, pods)| *pods > 1);
    let contested: HashMap<_, _> = contested.map(|(claim, _)| (claim, sets.add_unnamed())).collect();

    let mut shapes: Vec<Shape> = Vec::new();
    let (mut known, mut mates) = (HashMap::new(), HashMap::new());
    let mut groups: HashMap<SetId, Vec<usize>> = HashMap::new();
    let bound = census.hosts.iter().flat_map(|host| &host.pods).filter(|pod| !pod.is_terminating);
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
        let unmade = snapshot
            .volumes
            .attachments(pod)
            .filter(|each| dimensions.is_shared(each) && snapshot.volumes.awaits_zone(each));
        let zone_mates: Vec<_> =
            unmade.map(|volume| *mates.entry(volume).or_insert_with(|| sets.add_unnamed())).collect();
        let mut member_of = sets.containing(snapshot, &pod.namespace, &pod.labels);
        let rivals = snapshot.volumes.exclusive_claims(pod).filter_map(|claim| contested.get(&claim).copied());
        let rivals: Vec<_> = rivals.collect();
        member_of.extend(zone_mates.iter().chain(&rivals));
        let group = sets.by_volumes(pod).next();
        member_of.extend(group);
        let namespace = needs.has_pod_rules().then_some(&pod.namespace);
        let paused_pools_by = paused_pools.pools_of(pod);
        let key = (
            std::ptr::from_ref(needs),
            namespace,
            member_of.clone(),
            volumes.clone(),
            slots.clone(),
            paused_pools_by.clone(),
        );
        let at = *known.entry(key).or_insert_with(|| {
            let fault = needs.unsupported.clone().or_else(|| volumes.as_ref().err().cloned());
            let size = [dimensions.measure(&needs.requests), slots].concat();
            let volumes = volumes.unwrap_or_default();
            shapes.push(Shape {
                pods: Vec::new(),
                sample: pod,
                needs,
                size,
                volumes,
                sets: member_of,
                zone_mates,
                node_mates: None,
                rivals,
                paused_pools_by,
                fault,
            });
            group.into_iter().for_each(|set| groups.entry(set).or_default().push(shapes.len() - 1));
            shapes.len() - 1
        });
        shapes[at].pods.extend(run);
    }
    for mates in groups.into_iter().map(|(set, shapes)| Rc::new(NodeMates { set, shapes })) {
        mates.shapes.iter().for_each(|at| shapes[*at].node_mates = Some(mates.clone()));
    }
    (shapes, dimensions, sets)
}
