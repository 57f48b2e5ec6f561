//! A move's successors are scheduled while the old nodes are still there, tainted.

use joiner_core::labels::{HOSTNAME, ZONE};
use joiner_core::manifest::Templates;
use joiner_core::testing::{NOW, object};
use serde_json::json;

use super::volumes::using;
use crate::testing::{World, zone_in};
use crate::{Market, Plan, Scenario, Simulation};

impl World {
    /// Where the pods of these nodes would go.
    pub(super) fn moving(&self, nodes: &[&str], may_launch: bool) -> Plan {
        self.moving_in_sequence(&[nodes], may_launch).remove(0)
    }

    /// Each move is adopted before the next is planned.
    fn moving_in_sequence(&self, moves: &[&[&str]], may_launch: bool) -> Vec<Plan> {
        let (market, no_market) = (self.market(), Market::default());
        let mut simulation = Simulation::new(&self.snapshot, &market, &self.settings, NOW, |_| 0);
        let plan_for = |nodes: &&[&str]| {
            let pods =
                self.snapshot.pods().filter(|(_, pod)| pod.node.as_deref().is_some_and(|it| nodes.contains(&it)));
            let scenario = Scenario {
                drained: nodes.iter().filter_map(|node| simulation.id(node)).collect(),
                pods: pods.filter(|(_, pod)| pod.is_reschedulable).map(|(id, _)| id).collect(),
                destinations: simulation.ready_hosts(),
                assignments: Vec::new(),
                market: if may_launch { &market } else { &no_market },
                max_hourly_cost: None,
            };
            let plan = simulation.simulate(&scenario);
            simulation.adopt(&scenario.drained, &plan);
            plan
        };
        moves.iter().map(plan_for).collect()
    }

    pub(super) fn can_empty(&self, node: &str) -> bool {
        self.moving(&[node], false).unschedulable.is_empty()
    }
}

pub(super) fn spread(key: &str, fields: &str) -> String {
    let selector = "labelSelector: {matchLabels: {app: web}}";
    format!(
        "topologySpreadConstraints: [{{topologyKey: {key}, maxSkew: 1, whenUnsatisfiable: DoNotSchedule, {selector}, {fields}}}]"
    )
}

fn rule(kind: &str, key: &str) -> String {
    let term = format!("{{topologyKey: {key}, labelSelector: {{matchLabels: {{app: web}}}}}}");
    format!("affinity: {{{kind}: {{requiredDuringSchedulingIgnoredDuringExecution: [{term}]}}}}")
}

fn two_zones() -> World {
    World::new().node("old", 'a', "8", "").node("home", 'b', "8", "")
}

fn one_replica_each(fields: &str) -> World {
    two_zones().bound("web", 1, "old", fields).bound("web", 1, "home", fields)
}

#[test]
fn the_old_nodes_domain_blocks_a_spread() {
    for key in [ZONE, HOSTNAME] {
        assert!(!one_replica_each(&spread(key, "")).can_empty("old"), "{key}");
    }
    assert!(one_replica_each(&spread(ZONE, "")).node("next", 'a', "1", "").can_empty("old"));
}

#[test]
fn a_spread_that_honours_taints_leaves_the_old_node_out_unless_its_pod_tolerates_the_taint() {
    let honours = spread(ZONE, "nodeTaintsPolicy: Honor");
    assert!(one_replica_each(&honours).can_empty("old"));
    assert!(!one_replica_each(&format!("{honours}, tolerations: [{{operator: Exists}}]")).can_empty("old"));
}

#[test]
fn a_node_that_is_draining_already_blocks_a_spread_too() {
    let fields = spread(ZONE, "");
    let world = || World::new().node("old", 'b', "8", "").node("home", 'b', "8", "");
    let world = || world().bound("web", 1, "old", &fields).bound("web", 1, "home", &fields);
    assert!(world().can_empty("old"));
    assert!(!world().node("draining", 'a', "8", &format!("metadata: {{deletionTimestamp: '{NOW}'}}")).can_empty("old"));
}

#[test]
fn a_successor_may_take_the_zone_that_its_predecessor_kept_to_itself() {
    assert!(one_replica_each(&rule("podAntiAffinity", ZONE)).node("next", 'a', "1", "").can_empty("old"));
}

#[test]
fn replicas_that_keep_together_cannot_leave_their_domain_one_by_one() {
    let world = |key, replicas| two_zones().bound("web", replicas, "old", &rule("podAffinity", key));
    assert!(world(ZONE, 1).can_empty("old"));
    assert!(!world(ZONE, 2).can_empty("old"));
    assert_eq!(world(ZONE, 2).moving(&["old"], true).nodes[0].zone, "us-east-1a");
    assert!(!world(HOSTNAME, 2).moving(&["old"], true).unschedulable.is_empty());
}

#[test]
fn an_ephemeral_volume_is_made_anew_where_its_class_allows() {
    let world = |class, pod: &str| {
        two_zones().storage_class(class).bound_volume("web-0-tmp", &zone_in("a")).bound("web", 1, "old", pod)
    };
    let ephemeral = "volumes: [{name: tmp, ephemeral: {}}]";
    let only_in_c =
        "allowedTopologies: [{matchLabelExpressions: [{key: topology.kubernetes.io/zone, values: [us-east-1c]}]}]";
    assert!(world("", ephemeral).can_empty("old"));
    assert_eq!(world(only_in_c, ephemeral).moving(&["old"], true).nodes[0].zone, "us-east-1c");
    assert!(!world("", &using(&["web-0-tmp"])).can_empty("old"));
}

fn with_template(mut world: World, spec: &str) -> World {
    let template = json!({"spec": object::<serde_json::Value>(json!({"containers": [{"name": "main"}]}), spec)});
    let set = json!({"metadata": {"name": "web", "namespace": "default"}, "spec": {"template": template}});
    let mut templates = Templates::default();
    templates.add_replica_set(&object(set, ""));
    templates.apply_to(&mut world.snapshot);
    world
}

#[test]
fn a_successor_needs_what_its_owners_template_asks_for() {
    let large = "containers: [{name: main, resources: {limits: {cpu: '9'}}}]";
    let world = |pod, template| with_template(two_zones().bound("web", 1, "old", pod), template);
    assert!(world("", "").can_empty("old"));
    assert_eq!(world("", large).moving(&["old"], true).nodes[0].instance_type, "c6a.4xlarge");
    assert!(world("metadata: {annotations: {vpaObservedContainers: main}}", large).can_empty("old"));
    let in_c = "nodeSelector: {topology.kubernetes.io/zone: us-east-1c}";
    assert_eq!(world(&in_c.replace("1c", "1a"), in_c).moving(&["old"], true).nodes[0].zone, "us-east-1c");
}

#[test]
fn a_running_pod_takes_no_more_of_its_own_node_for_its_successors_sake() {
    let world = two_zones().bound("web", 1, "home", "").bound("db", 1, "old", "");
    assert!(with_template(world, "containers: [{name: main, resources: {limits: {cpu: '9'}}}]").can_empty("old"));
}

#[test]
fn a_move_brings_no_zone_that_would_block_an_earlier_moves_spread() {
    // The volume keeps the first move's pod in its zone.
    let fields = spread(ZONE, "");
    for (zone, is_possible) in [('b', true), ('c', false)] {
        let mut world = two_zones().bound_volume("data", &zone_in("a")).node("next", 'a', "1", "");
        world = world.bound("web", 1, "old", &format!("{fields}, {}", using(&["data"])));
        world = world.bound("web", 1, "next", &fields).node("other", 'b', "0", "");
        world = world.bound(
            "db",
            1,
            "other",
            &format!("requests: {{cpu: '9'}}, nodeSelector: {{{ZONE}: us-east-1{zone}}}"),
        );
        world = world.bound("web", 1, "home", &fields);
        let plans = world.moving_in_sequence(&[&["old"], &["other"]], true);
        assert!(plans[0].unschedulable.is_empty());
        assert_eq!(plans[1].unschedulable.is_empty(), is_possible, "{zone}");
    }
}

#[test]
fn a_move_evicts_no_pod_that_an_earlier_moves_successor_must_be_near() {
    let world = World::new().node("old", 'a', "1", "").node("first", 'b', "500m", "").node("second", 'b', "500m", "");
    let world = world.bound("cache", 1, "old", &rule("podAffinity", ZONE));
    let world = world.bound("web", 1, "second", &format!("nodeSelector: {{{ZONE}: us-east-1c}}"));
    let plans = world.moving_in_sequence(&[&["old"], &["second"]], true);
    assert_eq!(plans[0].assignments[0].node.as_deref(), Some("first"));
    assert!(plans[1].unschedulable[0].reason.contains("another move"));
}
