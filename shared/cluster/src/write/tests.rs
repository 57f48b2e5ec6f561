use k8s_openapi::api::core::v1::Node;

use super::*;

fn node(json: Value) -> Node {
    serde_json::from_value(json).unwrap()
}

#[test]
fn a_patch_holds_only_the_changes_and_the_version_that_was_read() {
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
        conditional_patch(&before, &after, |field| field != "status").unwrap().unwrap(),
        json!({"metadata": {"resourceVersion": "7", "labels": {"gone": null, "new": "2"}}, "spec": {"taints": null}})
    );
    assert_eq!(
        conditional_patch(&before, &after, |field| field == "status").unwrap().unwrap(),
        json!({"metadata": {"resourceVersion": "7"}, "status": {"phase": "Running"}})
    );
}

#[test]
fn an_unchanged_object_is_not_written() {
    let same = node(json!({"metadata": {"name": "n", "resourceVersion": "7"}}));
    assert_eq!(conditional_patch(&same, &same, |_| true).unwrap(), None);
}

#[test]
fn removing_a_map_spares_fields_that_were_never_read() {
    let (before, after) = (node(json!({"spec": {"unschedulable": true}})), node(json!({})));
    assert_eq!(conditional_patch(&before, &after, |_| true).unwrap().unwrap()["spec"], json!({"unschedulable": null}));
}
