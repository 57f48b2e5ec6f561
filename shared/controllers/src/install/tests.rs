use joiner_core::keys;
use serde_json::{Value, json};

use super::*;

fn crd(metadata: Value, version: &str, served: bool) -> CustomResourceDefinition {
    let versions = [json!({"name": version, "served": served, "storage": true})];
    serde_json::from_value(json!({"metadata": metadata, "spec": {"versions": versions}})).unwrap()
}

fn step(annotations: Value, version: &str, served: bool) -> CrdStep {
    let existing = crd(json!({"name": "nodepools.karpenter.sh", "annotations": annotations}), version, served);
    crd_step(&crd(json!({}), "v1", true), Some(&existing))
}

#[test]
fn only_a_missing_crd_or_joiners_own_is_applied() {
    assert_eq!(crd_step(&crd(json!({}), "v1", true), None), CrdStep::Apply);
    assert_eq!(step(json!({joiner_core::keys::INSTALLED: "true"}), "v1", true), CrdStep::Apply);
    assert_eq!(step(json!({}), "v1", true), CrdStep::Leave);
    assert_eq!(
        step(json!({joiner_core::keys::INSTALLED: "true", GENERATOR_ANNOTATION: "v0.19"}), "v1", true),
        CrdStep::Leave
    );
}

#[test]
fn a_crd_that_does_not_serve_the_version_or_is_going_is_refused() {
    for (version, served) in [("v1beta1", true), ("v1", false)] {
        let CrdStep::Refuse(cause) = step(json!({}), version, served) else { panic!("{version} was accepted") };
        assert!(cause.contains("nodepools.karpenter.sh does not serve v1"), "{cause}");
    }
    let going = crd(json!({"deletionTimestamp": "2026-01-01T00:00:00Z"}), "v1", true);
    assert!(matches!(crd_step(&going, Some(&going)), CrdStep::Refuse(_)));
}

#[test]
fn only_an_entry_of_another_type_is_reported() {
    assert_eq!(NodeEntry::Linux.warning("arn", "EC2_LINUX"), None);
    assert!(NodeEntry::Windows.warning("arn", "EC2_LINUX").unwrap().contains("need one of type EC2_WINDOWS"));
}

const NODES: &str = "arn:aws:iam::123456789012:role/team/nodes";

fn class(name: &str, field: &str, value: &str, alias: &str) -> EC2NodeClass {
    let terms = [json!({"alias": alias})];
    let spec =
        json!({field: value, "amiSelectorTerms": terms, "subnetSelectorTerms": [], "securityGroupSelectorTerms": []});
    serde_json::from_value(json!({"metadata": {"name": name}, "spec": spec})).unwrap()
}

#[test]
fn each_role_that_may_be_unlisted_is_named_once() {
    let classes = [
        class("a", "role", "Nodes", "al2023@latest"),
        class("b", "role", "other", "windows2022@latest"),
        class("c", "role", "other", "windows2022@latest"),
        class("d", "instanceProfile", "own", "al2023@latest"),
    ];
    let expected = [
        "EC2NodeClass d uses the instance profile own: see that its role is in NodeRoleArns.",
        "EC2NodeClass b uses the role other: add its ARN to WindowsNodeRoleArns.",
    ];
    assert_eq!(unlisted_role_warnings(&classes, &[NODES]), expected);
}

#[test]
fn a_role_that_windows_nodes_use_gets_no_linux_entry() {
    let classes = [class("a", "role", "nodes", "al2023@latest"), class("b", "role", "nodes", "windows2022@latest")];
    assert!(objection(NodeEntry::Linux, NODES, &classes).unwrap().contains("the Windows class b"));
    assert_eq!(objection(NodeEntry::Windows, NODES, &classes), None);
    assert_eq!(objection(NodeEntry::Linux, NODES, &classes[..1]), None);
}

#[test]
fn the_right_to_surge_outlasts_the_opt_in_until_its_drains_end() {
    use joiner_core::api::{NodeClaim, NodePool};

    let (mut pools, mut claims) = ([NodePool::default()], [NodeClaim::default()]);
    assert!(!needs_surge(&pools, &claims));
    pools[0].annotate(keys::SURGE_SINGLE_REPLICAS, "True");
    assert!(needs_surge(&pools, &claims));
    pools[0].annotate(keys::SURGE_SINGLE_REPLICAS, "false");
    assert!(!needs_surge(&pools, &claims));
    claims[0].annotate(keys::SURGE_SINGLE_REPLICAS, "true");
    assert!(needs_surge(&pools, &claims));
}

#[test]
fn a_role_gets_no_entry_that_would_take_away_its_groups_in_aws_auth() {
    let objection = |entry, role: &str, group: &str| {
        let user = "username: system:node:{{EC2PrivateDNSName}}";
        let text =
            format!("- rolearn: arn:aws:iam::123456789012:role/{role}\n  {user}\n  groups: [system:nodes, {group}]");
        aws_auth_objection(entry, NODES, &text)
    };
    assert!(objection(NodeEntry::Linux, "nodes", "monitoring").unwrap().contains("(monitoring)"));
    assert!(objection(NodeEntry::Linux, "nodes", "eks:kube-proxy-windows").is_some());
    assert_eq!(objection(NodeEntry::Windows, "nodes", "eks:kube-proxy-windows"), None);
    assert_eq!(objection(NodeEntry::Linux, "nodes", "system:bootstrappers"), None);
    assert_eq!(objection(NodeEntry::Linux, "other-nodes", "monitoring"), None);
    assert_eq!(aws_auth_objection(NodeEntry::Linux, NODES, ""), None);
    assert!(aws_auth_objection(NodeEntry::Linux, NODES, "[role/nodes").unwrap().contains("cannot be read"));
}

#[test]
fn cluster_autoscaler_is_known_by_its_image_while_it_has_replicas() {
    let found = |image: &str, replicas: i32, serves_own_kind| {
        let spec = json!({"replicas": replicas, "template": {"spec": {"containers": [{"name": "a", "image": image}]}}});
        let deployment = serde_json::from_value(json!({"spec": spec})).unwrap();
        cluster_autoscaler_warning(&deployment, &Config { serves_own_kind, ..Config::default() }).is_some()
    };
    assert!(found("mirror.example/autoscaling/cluster-autoscaler:v1.34.0", 1, false));
    assert!(!found("mirror.example/autoscaling/cluster-autoscaler:v1.34.0", 0, false));
    assert!(!found("mirror.example/autoscaling/cluster-autoscaler:v1.34.0", 1, true));
    assert!(!found("mirror.example/cpa/cluster-proportional-autoscaler:v1.9.0", 1, false));
}

#[test]
fn beside_karpenter_no_manifest_touches_its_node_classes() {
    let config = Config { serves_own_kind: true, ..Config::default() };
    let rights = manifests::rights(OptionalRights { steering: true, config: &config, surge: true });
    let crds = manifests::crds(&config);
    let names = Vec::from_iter(crds.iter().map(|crd| &crd["metadata"]["name"]));
    assert_eq!(names[2], "joinernodeclasses.joiner.internal");
    assert!(!json!([names, rights, manifests::admission_policies()]).to_string().contains("ec2nodeclasses"));
}
