use joiner_core::api::condition::{INITIALIZED, REGISTERED};
use joiner_core::records::hold::{is_held, lifted};
use joiner_core::testing::{NOW, object};
use joiner_planner::testing::World;
use k8s_openapi::api::core::v1::Node;
use serde_json::json;

use super::*;

const LARGE: &str = "requests: {cpu: 1500m}";
const SPREAD: &str = "topologySpreadConstraints: [{topologyKey: topology.kubernetes.io/zone, maxSkew: 1, \
    whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: web}}}]";

fn after(seconds: i64) -> Timestamp {
    NOW + SignedDuration::from_secs(seconds)
}

/// Launches the plan. Each claim has a held node of its own name, and the first few are initialised.
fn held(world: World, initialised: usize) -> World {
    let mut world = world.launched(&[REGISTERED]);
    for (at, claim) in world.snapshot.claims.iter_mut().enumerate() {
        if at < initialised {
            claim.set_true(INITIALIZED, NOW);
        }
    }
    for claim in world.snapshot.claims.clone() {
        let metadata = json!({"name": claim.name(), "labels": claim.metadata.labels});
        let spec = json!({"providerID": claim.provider_id()});
        let status = json!({"allocatable": claim.status.allocatable});
        let mut node = object(json!({"metadata": metadata, "spec": spec, "status": status}), "");
        hold::place(&mut node, NOW);
        world.snapshot.add_node(&node).unwrap();
    }
    world
}

/// How many pods are nominated to each node that opens.
fn openings(world: &World, seconds: i64) -> Vec<usize> {
    decide(&world.snapshot, after(seconds)).openings.iter().map(|opening| opening.pods.len()).collect()
}

fn nominated_by(manager: &str) -> String {
    let entry = format!("manager: {manager}, time: '{NOW}', fieldsV1: {{'f:status': {{'f:nominatedNodeName': {{}}}}}}");
    format!("metadata: {{managedFields: [{{{entry}}}]}}")
}

#[test]
fn each_node_opens_to_its_own_pods_once_it_is_initialised() {
    let world = || World::only("c6a.large").pods("big", 2, LARGE).pods("small", 2, "requests: {cpu: 400m}");
    assert!(!has_work(&held(world(), 0).snapshot, NOW));
    assert_eq!(openings(&held(world(), 1), 0), [2]);
    let world = held(world(), 2);
    for opening in decide(&world.snapshot, NOW).openings {
        let apps: Vec<_> = opening.pods.iter().map(|pod| &world.snapshot.pod(*pod).name[..3]).collect();
        assert_eq!(apps, ["big", "sma"]);
    }
}

#[test]
fn a_held_node_is_capacity_and_a_cordoned_one_is_not() {
    let mut world = held(World::new().pods("web", 1, LARGE), 1);
    assert!(world.buys().is_empty());
    world.snapshot.nodes[0].is_cordoned = true;
    assert_eq!(world.buys().len(), 1);
    world.snapshot.nodes[0].taints.clear();
    assert!(world.buys().is_empty(), "the cordon is the hold");
    world.snapshot.nodes[0].annotations.clear();
    assert_eq!(world.buys().len(), 1);
    assert!(!has_work(&world.snapshot, after(3600)));
}

#[test]
fn a_pass_that_was_cut_short_nominates_only_the_rest() {
    let mut world = held(World::new().pods("web", 3, ""), 1).pods("web", 2, "");
    (world.snapshot.pods[0].nominated_node, world.snapshot.pods[0].is_provisionable) = (Some("claim-0".into()), false);
    assert_eq!(openings(&world, 0), [2]);
}

#[test]
fn a_hold_ends_in_time_even_without_a_claim() {
    let mut world = held(World::new().pods("web", 1, ""), 0);
    assert_eq!((openings(&world, 179), openings(&world, 180)), (vec![], vec![0]));
    world.snapshot.claims.clear();
    assert_eq!((openings(&world, 179), openings(&world, 180)), (vec![], vec![0]));
}

#[test]
fn the_nodes_of_a_zone_spread_open_together_within_a_bound() {
    let world = || World::new().pods("web", 3, SPREAD).pods("api", 1, "");
    let partly = held(world(), 2);
    assert_eq!(decide(&partly.snapshot, NOW), Steering { requeue_at: Some(after(45)), ..Steering::default() });
    assert_eq!(openings(&partly, 45).len(), 2);
    let all = openings(&held(world(), 3), 0);
    assert_eq!((all.len(), all.iter().sum()), (3, 1));
}

#[test]
fn only_joiners_own_nominations_go_stale() {
    let world =
        World::new().pods("ours", 1, &nominated_by("joiner")).pods("theirs", 1, &nominated_by("kube-scheduler"));
    let world = world.bound("landed", 1, "old", &nominated_by("joiner"));
    assert_eq!(decide(&world.snapshot, after(45)).stale, []);
    assert_eq!(decide(&world.snapshot, after(46)).stale, [PodId(0)]);
}

#[test]
fn a_users_cordon_is_never_lifted() {
    let cordoned = |node: &Node| node.spec.as_ref().is_some_and(|spec| spec.unschedulable == Some(true));
    let mut before: Node = object(json!({"spec": {"unschedulable": true}}), "");
    hold::place(&mut before, NOW);
    assert!(!is_held(&before) && cordoned(&lifted(&before, NOW)));

    for (manager, stays) in [("joiner", false), ("kubectl", true)] {
        let fields = json!([{"manager": manager, "fieldsV1": {"f:spec": {"f:unschedulable": {}}}}]);
        let taints = json!([{"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}]);
        let metadata = json!({"managedFields": fields, "annotations": {"joiner/held-until": NOW}});
        let node = object(json!({"metadata": metadata, "spec": {"taints": taints, "unschedulable": true}}), "");
        let node = lifted(&node, NOW);
        assert_eq!((is_held(&node), cordoned(&node)), (false, stays));
        assert_eq!(node.spec.unwrap().taints.unwrap().len(), usize::from(stays));
    }
}

#[test]
fn nodes_open_one_by_one_only_where_that_is_quick() {
    let pause = |world: World| decide(&held(world, usize::MAX).snapshot, NOW).pause;
    assert_eq!(pause(World::only("c6a.large").pods("big", 3, LARGE)), Some(LEAST_PAUSE));
    assert_eq!(pause(World::only("c6a.large").pods("big", 30, LARGE)), None);
    assert_eq!(pause(World::new().pods("web", 3, SPREAD)), None);
}

#[test]
fn a_taint_that_outlasts_the_cordon_buys_no_node() {
    let late = "spec: {taints: [{key: node.kubernetes.io/unschedulable, effect: NoSchedule}]}";
    assert!(World::new().node("opened", 'a', "2", late).pods("web", 1, "").buys().is_empty());
}

#[test]
fn spread_pods_get_no_more_nodes_until_the_scheduler_has_had_time_to_place_them() {
    let mut world = held(World::new().pods("web", 3, SPREAD), 3).bound("thief", 1, "claim-0", LARGE);
    for node in &mut world.snapshot.nodes {
        (node.taints, node.annotations) = (vec![], [("joiner/opened-at".into(), NOW.to_string())].into());
    }
    assert_eq!([29, 30].map(|seconds| world.plan_at(after(seconds)).nodes.len()), [0, 1]);
}

#[test]
fn a_replacement_stays_closed_until_its_move_commits_and_then_opens_at_once() {
    let mut world = held(World::only("c6a.large").pods("web", 2, "requests: {cpu: 400m}"), 1);
    let key = world.snapshot.pods[0].shape_key();
    let record =
        json!({"version": 1, "claims": 1, "replacements": ["claim-0"], "seats": {"claim-0": {key: 2}}}).to_string();
    let mut moving = NodeClaim::new("old", Default::default());
    moving.annotate("joiner/move", record);
    joiner_core::records::planned_shapes::hold_empty(&mut world.snapshot.claims[0]);
    world.snapshot.claims.push(moving.clone());
    assert_eq!(decide(&world.snapshot, NOW), Steering { requeue_at: Some(after(2)), ..Steering::default() });
    assert_eq!(decide(&world.snapshot, after(100)).prolonged, ["claim-0"]);

    world
        .snapshot
        .claims
        .push(object(json!(moving), &format!("metadata: {{name: drained, deletionTimestamp: '{NOW}'}}")));
    assert_eq!(openings(&world, 0), [2]);
    world.snapshot.pods.clear();
    assert_eq!(openings(&world, 0), [0]);
}

#[test]
fn a_node_for_pods_with_ebs_volumes_opens_once_it_has_a_limit_or_has_waited_long_enough() {
    let mut world = World::new().pods("db", 1, "volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]");
    let class = json!({"metadata": {"name": "ebs"}, "provisioner": "ebs.csi.aws.com"});
    world.snapshot.volumes.add_class(&object(class, "volumeBindingMode: WaitForFirstConsumer"));
    world.snapshot.volumes.add_claim(&object(json!({"metadata": {"name": "data"}}), "spec: {storageClassName: ebs}"));
    let mut world = held(world, 1);
    assert_eq!([0, 44, 45].map(|seconds| openings(&world, seconds).len()), [0, 0, 1]);
    let driver = json!({"name": "ebs.csi.aws.com", "nodeID": "a", "allocatable": {"count": 25}});
    world.snapshot.volumes.add_csi_node(&object(json!({"spec": {"drivers": [driver]}}), "metadata: {name: claim-0}"));
    assert_eq!(openings(&world, 0), [1]);
}
