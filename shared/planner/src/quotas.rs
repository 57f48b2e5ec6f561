//! Tracks what is left of the NodePools' limits and of the capacity reservations. Each of these is a quota that planned
//! nodes are charged against.

use std::collections::HashMap;

use joiner_core::labels;
use joiner_core::resources::{NODES, Resources};

use crate::cluster_state::ClusterState;
use crate::dimensions::amount;
use crate::pack::Charge;
use crate::supply::{NodeType, Supply};

pub(crate) struct Quotas<'a> {
    /// What is left of each quota.
    pub left: Vec<i64>,
    /// For each pool, the resource and the quota of each limit.
    limits: Vec<Vec<(&'a str, usize)>>,
    /// For each launch target, the quota of its capacity reservation.
    reservations: Vec<Option<usize>>,
    /// What each planned node has been charged, by the node's index.
    charged: HashMap<usize, Vec<Charge>>,
}

fn usage(resource: &str, capacity: &Resources) -> i64 {
    if resource == NODES { 1 } else { amount(resource, capacity.get(resource)) }
}

impl<'a> Quotas<'a> {
    pub fn new(supply: &Supply<'a>, cluster: &ClusterState) -> Self {
        let mut left = Vec::new();
        let mut limits = Vec::new();
        for pool in &supply.pools {
            let not_leaving = || cluster.hosts.iter().filter(|host| !host.is_leaving);
            let hosts = || not_leaving().filter(|host| host.label(labels::NODE_POOL) == Some(pool.object.name()));
            let quotas = pool.object.spec.limits.iter().map(|(resource, limit)| {
                let used = hosts().map(|host| usage(resource, &host.capacity)).fold(0, i64::saturating_add);
                left.push(amount(resource, limit).saturating_sub(used));
                (resource, left.len() - 1)
            });
            limits.push(quotas.collect());
        }
        let mut by_id = HashMap::new();
        let reservations = supply.targets.iter().map(|target| {
            let reservation = target.offerings.sample.reservation.as_ref()?;
            let awaited = cluster.hosts.iter().filter(|host| host.awaited_reservation() == Some(&reservation.id));
            let slots = i64::from(reservation.remaining) - awaited.count() as i64;
            let quota = *by_id.entry(&reservation.id).or_insert_with(|| {
                left.push(slots);
                left.len() - 1
            });
            left[quota] = left[quota].min(slots);
            Some(quota)
        });
        Self { reservations: reservations.collect(), left, limits, charged: HashMap::new() }
    }

    pub fn charges(&self, supply: &Supply, node_type: NodeType) -> impl Iterator<Item = Charge> {
        let pool = &supply.targets[node_type.target].pool;
        let capacity = pool.catalog.capacity(node_type.instance_type);
        let limits = self.limits[pool.id].iter().map(move |(resource, quota)| (*quota, usage(resource, capacity)));
        limits.chain(self.reservations[node_type.target].map(|quota| (quota, 1)))
    }

    pub fn covers(&self, supply: &Supply, node_type: NodeType) -> bool {
        self.charges(supply, node_type).all(|(quota, charge)| charge <= self.left[quota])
    }

    /// The resource whose NodePool limit a node of this type would exceed.
    pub fn exceeded_limit(&self, supply: &Supply, node_type: NodeType) -> Option<&'a str> {
        let limits = &self.limits[supply.targets[node_type.target].pool.id];
        let mut charged = limits.iter().zip(self.charges(supply, node_type));
        charged.find(|(_, (quota, charge))| *charge > self.left[*quota]).map(|((resource, _), _)| *resource)
    }

    /// Replaces a node's charge. The node may launch as any of these types, which share one launch target, so it is
    /// charged for the largest.
    pub fn charge(&mut self, supply: &Supply, node: usize, node_types: impl IntoIterator<Item = NodeType>) {
        if self.left.is_empty() {
            return;
        }
        self.refund(node);
        let each = node_types.into_iter().map(|node_type| self.charges(supply, node_type).collect::<Vec<_>>());
        let largest = each.reduce(|a, b| a.into_iter().zip(b).map(|(a, b)| a.max(b)).collect()).unwrap_or_default();
        largest.iter().for_each(|(quota, charge)| self.left[*quota] -= charge);
        self.charged.insert(node, largest);
    }

    pub fn refund(&mut self, node: usize) {
        self.charged.remove(&node).into_iter().flatten().for_each(|(quota, charge)| self.left[quota] += charge);
    }
}
