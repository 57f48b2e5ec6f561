use serde_json::{Value, json};

use super::check;

fn checked(family: &str, kubelet: &Value) -> Result<(), String> {
    check(&serde_json::from_value(json!({"amiFamily": family, "kubelet": kubelet})).unwrap())
}

#[test]
fn a_setting_that_would_stop_the_kubelet_is_named() {
    for (kubelet, names) in [
        (json!({"clusterDNS": ["10.0.0.10", "$(id)"]}), "$(id)"),
        (json!({"systemReserved": {"gpu": "1"}}), "gpu"),
        (json!({"kubeReserved": {"cpu": "1\n"}}), "kubeReserved"),
        (json!({"evictionHard": {"memory": "5%"}}), "memory.available"),
        (json!({"evictionHard": {"memory.available": "0Mi"}}), "above zero"),
        (json!({"evictionHard": {"memory.available": "100.0%"}}), "100.0%"),
        (json!({"evictionSoftGracePeriod": {"memory.available": "1 minute"}}), "1 minute"),
        (json!({"imageGCHighThresholdPercent": 101}), "at most 100"),
        (json!({"imageGCHighThresholdPercent": 70, "imageGCLowThresholdPercent": 70}), "below"),
    ] {
        let fault = checked("AL2023", &kubelet).unwrap_err();
        assert!(fault.contains(names), "{fault}");
    }
}

#[test]
fn a_field_that_the_family_would_drop_is_refused() {
    let kubelet = json!({"maxPods": 20, "clusterDNS": ["fd00::a"], "registryPullQPS": 10});
    assert_eq!(checked("AL2023", &kubelet), Ok(()));
    for family in ["AL2", "Bottlerocket", "Windows2022"] {
        assert!(checked(family, &kubelet).unwrap_err().contains("registryPullQPS"));
    }
}

#[test]
fn an_image_gc_threshold_must_suit_the_default_of_the_other() {
    let (low, high) = ("imageGCLowThresholdPercent", "imageGCHighThresholdPercent");
    for family in ["AL2023", "AL2", "Bottlerocket", "Windows2022"] {
        for (field, refused, accepted) in [(high, 80, 81), (low, 85, 84)] {
            let fault = checked(family, &json!({field: refused})).unwrap_err();
            assert!(fault.starts_with(field), "{family}: {fault}");
            assert_eq!(checked(family, &json!({field: accepted})), Ok(()), "{family}");
        }
    }
    assert_eq!(checked("Custom", &json!({high: 70})), Ok(()), "its defaults are not known");
}

#[test]
fn image_gc_thresholds_in_user_data_count() {
    let node_config = |kubelet: &str| format!("kind: NodeConfig\nspec: {{kubelet: {kubelet}}}");
    let toml = |setting: &str| format!("[settings.kubernetes]\n{setting}");
    for (family, user_data, high, is_valid) in [
        ("AL2023", node_config("{config: {imageGCLowThresholdPercent: 50}}"), Some(70), true),
        ("AL2023", node_config("{config: {imageGCLowThresholdPercent: 75}}"), Some(70), false),
        ("AL2023", node_config("{config: {imageGCHighThresholdPercent: 70}}"), None, false),
        ("AL2023", node_config("{config: {imageGCHighThresholdPercent: 70}}"), Some(90), true),
        ("AL2023", node_config("{flags: [--image-gc-high-threshold=70]}"), Some(90), false),
        ("Bottlerocket", toml("image-gc-low-threshold-percent = '50'"), Some(70), true),
        ("Bottlerocket", toml("image-gc-high-threshold-percent = 70"), None, false),
        ("Bottlerocket", toml("# image-gc-low-threshold-percent = 50"), Some(70), false),
        ("AL2", "#!/bin/bash\njq '.imageGCLowThresholdPercent = 50' config.json".into(), Some(70), true),
    ] {
        let kubelet = high.map_or(json!({}), |high| json!({"imageGCHighThresholdPercent": high}));
        let spec = json!({"amiFamily": family, "userData": user_data, "kubelet": kubelet});
        assert_eq!(check(&serde_json::from_value(spec).unwrap()).is_ok(), is_valid, "{user_data}");
    }
}

#[test]
fn what_only_bottlerocket_refuses_is_refused_only_there() {
    for kubelet in [
        json!({"evictionHard": {"containerfs.available": "5%"}}),
        json!({"evictionHard": {"memory.available": "100%"}}),
        json!({"evictionMaxPodGracePeriod": -1}),
    ] {
        assert_eq!(checked("AL2023", &kubelet), Ok(()));
        assert!(checked("Bottlerocket", &kubelet).unwrap_err().contains("does not boot"));
    }
}
