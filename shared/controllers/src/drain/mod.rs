//! Drains and removes a node: its pods first, then its volumes, its instance, and last the Node and its NodeClaim.
//!
//! Every pass starts from the top and stops at the first step that must wait, so nothing is remembered between passes.

mod announce;
mod departure;
mod eviction;
mod instance;
mod pass;
mod pods;
mod replacements;
mod surge;
mod volumes;

use jiff::{SignedDuration, Timestamp};
use joiner_core::api::condition::{DRAINED, INSTANCE_TERMINATING};
use joiner_core::api::{NodePool, finalizers, taints};
use joiner_core::function::Function;
use joiner_core::journal::Entry;
use joiner_core::node::is_ready;
use joiner_core::reason::Reason;
use joiner_core::records::surge::has_successor;
use joiner_core::snapshot::{Budgets, Controls};
use joiner_core::{duration, keys, labels, leaving, metrics, pod};
use k8s_openapi::api::core::v1::{Node, Pod};
use kube_core::{Resource, ResourceExt};
use pass::Pass;
use serde_json::Value;

use crate::effect::{Effect, Job, OnFailure, Reports, Write};
use crate::garbage;
use crate::gate::{self, Cause, Permit, Step};
use crate::node_edit::{close, reopen};

pub use departure::{Departure, departures};
pub use instance::InstanceLookup;
pub(crate) use replacements::changed_replacements;
pub use replacements::{Starting, needs_room};
pub use surge::{SurgeRead, Surges};
pub use volumes::Volumes;

/// The shortest drain, which catches pods that were bound just before the scheduler saw the taint.
const SHORTEST_DRAIN: SignedDuration = SignedDuration::from_secs(5);
/// How long a claim waits for other controllers' finalizers on its Node. A stuck one must not hold up the pool.
const FINALIZER_PATIENCE: SignedDuration = SignedDuration::from_mins(5);

/// What was read for one departure. `None` stands for a read that failed or was not made.
#[derive(Clone, Copy, Debug)]
pub struct Facts<'a> {
    pub pods: Option<&'a Pods>,
    pub volumes: Option<&'a Volumes>,
    pub surges: Option<&'a Surges>,
    /// Only to name the one that blocks an eviction.
    pub budgets: Option<&'a Budgets>,
    pub instance: InstanceLookup<'a>,
    pub starting: &'a Starting<'a>,
    pub pools: &'a [NodePool],
    pub controls: Option<Controls>,
    pub cluster_name: &'a str,
}

/// Everything that is bound to a departure's nodes.
#[derive(Clone, Debug, Default)]
pub struct Pods {
    pub readable: Vec<Pod>,
    pub unreadable: usize,
}

impl Pods {
    /// Whether the drain has come far enough for [`Facts::volumes`] to matter.
    pub fn need_volumes(&self, now: Timestamp) -> bool {
        pods::only_node_services_remain(self, now)
    }

    fn have_any_to_move(&self) -> bool {
        self.unreadable > 0 || self.readable.iter().any(|pod| pod::is_reschedulable(pod) && pod::is_evictable(pod))
    }
}

/// The next steps for one departure. Take `now` before reading its pods, so that they are no older than it.
pub fn decide(departure: &Departure, facts: &Facts, now: Timestamp) -> Job {
    let mut pass = Pass::new(departure, facts.pods.map_or(&[], |pods| &pods.readable), now);
    let is_dead = instance::is_gone(&pass, facts.instance) && !departure.nodes.iter().any(|node| is_ready(node));
    let is_crd_deleting = facts.controls.map(|controls| controls.is_crd_deleting);
    let (reason, is_started) = (departure.leaving.reason, departure.leaving.is_started);
    let request = match () {
        () if is_dead => (Reason::Interrupted, gate::Drain { is_crd_deleting, is_started: true }),
        // The nodes are closed and deleted already, so stopping now would save nothing.
        () if departure.is_past_return() => (reason, gate::Drain { is_crd_deleting: Some(false), is_started }),
        () => (reason, gate::Drain { is_crd_deleting, is_started }),
    };
    let permit = match gate::check(request.0, Step::Drain(request.1)) {
        Ok(permit) => permit,
        Err(blocked) => {
            if blocked.cause == Cause::CrdDeleted || (!is_started && departure.is_failed_restore()) {
                detach(&mut pass);
            } else if blocked.cause == Cause::Unreadable {
                pass.poll();
            }
            return pass.finish();
        }
    };
    // A move can be undone for as long as its node has pods to evict, and so deletes nothing until then.
    let is_in_move =
        departure.claim.is_some_and(|it| it.draining_since().is_some() && it.annotation(keys::PODS_EVICTED).is_none())
            && !matches!(reason, Reason::Deleted | Reason::Interrupted);
    let is_reversible =
        is_in_move && !is_dead && departure.needs_pods() && facts.pods.is_none_or(Pods::have_any_to_move);
    if is_in_move && !is_reversible {
        pass.annotate_claim("note that the pods are evicted", keys::PODS_EVICTED, "true".into());
    }
    if let Some(claim) = departure.claim.filter(|claim| !claim.is_deleting() && !is_reversible) {
        if !is_dead {
            close_nodes(&mut pass, permit);
        }
        // Delete the claim only if it is unchanged, since its move may have been undone meanwhile.
        let delete = pass.effect("delete the claim", Write::delete(claim, permit));
        pass.job.effects.push(delete.then(|it| it.wake(Function::Provisioner)));
        pass.poll();
        return pass.finish();
    }
    if is_dead {
        pass.job.on_success.journal.extend(pass.pods_left());
        delete_nodes(&mut pass, permit);
        release(&mut pass);
        return pass.finish();
    }
    announce::settle(&mut pass);
    let was_closed = close_nodes(&mut pass, permit);
    if !is_reversible {
        delete_nodes(&mut pass, permit);
    }
    let is_empty = !departure.needs_pods() || (drain(&mut pass, facts, was_closed) && volumes::wait(&mut pass, facts));
    if instance::end(&mut pass, facts, is_empty) {
        release(&mut pass);
    }
    pass.finish()
}

/// Removes a claim's finalizer and leaves its node running, for a restored claim to find.
fn detach(pass: &mut Pass) {
    if !pass.departure.claim.is_some_and(|claim| claim.is_deleting()) {
        return;
    }
    for &before in &pass.departure.nodes {
        let mut after = before.clone();
        reopen(&mut after);
        garbage::quarantine(&mut after);
        // Drop the owner reference, or Kubernetes would delete the Node with its claim. A Node that is deleted already
        // keeps the reference, which shows why.
        if after.metadata.deletion_timestamp.is_none()
            && let Some(all) = &mut after.metadata.owner_references
        {
            all.retain(|owner| owner.kind != "NodeClaim");
        }
        if after != *before {
            let detach = pass.effect("free the node from its claim", Write::update(before, &after));
            pass.job
                .effects
                .push(detach.then(|it| it.warn("keeping a node whose claim is being deleted", Value::Null)));
        }
        pass.job
            .on_success
            .events
            .push(garbage::quarantine_event(before, "Its NodeClaim was deleted with its CRD or its owner"));
    }
    release_claim(pass, Reports::default());
}

/// Taints the nodes and takes them out of load balancers. Returns whether all were closed already.
fn close_nodes(pass: &mut Pass, permit: Permit) -> bool {
    let mut was_closed = true;
    for &before in &pass.departure.nodes {
        let mut after = before.clone();
        was_closed &= close(&mut after, permit);
        // Without the finalizer the Node would vanish when deleted, with its pods still running.
        if after.metadata.deletion_timestamp.is_none() {
            finalizers::add_termination(&mut after);
        }
        if after != *before {
            // A spot warning does not wait for a webhook that refuses the taint.
            let is_optional = pass.departure.leaving.reason == Reason::Interrupted && pass.deadline.is_some();
            let is_optional = is_optional && finalizers::has_termination(before);
            let close = pass.effect("taint the node", Write::update(before, &after)).then(|reports| {
                reports.info("tainted node", Value::Null);
                reports.wake(Function::Provisioner);
            });
            let close = close.on_failure(if is_optional { OnFailure::SkipUnlessOutdated } else { OnFailure::Stop });
            pass.job.effects.push(close.or_warn(pass.objects(), "FailedTainting", "Cannot taint the node: "));
            pass.has_written_a_node = true;
        }
    }
    was_closed
}

fn delete_nodes(pass: &mut Pass, permit: Permit) {
    for &node in pass.departure.nodes.iter().filter(|node| node.metadata.deletion_timestamp.is_none()) {
        // The pods of a node that EC2 is about to take must not wait for a policy that refuses the deletion.
        let delete = pass.effect("delete the node", Write::delete_by_uid(node, permit)).on_failure(OnFailure::Skip);
        pass.job.effects.push(delete.or_warn([node.object_ref(&())], "FailedTermination", "Cannot delete the Node: "));
        pass.has_written_a_node = true;
    }
}

/// Returns whether no pod is left to wait for.
fn drain(pass: &mut Pass, facts: &Facts, was_closed: bool) -> bool {
    let waiting_for = pods::remove(pass, facts, was_closed);
    // `Drained` never becomes false again, or a late pod would have the node counted twice.
    if !pass.is_true(DRAINED) {
        pass.wait_for(DRAINED, "Draining", waiting_for.as_deref().unwrap_or_default());
    }
    if let Some(message) = waiting_for {
        pass.warn_while_it_lasts("FailedDraining", &format!("Failed to drain node, {message}"));
        return false;
    }
    if !was_closed {
        pass.poll();
        return false;
    }
    let draining = pass.claim.as_ref().and_then(|claim| claim.condition(DRAINED)).filter(|it| !it.is_true());
    let earliest_end = draining.and_then(|it| it.since()).map(|since| duration::after(since, SHORTEST_DRAIN));
    if let Some(end) = earliest_end.filter(|end| pass.now < *end) {
        pass.requeue_at(end);
        return false;
    }
    pass.mark_true(DRAINED);
    true
}

/// Removes the finalizers of the Nodes, and then of the claim.
fn release(pass: &mut Pass) {
    // This pass has written the nodes, so the versions that it read are outdated.
    if pass.has_written_a_node {
        return pass.poll();
    }
    for &node in pass.departure.nodes.iter().filter(|node| finalizers::has_termination(**node)) {
        // The API server can report success for two racing removals of a last finalizer, but accepts this write only
        // once. So the node is counted here.
        let mut marked = node.clone();
        if marked.annotations_mut().insert(keys::FINALIZED.into(), "true".into()).is_none() {
            let mut count = pass.effect("count the node's termination", Write::update(node, &marked));
            let pool = node.labels().get(labels::NODE_POOL).map(String::as_str);
            for (metric, start) in [
                (metrics::NODE_TERMINATION_DURATION, &node.metadata.deletion_timestamp),
                (metrics::NODE_LIFETIME, &node.metadata.creation_timestamp),
            ] {
                start
                    .iter()
                    .for_each(|it| count.on_success.measure(metric, pool, pass.now.duration_since(it.0).as_secs_f64()));
            }
            count.on_success.metrics.push(metrics::node(metrics::NODES_TERMINATED, node.labels()));
            count.on_success.journal.extend(pass.departure.claim.is_none().then(|| removed(pass)));
            pass.last_effects.push(count);
        }
        let mut released = marked.clone();
        finalizers::remove_termination(&mut released);
        let release = pass.effect("remove the node's finalizer", Write::update(&marked, &released));
        pass.last_effects.push(release.then(|it| it.info("deleted node", Value::Null)));
    }
    // While the Node exists, its claim keeps it counted against the pool's limits.
    let is_held = |node: &&Node| node.finalizers().iter().any(|it| it != finalizers::TERMINATION);
    let ended = pass.since(INSTANCE_TERMINATING).or(pass.departure.began()).unwrap_or(pass.now);
    if pass.departure.nodes.iter().any(is_held) && pass.now.duration_since(ended) < FINALIZER_PATIENCE {
        return pass.poll_around(ended, SignedDuration::ZERO);
    }
    let mut reports = Reports { journal: vec![removed(pass)], ..Reports::default() };
    reports.metrics.extend(pass.departure.claim.map(metrics::claim_terminated));
    release_claim(pass, reports);
}

fn removed(pass: &Pass) -> Entry {
    let mut entry = Entry::removed(pass.departure.node_ref(), pass.departure.why());
    let kept = entry.node.instance.take_if(|_| pass.keeps_instance);
    entry.rejected.extend(kept.map(|id| format!("Instance {id} was left running, since it is not Joiner's")));
    entry
}

fn release_claim(pass: &mut Pass, on_success: Reports) {
    let Some(claim) = pass.departure.claim.filter(|claim| finalizers::has_termination(*claim)) else { return };
    let mut released = claim.clone();
    finalizers::remove_termination(&mut released);
    let release = Effect { on_success, ..pass.effect("remove the claim's finalizer", Write::update(claim, &released)) };
    pass.last_effects.push(release.then(|it| it.info("deleted nodeclaim", Value::Null)));
}

impl Departure<'_> {
    /// Whether [`decide`] has a use for [`Facts::pods`].
    pub fn needs_pods(&self) -> bool {
        self.leaving.is_started
            && !self.nodes.is_empty()
            && !self.claim.is_some_and(|claim| claim.is_true(INSTANCE_TERMINATING))
    }

    /// Whether the drain has lasted long enough for [`Facts::budgets`] to be worth a read.
    pub fn needs_budgets(&self, now: Timestamp) -> bool {
        self.began().is_some_and(|began| now.duration_since(began) > SHORTEST_DRAIN)
    }

    /// Whether a drain has closed and deleted its nodes.
    fn is_past_return(&self) -> bool {
        let is_closed = |node: &Node| {
            node.spec.iter().flat_map(|it| it.taints.iter().flatten()).any(|it| it.key == taints::DISRUPTED)
        };
        self.claim.is_some_and(|claim| claim.condition(DRAINED).is_some())
            && self.nodes.iter().all(|node| node.metadata.deletion_timestamp.is_some() && is_closed(node))
    }

    fn is_failed_restore(&self) -> bool {
        self.claim.is_some_and(|claim| self.nodes.iter().any(|node| leaving::is_failed_restore(claim, node)))
    }
}

/// The first few names, for an event.
fn some_of(names: impl IntoIterator<Item = String>) -> String {
    const MAX_NAMES: usize = 5;
    let mut names: Vec<_> = names.into_iter().collect();
    names.sort();
    match names.len().saturating_sub(MAX_NAMES) {
        0 => names.join(", "),
        more => format!("{} and {more} more", names[..MAX_NAMES].join(", ")),
    }
}

#[cfg(test)]
mod tests;
