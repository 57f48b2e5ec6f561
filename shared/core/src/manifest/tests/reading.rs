use super::*;

const WEB: &str = "apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  template:
    spec:
      hostNetwork: false
      containers:
        - name: main
          resources:
            requests: {cpu: 500m, memory: 1k}
";

fn fault(text: &str) -> String {
    apply_text(text, None).unwrap_err().to_string()
}

#[test]
fn every_way_of_writing_an_object_gives_the_same_pods() {
    let object: Value = serde_saphyr::from_str(WEB).unwrap();
    let bare = json!({"metadata": object["metadata"], "spec": object["spec"]});
    let forms = [
        format!("\u{feff}{}", WEB.replace('\n', "\r\n")),
        format!("---\n# Source: chart\n---\n\n---\n{WEB}---\nnull\n---\n{{}}\n...\n"),
        format!("{}\u{feff}---\n{WEB}", WEB.replace("replicas: 2", "replicas: 9")),
        WEB.replace("500m", "0.5").replace("1k", "1e3"),
        WEB.replace("replicas: 2", "replicas: 2.0"),
        WEB.replace("false", "no"),
        WEB.replace("{name: web}", "{name: web, namespace: null, annotations: {empty: }}"),
        format!("base: &base {{cpu: 500m, memory: 5Gi}}\n{}", WEB.replace("cpu: 500m", "<<: *base")),
        format!("{WEB}---\n{{apiVersion: batch.volcano.sh/v1alpha1, kind: Job, metadata: {{name: other}}}}"),
        format!("{object}{object}\n{object:#}"),
        format!("{object}\n---\n{object}"),
        json!({"kind": "List", "items": [{"kind": "List", "items": [object]}]}).to_string(),
        json!({"apiVersion": "apps/v1", "kind": "DeploymentList", "items": [bare]}).to_string(),
    ];
    for form in forms {
        let snapshot = apply_text(&form, None).unwrap_or_else(|error| panic!("{error} in {form}")).snapshot;
        assert_eq!(pending(&snapshot), ["web-0", "web-1"], "{form}");
        let requests = snapshot.pods[0].requests();
        assert_eq!((requests.get("cpu").millis(), requests.get("memory").units()), (500, 1000), "{form}");
    }
}

#[test]
fn a_fault_names_the_file_the_object_and_the_field() {
    for (from, to, field) in [
        ("500m", "lots", "spec.template.spec.containers[0].resources.requests.cpu: "),
        ("replicas: 2", "replicas: two", "spec.replicas: "),
        ("replicas: 2", "replicas: -1", "spec.replicas: -1 is negative"),
        ("replicas: 2", "replicas: 2000000000", "spec.replicas: 2000000000 is over the limit"),
        ("hostNetwork: false", "nodeSelector: {gpu: yes}", "spec.template.spec.nodeSelector.gpu: "),
        ("containers", "container", "spec.template.spec.containers: "),
        ("apps/v1", "extensions/v1beta1", "apiVersion: "),
        ("Deployment", "deployment", "kind: "),
    ] {
        let fault = fault(&WEB.replace(from, to));
        assert!(fault.starts_with(&format!("in.yaml: Deployment default/web: {field}")), "{fault}");
    }
    assert_eq!(fault(&format!("{WEB}---\nreplicaCount: 3")), "in.yaml: document 2: kind: it is missing");
    assert!(fault(&WEB.replace("web", "wéb")).ends_with("metadata.name: \"wéb\" is not a valid name"));
}

#[test]
fn a_forgotten_separator_is_pointed_out() {
    let notes = apply_text(&WEB.repeat(2), None).unwrap().notes;
    assert!(notes[0].contains("line 13") && notes[0].contains("`---`"), "{notes:?}");
}

#[test]
fn a_node_class_that_cannot_launch_is_pointed_out() {
    for (alias, warnings) in [("al2023@latest", 0), ("bottlerocket@latest", 0), ("ubuntu@latest", 1)] {
        let terms = json!([{"tags": {"cluster": "shop"}}]);
        let class = json!({"apiVersion": "karpenter.k8s.aws/v1", "kind": "EC2NodeClass", "metadata": {"name": "a"},
            "spec": {"role": "node", "amiSelectorTerms": [{"alias": alias}],
                     "subnetSelectorTerms": terms, "securityGroupSelectorTerms": terms}});
        let notes = apply_text(&class.to_string(), None).unwrap().notes;
        assert_eq!(notes.iter().filter(|note| note.contains("would not launch")).count(), warnings, "{notes:?}");
    }
}

#[test]
fn input_past_a_limit_is_refused() {
    let doubling: String = (1..40).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)).collect();
    assert!(fault(&format!("a0: &a0 x\n{doubling}")).contains("aliases that expand too far"));
    for start in ["", "a: "] {
        assert!(fault(&format!("{start}{}", "[".repeat(100_000))).contains("nests deeper than 100 levels"));
    }
    let large = |name| workload("Deployment", name, json!({"replicas": 150_000}));
    assert!(fault(&json!([large("a"), large("b")]).to_string()).contains("default/b: it takes the input over"));
}

#[test]
fn what_was_copied_along_with_a_manifest_is_named() {
    for (text, cause) in [
        ("```yaml\nkind: Pod\n```\n", "line 1 is a Markdown fence"),
        ("apiVersion:\u{a0}v1\nkind: Pod\n", "line 1 has a no-break space"),
        ("// mine\n{\n  \"kind\": \"Pod\"\n}", "line 1 is a // comment"),
    ] {
        assert!(fault(text).ends_with(cause), "{}", fault(text));
    }
}
