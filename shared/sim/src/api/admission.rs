//! What the API server does to an object before it stores it: defaults, pruning and validation.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use serde_json::{Value, json};

use super::patch::remove;
use super::{Kind, Refusal, items, text};
use crate::clock;
use crate::world::Actor;

const MAX_ANNOTATION_BYTES: usize = 256 << 10;

/// From the CRDs that the installer applies.
static SCHEMAS: LazyLock<BTreeMap<Kind, Value>> = LazyLock::new(|| {
    let files = [
        (Kind::NodeClaim, include_str!("../../../../deploy/crds/nodeclaims.yaml")),
        (Kind::NodePool, include_str!("../../../../deploy/crds/nodepools.yaml")),
        (Kind::EC2NodeClass, include_str!("../../../../deploy/crds/ec2nodeclasses.yaml")),
        (Kind::NodeOverlay, include_str!("../../../../deploy/crds/nodeoverlays.yaml")),
    ];
    let schema = |yaml| {
        let mut crd: Value = serde_saphyr::from_str(yaml).expect("the CRDs are YAML");
        crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"].take()
    };
    files.into_iter().map(|(kind, yaml)| (kind, schema(yaml))).collect()
});

pub(super) fn admit(kind: Kind, json: &mut Value) -> Result<(), Refusal> {
    let invalid = |cause: String| Refusal::new(422, format!("{} is invalid: {cause}", kind.name()));
    drop_empty(json, "metadata", &["labels", "annotations", "finalizers", "ownerReferences"]);
    if kind == Kind::Node {
        drop_empty(json, "spec", &["taints", "unschedulable"]);
    }
    for part in ["spec", "status"] {
        if let (Some(schema), Some(value)) = (SCHEMAS.get(&kind), json.get_mut(part)) {
            conform(value, &schema["properties"][part]).map_err(|cause| invalid(format!("{part}{cause}")))?;
        }
    }
    validate(json).map_err(invalid)
}

/// Go leaves these out when it writes them.
fn drop_empty(json: &mut Value, part: &str, fields: &[&str]) {
    let is_empty = |value: &Value| *value == false || *value == "" || *value == json!([]) || *value == json!({});
    if let Some(part) = json.get_mut(part).and_then(Value::as_object_mut) {
        part.retain(|key, value| !(fields.contains(&key.as_str()) && (value.is_null() || is_empty(value))));
    }
}

fn validate(json: &Value) -> Result<(), String> {
    let entries = |field| json["metadata"][field].as_object().into_iter().flatten();
    let is_allowed = |it: char| it.is_ascii_alphanumeric() || "-_.".contains(it);
    if let Some((key, _)) = entries("labels").find(|(_, it)| text(it).len() > 63 || !text(it).chars().all(is_allowed)) {
        return Err(format!("metadata.labels: the value of {key} is not valid"));
    }
    if entries("annotations").map(|(key, value)| key.len() + text(value).len()).sum::<usize>() > MAX_ANNOTATION_BYTES {
        return Err("metadata.annotations: Too long".into());
    }
    let mut taints = BTreeSet::new();
    match items(&json["spec"]["taints"]).iter().all(|it| taints.insert((text(&it["key"]), text(&it["effect"])))) {
        true => Ok(()),
        false => Err("spec.taints: taints must be unique by key and effect pair".into()),
    }
}

/// Prunes, defaults and checks a custom resource. Patterns and CEL rules are left to the sandbox.
fn conform(value: &mut Value, schema: &Value) -> Result<(), String> {
    if schema.get("enum").is_some_and(|allowed| !items(allowed).contains(value)) {
        return Err(format!(": Unsupported value: {value}"));
    }
    match value {
        Value::Array(list) => list.iter_mut().try_for_each(|item| conform(item, &schema["items"])),
        Value::Object(map) => {
            let Some(properties) = schema["properties"].as_object() else { return Ok(()) };
            let keeps_unknown = schema["x-kubernetes-preserve-unknown-fields"] == true;
            map.retain(|key, value| !value.is_null() && (keeps_unknown || properties.contains_key(key)));
            for (key, property) in properties {
                if let Some(default) = property.get("default") {
                    map.entry(key).or_insert_with(|| default.clone());
                }
                if let Some(field) = map.get_mut(key) {
                    conform(field, property).map_err(|cause| format!(".{key}{cause}"))?;
                }
            }
            let missing = items(&schema["required"]).iter().map(text).find(|key| !map.contains_key(*key));
            missing.map_or(Ok(()), |key| Err(format!(".{key}: Required value")))
        }
        _ => Ok(()),
    }
}

/// Keeps `managedFields` for the one field whose manager Joiner asks about.
pub(super) fn track_manager(kind: Kind, before: &Value, json: &mut Value, actor: Actor) {
    if kind != Kind::Node {
        return;
    }
    let (part, field) = ("spec", "unschedulable");
    if json[part][field].is_null() {
        remove(&mut json["metadata"], "managedFields");
    } else if json[part][field] != before[part][field] {
        json["metadata"]["managedFields"] = json!([{
            "manager": if let Actor::Joiner(_) = actor { "joiner" } else { "kubectl" },
            "operation": "Update",
            "time": clock::text(clock::now()),
            "fieldsType": "FieldsV1",
            "fieldsV1": {format!("f:{part}"): {format!("f:{field}"): {}}},
        }]);
    }
}
