use serde_json::json;

use crate::api::EC2NodeClass;
use crate::catalog::{Catalog, InstanceType};
use crate::config::Config;
use crate::nodeclass::validate_expressions;
use crate::testing::{NOW, object};

fn class(spec: &str) -> EC2NodeClass {
    object(json!({"metadata": {"name": "default"}, "spec": {"amiFamily": "AL2023"}}), &format!("spec: {{{spec}}}"))
}

fn resolved(spec: &str, name: &str) -> Option<InstanceType> {
    let types =
        Catalog::built_in().resolve(&class(spec), &Default::default(), &Default::default(), &Default::default(), NOW);
    types.into_iter().find(|each| *each.name == *name)
}

#[test]
fn an_expression_sizes_a_type_as_its_result_would() {
    let reserved = "{cpu: 'vcpus * 31', memory: 'max_pods * 11 + 255', ephemeral-storage: 2Gi}";
    let by_cel =
        resolved(&format!("kubelet: {{maxPods: 'min(110, vcpus * 8)', kubeReserved: {reserved}}}"), "m5.xlarge")
            .unwrap();
    let plain = resolved(
        "kubelet: {maxPods: 32, kubeReserved: {cpu: 130m, memory: 608Mi, ephemeral-storage: 2Gi}}",
        "m5.xlarge",
    );
    assert_eq!(by_cel.allocatable, plain.unwrap().allocatable);
    assert_eq!(
        json!(*by_cel.kubelet),
        json!({"maxPods": "32", "kubeReserved.cpu": "130m", "kubeReserved.memory": "608Mi"})
    );
}

#[test]
fn a_type_without_a_valid_result_is_not_launched() {
    let spec = "kubelet: {maxPods: 'vcpus - 3'}";
    assert!(resolved(spec, "m5.large").is_none() && resolved(spec, "m5.xlarge").is_some());
}

#[test]
fn a_class_is_refused_without_the_gate_or_if_no_type_has_a_result() {
    let check = |expression, node_class_cel| {
        let config = Config { node_class_cel, ..Config::default() };
        validate_expressions(&class(&format!("kubelet: {{maxPods: '{expression}'}}")), &config)
            .map_err(|it| it.to_string())
    };
    assert_eq!(check("vcpus - 3", true), Ok(()));
    assert!(check("vcpus", false).unwrap_err().contains("NodeClassCEL=on"));
    assert!(check("cpus", true).unwrap_err().contains("cpus"));
    assert!(check("instance_type", true).unwrap_err().contains("not a finite number"));
}

#[test]
fn enclaves_keep_to_the_types_that_have_them_and_drift_only_when_on() {
    let is_sold =
        |name| resolved("enclaveOptions: {enabled: true}", name).unwrap().offerings.iter().any(|it| it.available);
    assert!(is_sold("m5.xlarge") && !is_sold("t3.large"));
    let [unset, off, on] =
        ["", "enclaveOptions: {enabled: false}", "enclaveOptions: {enabled: true}"].map(|it| class(it).drift_hash());
    assert!(unset == off && off != on);
}
