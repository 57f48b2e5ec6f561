use joiner_core::api::annotations::TERMINATION_TIMESTAMP;
use joiner_core::catalog::{CapacityType, Diagnosis, Offering, Shortages};
use joiner_core::testing::NOW;
use joiner_planner::testing::World;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::*;

const SPOT_ONLY: &str = "nodeSelector: {karpenter.sh/capacity-type: spot}";

/// A spot pool, and an on-demand one of less weight.
fn two_pools() -> World {
    let only = |value| format!(", {{key: karpenter.sh/capacity-type, operator: In, values: [{value}]}}");
    let mut world = World::without_pools().pool("spot", &only("spot"), "spec: {weight: 50}");
    for each in &mut world.types {
        let spot = |it: &Offering| Offering { capacity_type: CapacityType::Spot, price: it.price / 2.0, ..it.clone() };
        each.offerings.extend(each.offerings.iter().map(spot).collect::<Vec<_>>());
    }
    world.pool("on-demand", &only("on-demand"), "")
}

/// After the launch of the world's first node has failed this often.
fn failed(world: &World, kind: FailureKind, times: usize) -> Failures {
    let claim = world.plan().nodes[0].to_claim(&world.snapshot);
    let diagnosis = Diagnosis { kind, capacity_type: CapacityType::Spot, message: "EC2 says no".into() };
    let mut shortages = Shortages::default();
    (0..times).for_each(|_| _ = shortages.note_failure(&claim, Some(&diagnosis), Vec::new(), NOW));
    shortages.failures
}

fn planned(world: &mut World, failures: &Failures, now: Timestamp) -> FallbackPlan {
    let (market, pools) = (world.market(), world.snapshot.pools.clone());
    let planner = |snapshot: &Snapshot| joiner_planner::plan(snapshot, &market, &world.settings, now);
    let planned = plan_with_fallback(&mut world.snapshot, failures, now, planner);
    assert_eq!(world.snapshot.pools, pools);
    planned
}

fn pools(world: &mut World, failures: &Failures, now: Timestamp) -> BTreeSet<String> {
    planned(world, failures, now).plan.nodes.into_iter().map(|node| node.pool).collect()
}

fn only(pool: &str) -> BTreeSet<String> {
    [pool.to_owned()].into()
}

#[test]
fn a_few_failures_lead_to_the_fallback_for_a_while() {
    let mut world = two_pools().pods("web", 1, "");
    for (kind, times, pool) in [
        (FailureKind::InsufficientCapacity, 2, "spot"),
        (FailureKind::InsufficientCapacity, 3, "on-demand"),
        (FailureKind::QuotaExceeded, 3, "on-demand"),
        (FailureKind::LaunchRefused, 2, "on-demand"),
        (FailureKind::PartlyRefused, 9, "spot"),
    ] {
        let failures = failed(&world, kind, times);
        assert_eq!(pools(&mut world, &failures, NOW), only(pool), "{kind:?} {times}");
        assert_eq!(pools(&mut world, &failures, NOW + SignedDuration::from_mins(4)), only("spot"));
    }
}

#[test]
fn a_launch_that_succeeds_ends_the_count_even_when_an_older_copy_is_merged() {
    let mut world = two_pools().pods("web", 1, "");
    let mut stale = Shortages::default();
    stale.failures = failed(&world, FailureKind::InsufficientCapacity, 3);
    let (mut known, later) = (stale.clone(), NOW + SignedDuration::from_secs(1));
    assert!(known.failures.note_launch("spot", CapacityType::Spot, later));
    known.prune(later);
    known.merge(&stale);
    assert_eq!(pools(&mut world, &known.failures, later), only("spot"));
}

#[test]
fn one_failure_is_enough_under_a_near_deadline() {
    for (minutes, pool) in [(2, "on-demand"), (60, "spot")] {
        let mut world = two_pools().pods("web", 1, "");
        let failures = failed(&world, FailureKind::InsufficientCapacity, 1);
        let mut leaving = NodeClaim::new("leaving", Default::default());
        leaving.metadata.deletion_timestamp = Some(Time(NOW));
        leaving.annotate(TERMINATION_TIMESTAMP, (NOW + SignedDuration::from_mins(minutes)).to_string());
        world.snapshot.claims.push(leaving);
        assert_eq!(pools(&mut world, &failures, NOW), only(pool));
    }
}

#[test]
fn a_pod_with_no_fallback_goes_on_trying_and_costs_the_others_nothing() {
    let world = two_pools().pods("batch", 1, SPOT_ONLY);
    let failures = failed(&world, FailureKind::InsufficientCapacity, 9);
    assert_eq!(pools(&mut world.pods("web", 1, ""), &failures, NOW), only("spot"));
}

#[test]
fn pods_with_no_fallback_are_left_to_the_next_plan_and_not_called_unschedulable() {
    let world = two_pools().pods("web", 1, "");
    let failures = failed(&world, FailureKind::InsufficientCapacity, 3);
    let mut world = world.pods("batch", 1, SPOT_ONLY);
    let first = planned(&mut world, &failures, NOW);
    assert!(first.is_partial && first.plan.unschedulable.is_empty());
    let mut claim = first.plan.nodes[0].to_claim(&world.snapshot);
    assert_eq!(claim.pool_name(), Some("on-demand"));
    claim.metadata.name = Some("made".into());
    world.snapshot.claims.push(claim);
    assert_eq!(pools(&mut world, &failures, NOW), only("spot"));
}

#[test]
fn a_refused_claim_is_planned_anew_only_if_it_is_older_than_the_refusals() {
    let world = two_pools().pods("web", 1, "");
    let failures = failed(&world, FailureKind::LaunchRefused, 2);
    for (made_after, refusals, expected) in [(0, 1, false), (0, 2, true), (10, 5, false)] {
        let mut claim = world.only_claim();
        claim.metadata.creation_timestamp = Some(Time(NOW + SignedDuration::from_secs(made_after)));
        assert_eq!(should_replan(&claim, refusals, &failures, NOW), expected);
    }
}

#[test]
fn only_a_pod_that_lacks_what_failed_hears_ec2s_reason() {
    let mut world = two_pools().pods("web", 1, "");
    let failures = failed(&world, FailureKind::QuotaExceeded, 1);
    let reason = |world: &World| {
        let mut plan = world.plan();
        explain_failures(&mut plan, &failures, NOW);
        plan.unschedulable[0].reason.clone()
    };
    let stocked = world.types.clone();
    world.types.iter_mut().flat_map(|each| &mut each.offerings).for_each(|offering| offering.available = false);
    assert!(reason(&world).starts_with("launches of nodepool spot fail: EC2 says no; "));

    world.types = stocked;
    let taint = serde_json::from_value(serde_json::json!({"key": "team", "effect": "NoSchedule"})).unwrap();
    world.snapshot.pools.truncate(1);
    world.snapshot.pools[0].spec.template.spec.taints.push(taint);
    assert!(!reason(&world).contains("EC2"));
}
