//! How many more of each pool's nodes may begin to leave.

use std::collections::HashMap;

use jiff::Timestamp;
use joiner_core::api::condition::{INITIALIZED, INSTANCE_TERMINATING, REGISTERED};
use joiner_core::labels;
use joiner_core::reason::Pace;
use joiner_core::records::moves::Underway;
use joiner_core::snapshot::{History, NodeRecord};

use super::Reason;
use super::fleet::Candidate;
use crate::gate::budget::{self, Limits};

/// What is left of each pool's budgets. Claims without a pool share one entry.
#[derive(Clone, Debug, Default)]
pub(super) struct Allowances<'a>(HashMap<Option<&'a str>, Allowance>);

#[derive(Clone, Copy, Debug, Default)]
struct Allowance {
    limits: Limits,
    pace: usize,
    /// Counts only initialised nodes, as budgets do.
    leaving: usize,
    unready: usize,
    /// Leaving nodes that registered but never initialised, and may run pods all the same.
    others_leaving: usize,
}

fn has(candidate: &Candidate, condition: &str) -> bool {
    candidate.claim.is_true(condition) && !candidate.claim.is_true(INSTANCE_TERMINATING)
}

fn is_ready(candidate: &Candidate) -> bool {
    candidate.node.is_some_and(|node| node.is_ready)
}

impl<'a> Allowances<'a> {
    pub fn of(candidates: &'a [Candidate<'a>], underway: &Underway, history: &History, now: Timestamp) -> Self {
        let mut pools: HashMap<_, Vec<_>> = HashMap::new();
        candidates.iter().for_each(|candidate| pools.entry(candidate.stored.pool_name()).or_default().push(candidate));
        let mut allowances = Self::default();
        for (name, own) in pools {
            let (pool, counted) = (own[0].pool, Vec::from_iter(own.iter().filter(|it| has(it, INITIALIZED))));
            // A node and its replacement count as one.
            let remaining = counted.iter().filter(|it| !it.is_leaving() && !underway.reserves(it.name())).count();
            let remembered = || name.map_or(Some(Vec::new()), |name| history.budgets.get(name).cloned());
            let sizes = pool.map(|it| budget::sizes(it.object)).or_else(remembered);
            let allowance = Allowance {
                limits: pool.map_or(Limits::NONE, |it| Limits::of(it.object, counted.len(), now).unwrap_or_default()),
                // A pool that was deleted before its budgets were noted may have allowed only one node at a time.
                pace: sizes.map_or(1, |sizes| budget::pace(&sizes, remaining)),
                unready: counted.iter().filter(|it| !is_ready(it)).count(),
                ..Allowance::default()
            };
            allowances.0.insert(name, allowance);
            own.iter()
                .filter(|it| it.is_leaving() || it.record.is_some() || it.stored.is_rebooting())
                .for_each(|it| allowances.spend(it));
        }
        allowances
    }

    /// Counts a leaving node that has no claim.
    pub fn spend_for(&mut self, node: &'a NodeRecord) {
        let pool = node.labels.get(labels::NODE_POOL).map(String::as_str);
        self.0.entry(pool).and_modify(|allowance| allowance.leaving += 1);
    }

    pub fn pace(&self, candidate: &Candidate) -> usize {
        self.0.get(&candidate.stored.pool_name()).map_or(1, |allowance| allowance.pace)
    }

    /// How many more nodes of the candidate's pool may leave. A claim without a node counts against no budget.
    pub fn left(&self, candidate: &Candidate, reason: Reason) -> usize {
        let Some(allowance) = self.0.get(&candidate.stored.pool_name()).filter(|_| has(candidate, REGISTERED)) else {
            return usize::MAX;
        };
        let counts_as = candidate.pool.map_or(reason, |pool| budget::counts_as(pool.object, reason));
        // Unready nodes do not count against repairs, or a broken node would use up the budget that its own repair
        // needs.
        let unready = if reason == Reason::Unhealthy { 0 } else { allowance.unready };
        let by_budgets = allowance.limits.for_reason(counts_as).saturating_sub(allowance.leaving + unready);
        match reason.rule().pace {
            Pace::Budgets => by_budgets,
            Pace::Pool => by_budgets.min(allowance.pace.saturating_sub(allowance.leaving + allowance.others_leaving)),
            Pace::Unlimited => usize::MAX,
        }
    }

    pub fn spend(&mut self, candidate: &Candidate<'a>) {
        self.add(candidate, 1);
    }

    /// Gives back the candidate's place in the budgets, as if it were in no move.
    pub fn refund(&mut self, candidate: &Candidate<'a>) {
        self.add(candidate, -1);
    }

    fn add(&mut self, candidate: &Candidate<'a>, change: isize) {
        let Some(allowance) = self.0.get_mut(&candidate.stored.pool_name()) else { return };
        if has(candidate, INITIALIZED) {
            allowance.leaving = allowance.leaving.saturating_add_signed(change);
            allowance.unready = allowance.unready.saturating_add_signed(if is_ready(candidate) { 0 } else { -change });
        } else if has(candidate, REGISTERED) {
            allowance.others_leaving = allowance.others_leaving.saturating_add_signed(change);
        }
    }

    /// The first candidates that the budgets allow to leave together, up to `limit`.
    pub fn first_allowed(
        &self,
        candidates: impl Iterator<Item = &'a Candidate<'a>>,
        reason: Reason,
        limit: usize,
    ) -> Vec<&'a Candidate<'a>> {
        let mut trial = self.clone();
        let is_allowed = |candidate: &&'a Candidate<'a>| {
            (trial.left(candidate, reason) > 0).then(|| trial.spend(candidate)).is_some()
        };
        candidates.filter(is_allowed).take(limit).collect()
    }
}
