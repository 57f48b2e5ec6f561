//! Garbage collection: instances without a claim, and claims whose instance is gone.

mod breaker;
mod jobs;

use std::collections::{BTreeMap, HashMap, HashSet};

use jiff::{SignedDuration, Timestamp};
use joiner_core::api::condition::{LAUNCHED, REGISTERED};
use joiner_core::api::{self, ClassKind, NodeClaim, tags, taints};
use joiner_core::launch::Instance;
use joiner_core::leaving::{Leaving, NodeState};
use joiner_core::listed::Unreadable;
use joiner_core::machine::Machines;
use joiner_core::node::{is_ready, provider_id};
use joiner_core::reason::Reason;
use joiner_core::{keys, metrics};
use k8s_openapi::api::core::v1::Node;
use kube_core::ResourceExt;
use serde_json::json;

use crate::adoption;
use crate::effect::Decision;
use crate::gate::{self, Ending, Step, budget};
use crate::node_edit::has_taint;

pub(crate) use breaker::{
    is_noted_as_unclaimed, is_quarantined_unreleased, is_released, quarantine, quarantine_event, quarantine_message,
};

pub(crate) const TOO_MANY_UNCLAIMED: &str = "Too many nodes lost their NodeClaims at once";

/// Complete lists, read in this order after the time of the decision was taken. A claim comes before its instance,
/// so a launch between two reads never looks like a leak.
#[derive(Clone, Copy, Debug)]
pub struct Facts<'a> {
    pub cluster_name: &'a str,
    /// What EC2 lists under the cluster's tags.
    pub instances: &'a [Instance],
    pub nodes: &'a [Node],
    pub claims: &'a [NodeClaim],
    /// What EC2 lists among the [`unlisted`] IDs.
    pub looked_up: &'a BTreeMap<String, Instance>,
    /// Without it, nothing else would remove the warm instances that are left.
    pub keeps_warm_nodes: bool,
}

/// The claims' instances that the listing lacks. An instance that only lost a tag is not gone, so these are looked up
/// by ID.
pub fn unlisted(instances: &[Instance], claims: &[NodeClaim]) -> Vec<String> {
    let listed: HashSet<_> = instances.iter().map(|instance| instance.id.as_str()).collect();
    let wanted = claims.iter().filter(|claim| should_have_instance(claim)).filter_map(NodeClaim::instance_id);
    wanted.filter(|id| !listed.contains(id)).map(str::to_owned).collect()
}

/// Decides what to collect. `allowance` is how long a launch may take to show everywhere, and how long a claim may take
/// to be restored.
pub fn decide<'a>(facts: &Facts<'a>, allowance: SignedDuration, now: Timestamp) -> Decision {
    let is_old = |time: Option<Timestamp>| time.is_some_and(|time| now.duration_since(time) > allowance);
    let machines = Machines::pair(facts.claims, facts.nodes)
        .with_instances(facts.instances.iter().chain(facts.looked_up.values()));
    let nodes_of = |id: &str| machines.get(id).map(|machine| machine.nodes.clone()).unwrap_or_default();

    let ours = facts.instances.iter().filter(|it| is_ours(it, facts.cluster_name) && !it.is_ending());
    // A warm instance has no claim, and no pod while its Node keeps its taint.
    let is_warm = |it: &&Instance| it.is_warm() && !nodes_of(&it.id).into_iter().any(may_run_pods);
    let (warm, ours): (Vec<_>, Vec<_>) = ours.partition(is_warm);
    let leaked = unclaimed(&ours, facts.claims);
    let joined = |id| Vec::from_iter(nodes_of(id).into_iter().filter(|node| may_run_pods(node)));
    let lost: Vec<_> = leaked.iter().flat_map(|instance| joined(&instance.id)).collect();
    let has_many_leaks = breaker::too_many_instances(leaked.len(), ours.len());
    let is_open = has_many_leaks || breaker::too_many_nodes(lost.len(), ours.len());
    let any_quarantined = lost.iter().any(|node| breaker::is_quarantined(node.annotations()));
    let mut decision = Decision::default();
    decision.reports.measure(metrics::LEAKED_INSTANCES, None, leaked.len() as f64);
    decision.reports.measure(metrics::COLLECTION_HALTED, None, (is_open || any_quarantined).into());
    if is_open || any_quarantined {
        let counts = json!({"unclaimed": leaked.len(), "total": ours.len()});
        decision.reports.warn("garbage collection is halted: too many instances have no NodeClaim", counts);
    }

    let is_started = |id: &str| facts.claims.iter().any(|claim| claim.annotation(keys::WARM_INSTANCE) == Some(id));
    for instance in warm.into_iter().filter(|it| !facts.keeps_warm_nodes && !is_started(&it.id)) {
        let permit = gate::check(Reason::Unused, Step::End(Ending { may_run_pods: false, is_ours: true }));
        decision.jobs.extend(permit.map(|permit| jobs::terminate(&instance.id, &nodes_of(&instance.id), permit)));
    }

    let mut allowed = budget::pace(&[], ours.len());
    for instance in leaked {
        let nodes = joined(&instance.id);
        let is_quarantined = is_open
            || if nodes.is_empty() {
                any_quarantined
            } else {
                nodes.iter().any(|it| breaker::is_quarantined(it.annotations()))
            };
        let is_released = nodes_of(&instance.id).iter().any(|node| is_released(node.annotations()));
        let request = gate::Start {
            mass_trouble: is_quarantined.then_some(TOO_MANY_UNCLAIMED),
            is_released,
            // The move that replaces a node keeps to its pool's pace.
            is_at_limit: nodes.is_empty() && allowed == 0,
            ..gate::Start::default()
        };
        if gate::check(Reason::NoClaim, Step::Start(request)).is_err() {
            nodes.iter().for_each(|node| decision.jobs.extend(jobs::mark(node, quarantine)));
            decision.reports.events.extend(nodes.iter().map(|node| quarantine_event(node, TOO_MANY_UNCLAIMED)));
            continue;
        }
        let ending = Ending { may_run_pods: !nodes.is_empty(), is_ours: true };
        match (gate::check(Reason::NoClaim, Step::End(ending)), &nodes[..]) {
            (Ok(permit), _) if is_old(instance.launched_at) => {
                decision.jobs.push(jobs::terminate(&instance.id, &nodes_of(&instance.id), permit));
                allowed = allowed.saturating_sub(1);
            }
            // A drain that has begun needs no claim.
            (_, [node, ..]) if Leaving::of(None, &NodeState::from(*node), &[]).is_some_and(|it| it.is_started) => {}
            (_, [node, ..]) if is_released || is_old(breaker::unclaimed_since(node)) => {
                decision.jobs.push(jobs::claim(instance, node, facts.claims))
            }
            (_, [node, ..]) if !breaker::is_noted(node) => {
                decision.jobs.extend(jobs::mark(node, |it| breaker::note_unclaimed(it, now)))
            }
            _ => {}
        }
    }
    for id in facts.claims.iter().filter(|claim| !claim.is_deleting()).filter_map(NodeClaim::instance_id) {
        let noted = nodes_of(id).into_iter().filter(|it| breaker::is_noted(it));
        decision.jobs.extend(noted.filter_map(|it| jobs::mark(it, breaker::forget)));
    }
    if has_many_leaks {
        return decision;
    }

    for claim in facts.claims.iter().filter(|claim| should_have_instance(claim)) {
        // A provider ID that is not EC2's names no instance, and its claim would count against the pool for ever.
        let Some(id) = claim.instance_id().or(claim.provider_id()) else { continue };
        let nodes = match claim.instance_id() {
            Some(id) => nodes_of(id),
            None => facts.nodes.iter().filter(|node| provider_id(node) == Some(id)).collect(),
        };
        let is_gone = machines
            .get(id)
            .and_then(|it| it.instance)
            .map_or_else(|| is_old(launched_at(claim)), |instance| instance.is_ending());
        // A node that still reports outweighs whatever EC2 says.
        let may_run_pods = !is_gone || nodes.into_iter().any(is_ready);
        if let Ok(permit) = gate::check(Reason::Interrupted, Step::End(Ending { may_run_pods, is_ours: true })) {
            decision.jobs.push(jobs::delete_claim(claim, id, permit));
        }
    }
    decision
}

/// Until a node is registered, a taint keeps pods off it.
fn may_run_pods(node: &Node) -> bool {
    !has_taint(node, taints::UNREGISTERED)
}

pub(crate) fn is_ours(instance: &Instance, cluster_name: &str) -> bool {
    instance.tags.get(tags::EKS_CLUSTER_NAME).is_some_and(|name| name == cluster_name)
        && [tags::NODE_POOL, ClassKind::served().key].iter().all(|key| instance.tags.contains_key(*key))
}

/// The instances that no claim records, except those that a claim is about to record.
fn unclaimed<'a>(instances: &[&'a Instance], claims: &[NodeClaim]) -> Vec<&'a Instance> {
    let recorded: HashSet<_> = claims.iter().filter_map(NodeClaim::instance_id).collect();
    let launching: HashMap<_, _> =
        claims.iter().filter(|claim| claim.instance_id().is_none()).map(|claim| (claim.name(), claim)).collect();
    let adopting: Vec<_> = claims.iter().filter(|claim| adoption::awaits_adoption(claim)).collect();
    let is_in_flight = |instance: &Instance| {
        let claim = instance.tags.get(tags::NODE_CLAIM).and_then(|name| launching.get(name.as_str()));
        let uid = instance.tags.get(keys::CLAIM_UID_TAG);
        claim.is_some_and(|claim| uid.is_none() || uid == claim.metadata.uid.as_ref())
            || adopting.iter().any(|claim| adoption::may_be_for(instance, claim))
    };
    instances.iter().copied().filter(|it| !recorded.contains(it.id.as_str()) && !is_in_flight(it)).collect()
}

/// A claim that has not registered is left to its timeout.
fn should_have_instance(claim: &NodeClaim) -> bool {
    claim.is_managed() && claim.is_true(REGISTERED) && !claim.is_deleting()
}

fn launched_at(claim: &NodeClaim) -> Option<Timestamp> {
    claim.condition(LAUNCHED).or(claim.condition(REGISTERED))?.since()
}

/// Takes out the machines that the unreadable objects name, so that none of those is taken for a deleted one.
pub fn set_aside<'a>(
    unreadable: impl Iterator<Item = &'a Unreadable>,
    instances: &mut Vec<Instance>,
    nodes: &mut Vec<Node>,
    claims: &mut Vec<NodeClaim>,
) {
    let (mut ids, mut names) = (HashSet::new(), HashSet::new());
    for object in unreadable {
        ids.extend(object.provider_id().and_then(api::instance_id).map(str::to_owned));
        names.extend(object.json["metadata"]["name"].as_str());
    }
    let is_named = |it: &&Instance| it.tags.get(tags::NODE_CLAIM).is_some_and(|claim| names.contains(claim.as_str()));
    ids.extend(instances.iter().filter(is_named).map(|instance| instance.id.clone()));
    instances.retain(|instance| !ids.contains(&instance.id));
    nodes.retain(|node| provider_id(node).and_then(api::instance_id).is_none_or(|id| !ids.contains(id)));
    claims.retain(|claim| claim.instance_id().is_none_or(|id| !ids.contains(id)));
}

#[cfg(test)]
mod tests;
