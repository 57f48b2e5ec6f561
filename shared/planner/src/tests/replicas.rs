//! A workload's replicas stay on different nodes and in two zones.

use std::collections::{BTreeMap, BTreeSet};

use joiner_core::keys;
use joiner_core::testing::seeded;
use proptest::prelude::*;

use crate::testing::{World, node_affinity, zone_in};
use crate::{Exposure, Plan};

const SMALL: &str = "requests: {cpu: 100m}";
const LARGE: &str = "requests: {cpu: 1900m}";

fn strict(mut world: World) -> World {
    world.snapshot.pools.iter_mut().for_each(|pool| pool.annotate(keys::SPREAD_REPLICAS, " Strict"));
    world
}

/// The most pods of the app on one new node, and the number of their zones.
fn spread_of(world: &World, plan: &Plan, app: &str) -> (usize, usize) {
    let is_its = |id: &&_| world.snapshot.pod(**id).labels["app"] == app;
    let counts: Vec<_> = plan.nodes.iter().map(|node| (node.pods.iter().filter(is_its).count(), &node.zone)).collect();
    let zones: BTreeSet<_> = counts.iter().filter(|(count, _)| *count > 0).map(|(_, zone)| zone).collect();
    (counts.iter().map(|(count, _)| *count).max().unwrap(), zones.len())
}

fn spread(world: World) -> (usize, usize) {
    assert_eq!(world.pending_after_plan(), 0);
    spread_of(&world, &world.plan(), "web")
}

#[test]
fn replicas_are_parted_where_that_is_nearly_free() {
    assert_eq!(spread(World::new().pods("web", 8, LARGE)), (4, 2));
    assert_eq!(spread(World::new().without_spreading().pods("web", 8, LARGE)), (8, 1));
}

#[test]
fn a_tiny_workload_stays_on_one_node_and_the_plan_says_so_unless_its_pool_is_strict() {
    let world = World::new().pods("web", 2, SMALL).pods("solo", 1, SMALL);
    let exposure = Exposure::of(&world.snapshot, &world.plan());
    assert_eq!(Vec::from_iter(&exposure.on_one_node), ["default/ReplicaSet/web"]);
    assert_eq!(exposure.worst_zone.map(|it| (it.replicas, it.workloads)), Some((3, 1)));
    assert_eq!(spread(strict(world)), (1, 2));
}

#[test]
fn a_workload_that_is_dear_to_part_leaves_the_others_apart() {
    let small = (0..3).fold(World::open(), |world, at| world.pods(&format!("app{at}"), 2, "requests: {cpu: 250m}"));
    let world = small.pods("large", 2, "requests: {cpu: 16}");
    let exposure = Exposure::of(&world.snapshot, &world.plan());
    assert_eq!(Vec::from_iter(&exposure.on_one_node), ["default/ReplicaSet/large"]);
}

#[test]
fn no_pod_stays_pending_for_the_rule() {
    let world = World::without_pools().pool("general", "", "spec: {limits: {nodes: 1}}");
    assert_eq!(spread(strict(world).pods("web", 4, LARGE)), (4, 1));
}

#[test]
fn jobs_and_pods_whose_own_rules_say_otherwise_are_exempt() {
    let job = "metadata: {ownerReferences: [{apiVersion: batch/v1, kind: Job, name: web, uid: web}]}";
    let term = "{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: web}}}";
    let together = format!("affinity: {{podAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: [{term}]}}}}");
    for fields in [job, &together] {
        assert_eq!(spread(strict(World::new()).pods("web", 4, fields)), (4, 1));
    }
    assert_eq!(spread(strict(World::new()).pods("web", 4, &node_affinity(&[&zone_in("b")]))), (2, 1));
}

#[test]
fn running_replicas_count() {
    let world = || strict(World::new()).node("old", 'a', "2", "").bound("web", 4, "old", "");
    let plan = world().pods("web", 4, "").plan();
    assert_eq!(plan.nodes.len(), 1);
    assert_ne!(plan.nodes[0].zone, "us-east-1a");
}

#[test]
fn a_dearer_zone_is_taken_only_within_the_premium() {
    let zones = |factor: f64| {
        let mut world = World::only("c6a.large").pods("web", 2, LARGE);
        let offerings = world.types.iter_mut().flat_map(|each| &mut each.offerings);
        offerings.filter(|it| &*it.zone != "us-east-1a").for_each(|it| it.price *= factor);
        (spread_of(&world, &world.plan(), "web").1, spread(strict(world)).1)
    };
    assert_eq!([1.09, 1.12].map(zones), [(2, 2), (1, 2)]);
}

#[test]
fn a_claim_without_an_instance_counts_as_in_its_planned_zone() {
    let world = World::only("c6a.large").pods("a", 1, LARGE).claimed().pods("b", 1, LARGE).claimed();
    assert_eq!(world.pods("c", 1, LARGE).plan().nodes[0].zone, "us-east-1c");
}

proptest! {
    #![proptest_config(seeded(30))]

    #[test]
    fn under_a_strict_pool_no_node_has_more_than_half(apps in prop::collection::vec((2..20_usize, 50..3000_u32), 1..12)) {
        let add = |world: World, (at, (count, cpu)): (usize, &(usize, u32))| {
            world.pods(&format!("app{at}"), *count, &format!("requests: {{cpu: {cpu}m}}"))
        };
        let world = apps.iter().enumerate().fold(strict(World::open()), add);
        let plan = world.plan();
        let spreads: BTreeMap<_, _> = (0..apps.len()).map(|at| (at, spread_of(&world, &plan, &format!("app{at}")))).collect();
        for (at, (most, zones)) in spreads {
            prop_assert!(most <= apps[at].0.div_ceil(2) && zones > 1, "app{at}: {most} on a node, {zones} zones");
        }
    }
}
