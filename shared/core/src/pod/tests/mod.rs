mod predicates;
mod protection;
mod requests;
mod tolerations;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Pod;
use serde_json::{Value, json};

const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

fn seconds_ago(seconds: i64) -> Timestamp {
    NOW - SignedDuration::from_secs(seconds)
}

/// A running pod with some fields set, each given by a dotted path.
fn pod(fields: &[(&str, Value)]) -> Pod {
    let mut pod = json!({"metadata": {"name": "web"}, "spec": {"containers": []}, "status": {"phase": "Running"}});
    for (path, value) in fields {
        *path.split('.').fold(&mut pod, |object, name| &mut object[name]) = value.clone();
    }
    serde_json::from_value(pod).unwrap()
}

fn phase(name: &str) -> (&'static str, Value) {
    ("status.phase", json!(name))
}

fn deleted(seconds: i64) -> (&'static str, Value) {
    ("metadata.deletionTimestamp", json!(seconds_ago(seconds)))
}
