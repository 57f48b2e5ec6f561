//! Topology spread, pod affinity and anti-affinity, and host ports.

use joiner_core::labels::{HOSTNAME, ZONE};

use crate::testing::{World, ZONES, zone_in};

const LARGE: &str = "requests: {cpu: 1500m}";

fn spread(app: &str, key: &str, fields: &str) -> String {
    let base = serde_json::json!({"topologyKey": key, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {"matchLabels": {"app": app}}});
    format!("topologySpreadConstraints: [{}]", joiner_core::testing::object::<serde_json::Value>(base, fields))
}

fn term(app: &str, key: &str, fields: &str) -> String {
    format!("{{{fields} topologyKey: {key}, labelSelector: {{matchLabels: {{app: {app}}}}}}}")
}

fn must(kind: &str, term: &str) -> String {
    format!("affinity: {{{kind}: {{requiredDuringSchedulingIgnoredDuringExecution: [{term}]}}}}")
}

fn should(kind: &str, term: &str) -> String {
    format!(
        "affinity: {{{kind}: {{preferredDuringSchedulingIgnoredDuringExecution: [{{weight: 1, podAffinityTerm: {term}}}]}}}}"
    )
}

fn near(app: &str, key: &str) -> String {
    must("podAffinity", &term(app, key, ""))
}

fn apart(app: &str, key: &str) -> String {
    must("podAntiAffinity", &term(app, key, ""))
}

/// How many of the app's pods go on new nodes in each zone.
fn by_zone(world: &World, app: &str) -> [usize; 3] {
    let plan = world.plan();
    let in_zone = |zone| plan.nodes.iter().filter(move |node| node.zone == zone).flat_map(|node| &node.pods);
    ZONES.map(|zone| in_zone(zone).filter(|pod| world.snapshot.pod(**pod).name.starts_with(app)).count())
}

/// With a node named after each zone's letter, which has no room for more.
fn with_full_nodes(world: World) -> World {
    ["a", "b", "c"].into_iter().zip('a'..).fold(world, |world, (name, zone)| world.node(name, zone, "0", ""))
}

const WEIGHTLESS: &str = "requests: {cpu: '0'}";

#[test]
fn a_spread_fills_the_emptier_zones_first() {
    let world = with_full_nodes(World::new()).bound("web", 3, "a", WEIGHTLESS).pods("web", 3, &spread("web", ZONE, ""));
    assert_eq!(by_zone(&world, "web"), [0, 2, 1]);
}

#[test]
fn zones_that_the_pool_cannot_use_still_set_the_minimum() {
    let world = World::without_pools().pool("general", &format!(", {}", zone_in("c")), "");
    let world = with_full_nodes(world).bound("web", 1, "a", WEIGHTLESS).bound("web", 1, "b", WEIGHTLESS);
    let world = world.pods("web", 10, &spread("web", ZONE, "maxSkew: 5"));
    assert_eq!((by_zone(&world, "web"), world.pending_after_plan()), ([0, 0, 6], 4));
    assert!(world.plan().unschedulable[0].reason.ends_with(&format!("topology spread, key={ZONE}")));
}

#[test]
fn too_few_domains_keep_the_minimum_at_zero() {
    let world = World::without_pools().pool("general", &format!(", {}", zone_in("ab")), "");
    let world = world.pods("web", 3, &spread("web", ZONE, "minDomains: 3"));
    assert_eq!((by_zone(&world, "web"), world.pending_after_plan()), ([1, 1, 0], 1));
}

#[test]
fn a_spread_over_an_unknown_key_blocks_the_pod_unless_it_is_only_preferred() {
    World::new().pods("web", 1, &spread("web", "rack", "")).assert_refused("unsatisfiable topology constraint");
    assert_eq!(
        World::new().pods("web", 1, &spread("web", "rack", "whenUnsatisfiable: ScheduleAnyway")).buys().len(),
        1
    );
}

#[test]
fn a_spread_that_selects_nothing_spreads_nothing() {
    for key in [ZONE, HOSTNAME] {
        assert_eq!(World::new().pods("web", 3, &spread("web", key, "labelSelector: null")).buys(), ["c6a.large"]);
    }
}

#[test]
fn a_spread_by_hostname_caps_each_node_at_the_skew() {
    assert_eq!(World::new().pods("web", 5, &spread("web", HOSTNAME, "maxSkew: 2")).buys(), ["c6a.large"; 3]);
}

#[test]
fn a_pool_that_the_pod_cannot_use_adds_no_domains() {
    let team_a = "spec: {template: {metadata: {labels: {team: a}}, spec: {taints: [{key: team, value: a, effect: NoSchedule}]}}}";
    let world = World::without_pools().pool("a", ", {key: slot, operator: In, values: ['1']}", team_a);
    let world = world.pool("b", ", {key: slot, operator: In, values: ['2', '3']}", "");
    let rule = spread("web", "slot", "nodeAffinityPolicy: Honor, nodeTaintsPolicy: Honor");
    let world =
        world.pods("web", 2, &format!("nodeSelector: {{team: a}}, tolerations: [{{key: team, value: a}}], {rule}"));
    assert_eq!((world.buys(), world.plan().nodes[0].pool.as_str()), (vec!["c6a.large".into()], "a"));
}

#[test]
fn a_spread_over_a_custom_label_gives_each_value_a_node() {
    let world = World::without_pools().pool("general", ", {key: slot, operator: In, values: ['1', '2', '3']}", "");
    let world = world.pods("web", 3, &spread("web", "slot", ""));
    let mut slots: Vec<_> = world
        .plan()
        .nodes
        .iter()
        .map(|node| node.to_claim(&world.snapshot).label("slot").unwrap().to_owned())
        .collect();
    slots.sort();
    assert_eq!(slots, ["1", "2", "3"]);
}

#[test]
fn a_zone_with_no_offering_does_not_spoil_a_preferred_spread() {
    let world = World::new().pool("phantom", &format!(", {}", zone_in("z")), "");
    let world = world.pods("web", 6, &format!("{LARGE}, {}", spread("web", ZONE, "whenUnsatisfiable: ScheduleAnyway")));
    assert_eq!(by_zone(&world, "web"), [2, 2, 2]);
}

#[test]
fn match_label_keys_count_only_the_pods_own_revision() {
    let revision = |hash| format!("{WEIGHTLESS}, labels: {{pod-template-hash: {hash}}}");
    let world = World::new().node("a", 'a', "8", "").node("b", 'b', "0", "").node("c", 'c', "0", "");
    let world = world.bound("web", 2, "b", &revision("old")).bound("web", 2, "c", &revision("old")).bound(
        "web",
        1,
        "a",
        &revision("new"),
    );
    let rule = spread("web", ZONE, "matchLabelKeys: [pod-template-hash]");
    let world = world.pods("web", 1, &format!("labels: {{pod-template-hash: new}}, {rule}"));
    assert_eq!((world.buys(), by_zone(&world, "web")), (vec!["c6a.large".into()], [0, 1, 0]));
}

#[test]
fn a_node_selector_narrows_the_domains_unless_the_policy_ignores_it() {
    let pending = |policy| {
        let rule = spread("web", ZONE, &format!("nodeAffinityPolicy: {policy}"));
        with_full_nodes(World::new())
            .pods("web", 3, &format!("nodeSelector: {{{ZONE}: us-east-1b}}, {rule}"))
            .pending_after_plan()
    };
    assert_eq!(["Honor", "Ignore"].map(pending), [0, 2]);
}

#[test]
fn a_tainted_node_is_a_domain_unless_the_policy_honours_taints() {
    let pending = |policy| {
        let world = World::new().node("far", 'z', "8", "spec: {taints: [{key: k, effect: NoSchedule}]}");
        world.pods("web", 6, &spread("web", ZONE, &format!("nodeTaintsPolicy: {policy}"))).pending_after_plan()
    };
    assert_eq!(["Honor", "Ignore"].map(pending), [0, 3]);
}

#[test]
fn a_claim_for_spread_pods_is_tied_to_its_zone_and_is_not_made_twice() {
    let world = World::new().pods("web", 7, &spread("web", ZONE, "")).claimed();
    for claim in &world.snapshot.claims {
        assert_eq!(claim.spec.requirements.iter().find(|each| each.key == ZONE).unwrap().values.len(), 1);
    }
    assert!(world.buys().is_empty());
}

#[test]
fn a_limit_that_leaves_a_zone_empty_blocks_the_others() {
    let world = World::without_pools().pool("general", "", "spec: {limits: {nodes: 2}}");
    let world = with_full_nodes(world).pods("web", 9, &spread("web", ZONE, ""));
    assert_eq!((by_zone(&world, "web").iter().max(), world.pending_after_plan()), (Some(&1), 7));
    assert!(world.plan().nodes.iter().all(|node| node.instance_type == "c6a.large"));
}

#[test]
fn affinity_to_a_pod_that_does_not_exist_cannot_be_met() {
    World::new().pods("web", 1, &near("db", ZONE)).assert_refused("unsatisfiable topology constraint for pod affinity");
    assert_eq!(World::new().pods("web", 1, &should("podAffinity", &term("db", ZONE, ""))).buys().len(), 1);
}

#[test]
fn pods_that_must_share_a_node_get_only_one() {
    let world =
        World::only("c6a.4xlarge").pods("web", 10, &format!("requests: {{cpu: '3'}}, {}", near("web", HOSTNAME)));
    assert_eq!((world.plan().nodes.len(), world.pending_after_plan()), (1, 5));
}

#[test]
fn a_pod_joins_its_target_in_the_same_plan() {
    let db = format!("nodeSelector: {{{ZONE}: us-east-1c}}");
    for (key, target) in [(ZONE, ""), (ZONE, db.as_str()), (HOSTNAME, db.as_str())] {
        let world = World::new().pods("web", 2, &format!("{LARGE}, {}", near("db", key))).pods("db", 1, target);
        assert_eq!(world.buys(), ["c6a.xlarge"]);
        assert_eq!(by_zone(&world, "web"), by_zone(&world, "db").map(|count| count * 2));
    }
}

#[test]
fn each_cache_gets_its_own_node_with_one_server_beside_it() {
    let term = |app| term(app, HOSTNAME, "");
    let both = format!(
        "affinity: {{podAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: [{}]}}, podAntiAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: [{}]}}}}",
        term("cache"),
        term("web")
    );
    let world = World::new().pods("web", 3, &both).pods("cache", 3, &apart("cache", HOSTNAME));
    assert_eq!(world.buys(), ["c6a.large"; 3]);
}

#[test]
fn zone_anti_affinity_fills_every_zone_in_one_plan_and_no_more() {
    let world = World::new().pods("web", 4, &apart("web", ZONE));
    assert_eq!((by_zone(&world, "web"), world.pending_after_plan()), ([1, 1, 1], 1));
}

#[test]
fn a_running_pods_required_anti_affinity_keeps_newcomers_out() {
    let guarded = |rule: String| {
        let guard = format!("{WEIGHTLESS}, {rule}");
        ["a", "b", "c"]
            .into_iter()
            .fold(with_full_nodes(World::new()), |world, node| world.bound("guard", 1, node, &guard))
            .pods("web", 1, "")
    };
    guarded(apart("web", ZONE)).assert_refused("pod anti-affinity");
    assert_eq!(guarded(should("podAntiAffinity", &term("web", ZONE, ""))).buys().len(), 1);
    assert_eq!(
        World::new()
            .node("old", 'a', "8", "")
            .bound("guard", 1, "old", &apart("web", HOSTNAME))
            .pods("web", 1, "")
            .buys()
            .len(),
        1
    );
}

#[test]
fn a_term_covers_the_namespaces_that_it_names_or_selects() {
    let launches = |fields| {
        let mut world = World::new().node("old", 'a', "8", "").bound("db", 1, "old", "metadata: {namespace: data}");
        world.snapshot.add_namespace(&joiner_core::testing::object(
            serde_json::json!({}),
            "metadata: {name: data, labels: {tier: back}}",
        ));
        world.pods("web", 1, &must("podAntiAffinity", &term("db", HOSTNAME, fields))).buys().len()
    };
    let terms = [
        "",
        "namespaces: [data],",
        "namespaceSelector: {},",
        "namespaceSelector: {matchLabels: {tier: back}},",
        "namespaceSelector: {matchLabels: {tier: front}},",
    ];
    assert_eq!(terms.map(launches), [0, 1, 1, 1, 0]);
}

#[test]
fn daemon_pods_count_for_affinity_on_nodes_that_are_not_there_yet() {
    let world = || World::new().daemon_set("agent", "");
    assert_eq!(world().pods("web", 2, &near("agent", HOSTNAME)).buys(), ["c6a.large"]);
    world().pods("web", 1, &apart("agent", HOSTNAME)).assert_refused("DaemonSet default/agent");
}

#[test]
fn host_ports_clash_on_one_protocol_where_the_addresses_overlap() {
    let port = |fields: &str| format!("container: {{ports: [{{{fields} containerPort: 80, hostPort: 80}}]}}");
    let nodes = |(first, second)| World::new().pods("a", 1, &port(first)).pods("b", 1, &port(second)).buys().len();
    let pairs = [
        ("", ""),
        ("", "protocol: UDP,"),
        ("hostIP: 10.0.0.1,", "hostIP: 10.0.0.2,"),
        ("hostIP: 10.0.0.1,", "hostIP: 0.0.0.0,"),
    ];
    assert_eq!(pairs.map(nodes), [2, 1, 1, 2]);
    World::new().daemon_set("agent", &port("")).pods("web", 1, &port("")).assert_refused("host port");
    assert_eq!(
        World::new().node("old", 'a', "8", "").bound("a", 1, "old", &port("")).pods("b", 1, &port("")).buys().len(),
        1
    );
}
