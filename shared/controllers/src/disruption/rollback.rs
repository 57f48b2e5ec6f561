//! Undoes a move, before or during its drain, and cleans up after a rollback that was cut short.

use jiff::SignedDuration;
use joiner_core::api::condition::DISRUPTION_REASON;
use joiner_core::api::{Event, EventType};
use joiner_core::journal::{Kind, Why};
use joiner_core::keys;
use joiner_core::leaving::is_closed_for_drain;
use joiner_core::records::Record;
use joiner_core::records::moves::{MoveRecord, forget_move};
use joiner_planner::Plan;
use serde_json::json;

use super::fleet::{self, Candidate};
use super::moves::{self, Move};
use super::pass::Pass;
use super::{Blocked, Cause, Reason, Stage, backoff, due, eligibility, upkeep};
use crate::effect::{Effect, Job, Write};
use crate::gate::{self, Ending};
use crate::node_edit::NodeEdit;

const LONGEST_STALL: SignedDuration = SignedDuration::from_mins(20);
const AFTER_A_ROLLBACK: SignedDuration = SignedDuration::from_secs(15);

/// Why a move is undone.
pub(super) struct Undo {
    message: String,
    /// Whether trying again soon would end the same way. False for a pause or a budget, whose end can be seen.
    is_failure: bool,
}

impl From<String> for Undo {
    fn from(message: String) -> Self {
        Self { message, is_failure: true }
    }
}

impl From<Blocked> for Undo {
    fn from(blocked: Blocked) -> Self {
        Self { is_failure: !matches!(blocked.cause, Cause::Paused | Cause::Budget), message: blocked.message }
    }
}

/// Removes taints left by a rollback that was cut short, by Karpenter, or by a move of an earlier release.
pub(super) fn remove_stray_taints(pass: &mut Pass) {
    for candidate in pass.candidates.iter().filter(|it| pass.is_free(it)).collect::<Vec<_>>() {
        // An interruption closes a node a moment before it deletes the claim.
        let is_stray = candidate.is_tainted() && candidate.claim.annotation(keys::DEPARTURE_REASON).is_none();
        let is_closed = candidate.node.is_some_and(|node| is_closed_for_drain(&node.labels));
        if is_stray {
            let edit = Effect::edit_node(
                candidate.node_name(),
                if is_closed { NodeEdit::Reopen } else { NodeEdit::Untaint },
                "it is in no move",
            );
            pass.step(Stage::Tidy, Reason::default(), &[candidate]).effects.push(edit);
        }
    }
    let snapshot = pass.facts.snapshot;
    for node in fleet::tainted_without_claim(snapshot) {
        pass.allowances.spend_for(node);
        // An interruption closes a node a moment before it deletes it.
        let is_leaving = snapshot.is_leaving(None, Some(node)) || node.annotations.contains_key(keys::DEPARTURE_REASON);
        // Its move cannot go on, and it may now be kept for long. An unreadable claim only seems to be lost.
        if !is_leaving && !snapshot.doubts.nodes.contains(&node.name) {
            let step = pass.step(Stage::Tidy, Reason::NoClaim, &[]);
            step.nodes.push(node.name.clone());
            step.effects.push(Effect::edit_node(&node.name, NodeEdit::Reopen, "it has lost its claim"));
        }
    }
    let kept_free = snapshot.nodes.iter().filter(|node| node.has_taint(keys::KEPT_FREE_TAINT));
    let untaint = |name: &str| {
        Job::new(json!({"node": name}), [Effect::edit_node(name, NodeEdit::StopKeepingFree, "Joiner does not use it")])
    };
    pass.assessment.upkeep.extend(kept_free.map(|node| untaint(&node.name).routine()));
}

/// Stops the drains whose reason has gone, or that the gate would now refuse for a cause that will not pass by itself.
pub(super) fn stop_drains(pass: &mut Pass) {
    // Only the drain would ever remove a pod that it has freed from its ReplicaSet, so that drain must finish.
    let has_freed_a_pod =
        |candidate: &Candidate| candidate.pods.iter().any(|(_, pod)| pod.has_successor && pod.is_evictable);
    for candidate in pass.candidates.iter().filter(|candidate| candidate.is_reversible() && !has_freed_a_pod(candidate))
    {
        let Some((record, leaving)) = candidate.record.as_ref().zip(candidate.leaving) else { continue };
        let reason = leaving.reason;
        let refusal = eligibility::ask(pass, candidate, reason, None, false).err().filter(|it| {
            matches!(it.cause, Cause::Paused | Cause::ZonalShift | Cause::Breaker | Cause::Protected | Cause::NoOwner)
        });
        let ruled_out = eligibility::policy_obstacle(pass, candidate, reason).filter(|it| it.cause == Cause::Policy);
        let undo = refusal.or(ruled_out).map(Undo::from).or_else(|| closed_budget(pass, candidate, reason));
        let message = || moves::lapse(pass, candidate, record).or_else(|| stall(pass, candidate, record));
        if let Some(undo) = undo.or_else(|| message().map(Undo::from)) {
            roll_back(
                pass,
                &Move { record, candidates: vec![candidate], is_partly_drained: true, replacements: Vec::new() },
                undo,
            );
        }
    }
}

/// Why a drain cannot go on. A stalled drain keeps its node idle, and takes up a place in the pool's pace that repairs
/// may need.
fn stall(pass: &Pass, candidate: &Candidate, record: &MoveRecord) -> Option<String> {
    let (now, deferred) = (pass.now, record.deferred.as_ref()?);
    let is_long = now.duration_since(candidate.stored.draining_since()?) > LONGEST_STALL;
    let mut pods = candidate.reschedulable().filter(|(_, pod)| is_long && !pass.facts.snapshot.is_pinned(pod, now));
    let lacks_room = |id| pass.pending.unschedulable.iter().any(|group| group.pods.binary_search(&id).is_ok());
    // A PodDisruptionBudget can rightly make a drain last longer.
    let is_waiting =
        |id, name: String| deferred.contains(&name) && (!deferred.delayed.contains(&name) || lacks_room(id));
    let (_, waiting) = pods.find(|(id, pod)| is_waiting(*id, pod.full_name()))?;
    let message =
        format!("pod {} has waited {LONGEST_STALL:#} for room or for earlier successors", waiting.full_name());
    due::deadline(candidate, record.reason, now).is_none().then_some(message)
}

pub(super) fn closed_budget(pass: &Pass, candidate: &Candidate, reason: Reason) -> Option<Undo> {
    moves::is_budget_closed(pass, candidate, reason).then(over_budget)
}

pub(super) fn over_budget() -> Undo {
    Cause::Budget.because("the NodePool's budgets no longer allow it").into()
}

/// The claims are written first, so that when a commit and a rollback race, one fails before it has done harm.
pub(super) fn roll_back<'a>(pass: &mut Pass<'a>, each: &Move<'a>, undo: Undo) {
    let (now, record, cause) = (pass.now, each.record, &undo.message);
    let has_replacements = !record.replacements.is_empty();
    // A replacement that has opened may have pods, and is left to consolidation.
    let discard = |it: &&'a Candidate<'a>| {
        let is_open = upkeep::initialized_at(it).is_some() && !it.node.is_some_and(|node| node.is_held());
        let may_run_pods = it.has_pods_to_move() || is_open || each.is_partly_drained;
        Some((*it, gate::check(Reason::Unused, gate::Step::End(Ending { may_run_pods, is_ours: true })).ok()?))
    };
    let (unused, permits): (Vec<_>, Vec<_>) = each.replacements.iter().filter_map(discard).unzip();
    pass.adopt(&unused, &Plan::default());
    pass.leave_alone(&unused);
    pass.requeue_after(AFTER_A_ROLLBACK);

    let step = pass.step(Stage::RollBack, record.reason, &each.candidates);
    let reason = record.reason.as_str();
    // Only the record names the replacements, so it is kept until they are deleted, in a form that can never be
    // committed.
    let mut first = each.candidates[0].stored.clone();
    if !unused.is_empty() {
        MoveRecord { claims: 0, ..record.clone() }.write_to(&mut first);
        step.effects.extend(Effect::update_claim(each.candidates[0].stored, &first, reason));
    }
    let delete = |(it, permit): (&&Candidate, _)| {
        let why = Why::new("MoveUndone", "the nodes that it was to replace stay after all");
        Effect::new("delete the replacement", reason, Write::delete(it.stored, permit))
            .then(|reports| reports.journal.push(it.entry(Kind::Abandoned, why)))
    };
    step.effects.extend(unused.iter().zip(permits).map(delete));
    for (at, candidate) in each.candidates.iter().enumerate() {
        let mut cleared = candidate.claim.clone().into_owned();
        forget_move(&mut cleared);
        cleared.remove_condition(DISRUPTION_REASON);
        if undo.is_failure {
            backoff::note_failure(candidate, &mut cleared, has_replacements, cause, now);
        }
        step.effects.extend(Effect::update_claim(if at == 0 { &first } else { candidate.stored }, &cleared, reason));
    }
    for candidate in each.candidates.iter().filter(|candidate| candidate.is_tainted()) {
        let edit = if candidate.is_leaving() { NodeEdit::Reopen } else { NodeEdit::Untaint };
        step.effects.push(Effect::edit_node(candidate.node_name(), edit, reason));
    }

    step.journal.extend(each.candidates.iter().map(|it| it.entry(Kind::RolledBack, Why::new(reason, cause))));
    let type_ = if has_replacements { EventType::Warning } else { EventType::Normal };
    let message = format!("The move ({}) is undone and its nodes stay: {cause}", record.reason.as_str());
    step.events
        .extend(each.candidates.iter().flat_map(|candidate| candidate.events(type_, "DisruptionRolledBack", &message)));
    let pool = each.candidates[0].pool.filter(|_| has_replacements);
    step.events.extend(pool.map(|pool| Event::warning(pool.object, "DisruptionRolledBack", &message)));
}
