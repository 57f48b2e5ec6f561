//! How many more of each pool's nodes its budgets let a look disrupt.

use std::collections::HashMap;

use croner::parser::{CronParser, Seconds, Year};
use jiff::Timestamp;

use super::Reason;
use super::fleet::Member;
use crate::api::condition::{INITIALIZED, INSTANCE_TERMINATING};
use crate::api::{Budget, NodePool};
use crate::duration;

const DEFAULT_NODES: &str = "10%";
const REASONS: [Reason; 4] = [Reason::Empty, Reason::Underutilized, Reason::Drifted, Reason::Unhealthy];

#[derive(Clone, Debug, Default)]
pub(super) struct Allowances<'a>(HashMap<&'a str, Allowance>);

#[derive(Clone, Copy, Debug, Default)]
struct Allowance {
    /// For each of [`REASONS`].
    most: [usize; 4],
    total: usize,
    leaving: usize,
    unready: usize,
}

fn counts(member: &Member) -> bool {
    member.claim.is_true(INITIALIZED) && !member.claim.is_true(INSTANCE_TERMINATING)
}

fn is_ready(member: &Member) -> bool {
    member.node.is_some_and(|node| node.is_ready)
}

impl<'a> Allowances<'a> {
    pub fn of(members: &'a [Member<'a>], now: Timestamp) -> Self {
        let mut pools: HashMap<&str, (&NodePool, Allowance)> = HashMap::new();
        for (member, pool) in members.iter().filter(|it| counts(it)).filter_map(|it| Some((it, it.pool?.object))) {
            let (_, allowance) = pools.entry(pool.name()).or_insert((pool, Allowance::default()));
            allowance.total += 1;
            if member.is_leaving() || member.record.is_some() {
                allowance.leaving += 1;
            } else if !is_ready(member) {
                allowance.unready += 1;
            }
        }
        let allowances = pools.into_iter().map(|(name, (pool, allowance))| {
            (name, Allowance { most: most(pool, allowance.total, now).unwrap_or_default(), ..allowance })
        });
        Self(allowances.collect())
    }

    /// For the member's pool. A node that never initialised is in no budget.
    pub fn left(&self, member: &Member, reason: Reason) -> usize {
        if !counts(member) {
            return usize::MAX;
        }
        let Some(allowance) = member.claim.pool_name().and_then(|name| self.0.get(name)) else { return 0 };
        let Some(at) = REASONS.iter().position(|each| *each == reason) else { return usize::MAX };
        // Or a broken node would use up the very budget that its repair needs.
        let unready = if reason == Reason::Unhealthy { 0 } else { allowance.unready };
        allowance.most[at].saturating_sub(allowance.leaving + unready)
    }

    pub fn spend(&mut self, member: &Member) {
        if let Some(allowance) = self.of_pool(member) {
            allowance.leaving += 1;
        }
    }

    /// As if the member were in no move.
    pub fn refund(&mut self, member: &Member) {
        if let Some(allowance) = self.of_pool(member) {
            allowance.leaving = allowance.leaving.saturating_sub(1);
            allowance.unready += usize::from(!is_ready(member));
        }
    }

    /// The first of the members that the budgets allow together, up to `most`.
    pub fn first_allowed<'m>(
        &self,
        members: impl Iterator<Item = &'m Member<'m>>,
        reason: Reason,
        most: usize,
    ) -> Vec<&'m Member<'m>> {
        let mut trial = self.clone();
        let is_allowed = |member: &&Member| (trial.left(member, reason) > 0).then(|| trial.spend(member)).is_some();
        members.filter(is_allowed).take(most).collect()
    }

    fn of_pool(&mut self, member: &Member) -> Option<&mut Allowance> {
        let name = member.claim.pool_name().filter(|_| counts(member))?;
        self.0.get_mut(name)
    }
}

/// Why the pool's budgets cannot be read, and so allow nothing.
pub(super) fn fault(pool: &NodePool, now: Timestamp) -> Option<String> {
    most(pool, 0, now).err()
}

fn most(pool: &NodePool, total: usize, now: Timestamp) -> Result<[usize; 4], String> {
    let mut most = [usize::MAX; 4];
    let default = [Budget::default()];
    for (index, budget) in pool.spec.disruption.budgets.as_deref().unwrap_or(&default).iter().enumerate() {
        let at_fault = |fault| format!("spec.disruption.budgets[{index}]: {fault}");
        let (nodes, reasons) = (nodes(budget, total).map_err(at_fault)?, budget.reasons.as_deref().unwrap_or_default());
        if let Some(unknown) = reasons.iter().find(|it| REASONS.iter().all(|known| known.as_str() != *it)) {
            return Err(at_fault(format!("{unknown:?} is none of {}", REASONS.map(Reason::as_str).join(", "))));
        }
        if is_active(budget, now).map_err(at_fault)? {
            let applies = |reason: Reason| reasons.is_empty() || reasons.iter().any(|it| it == reason.as_str());
            most.iter_mut().zip(REASONS).filter(|(_, it)| applies(*it)).for_each(|(most, _)| *most = nodes.min(*most));
        }
    }
    Ok(most)
}

fn nodes(budget: &Budget, total: usize) -> Result<usize, String> {
    let text = budget.nodes.as_deref().unwrap_or(DEFAULT_NODES);
    let nodes = match text.strip_suffix('%') {
        Some(percent) => percent.parse().ok().filter(|it| *it <= 100).map(|it: usize| (total * it).div_ceil(100)),
        None => text.parse().ok(),
    };
    nodes.ok_or_else(|| format!("nodes is {text:?}, not a number or a percentage"))
}

/// From each firing until, but not including, the end of its duration.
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
