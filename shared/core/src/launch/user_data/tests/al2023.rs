use super::*;

const CONFIG: &str = "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec: {kubelet: {config: {maxPods: 5}}}\n";

fn al2023(own: &str) -> Result<String, UserDataError> {
    Case::of("AL2023").own(own).render()
}

/// The parts before Joiner's own.
fn own_parts(own: &str) -> Vec<(String, String)> {
    let mut parts = parts(&al2023(own).unwrap());
    assert!(parts.pop().unwrap().1.contains("apiServerEndpoint"));
    parts
}

fn part(subtype: &str, body: &str) -> (String, String) {
    (subtype.into(), body.into())
}

#[test]
fn the_node_config_has_all_that_nodeadm_needs_to_join() {
    let mut case = Case::of("AL2023").raid0().kubelet(json!({"maxPods": 110, "podsPerCore": 4}));
    case.taints[0].time_added = from_json(json!("2026-01-01T00:00:00Z"));
    let [(subtype, body)] = &parts(&case.render().unwrap())[..] else { panic!("not one part") };
    assert_eq!(subtype, "node.eks.aws");
    let expected = json!({"apiVersion": "node.eks.aws/v1alpha1", "kind": "NodeConfig", "spec": {
        "cluster": {
            "name": "prod", "apiServerEndpoint": "https://prod.example",
            "certificateAuthority": "Q0E=", "cidr": "10.100.0.0/16",
        },
        "instance": {"localStorage": {"strategy": "RAID0"}},
        "kubelet": {"flags": ["--node-labels=team=1e3"], "config": {
            "maxPods": 29, "podsPerCore": 4,
            "registerWithTaints": [
                {"key": "gpu", "value": "no", "effect": "NoSchedule"}, {"key": "gpu", "effect": "NoExecute"},
            ],
        }},
    }});
    assert_eq!(serde_json::from_str::<Value>(body).unwrap(), expected);
}

#[test]
fn a_script_or_cloud_config_comes_first_under_its_own_type() {
    let mentions_nodeadm = format!("#!/bin/bash\ncat <<END\n{CONFIG}END\n");
    for script in [SCRIPT, "echo hi", "#!/bin/bash\necho né\n", &mentions_nodeadm] {
        assert_eq!(own_parts(script), [part("x-shellscript", script)]);
    }
    assert_eq!(own_parts("#cloud-config\nruncmd: []\n"), [part("cloud-config", "#cloud-config\nruncmd: []\n")]);
    assert_eq!(own_parts(" \n"), []);
}

#[test]
fn each_yaml_document_gets_a_part() {
    let parts = own_parts(&format!("---\n{CONFIG}---\n---\n{CONFIG}"));
    assert_eq!(parts.len(), 2);
    assert!(parts.iter().all(|(subtype, body)| subtype == "node.eks.aws" && body.contains(r#""maxPods":5"#)));
}

fn document(ending: &str) -> String {
    format!(
        "MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"//\"\n\n\
        --//\nContent-Type: application/node.eks.aws\n\n{CONFIG}\n\
        --//\nContent-Type: text/x-shellscript; charset=\"us-ascii\"\n\n{SCRIPT}\n{ending}"
    )
}

#[test]
fn a_mime_documents_parts_are_kept_in_order_however_it_ends() {
    for ending in ["--//--\n", "--//--", "--//\n", "--//", ""] {
        let parts: Vec<_> = own_parts(&document(ending)).iter().map(|(kind, body)| part(kind, body.trim())).collect();
        assert_eq!(parts, [part("node.eks.aws", CONFIG.trim()), part("x-shellscript", SCRIPT.trim())], "{ending:?}");
    }
}

#[test]
fn a_byte_order_mark_and_crlf_change_nothing() {
    for clean in [SCRIPT, CONFIG, &document("--//--\n")] {
        assert_eq!(al2023(&format!("\u{feff}\r\n{}", clean.replace('\n', "\r\n"))).unwrap(), al2023(clean).unwrap());
    }
}

#[test]
fn broken_input_is_refused_with_its_cause() {
    let wrong_boundary = document("--//--\n").replace("\"//\"", "\"other\"");
    assert!(matches!(al2023(&wrong_boundary), Err(UserDataError::Mime(_))));
    assert!(matches!(al2023(&format!("{CONFIG}  : [")), Err(UserDataError::NodeConfig(_))));
    assert!(matches!(al2023("apiVersion: node.eks.aws/v1alpha1"), Err(UserDataError::NodeConfig(_))));
    for (good, bad) in [("kind: NodeConfig", "kind: Nodeconfig"), ("5}}}", "5}")] {
        assert!(matches!(al2023(&document("--//--").replace(good, bad)), Err(UserDataError::NodeConfig(_))), "{bad}");
    }
}

#[test]
fn what_nodeadm_would_stop_at_is_refused_or_left_out() {
    for (good, bad, cause) in [
        ("v1alpha1", "v1", "apiVersion"),
        ("config: {maxPods: 5}", "flags: --v=2", "spec.kubelet.flags must be a list"),
        ("kubelet: {config", "containerd: {config", "spec.containerd.config must be text"),
        ("kubelet: {config: {maxPods: 5}}", "cluster: {certificateAuthority: $CA}", "base64"),
        (CONFIG, "YTogWw==", "NodeConfig"),
        ("=\"us-ascii\"", "", "has no value"),
        ("us-ascii\"\n\n", "us-ascii\"\n", "empty line"),
    ] {
        let message = al2023(&document("--//--").replace(good, bad)).unwrap_err().to_string();
        assert!(message.contains(cause), "{bad}: {message}");
    }
    assert_eq!(own_parts(&document("--//--").replace(CONFIG, "# Nothing yet")).len(), 1);
}

fn kubelet_after(flags: &str) -> Value {
    let rendered = al2023(&CONFIG.replace("config: {maxPods: 5}", &format!("flags: ['{flags}']"))).unwrap();
    serde_json::from_str::<Value>(&parts(&rendered)[1].1).unwrap()["spec"]["kubelet"].take()
}

#[test]
fn a_users_flag_for_taints_does_not_drop_joiners() {
    let flags = &kubelet_after("--register-with-taints=own:NoSchedule,gpu=yes:NoSchedule")["flags"];
    assert_eq!(flags[1], "--register-with-taints=own:NoSchedule,gpu=no:NoSchedule,gpu:NoExecute");
}

#[test]
fn reserved_cpus_take_the_place_of_nodeadms_cgroups() {
    assert_eq!(kubelet_after("--reserved-cpus=0")["config"]["kubeReservedCgroup"], "");
    assert!(kubelet_after("--v=2")["config"]["kubeReservedCgroup"].is_null());
}
