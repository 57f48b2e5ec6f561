mod conditions;
mod hashes;
mod objects;
mod pools;

use jiff::{SignedDuration, Timestamp};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::condition::*;
use super::*;

fn at(seconds: i64) -> Timestamp {
    Timestamp::constant(1_800_000_000, 0) + SignedDuration::from_secs(seconds)
}

/// Reads the object after setting one field, given by a dotted path.
fn with<T: DeserializeOwned>(mut object: Value, path: &str, value: Value) -> T {
    *path.split('.').fold(&mut object, |object, name| &mut object[name]) = value;
    serde_json::from_value(object).unwrap()
}

fn pool_with(path: &str, value: Value) -> NodePool {
    let spec = json!({"nodeClassRef": NodeClassRef::ec2("default"), "requirements": []});
    with(json!({"metadata": {"name": "general", "generation": 1}, "spec": {"template": {"spec": spec}}}), path, value)
}

fn class_with(path: &str, value: Value) -> EC2NodeClass {
    let spec = json!({"role": "node", "amiSelectorTerms": [{"alias": "al2023@latest"}]});
    with(json!({"metadata": {"name": "default", "generation": 1}, "spec": spec}), path, value)
}

fn pool() -> NodePool {
    pool_with("status", Value::Null)
}

fn class() -> EC2NodeClass {
    class_with("status", Value::Null)
}
