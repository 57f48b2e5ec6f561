//! Checks `deploy/crds` against the types, or writes it.

use std::path::Path;
use std::{env, fs};

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube_core::{ApiResource, CustomResourceExt, Resource};
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};

use super::*;

const HEADER: &str =
    "# Generated from the types in shared/core/src/api. To update: UPDATE_CRDS=1 cargo test -p joiner-core crd\n";

#[test]
fn crd_files_match_the_types() {
    check::<NodePool, NodePoolCrd>();
    check::<NodeClaim, NodeClaimCrd>();
    check::<EC2NodeClass, EC2NodeClassCrd>();
    check::<NodeOverlay, NodeOverlayCrd>();
    check::<CapacityBuffer, CapacityBufferCrd>();
}

fn check<K: Resource<DynamicType = ()>, Crd: CustomResourceExt + JsonSchema>() {
    assert_eq!(ApiResource::erase::<K>(&()), Crd::api_resource());
    let mut crd = json!(Crd::crd());
    crd["spec"]["names"]["listKind"] = json!(format!("{}List", K::kind(&())));
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"] = schema::<Crd>();

    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../../deploy/crds/{}.yaml", K::plural(&())));
    if env::var_os("UPDATE_CRDS").is_some() {
        fs::write(&path, format!("{HEADER}{}", serde_saphyr::to_string(&crd).unwrap())).unwrap();
    }
    let stored: CustomResourceDefinition = serde_saphyr::from_str(&fs::read_to_string(&path).unwrap()).unwrap();
    let is_current = stored == serde_json::from_value(crd).unwrap();
    assert!(is_current, "{} is stale; its first line says how to update it", path.display());
}

/// The schema in `Crd::crd()` would make the API server store nulls and unknown fields.
fn schema<Crd: JsonSchema>() -> Value {
    let settings = SchemaSettings::openapi3().for_serialize().with(|settings| settings.inline_subschemas = true);
    let generator = settings.with_transform(RecursiveTransform(make_structural)).into_generator();
    let mut root = generator.into_root_schema_for::<Crd>().to_value();
    for (name, type_) in [("apiVersion", "string"), ("kind", "string"), ("metadata", "object")] {
        root["properties"][name] = json!({"type": type_});
    }
    root
}

fn make_structural(schema: &mut Schema) {
    let schema = schema.ensure_object();
    // Without `nullable` the API server drops a null, and the field then gets its default.
    schema.retain(|keyword, _| !["$schema", "title", "nullable"].contains(&keyword.as_str()));
    // This comes from the `unknown` fields, which only the reader is meant to keep.
    schema.retain(|keyword, value| keyword != "additionalProperties" || *value != true);
    // The reader's default for a required field would make the API server accept its absence.
    for name in schema.get("required").and_then(Value::as_array).cloned().unwrap_or_default() {
        schema["properties"][name.as_str().unwrap()].as_object_mut().unwrap().remove("default");
    }
    if let Some(format) = schema.get_mut("format").filter(|format| **format == "uint32") {
        *format = json!("int32");
    }
    if let Some(Value::String(description)) = schema.get_mut("description") {
        *description = description.replace('\n', " ");
    }
}
