//! Consolidation brings no workload's replicas closer together.

use std::collections::BTreeSet;

use joiner_core::labels;

use super::*;

impl Scene {
    fn in_zone(mut self, name: &str, letter: char) -> Self {
        let zone = format!("us-east-1{letter}");
        self.claim(name).metadata.labels.get_or_insert_default().insert(labels::ZONE.into(), zone.clone());
        self.patch_node(name, &format!("metadata: {{labels: {{{}: {zone}}}}}", labels::ZONE))
    }

    fn zones(&self) -> usize {
        BTreeSet::from_iter(self.snapshot.nodes.iter().map(|node| &node.labels[labels::ZONE])).len()
    }
}

#[test]
fn two_replicas_keep_their_two_nodes() {
    let scene = Scene::new(ANY_NUMBER).nodes(2, "c6a.large").pods(1, "n0", "").pods(1, "n1", "");
    assert_eq!(["n0", "n1"].map(|node| scene.cause(node)), [Cause::NoSaving; 2]);
    assert_eq!(scene.without_spreading().settled().types(), ["c6a.large"]);
}

#[test]
fn nodes_are_merged_until_one_has_half_of_the_replicas() {
    let scene = Scene::new("").nodes(4, "c6a.large");
    let scene = (0..4).fold(scene, |scene, at| scene.pods(1, &format!("n{at}"), "requests: {cpu: 100m}"));
    assert_eq!(scene.settled().types(), ["c6a.large"; 2]);
}

#[test]
fn a_workloads_only_node_in_its_second_zone_is_replaced_by_a_smaller_one_there() {
    let scene = Scene::new("").nodes(2, "c6a.large").node("far", "c6a.4xlarge").in_zone("far", 'b');
    let scene = scene.pods(1, "n0", PROTECTED).pods(1, "n1", PROTECTED).pods(1, "far", "").settled();
    assert_eq!((scene.types(), scene.zones()), (vec!["c6a.large"; 3], 2));
}

#[test]
fn a_move_that_could_only_leave_one_zone_is_not_made() {
    let only = "[{key: topology.kubernetes.io/zone, operator: In, values: [us-east-1a]}]";
    let scene = Scene::new("").nodes(2, "c6a.large").pods(1, "n0", PROTECTED).pods(1, "n1", PROTECTED);
    let scene = scene.node("far", "c6a.4xlarge").in_zone("far", 'b');
    let terms = format!("{{nodeSelectorTerms: [{{matchExpressions: {only}}}]}}");
    let scene = scene.pods(
        1,
        "far",
        &format!("affinity: {{nodeAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: {terms}}}}}"),
    );
    assert_eq!(scene.cause("far"), Cause::ReplicaSpread);
}

#[test]
fn replicas_that_share_a_node_already_may_move_together() {
    assert_eq!(Scene::new("").node("a", "c6a.2xlarge").pods(3, "a", "").settled().types(), ["c6a.large"]);
}

#[test]
fn a_move_is_undone_if_its_workload_has_since_shrunk_to_two_nodes() {
    let scene = Scene::new("").nodes(3, "c6a.large");
    let mut scene = (0..3).fold(scene, |scene, at| scene.pods(1, &format!("n{at}"), "")).reconciled();
    let moving = scene.moving()[0].to_owned();
    let other = scene.snapshot.pods.iter().position(|pod| pod.node.as_deref() != Some(&moving)).unwrap();
    let emptied = scene.snapshot.pods.remove(other).node.unwrap();
    let scene = scene.patch_node(&emptied, "spec: {unschedulable: true}").run(120);
    assert_eq!(scene.totals.evictions, 0);
}
