mod arrival;
mod daemons;
mod departure;
mod devices;
mod holding;
mod pool;
mod progress;

use std::collections::BTreeMap;

use jiff::SignedDuration;
use joiner_core::api::condition::LAUNCHED;
use joiner_core::api::{NodeClassRef, taints};
use joiner_core::keys;
use joiner_core::launch::InstanceState;
use joiner_core::patch::Part;
use joiner_core::records::hold;
use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::{Pod, Taint};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube_core::ResourceExt;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::*;
use crate::effect::{Effect, Job, Object, Write};

const PROVIDER_ID: &str = "aws:///us-east-1a/i-1";
const MINUTE: i64 = 60;

/// The time, in seconds since the claim was made.
fn at(seconds: i64) -> Timestamp {
    Timestamp::constant(1_800_000_000, 0) + SignedDuration::from_secs(seconds)
}

fn read<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

fn taint(key: &str) -> Taint {
    Taint { key: key.into(), effect: taints::NO_SCHEDULE.into(), ..Taint::default() }
}

fn instance(id: &str, state: InstanceState) -> Instance {
    let (instance_type, zone, image_id, launched_at, tags) = Default::default();
    Instance { id: id.into(), state, instance_type, zone, image_id, launched_at, tags, placement: Default::default() }
}

fn waiting_until(seconds: i64) -> Progress {
    Progress { job: Job::default().then(|it| it.requeue(at(seconds))), outcome: None }
}

fn reasons(decision: &Progress) -> Vec<&str> {
    decision.job.effects.iter().map(|step| &*step.reason).collect()
}

fn events(decision: &Progress) -> Vec<&str> {
    decision.job.on_success.events.iter().map(|event| event.reason.as_str()).collect()
}

fn daemon_set(name: &str, mut template: Value) -> DaemonSet {
    template["containers"] = json!([]);
    read(json!({
        "metadata": {"namespace": "ops", "name": name, "uid": name},
        "spec": {"selector": {}, "template": {"spec": template}},
    }))
}

fn pod_of(kind: &str, owner: &str, cpu: &str) -> Pod {
    read(json!({
        "metadata": {"ownerReferences": [{"apiVersion": "apps/v1", "kind": kind, "name": owner, "uid": owner}]},
        "spec": {"containers": [{"name": "main", "resources": {"requests": {"cpu": cpu}}}]},
    }))
}

/// A claim and its surroundings, on which decisions are carried out.
struct World {
    claim: NodeClaim,
    nodes: Vec<Node>,
    instances: Option<Vec<Instance>>,
    facts: NodeFacts<'static>,
}

impl World {
    fn unlaunched() -> Self {
        let claim = read(json!({
            "metadata": {
                "name": "general-1",
                "uid": "claim-1",
                "creationTimestamp": at(0),
                "finalizers": [finalizers::TERMINATION],
                "labels": {"karpenter.sh/nodepool": "general", "team": "web"},
                "annotations": {"owner": "web", "joiner/private": "1"},
                "ownerReferences": [{"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "name": "general", "uid": "pool-1"}],
            },
            "spec": {"nodeClassRef": NodeClassRef::ec2("default"), "resources": {"requests": {"cpu": "1"}}},
        }));
        Self {
            claim,
            nodes: vec![],
            instances: Some(vec![]),
            facts: NodeFacts { pods: Some(vec![]), ..NodeFacts::default() },
        }
    }

    fn launched() -> Self {
        let mut world = Self::unlaunched();
        world.claim.status.provider_id = Some(PROVIDER_ID.into());
        world.claim.set_true(LAUNCHED, at(0));
        world.instances = Some(vec![instance("i-1", InstanceState::Running)]);
        world
    }

    /// With a node that has just joined, and is not Ready.
    fn joined() -> Self {
        let node = read(json!({
            "metadata": {"name": "node-1", "labels": {"team": "other", "own": "kept"}},
            "spec": {"providerID": PROVIDER_ID, "taints": [taints::unregistered()]},
            "status": {"allocatable": {"cpu": "2", "pods": "9"}},
        }));
        Self { nodes: vec![node], ..Self::launched() }
    }

    /// Just joined, for planned pods, in a cluster with these DaemonSets.
    fn planned(daemon_sets: Vec<DaemonSet>) -> Self {
        let mut world = Self::joined();
        world.claim.annotate("joiner/planned-shapes", "ab=1");
        world.facts.daemon_sets = daemon_sets.leak();
        world.node_taints().push(taint("node.kubernetes.io/not-ready"));
        world
    }

    /// With one plain DaemonSet: registered and held at once, and ready from then on.
    fn held() -> Self {
        let mut world = Self::planned(vec![daemon_set("agent", json!({}))]);
        world.run(0);
        world.turn_schedulable();
        world
    }

    fn turn_schedulable(&mut self) {
        self.turn_ready();
        self.node_taints().retain(|taint| taint.key != "node.kubernetes.io/not-ready");
    }

    fn bind(&mut self, pod: Pod) {
        self.facts.pods.get_or_insert_default().push(pod);
    }

    /// What keeps pods off the node.
    fn closed_by(&mut self) -> &'static str {
        let is_tainted = self.node_taints().iter().any(|taint| taint.key == keys::HELD_TAINT);
        match (is_tainted, self.nodes[0].spec.as_ref().unwrap().unschedulable == Some(true)) {
            (true, true) => "both",
            (true, false) => "taint",
            (false, true) => "cordon",
            (false, false) => "nothing",
        }
    }

    fn node_taints(&mut self) -> &mut Vec<Taint> {
        self.nodes[0].spec.get_or_insert_default().taints.get_or_insert_default()
    }

    fn turn_ready(&mut self) {
        self.nodes[0].status.get_or_insert_default().conditions = read(json!([{"type": "Ready", "status": "True"}]));
    }

    fn delete(&mut self, seconds: i64) {
        self.claim.metadata.deletion_timestamp = Some(Time(at(seconds)));
    }

    fn cause(&self, condition: &str) -> &str {
        &self.claim.condition(condition).unwrap().reason
    }

    fn decide(&self, seconds: i64) -> Progress {
        let machines = joiner_core::machine::Machines::pair(std::slice::from_ref(&self.claim), &self.nodes);
        let nodes = machines.of_claim(&self.claim).map(|it| it.nodes.clone()).unwrap_or_default();
        let facts = Facts { nodes: &nodes, instances: self.instances.as_deref(), cluster_name: "prod", steers: true };
        decide(&self.claim, &facts, Some(&self.facts), &Timeouts::default(), at(seconds))
    }

    fn run(&mut self, seconds: i64) -> Progress {
        let decision = self.decide(seconds);
        decision.job.effects.iter().for_each(|step| self.apply(step, seconds));
        decision
    }

    fn apply(&mut self, effect: &Effect, seconds: i64) {
        match effect.write.clone() {
            Write::Update { before: Object::Node(before), after: Object::Node(after), .. } => {
                *self.nodes.iter_mut().find(|it| **it == *before).unwrap() = *after;
            }
            Write::Update { after: Object::NodeClaim(after), part: Part::Status, .. } => {
                self.claim.status = after.status
            }
            Write::Update { after: Object::NodeClaim(after), .. } => self.claim.metadata = after.metadata,
            Write::EditNode(_, edit) => self.nodes[0] = edit.applied_to(&self.nodes[0], at(seconds)),
            Write::Delete { .. } => self.delete(seconds),
            Write::TagInstance { instance_id, tags } => self.instance(&instance_id).tags.extend(tags),
            Write::Terminate { instance_id, .. } => self.instance(&instance_id).state = InstanceState::ShuttingDown,
            other => panic!("lifecycle has no use for {other:?}"),
        }
    }

    fn instance(&mut self, id: &str) -> &mut Instance {
        self.instances.iter_mut().flatten().find(|instance| instance.id == id).unwrap()
    }
}
