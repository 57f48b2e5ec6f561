use mail_parser::{MessageParser, MimeHeaders};
use serde_json::{Value, json};

use super::*;
use crate::launch::fixtures::{cluster, from_json};

const SCRIPT: &str = "#!/bin/bash\necho hi\n";
const CONFIG: &str = "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec: {kubelet: {config: {maxPods: 5}}}\n";

fn rendered(class: Value, label: &str) -> Result<String, UserDataError> {
    let labels = &[("team".to_owned(), label.to_owned())].into();
    let taints: Vec<Taint> = from_json(json!([{"key": "gpu", "value": "no", "effect": "NoSchedule"}]));
    render(&Bootstrap { cluster: &cluster(), class: &from_json(class), labels, taints: &taints, max_pods: 29 })
}

fn al2023(own: &str) -> Result<String, UserDataError> {
    rendered(json!({"amiFamily": "AL2023", "userData": own}), "a")
}

/// Each part's subtype and decoded body.
fn parts(document: &str) -> Vec<(String, String)> {
    let message = MessageParser::default().parse(document).unwrap();
    let parts = message.parts[1..].iter().map(|part| {
        let body = str::from_utf8(part.contents()).unwrap();
        (part.content_type().unwrap().subtype().unwrap().to_owned(), body.to_owned())
    });
    parts.collect()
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
    let class =
        json!({"amiFamily": "AL2023", "instanceStorePolicy": "RAID0", "kubelet": {"maxPods": 110, "podsPerCore": 4}});
    let [(subtype, body)] = &parts(&rendered(class, "1e3").unwrap())[..] else { panic!("not one part") };
    assert_eq!(subtype, "node.eks.aws");
    let expected = json!({"apiVersion": "node.eks.aws/v1alpha1", "kind": "NodeConfig", "spec": {
        "cluster": {
            "name": "prod", "apiServerEndpoint": "https://prod.example",
            "certificateAuthority": "Q0E=", "cidr": "10.100.0.0/16",
        },
        "instance": {"localStorage": {"strategy": "RAID0"}},
        "kubelet": {"flags": ["--node-labels=team=1e3"], "config": {
            "maxPods": 29, "podsPerCore": 4,
            "registerWithTaints": [{"key": "gpu", "value": "no", "effect": "NoSchedule"}],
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
    assert_eq!(rendered(json!({"amiFamily": "AL2"}), "a"), Err(UserDataError::Family("AL2".into())));
    for label in ["a b", "a,b=c", "a\nb", "$HOME", "a\""] {
        assert!(matches!(rendered(json!({"amiFamily": "AL2023"}), label), Err(UserDataError::Label(_))));
    }
}

#[test]
fn custom_user_data_passes_through_up_to_the_limit() {
    let custom = |own: &str| rendered(json!({"amiFamily": "Custom", "userData": own}), "a");
    let longest = "x\r\n ".repeat(MOST_BYTES / 4);
    assert_eq!(custom(&longest).unwrap(), longest);
    assert_eq!(custom(&format!("{longest}x")), Err(UserDataError::TooLarge(MOST_BYTES + 1)));
    assert!(matches!(al2023(&"x".repeat(MOST_BYTES - 100)), Err(UserDataError::TooLarge(_))));
}
