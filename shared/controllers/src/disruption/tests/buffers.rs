use joiner_planner::testing::{WITH_BUFFERS, buffer};

use super::*;

fn with_buffer(scene: Scene, replicas: usize) -> Scene {
    scene.with(|world| {
        world.prepared(WITH_BUFFERS, &buffer("spare", &format!("replicas: {replicas}"), "requests: {cpu: 1}"))
    })
}

#[test]
fn only_the_empty_nodes_that_a_buffer_needs_are_kept() {
    let scene = with_buffer(Scene::new(ANY_NUMBER).nodes(3, "c6a.large"), 2);
    assert_eq!(scene.begins().len(), 1);
    assert_eq!(scene.assess().blocked.values().filter(|it| it.cause == Cause::CapacityBuffer).count(), 2);
}

#[test]
fn a_buffers_node_is_replaced_by_one_that_is_cheaper_and_still_has_its_room() {
    let with = |replicas| with_buffer(Scene::new("").node("n", "c6a.2xlarge"), replicas).begins();
    assert_eq!(with(3), ["Underutilized n > c6a.xlarge"]);
    assert!(with(7).is_empty());
}

#[test]
fn pods_are_not_consolidated_into_a_buffers_room() {
    let two = || Scene::new("").nodes(2, "c6a.large").without_spreading().pods(1, "n0", "").pods(1, "n1", "");
    assert_eq!(two().begins().len(), 1);
    assert!(with_buffer(two(), 2).begins().is_empty());
}

#[test]
fn a_drifted_node_is_replaced_with_room_for_its_buffer() {
    assert_eq!(with_buffer(Scene::new("").node("n", "c6a.large").drifted(), 1).begins(), ["Drifted n > c6a.large"]);
}

#[test]
fn no_pod_moves_to_where_only_a_virtual_pod_meets_its_affinity() {
    let term = "{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: spare}}}";
    let near = format!("affinity: {{podAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: [{term}]}}}}");
    let scene = Scene::new("").node("n0", "c6a.large").node("n1", "c6a.xlarge").patch_node("n1", PROTECTED);
    assert_eq!(with_buffer(scene.pods(3, "n0", &near), 1).cause("n0"), Cause::NoRoom);
}
