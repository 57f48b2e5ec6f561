//! Chooses what a launch may fall back on when the planned offering is unavailable: other instance types, zones and
//! capacity types.

use std::collections::BTreeSet;
use std::rc::Rc;

use joiner_core::catalog::CapacityType;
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
pub(crate) const ENOUGH_FOR_SPOT: usize = 14;
const MAX_SPOT_PRICE_RATIO: f64 = 3.0;

/// A planned node type, and what the node's pods need of any alternative.
pub(crate) struct LaunchRequest<'a> {
    pub context: Context<'a>,
    pub planned: NodeType,
    pub feasible: &'a NodeTypeSet,
    pub size: &'a [i64],
    /// The most that the launch may cost an hour. Consolidation sets it, so that no fallback cancels the saving.
    pub ceiling: Option<f64>,
}

impl<'a> LaunchRequest<'a> {
    /// The alternatives, cheapest first, and the options for the claim. Refund the node's quotas before calling this.
    pub fn resolve(&self, quotas: &Quotas) -> (Vec<NodeType>, ClaimOptions) {
        let Context { supply, snapshot, .. } = self.context;
        let target = &supply.targets[self.planned.target];
        let mut targets = self.targets();
        let (mut alternatives, mut distinct) = self.alternatives(quotas, &targets);
        // A type that `minValues` relies on may not suit the pods in another zone, so give up the other zones first.
        if target.enforces_min_values() && distinct.shortfalls().next().is_some() {
            targets = vec![self.planned.target];
            (alternatives, distinct) = self.alternatives(quotas, &targets);
        }
        let offerings = || targets.iter().map(|at| &supply.targets[*at].offerings.sample);
        let zones: BTreeSet<_> = offerings().map(|offering| &offering.zone).collect();
        let capacity_types: BTreeSet<_> = offerings().map(|offering| offering.capacity_type).collect();
        let options = ClaimOptions {
            pool: snapshot.pools.iter().position(|pool| std::ptr::eq(pool, target.pool.object)).unwrap_or_default(),
            label_choice: (*target.label_choice).clone(),
            zones: zones.iter().map(|zone| zone.to_string()).collect(),
            capacity_types: capacity_types.into_iter().collect(),
            reservation: target.offerings.sample.reservation.as_ref().map(|reservation| reservation.id.clone()),
            unmet_min_values: distinct.shortfalls().map(|(key, count)| (key.into(), count)).collect(),
            min_overhead: self.min_overhead(&targets, &alternatives),
        };
        (alternatives, options)
    }

    fn supply(&self) -> &'a Supply<'a> {
        self.context.supply
    }

    fn suits(&self, target: usize, instance_type: usize) -> bool {
        let node_type = NodeType { target, instance_type };
        self.feasible.contains(node_type)
            && fits(self.size, self.supply().room(node_type))
            && self.ceiling.is_none_or(|ceiling| self.supply().cost(node_type) <= ceiling)
    }

    /// Where the claim may launch: every combination of its zones and capacity types.
    fn targets(&self) -> Vec<usize> {
        let (supply, planned) = (self.supply(), self.planned);
        let target = &supply.targets[planned.target];
        if target.is_reserved() {
            return vec![planned.target];
        }
        let offering = &target.offerings.sample;
        let siblings =
            supply.targets.iter().enumerate().filter(|(_, each)| Rc::ptr_eq(&each.label_choice, &target.label_choice));
        let siblings: Vec<_> = siblings.map(|(at, each)| (at, &each.offerings.sample)).collect();
        let usable = |capacity_type| {
            let alike = siblings.iter().filter(move |(_, each)| each.capacity_type == capacity_type);
            alike.filter(|(at, _)| self.suits(*at, planned.instance_type))
        };
        let cost_at = |target| supply.cost(NodeType { target, ..planned });
        let nearby =
            usable(offering.capacity_type).filter(|(at, _)| cost_at(*at) <= MAX_PRICE_RATIO * supply.cost(planned));
        let zones: BTreeSet<_> = nearby.map(|(_, each)| &each.zone).chain([&offering.zone]).collect();
        let falls_back = offering.capacity_type == CapacityType::Spot
            && self.ceiling.is_none()
            && zones.iter().all(|zone| usable(CapacityType::OnDemand).any(|(_, each)| each.zone == **zone));
        let is_allowed = |each| each == offering.capacity_type || (falls_back && each == CapacityType::OnDemand);
        let allowed = siblings.iter().filter(|(_, each)| zones.contains(&each.zone) && is_allowed(each.capacity_type));
        allowed.map(|(at, _)| *at).collect()
    }

    /// The other instance types that suit the pods at every launch target where they are available.
    fn alternatives(&self, quotas: &Quotas, targets: &[usize]) -> (Vec<NodeType>, DistinctValues<'a>) {
        let (supply, planned) = (self.supply(), self.planned);
        let target = &supply.targets[planned.target];
        let suits_everywhere = |each: usize| {
            targets.iter().all(|at| self.suits(*at, each) || !supply.targets[*at].offerings.available.contains(each))
        };
        let mut distinct = DistinctValues::new(&target.pool);
        distinct.add(supply.instance_type(planned));
        let mut alternatives = Vec::new();
        for node_type in
            self.feasible.fitting(supply, quotas, planned.target, self.size).filter(|_| !target.is_reserved())
        {
            let is_spot = target.offerings.sample.capacity_type == CapacityType::Spot;
            let is_short = is_spot && alternatives.len() < ENOUGH_FOR_SPOT;
            let max_cost = if is_short { MAX_SPOT_PRICE_RATIO } else { MAX_PRICE_RATIO } * supply.cost(planned);
            // In spot-to-spot consolidation a longer list could launch a type with so many cheaper alternatives that
            // the new node would be consolidated again.
            let max_count = if is_spot && self.ceiling.is_some() { ENOUGH_FOR_SPOT } else { MAX_ALTERNATIVES };
            let is_within_limits = alternatives.len() < max_count && supply.cost(node_type) <= max_cost;
            if !is_within_limits && distinct.shortfalls().next().is_none() {
                break;
            }
            if node_type != planned && suits_everywhere(node_type.instance_type) {
                let is_needed = distinct.add(supply.instance_type(node_type));
                if is_needed || (is_within_limits && supply.is_exotic(node_type) == supply.is_exotic(planned)) {
                    alternatives.push(node_type);
                }
            }
        }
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
