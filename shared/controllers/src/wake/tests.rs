use std::time::Duration;

use joiner_core::api::{NodeClaim, NodePool};
use joiner_core::function::Function::{Disruption, Housekeeping, Lifecycle, Provisioner, Termination};
use k8s_openapi::api::core::v1::{Node, Pod};
use serde_json::{Value, json};

use super::*;

fn from<T: serde::de::DeserializeOwned>(json: Value) -> T {
    serde_json::from_value(json).unwrap()
}

#[test]
fn a_chain_of_wake_ups_ends() {
    let sent = |chain: &Chain| chain.next().map(|next| Chain::from_message(&next.to_message()));
    assert_eq!(std::iter::successors(Some(Chain::default()), sent).take(1000).count(), 31);
}

#[test]
fn a_failed_reconcile_is_retried_three_times_ever_later() {
    let retries = std::iter::successors(Chain::default().retry(), |(chain, _)| chain.retry());
    assert_eq!(retries.map(|(_, delay)| delay.as_secs()).collect::<Vec<_>>(), [2, 4, 8]);
}

#[test]
fn any_message_is_a_wake_up() {
    for body in ["", "junk", "{}", r#"{"hops": -1}"#, r#"{"version": 9, "new": true}"#] {
        assert_eq!(Chain::from_message(body), Chain::default());
    }
    assert_eq!(Chain::from_message(r#"{"hops": 4294967295, "retries": 4294967295}"#).retry(), None);
}

#[test]
fn pauses_grow_through_a_burst_and_start_over_after_it() {
    let mut pace = Pace::default();
    let pauses: Vec<_> = (0..10).map(|_| pace.pause_after(Duration::ZERO).as_millis()).collect();
    assert!(pauses.is_sorted());
    assert_eq!((pauses[0], pauses[9]), (500, 4000));
    assert_eq!(pace.pause_after(Duration::from_secs(1)).as_millis(), 500);
}

fn node(labels: Value, ready: &str, heartbeat: &str) -> Node {
    let ready = json!({"type": "Ready", "status": ready, "lastHeartbeatTime": heartbeat});
    from(json!({"metadata": {"uid": "n", "labels": labels}, "status": {"conditions": [ready]}}))
}

#[test]
fn a_starting_node_wakes_lifecycle_when_it_changes_but_not_by_its_heartbeat() {
    let starting = |ready, heartbeat| node(json!({"karpenter.k8s.aws/ec2nodeclass": "c"}), ready, heartbeat);
    let mut interest = Interest::default();
    assert_eq!(interest.stored(&starting("False", "2026-01-01T00:00:00Z")), [Lifecycle]);
    assert_eq!(interest.stored(&starting("False", "2026-01-01T00:00:10Z")), []);
    assert_eq!(interest.stored(&starting("True", "2026-01-01T00:00:20Z")), [Lifecycle]);
}

#[test]
fn an_initialised_or_foreign_node_wakes_nobody() {
    for labels in [json!({}), json!({"karpenter.k8s.aws/ec2nodeclass": "c", "karpenter.sh/initialized": "true"})] {
        assert_eq!(Interest::default().stored(&node(labels, "True", "2026-01-01T00:00:00Z")), []);
    }
}

#[test]
fn a_leaving_node_wakes_the_provisioner_once() {
    let mut leaving = node(json!({"karpenter.k8s.aws/ec2nodeclass": "c"}), "True", "2026-01-01T00:00:00Z");
    let mut deleted = leaving.clone();
    deleted.metadata.deletion_timestamp = from(json!("2026-01-01T00:00:00Z"));
    assert_eq!(deleted.calls_for(), [Provisioner, Termination]);

    leaving.spec = from(json!({"taints": [joiner_core::api::taints::disrupted()]}));
    assert_eq!(leaving.calls_for(), [Provisioner]);
    deleted.spec = leaving.spec;
    assert_eq!(deleted.calls_for(), [Termination]);
}

#[test]
fn a_pod_wakes_the_provisioner_once_the_scheduler_has_given_up() {
    let pod = |conditions| from::<Pod>(json!({"metadata": {"uid": "p"}, "status": {"conditions": conditions}}));
    let failed = pod(json!([{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]));
    let mut interest = Interest::default();
    assert_eq!(interest.stored(&pod(json!([]))), []);
    assert_eq!(interest.stored(&failed), [Provisioner]);
    assert_eq!(interest.stored(&failed), []);
    assert_eq!(interest.removed(&failed), []);
}

#[test]
fn a_changed_pool_wakes_housekeeping_and_then_the_provisioner() {
    let pool = |generation: i64, observed: i64, nodes: i64| {
        let ready = json!({"type": "Ready", "status": "True", "observedGeneration": observed});
        let status = json!({"nodes": nodes, "conditions": [ready]});
        from::<NodePool>(json!({"metadata": {"uid": "p", "generation": generation}, "status": status}))
    };
    let mut interest = Interest::default();
    assert_eq!(interest.stored(&pool(2, 1, 0)), [Housekeeping]);
    assert_eq!(interest.stored(&pool(2, 2, 0)), [Provisioner, Disruption]);
    assert_eq!(interest.stored(&pool(2, 2, 5)), []);
}

#[test]
fn only_a_hand_written_or_deleted_claim_wakes_anyone() {
    let class = json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "c"});
    let calls =
        |metadata| from::<NodeClaim>(json!({"metadata": metadata, "spec": {"nodeClassRef": class}})).calls_for();
    let owner = json!({"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "name": "p", "uid": "p"});
    assert_eq!(calls(json!({"ownerReferences": [owner]})), []);
    assert_eq!(calls(json!({})), [Provisioner]);
    assert_eq!(calls(json!({"deletionTimestamp": "2026-01-01T00:00:00Z"})), [Provisioner, Lifecycle]);
}

#[test]
fn a_leaving_claim_wakes_termination_again_when_its_deadline_moves() {
    let claim = |deadline: &str| {
        let annotations = json!({"karpenter.sh/nodeclaim-termination-timestamp": deadline});
        from::<NodeClaim>(json!({
            "metadata": {"uid": "c", "deletionTimestamp": "2026-01-01T00:00:00Z", "annotations": annotations},
            "spec": {"nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "c"}},
            "status": {"conditions": [{"type": "Registered", "status": "True"}]},
        }))
    };
    let mut interest = Interest::default();
    assert_eq!(interest.stored(&claim("2026-01-02T00:00:00Z")), [Provisioner, Termination]);
    assert_eq!(interest.stored(&claim("2026-01-02T00:00:00Z")), []);
    assert_eq!(interest.stored(&claim("2026-01-01T00:02:00Z")), [Provisioner, Termination]);
}
