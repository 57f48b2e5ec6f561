//! The two kinds of patch.

use serde_json::{Value, json};

use super::{Refusal, items, text};

/// RFC 7386.
pub(crate) fn merge(target: &mut Value, patch: &Value) {
    let Some(changes) = patch.as_object() else { return target.clone_from(patch) };
    if !target.is_object() {
        *target = json!({});
    }
    for (key, change) in changes {
        match change {
            Value::Null => remove(target, key),
            change => merge(&mut target[key], change),
        }
    }
}

/// RFC 6902. As in Kubernetes, a test for `null` passes where the field is missing.
pub(super) fn apply_operations(target: &mut Value, operations: &Value) -> Result<(), Refusal> {
    for operation in items(operations) {
        let (path, value) = (text(&operation["path"]), &operation["value"]);
        let rejected = || Refusal::new(422, "the server rejected our request due to an error in our request");
        let (parent, last) = path.rsplit_once('/').ok_or_else(rejected)?;
        match (text(&operation["op"]), target.pointer_mut(parent).ok_or_else(rejected)?) {
            ("add", Value::Array(list)) if last == "-" => list.push(value.clone()),
            ("add", Value::Object(map)) => _ = map.insert(last.replace("~1", "/").replace("~0", "~"), value.clone()),
            ("test", parent) if parent.pointer(&format!("/{last}")).unwrap_or(&Value::Null) == value => {}
            ("test", _) => return Err(rejected()),
            _ => return Err(Refusal::new(400, format!("the simulator cannot apply {operation}"))),
        }
    }
    Ok(())
}

pub(super) fn remove(map: &mut Value, key: &str) {
    if let Some(map) = map.as_object_mut() {
        map.remove(key);
    }
}

/// Makes the field what it is in `source`, where it may be missing.
pub(super) fn copy(target: &mut Value, source: &Value, key: &str) {
    match source.get(key) {
        Some(value) => target[key] = value.clone(),
        None => remove(target, key),
    }
}
