//! How many more of each pool's nodes may begin to leave.

use std::collections::HashMap;

use jiff::Timestamp;

use super::fleet::Member;
use super::{Reason, Underway};
use crate::api::condition::{INITIALIZED, INSTANCE_TERMINATING, REGISTERED};
use crate::gate::Pace;
use crate::gate::budget::{self, Limits};
use crate::snapshot::History;

/// By pool. Claims that were written by hand share one.
#[derive(Clone, Debug, Default)]
pub(super) struct Allowances<'a>(HashMap<Option<&'a str>, Allowance>);

#[derive(Clone, Copy, Debug, Default)]
struct Allowance {
    limits: Limits,
    pace: usize,
    /// Of the initialised nodes, which are all that budgets count.
    leaving: usize,
    unready: usize,
    /// Nodes that registered but never initialised, which may run pods all the same.
    others_leaving: usize,
}

fn has(member: &Member, condition: &str) -> bool {
    member.claim.is_true(condition) && !member.claim.is_true(INSTANCE_TERMINATING)
}

fn is_ready(member: &Member) -> bool {
    member.node.is_some_and(|node| node.is_ready)
}

impl<'a> Allowances<'a> {
    pub fn of(members: &'a [Member<'a>], underway: &Underway, history: &History, now: Timestamp) -> Self {
        let mut pools: HashMap<_, Vec<_>> = HashMap::new();
        members.iter().for_each(|member| pools.entry(member.stored.pool_name()).or_default().push(member));
        let mut allowances = Self::default();
        for (name, own) in pools {
            let (pool, counted) = (own[0].pool, Vec::from_iter(own.iter().filter(|it| has(it, INITIALIZED))));
            // A node and its replacement count as one.
            let staying = counted.iter().filter(|it| !it.is_leaving() && !underway.reserves(it.name())).count();
            let remembered = || name.map_or(Some(Vec::new()), |name| history.budgets.get(name).cloned());
            let sizes = pool.map(|it| budget::sizes(it.object)).or_else(remembered);
            let allowance = Allowance {
                limits: pool.map_or(Limits::NONE, |it| Limits::of(it.object, counted.len(), now).unwrap_or_default()),
                // A pool that went before its budgets were noted may have allowed only one.
                pace: sizes.map_or(1, |sizes| budget::pace(&sizes, staying)),
                unready: counted.iter().filter(|it| !is_ready(it)).count(),
                ..Allowance::default()
            };
            allowances.0.insert(name, allowance);
            own.iter().filter(|it| it.is_leaving() || it.record.is_some()).for_each(|it| allowances.spend(it));
        }
        allowances
    }

    pub fn pace(&self, member: &Member) -> usize {
        self.0.get(&member.stored.pool_name()).map_or(1, |allowance| allowance.pace)
    }

    /// For the member's pool. A claim without a node is in no budget.
    pub fn left(&self, member: &Member, reason: Reason) -> usize {
        let Some(allowance) = self.0.get(&member.stored.pool_name()).filter(|_| has(member, REGISTERED)) else {
            return usize::MAX;
        };
        let counts_as = member.pool.map_or(reason, |pool| budget::counts_as(pool.object, reason));
        // Or a broken node would use up the very budget that its repair needs.
        let unready = if reason == Reason::Unhealthy { 0 } else { allowance.unready };
        let by_budgets = allowance.limits.for_reason(counts_as).saturating_sub(allowance.leaving + unready);
        match reason.rule().pace {
            Pace::Budgets => by_budgets,
            Pace::Pool => by_budgets.min(allowance.pace.saturating_sub(allowance.leaving + allowance.others_leaving)),
            Pace::Unlimited => usize::MAX,
        }
    }

    pub fn spend(&mut self, member: &Member<'a>) {
        self.add(member, 1);
    }

    /// As if the member were in no move.
    pub fn refund(&mut self, member: &Member<'a>) {
        self.add(member, -1);
    }

    fn add(&mut self, member: &Member<'a>, change: isize) {
        let Some(allowance) = self.0.get_mut(&member.stored.pool_name()) else { return };
        if has(member, INITIALIZED) {
            allowance.leaving = allowance.leaving.saturating_add_signed(change);
            allowance.unready = allowance.unready.saturating_add_signed(if is_ready(member) { 0 } else { -change });
        } else if has(member, REGISTERED) {
            allowance.others_leaving = allowance.others_leaving.saturating_add_signed(change);
        }
    }

    /// The first of the members that may go together, up to `limit`.
    pub fn first_allowed(
        &self,
        members: impl Iterator<Item = &'a Member<'a>>,
        reason: Reason,
        limit: usize,
    ) -> Vec<&'a Member<'a>> {
        let mut trial = self.clone();
        let is_allowed =
            |member: &&'a Member<'a>| (trial.left(member, reason) > 0).then(|| trial.spend(member)).is_some();
        members.filter(is_allowed).take(limit).collect()
    }
}
