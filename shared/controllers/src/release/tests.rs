use joiner_core::api::annotations::{NODE_CLASS_HASH, NODE_CLASS_HASH_VERSION, NODE_POOL_HASH, NODE_POOL_HASH_VERSION};
use joiner_core::api::condition::{DISRUPTION_REASON, DRIFTED, READY};
use joiner_core::api::{ConditionStatus, EC2NodeClass, HASH_VERSION, NodeClaim, NodeClassRef, NodePool};
use joiner_core::labels;
use joiner_core::records::preview::Preview;
use joiner_core::snapshot::{NodeRecord, Snapshot};
use joiner_core::testing::{NOW, object};
use serde_json::json;

use super::*;
use crate::disruption::hashes::{restamp, stamps};
use crate::release::hashes::has_foreign_hash;

fn karpenters_claim(name: &str, fields: &str) -> NodeClaim {
    let metadata = json!({
        "name": name,
        "uid": name,
        "labels": {labels::NODE_POOL: "general"},
        "annotations": {
            NODE_POOL_HASH: "1", NODE_POOL_HASH_VERSION: "v3", NODE_CLASS_HASH: "2", NODE_CLASS_HASH_VERSION: "v5",
        },
        "ownerReferences": [{"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "name": "general", "uid": "p"}],
    });
    object(json!({"metadata": metadata, "spec": {"nodeClassRef": NodeClassRef::ec2("default")}}), fields)
}

fn karpenters_cluster(claims: impl Into<Vec<NodeClaim>>) -> Snapshot {
    let pool: NodePool = object(
        json!({
            "metadata": {"name": "general", "annotations": {NODE_POOL_HASH: "1", NODE_POOL_HASH_VERSION: "v3"}},
            "spec": {"template": {"spec": {"nodeClassRef": NodeClassRef::ec2("default")}}},
        }),
        "",
    );
    let annotations = json!({NODE_CLASS_HASH: "2", NODE_CLASS_HASH_VERSION: "v5"});
    let class = object(json!({"metadata": {"name": "default", "uid": "c", "annotations": annotations}}), "");
    let mut snapshot = Snapshot::default();
    (snapshot.pools, snapshot.classes, snapshot.claims) = (vec![pool], vec![class], claims.into());
    snapshot
}

/// Whether it matches its pool and its class once restamped.
fn matches(mut claim: NodeClaim) -> (bool, bool) {
    let snapshot = karpenters_cluster([]);
    restamp(&mut claim, &snapshot);
    assert!(!has_foreign_hash(&claim, &snapshot));
    (
        claim.annotation(NODE_POOL_HASH) == Some(&snapshot.pools[0].drift_hash()),
        claim.annotation(NODE_CLASS_HASH) == Some(&snapshot.classes[0].drift_hash()),
    )
}

fn undone(snapshot: &Snapshot, is_karpenter_leading: bool) -> Vec<String> {
    leftovers(snapshot, is_karpenter_leading).iter().map(|it| format!("{} {}", it.object, it.action)).collect()
}

fn due(snapshot: &Snapshot) -> Vec<String> {
    stamps(snapshot).into_iter().map(|stamp| stamp.object).collect()
}

#[test]
fn a_claim_becomes_the_baseline_unless_it_had_drifted() {
    let marked = |reason| {
        let mut claim = karpenters_claim("a", "");
        claim.set_condition(DRIFTED, ConditionStatus::True, reason, "", NOW);
        matches(claim)
    };
    assert_eq!(matches(karpenters_claim("a", "")), (true, true));
    assert_eq!(marked("NodePoolDrifted"), (false, true));
    assert_eq!(marked("NodeClassDrift"), (true, false));
    assert_eq!(marked("AMIDrift"), (true, true));
    assert_eq!(marked("SomeLaterReason"), (true, false));
}

#[test]
fn old_hashes_show_drift_before_the_condition_does_but_only_under_equal_versions() {
    let with =
        |annotations: &str| matches(karpenters_claim("a", &format!("metadata: {{annotations: {{{annotations}}}}}")));
    assert_eq!(with(&format!("{NODE_POOL_HASH}: '9'")), (false, true));
    assert_eq!(with(&format!("{NODE_CLASS_HASH}: '9'")), (true, false));
    assert_eq!(with(&format!("{NODE_CLASS_HASH}: '9', {NODE_CLASS_HASH_VERSION}: v4")), (true, true));

    let mut unversioned = karpenters_claim("a", "");
    unversioned.remove_annotation(NODE_POOL_HASH_VERSION);
    assert_eq!(matches(unversioned), (true, true));
}

#[test]
fn parents_go_last_and_then_follow_their_spec() {
    let leaving = karpenters_claim("b", "metadata: {deletionTimestamp: '2027-01-15T08:00:00Z'}");
    let mut snapshot = karpenters_cluster([karpenters_claim("a", ""), leaving]);
    assert_eq!(stamps(&snapshot), []);

    restamp(&mut snapshot.claims[0], &karpenters_cluster([]));
    assert_eq!(due(&snapshot), ["nodepool/general", "ec2nodeclass/default"]);
    // Were Joiner stopped now, Karpenter would pass over the claim.
    assert_eq!(
        leftovers(&snapshot, false).into_iter().map(|it| it.object).collect::<Vec<_>>(),
        ["nodepool/general", "ec2nodeclass/default"]
    );

    for stamp in stamps(&snapshot) {
        match stamp.write {
            Write::Update { after: crate::effect::Object::NodePool(pool), .. } => snapshot.pools[0] = *pool,
            Write::Update { after: crate::effect::Object::EC2NodeClass(class), .. } => snapshot.classes[0] = *class,
            other => panic!("{other:?}"),
        }
    }
    assert_eq!(snapshot.pools[0].annotation(NODE_POOL_HASH_VERSION), Some(HASH_VERSION));
    assert_eq!((stamps(&snapshot), leftovers(&snapshot, false)), (vec![], vec![]));

    snapshot.classes[0].spec.user_data = Some("echo".into());
    assert_eq!(due(&snapshot), ["ec2nodeclass/default"]);
}

#[test]
fn only_what_is_joiners_own_and_not_draining_is_undone() {
    let disrupted = "spec: {taints: [{key: karpenter.sh/disrupted, effect: NoSchedule}]}";
    let node = |name: &str, fields: &str| {
        let metadata = json!({"name": name, "labels": {labels::NODE_CLASS: "default"}});
        let node = json!({"metadata": metadata, "spec": {"providerID": format!("aws:///a/i-{name}")}});
        NodeRecord::try_from(&object(node, fields)).unwrap()
    };
    let moving = "annotations: {joiner/move: '{}'}";
    let mut snapshot = karpenters_cluster([
        karpenters_claim("moving", &format!("metadata: {{{moving}}}, status: {{providerID: 'aws:///a/i-moving'}}")),
        karpenters_claim(
            "draining",
            &format!(
                "metadata: {{{moving}, deletionTimestamp: '2027-01-15T08:00:00Z'}}, \
                 status: {{providerID: 'aws:///a/i-draining'}}"
            ),
        ),
        karpenters_claim("waiting", ""),
        karpenters_claim("doubtful", "metadata: {annotations: {joiner/launch: damaged}}"),
        karpenters_claim("by-hand", "metadata: {annotations: {joiner/launch: damaged}, ownerReferences: []}"),
    ]);
    let closed = format!("metadata: {{labels: {{{}: karpenter}}}}", labels::EXCLUDE_FROM_LOAD_BALANCERS);
    snapshot.nodes = vec![
        node("moving", disrupted),
        node("draining", disrupted),
        node("interrupted", &format!("{closed}, {disrupted}")),
        node("held", "metadata: {annotations: {joiner/held-until: soon}}, spec: {unschedulable: true}"),
        node("cordoned", "spec: {unschedulable: true}"),
        node("kept", "spec: {taints: [{key: joiner/kept-free-until, effect: PreferNoSchedule}]}"),
    ];
    let all = [
        "node/moving remove the taint karpenter.sh/disrupted",
        "node/held lift the hold",
        "node/kept remove the taint joiner/kept-free-until",
        "nodeclaim/moving cancel its move",
        "nodeclaim/doubtful delete it, since its launch has no known outcome",
    ];
    assert_eq!(undone(&snapshot, false), all);
    assert_eq!(undone(&snapshot, true), all[1..]);
}

#[test]
fn a_cancelled_move_keeps_a_reason_that_may_be_karpenters() {
    let mut claim = karpenters_claim("a", "metadata: {annotations: {joiner/move: '{}'}}");
    claim.set_true(DISRUPTION_REASON, NOW);
    let left = |clears| {
        let released = released_claim(&claim, clears);
        (released.annotation("joiner/move").is_some(), released.is_true(DISRUPTION_REASON))
    };
    assert_eq!([left(true), left(false)], [(false, false), (false, true)]);
}

#[test]
fn a_previewed_status_is_not_given_to_a_later_class_of_the_same_name() {
    let mut classes = karpenters_cluster([]).classes;
    let mut resolved = classes.clone();
    resolved[0].set_true(READY, NOW);
    let mut preview = Preview::default();
    preview.set_classes(&resolved);
    classes.push(object(json!(classes[0]), "metadata: {uid: later}"));
    preview.apply_to(&mut classes);
    assert_eq!(classes.iter().map(EC2NodeClass::is_ready).collect::<Vec<_>>(), [true, false]);
}
