//! How many of a pool's nodes may be leaving at once, by its `spec.disruption.budgets`.

use jiff::Timestamp;
use joiner_core::api::{Budget, NodePool};
use joiner_core::{keys, records, schedule};

use super::{Pace, Reason};

const DEFAULT_NODES: &str = "10%";
/// The reasons that a budget can name.
const REASONS: [Reason; 4] = [Reason::Empty, Reason::Underutilized, Reason::Drifted, Reason::Unhealthy];

/// What the budgets that are active allow.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Limits {
    /// For each of [`REASONS`].
    by_reason: [usize; 4],
}

impl Limits {
    /// The limits of a pool that is gone.
    pub const NONE: Self = Self { by_reason: [usize::MAX; 4] };

    /// The error says why the budgets cannot be read, in which case they allow nothing.
    pub fn of(pool: &NodePool, nodes: usize, now: Timestamp) -> Result<Self, String> {
        let mut limits = Self::NONE;
        let default = [Budget::default()];
        for (index, budget) in pool.spec.disruption.budgets.as_deref().unwrap_or(&default).iter().enumerate() {
            let at_fault = |fault| format!("spec.disruption.budgets[{index}]: {fault}");
            let allowed = count(size(budget), nodes).map_err(at_fault)?;
            let reasons = budget.reasons.as_deref().unwrap_or_default();
            if let Some(unknown) = reasons.iter().find(|it| REASONS.iter().all(|known| known.as_str() != *it)) {
                return Err(at_fault(format!("{unknown:?} is none of {}", REASONS.map(Reason::as_str).join(", "))));
            }
            // A budget that names no reasons applies only to the reasons that are paced by budgets.
            let applies = |reason: Reason| match reasons {
                [] => reason.rule().pace == Pace::Budgets,
                named => named.iter().any(|it| it == reason.as_str()),
            };
            if is_active(budget, pool, now).map_err(at_fault)? {
                let each = limits.by_reason.iter_mut().zip(REASONS).filter(|(_, reason)| applies(*reason));
                each.for_each(|(limit, _)| *limit = allowed.min(*limit));
            }
        }
        Ok(limits)
    }

    pub fn for_reason(self, reason: Reason) -> usize {
        REASONS.iter().position(|each| *each == reason).map_or(usize::MAX, |at| self.by_reason[at])
    }
}

/// Whether the budgets allow no node for the reason now, however large the pool.
pub(crate) fn is_closed(pool: &NodePool, reason: Reason, now: Timestamp) -> bool {
    Limits::of(pool, 1, now).unwrap_or_default().for_reason(reason) == 0
}

/// Budgets cannot name expiry. A pool can opt in to drift's budgets for it, since both replace a node that works.
pub(crate) fn counts_as(pool: &NodePool, reason: Reason) -> Reason {
    let is_chosen = records::is_set(pool, keys::EXPIRY_RESPECTS_BUDGETS);
    if reason == Reason::Expired && is_chosen { Reason::Drifted } else { reason }
}

/// The `nodes` of each of the pool's budgets, which is all that its pace depends on.
pub(crate) fn sizes(pool: &NodePool) -> Vec<String> {
    pool.spec.disruption.budgets.iter().flatten().map(|budget| size(budget).to_owned()).collect()
}

/// The smallest budget that is not zero, whatever its reasons and schedule.
pub(crate) fn pace(sizes: &[String], nodes: usize) -> usize {
    let positive = |size: &str| count(size, nodes.max(1)).ok().filter(|count| *count > 0);
    sizes.iter().filter_map(|size| positive(size)).min().or(positive(DEFAULT_NODES)).unwrap_or(1)
}

fn size(budget: &Budget) -> &str {
    budget.nodes.as_deref().unwrap_or(DEFAULT_NODES)
}

fn count(size: &str, nodes: usize) -> Result<usize, String> {
    let count = match size.strip_suffix('%') {
        Some(percent) => percent.parse().ok().filter(|it| *it <= 100).map(|it: usize| (nodes * it).div_ceil(100)),
        None => size.parse().ok(),
    };
    count.ok_or_else(|| format!("nodes is {size:?}, not a number or a percentage"))
}

fn is_active(budget: &Budget, pool: &NodePool, now: Timestamp) -> Result<bool, String> {
    match (&budget.schedule, &budget.duration) {
        (None, None) => Ok(true),
        (Some(cron), Some(length)) => schedule::is_active(cron, length, &schedule::time_zone(pool)?, now),
        _ => Err("it needs both schedule and duration, or neither".into()),
    }
}
