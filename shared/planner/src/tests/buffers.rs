use jiff::SignedDuration;
use joiner_core::keys;
use joiner_core::testing::NOW;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use crate::plan::Plan;
use crate::testing::{WITH_BUFFERS, World, buffer, manifest};

const CPU: &str = "requests: {cpu: 1}";

fn plan_after(world: &World, minutes: i64) -> Plan {
    let now = NOW + SignedDuration::from_mins(minutes);
    crate::plan_buffers(&world.snapshot, &world.market(), &world.settings, now, &world.plan_at(now))
}

fn on_new_nodes(world: &World) -> usize {
    plan_after(world, 0).nodes.iter().map(|node| node.pods.len()).sum()
}

#[test]
fn a_buffer_gets_what_real_pods_leave_and_then_new_nodes() {
    let with = |pending| {
        World::new()
            .node("n", 'a', "4", "")
            .pods("web", pending, CPU)
            .prepared(WITH_BUFFERS, &buffer("b", "replicas: 4", CPU))
    };
    assert_eq!(on_new_nodes(&with(0)), 0);
    assert!(with(3).buys().is_empty());
    assert_eq!(on_new_nodes(&with(3)), 3);
    let beside_new =
        World::only("c6a.2xlarge").pods("web", 1, CPU).prepared(WITH_BUFFERS, &buffer("b", "replicas: 4", CPU));
    assert_eq!(on_new_nodes(&beside_new), 0);
    assert_eq!(on_new_nodes(&World::new().prepared(("CAPACITY_BUFFER", "off"), &buffer("b", "replicas: 4", CPU))), 0);
}

#[test]
fn real_pods_go_first_under_a_limit() {
    let world = World::without_pools().pool("general", "", "spec: {limits: {cpu: 2}}").pods("web", 1, CPU);
    let world = world.prepared(WITH_BUFFERS, &buffer("b", "replicas: 1", CPU));
    assert_eq!(world.buys(), ["c6a.large"]);
    assert!(plan_after(&world, 0).unschedulable[0].reason.contains("limits"));
}

#[test]
fn the_number_of_pods_is_the_greater_of_replicas_and_percentage_within_limits() {
    let template = "{spec: {containers: [{name: a, resources: {limits: {cpu: 2}}}]}}";
    let count = |spec: &str| {
        let objects = [
            manifest(
                "apps/v1",
                "Deployment",
                "web",
                &format!("spec: {{replicas: 11, selector: {{}}, template: {template}}}"),
            ),
            manifest(
                "autoscaling.x-k8s.io/v1beta1",
                "CapacityBuffer",
                "b",
                &format!("spec: {{scalableRef: {{kind: Deployment, name: web}}, {spec}}}"),
            ),
        ];
        let buffers = World::new().prepared(WITH_BUFFERS, &objects).snapshot.buffers;
        buffers.resolved[0].pods.as_ref().map(|pods| pods.count).map_err(|fault| fault.0)
    };
    assert_eq!(count("percentage: 20"), Ok(3));
    assert_eq!(count("percentage: 20, replicas: 5"), Ok(5));
    assert_eq!(count("replicas: 5, limits: {cpu: 7}"), Ok(3));
    assert_eq!(count("limits: {cpu: 9, memory: 1Mi}"), Ok(4));
    assert_eq!(count("replicas: 2000000000"), Err("ResolutionFailed"));
}

#[test]
fn a_node_that_turns_out_useless_is_not_bought_again_for_an_hour() {
    let mut world = World::new().prepared(WITH_BUFFERS, &buffer("b", "replicas: 1", CPU));
    let mut claim = plan_after(&world, 0).nodes[0].to_claim(&world.snapshot);
    assert!(claim.annotation(keys::PLANNED_SHAPES).is_none(), "its node is not to be held");
    (claim.metadata.name, claim.metadata.creation_timestamp) = (Some("claim".into()), Some(Time(NOW)));
    claim.spec.taints.push(joiner_core::api::taints::disrupted());
    world.snapshot.claims.push(claim);
    assert_eq!([59, 60].map(|minutes| plan_after(&world, minutes).nodes.len()), [0, 1]);
}

#[test]
fn no_node_is_bought_for_a_preference() {
    let spread =
        "{maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: ScheduleAnyway, labelSelector: {}}";
    let world = World::new().node("n", 'a', "16", "spec: {taints: [{key: a, effect: PreferNoSchedule}]}");
    let objects = buffer("b", "replicas: 3", &format!("topologySpreadConstraints: [{spread}]"));
    assert_eq!(on_new_nodes(&world.prepared(WITH_BUFFERS, &objects)), 0);
}
