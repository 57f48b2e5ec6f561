//! Advances the moves under way. Each is checked again before its nodes are tainted, and once more before they are
//! drained.

use jiff::{SignedDuration, Timestamp};
use joiner_core::api::annotations::TERMINATION_TIMESTAMP;
use joiner_core::api::condition::{DRIFTED, READY};
use joiner_core::api::{EventType, NodeClaim, taints};
use joiner_core::records::Record;
use joiner_core::records::moves::MoveRecord;
use joiner_core::{deadline, duration, keys, metrics};
use joiner_planner::{Market, Plan, Scenario};

use super::begin::{Destinations, WAIT_AFTER_TAINT, wait_before_taint};
use super::fleet::Candidate;
use super::moves::{self, Move, candidates_of};
use super::pass::{Pass, lack_of_room, loss_of_spread};
use super::report::REMOVAL_BLOCKED;
use super::rollback::{self, Undo, roll_back};
use super::{Cause, Reason, Stage, due, eligibility, repeats, rounds, upkeep};
use crate::effect::{Effect, Write};
use crate::gate::Permit;
use crate::node_edit::NodeEdit;

/// Lifecycle sends a wake-up when a replacement is initialised, so polling only finds a replacement that was given up.
const POLL: SignedDuration = SignedDuration::from_secs(15);
const SOON: SignedDuration = SignedDuration::from_secs(2);
/// Another drain may have used up a PodDisruptionBudget for a moment. That is no reason to throw new nodes away.
const WAIT_FOR_POD_BUDGET: SignedDuration = SignedDuration::from_mins(2);
/// How long past its deadline a move may wait for earlier moves, and for the pods that those evicted.
const QUEUEING_ALLOWANCE: SignedDuration = SignedDuration::from_mins(20);
const MAX_JOINT_PLANS: usize = 4;

enum Verdict {
    Taint,
    Commit,
    Wait(Timestamp),
    Undo(Undo),
}

/// A move, with the gate's permit for each of its candidates.
type Cleared<'a> = (Move<'a>, Vec<Permit>);

pub(super) fn all_moves(pass: &mut Pass) {
    rollback::remove_stray_taints(pass);
    rollback::stop_drains(pass);
    rounds::advance_all(pass);
    let mut open = moves::open(pass.candidates);
    open.sort_by_key(|each| (!is_tainted(each), each.record.began));
    // The moves that are furthest along keep their places in a budget that has shrunk.
    let mut allowances = pass.allowances.clone();
    candidates_of(&open).iter().for_each(|candidate| allowances.refund(candidate));
    let together = open.iter().filter_map(commit_at).filter(|time| *time <= duration::after(pass.now, SOON)).max();
    let (mut to_commit, mut to_taint, mut waiting) = (Vec::new(), Vec::new(), Vec::new());
    for each in open {
        let mut trial = allowances.clone();
        let ask = |candidate: &&_| {
            let is_at_limit = trial.left(candidate, each.record.reason) == 0;
            trial.spend(candidate);
            eligibility::ask(pass, candidate, each.record.reason, None, is_at_limit)
        };
        let permits: Result<Vec<_>, _> = each.candidates.iter().map(ask).collect();
        if permits.is_ok() || is_tainted(&each) {
            allowances = trial;
        }
        match (verdict(pass, &each, permits.as_ref().err(), together), permits) {
            (Verdict::Undo(undo), _) => roll_back(pass, &each, undo),
            (Verdict::Commit, Ok(permits)) => to_commit.push((each, permits)),
            (Verdict::Taint, Ok(permits)) => to_taint.push((each, permits)),
            (verdict, _) => {
                pass.requeue_at(if let Verdict::Wait(until) = verdict {
                    until
                } else {
                    duration::after(pass.now, POLL)
                });
                waiting.push(each);
            }
        }
    }
    let (cleared, plan) = those_with_room(pass, to_commit, &mut waiting);
    commit(pass, &cleared, &plan);
    let (cleared, plan) = those_with_room(pass, to_taint, &mut waiting);
    let destinations = Destinations::of(&plan, &[]);
    cleared.iter().for_each(|each| taint(pass, each, &destinations));
    // Reserve the room that these moves need, so that no new move counts on it.
    let market = Market::default();
    let plan = pass.simulate(&joint_scenario(pass, &waiting, &market));
    pass.adopt(&candidates_of(&waiting), &plan);
}

fn is_tainted(each: &Move) -> bool {
    each.candidates.iter().all(|candidate| candidate.is_tainted())
}

/// When the move's drains may begin. `None` until all of its nodes are tainted.
fn commit_at(each: &Move) -> Option<Timestamp> {
    let all = each.candidates.iter().flat_map(|candidate| candidate.node).flat_map(|node| &node.taints);
    let tainted = all.filter(|it| it.key == taints::DISRUPTED).filter_map(|it| Some(it.time_added.as_ref()?.0));
    let latest =
        tainted.fold(each.record.began, Ord::max).min(duration::after(each.record.deadline, QUEUEING_ALLOWANCE));
    is_tainted(each).then(|| duration::after(latest, WAIT_AFTER_TAINT))
}

/// Nodes that were tainted in the same pass are committed at the same time, `together`. Otherwise each would wait for
/// the others' pods.
fn verdict<'a>(
    pass: &Pass<'a>,
    each: &Move<'a>,
    refusal: Option<&super::Blocked>,
    together: Option<Timestamp>,
) -> Verdict {
    let (record, now) = (each.record, pass.now);
    if let Some(undo) = fault(pass, each) {
        return Verdict::Undo(undo);
    }
    let is_up = |it: &&&Candidate| upkeep::initialized_at(it).is_some() && it.node.is_some_and(|node| node.is_ready);
    let starting = each.replacements.iter().find(|it| !is_up(it));
    let arrived = each.replacements.iter().filter_map(|it| upkeep::initialized_at(it)).max();
    if let Some(blocked) = refusal {
        let has_time = now < duration::after(record.deadline, QUEUEING_ALLOWANCE);
        let is_patient = match blocked.cause {
            Cause::PodDisruptionBudget => {
                starting.is_some() || arrived.is_some_and(|at| now < duration::after(at, WAIT_FOR_POD_BUDGET))
            }
            Cause::Budget => has_time && !each.replacements.is_empty(),
            Cause::Recovering | Cause::LastReplica | Cause::WorkloadMoving => has_time,
            _ => false,
        };
        if !is_patient {
            return Verdict::Undo(if blocked.cause == Cause::Budget {
                rollback::over_budget()
            } else {
                blocked.clone().into()
            });
        }
    }
    let taint_at = duration::after(record.began, wait_before_taint(record.reason));
    match (starting, commit_at(each)) {
        (Some(late), _) if now >= record.deadline => {
            let state = late.claim.condition(READY).map_or("", |ready| &ready.message);
            Verdict::Undo(format!("its replacement {} was not ready in time: {state}", late.name()).into())
        }
        _ if starting.is_some() || refusal.is_some() => Verdict::Wait(duration::after(now, POLL)),
        (_, None) if now < taint_at => Verdict::Wait(taint_at),
        (_, None) => Verdict::Taint,
        (_, Some(own)) => {
            let time = together.filter(|time| time.duration_since(own) <= SOON).map_or(own, |time| time.max(own));
            if now < time { Verdict::Wait(time) } else { Verdict::Commit }
        }
    }
}

/// A fault that undoes the move whatever the gate says.
fn fault<'a>(pass: &Pass<'a>, each: &Move<'a>) -> Option<Undo> {
    let record = each.record;
    if each.candidates.len() != record.claims && !(each.is_partly_drained && record.claims > 0) {
        return Some(String::from("its record is missing from one of its claims").into());
    }
    if let Some(lost) = record.replacements.iter().find(|name| each.replacements.iter().all(|it| it.name() != *name)) {
        return Some(
            format!("its replacement {lost} was not launched or did not join; see that claim's events").into(),
        );
    }
    // A replacement that is already due would be replaced too, and so on for ever.
    if let Some(stale) = each.replacements.iter().find_map(|it| Some((it.name(), it.claim.condition(DRIFTED)?))) {
        return Some(format!("its replacement {} has drifted ({})", stale.0, stale.1.reason).into());
    }
    each.candidates.iter().find_map(|candidate| {
        let undo = eligibility::policy_obstacle(pass, candidate, record.reason).map(Undo::from);
        let undo = undo.or_else(|| rollback::closed_budget(pass, candidate, record.reason));
        let undo =
            undo.or_else(|| candidate.node.is_none().then(|| format!("{} has no node", candidate.name()).into()));
        undo.or_else(|| moves::lapse(pass, candidate, record).map(Undo::from))
    })
}

/// The scenario that tests whether the pods of all the moves have room at once.
fn joint_scenario<'q, 'm, 'a: 'q + 'm>(
    pass: &Pass<'a>,
    moves: impl IntoIterator<Item = &'m Move<'a>>,
    market: &'q Market,
) -> Scenario<'q> {
    let mut joint = Scenario { market, ..pass.scenario(&[], Reason::Empty) };
    for each in moves {
        joint.drained.extend(pass.hosts(&each.candidates));
        pass.hosts(&each.replacements).into_iter().for_each(|host| joint.destinations.insert(host));
        for candidate in each.candidates.iter().filter(|_| each.record.needs_room) {
            joint.pods.extend(candidate.pods_to_move(each.record.reason, pass.facts.snapshot, pass.now));
            let assignments = candidate.record.iter().flat_map(|record| &record.assignments);
            joint.assignments.extend(assignments.filter_map(|(name, pods)| Some((pass.simulation.id(name)?, pods))));
        }
    }
    joint
}

/// Returns the moves whose pods have room, and adopts the plan that shows it. The others are undone, or wait.
fn those_with_room<'a>(
    pass: &mut Pass<'a>,
    mut ready: Vec<Cleared<'a>>,
    waiting: &mut Vec<Move<'a>>,
) -> (Vec<Cleared<'a>>, Plan) {
    let no_market = Market::default();
    for _ in 0..MAX_JOINT_PLANS {
        let plan = pass.simulate(&joint_scenario(pass, ready.iter().map(|(each, _)| each), &no_market));
        let count = ready.len();
        ready.retain(|(each, _)| crowding(pass, each, &plan).map(|undo| roll_back(pass, each, undo)).is_none());
        if ready.len() == count {
            pass.adopt(&ready.iter().flat_map(|(each, _)| &each.candidates).copied().collect::<Vec<_>>(), &plan);
            return (ready, plan);
        }
    }
    pass.requeue_after(SOON);
    waiting.extend(ready.into_iter().map(|(each, _)| each));
    (Vec::new(), Plan::default())
}

/// Pods can be scheduled to a node until it is tainted. If the node must go and a new node can be bought for those
/// pods, they wait for that during the drain. A busy node would otherwise never be replaced.
fn crowding<'a>(pass: &mut Pass<'a>, each: &Move<'a>, plan: &Plan) -> Option<Undo> {
    let reason = each.record.reason;
    // Other pods may have moved since, or a replacement may have launched in another zone.
    if let Some(blocked) = each.candidates.iter().find_map(|it| loss_of_spread(it, plan))
        && reason.is_consolidation()
    {
        return Some(blocked.into());
    }
    let first_stuck = |plan: &Plan| each.candidates.iter().find_map(|it| Some((it, lack_of_room(it, plan)?)));
    let (mut candidate, _) = first_stuck(plan)?;
    // That plan had no offerings to buy, so its reason would mislead.
    let mut no_room = Cause::NoRoom.because("One of them fits on no other node");
    if !reason.is_consolidation() {
        (candidate, no_room) = first_stuck(&pass.simulate(&joint_scenario(pass, [each], pass.facts.market)))?;
    }
    let blocked = eligibility::ask(pass, candidate, reason, Some(&no_room), false).err()?;
    Some(format!("the pods of {} no longer all have room. {}", candidate.node_name(), blocked.message).into())
}

fn taint<'a>(pass: &mut Pass<'a>, (each, permits): &Cleared<'a>, destinations: &Destinations) {
    pass.requeue_after(WAIT_AFTER_TAINT);
    let step = pass.step(Stage::Taint, each.record.reason, &each.candidates);
    step.saving = each.record.saving;
    // The room first planned may have been taken. The check before the drain must try the room that was found instead,
    // which is what later moves have left free.
    for candidate in each.candidates.iter().filter(|_| each.record.needs_room) {
        let record = MoveRecord { assignments: destinations.assignments_of(candidate), ..each.record.clone() };
        step.effects.extend(candidate.update(record.reason.as_str(), |claim| record.write_to(claim)));
    }
    let edits = each.candidates.iter().zip(permits).filter(|(candidate, _)| !candidate.is_tainted());
    step.effects.extend(edits.map(|(candidate, permit)| {
        Effect::edit_node(candidate.node_name(), NodeEdit::Taint(*permit), each.record.reason.as_str())
    }));
}

fn commit<'a>(pass: &mut Pass<'a>, moves: &[Cleared<'a>], plan: &Plan) {
    let (now, destinations) = (pass.now, Destinations::of(plan, &[]));
    let wave: Vec<_> = moves.iter().flat_map(|(each, _)| &each.candidates).copied().collect();
    let mut deferred = rounds::first(pass, &wave, plan).into_iter();
    wave.iter().for_each(|candidate| pass.workloads.note_drain(candidate, &mut pass.assessment.history));
    for (Move { record, candidates, replacements, .. }, permits) in moves {
        for candidate in candidates.iter().filter(|_| record.reason == Reason::Underutilized) {
            repeats::note_drain(pass, candidate);
        }
        let step = pass.step(Stage::Commit, record.reason, candidates);
        (step.saving, step.has_replacements) = (record.saving, !record.replacements.is_empty());
        // Open the replacements before the first eviction, or a new pod would be pending and could preempt another pod.
        let held = replacements.iter().filter_map(|it| it.node).filter(|node| node.is_held());
        step.effects.extend(held.map(|node| Effect::edit_node(&node.name, NodeEdit::Open, record.reason.as_str())));
        for (candidate, permit) in candidates.iter().zip(permits) {
            let (assignments, deferred) = (destinations.assignments_of(candidate), deferred.next());
            let record = MoveRecord { assignments, deferred, ..(*record).clone() };
            step.interruptions.extend(due::interruption(candidate, record.reason, now));
            step.effects.extend(hand_to_drain(candidate, record.reason, *permit, now, |claim| record.write_to(claim)));
            let message = format!("Disrupting Node: {}", record.reason.as_str());
            step.events.extend(candidate.events(EventType::Normal, "DisruptionTerminating", &message));
        }
    }
}

/// The claim of a node that has pods to evict is deleted by the drain, once they have gone.
pub(super) fn hand_to_drain(
    candidate: &Candidate,
    reason: Reason,
    permit: Permit,
    now: Timestamp,
    change: impl FnOnce(&mut NodeClaim),
) -> Vec<Effect> {
    let (before, mut after) = (candidate.stored, candidate.claim.clone().into_owned());
    let kind = due::interruption(candidate, reason, now).map(|kind| kind.as_str().to_owned());
    after.annotate(keys::DEPARTURE_REASON, kind.unwrap_or_else(|| reason.as_str().to_ascii_lowercase()));
    after.remove_condition(REMOVAL_BLOCKED);
    if candidate.pool.is_some_and(|pool| pool.surges) {
        after.annotate(keys::SURGE_SINGLE_REPLICAS, "true");
    }
    let known = deadline::annotated(&after);
    if let Some(deadline) = due::deadline(candidate, reason, now).filter(|it| known.is_none_or(|known| *it < known)) {
        after.annotate(TERMINATION_TIMESTAMP, format!("{deadline:.0}"));
    }
    change(&mut after);
    let is_drained_first = candidate.has_pods_to_move() || before.is_deleting();
    if is_drained_first {
        after.annotate(keys::DRAINING_SINCE, now.to_string());
    }
    let mut effects = Effect::update_claim(before, &after, reason.as_str());
    effects.extend(
        (!is_drained_first).then(|| Effect::new("delete the claim", reason.as_str(), Write::delete(before, permit))),
    );
    if let Some(last) = effects.last_mut() {
        last.on_success.metrics.push(metrics::claim_disrupted(before, reason.as_str()));
    }
    effects
}
