//! Tracks what is left of the limits of the NodePools and of the cluster, of the account's vCPU quotas and of the
//! capacity reservations. Each of these is a quota that planned nodes are charged against.

use std::collections::{BTreeMap, HashMap};

use joiner_core::catalog::quota_name;
use joiner_core::labels;
use joiner_core::limits::{self, Limit};
use joiner_core::resources::{CPU, NODES, Resources};

use crate::context::Context;
use crate::dimensions::amount;
use crate::hosts::Host;
use crate::market::Market;
use crate::pack::Charge;
use crate::supply::{NodeType, Supply};
use crate::vcpu_quotas;

pub(crate) struct Quotas<'a> {
    /// What is left of each quota.
    pub left: Vec<i64>,
    /// For each pool, the resource and the quota of each limit.
    limits: Vec<Vec<(&'a str, usize)>>,
    /// Each limit of the cluster, its amount and its quota.
    cluster: Vec<(Limit, i64, usize)>,
    /// By the name of a vCPU quota.
    account: BTreeMap<&'a str, usize>,
    /// For each launch target, the quota of its capacity reservation.
    reservations: Vec<Option<usize>>,
    /// What each planned node has been charged, by the node's index.
    charged: HashMap<usize, BTreeMap<usize, i64>>,
}

fn usage(resource: &str, capacity: &Resources) -> i64 {
    if resource == NODES { 1 } else { amount(resource, capacity.get(resource)) }
}

/// What the nodes of all pools take of one of the cluster's limits.
pub(crate) fn used_of(limit: Limit, hosts: &[Host], market: &Market) -> i64 {
    let charge = |host: &Host| {
        // A node reports its GPUs late, and under time slicing several times over.
        let launched = host.claim.map(|claim| &claim.status.capacity).filter(|it| !it.is_empty());
        let price = if limit == Limit::PricePerHour { host.highest_price(market) } else { 0.0 };
        limit.charge(launched.unwrap_or(&host.capacity), price)
    };
    hosts
        .iter()
        .filter(|host| !host.is_leaving && host.counts_against_limits())
        .map(charge)
        .fold(0, i64::saturating_add)
}

impl<'a> Quotas<'a> {
    pub fn new(Context { supply, cluster, snapshot, settings, .. }: Context<'a>) -> Self {
        let mut left = Vec::new();
        let mut add = |amount| {
            left.push(amount);
            left.len() - 1
        };
        let mut limits = Vec::new();
        for pool in &supply.pools {
            let counted = || cluster.hosts.iter().filter(|host| !host.is_leaving && host.counts_against_limits());
            let hosts = || counted().filter(|host| host.label(labels::NODE_POOL) == Some(pool.object.name()));
            let quotas = pool.object.spec.limits.iter().map(|(resource, limit)| {
                let used = hosts().map(|host| usage(resource, &host.capacity)).fold(0, i64::saturating_add);
                (resource, add(amount(resource, limit).saturating_sub(used)))
            });
            limits.push(quotas.collect());
        }
        // With more GPUs than their limit, a node that has none may still be launched.
        let of_cluster = snapshot.limits.amounts.iter().map(|(limit, all)| {
            (*limit, *all, add(all.saturating_sub(used_of(*limit, &cluster.hosts, supply.market)).max(0)))
        });
        let of_cluster = of_cluster.collect();
        let account =
            if settings.keeps_to_vcpu_quotas { vcpu_quotas::left(snapshot, cluster) } else { Default::default() };
        let account = account.into_iter().map(|(name, vcpus)| (name, add(vcpus))).collect();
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
        Self {
            reservations: reservations.collect(),
            left,
            limits,
            cluster: of_cluster,
            account,
            charged: HashMap::new(),
        }
    }

    pub fn charges(&self, supply: &Supply, node_type: NodeType) -> impl Iterator<Item = Charge> {
        let target = &supply.targets[node_type.target];
        let (capacity, price) =
            (target.pool.catalog.capacity(node_type.instance_type), target.offerings.prices[node_type.instance_type]);
        let limits =
            self.limits[target.pool.id].iter().map(move |(resource, quota)| (*quota, usage(resource, capacity)));
        let cluster = self.cluster.iter().map(move |(limit, _, quota)| (*quota, limit.charge(capacity, price)));
        // A reservation has taken its vCPUs already.
        let account = (!self.account.is_empty() && !target.is_reserved()).then(|| {
            let name = quota_name(target.offerings.sample.capacity_type, &supply.instance_type(node_type).name);
            Some((*self.account.get(name.as_str())?, capacity.get(CPU).units()))
        });
        limits
            .chain(cluster)
            .chain(account.flatten())
            .chain(self.reservations[node_type.target].map(|quota| (quota, 1)))
    }

    pub fn covers(&self, supply: &Supply, node_type: NodeType) -> bool {
        self.charges(supply, node_type).all(|(quota, charge)| charge <= self.left[quota])
    }

    /// Words the first limit or vCPU quota that a node of this type would exceed.
    pub fn objection(&self, supply: &Supply, node_type: NodeType) -> Option<String> {
        let (exceeded, _) = self.charges(supply, node_type).find(|(quota, charge)| *charge > self.left[*quota])?;
        let pool = &supply.targets[node_type.target].pool;
        let name = pool.object.name();
        let of_pool =
            self.limits[pool.id].iter().find(|(_, quota)| *quota == exceeded).map(|(resource, _)| match *resource {
                NODES => format!("node limits have been exhausted for nodepool {name:?}"),
                limit => format!(
                    "all available instance types exceed limits for nodepool {name:?} ({limit}: {})",
                    pool.object.spec.limits.get(limit)
                ),
            });
        let of_cluster = self.cluster.iter().find(|(.., quota)| *quota == exceeded).map(|(limit, all, _)| {
            let (name, all, source) = (limit.name(), limit.show(*all), limits::CONFIG_MAP);
            format!("a node for it would exceed the cluster's limit ({name}: {all}, in the ConfigMap {source})")
        });
        let of_account = self.account.iter().find(|(_, quota)| **quota == exceeded).map(|(name, _)| {
            format!("a node for it would exceed the account's vCPU quota \"{name}\". Raise it in Service Quotas")
        });
        of_pool.or(of_cluster).or(of_account)
    }

    /// Replaces a node's charge. The node may launch as any of these types, so each quota is charged for the largest.
    pub fn charge(&mut self, supply: &Supply, node: usize, node_types: impl IntoIterator<Item = NodeType>) {
        if self.left.is_empty() {
            return;
        }
        self.refund(node);
        let mut largest = BTreeMap::new();
        for (quota, charge) in node_types.into_iter().flat_map(|node_type| self.charges(supply, node_type)) {
            largest.entry(quota).and_modify(|known: &mut i64| *known = charge.max(*known)).or_insert(charge);
        }
        largest.iter().for_each(|(quota, charge)| self.left[*quota] -= charge);
        self.charged.insert(node, largest);
    }

    pub fn refund(&mut self, node: usize) {
        self.charged.remove(&node).into_iter().flatten().for_each(|(quota, charge)| self.left[quota] += charge);
    }
}
