mod admission;
mod expansion;
mod reading;
mod replacing;
mod unknown;

use serde_json::{Value, json};

use super::{Applied, Base, ManifestError, Manifests};
use crate::snapshot::Snapshot;

fn apply_text(text: &str, cluster: Option<Base>) -> Result<Applied, ManifestError> {
    let mut manifests = Manifests::new("default");
    manifests.read("in.yaml", text)?;
    manifests.apply_to(cluster)
}

fn apply(objects: &[Value]) -> Snapshot {
    apply_text(&json!(objects).to_string(), None).unwrap().snapshot
}

fn pending(snapshot: &Snapshot) -> Vec<&str> {
    snapshot.pods.iter().filter(|pod| pod.is_provisionable).map(|pod| &*pod.name).collect()
}

fn workload(kind: &str, name: &str, mut spec: Value) -> Value {
    spec["template"]["spec"]["containers"] = json!([{"name": "main"}]);
    let version = if kind == "Job" { "batch/v1" } else { "apps/v1" };
    json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}
