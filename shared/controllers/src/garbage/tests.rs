use joiner_core::api::{NodeClassRef, annotations};
use joiner_core::keys;
use joiner_core::launch::InstanceState;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::json;

use super::*;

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

    fn decide(&self) -> Decision<'_> {
        let Self { instances, nodes, claims, looked_up } = self;
        decide(&Facts { cluster_name: "prod", instances, nodes, claims, looked_up }, SignedDuration::from_mins(5), NOW)
    }

    /// Stores the marks, as a sweep of an hour ago would have.
    fn marked(mut self) -> Self {
        let Self { instances, nodes, claims, looked_up } = &self;
        let facts = Facts { cluster_name: "prod", instances, nodes, claims, looked_up };
        let marks =
            decide(&facts, SignedDuration::from_mins(5), ago(3000)).actions.into_iter().filter_map(
                |action| match action {
                    Action::Mark { marked, .. } => Some(*marked),
                    _ => None,
                },
            );
        for marked in Vec::from_iter(marks) {
            let at = self.nodes.iter().position(|node| node.name_any() == marked.name_any()).unwrap();
            self.nodes[at] = marked;
        }
        self
    }

    fn actions(&self) -> Vec<String> {
        let describe = |action: &Action| match action {
            Action::Terminate { instance, .. } => format!("end {instance}"),
            Action::Mark { marked, .. } => match marked.annotations().get("joiner/unclaimed").map(String::as_str) {
                Some("held") => format!("hold {}", marked.name_any()),
                Some(_) => format!("note {}", marked.name_any()),
                None => format!("forget {}", marked.name_any()),
            },
            Action::Claim(claim) => format!("create {}", claim.name()),
            Action::DeleteClaim { claim, .. } => format!("delete {}", claim.name()),
        };
        self.decide().actions.iter().map(describe).collect()
    }
}

#[test]
fn a_healthy_cluster_has_no_garbage() {
    assert_eq!(World::new(5, 0).decide(), Decision::default());
}

#[test]
fn an_instance_that_karpenter_did_not_record_is_spared_until_its_claim_is_adopted() {
    let mut world = World::new(1, 0).without_nodes();
    world.instances[0].tags.retain(|key, _| ![tags::NODE_CLAIM, keys::CLAIM_UID_TAG].contains(&key.as_str()));
    let claim = &mut world.claims[0];
    (claim.status, claim.metadata.creation_timestamp) = (Default::default(), Some(Time(ago(3601))));
    claim.labels_mut().insert(labels::NODE_POOL.into(), "general".into());
    claim.annotate(annotations::NODE_POOL_HASH_VERSION, "v3");
    assert_eq!(world.decide(), Decision::default());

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
        assert_eq!(world.decide(), Decision::default());
    }
    let mut world = World::new(1, 1).without_nodes();
    world.instances[0].tags.insert(tags::EKS_CLUSTER_NAME.into(), "prod-2".into());
    assert_eq!(world.decide(), Decision::default());
}

#[test]
fn a_launch_in_flight_is_spared_but_not_by_a_later_claim_of_the_same_name() {
    let mut world = World::new(1, 0).without_nodes();
    world.claims[0].status = Default::default();
    assert_eq!(world.decide(), Decision::default());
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
        let [Action::Claim(claim)] = &decision.actions[..] else { panic!("{decision:?}") };
        assert!(
            crate::provisioner::awaits_adoption(claim) && crate::provisioner::may_be_for(&world.instances[0], claim)
        );
        assert_eq!(
            (claim.name(), claim.pool_name(), &*decision.events[0].reason),
            ("claim-0", Some("general"), "LeakedInstance")
        );
        world.claims.push((**claim).clone());
        assert_eq!(world.decide(), Decision::default());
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
        assert_eq!((world.decide().halted.is_some(), world.decide().leaked), (halts, lost));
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
fn a_held_node_stays_held_however_few_are_left_until_it_is_released_or_restored() {
    let (mut world, whole) = (World::new(100, 25).marked(), World::new(100, 0));
    world.claims.extend_from_slice(&whole.claims[2..25]);
    assert!(world.actions().iter().all(|it| it.starts_with("forget")) && world.actions().len() == 23);
    let mut world = world.marked();
    assert!(world.decide().halted.is_some() && world.actions().is_empty());
    world.nodes[0].annotations_mut().insert(keys::COLLECT.into(), "True".into());
    assert_eq!(world.actions(), ["create claim-0"]);
}

#[test]
fn young_instances_count_towards_the_breaker_and_it_stops_both_directions() {
    let mut world = World::new(6, 5).without_nodes();
    world.instances[1..].iter_mut().for_each(|instance| instance.launched_at = Some(NOW));
    world.instances[5].state = InstanceState::Terminated;
    assert_eq!(world.decide().actions, []);
}

#[test]
fn a_claim_goes_when_its_instance_has_ended_and_its_node_is_not_ready() {
    let mut world = World::new(1, 0);
    world.instances[0].state = InstanceState::ShuttingDown;
    assert_eq!(world.decide().actions, []);
    world.nodes[0] = node(0, "Unknown", NOW);
    assert_eq!(world.actions(), ["delete claim-0"]);
    world.instances[0].state = InstanceState::Stopped;
    assert_eq!(world.decide().actions, []);
}

#[test]
fn an_unlisted_instance_is_not_gone_while_it_is_new_or_found_by_its_id() {
    let mut world = World::new(1, 0).without_nodes();
    let instance = world.instances.remove(0);
    assert_eq!(unlisted(&world.instances, &world.claims), ["i-0"]);
    assert_eq!(world.actions(), ["delete claim-0"]);

    world.looked_up.insert(instance.id.clone(), instance);
    assert_eq!(world.decide().actions, []);

    world.looked_up.clear();
    world.claims[0].status.conditions.clear();
    world.claims[0].set_true(LAUNCHED, ago(60));
    world.claims[0].set_true(REGISTERED, ago(10));
    assert_eq!(world.decide().actions, []);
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
    world.instances[3].state = InstanceState::Terminated;
    set_aside(unreadable.iter(), &mut world.instances, &mut world.nodes, &mut world.claims);
    let World { instances, nodes, claims, looked_up } = &world;
    let facts = Facts { cluster_name: "prod", instances, nodes, claims, looked_up };
    let actions = decide(&facts, SignedDuration::from_mins(5), NOW).actions;
    assert!(matches!(&actions[..], [Action::Mark { node, .. }] if node.name_any() == "node-2"), "{actions:?}");
}
