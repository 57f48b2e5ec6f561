use joiner_core::api::{NodeClassRef, annotations, finalizers};
use joiner_core::launch::InstanceState;
use joiner_core::{keys, labels};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::json;

use super::*;
use crate::effect::{Job, Object, Write};

const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

fn ago(seconds: i64) -> Timestamp {
    NOW - SignedDuration::from_secs(seconds)
}

fn node(index: usize, ready: &str, since: Timestamp) -> Node {
    let node = json!({
        "metadata": {
            "name": format!("node-{index}"),
            "labels": {labels::NODE_CLASS: "default"},
            "finalizers": [finalizers::TERMINATION],
            "ownerReferences": [{"apiVersion": "karpenter.sh/v1", "kind": "NodeClaim", "name": "c", "uid": "u"}],
        },
        "spec": {"providerID": format!("aws:///a/i-{index}")},
        "status": {"conditions": [{"type": "Ready", "status": ready, "lastTransitionTime": since}]},
    });
    serde_json::from_value(node).unwrap()
}

#[derive(Default)]
struct World {
    instances: Vec<Instance>,
    nodes: Vec<Node>,
    claims: Vec<NodeClaim>,
    looked_up: BTreeMap<String, Instance>,
}

impl World {
    /// Healthy machines, an hour old, of which the first `lost` have no claim.
    fn new(size: usize, lost: usize) -> Self {
        let mut world = Self::default();
        for index in 0..size {
            let name = format!("claim-{index}");
            let tags = [
                (tags::EKS_CLUSTER_NAME, "prod"),
                (tags::NODE_POOL, "general"),
                (tags::NODE_CLASS, "default"),
                (tags::NODE_CLAIM, &name),
                (keys::CLAIM_UID_TAG, &name),
            ];
            world.instances.push(Instance {
                placement: Default::default(),
                id: format!("i-{index}"),
                instance_type: "c6a.large".into(),
                zone: "a".into(),
                image_id: "ami-1".into(),
                state: InstanceState::Running,
                launched_at: Some(ago(3600)),
                tags: tags.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect(),
            });
            world.nodes.push(node(index, "True", ago(3600)));
            let claim = json!({
                "metadata": {"name": name, "uid": name},
                "spec": {"nodeClassRef": NodeClassRef::ec2("default")},
                "status": {"providerID": format!("aws:///a/i-{index}")},
            });
            let mut claim: NodeClaim = serde_json::from_value(claim).unwrap();
            claim.set_true(LAUNCHED, ago(3600));
            claim.set_true(REGISTERED, ago(3600));
            world.claims.extend((index >= lost).then_some(claim));
        }
        world
    }

    fn without_nodes(self) -> Self {
        Self { nodes: vec![], ..self }
    }

    fn decide(&self) -> Decision {
        let Self { instances, nodes, claims, looked_up } = self;
        decide(
            &Facts { keeps_warm_nodes: true, cluster_name: "prod", instances, nodes, claims, looked_up },
            SignedDuration::from_mins(5),
            NOW,
        )
    }

    /// Stores the marks, as a sweep of an hour ago would have.
    fn marked(mut self) -> Self {
        let Self { instances, nodes, claims, looked_up } = &self;
        let facts = Facts { keeps_warm_nodes: true, cluster_name: "prod", instances, nodes, claims, looked_up };
        let jobs = decide(&facts, SignedDuration::from_mins(5), ago(3000)).jobs;
        for marked in jobs.iter().filter_map(marked_node) {
            let at = self.nodes.iter().position(|node| node.name_any() == marked.name_any()).unwrap();
            self.nodes[at] = marked.clone();
        }
        self
    }

    fn actions(&self) -> Vec<String> {
        self.decide().jobs.iter().map(describe).collect()
    }

    fn level(&self, metric: metrics::Metric) -> f64 {
        self.decide().reports.metrics.iter().find(|sample| sample.metric == metric).unwrap().value
    }

    fn is_halted(&self) -> bool {
        self.level(metrics::COLLECTION_HALTED) == 1.0
    }

    fn is_clean(&self) -> bool {
        let Decision { jobs, reports } = self.decide();
        jobs.is_empty() && reports.events.is_empty() && reports.metrics.iter().all(|sample| sample.value == 0.0)
    }
}

fn marked_node(job: &Job) -> Option<&Node> {
    if let Write::Update { after: Object::Node(node), .. } = &job.effects[0].write { Some(node) } else { None }
}

fn describe(job: &Job) -> String {
    if let Some(node) = marked_node(job) {
        let verb =
            node.annotations().get(keys::UNCLAIMED).map_or("forget", |it| if it == "held" { "hold" } else { "note" });
        return format!("{verb} {}", node.name_any());
    }
    match (&job.effects[0].write, &job.effects.last().unwrap().write) {
        (Write::Terminate { instance_id, .. }, _) => format!("end {instance_id}"),
        (Write::CreateClaim(claim), _) => format!("create {}", claim.name()),
        (_, Write::Delete { object: Object::NodeClaim(claim), .. }) => format!("delete {}", claim.name()),
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_healthy_cluster_has_no_garbage() {
    assert!(World::new(5, 0).is_clean());
}

#[test]
fn an_instance_that_karpenter_did_not_record_is_spared_until_its_claim_is_adopted() {
    let mut world = World::new(1, 0).without_nodes();
    world.instances[0].tags.retain(|key, _| ![tags::NODE_CLAIM, keys::CLAIM_UID_TAG].contains(&key.as_str()));
    let claim = &mut world.claims[0];
    (claim.status, claim.metadata.creation_timestamp) = (Default::default(), Some(Time(ago(3601))));
    claim.labels_mut().insert(labels::NODE_POOL.into(), "general".into());
    claim.annotate(annotations::NODE_POOL_HASH_VERSION, "v3");
    assert!(world.is_clean());

    world.claims[0].annotate(keys::LAUNCH, "{}");
    assert_eq!(world.actions(), ["end i-0"]);
}

#[test]
fn a_leaked_instance_is_ended_only_once_it_is_past_the_allowance() {
    let mut world = World::new(1, 1).without_nodes();
    for (launched_at, expected) in [(Some(ago(300)), &[][..]), (None, &[]), (Some(ago(301)), &["end i-0"])] {
        world.instances[0].launched_at = launched_at;
        assert_eq!(world.actions(), expected);
    }
}

#[test]
fn an_instance_that_lacks_a_tag_or_is_another_clusters_is_not_ours() {
    for key in [tags::EKS_CLUSTER_NAME, tags::NODE_POOL, tags::NODE_CLASS] {
        let mut world = World::new(1, 1).without_nodes();
        world.instances[0].tags.remove(key);
        assert!(world.is_clean());
    }
    let mut world = World::new(1, 1).without_nodes();
    world.instances[0].tags.insert(tags::EKS_CLUSTER_NAME.into(), "prod-2".into());
    assert!(world.is_clean());
}

#[test]
fn a_launch_in_flight_is_spared_but_not_by_a_later_claim_of_the_same_name() {
    let mut world = World::new(1, 0).without_nodes();
    world.claims[0].status = Default::default();
    assert!(world.is_clean());
    world.claims[0].metadata.uid = Some("later".into());
    assert_eq!(world.actions(), ["end i-0"]);
}

#[test]
fn a_node_gets_a_claim_to_be_replaced_by_once_its_own_has_had_time_to_be_restored() {
    for ready in ["True", "Unknown"] {
        let mut world = World::new(1, 1);
        world.nodes[0] = node(0, ready, ago(3600));
        assert_eq!(world.actions(), ["note node-0"]);
        let mut world = world.marked();
        let decision = world.decide();
        let Write::CreateClaim(claim) = &decision.jobs[0].effects[0].write else { panic!("{decision:?}") };
        assert!(crate::adoption::awaits_adoption(claim) && crate::adoption::may_be_for(&world.instances[0], claim));
        assert_eq!(
            (claim.name(), claim.pool_name(), &*decision.jobs[0].on_success.events[0].reason),
            ("claim-0", Some("general"), "LeakedInstance")
        );
        world.claims.push((**claim).clone());
        assert!(world.is_clean());
    }
}

#[test]
fn a_node_that_never_registered_has_no_pods_and_goes_with_its_instance() {
    let mut world = World::new(1, 1);
    world.nodes[0].spec.as_mut().unwrap().taints = Some(vec![taints::unregistered()]);
    assert_eq!(world.actions(), ["end i-0"]);
}

#[test]
fn the_breaker_opens_for_more_than_three_nodes_or_a_fifth_of_them() {
    for (size, lost, halts) in
        [(1, 1, false), (3, 3, true), (9, 2, true), (10, 2, false), (100, 3, false), (1000, 200, true)]
    {
        let world = World::new(size, lost).marked();
        assert_eq!((world.is_halted(), world.level(metrics::LEAKED_INSTANCES)), (halts, lost as f64));
        assert_eq!(world.actions().len(), if halts { 0 } else { lost });
    }
}

#[test]
fn instances_without_nodes_go_a_tenth_at_a_time_unless_there_are_many() {
    for (size, lost, ended) in [(3, 3, 1), (4, 4, 0), (20, 4, 2), (19, 4, 0), (1000, 200, 100)] {
        assert_eq!(World::new(size, lost).without_nodes().actions().len(), ended);
    }
}

#[test]
fn a_quarantine_lasts_however_few_are_left_until_it_is_released_or_restored() {
    let (mut world, whole) = (World::new(100, 25).marked(), World::new(100, 0));
    world.claims.extend_from_slice(&whole.claims[2..25]);
    assert!(world.actions().iter().all(|it| it.starts_with("forget")) && world.actions().len() == 23);
    let mut world = world.marked();
    assert!(world.is_halted() && world.actions().is_empty());
    world.nodes[0].annotations_mut().insert(keys::COLLECT.into(), "True".into());
    assert_eq!(world.actions(), ["create claim-0"]);
}

#[test]
fn young_instances_count_towards_the_breaker_and_it_stops_both_directions() {
    let mut world = World::new(6, 5).without_nodes();
    world.instances[1..].iter_mut().for_each(|instance| instance.launched_at = Some(NOW));
    world.instances[5].state = InstanceState::Terminated;
    assert_eq!(world.decide().jobs, []);
}

#[test]
fn a_claim_goes_when_its_instance_has_ended_and_its_node_is_not_ready() {
    let mut world = World::new(1, 0);
    world.instances[0].state = InstanceState::ShuttingDown;
    assert_eq!(world.decide().jobs, []);
    world.nodes[0] = node(0, "Unknown", NOW);
    assert_eq!(world.actions(), ["delete claim-0"]);
    world.instances[0].state = InstanceState::Stopped;
    assert_eq!(world.decide().jobs, []);
}

#[test]
fn an_unlisted_instance_is_not_gone_while_it_is_new_or_found_by_its_id() {
    let mut world = World::new(1, 0).without_nodes();
    let instance = world.instances.remove(0);
    assert_eq!(unlisted(&world.instances, &world.claims), ["i-0"]);
    assert_eq!(world.actions(), ["delete claim-0"]);

    world.looked_up.insert(instance.id.clone(), instance);
    assert_eq!(world.decide().jobs, []);

    world.looked_up.clear();
    world.claims[0].status.conditions.clear();
    world.claims[0].set_true(LAUNCHED, ago(60));
    world.claims[0].set_true(REGISTERED, ago(10));
    assert_eq!(world.decide().jobs, []);
}

#[test]
fn a_claim_whose_provider_id_names_no_instance_goes_unless_its_node_is_ready() {
    let mut world = World { instances: vec![], ..World::new(1, 0) };
    let odd = Some("Provider:///AZ/i-0".to_owned());
    world.claims[0].status.provider_id.clone_from(&odd);
    world.nodes[0].spec.as_mut().unwrap().provider_id = odd;
    assert_eq!(world.decide().jobs, []);
    assert_eq!(world.without_nodes().actions(), ["delete claim-0"]);
}

#[test]
fn an_unreadable_object_spares_its_own_machine_and_no_other() {
    let mut world = World::new(20, 3);
    world.nodes.remove(3);
    let unreadable = [
        json!({"metadata": {"name": "x"}, "status": {"providerID": "aws:///a/i-0"}}),
        json!({"metadata": {"name": "claim-1"}}),
        json!({"metadata": {"name": "node-3"}, "spec": {"providerID": "aws:///a/i-3"}}),
        Default::default(),
    ];
    let unreadable = unreadable.map(|json| joiner_core::listed::Unreadable {
        reference: Default::default(),
        cause: String::new(),
        json,
    });
    world.instances[3].state = InstanceState::Terminated;
    set_aside(unreadable.iter(), &mut world.instances, &mut world.nodes, &mut world.claims);
    let World { instances, nodes, claims, looked_up } = &world;
    let facts = Facts { keeps_warm_nodes: true, cluster_name: "prod", instances, nodes, claims, looked_up };
    let jobs = decide(&facts, SignedDuration::from_mins(5), NOW).jobs;
    assert!(matches!(&jobs[..], [job] if marked_node(job).unwrap().name_any() == "node-2"), "{jobs:?}");
}
