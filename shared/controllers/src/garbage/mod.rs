//! Garbage collection: instances without a claim, and claims whose instance is gone.

mod breaker;
mod doubts;

use std::collections::{BTreeMap, HashMap, HashSet};

use jiff::{SignedDuration, Timestamp};
use joiner_core::api::condition::{LAUNCHED, REGISTERED};
use joiner_core::api::{self, Event, NodeClaim, NodeClassRef, finalizers, tags, taints};
use joiner_core::launch::Instance;
use joiner_core::leaving::{INSTANCE_GONE, Leaving, NodeState};
use joiner_core::node::{is_ready, provider_id};
use joiner_core::reason::Reason;
use joiner_core::{keys, labels};
use k8s_openapi::api::core::v1::Node;
use kube_core::ResourceExt;

use crate::gate::{self, Ending, Permit, Step, budget};
use crate::provisioner;

pub use breaker::Excess;
pub(crate) use breaker::{held_event, held_message, hold, is_held_by_breaker, is_noted_as_unclaimed, is_released};
pub use doubts::set_aside;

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
}

#[derive(Debug, Default, PartialEq)]
pub struct Decision<'a> {
    pub actions: Vec<Action<'a>>,
    pub events: Vec<Event>,
    /// How many of the cluster's instances have no claim.
    pub leaked: usize,
    pub halted: Option<Excess>,
}

#[derive(Debug, PartialEq)]
pub enum Action<'a> {
    /// End an instance that has run no pod, then delete what is left of its nodes.
    Terminate { instance: &'a str, nodes: Vec<&'a Node>, permit: Permit },
    /// Write the breaker's note.
    Mark { node: &'a Node, marked: Box<Node> },
    /// Create this claim for an instance that runs pods, so that a move can replace it.
    Claim(Box<NodeClaim>),
    /// Write `marked`, then delete it.
    DeleteClaim { claim: &'a NodeClaim, marked: Box<NodeClaim>, permit: Permit },
}

/// The claims' instances that the listing lacks. One that only lost a tag is not gone, so they are asked for by ID.
pub fn unlisted(instances: &[Instance], claims: &[NodeClaim]) -> Vec<String> {
    let listed: HashSet<_> = instances.iter().map(|instance| instance.id.as_str()).collect();
    let wanted = claims.iter().filter(|claim| should_have_instance(claim)).filter_map(NodeClaim::instance_id);
    wanted.filter(|id| !listed.contains(id)).map(str::to_owned).collect()
}

/// `allowance` is how long a launch may take to show everywhere, and how long a claim may take to be restored.
pub fn decide<'a>(facts: &Facts<'a>, allowance: SignedDuration, now: Timestamp) -> Decision<'a> {
    let is_old = |time: Option<Timestamp>| time.is_some_and(|time| now.duration_since(time) > allowance);
    let mut nodes_by_instance = HashMap::<_, Vec<_>>::new();
    for node in facts.nodes {
        nodes_by_instance.entry(instance_of(node)).or_default().push(node);
    }
    let nodes_of = |id: &'a str| nodes_by_instance.get(&Some(id)).cloned().unwrap_or_default();

    let ours: Vec<_> = facts.instances.iter().filter(|it| is_ours(it, facts.cluster_name) && !it.is_ending()).collect();
    let leaked = unclaimed(&ours, facts.claims);
    let joined = |id| Vec::from_iter(nodes_of(id).into_iter().filter(|node| may_run_pods(node)));
    let lost: Vec<_> = leaked.iter().flat_map(|instance| joined(&instance.id)).collect();
    let excess = Excess::of_instances(leaked.len(), ours.len());
    let is_open = excess.or(Excess::of_nodes(lost.len(), ours.len())).is_some();
    let holds_any = lost.iter().any(|node| breaker::is_held(node.annotations()));
    let halted = (is_open || holds_any).then_some(Excess { unclaimed: leaked.len(), total: ours.len() });
    let mut decision = Decision { leaked: leaked.len(), halted, ..Decision::default() };

    let mut allowed = budget::pace(&[], ours.len());
    for instance in leaked {
        let nodes = joined(&instance.id);
        let is_held = is_open
            || if nodes.is_empty() { holds_any } else { nodes.iter().any(|it| breaker::is_held(it.annotations())) };
        let is_released = nodes_of(&instance.id).iter().any(|node| is_released(node.annotations()));
        let request = gate::Start {
            mass_trouble: is_held.then_some(TOO_MANY_UNCLAIMED),
            is_released,
            // The move that replaces a node keeps to its pool's pace.
            is_at_limit: nodes.is_empty() && allowed == 0,
            ..gate::Start::default()
        };
        if gate::check(Reason::NoClaim, Step::Start(request)).is_err() {
            nodes.iter().for_each(|node| decision.mark(node, hold));
            decision.events.extend(nodes.iter().map(|node| held_event(node, TOO_MANY_UNCLAIMED)));
            continue;
        }
        match (
            gate::check(Reason::NoClaim, Step::End(Ending { may_run_pods: !nodes.is_empty(), is_ours: true })),
            &nodes[..],
        ) {
            (Ok(permit), _) if is_old(instance.launched_at) => {
                decision.actions.push(Action::Terminate {
                    instance: &instance.id,
                    nodes: nodes_of(&instance.id),
                    permit,
                });
                allowed = allowed.saturating_sub(1);
            }
            // A drain that has begun needs no claim.
            (_, [node, ..]) if Leaving::of(None, &NodeState::from(*node), &[]).is_some_and(|it| it.is_started) => {}
            (_, [node, ..]) if is_released || is_old(breaker::unclaimed_since(node)) => {
                decision.claim(instance, node, facts.claims)
            }
            (_, [node, ..]) if !breaker::is_noted(node) => decision.mark(node, |it| breaker::note_unclaimed(it, now)),
            _ => {}
        }
    }
    for id in facts.claims.iter().filter(|claim| !claim.is_deleting()).filter_map(NodeClaim::instance_id) {
        nodes_of(id).into_iter().filter(|it| breaker::is_noted(it)).for_each(|it| decision.mark(it, breaker::forget));
    }
    if excess.is_some() {
        return decision;
    }

    let known: HashMap<_, _> = facts.instances.iter().chain(facts.looked_up.values()).map(|it| (&*it.id, it)).collect();
    for claim in facts.claims.iter().filter(|claim| should_have_instance(claim)) {
        let Some(id) = claim.instance_id() else { continue };
        let is_gone = known.get(id).map_or_else(|| is_old(launched_at(claim)), |instance| instance.is_ending());
        // A node that still reports outweighs whatever EC2 says.
        let may_run_pods = !is_gone || nodes_of(id).into_iter().any(is_ready);
        if let Ok(permit) = gate::check(Reason::Interrupted, Step::End(Ending { may_run_pods, is_ours: true })) {
            let mut marked = Box::new(claim.clone());
            marked.annotations_mut().entry(keys::DEPARTURE_REASON.into()).or_insert_with(|| INSTANCE_GONE.into());
            decision.actions.push(Action::DeleteClaim { claim, marked, permit });
            decision.events.push(Event::warning(claim, "InstanceGone", format!("Instance {id} no longer exists")));
        }
    }
    decision
}

impl<'a> Decision<'a> {
    fn mark(&mut self, node: &'a Node, change: impl FnOnce(&mut Node)) {
        let mut marked = Box::new(node.clone());
        change(&mut marked);
        if *marked != *node {
            self.actions.push(Action::Mark { node, marked });
        }
    }

    fn claim(&mut self, instance: &Instance, node: &Node, claims: &[NodeClaim]) {
        // Under the lost claim's name, a later restore cannot give the instance a second one.
        let is_free = |name: &&String| api::syntax::is_subdomain(name) && claims.iter().all(|it| it.name() != *name);
        let mut claim = NodeClaim::new(
            instance.tags.get(tags::NODE_CLAIM).filter(is_free).unwrap_or(&instance.id),
            Default::default(),
        );
        let tag = |key| instance.tags.get(key).cloned().unwrap_or_default();
        claim.spec.node_class_ref = NodeClassRef::ec2(&tag(tags::NODE_CLASS));
        let shown = [labels::INSTANCE_TYPE, labels::ZONE, labels::CAPACITY_TYPE];
        claim
            .labels_mut()
            .extend(shown.into_iter().filter_map(|key| Some((key.into(), node.labels().get(key)?.clone()))));
        claim.labels_mut().insert(labels::NODE_POOL.into(), tag(tags::NODE_POOL));
        claim.labels_mut().insert(labels::NODE_CLASS.into(), tag(tags::NODE_CLASS));
        claim.annotate(keys::UNCLAIMED_INSTANCE, &instance.id);
        finalizers::add_termination(&mut claim);
        self.actions.push(Action::Claim(claim.into()));
        let message = format!("Instance {} has no NodeClaim, so it is replaced, drained and ended", instance.id);
        self.events.push(Event::warning(node, "LeakedInstance", message));
    }
}

/// Until it is registered, a taint keeps pods off it.
fn may_run_pods(node: &Node) -> bool {
    !node.spec.iter().flat_map(|spec| spec.taints.iter().flatten()).any(|taint| taint.key == taints::UNREGISTERED)
}

pub(crate) fn is_ours(instance: &Instance, cluster_name: &str) -> bool {
    instance.tags.get(tags::EKS_CLUSTER_NAME).is_some_and(|name| name == cluster_name)
        && [tags::NODE_POOL, tags::NODE_CLASS].iter().all(|key| instance.tags.contains_key(*key))
}

/// The instances that no claim records, less those that a claim is about to record.
fn unclaimed<'a>(instances: &[&'a Instance], claims: &[NodeClaim]) -> Vec<&'a Instance> {
    let recorded: HashSet<_> = claims.iter().filter_map(NodeClaim::instance_id).collect();
    let launching: HashMap<_, _> =
        claims.iter().filter(|claim| claim.instance_id().is_none()).map(|claim| (claim.name(), claim)).collect();
    let adopting: Vec<_> = claims.iter().filter(|claim| provisioner::awaits_adoption(claim)).collect();
    let is_in_flight = |instance: &Instance| {
        let claim = instance.tags.get(tags::NODE_CLAIM).and_then(|name| launching.get(name.as_str()));
        let uid = instance.tags.get(keys::CLAIM_UID_TAG);
        claim.is_some_and(|claim| uid.is_none() || uid == claim.metadata.uid.as_ref())
            || adopting.iter().any(|claim| provisioner::may_be_for(instance, claim))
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

fn instance_of(node: &Node) -> Option<&str> {
    api::instance_id(provider_id(node)?)
}

#[cfg(test)]
mod tests;
