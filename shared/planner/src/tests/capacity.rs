//! Resources, and the nodes that exist or are in flight.

use jiff::SignedDuration;
use joiner_core::api::condition::{INITIALIZED, REGISTERED};
use joiner_core::testing::NOW;

use crate::testing::World;

const GPU: &str = "requests: {nvidia.com/gpu: '1'}";
const STARTUP_TAINT: &str = "[{key: cni, effect: NoSchedule}]";

#[test]
fn two_small_nodes_are_bought_where_one_large_would_cost_more() {
    assert_eq!(
        World::new().without_spreading().pods("web", 5, "requests: {cpu: 1900m}").buys(),
        ["c6a.2xlarge", "c6a.large"]
    );
}

#[test]
fn a_pod_that_is_too_large_is_told_the_nearest_miss() {
    let world = World::new().pods("web", 1, "requests: {memory: 80Gi}");
    world.assert_refused(
        "needs 80 GiB of memory; the largest type that pool general allows (c6a.8xlarge) has 56.33 free",
    );
}

#[test]
fn resources_that_no_one_type_has_need_a_node_each() {
    let both = "requests: {nvidia.com/gpu: '1', aws.amazon.com/neuron: '1'}";
    World::open().pods("both", 1, both).assert_refused("no instance type has enough resources");
    let apart = World::open().pods("gpu", 1, GPU).pods("neuron", 1, "requests: {aws.amazon.com/neuron: '1'}");
    assert_eq!(apart.buys(), ["g5.xlarge", "inf2.xlarge"]);
}

#[test]
fn asking_for_none_of_an_unknown_resource_is_no_obstacle() {
    assert_eq!(World::new().pods("web", 1, "requests: {example.com/dongle: '0'}").buys(), ["c6a.large"]);
    World::new()
        .pods("web", 1, "requests: {example.com/dongle: '1'}")
        .assert_refused("no type that pool general allows has any");
}

#[test]
fn a_fractional_gpu_is_one_gpu_that_counts_against_limits_and_can_be_avoided() {
    let plan = World::only("g6f.xlarge").pods("gpu", 1, GPU).plan();
    assert_eq!((plan.nodes.len(), plan.price()), (1, 0.2375));

    let mut limited = World::only("g6f.xlarge").pods("gpu", 2, GPU);
    limited.snapshot.pools[0].spec.limits.set("nvidia.com/gpu", "1".parse().unwrap());
    assert_eq!((limited.plan().nodes.len(), limited.pending_after_plan()), (1, 1));

    let whole = crate::testing::node_affinity(&["{key: joiner/instance-gpu-fractional, operator: DoesNotExist}"]);
    World::only("g6f.xlarge").pods("gpu", 1, &format!("{GPU}, {whole}")).assert_refused("fractional");
}

#[test]
fn a_whole_gpu_is_preferred_unless_the_pod_asks_for_a_fraction() {
    assert_eq!(World::open().pods("gpu", 1, GPU).buys(), ["g5.xlarge"]);
    let fraction = format!("{GPU}, nodeSelector: {{joiner/instance-gpu-fractional: 'true'}}");
    assert_eq!(World::open().pods("gpu", 1, &fraction).buys(), ["g6f.xlarge"]);
}

#[test]
fn a_gpu_type_is_not_bought_for_plain_pods_even_where_it_is_cheaper() {
    let mut world = World::open().pods("web", 1, "requests: {cpu: '3'}");
    world.types.retain(|each| ["g5.xlarge", "c6a.8xlarge"].contains(&&*each.name));
    assert_eq!(world.buys(), ["c6a.8xlarge"]);
    assert_eq!(world.pods("gpu", 1, "requests: {nvidia.com/gpu: '1', memory: 1Mi}").buys(), ["g5.xlarge"]);
}

#[test]
fn a_node_that_nobody_manages_is_used_before_any_launch() {
    let plan = World::new().node("old", 'a', "2", "").bound("db", 1, "old", "").pods("web", 4, "").plan();
    assert_eq!((plan.assignments[0].node.as_deref(), plan.assignments[0].pods.len()), (Some("old"), 3));
    assert_eq!(plan.nodes[0].pods.len(), 1);
}

#[test]
fn a_node_that_is_cordoned_overfull_or_promised_to_a_preemptor_takes_nothing() {
    let with_node = |fields| World::new().node("old", 'a', "1", fields);
    let mut promised = with_node("").pods("urgent", 1, "requests: {cpu: '1'}");
    promised.snapshot.pods[0].nominated_node = Some("old".into());
    let overfull = with_node("").bound("db", 1, "old", "requests: {cpu: '0', memory: 65Gi}");
    for world in [with_node("spec: {unschedulable: true}"), overfull, promised] {
        assert_eq!(world.pods("web", 1, "requests: {memory: '0'}").buys(), ["c6a.large"]);
    }
}

#[test]
fn pods_get_no_second_node_while_the_first_is_on_its_way() {
    let crowd = || {
        (1..40).fold(World::open(), |world, n| {
            world.pods(
                &format!("app{n}"),
                n % 7 + 1,
                &format!("requests: {{cpu: {}m, memory: {}Mi}}", n * 97 % 1500 + 50, n * 811 % 5000 + 64),
            )
        })
    };
    assert!(crowd().buys().len() > 3);
    assert!(crowd().claimed().buys().is_empty());
    assert!(crowd().launched(&[]).buys().is_empty());
}

fn booted(conditions: &[&str], node: &str) -> World {
    let pool = format!("spec: {{template: {{spec: {{startupTaints: {STARTUP_TAINT}}}}}}}");
    World::without_pools()
        .pool("general", "", &pool)
        .pods("web", 1, "")
        .launched(conditions)
        .node("claim-0", 'a', "2", node)
}

#[test]
fn a_startup_taint_matters_only_once_the_node_is_initialised() {
    let tainted = format!("spec: {{taints: {STARTUP_TAINT}}}");
    assert!(booted(&[REGISTERED], &tainted).buys().is_empty());
    assert_eq!(booted(&[REGISTERED, INITIALIZED], &tainted).buys(), ["c6a.large"]);
}

#[test]
fn a_node_that_never_initialises_stops_counting_after_fifteen_minutes() {
    let world = booted(&[REGISTERED], "spec: {taints: [{key: node.kubernetes.io/not-ready, effect: NoSchedule}]}");
    let launches = |minutes| world.plan_at(NOW + SignedDuration::from_mins(minutes)).nodes.len();
    assert_eq!([14, 16].map(launches), [0, 1]);
}

#[test]
fn a_replacement_that_stalls_too_is_waited_for_twice_as_long() {
    const NOT_READY: &str = "spec: {taints: [{key: node.kubernetes.io/not-ready, effect: NoSchedule}]}";
    let at = |minutes| NOW + SignedDuration::from_mins(minutes);
    let mut world = booted(&[REGISTERED], NOT_READY).node("claim-1", 'a', "2", NOT_READY);
    let mut second = world.snapshot.claims[0].clone();
    second.metadata.name = Some("claim-1".into());
    second.status.provider_id.clone_from(&world.snapshot.nodes[1].provider_id);
    second.status.conditions.clear();
    second.set_true(REGISTERED, at(16));
    world.snapshot.claims.push(second);
    assert_eq!([45, 47].map(|minutes| world.plan_at(at(minutes)).nodes.len()), [0, 1]);
}

#[test]
fn a_starting_gpu_node_that_reports_no_gpu_yet_causes_no_second_launch() {
    let world = World::open().pods("gpu", 1, GPU).launched(&[REGISTERED]);
    assert!(world.node("claim-0", 'a', "4", "status: {allocatable: {nvidia.com/gpu: '0'}}").buys().is_empty());
}

#[test]
fn a_node_that_registers_with_less_memory_than_estimated_is_not_waited_for() {
    let launches = |conditions| {
        let world = World::new().pods("web", 1, "requests: {memory: 3000Mi}").launched(conditions);
        world.node("claim-0", 'a', "2", "status: {allocatable: {memory: 2900Mi}}").buys().len()
    };
    assert_eq!(launches(&[REGISTERED]), 1);
    assert_eq!(launches(&[]), 0, "its memory is not on record yet");
}

#[test]
fn pods_of_a_leaving_node_get_room_unless_a_successor_will_ask_for_it() {
    let leaving = || World::new().node("old", 'a', "8", "metadata: {deletionTimestamp: '2027-01-01T00:00:00Z'}");
    let terminating = |kind| {
        format!(
            "metadata: {{deletionTimestamp: '2027-01-01T00:00:00Z', ownerReferences: [{{apiVersion: apps/v1, kind: {kind}, name: app, uid: app}}]}}"
        )
    };
    assert_eq!(leaving().bound("web", 1, "old", "").buys(), ["c6a.large"]);
    assert_eq!(leaving().bound("db", 1, "old", &terminating("StatefulSet")).buys(), ["c6a.large"]);
    assert!(leaving().bound("web", 1, "old", &terminating("ReplicaSet")).buys().is_empty());
}

#[test]
fn each_efa_interface_serves_one_pod() {
    let world = World::open().pods("mpi", 2, "requests: {vpc.amazonaws.com/efa: '1'}");
    assert_eq!(world.buys(), ["c5n.9xlarge"; 2]);
}

#[test]
fn a_node_that_is_never_opened_to_pods_stops_counting() {
    let held = format!("metadata: {{annotations: {{joiner/held-until: '{NOW}'}}}}, spec: {{unschedulable: true}}");
    let world = World::new().pods("web", 1, "").node("held", 'a', "2", &held);
    assert_eq!([1, 3].map(|minutes| world.plan_at(NOW + SignedDuration::from_mins(minutes)).nodes.len()), [0, 1]);
}
