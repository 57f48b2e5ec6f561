use crate::testing::{World, manifest};

const BY_ZONE: (&str, &str) = (
    "SCHEDULER_CONFIG",
    "podTopologySpread: {defaultConstraints: [{maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule}]}",
);

fn nodes(fields: &str, objects: &[String]) -> usize {
    World::new().without_spreading().pods("web", 3, fields).prepared(BY_ZONE, objects).buys().len()
}

fn service(app: &str) -> String {
    manifest("v1", "Service", "web", &format!("spec: {{selector: {{app: {app}}}}}"))
}

#[test]
fn they_apply_to_pods_that_a_service_or_their_owner_selects() {
    let set = "spec: {replicas: 3, selector: {matchLabels: {app: web}}, template: {spec: {containers: [{name: a}]}}}";
    assert_eq!(nodes("", &[manifest("apps/v1", "ReplicaSet", "web", set)]), 3);
    assert_eq!(nodes("", &[service("web")]), 3);
    assert_eq!(nodes("", &[service("other")]), 1);
}

#[test]
fn a_pods_own_constraint_replaces_them() {
    let own = "{maxSkew: 5, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: DoNotSchedule, labelSelector: {}}";
    assert_eq!(nodes(&format!("topologySpreadConstraints: [{own}]"), &[service("web")]), 1);
}
