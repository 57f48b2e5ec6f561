use joiner_core::node::with_dra_resources;
use joiner_core::quantity::Quantity;
use joiner_core::resources::Resources;

use super::*;
use crate::lifecycle::devices::Published;

const GPU: &str = "nvidia.com/gpu";

fn published(node: &str, driver: &str) -> World {
    let mut world = World::joined();
    world.turn_ready();
    world.claim.spec.resources.requests.set(GPU, Quantity::from_units(1));
    world.claim.status.allocatable.set(GPU, Quantity::from_units(4));
    let selectors = json!([{"cel": {"expression": "device.driver == 'gpu.nvidia.com'"}}]);
    let class =
        read(json!({"metadata": {"name": "gpu"}, "spec": {"extendedResourceName": GPU, "selectors": selectors}}));
    let pool = json!({"name": node, "generation": 1, "resourceSliceCount": 1});
    let slice = read(json!({"spec": {"nodeName": node, "driver": driver, "pool": pool, "devices": [{"name": "a"}]}}));
    world.facts.devices = Published::on(&world.nodes[0], &[class], &[slice]);
    world.run(10);
    world
}

#[test]
fn a_resource_that_a_dra_driver_publishes_initialises_the_node_and_counts_for_it() {
    let world = published("node-1", "gpu.nvidia.com");
    assert!(world.claim.is_true(INITIALIZED));
    assert!(world.facts.devices.extended_resources.contains("deviceclass.resource.kubernetes.io/gpu"));
    assert_eq!(with_dra_resources(&Resources::new(), Some(&world.claim)).get(GPU), Quantity::from_units(4));
}

#[test]
fn another_nodes_or_drivers_devices_do_not() {
    for world in [published("node-2", "gpu.nvidia.com"), published("node-1", "net.example.com")] {
        assert_eq!(world.cause(INITIALIZED), "ResourceNotRegistered");
        assert_eq!(world.decide(11).job.on_success.requeue_at, Some(at(16)));
    }
}

#[test]
fn a_node_that_was_launched_for_resource_claims_waits_for_their_drivers() {
    let mut world = World::joined();
    world.turn_ready();
    world.claim.annotate(joiner_core::api::annotations::REQUESTED_DRA_DRIVERS, "dra.net,gpu.nvidia.com");
    world.facts.devices.drivers.insert("dra.net".into());
    world.run(10);
    assert_eq!(world.cause(INITIALIZED), "ResourceNotRegistered");
    world.facts.devices.drivers.insert("gpu.nvidia.com".into());
    world.run(11);
    assert!(world.claim.is_true(INITIALIZED));
}
