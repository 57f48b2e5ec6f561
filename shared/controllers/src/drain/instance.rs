//! Terminates a drained node's instance, and finds out when it has ended.

use jiff::SignedDuration;
use joiner_core::api::Event;
use joiner_core::api::condition::{INSTANCE_TERMINATING, LAUNCHED};
use joiner_core::launch::{Instance, InstanceState, VISIBLE_WITHIN};
use serde_json::json;

use super::{Facts, Pass};
use crate::effect::Write;
use crate::garbage;
use crate::gate::{self, Cause, Ending, Step};

const EC2_POLL: SignedDuration = SignedDuration::from_secs(5);

/// What EC2 said when asked for the instance.
#[derive(Clone, Copy, Debug)]
pub enum InstanceLookup<'a> {
    NoAnswer,
    Absent,
    Listed(&'a Instance),
}

pub(super) fn is_gone(pass: &Pass, lookup: InstanceLookup) -> bool {
    match lookup {
        InstanceLookup::NoAnswer => false,
        InstanceLookup::Listed(instance) => instance.state == InstanceState::Terminated,
        InstanceLookup::Absent => {
            let joined = pass.departure.nodes.iter().filter_map(|node| node.metadata.creation_timestamp.as_ref());
            let launched = pass.since(LAUNCHED).or(joined.map(|time| time.0).min()).or(pass.departure.began());
            launched.is_some_and(|launched| pass.now.duration_since(launched) >= VISIBLE_WITHIN)
        }
    }
}

/// Whether the instance's pods have stopped, or are stopping, whatever Joiner does.
pub(super) fn is_down(pass: &Pass, lookup: InstanceLookup) -> bool {
    use InstanceState::{ShuttingDown, Stopped, Stopping};
    is_gone(pass, lookup)
        || matches!(lookup, InstanceLookup::Listed(it) if matches!(it.state, Stopping | Stopped | ShuttingDown))
}

/// Returns whether nothing is left to terminate.
pub(super) fn end(pass: &mut Pass, facts: &Facts, is_drained: bool) -> bool {
    let listed = if let InstanceLookup::Listed(instance) = facts.instance { Some(instance) } else { None };
    // A node reports its own provider ID, so without a claim only the instance's tags can show that it is Joiner's.
    let is_ours = pass.claim.is_some() || listed.is_none_or(|it| garbage::is_ours(it, facts.cluster_name));
    let verdict = gate::check(pass.departure.leaving.reason, Step::End(Ending { may_run_pods: !is_drained, is_ours }));
    if verdict.as_ref().is_err_and(|blocked| blocked.cause == Cause::Leaving) {
        return false;
    }
    if pass.departure.instance_id().is_none() || is_gone(pass, facts.instance) {
        return true;
    }
    match (listed, verdict) {
        (Some(instance), Ok(permit)) => {
            if instance.is_ending() {
                pass.job.on_success.journal.extend(pass.pods_left());
            } else {
                let write = Write::Terminate { instance_id: instance.id.clone(), permit };
                let terminate = pass.effect("terminate the instance", write);
                let terminate = terminate.then(|it| it.info("terminating instance", json!({"instance": instance.id})));
                let terminate = terminate.then(|it| it.journal.extend(pass.pods_left()));
                pass.last_effects.push(terminate.or_warn(
                    pass.objects(),
                    "FailedTermination",
                    "Failed to end the instance, ",
                ));
            }
            pass.mark_true(INSTANCE_TERMINATING);
        }
        (Some(instance), Err(blocked)) => {
            let message = format!("Instance {} is left running: {}", instance.id, blocked.message);
            let events = pass.departure.nodes.iter().map(|node| Event::warning(*node, "InstanceKept", &message));
            pass.job.on_success.events.extend(events);
            pass.keeps_instance = true;
            return true;
        }
        (None, _) => {}
    }
    let asked = pass.since(INSTANCE_TERMINATING).or(pass.departure.began()).unwrap_or(pass.now);
    pass.poll_around(asked, EC2_POLL);
    false
}
