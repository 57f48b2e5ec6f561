use super::*;
use crate::disruption::obstacles::{self, Obstacle};

const SOFT_SPREAD: &str = "requests: {cpu: 50m}, topologySpreadConstraints: [{maxSkew: 1, topologyKey: kubernetes.io/hostname, \
                           whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {app: web}}}]";
const APART: &str = "requests: {cpu: 50m}, affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: \
                     [{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: web}}}]}}";

fn of_node(scene: &Scene, node: &str) -> Vec<Obstacle> {
    obstacles::of_node(scene.facts(), &scene.settings, scene.now, node, &scene.assess().blocked[node])
}

fn causes(all: &[Obstacle]) -> Vec<Cause> {
    all.iter().map(|it| it.cause).collect()
}

fn one_on_each(fields: &str) -> Scene {
    let names = ["a", "b", "c", "d", "e", "f"];
    let scene = Scene::new(ANY_NUMBER).without_spreading();
    names.into_iter().fold(scene, |scene, name| scene.node(name, "c6a.large").pods(1, name, fields))
}

#[test]
fn every_cause_is_named_with_its_remedy_and_its_workload() {
    let protected = "metadata: {annotations: {karpenter.sh/do-not-disrupt: 'true'}}";
    let scene = Scene::new("spec: {disruption: {budgets: [{nodes: '0'}]}}").node("a", "c6a.4xlarge");
    let scene =
        scene.pods(2, "a", protected).pod("a", "metadata: {ownerReferences: [], labels: {app: x}}").pod_budget(0, "");
    let all = of_node(&scene, "a");
    assert_eq!(causes(&all), [Cause::Protected, Cause::Budget, Cause::PodDisruptionBudget, Cause::NoOwner]);
    assert!(all.iter().all(|it| it.remedy.is_some()));
    assert_eq!(all[0].workload.as_deref(), Some("default/ReplicaSet/web"));
    let of_all = obstacles::of_all(scene.facts(), &scene.settings, scene.now, &scene.assess());
    assert_eq!(of_all["a"], all);
}

#[test]
fn a_node_that_would_stay_anyway_says_so_beside_what_protects_it() {
    let scene = Scene::new("").node("a", "c6a.large").pods(1, "a", "").pod_budget(0, "");
    assert_eq!(causes(&of_node(&scene, "a")), [Cause::PodDisruptionBudget, Cause::NoSaving]);
}

#[test]
fn nearly_empty_nodes_that_a_pods_own_rule_keeps_apart_name_that_rule() {
    let [preferred, required] = [SOFT_SPREAD, APART].map(|rule| of_node(&one_on_each(rule), "a"));
    assert_eq!([causes(&preferred), causes(&required)], [[Cause::Preference], [Cause::PodRules]]);
    assert!(preferred[0].message.contains("preferred topology spread over nodes of default/ReplicaSet/web"));
    assert!(preferred[0].remedy.unwrap().contains("PreferencePolicy"));
}

#[test]
fn a_rule_that_costs_nothing_is_not_blamed() {
    let scene = Scene::new("").node("a", "c6a.large").pods(1, "a", SOFT_SPREAD);
    assert_eq!(causes(&of_node(&scene, "a")), [Cause::NoSaving]);
}
