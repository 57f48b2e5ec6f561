//! Node selectors, node affinity and taints.

use crate::testing::{World, node_affinity, required, zone_in};

fn team(operator: &str, values: &str) -> String {
    format!("{{key: team, operator: {operator}, values: [{values}]}}")
}

fn with_teams() -> World {
    World::without_pools().pool("general", &format!(", {}", team("In", "a, b")), "")
}

fn preferring(required_terms: &[&str], preferences: &[(u32, String)]) -> String {
    let preferred = preferences
        .iter()
        .map(|(weight, term)| format!("{{weight: {weight}, preference: {{matchExpressions: [{term}]}}}}"));
    let required = if required_terms.is_empty() { String::new() } else { format!(", {}", required(required_terms)) };
    let preferred = preferred.collect::<Vec<_>>().join(", ");
    format!("affinity: {{nodeAffinity: {{preferredDuringSchedulingIgnoredDuringExecution: [{preferred}]{required}}}}}")
}

fn zone_of(world: &World) -> String {
    let claim = world.only_claim();
    claim.spec.requirements.iter().find(|each| each.key == joiner_core::labels::ZONE).unwrap().values.join(",")
}

#[test]
fn a_custom_label_must_come_from_the_pool() {
    for term in [team("In", "a"), team("Exists", "")] {
        World::new()
            .pods("web", 1, &node_affinity(&[&term]))
            .assert_refused(r#"label "team" does not have known values"#);
    }
    for term in [team("NotIn", "a"), team("DoesNotExist", "")] {
        assert_eq!(World::new().pods("web", 1, &node_affinity(&[&term])).buys(), ["c6a.large"]);
    }
    with_teams()
        .pods("web", 1, &node_affinity(&[&team("DoesNotExist", "")]))
        .assert_refused("incompatible requirements, key team");
}

#[test]
fn a_mistyped_key_gets_a_suggestion() {
    let world = World::new().pods("web", 1, "nodeSelector: {karpenter.sh/instance-family: c6a}");
    world.assert_refused(r#"(typo of "karpenter.k8s.aws/instance-family"?)"#);
}

#[test]
fn pods_that_want_different_values_get_a_node_each() {
    let world = with_teams().pods("a", 1, "nodeSelector: {team: a}").pods("b", 1, "nodeSelector: {team: b}");
    let team = |node: &crate::PlannedNode| {
        (
            world.snapshot.pod(node.pods[0]).name.to_string(),
            node.to_claim(&world.snapshot).label("team").unwrap().to_owned(),
        )
    };
    let mut teams: Vec<_> = world.plan().nodes.iter().map(team).collect();
    teams.sort();
    assert_eq!(teams, [("a-0".into(), "a".into()), ("b-0".into(), "b".into())]);
}

#[test]
fn a_pool_that_allows_any_value_takes_the_pods_own() {
    let world = World::without_pools().pool("general", &format!(", {}", team("Exists", "")), "");
    assert_eq!(world.pods("web", 1, "nodeSelector: {team: red}").only_claim().label("team"), Some("red"));
}

#[test]
fn a_zone_that_does_not_exist_stays_required_beside_exists() {
    let term = format!("{}, {{key: topology.kubernetes.io/zone, operator: Exists}}", zone_in("z"));
    World::new().pods("web", 1, &node_affinity(&[&term])).assert_refused("no instance type has the required offering");
}

#[test]
fn a_pod_that_names_its_node_gets_no_other() {
    World::new()
        .pods("web", 1, "nodeSelector: {kubernetes.io/hostname: gone}")
        .assert_refused("tied to a node by name");
}

#[test]
fn terms_are_tried_in_the_order_written() {
    assert_eq!(
        zone_of(&World::new().pods("web", 1, &node_affinity(&[&zone_in("y"), &zone_in("z"), &zone_in("c")]))),
        "us-east-1c"
    );
    assert_eq!(zone_of(&World::new().pods("web", 1, &node_affinity(&[&zone_in("b"), &zone_in("a")]))), "us-east-1b");
    World::new().pods("web", 1, &node_affinity(&[&zone_in("z")])).assert_refused("us-east-1z");
}

#[test]
fn a_preference_that_cannot_be_met_is_dropped_and_every_term_tried_again() {
    let pod = preferring(&[&zone_in("b"), &zone_in("z")], &[(1, zone_in("c"))]);
    assert_eq!(zone_of(&World::new().pods("web", 1, &pod)), "us-east-1b");
}

#[test]
fn the_highest_weighted_preference_that_can_be_met_is_honoured_unless_preferences_are_ignored() {
    let mut world =
        World::new().pods("web", 1, &preferring(&[], &[(1, zone_in("b")), (100, zone_in("z")), (50, zone_in("c"))]));
    assert_eq!(zone_of(&world), "us-east-1c");
    world.settings.ignore_preferences = true;
    assert_eq!(zone_of(&world), "us-east-1a,us-east-1b,us-east-1c");
}

#[test]
fn taints_need_tolerating_and_startup_taints_do_not() {
    let tainted = |field| {
        World::without_pools().pool(
            "general",
            "",
            &format!("spec: {{template: {{spec: {{{field}: [{{key: gpu, effect: NoSchedule}}]}}}}}}"),
        )
    };
    tainted("taints").pods("web", 1, "").assert_refused("did not tolerate taint gpu:NoSchedule");
    assert_eq!(tainted("taints").pods("web", 1, "tolerations: [{key: gpu, operator: Exists}]").buys(), ["c6a.large"]);
    assert_eq!(tainted("startupTaints").pods("web", 1, "").buys(), ["c6a.large"]);
}

#[test]
fn a_prefer_no_schedule_pool_is_used_only_when_there_is_no_other() {
    let soft = || {
        World::without_pools().pool(
            "soft",
            "",
            "spec: {weight: 9, template: {spec: {taints: [{key: k, effect: PreferNoSchedule}]}}}",
        )
    };
    assert_eq!(soft().pool("clean", "", "").pods("web", 1, "").plan().nodes[0].pool, "clean");
    assert_eq!(soft().pods("web", 1, "").plan().nodes[0].pool, "soft");
}

#[test]
fn an_older_spelling_of_a_key_selects_the_same_nodes() {
    assert_eq!(World::open().pods("web", 1, "").buys(), ["c6g.large"]);
    assert_eq!(World::open().pods("web", 1, "nodeSelector: {beta.kubernetes.io/arch: amd64}").buys(), ["c6a.large"]);
}

#[test]
fn one_bad_pod_stops_no_other() {
    let world = World::new().pods("bad", 1, &node_affinity(&[&team("Gt", "many")])).pods("web", 1, "");
    let plan = world.plan();
    assert_eq!(plan.nodes.len(), 1);
    assert_eq!(plan.unschedulable[0].reason, r#"requirement on "team": Gt takes one integer, not ["many"]"#);
}
