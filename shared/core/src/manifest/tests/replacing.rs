//! An object that is both in a file and in the cluster counts once.

use super::*;

const PROVIDER_ID: &str = "aws:///us-east-1a/i-1";

fn object(version: &str, kind: &str, mut fields: Value) -> Value {
    (fields["apiVersion"], fields["kind"]) = (json!(version), json!(kind));
    fields["metadata"] = json!({"name": "one"});
    fields
}

fn pod() -> Value {
    object("v1", "Pod", json!({"spec": {"nodeName": "one", "containers": [{"name": "main"}]}}))
}

fn budget(name: &str, max_unavailable: u32) -> Value {
    let spec = json!({"selector": {}, "maxUnavailable": max_unavailable});
    let mut budget = object("policy/v1", "PodDisruptionBudget", json!({"spec": spec}));
    budget["metadata"] = json!({"name": name, "namespace": "default"});
    budget
}

fn over(cluster: &[Value], files: &[Value]) -> Snapshot {
    let budgets = cluster.iter().filter_map(|object| serde_json::from_value(object.clone()).ok()).collect();
    let base = Base { snapshot: apply(cluster), budgets, ..Base::default() };
    apply_text(&json!(files).to_string(), Some(base)).unwrap().snapshot
}

#[test]
fn a_budget_replaces_the_one_of_its_name_and_no_other() {
    for (live, files, is_pinned) in [
        (1, vec![budget("web", 1)], false),
        (0, vec![budget("web", 1)], false),
        (1, vec![budget("web", 0)], true),
        (1, vec![budget("other", 1)], true),
        (1, vec![], false),
        (0, vec![], true),
    ] {
        let snapshot = over(&[pod(), budget("web", live)], &files);
        assert_eq!(snapshot.budgets.never_allow_evicting(&snapshot.pods[0]), is_pinned, "{live} under {files:?}");
    }
}

#[test]
fn a_dump_laid_over_its_own_cluster_adds_nothing() {
    let dump = [
        pod(),
        workload("DaemonSet", "one", json!({})),
        object("v1", "Node", json!({})),
        object("karpenter.sh/v1", "NodePool", json!({})),
        object("karpenter.sh/v1", "NodeClaim", json!({})),
        object("karpenter.k8s.aws/v1", "EC2NodeClass", json!({})),
    ];
    let Snapshot { pods, daemon_sets, nodes, pools, claims, classes, .. } = over(&dump, &dump);
    assert_eq!([pods.len(), daemon_sets.len(), nodes.len(), pools.len(), claims.len(), classes.len()], [1; 6]);
}

#[test]
fn a_node_and_its_claim_stay_one_machine_where_a_file_leaves_out_their_instance() {
    let node = |fields| object("v1", "Node", fields);
    let claim = |fields| object("karpenter.sh/v1", "NodeClaim", fields);
    let cluster =
        [node(json!({"spec": {"providerID": PROVIDER_ID}})), claim(json!({"status": {"providerID": PROVIDER_ID}}))];
    let Snapshot { nodes, claims, .. } = over(&cluster, &[node(json!({})), claim(json!({}))]);
    assert_eq!((nodes.len(), claims.len()), (1, 1));
    assert_eq!([nodes[0].provider_id.as_deref(), claims[0].provider_id()], [Some(PROVIDER_ID); 2]);
}
