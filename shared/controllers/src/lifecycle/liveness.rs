//! Gives up on a claim whose node has not come in time, and cleans up after it.

use jiff::Timestamp;
use joiner_core::api::NodeClaim;
use joiner_core::api::condition::{AWAITING_RECONCILIATION, INSTANCE_TERMINATING, LAUNCHED, REGISTERED};
use joiner_core::api::finalizers::{self, has_termination};
use joiner_core::journal::{Entry, Kind, NodeRef, Why};
use joiner_core::launch::{self, Failure, Instance, InstanceState, VISIBLE_WITHIN};
use joiner_core::timeouts::{Timeouts, start_of};
use joiner_core::{duration, labels, metrics};
use serde_json::{Value, json};

use super::{Pass, Registration, is_marked, reason};
use crate::effect::Write;
use crate::{adoption, gate};

/// Gives up on an unregistered claim once its time is over.
pub(super) fn check(pass: &mut Pass, timeouts: &Timeouts) {
    let claim = &pass.claim;
    if adoption::awaits_adoption(claim) {
        return;
    }
    let launched = claim.is_true(LAUNCHED);
    let (stages, timeout): (&[_], _) =
        if launched { (&[LAUNCHED, REGISTERED], timeouts.registration) } else { (&[LAUNCHED], timeouts.launch) };
    let Some(start) = start_of(claim, stages) else { return };
    let deadline = duration::after(start, timeout);
    if pass.now < deadline {
        return pass.requeue_at(deadline);
    }

    let stalled = claim.condition(if launched { REGISTERED } else { LAUNCHED });
    let stalled = stalled.filter(|condition| condition.reason != AWAITING_RECONCILIATION);
    let detail = stalled.map(|condition| condition.message.as_str()).filter(|message| !message.is_empty());
    let detail = detail.map(|message| format!(": {message}")).unwrap_or_default();
    let (why, event, cause, message) = if launched {
        let message = format!("No node registered within {timeout:#}{detail}");
        (reason::REGISTRATION_TIMEOUT, "RegistrationTimeout", "RegistrationFailed", message)
    } else {
        let cause = stalled.map_or("LaunchFailed", |condition| &condition.reason);
        (reason::LAUNCH_TIMEOUT, "LaunchTimeout", cause, format!("No instance launched within {timeout:#}{detail}"))
    };
    pass.progress.outcome = Some(Registration::Failed { reason: cause.to_owned(), message: message.clone() });
    let abandoned = Entry::new(Kind::Abandoned, &pass.claim).because(Why::new(event, message.replacen("No", "no", 1)));
    pass.warn(event, message);
    let (claim, Ok(permit)) = (pass.claim.clone(), gate::check_unregistered(&pass.claim)) else { return };
    let reports = pass.write("delete the claim", why, Write::delete(&claim, permit));
    reports.warn("deleted nodeclaim", json!({"reason": why}));
    reports.metrics.push(metrics::claim_disrupted(&claim, why));
    reports.journal.push(abandoned);
}

/// Extends the launch timeout of a claim that only waits for EC2's rate limit, while the claims ahead of it launch.
#[derive(Debug)]
pub(crate) struct LaunchProgress {
    /// By creation time, the last launch of a claim made no later.
    launches: Vec<(Timestamp, Timestamp)>,
}

impl LaunchProgress {
    pub fn of(claims: &[NodeClaim]) -> Self {
        let launch =
            |claim: &NodeClaim| Some((claim.created()?, claim.condition(LAUNCHED).filter(|it| it.is_true())?.since()?));
        let mut launches: Vec<_> = claims.iter().filter_map(launch).collect();
        launches.sort_unstable();
        let mut last = Timestamp::MIN;
        for (_, launched) in &mut launches {
            last = last.max(*launched);
            *launched = last;
        }
        Self { launches }
    }

    /// Later claims do not count, so the extension ends once the claims ahead have launched.
    pub(crate) fn timeouts_for(&self, claim: &NodeClaim, timeouts: &Timeouts) -> Timeouts {
        let is_waiting = claim
            .condition(LAUNCHED)
            .is_none_or(|it| [AWAITING_RECONCILIATION, Failure::THROTTLED].contains(&it.reason.as_str()));
        let waited = claim.created().filter(|_| is_waiting).and_then(|made| {
            let (_, launched) = self.launches[..self.launches.partition_point(|(other, _)| *other <= made)].last()?;
            Some(launched.duration_since(made)).filter(|waited| waited.is_positive())
        });
        Timeouts { launch: timeouts.launch.saturating_add(waited.unwrap_or_default()), ..*timeouts }
    }
}

pub(super) fn needs_finalizing(claim: &NodeClaim) -> bool {
    claim.is_deleting() && has_termination(claim) && !claim.is_true(REGISTERED)
}

/// Terminates the instance of a deleted claim that never registered.
pub(super) fn finalize(pass: &mut Pass, instances: Option<&[Instance]>) {
    // The node was opened to pods, but the claim was deleted before it could record that. Such a node needs a drain.
    if let Some(node) = pass.nodes.iter().find(|node| is_marked(node, labels::REGISTERED)) {
        pass.claim.status.node_name = node.metadata.name.clone();
        return pass.mark_true(REGISTERED, reason::REGISTERED);
    }
    let Some(instances) = instances else { return pass.poll_ec2() };
    let known_id = pass.claim.instance_id();
    let ours: Vec<_> = instances.iter().filter(|instance| known_id.is_none_or(|id| id == instance.id)).collect();

    if ours.iter().any(|instance| instance.state != InstanceState::Terminated) {
        for running in ours.iter().filter(|instance| !instance.is_ending()) {
            let Ok(permit) = gate::check_unregistered(&pass.claim) else { return };
            let write = Write::Terminate { instance_id: running.id.clone(), permit };
            let reports = pass.write("terminate the instance", reason::NEVER_REGISTERED, write);
            reports.info("terminating instance", json!({"instance": running.id, "reason": reason::NEVER_REGISTERED}));
        }
        pass.mark_true(INSTANCE_TERMINATING, reason::NEVER_REGISTERED);
        return pass.poll_ec2();
    }
    // A claim has at most one instance, so a terminated one is conclusive. An empty answer is not, until EC2 has had
    // time to list it.
    if ours.is_empty() && may_appear_until(&pass.claim).is_some_and(|until| pass.now < until) {
        return pass.poll_ec2();
    }
    let (node, terminated) = (NodeRef::from(&pass.claim), metrics::claim_terminated(&pass.claim));
    let reports = pass.update_claim("remove the finalizer", reason::FINALIZED, finalizers::remove_termination);
    reports.info("finalized nodeclaim", Value::Null);
    reports.metrics.push(terminated);
    if node.instance.is_some() {
        let why = Why::new("NeverJoined", "it was given up before it joined the cluster");
        reports.journal.push(Entry::removed(node, why));
    }
}

fn may_appear_until(claim: &NodeClaim) -> Option<Timestamp> {
    if claim.provider_id().is_none() {
        return launch::in_doubt_until(claim);
    }
    let launched = claim.condition(LAUNCHED).filter(|launched| launched.is_true()).and_then(|it| it.since());
    let launched = launched.or(claim.metadata.deletion_timestamp.as_ref().map(|time| time.0))?;
    Some(duration::after(launched, VISIBLE_WITHIN))
}
