//! Keeps each static pool at its `replicas`.

use joiner_core::api::condition::REGISTERED;
use joiner_core::api::{Event, NodeClaim, taints};
use joiner_core::journal::{Entry, Kind, Why};
use joiner_core::labels;
use joiner_core::machine::Machines;
use joiner_core::resources::NODES;

use super::fleet::Candidate;
use super::pass::Pass;
use super::policy::Pool;
use super::{Blocked, Cause, Reason, Stage, advance, begin, eligibility};
use crate::effect::Write;
use crate::{adoption, gate};

/// The most claims that one pass adds. This bounds what a mistyped `replicas` buys before anybody can see it.
pub(super) const MAX_ADDED: usize = 100;

pub(super) fn scale(pass: &mut Pass) {
    for pool in pass.pools.values().filter(|pool| pool.is_static() && !pool.object.is_deleting()) {
        if !pass.settings.gates.static_capacity {
            let message = "The pool has replicas, but gets no nodes while the stack's StaticCapacity parameter is off";
            pass.remind(Event::warning(pool.object, "StaticCapacityDisabled", message));
        } else if !pass.facts.snapshot.doubts.pools.contains(pool.name()) {
            let candidates = counted(pass, pool);
            grow(pass, pool, replicas(pool).saturating_sub(size(pass, pool)));
            // Until a restored claim has found its node, it would pass for one that was never launched.
            let is_restoring = |it: &&Candidate| {
                adoption::awaits_adoption(it.stored) || (!it.claim.is_true(REGISTERED) && it.has_pods_to_move())
            };
            if !candidates.iter().any(is_restoring) {
                shrink(pass, candidates, replicas(pool));
            }
        }
    }
}

/// How many nodes the pool has or is getting.
pub(super) fn size(pass: &Pass, pool: &Pool) -> usize {
    // A drain that is being undone gives its node back.
    let is_returning =
        |it: &&Candidate| it.is_leaving() && pass.is_taken(it) && it.stored.pool_name() == Some(pool.name());
    counted(pass, pool).len() + pass.candidates.iter().filter(is_returning).count() + unclaimed(pass, pool)
}

/// A new claim from the pool's template, to replace one of its nodes.
pub(super) fn replacement(pass: &Pass, pool: &Pool) -> Result<NodeClaim, Blocked> {
    if counted(pass, pool).len() > replicas(pool) {
        return Err(Cause::Policy.because("Its pool has more nodes than replicas, and shrinks first"));
    }
    if let Some(pause) = &pool.pause {
        return Err(Cause::NodePool.because(format!("Its pool can launch nothing: {pause}")));
    }
    let at_limit = || Cause::NoRoom.because("Its pool's limit on nodes leaves no room for a replacement");
    (headroom(pass, pool) > 0).then(|| joiner_planner::claim_from_template(pool.object)).ok_or_else(at_limit)
}

/// Whether the candidate's pool would have fewer nodes than replicas once its surplus has gone.
pub(super) fn is_short(pass: &Pass, candidate: &Candidate) -> bool {
    let remaining = |pool| counted(pass, pool).into_iter().filter(|it| !is_surplus(it)).count();
    candidate.pool.is_some_and(|pool| pool.is_static() && remaining(pool) < replicas(pool))
}

fn is_surplus(candidate: &Candidate) -> bool {
    candidate.record.as_ref().is_some_and(|record| record.reason == Reason::Replicas)
}

/// A negative number makes the pool invalid, and must not empty it.
fn replicas(pool: &Pool) -> usize {
    pool.object.spec.replicas.and_then(|replicas| replicas.try_into().ok()).unwrap_or(usize::MAX)
}

/// The claims that count towards `replicas`. A node and its replacement count as one.
fn counted<'a>(pass: &Pass<'a>, pool: &Pool) -> Vec<&'a Candidate<'a>> {
    let own = pass.candidates.iter().filter(|candidate| candidate.claim.pool_name() == Some(pool.name()));
    own.filter(|candidate| !candidate.is_leaving() && !pass.underway.reserves(candidate.name())).collect()
}

/// The pool's nodes that run on without their claims.
fn unclaimed(pass: &Pass, pool: &Pool) -> usize {
    let snapshot = pass.facts.snapshot;
    let machines = Machines::pair(&snapshot.claims, &snapshot.nodes);
    let own =
        snapshot.nodes.iter().filter(|node| node.labels.get(labels::NODE_POOL).is_some_and(|it| it == pool.name()));
    own.filter(|node| {
        node.provider_id.as_deref().and_then(|id| machines.get(id)).is_some_and(|it| it.claims.is_empty())
            && !snapshot.is_leaving(None, Some(node))
            && (pool.is_static() || !node.has_taint(taints::UNREGISTERED))
    })
    .count()
}

/// How many more nodes the pool's limit allows. Leaving nodes count against it, as do those that this pass adds.
fn headroom(pass: &Pass, pool: &Pool) -> usize {
    let limits = &pool.object.spec.limits;
    if !limits.contains(NODES) {
        return usize::MAX;
    }
    let added = pass.assessment.steps.iter().flat_map(|step| &step.effects).filter_map(|effect| match &effect.write {
        Write::CreateClaim(claim) => Some(&**claim),
        _ => None,
    });
    let claims = pass.facts.snapshot.claims.iter().chain(added).filter(|claim| claim.pool_name() == Some(pool.name()));
    usize::try_from(limits.get(NODES).units()).unwrap_or_default().saturating_sub(claims.count())
}

fn grow(pass: &mut Pass, pool: &Pool, missing: usize) {
    let count = missing.min(headroom(pass, pool)).min(MAX_ADDED);
    if count == 0 || pool.fault.is_some() || pool.pause.is_some() {
        return;
    }
    let mut claims = vec![joiner_planner::claim_from_template(pool.object); count];
    // The template alone could launch as a type of any size and price.
    if pass.facts.snapshot.limits.is_set() {
        let (plan, obstacle) = pass.simulation.plan_spare_nodes(pool.name(), count);
        if let Some(obstacle) = obstacle {
            let message = format!("The pool has fewer nodes than its replicas: {obstacle}");
            pass.remind(Event::warning(pool.object, "BelowMinimum", message));
        }
        pass.adopt(&[], &plan);
        claims = plan.nodes.iter().map(|node| node.to_claim(pass.facts.snapshot)).collect();
    }
    let why = Why::new(Reason::Replicas.as_str(), "its NodePool has fewer nodes than its replicas");
    let create = |claim: NodeClaim| {
        let entry = Entry::new(Kind::Planned, &claim).because(why.clone());
        begin::create(claim, Reason::Replicas, entry)
    };
    if !claims.is_empty() {
        pass.step(Stage::Add, Reason::Replicas, &[]).effects = claims.into_iter().map(create).collect();
    }
}

fn shrink<'a>(pass: &mut Pass<'a>, mut candidates: Vec<&'a Candidate<'a>>, replicas: usize) {
    candidates.retain(|candidate| !is_surplus(candidate));
    let mut surplus = candidates.len().saturating_sub(replicas);
    candidates.retain(|candidate| pass.is_free(candidate));
    let is_protected =
        |candidate: &Candidate<'a>| eligibility::ask(pass, candidate, Reason::Replicas, None, false).is_err();
    let rank = |it: &Candidate<'a>| {
        (
            it.stored.provider_id().is_some(),
            is_protected(it),
            !it.is_empty(),
            !it.claim.is_true(joiner_core::api::condition::DRIFTED),
        )
    };
    if surplus == 0 {
        return;
    }
    let mut ranked: Vec<_> = candidates.into_iter().map(|candidate| (rank(candidate), candidate)).collect();
    ranked.sort_by(|(x, a), (y, b)| {
        x.cmp(y).then(a.cost.total_cmp(&b.cost)).then(a.stored.created().cmp(&b.stored.created()))
    });
    for (_, candidate) in ranked {
        let Some(rest) = surplus.checked_sub(1) else { break };
        surplus = rest;
        if let Ok(permit) = gate::check_unregistered(candidate.stored) {
            let effects = advance::hand_to_drain(candidate, Reason::Replicas, permit, pass.now, |_| {});
            let step = pass.step(Stage::Remove, Reason::Replicas, &[candidate]);
            step.effects = effects;
            step.journal.push(candidate.entry(Kind::Abandoned, Why::leaving(Reason::Replicas, None, None)));
        } else if eligibility::may_begin(pass, candidate, Reason::Replicas) {
            begin::without_room(
                pass,
                Reason::Replicas,
                candidate,
                Some(&Cause::NoRoom.because("Its pods may have no room")),
            );
        }
    }
}
