//! Merge patches of just what changed, so that fields which Joiner does not know survive a write.

use serde::Serialize;
use serde_json::{Map, Value, json};

/// The API server takes an object's status and the rest in separate requests.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// Everything but the status.
    Main,
    Status,
}

/// `None` if the part is unchanged.
pub fn between(before: &impl Serialize, after: &impl Serialize, part: Part) -> Option<Value> {
    let [before, after] = [json!(before), json!(after)].map(|object| {
        let Value::Object(mut fields) = object else { return Map::new() };
        fields.retain(|name, _| (name == "status") == (part == Part::Status));
        // These belong to the API server, and `after` may derive from an earlier version of the object.
        if let Some(Value::Object(metadata)) = fields.get_mut("metadata") {
            metadata.retain(|name, _| name != "resourceVersion" && name != "managedFields");
        }
        fields
    });
    Some(difference(&before, &after)).filter(|changes| !changes.is_empty()).map(Value::Object)
}

/// The RFC 7386 patch from one object to another. A map that went away loses only the keys that were known.
fn difference(before: &Map<String, Value>, after: &Map<String, Value>) -> Map<String, Value> {
    let added = after.keys().filter(|key| !before.contains_key(*key));
    let change = |key: &String| match (before.get(key), after.get(key)) {
        (old, new) if old == new => None,
        (Some(Value::Object(old)), Some(Value::Object(new))) => Some(difference(old, new).into()),
        (Some(Value::Object(old)), None) => (!old.is_empty()).then(|| difference(old, &Map::new()).into()),
        (_, new) => Some(new.cloned().unwrap_or_default()),
    };
    before.keys().chain(added).filter_map(|key| Some((key.clone(), change(key)?))).collect()
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Node;

    use super::*;

    fn node(json: Value) -> Node {
        serde_json::from_value(json).unwrap()
    }

    #[test]
    fn a_patch_contains_only_the_changes() {
        let before = node(json!({
            "metadata": {"name": "n", "resourceVersion": "7", "labels": {"kept": "1", "gone": "1"}},
            "spec": {"providerID": "p", "taints": [{"key": "k", "effect": "NoExecute"}]},
        }));
        let after = node(json!({
            "metadata": {"name": "n", "resourceVersion": "6", "labels": {"kept": "1", "new": "2"}},
            "spec": {"providerID": "p"},
            "status": {"phase": "Running"},
        }));
        assert_eq!(
            between(&before, &after, Part::Main).unwrap(),
            json!({"metadata": {"labels": {"gone": null, "new": "2"}}, "spec": {"taints": null}})
        );
        assert_eq!(between(&before, &after, Part::Status).unwrap(), json!({"status": {"phase": "Running"}}));
    }

    #[test]
    fn an_unchanged_object_is_not_written() {
        let same = node(json!({"metadata": {"name": "n", "resourceVersion": "7"}}));
        assert_eq!(between(&same, &same, Part::Main), None);
    }

    #[test]
    fn removing_a_map_spares_fields_that_were_never_read() {
        let (before, after) = (node(json!({"spec": {"unschedulable": true}})), node(json!({})));
        assert_eq!(between(&before, &after, Part::Main).unwrap()["spec"], json!({"unschedulable": null}));
    }
}
