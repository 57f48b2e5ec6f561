//! Detects mass failures. When many nodes are unhealthy the fault is rarely their own, and replacing them would make
//! things worse.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use joiner_core::labels;
use joiner_core::records::failed_check::FailedCheck;

use super::fleet::Candidate;
use super::upkeep;

const POOL_PERCENT: usize = 20;
const FEWEST_IN_A_ZONE: usize = 3;

pub(super) struct Trouble<'a> {
    pools: HashMap<Option<&'a str>, String>,
    /// A zone's trouble stops every pool, since kube-scheduler may still send their pods there.
    zone: Option<String>,
}

impl<'a> Trouble<'a> {
    pub fn among(candidates: &'a [Candidate<'a>], now: Timestamp) -> Self {
        let (mut pools, mut zones) = (HashMap::<_, [usize; 2]>::new(), BTreeMap::<_, [usize; 2]>::new());
        for candidate in candidates.iter().filter(|it| !it.is_leaving() || it.is_reversible()) {
            let Some(node) = candidate.node else { continue };
            // Every node is unready at first.
            let has_started = upkeep::initialized_at(candidate).is_some();
            let is_unhealthy = node.unhealthy_condition.is_some_and(|it| has_started || it.repair_at <= now)
                || FailedCheck::of(candidate.stored).is_some();
            let zone = candidate.stored.label(labels::ZONE).map(|zone| zones.entry(zone).or_default());
            for [all, unhealthy] in zone.into_iter().chain([pools.entry(candidate.stored.pool_name()).or_default()]) {
                (*all, *unhealthy) = (*all + 1, *unhealthy + usize::from(is_unhealthy));
            }
        }
        pools.retain(|_, [all, unhealthy]| *unhealthy > (*all * POOL_PERCENT).div_ceil(100));
        let zone = zones.iter().find(|(_, [all, unhealthy])| *unhealthy >= FEWEST_IN_A_ZONE && unhealthy * 2 > *all);
        let in_pool = || format!("It stays while more than {POOL_PERCENT}% nodes are unhealthy in the nodepool");
        Self {
            pools: pools.into_keys().map(|pool| (pool, in_pool())).collect(),
            zone: zone.map(|(zone, _)| format!("It stays while most nodes in {zone} are unhealthy")),
        }
    }

    pub fn around(&self, candidate: &Candidate<'a>) -> Option<&str> {
        self.pools.get(&candidate.stored.pool_name()).or(self.zone.as_ref()).map(String::as_str)
    }
}
