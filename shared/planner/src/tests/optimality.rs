//! Plans for random pods, checked by code that shares nothing with the planner's search.

use joiner_core::resources::Resources;
use joiner_core::snapshot::PodId;
use joiner_core::testing::seeded;
use proptest::prelude::*;

use crate::testing::World;

/// Replicas, millicores and mebibytes.
type Workload = (usize, u32, u32);

fn workloads(max_replicas: usize, kinds: std::ops::Range<usize>) -> impl Strategy<Value = Vec<Workload>> {
    prop::collection::vec((1..=max_replicas, 50..4000_u32, 64..12_000_u32), kinds)
}

fn world(workloads: &[Workload]) -> World {
    workloads.iter().enumerate().fold(
        World::open().daemon_set("agent", "requests: {cpu: 100m}"),
        |world, (at, (count, cpu, memory))| {
            world.pods(&format!("app{at}"), *count, &format!("requests: {{cpu: {cpu}m, memory: {memory}Mi}}"))
        },
    )
}

fn load(world: &World, pods: impl Iterator<Item = PodId>) -> Resources {
    let mut total: Resources = [("cpu", "100m"), ("memory", "128Mi"), ("pods", "1")]
        .into_iter()
        .map(|(name, amount)| (name, amount.parse().unwrap()))
        .collect();
    pods.for_each(|pod| total += world.snapshot.pod(pod).requests());
    total
}

/// Tries every way to divide the pods among nodes.
fn exhaustive(world: &World) -> f64 {
    let everyone = (1_usize << world.snapshot.pods.len()) - 1;
    let one_node = |set: usize| {
        let load = load(world, world.snapshot.pods().map(|(id, _)| id).filter(|id| set >> id.0 & 1 == 1));
        let fitting = world.types.iter().filter(|each| !each.is_exotic() && load.fits_in(&each.allocatable));
        fitting.map(|each| each.offerings[0].price + each.extras.price(&load)).fold(f64::INFINITY, f64::min)
    };
    let mut least: Vec<f64> = (0..=everyone).map(one_node).collect();
    for set in 1..=everyone {
        let parts = std::iter::successors(Some((set - 1) & set), |part| Some(part.checked_sub(1)? & set));
        least[set] =
            parts.filter(|part| *part > 0).map(|part| least[part] + least[set ^ part]).fold(least[set], f64::min);
    }
    least[everyone]
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn a_few_pods_get_the_cheapest_nodes_there_are(workloads in workloads(2, 1..7)) {
        let world = world(&workloads).without_spreading();
        prop_assert!((world.plan().total_price() - exhaustive(&world)).abs() < 1e-9);
    }

    #[test]
    fn keeping_a_few_replicas_apart_costs_at_most_a_twentieth(workloads in workloads(3, 1..4)) {
        let world = world(&workloads);
        prop_assert!(world.plan().total_price() <= 1.05 * exhaustive(&world) + 1e-9);
    }

    #[test]
    fn every_pod_is_placed_once_on_a_node_whose_every_type_fits_it(workloads in workloads(30, 1..20)) {
        let world = world(&workloads);
        let plan = world.plan();
        let mut placed: Vec<_> = plan.nodes.iter().flat_map(|node| node.pods.clone()).collect();
        placed.sort();
        prop_assert_eq!(placed, world.snapshot.pods().map(|(id, _)| id).collect::<Vec<_>>());
        for node in &plan.nodes {
            let load = load(&world, node.pods.iter().copied());
            for name in node.alternatives.iter().chain([&node.instance_type]) {
                prop_assert!(load.fits_in(&world.types.iter().find(|each| *each.name == **name).unwrap().allocatable));
            }
        }
        prop_assert_eq!(format!("{:?}", world.plan().nodes), format!("{:?}", plan.nodes));
    }
}

#[test]
fn of_equally_cheap_plans_the_one_with_fewest_nodes_is_chosen() {
    assert_eq!(World::new().pods("web", 64, "requests: {cpu: 1900m}").buys(), ["c6a.8xlarge"; 4]);
}

#[test]
fn more_sizes_than_are_packed_at_once_are_each_placed_once_and_tightly() {
    let sized = |world: World, at| world.pods(&format!("app{at}"), 1, &format!("requests: {{cpu: {}m}}", 100 + at));
    let world = (0..2100).fold(World::only("c6a.8xlarge"), sized);
    let plan = world.plan();
    let mut placed = Vec::from_iter(plan.nodes.iter().flat_map(|node| &node.pods).map(|id| id.0));
    placed.sort_unstable();
    assert_eq!(placed, Vec::from_iter(0..2100));
    // The pods ask for 2,414 CPUs, which is 75.8 of these nodes.
    assert!(plan.nodes.len() <= 78, "{} nodes", plan.nodes.len());
}
