//! Replaces the nodes that must go, whatever that costs.

use std::collections::VecDeque;

use jiff::SignedDuration;
use joiner_core::api::condition::{DRIFTED, NODE_REGISTRATION_HEALTHY};
use joiner_planner::{Plan, Scenario};

use super::eligibility::{goes_without_room, is_urgent, is_within_budget, keep, may_begin};
use super::fleet::Candidate;
use super::pass::{Pass, lack_of_room};
use super::policy::Pool;
use super::{Blocked, Cause, Reason, backoff, begin, due, minimum, static_pools, upkeep};

/// A pod that went pending this recently may have come from a node that was terminated before its replacement.
const RECENTLY: SignedDuration = SignedDuration::from_mins(20);

/// Begins moves for the nodes that are due for this reason, longest due first.
pub(super) fn due(pass: &mut Pass, reason: Reason) {
    let mut all: Vec<_> = pass.candidates.iter().filter_map(|it| Some((due::at(pass, it, reason)?, it))).collect();
    all.sort_by_key(|(time, candidate)| (*time, !candidate.is_empty()));
    let count = all.partition_point(|(time, _)| *time <= pass.now);
    if let Some((next, _)) = all.get(count) {
        pass.requeue_at(*next);
    }
    replace(pass, reason, all[..count].iter().map(|(_, candidate)| *candidate).collect());
}

pub(super) fn drifted(pass: &mut Pass) {
    let mut drifted: Vec<_> = pass.candidates.iter().filter(|candidate| candidate.claim.is_true(DRIFTED)).collect();
    drifted
        .sort_by_key(|candidate| (!candidate.is_empty(), candidate.claim.condition(DRIFTED).and_then(|it| it.since())));
    replace(pass, Reason::Drifted, drifted.into());
}

fn replace<'a>(pass: &mut Pass<'a>, reason: Reason, mut queue: VecDeque<&'a Candidate<'a>>) {
    queue.retain(|candidate| may_begin(pass, candidate, reason));
    let allowed = pass.allowances.first_allowed(queue.iter().copied(), reason, usize::MAX).len();
    // Nodes share a move only if the pass cannot afford a plan for each. A third of the effort is left for
    // consolidation.
    let size = (allowed * 3).div_ceil(pass.trials_left().max(1) * 2).max(1);
    while let Some(&first) = queue.front() {
        let needs_plan = !first.is_static() && pass.is_in_use(first);
        let obstacle = if pass.expects_pods(first, reason) && !is_urgent(reason) {
            Some(Cause::Nominated.because("Node is nominated for a pending pod"))
        } else if needs_plan && pass.yields_to_provisioner && !is_urgent(reason) {
            Some(Cause::PendingPods.because("Pods that wait for a node go first"))
        } else {
            (needs_plan && pass.trials_left() == 0)
                .then(|| Cause::Untried.because("This reconcile had no time left for it"))
        };
        if !is_within_budget(pass, first, reason)
            || obstacle.map(|blocked| keep(pass, first, reason, blocked)).is_some()
        {
            queue.pop_front();
        } else if backoff::has_failed(first, pass.now) && goes_without_room(pass, first, reason) {
            // The node's replacement has failed once, and there is no time to wait for another.
            begin::without_room(pass, reason, first, Some(&Cause::NoRoom.because("Its replacement failed")));
            queue.pop_front();
        } else if let Some(pool) = first.pool.filter(|_| first.is_static()) {
            match static_pools::replacement(pass, pool) {
                Ok(claim) => begin::one_for_one(pass, reason, first, claim),
                Err(blocked) if blocked.cause == Cause::NoRoom => end_first_or_keep(pass, first, reason, blocked),
                Err(blocked) => keep(pass, first, reason, blocked),
            }
            queue.pop_front();
        } else {
            let others = queue.iter().copied().filter(|candidate| !candidate.is_static());
            let group = pass.allowances.first_allowed(others, reason, if needs_plan { size } else { 1 });
            let settled = try_group(pass, reason, &group);
            queue.retain(|candidate| !settled.contains(&candidate.name()));
        }
    }
}

/// Returns the nodes that need no further try: the whole group on success, or else those whose pods had no room.
fn try_group<'a>(pass: &mut Pass<'a>, reason: Reason, group: &[&'a Candidate<'a>]) -> Vec<&'a str> {
    let mut plan = plan_for(pass, reason, group);
    let stuck: Vec<_> =
        group.iter().filter_map(|candidate| Some((*candidate, lack_of_room(candidate, &plan)?))).collect();
    if stuck.is_empty() {
        if matches!(reason, Reason::Drifted | Reason::Expired) {
            let scenario = pass.scenario(group, reason);
            minimum::make_up(pass, group, &scenario, &mut plan);
        }
        begin::planned(pass, reason, group, plan);
        return group.iter().map(|candidate| candidate.name()).collect();
    }
    let names = stuck.iter().map(|(candidate, _)| candidate.name()).collect();
    stuck.into_iter().for_each(|(candidate, blocked)| end_first_or_keep(pass, candidate, reason, blocked));
    names
}

/// Pods go to other drifted nodes only if nothing else will do, since they would soon be evicted again.
fn plan_for<'a>(pass: &mut Pass<'a>, reason: Reason, group: &[&'a Candidate<'a>]) -> Plan {
    let anywhere = pass.scenario(group, reason);
    let mut for_good = anywhere.clone();
    let drifted = pass.candidates.iter().filter(|candidate| candidate.claim.is_true(DRIFTED));
    drifted.filter_map(|candidate| pass.host(candidate)).for_each(|host| for_good.destinations.remove(host));
    let plan = pass.simulate(&for_good);
    if plan.unschedulable.is_empty() || for_good.destinations == anywhere.destinations {
        plan
    } else {
        pass.simulate(&anywhere)
    }
}

/// Terminates the node before its replacement if its own slot, in a full reservation or under a static pool's limit,
/// may be all that is lacking. Otherwise records it as blocked.
fn end_first_or_keep<'a>(pass: &mut Pass<'a>, candidate: &'a Candidate<'a>, reason: Reason, blocked: Blocked) {
    let fits_in_own_slot = |pass: &mut Pass<'a>| {
        pass.facts.market.slot_of(candidate.stored).is_some_and(|market| {
            pass.simulate(&Scenario { market: &market, ..pass.scenario(&[candidate], reason) }).unschedulable.is_empty()
        })
    };
    // A node that is not ready serves nobody while it waits.
    let is_dead = reason == Reason::Unhealthy && candidate.node.is_some_and(|node| !node.is_ready);
    let may = candidate.pool.is_some_and(|pool| (pool.terminates_first || is_dead) && is_at_rest(pass, pool));
    let ends_first = may && (candidate.is_static() || fits_in_own_slot(pass));
    begin::without_room(pass, reason, candidate, (!ends_first).then_some(&blocked));
}

/// Only one node at a time is terminated before its replacement, and only once the previous one has been replaced. A
/// bad image then costs one node.
fn is_at_rest(pass: &Pass, pool: &Pool) -> bool {
    let own = || pass.candidates.iter().filter(|candidate| candidate.claim.pool_name() == Some(pool.name()));
    let stranded = pass.pending.unschedulable.iter().flat_map(|group| &group.pods);
    let mut stranded_since = stranded.filter_map(|pod| pass.facts.snapshot.pod(*pod).created);
    own().all(|candidate| pass.is_free(candidate) && upkeep::initialized_at(candidate).is_some())
        && pool.object.spec.replicas.is_none_or(|replicas| own().count() as i64 >= replicas)
        && !pool.object.condition(NODE_REGISTRATION_HEALTHY).is_some_and(|health| health.is_false())
        && !stranded_since.any(|since| pass.now.duration_since(since) < RECENTLY)
}
