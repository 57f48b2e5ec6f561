//! Repairs a node by a reboot, where its fault calls for one. The instance is kept, which matters for scarce GPUs.
//!
//! The node is tainted, its pods are evicted, and EC2 reboots it. The evicted pods take other room or wait for the node,
//! and no new one is bought for them. If the node does not come back, or the fault returns, it is replaced as usual.

use jiff::SignedDuration;
use joiner_core::api::ConditionStatus::{False, True};
use joiner_core::api::annotations::PRE_BOOT_ID;
use joiner_core::api::condition::{DISRUPTION_REASON, REBOOTING};
use joiner_core::api::{Event, EventType, NodeClaim, taints};
use joiner_core::journal::{Entry, Kind, Why};
use joiner_core::records::failed_check::FailedCheck;
use joiner_core::records::reboots::{self, FAILED, ISSUED, REQUESTED, SUCCEEDED};
use joiner_core::snapshot::{NodeRecord, PodRecord};
use joiner_planner::Plan;
use kube_core::ResourceExt;

use super::begin::WAIT_AFTER_TAINT;
use super::eligibility::{ask, is_within_budget, may_begin};
use super::fleet::Candidate;
use super::pass::Pass;
use super::{Cause, Reason, Stage, due};
use crate::effect::{Effect, Removal, Write};
use crate::gate::{self, Permit};
use crate::node_edit::NodeEdit;

const REASON: Reason = Reason::Unhealthy;
/// All three count from the request.
const TIME_TO_DRAIN: SignedDuration = SignedDuration::from_mins(10);
const TIME_TO_ISSUE: SignedDuration = SignedDuration::from_mins(15);
const TIME_TO_RETURN: SignedDuration = SignedDuration::from_mins(30);

pub(super) fn begin_due(pass: &mut Pass) {
    let (gates, now) = (pass.settings.gates, pass.now);
    for candidate in pass.candidates.iter().filter(|_| gates.node_repair && gates.reboot_for_repair) {
        let Some(fault) = candidate.node.and_then(|node| node.unhealthy_condition) else { continue };
        let is_due = fault.is_rebootable
            && due::at(pass, candidate, REASON).is_some_and(|time| time <= now)
            && FailedCheck::of(candidate.stored).is_none()
            && candidate.leaving.is_none()
            && reboots::may_help(candidate.stored, now)
            // Those need a new node first, which a replacement gives them.
            && !pass.workloads.are_last_ready(candidate.reschedulable().map(|(_, pod)| pod));
        if !is_due || !may_begin(pass, candidate, REASON) || !is_within_budget(pass, candidate, REASON) {
            continue;
        }
        let Ok(permit) = ask(pass, candidate, REASON, None, false) else { continue };
        pass.allowances.spend(candidate);
        candidate.reschedulable().for_each(|(_, pod)| _ = pass.workloads.give_up(pod));
        pass.adopt(&[candidate], &Plan::default());
        pass.requeue_after(WAIT_AFTER_TAINT);
        let message = format!("It is unhealthy ({}={}), and is to be rebooted", fault.condition, fault.status);
        let step = pass.step(Stage::BeginReboot, REASON, &[candidate]);
        step.effects = candidate.update(REASON.as_str(), |claim| {
            claim.set_condition(REBOOTING, True, REQUESTED, &message, now);
            claim.set_condition(DISRUPTION_REASON, True, REASON.as_str(), "", now);
            if claim.annotation(PRE_BOOT_ID).is_some() {
                claim.annotations_mut().remove(PRE_BOOT_ID);
            }
        });
        step.effects.push(edit(candidate, NodeEdit::TaintForReboot(permit)));
        step.events.extend(candidate.events(EventType::Normal, REQUESTED, &message));
    }
}

pub(super) fn advance_all(pass: &mut Pass) {
    for candidate in pass.candidates.iter().filter(|candidate| !candidate.is_leaving()) {
        match candidate.node.filter(|_| !pass.is_taken(candidate)) {
            Some(node) if candidate.stored.is_rebooting() => advance(pass, candidate, node),
            Some(node) if node.has_taint(taints::REBOOTING) => {
                pass.step(Stage::Tidy, REASON, &[candidate]).effects.push(edit(candidate, NodeEdit::EndReboot));
            }
            _ => {}
        }
    }
}

fn edit(candidate: &Candidate, edit: NodeEdit) -> Effect {
    Effect::edit_node(candidate.node_name(), edit, REASON.as_str())
}

fn advance<'a>(pass: &mut Pass<'a>, candidate: &'a Candidate<'a>, node: &NodeRecord) {
    let Some(condition) = candidate.stored.condition(REBOOTING) else { return };
    let requested = condition.since().unwrap_or_default();
    let waited = pass.now.duration_since(requested);
    pass.poll_since(requested, WAIT_AFTER_TAINT);
    pass.keep(candidate, Cause::Rebooting.because("It is being rebooted"));
    // The boot shows even if the pass that asked for it could not say so.
    let has_booted = candidate.stored.annotation(PRE_BOOT_ID).is_some_and(|before| before != node.boot_id);
    if has_booted && node.is_ready {
        end(pass, candidate, Some(SUCCEEDED), "It has rebooted, and is Ready");
    } else if has_booted || condition.reason == ISSUED {
        if waited > TIME_TO_RETURN {
            end(pass, candidate, Some(FAILED), &format!("It was not back within {TIME_TO_RETURN:#}"));
        }
    } else if waited > TIME_TO_ISSUE {
        end(pass, candidate, Some(FAILED), &format!("EC2 had not rebooted it within {TIME_TO_ISSUE:#}"));
    } else if !pass.settings.gates.reboot_for_repair {
        end(pass, candidate, None, "RebootForRepair is off");
    } else {
        match ask(pass, candidate, REASON, None, false) {
            Ok(permit) => drain(pass, candidate, node, permit, waited > TIME_TO_DRAIN),
            // The reboot's own evictions cause these, until the successors are ready.
            Err(blocked)
                if matches!(blocked.cause, Cause::PodDisruptionBudget | Cause::Recovering | Cause::LastReplica) =>
            {
                if waited > TIME_TO_DRAIN {
                    end(pass, candidate, Some(FAILED), &blocked.message);
                }
            }
            Err(blocked) => end(pass, candidate, None, &blocked.message),
        }
    }
}

fn drain<'a>(pass: &mut Pass<'a>, candidate: &'a Candidate<'a>, node: &NodeRecord, permit: Permit, is_late: bool) {
    let Some(taint) = node.taints.iter().find(|taint| taint.key == taints::REBOOTING) else {
        let taint = edit(candidate, NodeEdit::TaintForReboot(permit));
        return pass.step(Stage::BeginReboot, REASON, &[candidate]).effects.push(taint);
    };
    if !is_late && taint.time_added.as_ref().is_some_and(|time| pass.now.duration_since(time.0) < WAIT_AFTER_TAINT) {
        return;
    }
    let pods = || candidate.pods.iter().map(|(_, pod)| *pod);
    // DaemonSets' pods stay, since the others need their drivers to stop.
    let to_evict = || pods().filter(|pod| pod.is_reschedulable && pod.is_evictable && !pod.is_terminating);
    let is_stopping = |pod: &PodRecord| {
        let has_time = |since| pass.now.duration_since(since) < SignedDuration::from_secs(pod.grace_seconds.into());
        pod.is_terminating && (!is_late || pod.deleted_at.is_some_and(has_time))
    };
    let are_stopping = pods().any(is_stopping);
    if let Some(pod) = to_evict().find(|pod| is_late && pod.is_ready()) {
        end(pass, candidate, Some(FAILED), &format!("Pod {} could not be evicted", pod.full_name()));
    } else if !is_late && to_evict().next().is_some() {
        let entry = Entry::new(Kind::Evicted, candidate.stored).because(why()).into();
        let removals =
            Write::RemovePods { removals: to_evict().filter_map(|pod| eviction(pass, pod)).collect(), entry };
        let evict = Effect::new("evict the node's pods", REASON.as_str(), removals);
        let evict = evict.or_warn([node.reference()], "FailedDraining", "Failed to drain node, ");
        pass.step(Stage::EvictForReboot, REASON, &[candidate]).effects.push(evict);
    } else if !are_stopping {
        issue(pass, candidate, node, permit);
    }
}

fn why() -> Why {
    Why::new("Reboot", "the node has a fault that a reboot may clear")
}

/// Always an eviction, so no PodDisruptionBudget is ever bypassed.
fn eviction<'a>(pass: &mut Pass<'a>, pod: &'a PodRecord) -> Option<Removal> {
    let facts = gate::Eviction {
        has_room: Some(true),
        deferred: (!pass.workloads.give_up(pod)).then_some(Cause::LastReplica),
        is_protected: pod.is_protected(pass.now),
        is_unowned: pod.is_unowned,
        is_ready: pod.is_ready(),
        ..gate::Eviction::default()
    };
    let permit = gate::check(REASON, gate::Step::Evict(facts)).ok()?;
    let event =
        Event::new(pod.reference(), EventType::Normal, "Evicted", "Evicted pod: its node is to be rebooted".into());
    Some(Removal { pod: pod.reference(), grace_seconds: None, record: pod.into(), if_refused: None, event, permit })
}

fn issue<'a>(pass: &mut Pass<'a>, candidate: &'a Candidate<'a>, node: &NodeRecord, permit: Permit) {
    let (Some(instance_id), Some(condition)) = (candidate.stored.instance_id(), candidate.stored.condition(REBOOTING))
    else {
        return;
    };
    let mut noted = candidate.claim.clone().into_owned();
    noted.annotate(PRE_BOOT_ID, &node.boot_id);
    reboots::note(&mut noted, condition.since().unwrap_or_default());
    let mut issued = noted.clone();
    issued.set_condition(REBOOTING, True, ISSUED, &condition.message, pass.now);
    let reboot =
        Effect::new("reboot the instance", REASON.as_str(), Write::Reboot { instance_id: instance_id.into(), permit });
    let step = pass.step(Stage::Reboot, REASON, &[candidate]);
    step.effects = Effect::update_claim(candidate.stored, &noted, REASON.as_str());
    let reboot = reboot.then(|reports| reports.journal.push(candidate.entry(Kind::Rebooted, why())));
    step.effects.push(reboot.or_warn([node.reference()], FAILED, "EC2 did not reboot the node: "));
    step.effects.extend(Effect::update_claim(&noted, &issued, REASON.as_str()));
    step.events.extend(candidate.events(EventType::Normal, ISSUED, "EC2 is rebooting the node"));
}

/// Without an outcome the reboot is called off, and may be asked for again.
fn end<'a>(pass: &mut Pass<'a>, candidate: &'a Candidate<'a>, outcome: Option<&'static str>, message: &str) {
    let now = pass.now;
    let step = pass.step(Stage::EndReboot, REASON, &[candidate]);
    step.effects = candidate.update(REASON.as_str(), |claim: &mut NodeClaim| {
        claim.remove_condition(DISRUPTION_REASON);
        match outcome {
            Some(reason) => _ = claim.set_condition(REBOOTING, False, reason, message, now),
            None => claim.remove_condition(REBOOTING),
        }
    });
    step.effects.push(edit(candidate, NodeEdit::EndReboot));
    let (type_, reason) = match outcome {
        Some(FAILED) => (EventType::Warning, FAILED),
        Some(_) => (EventType::Normal, SUCCEEDED),
        None => (EventType::Normal, "RebootCancelled"),
    };
    step.events.extend(candidate.events(type_, reason, message));
}
