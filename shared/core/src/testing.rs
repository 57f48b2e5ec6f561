//! What the tests of several crates share.

use jiff::{SignedDuration, Timestamp};
use proptest::test_runner::{Config, RngSeed};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::api::{EC2NodeClass, NodeClassRef, NodePool};

/// Property test settings under which every run tries the same cases.
pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// The same, unless `make fuzz` asks for many times the cases under another seed.
pub fn fuzzing(cases: u32) -> Config {
    let number = |name| std::env::var(name).ok().and_then(|text| text.parse().ok());
    let seed = number("FUZZ_SEED").map_or(1, u64::from);
    Config { rng_seed: RngSeed::Fixed(seed), ..seeded(cases * number("FUZZ_TIMES").unwrap_or(1)) }
}

pub const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

pub fn yaml(fields: &str) -> Value {
    serde_saphyr::from_str(&format!("{{{fields}}}")).unwrap()
}

pub fn merge(base: &mut Value, over: Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            over.into_iter().for_each(|(key, value)| merge(base.entry(key).or_insert(Value::Null), value));
        }
        (base, over) => *base = over,
    }
}

pub fn object<T: DeserializeOwned>(mut base: Value, fields: &str) -> T {
    merge(&mut base, yaml(fields));
    serde_json::from_value(base).unwrap()
}

pub fn at(seconds: i64) -> Timestamp {
    Timestamp::constant(1_800_000_000, 0) + SignedDuration::from_secs(seconds)
}

/// Reads the object after setting one field, given by a dotted path.
pub fn with<T: DeserializeOwned>(mut object: Value, path: &str, value: Value) -> T {
    *path.split('.').fold(&mut object, |object, name| &mut object[name]) = value;
    serde_json::from_value(object).unwrap()
}

pub fn pool_with(path: &str, value: Value) -> NodePool {
    let spec = json!({"nodeClassRef": NodeClassRef::ec2("default"), "requirements": []});
    with(json!({"metadata": {"name": "general", "generation": 1}, "spec": {"template": {"spec": spec}}}), path, value)
}

pub fn class_with(path: &str, value: Value) -> EC2NodeClass {
    let spec = json!({"role": "node", "amiSelectorTerms": [{"alias": "al2023@latest"}]});
    with(json!({"metadata": {"name": "default", "generation": 1}, "spec": spec}), path, value)
}

pub fn pool() -> NodePool {
    pool_with("status", Value::Null)
}

pub fn class() -> EC2NodeClass {
    class_with("status", Value::Null)
}
