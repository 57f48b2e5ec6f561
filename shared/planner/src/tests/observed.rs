//! Estimates for new nodes are corrected by what running nodes report.

use joiner_core::testing::object;
use serde_json::json;

use super::volumes::using;
use crate::testing::{World, zone_in};

const OF_POOL: &str =
    "metadata: {labels: {karpenter.sh/nodepool: general, node.kubernetes.io/instance-type: c6a.large}}";

/// With a cordoned c6a.large, whose allocatable is as estimated but for these fields.
fn beside(allocatable: &str) -> World {
    let allocatable: serde_json::Value = object(json!({"cpu": "1930m", "memory": "3114Mi", "pods": "29"}), allocatable);
    let status = json!({"capacity": {"cpu": "2", "memory": "3788Mi"}, "allocatable": allocatable});
    World::new().node("old", 'a', "2", &format!("{OF_POOL}, spec: {{unschedulable: true}}, status: {status}"))
}

#[test]
fn a_lower_attach_limit_applies_to_every_type() {
    for (driver, limit, nodes) in [("ebs.csi.aws.com", 5, 2), ("ebs.csi.aws.com", 31, 1), ("other.example.com", 5, 2)] {
        let mut world = beside("").pods_with_own_volumes(6, 1).storage_class(&format!("provisioner: {driver}"));
        let drivers = json!([{"name": driver, "nodeID": "old", "allocatable": {"count": limit}}]);
        world
            .snapshot
            .volumes
            .add_csi_node(&object(json!({"metadata": {"name": "old"}, "spec": {"drivers": drivers}}), ""));
        assert_eq!(world.buys().len(), nodes, "{driver} {limit}");
    }
}

#[test]
fn a_node_without_a_csi_node_has_the_attach_limit_of_its_type() {
    let world = |each: usize, fields| {
        ["old", "home"].into_iter().fold(World::new(), |world, node| {
            (0..each).map(|at| format!("{node}-{at}")).fold(world.node(node, 'a', "2", fields), |world, name| {
                world.bound_volume(&name, &zone_in("a")).bound("db", 1, node, &using(&[&name]))
            })
        })
    };
    for fields in [OF_POOL, ""] {
        assert!(world(12, fields).can_empty("old"));
        assert!(!world(14, fields).can_empty("old"));
    }
}

#[test]
fn what_the_nodes_of_a_class_reserve_is_reserved_on_its_other_types_too() {
    assert_eq!(beside("").pods("web", 1, "requests: {cpu: 3500m}").buys(), ["c6a.xlarge"]);
    assert_eq!(beside("cpu: '1'").pods("web", 1, "requests: {cpu: 3500m}").buys(), ["c6a.2xlarge"]);
    assert_eq!(beside("memory: 2Gi").pods("web", 1, "requests: {memory: 3Gi}").buys(), ["c6a.xlarge"]);
    let plan = beside("pods: '10'").pods("web", 25, "requests: {cpu: 1m, memory: 1Mi}").plan();
    assert_eq!((plan.nodes.len(), plan.nodes[0].allocatable.get("pods").units()), (3, 10));
}
