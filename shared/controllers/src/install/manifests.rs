//! The manifests of `deploy`, as a stack's settings call for them.

use joiner_core::api::ClassKind;
use joiner_core::config::Config;
use serde_json::{Value, json};

use super::OptionalRights;

const CRDS: [&str; 5] = [
    include_str!("../../../../deploy/crds/nodepools.yaml"),
    include_str!("../../../../deploy/crds/nodeclaims.yaml"),
    include_str!("../../../../deploy/crds/ec2nodeclasses.yaml"),
    include_str!("../../../../deploy/crds/nodeoverlays.yaml"),
    include_str!("../../../../deploy/crds/capacitybuffers.yaml"),
];
const RBAC: &str = include_str!("../../../../deploy/rbac.yaml");
const OPTIONAL_RBAC: &str = include_str!("../../../../deploy/rbac-optional.yaml");
const ADMISSION: &str = include_str!("../../../../deploy/admission.yaml");
const FLOW_SCHEMA: &str = include_str!("../../../../deploy/flowschema.yaml");

/// Those of pools, claims and classes come first, in that order.
pub fn crds(config: &Config) -> Vec<Value> {
    let mut crds: Vec<_> = CRDS.into_iter().flat_map(documents).collect();
    // That API is not Karpenter's, and another autoscaler may bring its own version.
    crds.retain(|crd| config.capacity_buffer || crd["spec"]["names"]["kind"] != "CapacityBuffer");
    let class = config.class_kind();
    if class != ClassKind::KARPENTER {
        let crd = &mut crds[2];
        crd["metadata"]["name"] = class.crd_name().into();
        crd["spec"]["group"] = class.group.into();
        crd["spec"]["names"] = json!({
            "kind": class.kind,
            "listKind": format!("{}List", class.kind),
            "plural": class.plural,
            "singular": class.kind.to_lowercase(),
        });
    }
    crds
}

pub fn admission_policies() -> Vec<Value> {
    documents(ADMISSION)
}

/// The namespace, roles, bindings and FlowSchema, in the order in which they can be applied.
pub fn rights(optional: OptionalRights) -> Vec<Value> {
    let mut all = documents(OPTIONAL_RBAC);
    // A binding that is not needed loses its subjects, since the installer deletes nothing.
    for binding in all.iter_mut().filter(|it| it["kind"] == "ClusterRoleBinding" || it["kind"] == "RoleBinding") {
        if !optional.needs(binding["metadata"]["name"].as_str().unwrap_or_default()) {
            binding["subjects"] = json!([]);
        }
    }
    let (namespace, rest) = rbac(optional.config).into_iter().partition(|it| it["kind"] == "Namespace");
    [namespace, all, rest, documents(FLOW_SCHEMA)].concat()
}

/// With the name of Karpenter's lease in this cluster, and with rights to one kind of node class alone.
pub fn rbac(config: &Config) -> Vec<Value> {
    let (usual, class) = (ClassKind::KARPENTER, config.class_kind());
    let lease = json!([config.leader_election_name]).to_string();
    documents(
        &RBAC
            .replace(usual.group, class.group)
            .replace(usual.plural, class.plural)
            .replace("[karpenter-leader-election]", &lease),
    )
}

fn documents(text: &str) -> Vec<Value> {
    serde_saphyr::from_multiple(text).expect("a test reads these very files")
}
