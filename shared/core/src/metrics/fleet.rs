//! What each pool runs, and what that costs.

use std::collections::BTreeMap;

use crate::api::{NodeClaim, NodePool};
use crate::keys;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct PoolTotals {
    pub nodes: usize,
    pub price_per_hour: f64,
}

/// Sums the claims that have an instance, by pool. One that is draining is still paid for. `listed_price` serves for
/// those that record no price, as Karpenter's do not.
pub fn pool_totals<'a>(
    pools: &'a [NodePool],
    claims: &'a [NodeClaim],
    listed_price: impl Fn(&NodeClaim) -> Option<f64>,
) -> BTreeMap<Option<&'a str>, PoolTotals> {
    let ours = pools.iter().filter(|pool| pool.spec.template.spec.node_class_ref.is_ec2());
    let mut totals: BTreeMap<_, _> = ours.map(|pool| (Some(pool.name()), PoolTotals::default())).collect();
    for claim in claims.iter().filter(|claim| claim.is_managed() && claim.provider_id().is_some()) {
        let recorded = claim.annotation(keys::PRICE_PER_HOUR).and_then(|text| text.parse::<f64>().ok());
        let price = recorded.filter(|price| price.is_finite() && *price >= 0.0).or_else(|| listed_price(claim));
        let total = totals.entry(claim.pool_name()).or_default();
        total.nodes += 1;
        total.price_per_hour += price.unwrap_or_default();
    }
    totals
}
