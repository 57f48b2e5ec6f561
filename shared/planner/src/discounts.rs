//! What makes a node type cheaper than its price for the next few nodes: an unused commitment, or a warm instance.
//! Each is one more quota for the packer.

use std::collections::{BTreeMap, HashSet};

use joiner_core::catalog::CapacityType;
use joiner_core::commitments::Unused;
use joiner_core::keys;
use joiner_core::labels::is_well_known;
use joiner_core::records::Record;
use joiner_core::warm::{WarmInstance, WarmInstances, WarmSettings};

use crate::claim::claim_from_template;
use crate::cluster_state::Purpose;
use crate::context::Context;
use crate::pack::BinType;
use crate::supply::{NodeType, Supply};

/// Commitments are counted in whole millionths.
const MICRO: f64 = 1e6;
/// The packer pays this share of a covered price, so that it wastes no commitment. Spot never costs so little.
const COVERED_SHARE: f64 = 0.05;

/// A warm instance that a plan may start.
pub(crate) struct Warm {
    pub instance: WarmInstance,
    pool: usize,
    /// Those of its pool's template, which are in its user data.
    labels: BTreeMap<String, String>,
    premium: f64,
}

pub(crate) struct Discounts<'a> {
    /// What is left of each quota: the plan's own, and then these.
    pub quotas: Vec<i64>,
    commitments: Vec<(Unused<'a>, usize)>,
    /// A claim that must save money lists its covered type alone, which no `minValues` allows.
    must_save: bool,
    /// Each with its index among the plan's warm instances, and its quota.
    warm: Vec<(&'a Warm, usize, usize)>,
}

/// Those that no claim has taken. Only a pod that waits is in a hurry.
pub(crate) fn warm_instances(Context { snapshot, supply, settings, cluster, shapes, .. }: Context) -> Vec<Warm> {
    let is_wanted = cluster.purpose == Purpose::Provisioning && shapes.iter().any(|it| !it.sample.is_virtual());
    if !settings.starts_warm_nodes || !is_wanted {
        return Vec::new();
    }
    let taken: HashSet<_> = snapshot.claims.iter().filter_map(|claim| claim.annotation(keys::WARM_INSTANCE)).collect();
    let mut all = Vec::new();
    for pool in &supply.pools {
        let Some((listed, settings)) = WarmInstances::read(pool.object).zip(WarmSettings::of(pool.object).ok()) else {
            continue;
        };
        let free = listed.instances.into_iter().filter(|it| it.ready && !taken.contains(it.id.as_str()));
        let labels = claim_from_template(pool.object).metadata.labels.unwrap_or_default();
        all.extend(free.map(|instance| Warm {
            instance,
            pool: pool.id,
            labels: labels.clone(),
            premium: settings.premium,
        }));
    }
    all
}

impl<'a> Discounts<'a> {
    pub fn new(
        mut quotas: Vec<i64>,
        unused: Vec<Unused<'a>>,
        must_save: bool,
        warm: impl Iterator<Item = (usize, &'a Warm)>,
    ) -> Self {
        let mut add = |amount| {
            quotas.push(amount);
            quotas.len() - 1
        };
        let unused = unused.into_iter().map(|it| ((it.amount() * MICRO).round() as i64, it));
        let commitments = unused.filter(|(left, _)| *left > 0).map(|(left, it)| (it, add(left))).collect();
        let warm = warm.map(|(at, it)| (it, at, add(1))).collect();
        Self { quotas, commitments, must_save, warm }
    }

    pub fn has_commitments(&self) -> bool {
        !self.commitments.is_empty()
    }

    /// The discounts that a node type can have, alone and together.
    pub fn on(&self, supply: &Supply, node_type: NodeType) -> Vec<Discount> {
        let target = &supply.targets[node_type.target];
        let is_none = self.commitments.is_empty() && self.warm.is_empty();
        if is_none || target.offerings.sample.capacity_type != CapacityType::OnDemand {
            return Vec::new();
        }
        let usage = supply.usage(node_type).filter(|_| !(self.must_save && target.enforces_min_values()));
        let covered = self.commitments.iter().filter_map(|(commitment, quota)| {
            let whole = (commitment.charge(usage?)? * MICRO + 1e-3).floor().max(1.0);
            let charge = whole.min(self.quotas[*quota] as f64);
            let covered = target.offerings.prices[node_type.instance_type] * charge / whole;
            Some(Discount { commitment: Some((*quota, charge as i64)), covered, ..Discount::default() })
        });
        let mut all = Vec::from_iter(covered);
        let bases = Vec::from_iter(all.iter().copied().chain([Discount::default()]));
        for (Warm { instance, pool, labels, premium }, at, quota) in &self.warm {
            let is_alike = *instance.instance_type == *supply.instance_type(node_type).name
                && (*pool, instance.zone.as_str()) == (target.pool.id, supply.zone(node_type.target))
                && target
                    .label_choice
                    .iter()
                    .all(|(key, value)| is_well_known(key) || labels.get(key) == value.as_ref());
            let warmed = bases.iter().map(|base| Discount { warm: Some((*at, *quota)), premium: *premium, ..*base });
            all.extend(warmed.filter(|_| is_alike));
        }
        all
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Discount {
    commitment: Option<(usize, i64)>,
    /// The dollars an hour of the instance's price that the commitment covers.
    covered: f64,
    /// The warm instance's index, and its quota.
    warm: Option<(usize, usize)>,
    premium: f64,
}

impl Discount {
    pub fn cost(&self, full: f64) -> f64 {
        // The last factor makes a warm instance win a tie.
        (full - (1.0 - COVERED_SHARE) * self.covered) / (1.0 + self.premium)
            * if self.warm.is_some() { 0.998 } else { 1.0 }
    }

    pub fn apply_to(&self, bin_type: &mut BinType, supply: &Supply, node_type: NodeType) {
        // A warm instance has the smallest volume.
        let volume = supply.instance_type(node_type).extras.volume.filter(|_| self.warm.is_some());
        if let Some((volume, axis)) = volume.zip(supply.storage_axis) {
            let room = (supply.room(node_type)[axis] - volume.room_beyond_smallest()).max(0);
            bin_type.room[axis] = bin_type.room[axis].min(room);
        }
        bin_type.charges.extend(self.commitment.into_iter().chain(self.warm.map(|(_, quota)| (quota, 1))));
        bin_type.is_prepaid |= self.commitment.is_some();
        (bin_type.commitment, bin_type.covered) = (self.commitment.map(|(quota, _)| quota), self.covered);
        bin_type.warm = self.warm.map(|(at, _)| at);
    }
}
