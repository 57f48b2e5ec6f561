//! Whether a node is a candidate for a move, and what the gate says of it.

use jiff::{SignedDuration, Timestamp};
use joiner_core::api::Event;
use joiner_core::api::annotations::{DO_NOT_DISRUPT, DO_NOT_REPAIR};
use joiner_core::api::condition::{CONSOLIDATABLE, REGISTERED};
use joiner_core::records::moves::is_forced;
use joiner_core::{duration, labels, pod};

use super::fleet::Candidate;
use super::pass::Pass;
use super::policy::Consolidation;
use super::{Blocked, Cause, Reason, backoff, due, repeats, upkeep};
use crate::garbage;
use crate::gate::{self, Permit, PodObstacles};

/// How long a node that has just opened is left for the pods that it was launched for.
const NOMINATION: SignedDuration = SignedDuration::from_secs(20);
/// An empty node is left untainted for this long, since the next pod is often on its way.
const EMPTY_FOR: SignedDuration = SignedDuration::from_secs(15);
/// In a busy cluster some wait ends at every moment. One pass serves all that have ended, so passes are spaced out.
const SHORTEST_PAUSE: SignedDuration = SignedDuration::from_secs(10);

/// Whether a move may begin with the candidate, leaving room and budgets aside. If not, records why it is blocked.
pub(super) fn may_begin<'a>(pass: &mut Pass<'a>, candidate: &Candidate<'a>, reason: Reason) -> bool {
    // A deleted pool's node goes for that reason, unless another is more pressing.
    let goes_with_pool = candidate.leaving.is_some_and(|it| !it.is_started)
        && !is_urgent(reason)
        && !matches!(reason, Reason::PoolDeleted | Reason::Replicas);
    if pass.is_taken(candidate) || goes_with_pool {
        return false;
    }
    let obstacle = state_obstacle(pass, candidate, reason)
        .or_else(|| policy_obstacle(pass, candidate, reason))
        .or_else(|| ask(pass, candidate, reason, None, false).err())
        .or_else(|| wait(pass, candidate, reason))
        .or_else(|| (reason == Reason::Underutilized).then(|| repeats::obstacle(pass, candidate))?)
        .or_else(|| {
            backoff::obstacle(candidate, pass.now)
                .filter(|_| reason != Reason::Empty && !goes_without_room(pass, candidate, reason))
        })
        .or_else(|| {
            pass.workloads.admit_one_at_a_time(candidate).filter(|_| !goes_without_room(pass, candidate, reason))
        });
    obstacle.map(|blocked| keep(pass, candidate, reason, blocked)).is_none()
}

/// Whether the pool's budgets allow the candidate to go. If not, records it as blocked.
pub(super) fn is_within_budget<'a>(pass: &mut Pass<'a>, candidate: &Candidate<'a>, reason: Reason) -> bool {
    if pass.allowances.left(candidate, reason) > 0 {
        return true;
    }
    let Err(blocked) = ask(pass, candidate, reason, None, true) else { return true };
    if let Some(pool) = candidate.pool {
        pass.remind(Event::normal(pool.object, "DisruptionBlocked", &blocked.message));
    }
    keep(pass, candidate, reason, blocked);
    false
}

/// Records the candidate as blocked. The message also says why the node is due, if it is.
pub(super) fn keep(pass: &mut Pass, candidate: &Candidate, reason: Reason, mut blocked: Blocked) {
    if let Some(why_due) = due::why_due(candidate, reason) {
        blocked.message = format!("{why_due}. {}", blocked.message);
    }
    pass.keep(candidate, Blocked { reason: Some(reason), ..blocked });
}

/// Asks the gate whether the candidate may go. `no_room` names a pod that a plan found no place for.
pub(super) fn ask<'a>(
    pass: &Pass<'a>,
    candidate: &Candidate<'a>,
    reason: Reason,
    no_room: Option<&Blocked>,
    is_at_limit: bool,
) -> Result<Permit, Blocked> {
    gate::check(reason, gate::Step::Start(gate::Start { is_at_limit, ..request(pass, candidate, reason, no_room) }))
}

/// Asks the gate about a node whose pool lets it terminate before its replacement starts.
pub(super) fn ask_to_end_first<'a>(
    pass: &Pass<'a>,
    candidate: &Candidate<'a>,
    reason: Reason,
    is_at_limit: bool,
) -> Result<Permit, Blocked> {
    gate::check(
        reason,
        gate::Step::Start(gate::Start { is_at_limit, is_forced: true, ..request(pass, candidate, reason, None) }),
    )
}

/// Every obstacle but those of its pods. The gate names one at a time, so it is shown each fact alone.
pub(super) fn all_of_node<'a>(pass: &mut Pass<'a>, candidate: &Candidate<'a>, reason: Reason) -> Vec<Blocked> {
    let (all, none) = (request(pass, candidate, reason, None), without_obstacles(pass, candidate, reason));
    let each = [
        gate::Start { is_crd_deleting: all.is_crd_deleting, ..none },
        gate::Start { doubt: all.doubt, ..none },
        gate::Start { is_paused: all.is_paused, ..none },
        gate::Start { shifted_zone: all.shifted_zone, ..none },
        gate::Start { mass_trouble: all.mass_trouble, ..none },
        gate::Start { has_do_not_disrupt: all.has_do_not_disrupt, has_do_not_repair: all.has_do_not_repair, ..none },
        gate::Start { no_room: all.no_room, ..none },
        gate::Start { is_at_limit: pass.allowances.left(candidate, reason) == 0, ..none },
    ];
    let mut found = Vec::from_iter(policy_obstacle(pass, candidate, reason));
    found.extend(each.into_iter().filter_map(|facts| gate::check(reason, gate::Step::Start(facts)).err()));
    found.extend(wait(pass, candidate, reason).into_iter().chain(backoff::obstacle(candidate, pass.now)));
    found
}

pub(super) fn of_pods<'a>(
    pass: &Pass<'a>,
    candidate: &Candidate<'a>,
    reason: Reason,
    pods: &PodObstacles,
) -> Option<Blocked> {
    gate::check(
        reason,
        gate::Step::Start(gate::Start { pods: Some(pods), ..without_obstacles(pass, candidate, reason) }),
    )
    .err()
}

/// Only the facts that can lift an obstacle.
fn without_obstacles<'a>(pass: &Pass<'a>, candidate: &Candidate<'a>, reason: Reason) -> gate::Start<'static> {
    let gate::Start { is_released, is_forced, has_grace_period, has_deadline, is_overdue, .. } =
        request(pass, candidate, reason, None);
    gate::Start { is_released, is_forced, has_grace_period, has_deadline, is_overdue, ..gate::Start::default() }
}

pub(super) fn goes_without_room<'a>(pass: &Pass<'a>, candidate: &Candidate<'a>, reason: Reason) -> bool {
    ask(pass, candidate, reason, Some(&Cause::NoRoom.because("")), false).is_ok()
}

fn request<'r, 'a>(
    pass: &'r Pass<'a>,
    candidate: &'r Candidate<'a>,
    reason: Reason,
    no_room: Option<&'r Blocked>,
) -> gate::Start<'r> {
    let (snapshot, now) = (pass.facts.snapshot, pass.now);
    let is_in_doubt = snapshot.doubts.nodes.contains(candidate.node_name())
        || candidate.stored.pool_name().is_some_and(|name| snapshot.doubts.pools.contains(name));
    let on_node = |key| {
        candidate.node.is_some_and(|it| pod::protects(it.annotations.get(key).map(String::as_str), it.created, now))
    };
    let starting_successor = pass.starting_successors.get(candidate.name()).filter(|_| reason.is_consolidation());
    gate::Start {
        is_crd_deleting: snapshot.controls.is_crd_deleting,
        doubt: is_in_doubt.then_some("One of its pods, or a node or claim of its pool, cannot be read"),
        is_paused: snapshot.controls.pauses(candidate.pool.map(|pool| pool.object)),
        shifted_zone: candidate.claim.label(labels::ZONE).filter(|zone| pass.settings.shifted_zones.contains(*zone)),
        mass_trouble: pass.trouble.around(candidate),
        is_released: reason == Reason::NoClaim
            && candidate.node.is_some_and(|it| garbage::is_released(&it.annotations)),
        is_forced: is_forced(candidate.stored),
        has_do_not_disrupt: on_node(DO_NOT_DISRUPT),
        has_do_not_repair: on_node(DO_NOT_REPAIR)
            || pod::protects(candidate.claim.annotation(DO_NOT_REPAIR), candidate.claim.created(), now),
        pods: Some(&candidate.obstacles),
        has_grace_period: candidate.claim.grace_period().is_some(),
        has_deadline: reason == Reason::Maintenance && due::deadline(candidate, reason, now).is_some(),
        is_overdue: reason == Reason::Expired && due::end_of_life(candidate).is_some_and(|end| end <= now),
        no_room: pass.unrecovered.get(candidate.name()).or(starting_successor).or(no_room),
        is_at_limit: false,
    }
}

fn state_obstacle(pass: &Pass, candidate: &Candidate, reason: Reason) -> Option<Blocked> {
    // A node that never initialised may run pods all the same, and must be able to go.
    let is_optional = reason.is_consolidation() || reason == Reason::Drifted;
    let has_started =
        if is_optional { upkeep::initialized_at(candidate).is_some() } else { candidate.claim.is_true(REGISTERED) };
    if candidate.is_leaving() {
        Some(Cause::Leaving.because("It is being drained"))
    } else if let Some(record) = &candidate.record {
        Some(Cause::Moving.because(format!(
            "It is in a move, as {}, that began at {:.0}",
            record.reason.as_str(),
            record.began
        )))
    } else if candidate.stored.is_rebooting() {
        Some(Cause::Rebooting.because("It is being rebooted"))
    } else if candidate.node.is_none() || !has_started {
        Some(Cause::Starting.because("Node isn't initialized"))
    } else if pass.underway.reserves(candidate.name()) {
        Some(Cause::Nominated.because("It replaces nodes that have yet to be drained"))
    } else {
        None
    }
}

/// Why the pool or the stack's settings rule this reason out, if they do. That also undoes a move that has begun.
pub(super) fn policy_obstacle(pass: &Pass, candidate: &Candidate, reason: Reason) -> Option<Blocked> {
    let needs_own_pool = reason.is_consolidation() || matches!(reason, Reason::Drifted | Reason::Replicas);
    let Some(pool) = candidate.pool else {
        // A pool that seems missing may only be unreadable, and could be paused.
        let has_lost_pool = candidate.stored.pool_name().is_some()
            && candidate.leaving.is_none()
            && matches!(reason, Reason::Expired | Reason::Unhealthy);
        return (needs_own_pool || has_lost_pool).then(|| Cause::NodePool.because("It has no NodePool"));
    };
    let name = pool.name();
    if let Some(fault) = pool.fault.as_ref().filter(|_| needs_own_pool && reason != Reason::Replicas) {
        return Some(Cause::NodePool.because(format!("NodePool {name:?} can launch nothing: {fault}")));
    }
    let (rule, remedy) = match reason {
        Reason::Empty | Reason::Underutilized if pool.is_static() => ("is static", "Lower the NodePool's replicas"),
        Reason::Drifted | Reason::Expired if pool.is_static() && !pass.settings.gates.static_capacity => {
            ("is static, and StaticCapacity is off", "Set the stack's StaticCapacity to on")
        }
        Reason::Empty | Reason::Underutilized if pool.consolidate_after.is_none() => {
            ("has consolidation disabled", "Set the NodePool's consolidateAfter to a duration, in place of Never")
        }
        Reason::Underutilized if pool.consolidation == Consolidation::WhenEmpty => {
            ("removes only empty nodes", "Set the NodePool's consolidationPolicy to WhenEmptyOrUnderutilized")
        }
        Reason::Underutilized if pass.settings.lacks_prices => {
            return Some(Cause::NoPrices.because("AWS's prices could not be read, and no pod is evicted on estimates"));
        }
        Reason::Underutilized => {
            let doubt = pass.facts.snapshot.commitments.doubt.as_ref()?;
            return Some(Cause::NoPrices.because(format!("No pod is evicted for a saving while {doubt}")));
        }
        _ => return None,
    };
    Some(Cause::Policy.because(format!("NodePool {name:?} {rule}")).mended_by(remedy))
}

/// An obstacle that passes with time: the node is new, or `consolidateAfter` has yet to run out.
fn wait(pass: &mut Pass, candidate: &Candidate, reason: Reason) -> Option<Blocked> {
    // No pod is steered to a held node whose claim has gone with its pool.
    let is_abandoned = reason == Reason::PoolDeleted && candidate.node.is_some_and(|node| node.is_held());
    if is_urgent(reason) || reason == Reason::Replicas || is_abandoned {
        return None;
    }
    let opened =
        upkeep::initialized_at(candidate).max(candidate.node.and_then(joiner_core::snapshot::NodeRecord::opened_at));
    let nominated_until = opened.map(|time| duration::after(time, NOMINATION)).unwrap_or_default();
    let expects_pods = pass.host(candidate).is_none() || pass.expects_pods(candidate, reason);
    if expects_pods || candidate.node.is_some_and(|node| node.is_held()) || pass.now < nominated_until {
        requeue_at(pass, nominated_until);
        return Some(Cause::Nominated.because("Node is nominated for a pending pod"));
    }
    let after = upkeep::consolidatable_at(candidate).filter(|_| reason.is_consolidation())?;
    let empty_for = upkeep::last_pod_change(candidate).filter(|_| reason == Reason::Empty);
    let until = after.max(empty_for.map_or(after, |time| duration::after(time, EMPTY_FOR)));
    requeue_at(pass, until);
    (pass.now < until).then(|| {
        Cause::ConsolidateAfter.because(format!("Its pods changed lately, so it is left alone until {until:.0}"))
    })
}

/// Whether a removal for this reason goes ahead of pending pods.
pub(super) fn is_urgent(reason: Reason) -> bool {
    matches!(reason, Reason::Unhealthy | Reason::Maintenance)
}

fn requeue_at(pass: &mut Pass, time: Timestamp) {
    if pass.now < time {
        pass.requeue_at(time.max(duration::after(pass.now, SHORTEST_PAUSE)));
    }
}

/// A node that is inside its `consolidateAfter` takes no pods from consolidation.
pub(super) fn is_settling(candidate: &Candidate) -> bool {
    upkeep::consolidatable_at(candidate).is_some() && !candidate.claim.is_true(CONSOLIDATABLE)
}
