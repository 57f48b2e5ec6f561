//! Which nodes are the best to remove, and so the worst to move pods to.

use std::collections::HashMap;

use jiff::Timestamp;
use joiner_core::catalog::InstanceType;
use joiner_core::labels;
use joiner_core::resources::{EPHEMERAL_STORAGE, PODS, Resources};

use super::fleet::Candidate;
use super::{Facts, due};

/// The price of one unit of each resource, for every instance type that no other type beats on all resources.
type UnitPrices = Vec<Vec<f64>>;

/// Sorts by the money that a node wastes for each pod that its removal would disturb, most first. Nodes that AWS will
/// retire come before all others.
pub(super) fn by_waste<'a>(candidates: &'a [Candidate<'a>], facts: Facts, now: Timestamp) -> Vec<&'a Candidate<'a>> {
    let mut known = HashMap::new();
    let mut waste = |candidate: &'a Candidate| {
        let mut requests = Resources::new();
        candidate.reschedulable().for_each(|(_, pod)| requests += pod.requests());
        [PODS, EPHEMERAL_STORAGE].iter().for_each(|name| requests.remove(name));
        let names: Vec<_> = requests.iter().map(|(name, _)| name.to_owned()).collect();
        let alike = [labels::NODE_POOL, labels::CAPACITY_TYPE, labels::ARCH].map(|key| candidate.claim.label(key));
        let prices = known.entry((alike, names)).or_insert_with_key(|(_, names)| unit_prices(candidate, names, facts));
        let on_type = |units: &Vec<f64>| {
            units.iter().zip(requests.iter()).map(|(unit, (_, it))| unit * it.as_f64()).fold(0.0, f64::max)
        };
        let price = candidate.price.unwrap_or_default();
        price - prices.iter().map(on_type).fold(price, f64::min)
    };
    let mut score =
        |it: &'a Candidate| if due::is_retiring(it, now) { f64::INFINITY } else { waste(it) / (1.0 + it.cost) };
    let mut scored: Vec<_> = candidates.iter().map(|candidate| (score(candidate), candidate)).collect();
    scored.sort_by(|(a, first), (b, second)| b.total_cmp(a).then_with(|| first.name().cmp(second.name())));
    scored.into_iter().map(|(_, candidate)| candidate).collect()
}

/// Covers the types of the node's pool that have its architecture and capacity type, since its pods are likely to
/// accept those.
fn unit_prices(candidate: &Candidate, names: &[String], facts: Facts) -> UnitPrices {
    let Some(allowed) = candidate.pool.and_then(|pool| pool.requirements.as_ref()) else { return Vec::new() };
    let [arch, capacity_type] = [labels::ARCH, labels::CAPACITY_TYPE].map(|key| candidate.claim.label(key));
    let units = |each: &InstanceType| {
        let offerings = each.usable_offerings(allowed).filter(|it| Some(it.capacity_type.as_str()) == capacity_type);
        let price = offerings.map(|offering| offering.price).reduce(f64::min)? + each.extras.price(&each.allocatable);
        Some(names.iter().map(|name| price / each.allocatable.get(name).as_f64()).collect::<Vec<_>>())
    };
    let types = facts.market.types_for(&candidate.claim).iter();
    let types = types
        .filter(|it| arch.is_none_or(|arch| it.requirements.allows(labels::ARCH, arch)) && it.is_compatible(allowed));
    let beats = |a: &Vec<f64>, b: &Vec<f64>| a.iter().zip(b).all(|(a, b)| a <= b);
    let mut best = UnitPrices::new();
    for units in types.filter_map(units) {
        if !best.iter().any(|kept| beats(kept, &units)) {
            best.retain(|kept| !beats(&units, kept));
            best.push(units);
        }
    }
    best
}
