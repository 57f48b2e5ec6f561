//! Whether a move saves enough for the pods that it disturbs.

use std::collections::HashMap;

use super::fleet::Member;
use super::policy::{Consolidation, MIN_SAVING, MIN_SAVING_PER_POD, Saving};
use super::{Blocked, Cause};

/// `Balanced` wants a share of the pool's price that is at least this much of the share of its disruption cost.
const LEAST_BALANCED_SCORE: f64 = 0.5;
/// Keeps the rounding of a sum from passing for a saving.
const LEAST_SAVING: f64 = 1e-6;

/// Each pool's price for one unit of its disruption cost.
pub(super) struct Scale<'a>(HashMap<Option<&'a str>, f64>);

/// The least saving that a move must make, in dollars an hour, and the rule that sets it.
#[derive(Clone, Copy)]
pub(super) struct Bar {
    pub saving: f64,
    rule: &'static str,
}

pub(super) fn price(members: &[&Member]) -> f64 {
    members.iter().filter_map(|member| member.price).sum()
}

/// A node counts as one more pod.
pub(super) fn disturbance(members: &[&Member]) -> f64 {
    members.iter().map(|member| 1.0 + member.cost).sum()
}

fn by_pool<'m, 'a>(members: impl Iterator<Item = &'m Member<'a>>) -> HashMap<Option<&'a str>, Vec<&'m Member<'a>>> {
    let mut pools: HashMap<_, Vec<_>> = HashMap::new();
    members.for_each(|member| pools.entry(member.stored.pool_name()).or_default().push(member));
    pools
}

impl<'a> Scale<'a> {
    pub fn of(members: &[Member<'a>]) -> Self {
        let pools = by_pool(members.iter().filter(|member| !member.is_leaving())).into_iter();
        Self(pools.map(|(name, own)| (name, price(&own) / disturbance(&own))).collect())
    }

    /// A move's saving is shared among its pools by the price of their nodes, and each pool must find its share enough.
    pub fn bar(&self, members: &[&Member<'a>]) -> Bar {
        let mut highest = Bar { saving: LEAST_SAVING, rule: MIN_SAVING };
        for (name, own) in by_pool(members.iter().copied()) {
            let Some(pool) = own[0].pool.filter(|_| price(&own) > 0.0) else { continue };
            let plain = match pool.min_saving {
                Saving::Share(share) => share * price(&own),
                Saving::DollarsAnHour(dollars) => dollars,
            };
            let per_pod = pool.min_saving_per_pod * own.iter().map(|member| member.cost).sum::<f64>();
            let balanced = self.0.get(&name).filter(|_| pool.consolidation == Consolidation::Balanced);
            let balanced = balanced.map_or(0.0, |unit| LEAST_BALANCED_SCORE * unit * disturbance(&own));
            for (share, rule) in [(plain, MIN_SAVING), (per_pod, MIN_SAVING_PER_POD), (balanced, "the Balanced policy")]
            {
                let saving = share * price(members) / price(&own);
                if saving > highest.saving {
                    highest = Bar { saving, rule };
                }
            }
        }
        highest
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
        Some(Cause::NoSaving.because(message))
    }
}
