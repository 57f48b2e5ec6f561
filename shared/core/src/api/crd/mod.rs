//! Generates `deploy/crds` from the types. The types give the structure, the descriptions and what is required; the
//! modules below add defaults and rules by path. Only the test of those files needs any of it.

mod node_class;
mod node_overlay;
mod node_pool;
mod schema;

use std::path::Path;
use std::{env, fs};

use k8s_openapi::Resource;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schema::Schema;
use schemars::JsonSchema;
use serde_json::{Value, json};

const HEADER: &str =
    "# Generated from the types in shared/core/src/api. To update: UPDATE_CRDS=1 cargo test -p joiner-core crd\n";

/// The schema of a Kubernetes taint.
#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
#[expect(dead_code)]
pub(super) struct Taint {
    /// The taint's key.
    key: String,
    /// The taint's value.
    value: Option<String>,
    /// What happens to pods that do not tolerate it.
    effect: String,
    /// When it was added.
    time_added: Option<Time>,
}

/// A column of `kubectl get`.
fn column(name: &str, type_: &str, path: &str) -> Value {
    json!({"name": name, "type": type_, "jsonPath": path})
}

/// A column that only `-o wide` shows.
fn wide(mut column: Value) -> Value {
    column["priority"] = json!(1);
    column
}

fn condition_column(type_: &str) -> Value {
    column(type_, "string", &format!(".status.conditions[?(@.type==\"{type_}\")].status"))
}

fn age_column() -> Value {
    column("Age", "date", ".metadata.creationTimestamp")
}

/// `more` may hold `shortNames` and `scale`.
fn definition<K: Resource>(schema: Schema, columns: &[Value], more: &Value) -> CustomResourceDefinition {
    let definition = json!({
        "metadata": {"name": format!("{}.{}", K::URL_PATH_SEGMENT, K::GROUP)},
        "spec": {
            "group": K::GROUP,
            "scope": "Cluster",
            "names": {
                "kind": K::KIND,
                "listKind": format!("{}List", K::KIND),
                "plural": K::URL_PATH_SEGMENT,
                "singular": K::KIND.to_lowercase(),
                "shortNames": more["shortNames"],
                "categories": ["karpenter"],
            },
            "versions": [{
                "name": K::VERSION,
                "served": true,
                "storage": true,
                "additionalPrinterColumns": columns,
                "subresources": {"status": {}, "scale": more["scale"]},
                "schema": {"openAPIV3Schema": schema.finish()},
            }],
        },
    });
    serde_json::from_value(definition).unwrap()
}

#[test]
fn crd_files_match_the_types() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../deploy/crds");
    for definition in [node_pool::pool(), node_pool::claim(), node_class::class(), node_overlay::overlay()] {
        let path = folder.join(format!("{}.yaml", definition.spec.names.plural));
        if env::var_os("UPDATE_CRDS").is_some() {
            fs::create_dir_all(&folder).unwrap();
            let yaml = serde_saphyr::to_string(&schema::with_whole_numbers(json!(definition))).unwrap();
            fs::write(&path, format!("{HEADER}{yaml}")).unwrap();
        }
        let stored: CustomResourceDefinition = serde_saphyr::from_str(&fs::read_to_string(&path).unwrap()).unwrap();
        assert!(stored == definition, "{} is stale; its first line says how to update it", path.display());
    }
}
