//! Spot claims give EC2 a real choice, and a fleet does not depend on one spot pool.

use std::collections::{BTreeSet, HashMap};

use joiner_core::requirements::Requirements;
use joiner_core::{keys, labels};

use crate::testing::{World, types_from};

const POD: &str = "requests: {cpu: 1500m}";

/// Six types at 3 cents or a little more, and c6a.large far cheaper in one zone.
fn with_outlier() -> World {
    let types = ["c5.large", "c5a.large", "c6a.large", "c6i.large", "m5.large", "m6i.large"];
    let prices: Vec<_> = types.into_iter().zip(30..).map(|(name, price)| (name, f64::from(price) / 1000.0)).collect();
    let mut world = World::selling("spot", &prices);
    world.types.iter_mut().find(|each| &*each.name == "c6a.large").unwrap().offerings[1].price = 0.004;
    world
}

fn nodes_in_largest_pool(world: &World) -> usize {
    let mut counts = HashMap::<_, usize>::new();
    world.plan().nodes.into_iter().for_each(|node| *counts.entry((node.instance_type, node.zone)).or_default() += 1);
    counts.into_values().max().unwrap()
}

#[test]
fn a_claim_for_an_outlier_allows_ten_pools_in_several_zones() {
    let world = with_outlier().pods("web", 1, POD);
    assert_eq!(world.plan().price(), 0.004);
    let allowed = Requirements::from_specs(&world.only_claim().spec.requirements).unwrap();
    let types = world.types.iter().filter(|each| each.is_compatible(&allowed));
    let pools: Vec<_> = types.flat_map(|each| each.usable_offerings(&allowed)).collect();
    assert!(pools.len() >= 10);
    assert_eq!(BTreeSet::from_iter(pools.iter().map(|it| &it.zone)).len(), 3);
}

#[test]
fn from_six_nodes_on_no_spot_pool_has_more_than_a_third() {
    let nodes = |count| with_outlier().without_spreading().pods("web", count, POD);
    assert_eq!([5, 6, 30].map(|count| nodes_in_largest_pool(&nodes(count))), [5, 2, 10]);
    let mut world = nodes(30);
    world.snapshot.pools[0].annotate(keys::MAX_SPOT_POOL_SHARE, "50 %");
    assert_eq!(nodes_in_largest_pool(&world), 15);
}

#[test]
fn nodes_that_are_there_count_towards_a_spot_pools_share() {
    let world = with_outlier().without_spreading().pods("web", 5, POD).launched(&[]).pods("api", 1, POD);
    assert!(world.plan().price() >= 0.03);
}

#[test]
fn a_pool_that_has_lately_interrupted_nodes_is_passed_over_unless_it_is_much_cheaper() {
    let bought = |other_price| {
        let mut world = World::selling("spot", &[("c6a.large", 0.030), ("c6i.large", other_price)]).pods("web", 1, POD);
        world.types[0].offerings.iter_mut().for_each(|offering| offering.lost_share = 0.1);
        world.buys()
    };
    assert_eq!([0.032, 0.040].map(bought), [["c6i.large"], ["c6a.large"]]);
}

#[test]
fn no_node_is_larger_than_a_pools_share_unless_its_pod_is() {
    let world = || World::selling("spot", &[("c6a.large", 0.03), ("c6a.2xlarge", 0.12), ("c6a.8xlarge", 0.4)]);
    let with_five = || {
        (0..5).fold(world().without_spreading(), |it, at| {
            it.pods(&format!("a{at}"), 1, "requests: {cpu: 1900m}").launched(&[])
        })
    };
    assert_eq!(world().without_spreading().pods("batch", 16, "requests: {cpu: 1900m}").buys(), ["c6a.8xlarge"]);
    assert_eq!(with_five().pods("batch", 16, "requests: {cpu: 1900m}").buys(), ["c6a.2xlarge"; 4]);
    assert_eq!(with_five().pods("huge", 1, "requests: {cpu: 30}").buys(), ["c6a.8xlarge"]);
}

#[test]
fn a_claim_keeps_its_on_demand_fallback_though_a_zone_lacks_its_type() {
    let rows = "c6a.large,us-east-1a,spot,0.03\nc6a.large,us-east-1a,on-demand,0.08\n\
                c6i.large,us-east-1a,spot,0.04\nc6i.large,us-east-1b,spot,0.04\nc6i.large,us-east-1b,on-demand,0.09";
    let claim = World { types: types_from(rows), ..World::open() }.pods("web", 1, POD).only_claim();
    let allowed = Requirements::from_specs(&claim.spec.requirements).unwrap();
    assert!(allowed.allows(labels::CAPACITY_TYPE, "on-demand") && allowed.allows(labels::ZONE, "us-east-1b"));
}

#[test]
fn a_pools_share_is_of_the_nodes_that_are_bought_though_they_are_smaller_than_those_first_packed() {
    let prices = [("m6a.2xlarge", 0.2), ("r6a.xlarge", 0.10), ("r6i.xlarge", 0.11), ("r5.xlarge", 0.12)];
    let mut world = World::selling("spot", &prices).without_spreading().pods("cache", 24, "requests: {memory: 20Gi}");
    world.types.iter_mut().find(|each| &*each.name == "m6a.2xlarge").unwrap().offerings[1].price = 0.01;
    let mut cpus = HashMap::<_, usize>::new();
    for node in world.plan().nodes {
        let count = if node.instance_type.ends_with(".2xlarge") { 8 } else { 4 };
        *cpus.entry((node.instance_type, node.zone)).or_default() += count;
    }
    assert!(3 * cpus.values().max().unwrap() <= cpus.values().sum(), "{cpus:?}");
}
