mod deferring;
mod ending;
mod eviction;
mod gating;
mod planning;
mod surging;

use crate::effect::{Object, Reports};
use joiner_core::api::annotations::TERMINATION_TIMESTAMP;
use joiner_core::api::{NodeClaim, condition, tags};
use joiner_core::keys;
use joiner_core::launch::{Instance, InstanceState};
use joiner_core::patch::Part;
use keys::REPLACEMENTS;
use serde_json::{Value, json};

use super::*;

const PROVIDER_ID: &str = "aws:///us-east-1a/i-1";

/// Seconds after the deletion.
fn at(seconds: i64) -> Timestamp {
    Timestamp::from_second(1_800_000_000 + seconds).unwrap()
}

fn from<T: serde::de::DeserializeOwned>(json: Value) -> T {
    serde_json::from_value(json).unwrap()
}

fn owner(api_version: &str, kind: &str) -> Value {
    json!({"metadata": {"ownerReferences": [{"apiVersion": api_version, "kind": kind, "name": "app", "uid": "app"}]}})
}

fn daemon() -> Value {
    owner("apps/v1", "DaemonSet")
}

fn tolerant() -> Value {
    json!({"spec": {"tolerations": [{"operator": "Exists"}]}})
}

fn terminating(until: i64, grace: i64) -> Value {
    json!({"metadata": {"deletionTimestamp": at(until), "deletionGracePeriodSeconds": grace}})
}

const TAINT: &str = "taint the node";
const DETACH: &str = "free the node from its claim";
const DELETE_NODE: &str = "delete the node";
const DELETE_CLAIM: &str = "delete the claim";
const STATUS: &str = "set the claim's status";
const RELEASE_NODE: [&str; 2] = ["count the node's termination", "remove the node's finalizer"];
const RELEASE_CLAIM: &str = "remove the claim's finalizer";
const RELEASE_BOTH: [&str; 3] = [RELEASE_NODE[0], RELEASE_NODE[1], RELEASE_CLAIM];

impl Job {
    fn actions(&self) -> Vec<&'static str> {
        self.effects.iter().map(|effect| effect.action).collect()
    }

    fn terminates(&self) -> Option<String> {
        let Write::Terminate { instance_id, .. } = &self.effects.last()?.write else { return None };
        Some(instance_id.clone())
    }

    /// The time of the next pass, where there is nothing to do or say until then.
    fn only_waits_until(&self) -> Option<Timestamp> {
        assert_eq!(
            (&self.effects, &self.on_success),
            (&vec![], &Reports { poll_at: self.on_success.poll_at, ..Reports::default() })
        );
        self.on_success.poll_at
    }
}

fn removals(decision: &Job) -> Vec<String> {
    let all = decision.effects.iter().flat_map(|effect| match &effect.write {
        Write::RemovePods { removals, .. } => removals.as_slice(),
        _ => &[],
    });
    all.map(|removal| match (removal.pod.name.as_ref().unwrap(), removal.grace_seconds) {
        (name, Some(seconds)) => format!("delete {name} in {seconds}"),
        (name, None) => format!("evict {name}"),
    })
    .collect()
}

struct Scene {
    claims: Vec<NodeClaim>,
    nodes: Vec<Node>,
    pods: Option<Pods>,
    volumes: Option<Volumes>,
    surges: Option<Surges>,
    /// `None` if EC2 did not answer.
    instance: Option<Option<Instance>>,
    pools: Vec<NodePool>,
    controls: Option<Controls>,
}

impl Scene {
    /// A ready, empty node and its claim, both just deleted. The provisioner has found nothing to wait for.
    fn new() -> Self {
        let metadata = |name| {
            json!({
                "name": name, "creationTimestamp": at(-60), "deletionTimestamp": at(0),
                "finalizers": [finalizers::TERMINATION], "labels": {labels::NODE_CLASS: "c"},
            })
        };
        let status = json!({"conditions": [{"type": "Ready", "status": "True"}]});
        let node = json!({"metadata": metadata("node"), "spec": {"providerID": PROVIDER_ID}, "status": status});
        let mut claim: NodeClaim = from(json!({"metadata": metadata("claim"), "status": {"providerID": PROVIDER_ID}}));
        claim.spec.node_class_ref = joiner_core::api::NodeClassRef::ec2("c");
        claim.set_true(condition::LAUNCHED, at(-90));
        claim.set_true(condition::REGISTERED, at(-60));
        let instance = Instance {
            id: "i-1".into(),
            instance_type: "c6a.large".into(),
            zone: "us-east-1a".into(),
            image_id: "ami-1".into(),
            state: InstanceState::Running,
            launched_at: None,
            tags: Default::default(),
            placement: Default::default(),
        };
        let (pods, volumes) = (Some(Pods::default()), Some(Volumes::default()));
        Self {
            claims: vec![claim],
            nodes: vec![from(node)],
            pods,
            volumes,
            surges: None,
            instance: Some(Some(instance)),
            pools: Vec::new(),
            controls: Some(Controls::default()),
        }
        .annotate(REPLACEMENTS, "{}".into())
    }

    fn annotate(mut self, key: &str, value: String) -> Self {
        self.claims[0].metadata.annotations.get_or_insert_default().insert(key.into(), value);
        self
    }

    fn deadline(self, seconds: i64) -> Self {
        self.annotate(TERMINATION_TIMESTAMP, at(seconds).to_string())
    }

    /// A replica with a grace period of 30 s, unless `traits` say otherwise.
    fn pod<const N: usize>(mut self, name: &str, traits: [Value; N]) -> Self {
        let spec = json!({"containers": [], "terminationGracePeriodSeconds": 30});
        let mut pod = json!({"metadata": {"name": name, "namespace": "default"}, "spec": spec});
        for each in [owner("apps/v1", "ReplicaSet")].into_iter().chain(traits) {
            for (part, fields) in each.as_object().unwrap() {
                fields.as_object().unwrap().iter().for_each(|(key, value)| pod[part][key] = value.clone());
            }
        }
        self.pods.as_mut().unwrap().readable.push(from(pod));
        self
    }

    fn state(&mut self, state: InstanceState) {
        self.instance.as_mut().unwrap().as_mut().unwrap().state = state;
    }

    /// Decides, and stores the updates of the node and the claim.
    fn pass(&mut self, seconds: i64) -> Job {
        let instance =
            self.instance.as_ref().map(|it| it.as_ref().map_or(InstanceLookup::Absent, InstanceLookup::Listed));
        let facts = Facts {
            budgets: None,
            pods: self.pods.as_ref(),
            volumes: self.volumes.as_ref(),
            surges: self.surges.as_ref(),
            instance: instance.unwrap_or(InstanceLookup::NoAnswer),
            starting: &Starting::among(&self.claims),
            pools: &self.pools,
            controls: self.controls,
            cluster_name: "ours",
        };
        let decision = decide(&departures(&self.claims, &self.nodes, &[], &self.pools)[0], &facts, at(seconds));
        for effect in decision
            .effects
            .iter()
            .filter(|effect| !effect.action.contains("finalizer") && !effect.action.starts_with("count"))
        {
            match effect.write.clone() {
                Write::Update { after: Object::Node(after), .. } => self.nodes[0] = *after,
                Write::Update { after: Object::NodeClaim(after), part: Part::Status, .. } => {
                    self.claims[0].status = after.status
                }
                Write::Update { after: Object::NodeClaim(after), .. } => {
                    self.claims[0].annotations_mut().extend(after.annotations().clone())
                }
                _ => {}
            }
        }
        decision
    }

    /// After the drain's first pass, which evicts nothing.
    fn begun_at(mut self, now: i64) -> Self {
        assert_eq!(self.removes(now), [""; 0]);
        self
    }

    fn removes(&mut self, seconds: i64) -> Vec<String> {
        removals(&self.pass(seconds))
    }
}
