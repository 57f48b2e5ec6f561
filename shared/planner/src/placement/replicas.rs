//! The workloads whose replicas are to stay apart: no node has more than half of them, and they run in two zones.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use itertools::Itertools;
use joiner_core::api::NodePool;
use joiner_core::labels;
use joiner_core::snapshot::{PodId, PodRecord};

use super::Placer;
use super::partitions::Partitions;
use crate::cluster_state::Purpose;
use crate::constraints::Constraints;
use crate::context::Context;
use crate::node_pool::ReplicaSpread;
use crate::pod_keys::{PodKeys, owner_key};
use crate::shapes::Shape;

/// The pods of one ReplicaSet or StatefulSet, some of which wait for a node.
#[derive(Default)]
pub(super) struct ReplicaSet<'a> {
    /// The most that a node may have.
    pub limit: u32,
    /// Whether the limit applies whatever it costs.
    pub is_strict: bool,
    pub wants_two_zones: bool,
    /// The same, whatever it costs.
    pub needs_two_zones: bool,
    pub waiting: u32,
    /// The requests of one of those pods, in CPUs.
    pub pod_cpus: f64,
    /// By host, its other pods.
    pub on_hosts: BTreeMap<usize, u32>,
    /// In a move, up to two of the zones that it runs in now.
    pub zones_before: BTreeSet<&'a str>,
}

#[derive(Default)]
pub(super) struct Replicas<'a> {
    pub sets: Vec<ReplicaSet<'a>>,
    /// The set of each waiting pod that has one.
    by_pod: Vec<Option<u32>>,
}

/// How many pods of each set are on each node, by set and then by node.
pub(super) type Layout = Vec<BTreeMap<usize, u32>>;

fn set_key(pod: &PodRecord) -> Option<[usize; 2]> {
    owner_key(pod).filter(|_| pod.is_replica())
}

impl<'a> Replicas<'a> {
    pub fn of(context: Context<'a>, constraints: &[Constraints<'a>], partitions: &mut Partitions<'a>) -> Self {
        let Context { snapshot, cluster, shapes, .. } = context;
        if cluster.purpose == Purpose::Steering {
            return Self::default();
        }
        let is_move = cluster.purpose == Purpose::Move;
        let leaving = cluster.hosts.iter().enumerate().filter(|(_, host)| is_move && host.is_leaving);
        let leaving: HashMap<_, _> = leaving.filter_map(|(at, host)| Some((host.node?.name.as_str(), at))).collect();
        let spreads: HashMap<_, _> = snapshot.pools.iter().map(|pool| (pool.name(), ReplicaSpread::of(pool))).collect();
        let is_default = spreads.values().all(|spread| *spread == ReplicaSpread::default());

        let mut replicas = Self { sets: Vec::new(), by_pod: vec![None; snapshot.pods.len()] };
        let (mut ids, mut from_manifests, mut moved_from) = (HashMap::new(), HashMap::new(), Layout::new());
        for (shape, constraints) in shapes.iter().zip(constraints).filter(|(shape, _)| may_be_parted(shape)) {
            let of_new_nodes = match is_default || is_move {
                true => ReplicaSpread::default(),
                false => spread_of_pools(context, constraints, partitions),
            };
            let is_alike = |a: &PodId, b: &PodId| {
                let (a, b) = (snapshot.pod(*a), snapshot.pod(*b));
                set_key(a) == set_key(b) && a.node == b.node
            };
            for run in shape.pods.chunk_by(is_alike) {
                let pod = snapshot.pod(run[0]);
                let host = pod.node.as_deref().and_then(|name| leaving.get(name).copied());
                let pool = host.and_then(|host| cluster.hosts[host].label(labels::NODE_POOL));
                let spread = pool.and_then(|pool| spreads.get(pool).copied()).unwrap_or(of_new_nodes);
                let Some(key) = set_key(pod).filter(|_| spread != ReplicaSpread::Off) else { continue };
                let id = *ids.entry(key).or_insert_with(|| {
                    moved_from.push(BTreeMap::new());
                    replicas.sets.push(ReplicaSet::default());
                    replicas.sets.len() - 1
                });
                if pod.owner.as_ref().is_some_and(|owner| owner.kind == "Deployment") {
                    from_manifests.extend(pod.workload().map(|workload| (workload, id)));
                }
                let set = &mut replicas.sets[id];
                set.waiting += run.len() as u32;
                set.pod_cpus = pod.requests().in_cpus();
                set.is_strict |= spread == ReplicaSpread::Strict;
                set.wants_two_zones |= shape.needs.affinity.is_empty() && shape.needs.preferred_affinity.is_empty();
                host.into_iter().for_each(|host| *moved_from[id].entry(host).or_default() += run.len() as u32);
                run.iter().for_each(|pod| replicas.by_pod[pod.0 as usize] = Some(id as u32));
            }
        }
        let mut known = HashMap::new();
        let mut set_of = |(pod, keys): (&'a PodRecord, &PodKeys)| {
            let find = || ids.get(&set_key(pod)?).or_else(|| from_manifests.get(&pod.workload()?)).copied();
            *known.entry(keys.owner?).or_insert_with(find)
        };
        for (at, host) in cluster.hosts.iter().enumerate().filter(|_| !ids.is_empty()) {
            for id in host.live_pods().filter_map(&mut set_of) {
                *replicas.sets[id].on_hosts.entry(at).or_default() += 1;
            }
        }
        for (set, moved_from) in replicas.sets.iter_mut().zip(moved_from) {
            let count = set.waiting + set.on_hosts.values().sum::<u32>();
            set.limit = count.div_ceil(2);
            set.wants_two_zones &= count > 1;
            if is_move {
                let before = || set.on_hosts.iter().chain(&moved_from);
                let zones = before().filter_map(|(host, _)| cluster.hosts[*host].label(labels::ZONE));
                set.zones_before = zones.dedup().take(2).collect();
                if !set.is_strict {
                    set.limit = before().map(|(_, count)| *count).fold(set.limit, u32::max);
                }
            }
            set.needs_two_zones = set.wants_two_zones && (set.is_strict || set.zones_before.len() > 1);
            set.is_strict |= is_move;
        }
        replicas
    }

    pub fn set_of(&self, pod: PodId) -> Option<usize> {
        Some((*self.by_pod.get(pod.0 as usize)?)? as usize)
    }
}

/// False if the pods' own rules or volumes want them on one node.
fn may_be_parted(shape: &Shape) -> bool {
    let mut affinity = shape.needs.affinity.iter().chain(&shape.needs.preferred_affinity);
    shape.error.is_none() && shape.colocated.is_none() && affinity.all(|term| term.key != labels::HOSTNAME)
}

/// The strictest setting among the pools of highest weight that suit the pods.
fn spread_of_pools<'a>(
    context: Context<'a>,
    constraints: &Constraints<'a>,
    partitions: &mut Partitions<'a>,
) -> ReplicaSpread {
    let feasible = partitions.feasible(context, &constraints.required().on_hosts);
    let pools = partitions.type_sets[feasible].targets().map(|(target, _)| context.supply.targets[target].pool.object);
    let rank = |pool: &NodePool| (pool.spec.weight.unwrap_or_default(), ReplicaSpread::of(pool));
    pools.map(rank).max().unwrap_or_default().1
}

impl<'a> Placer<'a> {
    /// The sets' running pods, and those that have been given nodes so far.
    pub(super) fn layout(&self) -> Layout {
        let mut layout: Layout = self.replicas.sets.iter().map(|set| set.on_hosts.clone()).collect();
        for placement in &self.placements {
            if let Some((set, node)) = self.replicas.set_of(placement.pod).zip(placement.node) {
                *layout[set].entry(node).or_default() += 1;
            }
        }
        layout
    }

    pub(super) fn zone_of(&self, node: usize) -> Option<&'a str> {
        match self.context.cluster.hosts.get(node) {
            Some(host) => host.label(labels::ZONE).filter(|_| !host.is_leaving),
            None => self.nodes.all[node].node_type.map(|node_type| self.context.supply.zone(node_type.target)),
        }
    }

    pub(super) fn zones_of(&self, nodes: &BTreeMap<usize, u32>) -> BTreeSet<&'a str> {
        nodes.iter().filter(|(_, count)| **count > 0).filter_map(|(node, _)| self.zone_of(*node)).collect()
    }

    /// See [`crate::Plan::less_spread`].
    pub(super) fn less_spread(&self) -> Vec<PodId> {
        if self.context.cluster.purpose != Purpose::Move {
            return Vec::new();
        }
        let is_worse = |(set, nodes): (&ReplicaSet, BTreeMap<usize, u32>)| {
            nodes.iter().any(|(node, count)| *count > set.limit && Some(count) != set.on_hosts.get(node))
                || (set.wants_two_zones && set.zones_before.len() > 1 && self.zones_of(&nodes).len() < 2)
        };
        let mut worse: Vec<_> = self.replicas.sets.iter().zip(self.layout()).map(is_worse).collect();
        // There is no telling where a pod without room will go.
        self.waiting.iter().flatten().filter_map(|pod| self.replicas.set_of(*pod)).for_each(|set| worse[set] = false);
        let pods = self.context.cluster.waiting.iter().copied();
        pods.filter(|pod| self.replicas.set_of(*pod).is_some_and(|set| worse[set])).collect()
    }
}
