//! The cluster's limits and the account's vCPU quotas.

use jiff::SignedDuration;
use joiner_core::account::VcpuQuota;
use joiner_core::catalog::{CapacityType, quota_name};
use joiner_core::labels;
use joiner_core::limits::ClusterLimits;
use joiner_core::requirements::Requirements;
use joiner_core::testing::NOW;

use crate::testing::{World, ZONES, types_from};

const POD: &str = "requests: {cpu: 1500m}";

fn limited(mut world: World, key: &str, value: &str) -> World {
    world.snapshot.limits = ClusterLimits::parse(&[(key.into(), value.into())].into());
    world
}

fn in_pool(name: &str, fields: &str) -> String {
    format!("{POD}, nodeSelector: {{karpenter.sh/nodepool: {name}}}, {fields}")
}

fn two_pools() -> World {
    let small = ", {key: karpenter.k8s.aws/instance-size, operator: In, values: [large]}";
    World::without_pools().pool("a", small, "").pool("b", small, "")
}

#[test]
fn each_limit_holds_across_pools_and_plans() {
    for (key, value) in [("cpu", "7"), ("memory", "12Gi"), ("nodes", "3"), ("pricePerHour", "0.3")] {
        let world = limited(two_pools(), key, value).pods("a", 2, &in_pool("a", "")).launched(&[]);
        let world = world.pods("b", 3, &in_pool("b", ""));
        assert_eq!(world.plan().nodes.len(), 1, "{key}");
        let plan = world.claimed().plan();
        assert!(plan.nodes.is_empty() && plan.unschedulable[0].reason.contains(&format!("cluster's limit ({key}: ")));
    }
}

#[test]
fn a_limit_on_gpus_stops_no_other_node() {
    let gpu = "container: {resources: {limits: {nvidia.com/gpu: 1}}}";
    let world = limited(World::open(), "gpus", "1").pods("train", 2, gpu).pods("web", 6, POD);
    assert_eq!(world.pending_after_plan(), 1);
}

#[test]
fn higher_priority_gets_the_last_nodes_whichever_its_pool() {
    for (first, second) in [("a", "b"), ("b", "a")] {
        let world = limited(two_pools(), "nodes", "2").pods("low", 3, &in_pool(first, ""));
        let plan = world.pods("high", 2, &in_pool(second, "priority: 5")).plan();
        assert_eq!(Vec::from_iter(plan.nodes.iter().map(|node| node.pool.as_str())), [second; 2]);
    }
}

#[test]
fn a_limit_that_cannot_be_read_launches_nothing() {
    limited(World::new(), "cpu", "plenty")
        .pods("web", 1, POD)
        .assert_refused("joiner-limits cannot be read: cpu must be");
}

fn with_spot() -> World {
    let rows = ZONES.map(|zone| format!("c6a.large,{zone},on-demand,0.08\nc6a.large,{zone},spot,0.03\n"));
    World { types: types_from(&rows.concat()), ..World::open() }
}

#[test]
fn no_fallback_can_exceed_the_price_limit() {
    let may_be_on_demand = |limit| {
        let claim = limited(with_spot(), "pricePerHour", limit).pods("web", 1, POD).only_claim();
        Requirements::from_specs(&claim.spec.requirements).unwrap().allows(labels::CAPACITY_TYPE, "on-demand")
    };
    assert_eq!(["0.05", "0.08"].map(may_be_on_demand), [false, true]);
}

#[test]
fn a_full_vcpu_quota_turns_a_plan_to_the_other_capacity_type_and_then_is_named() {
    let world = |age, used| {
        let mut world = with_spot().pods("web", 5, POD);
        let quota = |capacity_type, limit| {
            (quota_name(capacity_type, "c6a.large"), VcpuQuota { limit, used, used_by_others: 2 })
        };
        world.snapshot.account.quotas = [quota(CapacityType::Spot, 6), quota(CapacityType::OnDemand, 4)].into();
        world.snapshot.account.quotas_read = Some(NOW - SignedDuration::from_mins(age));
        world
    };
    let spot = |world: &World| world.plan().nodes.iter().filter(|it| it.capacity_type == CapacityType::Spot).count();
    let full = world(1, 2);
    assert_eq!((spot(&full), full.plan().nodes.len()), (2, 3));
    let plan = full.claimed().plan();
    assert!(plan.nodes.is_empty() && plan.unschedulable[0].reason.contains("vCPU quota \"All Standard"));
    assert_eq!([spot(&world(20, 2)), spot(&world(1, 50))], [5, 5], "old figures, and ones that EC2 does not keep to");
}
