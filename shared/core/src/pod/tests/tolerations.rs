use super::*;
use crate::pod::{tolerates, tolerates_disrupted_no_schedule_taint};

#[test]
fn the_disrupted_taint_is_tolerated_by_its_key_value_and_effect() {
    for (toleration, expected) in [
        (json!({"key": "karpenter.sh/disrupted"}), true),
        (json!({"key": "karpenter.sh/disrupted", "operator": "Exists", "effect": "NoSchedule"}), true),
        (json!({"key": "karpenter.sh/disruption", "value": "disrupting"}), false),
        (json!({"key": "karpenter.sh/disrupted", "operator": "Equal", "value": "x"}), false),
        (json!({"key": "karpenter.sh/disrupted", "operator": "Exists", "effect": "NoExecute"}), false),
    ] {
        let pod = pod(&[("spec.tolerations", json!([toleration]))]);
        assert_eq!(tolerates_disrupted_no_schedule_taint(&pod), expected, "{toleration}");
    }
}

#[test]
fn operators_compare_the_taints_value_with_the_tolerations() {
    let taint = serde_json::from_value(json!({"key": "tier", "value": "10", "effect": "NoExecute"})).unwrap();
    for (operator, value, expected) in [
        ("", "10", true),
        ("Equal", "9", false),
        ("Gt", "9", true),
        ("Gt", "10", false),
        ("Lt", "11", true),
        ("Lt", "10", false),
        ("Lt", "many", false),
        ("Near", "10", false),
    ] {
        let toleration = json!({"key": "tier", "operator": operator, "value": value, "tolerationSeconds": 0});
        assert_eq!(tolerates(&[serde_json::from_value(toleration).unwrap()], &taint), expected, "{operator} {value}");
    }
}
