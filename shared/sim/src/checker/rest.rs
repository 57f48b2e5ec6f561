//! What must have passed once the faults have stopped.

use std::collections::BTreeSet;

use serde_json::Value;

use super::reasons::{Case, Reason};
use super::{Checker, Truth, warm};
use crate::api::{Kind, Object, text};
use crate::aws::State;
use crate::clock;
use crate::kubernetes::daemon_target;

impl Checker {
    /// Empty when the cluster is at rest.
    pub fn unfinished(&self, truth: Truth) -> Vec<String> {
        let mut found = [unpaired(truth), warm::unfinished(truth)].concat();
        for object in truth.api.all(Kind::Node).chain(truth.api.all(Kind::NodeClaim)) {
            found.extend(leftovers(object).into_iter().map(|what| format!("{} {what}", object.name())));
        }
        for case in self.cases(truth) {
            found.extend(
                case.overdue().map(|reason| format!("{} is still there, though {reason:?}", case.instance.node_name())),
            );
        }
        let is_excused = |pod: &Object| {
            let id = daemon_target(pod).and_then(|name| truth.api.get(Kind::Node, name)?.instance_id());
            pod.node_name().is_none() && id.and_then(|id| self.machines.get(id)).is_some_and(|it| it.lost_a_daemon)
        };
        let idle = truth.api.all(Kind::Pod).filter(|pod| !pod.is_serving() && !is_excused(pod));
        found.extend(idle.map(|pod| format!("{} does not run", pod.name())));
        for workload in truth.api.all(Kind::Deployment).chain(truth.api.all(Kind::StatefulSet)) {
            let [wanted, ready] = [&workload["spec"]["replicas"], &workload["status"]["readyReplicas"]];
            found.extend((wanted != ready).then(|| format!("{} has {ready} of {wanted} pods", workload.name())));
        }
        for pool in truth.api.all(Kind::NodePool) {
            let (wanted, claims) = (pool["spec"]["replicas"].as_u64(), *self.pools[pool.name()].claims.latest() as u64);
            found.extend(
                wanted.filter(|it| *it != claims).map(|it| format!("{} has {claims} of {it} nodes", pool.name())),
            );
            let minimum = min_nodes(pool.name(), truth) as u64;
            found.extend(
                (claims < minimum).then(|| format!("{} has {claims} of at least {minimum} nodes", pool.name())),
            );
        }
        found
    }
}

/// Outside the windows of its schedule.
fn min_nodes(pool: &str, truth: Truth) -> usize {
    truth.api.get(Kind::NodePool, pool).and_then(|it| it.annotation("joiner/min-nodes")?.parse().ok()).unwrap_or(0)
}

/// Each instance has one claim and one node.
fn unpaired(truth: Truth) -> Vec<String> {
    let ids = |kind| Vec::from_iter(truth.api.all(kind).map(|it| it.instance_id().unwrap_or(it.name())));
    let instances =
        truth.ec2.own_instances().filter(|it| it.state != State::Terminated && !it.is_warm()).map(|it| it.id.as_str());
    let places = [("instances", instances.collect()), ("claims", ids(Kind::NodeClaim)), ("nodes", ids(Kind::Node))];
    let mut found = Vec::new();
    for id in BTreeSet::from_iter(places.iter().flat_map(|(_, ids)| ids)) {
        for (kind, ids) in &places {
            let count = ids.iter().filter(|it| *it == id).count();
            found.extend((count != 1).then(|| format!("{id} has {count} {kind}")));
        }
    }
    found
}

fn leftovers(object: &Object) -> Vec<String> {
    let is_claim = object.kind() == Kind::NodeClaim;
    let is_moving =
        object.condition("DisruptionReason")["status"] == "True" || object.annotation("joiner/move").is_some();
    let states = [
        (object.is_deleting(), "is kept by a finalizer"),
        (is_claim && object.condition("Initialized")["status"] != "True", "is not initialised"),
        (is_moving, "is in a move"),
        (object.is_cordoned(), "is cordoned"),
    ];
    let taints = object
        .taints()
        .iter()
        .map(|taint| text(&taint["key"]))
        .filter(|key| key.starts_with("karpenter.sh/") || key.starts_with("joiner/"));
    let states = states.into_iter().filter(|(holds, _)| *holds).map(|(_, what)| what.to_owned());
    states.chain(taints.map(|key| format!("has the taint {key}"))).collect()
}

impl Case<'_> {
    /// A reason for which it certainly must go.
    fn overdue(self) -> Option<Reason> {
        let spec = self.pool.spec.latest();
        let is_due = |reason: &Reason| match reason {
            Reason::Drifted => {
                let labels = |template: &Value| template["metadata"]["labels"].as_object().cloned().unwrap_or_default();
                let differs = |template: &Value| labels(template) != labels(&spec["template"]);
                self.pool.templates_of(&self.machine.claim).all(differs) && reason.allowed(spec, 1) > 0
            }
            Reason::Empty => {
                let name = &self.machine.claim.pool;
                let is_scheduled = self
                    .truth
                    .api
                    .get(Kind::NodePool, name)
                    .is_some_and(|it| it.annotation("joiner/schedule").is_some());
                reason.allowed(spec, 1) > 0 && !is_scheduled && *self.pool.claims.latest() > min_nodes(name, self.truth)
            }
            // A claim that was planned while its pool was edited may have either lifetime.
            Reason::Expired => {
                let lifetimes = self.pool.templates_of(&self.machine.claim).map(|it| text(&it["spec"]["expireAfter"]));
                BTreeSet::from_iter(lifetimes).len() == 1
            }
            Reason::Unhealthy | Reason::Interrupted | Reason::Deleted | Reason::PoolDeleted => true,
            _ => false,
        };
        self.reasons_since(clock::now()).into_iter().find(is_due)
    }
}
