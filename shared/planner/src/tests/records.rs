//! A claim's record of its pods is followed only as far as the rules allow.

use joiner_core::labels::ZONE;

use super::moves::spread;
use crate::testing::World;

#[test]
fn a_pod_is_not_counted_onto_its_recorded_node_once_its_spread_forbids_that_zone() {
    let fields = spread(ZONE, "");
    let world = World::new().pods("web", 1, &fields).launched(&[]);
    assert_eq!((world.snapshot.claims[0].label(ZONE), world.buys().len()), (Some("us-east-1a"), 0));
    let world = world.node("full", 'a', "500m", "").bound("web", 1, "full", &fields).node("tiny", 'b', "0", "");
    let plan = world.plan();
    assert_eq!((plan.assignments.len(), plan.nodes.len()), (0, 1));
    assert_ne!(plan.nodes[0].zone, "us-east-1a");
}

#[test]
fn records_that_obey_a_spread_only_when_interleaved_are_all_followed() {
    let world = World::new().pods("web", 30, &spread(ZONE, "")).launched(&[]);
    assert!(world.buys().is_empty());
}
