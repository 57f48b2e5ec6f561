//! Corner cases in which a plan must follow kube-scheduler's rules to the letter.

use joiner_core::catalog::{CapacityType, Offering};
use joiner_core::labels::{HOSTNAME, ZONE};

use crate::testing::{World, ZONES, node_affinity, zone_in};

const IN_A: &str = "nodeSelector: {topology.kubernetes.io/zone: us-east-1a}";

fn spread(key: &str, apps: &str) -> String {
    let selector = format!("{{matchExpressions: [{{key: app, operator: In, values: [{apps}]}}]}}");
    let rule = format!("topologyKey: {key}, maxSkew: 1, whenUnsatisfiable: DoNotSchedule, labelSelector: {selector}");
    format!("topologySpreadConstraints: [{{{rule}}}]")
}

fn rule(kind: &str, key: &str, app: &str) -> String {
    let term = format!("{{topologyKey: {key}, labelSelector: {{matchLabels: {{app: {app}}}}}}}");
    format!("affinity: {{{kind}: {{requiredDuringSchedulingIgnoredDuringExecution: [{term}]}}}}")
}

#[test]
fn a_spread_counts_the_daemon_pods_of_planned_nodes() {
    let web = format!("{}, {}", spread(ZONE, "web, agent"), node_affinity(&[&zone_in("ab")]));
    let world = World::new().daemon_set("agent", IN_A).node("full", 'b', "0", "").pods("web", 1, &web);
    assert_eq!(world.buys().len(), 1);
    assert_eq!(world.plan().nodes[0].zone, ZONES[1]);
}

#[test]
fn anti_affinity_minds_a_daemon_pod_on_another_planned_node_of_the_zone() {
    let world = World::open().daemon_set("agent", "nodeSelector: {kubernetes.io/arch: arm64}");
    let world =
        world.pods("arm", 1, "nodeSelector: {kubernetes.io/arch: arm64, topology.kubernetes.io/zone: us-east-1a}");
    let world = world.pods("web", 1, &format!("{IN_A}, {}", rule("podAntiAffinity", ZONE, "agent")));
    assert_eq!(world.pending_after_plan(), 1);
}

#[test]
fn affinity_is_met_by_a_daemon_pod_on_another_node_of_the_zone() {
    let world = World::new().daemon_set("agent", "nodeSelector: {team: red}");
    let world = world.node("old", 'b', "500m", "metadata: {labels: {team: red}}");
    let world = world.pods("web", 1, &rule("podAffinity", ZONE, "agent"));
    assert_eq!(world.buys().len(), 1);
    assert_eq!(world.plan().nodes[0].zone, ZONES[1]);
}

#[test]
fn with_no_node_to_come_a_hostname_spread_balances_the_nodes_there_are() {
    let world = World::without_pools().node("one", 'a', "4", "").node("two", 'a', "4", "");
    let plan = world.pods("web", 4, &spread(HOSTNAME, "web")).plan();
    assert_eq!(plan.assignments.iter().map(|assignment| assignment.pods.len()).collect::<Vec<_>>(), [2, 2]);
}

#[test]
fn one_pods_spread_does_not_bind_a_pod_that_comes_later() {
    let world = World::without_pools().node("one", 'a', "4", "").node("full", 'a', "0", "");
    let world = world.pods("web", 1, &format!("requests: {{cpu: '2'}}, {}", spread(HOSTNAME, "web, api")));
    assert!(world.pods("api", 2, "").plan().binding_order.len() >= 2);
}

#[test]
fn a_zone_that_has_no_node_and_is_closed_to_the_pod_does_not_block_its_spread() {
    let web = format!("{}, {}", spread(ZONE, "web"), rule("podAffinity", ZONE, "db"));
    let world = World::new().node("old", 'a', "500m", "").bound("db", 1, "old", "").pods("web", 3, &web);
    assert_eq!(world.buys(), ["c6a.large"]);
}

#[test]
fn a_pool_offers_another_value_of_a_label_that_a_running_pod_has_closed() {
    for closed in ["r1", "r2"] {
        let world = World::without_pools().pool("general", ", {key: rack, operator: In, values: [r1, r2]}", "");
        let world = world.node("old", 'a', "500m", &format!("metadata: {{labels: {{rack: {closed}}}}}"));
        let world = world.bound("db", 1, "old", &rule("podAntiAffinity", "rack", "web")).pods("web", 1, "");
        assert_ne!(world.only_claim().label("rack"), Some(closed));
    }
}

#[test]
fn a_zone_with_too_few_types_for_min_values_gives_way_to_a_costlier_one() {
    let mut world = World::without_pools().pool(
        "general",
        ", {key: node.kubernetes.io/instance-type, operator: Exists, minValues: 2}",
        "",
    );
    for each in world.types.iter_mut().filter(|each| &*each.name != "c6a.large") {
        each.offerings.retain(|offering| &*offering.zone == ZONES[2]);
    }
    let world = world.pods("web", 1, "");
    assert_eq!(world.buys(), ["c6a.large"]);
    assert!(!world.plan().nodes[0].alternatives.is_empty());
}

#[test]
fn a_cheap_capacity_type_with_too_few_types_does_not_strand_spread_pods() {
    let two_types = ", {key: node.kubernetes.io/instance-type, operator: Exists, minValues: 2}";
    let mut world = World::without_pools().pool("general", two_types, "");
    let large = world.types.iter_mut().find(|each| &*each.name == "c6a.large").unwrap();
    let spot = |each: &Offering| Offering { capacity_type: CapacityType::Spot, price: 0.01, ..each.clone() };
    large.offerings.extend(large.offerings.iter().map(spot).collect::<Vec<_>>());
    assert_eq!(world.pods("web", 9, &spread(ZONE, "web")).buys(), ["c6a.large"; 3]);
}
