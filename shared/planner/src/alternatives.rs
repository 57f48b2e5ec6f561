//! Chooses what a launch may fall back on when the planned offering is unavailable: other instance types, zones and
//! capacity types.

use std::collections::BTreeSet;

use joiner_core::catalog::CapacityType;
use joiner_core::launch::MIN_SPOT_POOLS;
use joiner_core::resources::Resources;

use crate::context::Context;
use crate::dimensions::fits;
use crate::min_values::DistinctValues;
use crate::node_types::NodeTypeSet;
use crate::plan::ClaimOptions;
use crate::quotas::Quotas;
use crate::supply::{NodeType, Supply};

/// An alternative costs at most this many times the planned price. Beyond that, planning afresh is likely cheaper.
const MAX_PRICE_RATIO: f64 = 1.5;
const MAX_ALTERNATIVES: usize = 19;
/// A spot request over few types is seldom filled and often interrupted, so it may list more expensive types until it
/// has this many alternatives.
const ENOUGH_FOR_SPOT: usize = 14;
const MAX_SPOT_PRICE_RATIO: f64 = 3.0;

/// A planned node type, and what the node's pods need of any alternative.
pub(crate) struct LaunchRequest<'a> {
    pub context: Context<'a>,
    /// With the node's own charge refunded.
    pub quotas: &'a Quotas<'a>,
    pub planned: NodeType,
    pub feasible: &'a NodeTypeSet,
    pub size: &'a [i64],
    /// The most that the launch may cost an hour. Consolidation sets it, so that no fallback cancels the saving.
    pub ceiling: Option<f64>,
}

impl<'a> LaunchRequest<'a> {
    /// The alternatives, cheapest first, every node type that the claim may launch as, and its options.
    pub fn resolve(&self) -> (Vec<NodeType>, Vec<NodeType>, ClaimOptions) {
        let Context { supply, snapshot, .. } = self.context;
        let target = &supply.targets[self.planned.target];
        let mut targets = self.targets();
        let (mut alternatives, mut distinct) = self.alternatives(&targets);
        // A type that `minValues` relies on may not suit the pods in another zone, so give up the other zones first.
        if target.enforces_min_values() && distinct.shortfalls().next().is_some() {
            targets = vec![self.planned.target];
            (alternatives, distinct) = self.alternatives(&targets);
        }
        let offerings = || targets.iter().map(|at| &supply.targets[*at].offerings.sample);
        let zones: BTreeSet<_> = offerings().map(|offering| &offering.zone).collect();
        let capacity_types: BTreeSet<_> = offerings().map(|offering| offering.capacity_type).collect();
        let possible_zones = supply.zones_of(self.planned.target).filter_map(|at| self.feasible.types_at(at));
        let options = ClaimOptions {
            pool: snapshot.pools.iter().position(|pool| std::ptr::eq(pool, target.pool.object)).unwrap_or_default(),
            label_choice: (*target.label_choice).clone(),
            zones: zones.iter().map(|zone| zone.to_string()).collect(),
            capacity_types: capacity_types.into_iter().collect(),
            reservation: target.offerings.sample.reservation.as_ref().map(|reservation| reservation.id.clone()),
            unmet_min_values: distinct.shortfalls().map(|(key, count)| (key.into(), count)).collect(),
            has_enough_spot_pools: self.pools(&targets, &alternatives) >= MIN_SPOT_POOLS
                && zones.len() >= possible_zones.take(2).count(),
            min_overhead: self.min_overhead(&targets, &alternatives),
        };
        let types = alternatives.iter().map(|it| it.instance_type).chain([self.planned.instance_type]);
        let allowed =
            types.flat_map(|instance_type| targets.iter().map(move |at| NodeType { target: *at, instance_type }));
        let allowed = allowed.filter(|it| !self.quotas.left.is_empty() && self.suits(it.target, it.instance_type));
        let allowed = allowed.chain([self.planned]).collect();
        (alternatives, allowed, options)
    }

    fn supply(&self) -> &'a Supply<'a> {
        self.context.supply
    }

    fn suits(&self, target: usize, instance_type: usize) -> bool {
        let node_type = NodeType { target, instance_type };
        self.feasible.contains(node_type)
            && fits(self.size, self.supply().room(node_type))
            && self.ceiling.is_none_or(|ceiling| self.cost(node_type) <= ceiling)
            && self.quotas.covers(self.supply(), node_type)
    }

    fn cost(&self, node_type: NodeType) -> f64 {
        self.supply().cost(node_type, self.size)
    }

    /// Whether a claim may allow both the type and the launch target.
    fn is_harmless(&self, target: usize, instance_type: usize) -> bool {
        self.suits(target, instance_type) || !self.supply().targets[target].offerings.available.contains(instance_type)
    }

    /// How many offerings of the planned capacity type the claim allows.
    fn pools(&self, targets: &[usize], alternatives: &[NodeType]) -> usize {
        let zones = self.supply().zones_of(self.planned.target).filter(|at| targets.contains(at));
        let types = || alternatives.iter().chain([&self.planned]).map(|node_type| node_type.instance_type);
        zones.map(|at| types().filter(|each| self.suits(at, *each)).count()).sum()
    }

    /// Where the claim may launch: every combination of its zones and capacity types.
    fn targets(&self) -> Vec<usize> {
        let (supply, planned) = (self.supply(), self.planned);
        let target = &supply.targets[planned.target];
        if target.is_reserved() {
            return vec![planned.target];
        }
        let offering = &target.offerings.sample;
        let siblings: Vec<_> =
            supply.siblings_of(planned.target).map(|at| (at, &supply.targets[at].offerings.sample)).collect();
        // A spot claim needs a second zone, even if that lacks the planned type or asks much more for it.
        let is_spot = offering.capacity_type == CapacityType::Spot;
        let is_usable = move |at: usize| {
            self.suits(at, planned.instance_type)
                || (is_spot && self.feasible.types_at(at).is_some() && self.is_harmless(at, planned.instance_type))
        };
        let usable = |capacity_type| {
            siblings.iter().filter(move |(at, each)| each.capacity_type == capacity_type && is_usable(*at))
        };
        let is_nearby =
            |target| is_spot || self.cost(NodeType { target, ..planned }) <= MAX_PRICE_RATIO * self.cost(planned);
        let nearby = usable(offering.capacity_type).filter(|(at, _)| is_nearby(*at));
        let zones: BTreeSet<_> = nearby.map(|(_, each)| &each.zone).chain([&offering.zone]).collect();
        let falls_back = is_spot
            && self.ceiling.is_none()
            && zones.iter().all(|zone| usable(CapacityType::OnDemand).any(|(_, each)| each.zone == **zone));
        let is_allowed = |each| each == offering.capacity_type || (falls_back && each == CapacityType::OnDemand);
        let allowed = siblings.iter().filter(|(_, each)| zones.contains(&each.zone) && is_allowed(each.capacity_type));
        allowed.map(|(at, _)| *at).collect()
    }

    /// The other instance types that suit the pods at every launch target where they are available.
    fn alternatives(&self, targets: &[usize]) -> (Vec<NodeType>, DistinctValues<'a>) {
        let (supply, planned) = (self.supply(), self.planned);
        let target = &supply.targets[planned.target];
        let suits_everywhere = |each: usize| targets.iter().all(|at| self.is_harmless(*at, each));
        let is_spot = target.offerings.sample.capacity_type == CapacityType::Spot;
        let has_credits = |node_type| supply.credits_for(node_type, self.size) > 0.0;
        let mut pools = self.pools(targets, &[]);
        let mut distinct = DistinctValues::new(&target.pool);
        distinct.add(supply.instance_type(planned));
        let mut alternatives = Vec::new();
        for node_type in
            self.feasible.fitting(supply, self.quotas, planned.target, self.size).filter(|_| !target.is_reserved())
        {
            let is_short = is_spot && alternatives.len() < ENOUGH_FOR_SPOT;
            let max_cost = if is_short { MAX_SPOT_PRICE_RATIO } else { MAX_PRICE_RATIO } * self.cost(planned);
            // The planned pool may be far cheaper than every other.
            let max_cost = if is_spot && pools < MIN_SPOT_POOLS { f64::INFINITY } else { max_cost };
            // In spot-to-spot consolidation a longer list could launch a type with so many cheaper alternatives that
            // the new node would be consolidated again.
            let max_count = if is_spot && self.ceiling.is_some() { ENOUGH_FOR_SPOT } else { MAX_ALTERNATIVES };
            let is_within_limits = alternatives.len() < max_count && supply.base_cost(node_type) <= max_cost;
            if !is_within_limits && distinct.shortfalls().next().is_none() {
                break;
            }
            if node_type != planned && suits_everywhere(node_type.instance_type) {
                let is_needed = distinct.add(supply.instance_type(node_type));
                // EC2 chooses among spot pools by the instance's price, and knows nothing of CPU credits.
                let is_alike = supply.is_exotic(node_type) == supply.is_exotic(planned)
                    && (!is_spot || has_credits(planned) || !has_credits(node_type));
                if is_needed || (is_within_limits && is_alike && self.cost(node_type) <= max_cost) {
                    alternatives.push(node_type);
                    pools = if pools < MIN_SPOT_POOLS { self.pools(targets, &alternatives) } else { pools };
                }
            }
        }
        alternatives.sort_by(|a, b| self.cost(*a).total_cmp(&self.cost(*b)));
        (alternatives, distinct)
    }

    /// The requests of the DaemonSets that run on every offering that the claim allows. Counting any others would make
    /// the launch reject types that do fit the pods.
    fn min_overhead(&self, targets: &[usize], alternatives: &[NodeType]) -> Resources {
        let types = || alternatives.iter().chain([&self.planned]).map(|node_type| node_type.instance_type);
        let mut total = Resources::new();
        for (at, daemon) in self.context.daemons.iter().enumerate() {
            let runs = |target: &usize| types().all(|each| self.supply().targets[*target].daemons[at].contains(each));
            if targets.iter().all(runs) {
                total += &daemon.needs.requests;
            }
        }
        total
    }
}
