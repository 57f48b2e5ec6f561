//! Keeps each pool at its minimum number of nodes, which may follow a schedule.

use joiner_core::api::Event;
use joiner_core::journal::Why;
use joiner_planner::{Plan, Scenario};

use super::fleet::Candidate;
use super::pass::Pass;
use super::policy::Pool;
use super::static_pools::{self, MAX_ADDED};
use super::{Blocked, Cause, Reason, Stage, begin};
use crate::provisioner::entries;

pub(super) fn grow(pass: &mut Pass) {
    for pool in pass.pools.values().filter(|pool| pool.fault.is_none() && pool.pause.is_none()) {
        let (name, snapshot) = (pool.name(), pass.facts.snapshot);
        let Some(minimum) = pool.minimum.filter(|it| *it > 0 && !snapshot.doubts.pools.contains(name)) else {
            continue;
        };
        let for_pods = pass.pending.nodes.iter().filter(|node| node.pool == name).count();
        let missing = minimum.saturating_sub(static_pools::size(pass, pool) + for_pods).min(MAX_ADDED);
        if missing == 0 {
            continue;
        }
        let (plan, obstacle) = pass.simulation.plan_spare_nodes(name, missing);
        if let Some(obstacle) = obstacle {
            let message = format!("The pool has fewer nodes than its minimum of {minimum}: {obstacle}");
            pass.remind(Event::warning(pool.object, "BelowMinimum", message));
        }
        if plan.nodes.is_empty() {
            continue;
        }
        pass.adopt(&[], &plan);
        let why = Why::new("MinNodes", format!("its NodePool has fewer nodes than its minimum of {minimum}"));
        let create = |node: &joiner_planner::PlannedNode| {
            let claim = node.to_claim(snapshot);
            let entry = entries::planned(&claim, node, snapshot, why.clone());
            begin::create(claim, Reason::Replicas, entry)
        };
        pass.step(Stage::Add, Reason::Replicas, &[]).effects = plan.nodes.iter().map(create).collect();
    }
}

/// Says why, if consolidating the group by this plan would take a pool below its minimum.
pub(super) fn obstacle(pass: &Pass, group: &[&Candidate], plan: &Plan) -> Option<Blocked> {
    group.iter().filter_map(|candidate| candidate.pool).find_map(|pool| {
        let name = pool.name();
        let Some(minimum) = pool.minimum else {
            let blocked = Cause::Policy.because(format!("The minimum of NodePool {name:?} cannot be read"));
            return Some(blocked.mended_by("Mend the annotation that the NodePool's events name"));
        };
        (shortfall(pass, pool, group, plan) > 0).then(|| {
            let blocked = Cause::Policy.because(format!("NodePool {name:?} keeps a minimum of {minimum} node(s) now"));
            blocked.mended_by("Lower the NodePool's joiner/min-nodes, or the number in its joiner/schedule")
        })
    })
}

/// Adds empty replacements to the plan, where it would take a pool below its minimum.
pub(super) fn make_up(pass: &mut Pass, group: &[&Candidate], scenario: &Scenario, plan: &mut Plan) {
    for pool in group.iter().filter_map(|candidate| candidate.pool).filter(|pool| pool.fault.is_none()) {
        let count = shortfall(pass, pool, group, plan);
        if count > 0 && plan.unschedulable.is_empty() {
            pass.add_spare_nodes(scenario, plan, pool.name(), count);
        }
    }
}

/// How many nodes the pool would lack because of this plan.
fn shortfall(pass: &Pass, pool: &Pool, group: &[&Candidate], plan: &Plan) -> usize {
    let Some(minimum) = pool.minimum.filter(|it| *it > 0) else { return 0 };
    let is_own = |candidate: &Candidate| candidate.stored.pool_name() == Some(pool.name());
    let added = plan.nodes.iter().filter(|node| node.pool == pool.name()).count();
    let lost = group.iter().filter(|it| is_own(it)).count().saturating_sub(added);
    // A node that has yet to start may never do so.
    let present = pass.candidates.iter().filter(|it| is_own(it) && it.node.is_some() && pass.is_free(it)).count();
    lost.min((minimum + lost).saturating_sub(present))
}
