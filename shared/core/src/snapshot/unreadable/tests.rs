use k8s_openapi::api::core::v1::{Node, Pod};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use serde_json::{Value, json};

use super::*;
use crate::snapshot::NodeClaim;

fn unreadable<K: kube_core::Resource<DynamicType = ()>>(json: Value) -> Unreadable {
    let (kind, namespace) = (Some(K::kind(&()).into()), json["metadata"]["namespace"].as_str().map(Into::into));
    let reference = k8s_openapi::api::core::v1::ObjectReference { kind, namespace, ..Default::default() };
    Unreadable { reference, cause: "bad".into(), json }
}

fn despite<K: kube_core::Resource<DynamicType = ()>>(object: Value) -> Snapshot {
    despite_all::<K>(vec![object])
}

fn despite_all<K: kube_core::Resource<DynamicType = ()>>(objects: Vec<Value>) -> Snapshot {
    let mut snapshot = Snapshot::default();
    let pools = json!([
        {"metadata": {"name": "limited"}, "spec": {"limits": {"cpu": "8"}}},
        {"metadata": {"name": "open"}},
    ]);
    snapshot.pools = serde_json::from_value(pools).unwrap();
    let status = json!({"allocatable": {"cpu": "2"}, "conditions": [{"type": "Ready", "status": "True"}]});
    let node = json!({"metadata": {"name": "n"}, "status": status});
    snapshot.add_node(&serde_json::from_value(node).unwrap()).unwrap();
    let mut objects: Vec<_> = objects.into_iter().map(|object| unreadable::<K>(object)).collect();
    allow_for_unreadable(&mut snapshot, &mut objects);
    snapshot
}

fn claim_of(pool: &str, status: Value) -> Value {
    json!({"metadata": {"labels": {"karpenter.sh/nodepool": pool}}, "status": status})
}

#[test]
fn an_unreadable_claim_counts_against_its_pools_limits_once_and_stops_no_launch() {
    let starting = json!({"capacity": {"cpu": "2", "memory": "lots"}});
    for (status, left) in [(starting, "6"), (json!({}), "8"), (json!({"nodeName": "n", "capacity": {"cpu": "2"}}), "8")]
    {
        let snapshot = despite::<NodeClaim>(claim_of("limited", status));
        assert_eq!(snapshot.pools.len(), 2);
        assert_eq!(snapshot.pools[0].spec.limits.get("cpu").to_string(), left);
    }
}

#[test]
fn a_pool_whose_new_claims_are_all_unreadable_stops_making_them() {
    for (claims, pools) in [(9, 2), (10, 1)] {
        assert_eq!(despite_all::<NodeClaim>(vec![claim_of("open", json!({})); claims]).pools.len(), pools);
    }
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
    let mut claim = claim_of("open", json!({"nodeName": "n"}));
    let doubts = despite::<NodeClaim>(claim.clone()).doubts;
    assert!(doubts.nodes.contains("n") && doubts.pools.is_empty());
    claim["metadata"]["deletionTimestamp"] = json!("2027-01-01T00:00:00Z");
    assert!(despite::<NodeClaim>(claim).doubts.pools.contains("open"));
    let budget = json!({"metadata": {"namespace": "shop"}});
    assert!(despite::<PodDisruptionBudget>(budget).doubts.namespaces.contains("shop"));
}
