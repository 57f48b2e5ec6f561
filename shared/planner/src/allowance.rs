//! What is left of the NodePools' limits and of the capacity reservations.

use std::collections::HashMap;

use joiner_core::labels;
use joiner_core::resources::{NODES, Resources};

use super::census::Census;
use super::dimensions::amount;
use super::supply::{Machine, Supply};

/// An account, and how much a node takes from it.
pub(super) type Charge = (usize, i64);

pub(super) struct Allowance<'a> {
    /// By account.
    pub left: Vec<i64>,
    /// For each pool, the resource and account of each limit.
    limits: Vec<Vec<(&'a str, usize)>>,
    /// For each site, the account of its reservation.
    reservations: Vec<Option<usize>>,
    /// What each planned node has been charged, by its number.
    held: HashMap<usize, Vec<Charge>>,
}

fn usage(resource: &str, capacity: &Resources) -> i64 {
    if resource == NODES { 1 } else { amount(resource, capacity.get(resource)) }
}

impl<'a> Allowance<'a> {
    pub fn new(supply: &Supply<'a>, census: &Census) -> Self {
        let mut left = Vec::from_iter(census.most_new_nodes);
        let mut limits = Vec::new();
        for pool in &supply.pools {
            let staying = || census.hosts.iter().filter(|host| !host.is_leaving);
            let hosts = || staying().filter(|host| host.label(labels::NODE_POOL) == Some(pool.object.name()));
            let accounts = pool.object.spec.limits.iter().map(|(resource, limit)| {
                let used = hosts().map(|host| usage(resource, &host.capacity)).fold(0, i64::saturating_add);
                left.push(amount(resource, limit).saturating_sub(used));
                (resource, left.len() - 1)
            });
            limits.push(accounts.chain(census.most_new_nodes.map(|_| (NODES, 0))).collect());
        }
        let mut by_id = HashMap::new();
        let reservations = supply.sites.iter().map(|site| {
            let reservation = site.outlet.offering.reservation.as_ref()?;
            let awaited = census.hosts.iter().filter(|host| host.awaited_reservation() == Some(&reservation.id));
            let slots = i64::from(reservation.remaining) - awaited.count() as i64;
            let account = *by_id.entry(&reservation.id).or_insert_with(|| {
                left.push(slots);
                left.len() - 1
            });
            left[account] = left[account].min(slots);
            Some(account)
        });
        Self { reservations: reservations.collect(), left, limits, held: HashMap::new() }
    }

    pub fn charges(&self, supply: &Supply, machine: Machine) -> impl Iterator<Item = Charge> {
        let pool = &supply.sites[machine.site].pool;
        let capacity = pool.shelf.capacity(machine.instance_type);
        let limits = self.limits[pool.id].iter().map(move |(resource, account)| (*account, usage(resource, capacity)));
        limits.chain(self.reservations[machine.site].map(|account| (account, 1)))
    }

    pub fn covers(&self, supply: &Supply, machine: Machine) -> bool {
        self.charges(supply, machine).all(|(account, charge)| charge <= self.left[account])
    }

    /// The limit that a machine would exceed.
    pub fn exceeded_limit(&self, supply: &Supply, machine: Machine) -> Option<&'a str> {
        let limits = &self.limits[supply.sites[machine.site].pool.id];
        let mut charged = limits.iter().zip(self.charges(supply, machine));
        charged.find(|(_, (account, charge))| *charge > self.left[*account]).map(|((resource, _), _)| *resource)
    }

    /// Charges for a node that may launch as any of these machines, all of one site, in place of its last charge.
    pub fn charge(&mut self, supply: &Supply, node: usize, machines: impl IntoIterator<Item = Machine>) {
        if self.left.is_empty() {
            return;
        }
        self.refund(node);
        let each = machines.into_iter().map(|machine| self.charges(supply, machine).collect::<Vec<_>>());
        let largest = each.reduce(|a, b| a.into_iter().zip(b).map(|(a, b)| a.max(b)).collect()).unwrap_or_default();
        largest.iter().for_each(|(account, charge)| self.left[*account] -= charge);
        self.held.insert(node, largest);
    }

    pub fn refund(&mut self, node: usize) {
        self.held.remove(&node).into_iter().flatten().for_each(|(account, charge)| self.left[account] += charge);
    }
}
