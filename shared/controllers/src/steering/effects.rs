//! The writes that open nodes to their pods.

use jiff::{SignedDuration, Timestamp};
use joiner_core::function::Function;
use joiner_core::records::hold;
use joiner_core::snapshot::Snapshot;
use k8s_openapi::api::core::v1::Node;
use serde_json::json;

use super::{Opening, Steering};
use crate::effect::{Decision, Effect, Job, Nomination, Write};
use crate::node_edit::NodeEdit;

const AFTER_ERROR: SignedDuration = SignedDuration::from_secs(10);

/// Takes each opening with its node as it is stored now. A pod that is nominated to a node which remains cordoned would
/// get no other node until its nomination is stale.
pub fn nominate(snapshot: &Snapshot, openings: &[(&Opening, Node)], now: Timestamp) -> Job {
    let will_open = |node: &Node| hold::lifted(node, now).spec.and_then(|spec| spec.unschedulable) != Some(true);
    let openings = openings.iter().filter(|(_, node)| will_open(node)).map(|(opening, _)| opening);
    let pods = openings.flat_map(|it| it.pods.iter().map(|pod| Nomination::of(snapshot.pod(*pod), Some(&it.node))));
    nominations("nominate pods", "they were planned for a node that opens", pods.collect())
}

pub fn open(openings: &[Opening], now: Timestamp) -> Decision {
    Decision::of(openings.iter().map(|Opening { node, pods }| {
        let job = edit(node, NodeEdit::Open, "it is ready for its pods", now);
        job.then(|reports| reports.info("opened node", json!({"pods": pods.len()})))
    }))
}

/// What follows the openings.
pub fn conclude(steering: &Steering, snapshot: &Snapshot, now: Timestamp) -> Decision {
    let prolong = |node: &String| edit(node, NodeEdit::ProlongHold, "it has to wait longer", now).routine();
    let stale = steering.stale.iter().map(|pod| Nomination::of(snapshot.pod(*pod), None));
    let mut decision = Decision::of(steering.prolonged.iter().map(prolong));
    decision.jobs.push(nominations("clear nominations", "the pods have not landed", stale.collect()));
    decision.reports.requeue_at = steering.requeue_at;
    if let Some(wait) = steering.plan_after {
        decision.reports.wake_after(Function::Provisioner, wait);
    }
    decision
}

fn edit(node: &str, edit: NodeEdit, reason: &'static str, now: Timestamp) -> Job {
    let mut job = Job::new(json!({"node": node}), [Effect::edit_node(node, edit, reason)]);
    job.on_error.requeue(now + AFTER_ERROR);
    job
}

fn nominations(action: &'static str, reason: &'static str, all: Vec<Nomination>) -> Job {
    Job::new(Default::default(), (!all.is_empty()).then(|| Effect::new(action, reason, Write::Nominate(all)))).routine()
}
