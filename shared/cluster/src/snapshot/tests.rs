use k8s_openapi::api::core::v1::{Node, Pod};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use serde_json::{Value, json};

use super::*;
use crate::Object;

fn despite<K: Object>(object: Value) -> Snapshot {
    let mut snapshot = Snapshot::default();
    let pools = json!([
        {"metadata": {"name": "limited"}, "spec": {"limits": {"cpu": "8"}}},
        {"metadata": {"name": "open"}},
    ]);
    snapshot.pools = serde_json::from_value(pools).unwrap();
    let node = json!({"metadata": {"name": "n"}, "status": {"allocatable": {"cpu": "2"}}});
    snapshot.add_node(&serde_json::from_value(node).unwrap()).unwrap();
    allow_for(&mut snapshot, &mut Unreadable::new::<K>(object, "bad"));
    snapshot
}

fn pools_despite_claim(pool: &str, status: Value) -> Vec<String> {
    let claim = json!({"metadata": {"labels": {"karpenter.sh/nodepool": pool}}, "status": status});
    despite::<NodeClaim>(claim).pools.iter().map(|pool| pool.name().to_owned()).collect()
}

#[test]
fn an_unreadable_claim_stops_its_pool_only_where_it_could_be_doubled_or_break_a_limit() {
    assert_eq!(pools_despite_claim("open", json!({})), ["limited"]);
    assert_eq!(pools_despite_claim("limited", json!({"nodeName": "n"})), ["open"]);
    assert_eq!(pools_despite_claim("open", json!({"nodeName": "n"})), ["limited", "open"]);
}

#[test]
fn a_node_with_an_unreadable_pod_counts_as_full() {
    assert!(despite::<Pod>(json!({"spec": {"nodeName": "n"}})).nodes[0].allocatable.is_empty());
    assert!(!despite::<Pod>(json!({"spec": {}})).nodes[0].allocatable.is_empty());
}

#[test]
fn an_unreadable_node_is_present_and_has_no_room() {
    let snapshot = despite::<Node>(json!({"metadata": {"name": "m"}, "spec": {"providerID": "p"}}));
    assert_eq!(snapshot.nodes[1].provider_id.as_deref(), Some("p"));
    assert!(snapshot.nodes[1].allocatable.is_empty());
}

#[test]
fn what_an_unreadable_object_may_protect_is_in_doubt() {
    assert!(despite::<Pod>(json!({"spec": {"nodeName": "n"}})).doubts.nodes.contains("n"));
    let claim = json!({"metadata": {"labels": {"karpenter.sh/nodepool": "open"}}, "status": {"nodeName": "n"}});
    assert!(despite::<NodeClaim>(claim).doubts.pools.contains("open"));
    let budget = json!({"metadata": {"namespace": "shop"}});
    assert!(despite::<PodDisruptionBudget>(budget).doubts.namespaces.contains("shop"));
}
