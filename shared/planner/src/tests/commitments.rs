//! What is paid for already is used first, by the pods that gain most, and no further than it goes.

use joiner_core::catalog::CapacityType;
use joiner_core::commitments::CommitmentsFile;
use joiner_core::testing::NOW;

use crate::testing::{World, ZONES, types_from};
use crate::{Plan, Usage};

const POD: &str = "requests: {cpu: 1500m}";
const ON_DEMAND: &str = "requests: {cpu: 1500m}, nodeSelector: {karpenter.sh/capacity-type: on-demand}";

/// One pod fills a node. Spot costs two fifths.
fn world(commitments: &str) -> World {
    let rows = [("c6a.large", 0.08), ("m6a.large", 0.1)].into_iter().flat_map(|(name, price)| {
        ZONES.map(|zone| format!("{name},{zone},on-demand,{price}\n{name},{zone},spot,{}\n", price * 0.4))
    });
    let mut world = World { types: types_from(&rows.collect::<String>()), ..World::open() };
    world.snapshot.commitments = CommitmentsFile::parse(commitments).unwrap().resolve(None, NOW);
    world
}

fn on_demand(plan: &Plan) -> Vec<&str> {
    let nodes = plan.nodes.iter().filter(|node| node.capacity_type == CapacityType::OnDemand);
    nodes.map(|node| node.instance_type.as_str()).collect()
}

const FOR_THREE: &str = "savingsPlans: [{id: a, type: EC2Instance, family: m6a, commitment: 0.18, discount: 40%}]";

#[test]
fn a_plan_is_used_up_before_spot_is_bought() {
    for (pods, covered) in [(1, 1), (5, 3), (40, 3)] {
        let plan = world(FOR_THREE).pods("web", pods, POD).plan();
        assert_eq!((on_demand(&plan), plan.nodes.len()), (vec!["m6a.large"; covered], pods));
        assert!((plan.covered - 0.1 * covered as f64).abs() < 1e-9);
    }
}

#[test]
fn nodes_that_run_or_are_on_their_way_use_it_too() {
    let world = world(FOR_THREE).pods("web", 2, POD).claimed();
    assert_eq!(on_demand(&world.pods("api", 3, POD).plan()), ["m6a.large"]);
    let labels = "metadata: {labels: {node.kubernetes.io/instance-type: m6a.large}}";
    let world = self::world(FOR_THREE).node("other", 'a', "1", labels);
    assert_eq!(on_demand(&world.pods("web", 5, POD).plan()).len(), 2);
}

#[test]
fn pods_that_cannot_use_spot_get_it_first() {
    let plan = world(FOR_THREE).pods("a", 20, POD).pods("b", 3, ON_DEMAND).pods("c", 20, POD).plan();
    assert_eq!(on_demand(&plan), ["m6a.large"; 3]);
}

#[test]
fn a_remainder_is_used_only_where_that_beats_spot() {
    let buys = |left: f64| {
        let plan = format!("savingsPlans: [{{id: a, type: Compute, commitment: {left}, discount: 25%}}]");
        world(&plan).pods("web", 1, POD).plan().nodes[0].capacity_type
    };
    assert_eq!([buys(0.05), buys(0.02)], [CapacityType::OnDemand, CapacityType::Spot]);
}

#[test]
fn zonal_reserved_instances_are_used_in_their_zone() {
    let world = world("reservedInstances: [{id: a, instanceType: m6a.large, count: 2, zone: us-east-1c}]");
    let world = world.pods("web", 6, POD);
    let plan = world.plan();
    assert_eq!(on_demand(&plan).len(), 2);
    assert_eq!(Usage::of(&world.snapshot, &world.market(), &plan.nodes, NOW).coverage.left, [0.0]);
}

#[test]
fn covered_replicas_are_still_kept_in_two_zones() {
    let plan = world(FOR_THREE).pods("web", 3, POD).plan();
    assert!(plan.nodes.iter().any(|node| node.zone != plan.nodes[0].zone));
}

#[test]
fn lots_that_are_each_less_than_a_node_cover_one_together() {
    let lots = |entry: &str| Vec::from_iter((0..12).map(|id| format!("{{id: l{id}, {entry}}}"))).join(", ");
    let files = [
        format!("savingsPlans: [{}]", lots("type: EC2Instance, family: m6a, commitment: 0.015, discount: 40%")),
        format!("share: 25%\nreservedInstances: [{}]", lots("instanceType: m6a.large, count: 1")),
    ];
    for file in files {
        let plan = world(&file).pods("web", 5, POD).plan();
        assert!(on_demand(&plan) == ["m6a.large"; 3] && (plan.covered - 0.3).abs() < 1e-6, "{file}");
    }
}

#[test]
fn a_familys_plan_goes_to_the_mix_of_pods_that_fills_its_nodes() {
    let rows = [("c6a.4xlarge", 0.6), ("m6a.4xlarge", 0.7), ("r6a.4xlarge", 0.9)]
        .map(|(name, price)| format!("{name},us-east-1a,on-demand,{price}\n{name},us-east-1a,spot,{}\n", price * 0.4));
    let file = "reservedInstances: [{id: a, instanceType: m6a.4xlarge, count: 4}]";
    let world = World { types: types_from(&rows.concat()), ..world(file) }.without_spreading();
    let world = world.pods("lean", 100, "requests: {cpu: 1, memory: 1Gi}");
    let world = world.pods("heavy", 100, "requests: {cpu: 1, memory: 7Gi}");
    let plan = world.plan();
    // Fifteen pods fill a node's CPUs.
    assert_eq!((on_demand(&plan), plan.nodes.len()), (vec!["m6a.4xlarge"; 4], 14));
    assert_eq!(world.pending_after_plan(), 0);
}
