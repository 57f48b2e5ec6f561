use joiner_core::api::condition::REGISTERED;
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

/// How many pods are steered to each node that is reserved, and how many nodes open.
fn steps(world: &World, seconds: i64) -> (Vec<usize>, usize) {
    let steering = decide(&world.snapshot, after(seconds));
    (steering.reservations.iter().map(|each| each.pods.len()).collect(), steering.openings.len())
}

fn openings(world: &World, seconds: i64) -> usize {
    steps(world, seconds).1
}

/// The world after the first step's patches, and with `taints` after its node edits too.
fn steered(mut world: World, taints: bool) -> World {
    for Reservation { node, claim, pods } in decide(&world.snapshot, NOW).reservations {
        pods.iter().for_each(|pod| world.snapshot.pods[pod.0 as usize].steered_to = [claim.clone()].into());
        let record = world.snapshot.nodes.iter_mut().find(|it| it.name == node).unwrap();
        if taints {
            record.taints[0].key = "joiner/reserved-for".into();
            record.annotations.insert("joiner/held-until".into(), after(30).to_string());
        }
    }
    world
}

fn tight_fit() -> World {
    World::only("c6a.large").pods("big", 2, LARGE).pods("small", 2, "requests: {cpu: 400m}")
}

#[test]
fn each_node_is_reserved_for_its_own_pods_once_it_is_initialised() {
    assert!(!has_work(&held(tight_fit(), 0).snapshot, NOW));
    assert_eq!(steps(&held(tight_fit(), 1), 0), (vec![2], 0));
    let world = held(tight_fit(), 2);
    let apps = |each: &Reservation| Vec::from_iter(each.pods.iter().map(|pod| &world.snapshot.pod(*pod).name[..3]));
    assert_eq!(Vec::from_iter(decide(&world.snapshot, NOW).reservations.iter().map(apps)), [["big", "sma"]; 2]);
}

#[test]
fn a_node_whose_pods_have_no_rivals_opens_at_once() {
    assert_eq!(steps(&held(World::only("c6a.large").pods("web", 1, LARGE), 1), 0), (vec![], 1));
}

#[test]
fn a_reserved_node_opens_when_its_pods_are_bound_or_its_time_is_up() {
    let mut world = steered(held(tight_fit(), 2), true);
    assert!(world.buys().is_empty());
    assert_eq!([29, 30].map(|seconds| steps(&world, seconds)), [(vec![], 0), (vec![], 2)]);
    world.snapshot.pods.retain(|pod| pod.steered_to[0] != "claim-0");
    assert!(decide(&world.snapshot, NOW).openings.contains(&"claim-0".into()));
}

#[test]
fn a_reserved_node_gets_no_other_pods_in_place_of_those_that_are_bound() {
    let mut world = steered(held(tight_fit(), 1), true);
    let bound = world.snapshot.pods.iter().position(|pod| !pod.steered_to.is_empty()).unwrap();
    world.snapshot.pods.remove(bound);
    world.snapshot.claims[1].set_true(INITIALIZED, NOW);
    assert_eq!(steps(&world, 0), (vec![2], 0));
}

#[test]
fn a_node_does_not_wait_for_pods_that_could_not_be_patched() {
    let mut world = steered(held(tight_fit(), 2), true);
    world.snapshot.pods.iter_mut().for_each(|pod| pod.steered_to = [].into());
    assert_eq!(steps(&world, 0), (vec![], 2));
}

#[test]
fn a_reservation_is_a_taint_that_only_its_claims_toleration_passes() {
    let owner = json!({"apiVersion": "karpenter.sh/v1", "kind": "NodeClaim", "name": "default-a", "uid": "a"});
    let mut node: Node = object(json!({"metadata": {"ownerReferences": [owner]}}), "");
    assert_eq!(hold::reserved(&node, NOW), node, "a node that has opened stays open");
    hold::place(&mut node, NOW);
    let node = hold::reserved(&hold::by_cordon(&node), after(30));
    let spec = node.spec.clone().unwrap();
    let [taint] = &spec.taints.unwrap()[..] else { panic!("{node:?}") };
    let passes = |claim| joiner_core::pod::tolerates(&[hold::toleration(claim)], taint);
    assert_eq!((passes("default-a"), passes("default-b"), spec.unschedulable), (true, false, None));
    assert_eq!(lifted(&node, NOW).spec.unwrap().taints.unwrap(), []);
}

#[test]
fn steered_siblings_share_their_needs_and_keep_their_tolerations() {
    let tolerations = |claim: &str| vec![object(json!({"key": "own"}), ""), hold::toleration(claim)];
    let fields = |claim| format!("metadata: {{generation: 2}}, tolerations: {}", json!(tolerations(claim)));
    let pods = World::new().pods("web", 1, &fields("a")).pods("web", 1, &fields("b")).snapshot.pods;
    assert_eq!(pods[0].needs, World::new().pods("web", 1, "tolerations: [{key: own}]").snapshot.pods[0].needs);
    assert_eq!((pods[0].tolerations(), pods[1].tolerations()), (tolerations("a"), tolerations("b")));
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
fn a_pass_that_was_cut_short_patches_only_the_rest() {
    let mut world = steered(held(tight_fit(), 1), false);
    assert_eq!(steps(&world, 0), (vec![0], 0));
    world.snapshot.pods.iter_mut().find(|pod| !pod.steered_to.is_empty()).unwrap().steered_to = [].into();
    assert_eq!(steps(&world, 0), (vec![1], 0));
}

#[test]
fn a_hold_ends_in_time_even_without_a_claim() {
    let mut world = held(World::new().pods("web", 1, ""), 0);
    assert_eq!((openings(&world, 179), openings(&world, 180)), (0, 1));
    world.snapshot.claims.clear();
    assert_eq!((openings(&world, 179), openings(&world, 180)), (0, 1));
}

#[test]
fn a_reservation_is_renewed_within_a_bound_while_its_pods_may_wait_for_another_zone() {
    let mut world = steered(held(World::new().pods("web", 3, SPREAD), 2), true);
    assert_eq!([10, 20].map(|seconds| steps(&world, seconds).0.len()), [0, 2]);
    world.snapshot.claims.iter_mut().take(2).for_each(|claim| {
        claim.remove_condition(INITIALIZED);
        claim.set_true(INITIALIZED, after(-160));
    });
    assert_eq!(steps(&world, 20), (vec![], 0));
    assert_eq!(steps(&steered(held(tight_fit(), 1), true), 20), (vec![], 0), "these pods wait for no others");
}

#[test]
fn a_reservation_is_renewed_while_the_scheduler_has_a_backlog() {
    let world = steered(held(World::only("c6a.large").pods("web", 300, ""), usize::MAX), true);
    assert_eq!(steps(&world, 20).0.len(), world.snapshot.nodes.len());
}

#[test]
fn pods_whose_spread_honours_taints_are_not_steered() {
    let spread = SPREAD.replace("maxSkew", "nodeTaintsPolicy: Honor, maxSkew");
    assert_eq!(steps(&held(World::new().pods("web", 3, &spread), 3), 0), (vec![], 3));
}

#[test]
fn a_stored_nomination_of_joiners_is_no_preemption() {
    let nominated_by = |manager: &str| {
        let fields = json!([{"manager": manager, "fieldsV1": {"f:status": {"f:nominatedNodeName": {}}}}]);
        let conditions = json!([{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]);
        let status = json!({"nominatedNodeName": "old", "conditions": conditions});
        let mut snapshot = Snapshot::default();
        snapshot.add_pod(&object(json!({"metadata": {"managedFields": fields}, "status": status}), "")).unwrap();
        (snapshot.pods[0].nominated_node.is_some(), snapshot.pods[0].is_provisionable)
    };
    assert_eq!(["joiner", "kube-scheduler"].map(nominated_by), [(false, true), (true, false)]);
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
fn a_taint_that_outlasts_the_cordon_buys_no_node() {
    let late = "spec: {taints: [{key: node.kubernetes.io/unschedulable, effect: NoSchedule}]}";
    assert!(World::new().node("opened", 'a', "2", late).pods("web", 1, "").buys().is_empty());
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
    assert_eq!(decide(&world.snapshot, NOW), Steering { polls: true, ..Steering::default() });
    assert_eq!(decide(&world.snapshot, after(100)).prolonged, ["claim-0"]);

    world
        .snapshot
        .claims
        .push(object(json!(moving), &format!("metadata: {{name: drained, deletionTimestamp: '{NOW}'}}")));
    assert_eq!(steps(&world.pods("rival", 1, ""), 0), (vec![], 1));
}

#[test]
fn a_node_for_pods_with_ebs_volumes_opens_once_it_has_a_limit_or_has_waited_long_enough() {
    let mut world = World::new().pods("db", 1, "volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]");
    let class = json!({"metadata": {"name": "ebs"}, "provisioner": "ebs.csi.aws.com"});
    world.snapshot.volumes.add_class(&object(class, "volumeBindingMode: WaitForFirstConsumer"));
    world.snapshot.volumes.add_claim(&object(json!({"metadata": {"name": "data"}}), "spec: {storageClassName: ebs}"));
    let mut world = held(world, 1);
    assert_eq!([0, 44, 45].map(|seconds| openings(&world, seconds)), [0, 0, 1]);
    let driver = json!({"name": "ebs.csi.aws.com", "nodeID": "a", "allocatable": {"count": 25}});
    world.snapshot.volumes.add_csi_node(&object(json!({"spec": {"drivers": [driver]}}), "metadata: {name: claim-0}"));
    assert_eq!(openings(&world, 0), 1);
}
