//! Whether a move saves enough for the pods that it disturbs.

use std::collections::HashMap;

use jiff::Timestamp;
use joiner_core::keys;
use joiner_core::resources::Resources;
use joiner_core::snapshot::History;
use joiner_planner::Plan;

use super::fleet::Candidate;
use super::load::Change;
use super::payback::{OVERLAP, Payback};
use super::policy::{Consolidation, Saving};
use super::{Blocked, Cause};

/// Under `Balanced`, the share of the pool's price that a move saves must be at least this many times the share of the
/// pool's disruption cost that it incurs.
const LEAST_BALANCED_SCORE: f64 = 0.5;
/// Keeps the rounding of a sum from passing for a saving.
const LEAST_SAVING: f64 = 1e-6;
/// Limits the premium for small pods, which would otherwise keep a nearly empty node all day.
const MAX_TIMES_OWN_REQUESTS: f64 = 3.0;
const PAYBACK: &str = "repaying its cost while its pods are expected to stay";
const CHANGING_LOAD: &str = "the pool's changing load";

pub(super) struct Scale<'a> {
    /// Each pool's price for one unit of its disruption cost.
    units: HashMap<Option<&'a str>, f64>,
    premiums: HashMap<Option<&'a str>, Premium>,
    now: Timestamp,
}

/// What a move must save because its pool's load keeps changing.
struct Premium {
    /// For each unit of disruption cost.
    per_pod: f64,
    /// As a share of the replacements' price. They must repay their overlap before the load changes again.
    for_replacements: f64,
}

/// The least saving that a move must make, in dollars an hour, and the rule that sets it.
#[derive(Clone, Copy)]
pub(super) struct Bar {
    pub saving: f64,
    rule: &'static str,
}

pub(super) fn price(candidates: &[&Candidate]) -> f64 {
    candidates.iter().filter_map(|candidate| candidate.price).sum()
}

/// The candidate's part of what commitments would go on charging once the group is removed by this plan.
pub(super) fn prepaid(candidate: &Candidate, group: &[&Candidate], plan: &Plan) -> f64 {
    -plan.covered * price(&[candidate]) / price(group).max(f64::MIN_POSITIVE)
}

/// The disruption cost of removing these nodes. A node itself counts as one more pod.
pub(super) fn disturbance(candidates: &[&Candidate]) -> f64 {
    candidates.iter().map(|candidate| 1.0 + candidate.cost).sum()
}

/// What the requested part of these nodes costs.
fn price_of_requests(candidates: &[&Candidate]) -> f64 {
    let requested = |candidate: &&Candidate| {
        let mut requests = Resources::new();
        candidate.reschedulable().for_each(|(_, pod)| requests += pod.requests());
        Some(candidate.price? * candidate.shares(&requests).into_iter().fold(0.0, f64::max).min(1.0))
    };
    candidates.iter().filter_map(requested).sum()
}

fn by_pool<'m, 'a>(
    candidates: impl Iterator<Item = &'m Candidate<'a>>,
) -> HashMap<Option<&'a str>, Vec<&'m Candidate<'a>>> {
    let mut pools: HashMap<_, Vec<_>> = HashMap::new();
    candidates.for_each(|candidate| pools.entry(candidate.stored.pool_name()).or_default().push(candidate));
    pools
}

impl<'a> Scale<'a> {
    pub fn of(candidates: &[Candidate<'a>], history: &History, now: Timestamp) -> Self {
        let mut scale = Self { units: HashMap::new(), premiums: HashMap::new(), now };
        for (name, own) in by_pool(candidates.iter().filter(|candidate| !candidate.is_leaving())) {
            scale.units.insert(name, price(&own) / disturbance(&own));
            if let Some(Change { volatility, interval }) = name.and_then(|it| Change::of(history.load.get(it)?, now))
                && own[0].pool.is_some_and(|pool| pool.eviction_cost.is_positive())
            {
                let per_pod = volatility * price_of_requests(&own) / own.iter().map(|it| it.cost).sum::<f64>().max(1.0);
                let for_replacements = volatility * OVERLAP.div_duration_f64(interval);
                scale.premiums.insert(name, Premium { per_pod, for_replacements });
            }
        }
        scale
    }

    /// For a move that launches nothing.
    pub fn bar_to_remove(&self, candidate: &Candidate<'a>) -> Bar {
        self.bar(&[candidate], false)
    }

    pub fn bar_to_replace(&self, candidates: &[&Candidate<'a>]) -> Bar {
        self.bar(candidates, true)
    }

    /// A move's saving is shared among its pools by the price of their nodes, and each pool must find its share enough.
    fn bar(&self, candidates: &[&Candidate<'a>], launches: bool) -> Bar {
        let mut highest = Bar { saving: LEAST_SAVING, rule: keys::MIN_SAVING };
        for (name, own) in by_pool(candidates.iter().copied()) {
            let Some(pool) = own[0].pool.filter(|_| price(&own) > 0.0) else { continue };
            let plain = match pool.min_saving {
                Saving::Share(share) => share * price(&own),
                Saving::DollarsAnHour(dollars) => dollars,
            };
            let pods: f64 = own.iter().map(|candidate| candidate.cost).sum();
            let balanced = self.units.get(&name).filter(|_| pool.consolidation == Consolidation::Balanced);
            let balanced = balanced.map_or(0.0, |unit| LEAST_BALANCED_SCORE * unit * disturbance(&own));
            let payback = own.iter().map(|it| Payback::of(it, self.now)).fold(Payback::default(), Payback::plus);
            let for_change = self.premiums.get(&name).map_or(0.0, |it| it.least_saving(&own, pods, launches));
            for (share, rule) in [
                (plain, keys::MIN_SAVING),
                (pool.min_saving_per_pod * pods, keys::MIN_SAVING_PER_POD),
                (balanced, "the Balanced policy"),
                (payback.least_saving(), PAYBACK),
                (for_change, CHANGING_LOAD),
            ] {
                let saving = share * price(candidates) / price(&own);
                if saving > highest.saving {
                    highest = Bar { saving, rule };
                }
            }
        }
        highest
    }
}

impl Premium {
    /// Dollars an hour. `pods` is the nodes' disruption cost.
    fn least_saving(&self, nodes: &[&Candidate], pods: f64, launches: bool) -> f64 {
        let for_pods = (self.per_pod * pods).min(MAX_TIMES_OWN_REQUESTS * price_of_requests(nodes));
        // The replacements cost the old price less the saving.
        let overlap = if launches { self.for_replacements } else { 0.0 };
        (for_pods + overlap * price(nodes)) / (1.0 + overlap)
    }
}

impl Bar {
    pub fn objection(self, saving: f64) -> Option<Blocked> {
        let Self { saving: least, rule } = self;
        let message = match saving {
            _ if saving >= least => return None,
            ..LEAST_SAVING => "Can't replace with a cheaper node".into(),
            _ => format!("A move would save ${saving:.4} an hour, and {rule} asks for ${least:.4}"),
        };
        let blocked = Cause::NoSaving.because(message);
        Some(match rule {
            _ if saving < LEAST_SAVING => blocked,
            PAYBACK | CHANGING_LOAD => blocked.mended_by("Annotate the NodePool with a shorter joiner/eviction-cost"),
            keys::MIN_SAVING | keys::MIN_SAVING_PER_POD => blocked.mended_by("Lower that annotation on the NodePool"),
            _ => blocked.mended_by("Set the NodePool's consolidationPolicy to WhenEmptyOrUnderutilized"),
        })
    }
}
