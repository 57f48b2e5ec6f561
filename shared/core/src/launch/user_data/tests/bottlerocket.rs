use super::*;

fn settings(case: &Case) -> Value {
    toml::from_str::<Value>(&case.render().unwrap()).unwrap()["settings"].take()
}

#[test]
fn joiners_values_win_labels_merge_and_the_rest_is_kept() {
    let own = r#"
        [settings.host-containers.admin]
        enabled = true
        [settings.kubernetes]
        cluster-name = "other"
        max-pods = 5
        kube-api-qps = 30
        node-labels = { team = "other", "example.com/own" = "kept" }
        node-taints = { own = [":NoSchedule"] }
        kube-reserved = { pid = "100" }
    "#;
    let expected = json!({"host-containers": {"admin": {"enabled": true}}, "kubernetes": {
        "cluster-name": "prod", "api-server": "https://prod.example", "cluster-certificate": "Q0E=",
        "max-pods": 29, "kube-api-qps": 30,
        "node-labels": {"team": "1e3", "example.com/own": "kept"},
        "node-taints": {"gpu": ["no:NoSchedule", ":NoExecute"]},
        "cluster-dns-ip": ["10.0.0.2", "10.0.0.3"],
        "system-reserved": {"cpu": "100m"}, "kube-reserved": {"cpu": "1", "memory": "1Gi"},
        "eviction-hard": {"memory.available": "5%", "nodefs.available": "10%"},
        "eviction-soft": {"memory.available": "1Gi"}, "eviction-soft-grace-period": {"memory.available": "1m"},
        "eviction-max-pod-grace-period": 60, "cpu-cfs-quota-enforced": false,
        "image-gc-high-threshold-percent": "70", "image-gc-low-threshold-percent": "50",
    }});
    assert_eq!(settings(&Case::of("Bottlerocket").own(own).kubelet(every_setting())), expected);
}

#[test]
fn the_dns_address_is_the_classs_then_the_user_datas_then_the_clusters() {
    let dns = |case: Case| settings(&case)["kubernetes"]["cluster-dns-ip"].take();
    let own = || Case::of("Bottlerocket").own("settings.kubernetes.cluster-dns-ip = '10.0.0.4'");
    assert_eq!(dns(own().kubelet(json!({"clusterDNS": ["10.0.0.2"]}))), "10.0.0.2");
    assert_eq!(dns(own()), "10.0.0.4");
    assert_eq!(dns(Case::of("Bottlerocket")), "10.100.0.10");
    assert_eq!(dns(Case::of("Bottlerocket").ipv6()), "fd12:3456::a");
}

#[test]
fn local_disks_are_bound_with_the_command_that_the_release_knows() {
    let alias = |release| json!({"alias": format!("bottlerocket@{release}")});
    for (term, bind_words) in
        [(alias("latest"), 3), (alias("v1.46.0"), 3), (alias("1.45.0"), 7), (json!({"id": "a"}), 7)]
    {
        let case = Case::of("Bottlerocket").raid0().own("settings.bootstrap-commands.own.mode = 'once'");
        let commands = &settings(&case.with(|case| case.class.ami_selector_terms = from_json(json!([term]))))["bootstrap-commands"];
        assert_eq!(commands["own"]["mode"], "once");
        let mount = &commands["000-mount-instance-storage"];
        assert_eq!(mount["commands"][0], json!(["apiclient", "ephemeral-storage", "init"]));
        assert_eq!(mount["commands"][1].as_array().unwrap().len(), bind_words, "{term}");
        assert_eq!((&mount["mode"], &mount["essential"]), (&json!("always"), &json!(true)));
    }
}

#[test]
fn broken_toml_is_refused_with_its_cause_and_without_its_text() {
    for (own, cause) in [
        (SCRIPT, "line 2"),
        ("a = 1\n\npassword = \"secret", "line 3"),
        ("settings = 1", "settings must be a table"),
        ("settings.kubernetes = []", "kubernetes must be a table"),
        ("[settings.kubernetes.eviction-hard]\nmemory.available = '5%'", "eviction-hard must be"),
        ("settings.kubernetes.node-labels.a = 1", "node-labels must be"),
    ] {
        let message = Case::of("Bottlerocket").own(own).render().unwrap_err().to_string();
        assert!(message.contains(cause) && !message.contains("secret"), "{message}");
    }
}

#[test]
fn an_unknown_setting_is_refused_by_name_unless_a_comment_allows_it() {
    for name in ["settings.kubernetes.max-pod", "settings.kubernetes.maxPods", "settings.kubelet", "settings.ecs"] {
        let own = format!("# joiner: allow {name}-other\n{name} = 'secret'");
        let message = Case::of("Bottlerocket").own(&own).render().unwrap_err().to_string();
        assert!(message.contains(&format!("sets {name},")) && !message.contains("secret"), "{message}");

        let allowed = format!("{own}\n  # joiner: allow {name}");
        assert!(Case::of("Bottlerocket").own(&allowed).render().unwrap().contains("secret"));
    }
}

#[test]
fn known_settings_pass_whatever_they_contain_and_so_do_joiners_own() {
    let own = r#"
        [settings]
        motd = "hello"
        kernel.sysctl."vm.max_map_count" = "262144"
        kubelet-device-plugins.nvidia.device-sharing-strategy = "time-slicing"
        kubernetes.static-pods.own.enabled = false
        kubernetes.image-maximum-gc-age = "24h"
    "#;
    let rendered = Case::of("Bottlerocket").raid0().own(own).kubelet(every_setting()).render().unwrap();
    assert_eq!(Case::of("Bottlerocket").own(&rendered).render().map(drop), Ok(()));
}
