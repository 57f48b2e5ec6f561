//! How many of a pool's nodes may be leaving at once, by its `spec.disruption.budgets`.

use croner::parser::{CronParser, Seconds, Year};
use jiff::Timestamp;
use joiner_core::api::{Budget, NodePool};
use joiner_core::{duration, keys, records};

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
            if is_active(budget, now).map_err(at_fault)? {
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

/// A budget is active from each time its schedule fires until, but not including, the end of its duration.
fn is_active(budget: &Budget, now: Timestamp) -> Result<bool, String> {
    let (schedule, length) = match (&budget.schedule, &budget.duration) {
        (None, None) => return Ok(true),
        (Some(schedule), Some(length)) => (schedule, duration::parse(length).map_err(|fault| fault.to_string())?),
        _ => return Err("it needs both schedule and duration, or neither".into()),
    };
    let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).sloppy_ranges(true).build();
    let invalid =
        |fault| format!("the schedule {schedule:?} is not five cron fields or a macro such as @daily: {fault}");
    let cron = parser.parse(schedule).map_err(invalid)?;
    let start =
        chrono::DateTime::from_timestamp(now.as_second().saturating_sub(length.as_secs()), 0).unwrap_or_default();
    let never = |_| format!("the schedule {schedule:?} never fires");
    Ok(cron.find_next_occurrence(&start, false).map_err(never)?.timestamp() <= now.as_second())
}
