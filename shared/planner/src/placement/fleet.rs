//! How each NodePool's CPUs are divided among zones and spot pools.

use std::collections::HashMap;

use joiner_core::catalog::CapacityType;
use joiner_core::labels;
use joiner_core::resources::CPU;

use crate::context::Context;
use crate::supply::{NodeType, Supply};

/// With fewer spot nodes than this, a NodePool's spot pools may have any share.
const MIN_NODES_TO_DIVERSIFY: usize = 6;

pub(super) struct Fleet<'a> {
    supply: &'a Supply<'a>,
    /// By NodePool and zone, the CPUs of the hosts and of the new nodes that have been added.
    by_zone: HashMap<(&'a str, &'a str), i64>,
    /// The same for spot nodes, by NodePool, zone and instance type.
    by_spot_pool: HashMap<[&'a str; 3], i64>,
    /// By NodePool, its spot nodes and their CPUs once all the new nodes run.
    spot: HashMap<&'a str, (usize, i64)>,
}

pub(super) fn cpus(supply: &Supply, node_type: NodeType) -> i64 {
    supply.instance_type(node_type).capacity.get(CPU).units()
}

impl<'a> Fleet<'a> {
    pub fn new(context: Context<'a>, planned: impl Iterator<Item = NodeType>) -> Self {
        let supply = context.supply;
        let mut fleet = Self { supply, by_zone: HashMap::new(), by_spot_pool: HashMap::new(), spot: HashMap::new() };
        let mut spot_nodes = Vec::new();
        for host in context.cluster.hosts.iter().filter(|host| !host.is_leaving) {
            let key @ [pool, zone, _] =
                [labels::NODE_POOL, labels::ZONE, labels::INSTANCE_TYPE].map(|key| host.label(key).unwrap_or_default());
            *fleet.by_zone.entry((pool, zone)).or_default() += host.cpus();
            if host.label(labels::CAPACITY_TYPE) == Some(CapacityType::Spot.as_str()) {
                *fleet.by_spot_pool.entry(key).or_default() += host.cpus();
                spot_nodes.push((pool, host.cpus()));
            }
        }
        spot_nodes.extend(planned.filter_map(|it| Some((fleet.spot_pool(it)?[0], cpus(supply, it)))));
        for (pool, cpus) in spot_nodes {
            let total = fleet.spot.entry(pool).or_default();
            *total = (total.0 + 1, total.1 + cpus);
        }
        fleet
    }

    fn pool_and_zone(&self, target: usize) -> (&'a str, &'a str) {
        (self.supply.targets[target].pool.object.name(), self.supply.zone(target))
    }

    fn spot_pool(&self, node_type: NodeType) -> Option<[&'a str; 3]> {
        let (pool, zone) = self.pool_and_zone(node_type.target);
        self.supply.is_spot(node_type).then(|| [pool, zone, &*self.supply.instance_type(node_type).name])
    }

    pub fn limits_share(&self, node_type: NodeType) -> bool {
        let total = self.spot_pool(node_type).and_then(|[pool, ..]| self.spot.get(pool));
        total.is_some_and(|(nodes, _)| *nodes >= MIN_NODES_TO_DIVERSIFY)
    }

    /// Whether its spot pool stays within its share.
    pub fn has_room_for(&self, node_type: NodeType) -> bool {
        let used = self.spot_pool(node_type).and_then(|key| self.by_spot_pool.get(&key));
        self.is_within_share(node_type, used.copied().unwrap_or_default())
    }

    /// Whether it would exceed a spot pool's share even alone.
    pub fn is_too_large(&self, node_type: NodeType) -> bool {
        !self.is_within_share(node_type, 0)
    }

    fn is_within_share(&self, node_type: NodeType, other_cpus: i64) -> bool {
        let Some([pool, ..]) = self.spot_pool(node_type).filter(|_| self.limits_share(node_type)) else { return true };
        let max = self.supply.targets[node_type.target].pool.max_spot_pool_share * self.spot[pool].1 as f64;
        (other_cpus + cpus(self.supply, node_type)) as f64 <= max + 1e-9
    }

    /// Whether, with all nodes added, a NodePool has fewer spot CPUs than expected, and so too many in one spot pool.
    pub fn has_outgrown_a_share(&self) -> bool {
        let mut totals = HashMap::<&str, (i64, i64)>::new();
        for ([pool, ..], cpus) in &self.by_spot_pool {
            let (total, largest) = totals.entry(pool).or_default();
            (*total, *largest) = (*total + cpus, *cpus.max(largest));
        }
        self.supply.targets.iter().map(|target| &target.pool).any(|pool| {
            let name = pool.object.name();
            self.spot.get(name).zip(totals.get(name)).is_some_and(|((nodes, expected), (total, largest))| {
                let is_over = *largest as f64 > pool.max_spot_pool_share * *total as f64 + 1e-9;
                *nodes >= MIN_NODES_TO_DIVERSIFY && total < expected && is_over
            })
        })
    }

    pub fn is_in_use(&self, node_type: NodeType) -> bool {
        self.spot_pool(node_type).is_some_and(|key| self.by_spot_pool.contains_key(&key))
    }

    pub fn cpus_in(&self, target: usize) -> i64 {
        self.by_zone.get(&self.pool_and_zone(target)).copied().unwrap_or_default()
    }

    pub fn add(&mut self, node_type: NodeType) {
        *self.by_zone.entry(self.pool_and_zone(node_type.target)).or_default() += cpus(self.supply, node_type);
        if let Some(key) = self.spot_pool(node_type) {
            *self.by_spot_pool.entry(key).or_default() += cpus(self.supply, node_type);
        }
    }
}
