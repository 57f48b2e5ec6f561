//! What a launch may fall back on when the planned offering is sold out: other types, zones and capacity types.

use std::collections::BTreeSet;
use std::rc::Rc;

use joiner_core::catalog::CapacityType;
use joiner_core::resources::Resources;

use super::allowance::Allowance;
use super::claim::Terms;
use super::dimensions::fits;
use super::placement::Scene;
use super::purchase::holding;
use super::reach::Reach;
use super::supply::{Machine, Supply};
use super::variety::Variety;

/// An alternative costs at most this many times the planned price. Beyond that, planning afresh is likely cheaper.
const DEAREST_ALTERNATIVE: f64 = 1.5;
const MAX_ALTERNATIVES: usize = 19;
/// A spot request over few types is seldom filled and often interrupted, so it gets more slack until it has enough.
pub(super) const ENOUGH_FOR_SPOT: usize = 14;
const DEAREST_SPOT_ALTERNATIVE: f64 = 3.0;

/// A planned machine, and what its pods need.
pub(super) struct Order<'a> {
    pub scene: Scene<'a>,
    pub planned: Machine,
    pub reach: &'a Reach,
    pub size: &'a [i64],
    /// The most that any launch may cost, where the node is bought only to save money.
    pub ceiling: Option<f64>,
}

impl<'a> Order<'a> {
    /// The alternatives, cheapest first, and the terms of the claim. The node must have no charge on the allowance.
    pub fn place(&self, allowance: &Allowance) -> (Vec<Machine>, Terms) {
        let Scene { supply, snapshot, .. } = self.scene;
        let site = &supply.sites[self.planned.site];
        let mut sites = self.sites();
        let (mut alternatives, mut variety) = self.alternatives(allowance, &sites);
        // A type that `minValues` relies on may not suit in another zone.
        if site.needs_variety() && variety.shortfalls().next().is_some() {
            sites = vec![self.planned.site];
            (alternatives, variety) = self.alternatives(allowance, &sites);
        }
        let offerings = || sites.iter().map(|at| &supply.sites[*at].outlet.offering);
        let zones: BTreeSet<_> = offerings().map(|offering| &offering.zone).collect();
        let capacity_types: BTreeSet<_> = offerings().map(|offering| offering.capacity_type).collect();
        let terms = Terms {
            pool: snapshot.pools.iter().position(|pool| std::ptr::eq(pool, site.pool.object)).unwrap_or_default(),
            template: (*site.template).clone(),
            zones: zones.iter().map(|zone| zone.to_string()).collect(),
            capacity_types: capacity_types.into_iter().collect(),
            reservation: site.outlet.offering.reservation.as_ref().map(|reservation| reservation.id.clone()),
            unmet_min_values: variety.shortfalls().map(|(key, count)| (key.into(), count)).collect(),
            least_overhead: self.least_overhead(&sites, &alternatives),
        };
        (alternatives, terms)
    }

    fn supply(&self) -> &'a Supply<'a> {
        self.scene.supply
    }

    fn suits(&self, site: usize, instance_type: usize) -> bool {
        let machine = Machine { site, instance_type };
        self.reach.contains(machine)
            && fits(self.size, self.supply().room(machine))
            && self.ceiling.is_none_or(|ceiling| self.supply().cost(machine) <= ceiling)
    }

    /// Where the claim may launch: every combination of its zones and capacity types.
    fn sites(&self) -> Vec<usize> {
        let (supply, planned) = (self.supply(), self.planned);
        let site = &supply.sites[planned.site];
        if site.is_reserved() {
            return vec![planned.site];
        }
        let offering = &site.outlet.offering;
        let siblings = supply.sites.iter().enumerate().filter(|(_, each)| Rc::ptr_eq(&each.template, &site.template));
        let siblings: Vec<_> = siblings.map(|(at, each)| (at, &each.outlet.offering)).collect();
        let usable = |capacity_type| {
            let alike = siblings.iter().filter(move |(_, each)| each.capacity_type == capacity_type);
            alike.filter(|(at, _)| self.suits(*at, planned.instance_type))
        };
        let cost_at = |site| supply.cost(Machine { site, ..planned });
        let nearby =
            usable(offering.capacity_type).filter(|(at, _)| cost_at(*at) <= DEAREST_ALTERNATIVE * supply.cost(planned));
        let zones: BTreeSet<_> = nearby.map(|(_, each)| &each.zone).chain([&offering.zone]).collect();
        let falls_back = offering.capacity_type == CapacityType::Spot
            && self.ceiling.is_none()
            && zones.iter().all(|zone| usable(CapacityType::OnDemand).any(|(_, each)| each.zone == **zone));
        let is_allowed = |each| each == offering.capacity_type || (falls_back && each == CapacityType::OnDemand);
        let allowed = siblings.iter().filter(|(_, each)| zones.contains(&each.zone) && is_allowed(each.capacity_type));
        allowed.map(|(at, _)| *at).collect()
    }

    /// Each suits the pods at every site where it is on sale.
    fn alternatives(&self, allowance: &Allowance, sites: &[usize]) -> (Vec<Machine>, Variety<'a>) {
        let (supply, planned) = (self.supply(), self.planned);
        let site = &supply.sites[planned.site];
        let suits_everywhere = |each: usize| {
            sites.iter().all(|at| self.suits(*at, each) || !supply.sites[*at].outlet.available.contains(each))
        };
        let mut variety = Variety::new(&site.pool);
        variety.add(supply.instance_type(planned));
        let mut alternatives = Vec::new();
        for machine in holding(supply, allowance, self.reach, planned.site, self.size).filter(|_| !site.is_reserved()) {
            let is_spot = site.outlet.offering.capacity_type == CapacityType::Spot;
            let is_short = is_spot && alternatives.len() < ENOUGH_FOR_SPOT;
            let dearest = if is_short { DEAREST_SPOT_ALTERNATIVE } else { DEAREST_ALTERNATIVE } * supply.cost(planned);
            // A longer list could launch a type that has enough cheaper ones to be replaced in its turn.
            let most = if is_spot && self.ceiling.is_some() { ENOUGH_FOR_SPOT } else { MAX_ALTERNATIVES };
            let is_welcome = alternatives.len() < most && supply.cost(machine) <= dearest;
            if !is_welcome && variety.shortfalls().next().is_none() {
                break;
            }
            if machine != planned && suits_everywhere(machine.instance_type) {
                let is_needed = variety.add(supply.instance_type(machine));
                if is_needed || (is_welcome && supply.is_exotic(machine) == supply.is_exotic(planned)) {
                    alternatives.push(machine);
                }
            }
        }
        (alternatives, variety)
    }

    /// What the DaemonSets request that run whichever offering is launched. With more, the launch would turn away
    /// types that hold the pods.
    fn least_overhead(&self, sites: &[usize], alternatives: &[Machine]) -> Resources {
        let types = || alternatives.iter().chain([&self.planned]).map(|machine| machine.instance_type);
        let mut total = Resources::new();
        for (at, daemon) in self.scene.daemons.iter().enumerate() {
            let runs = |site: &usize| types().all(|each| self.supply().sites[*site].daemons[at].contains(each));
            if sites.iter().all(runs) {
                total += &daemon.needs.requests;
            }
        }
        total
    }
}
