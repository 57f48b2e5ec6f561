//! What each of the gate's rows means for a drain.

use joiner_core::keys;
use joiner_core::snapshot::PodReader;
use serde_json::json;

use super::*;
use crate::effect::Effect;

const DAY: i64 = 86_400;
const BY_CHOICE: [&str; 6] = ["underutilized", "drifted", "expired", "system_status", "noclaim", "pooldeleted"];

fn pool(fields: Value) -> NodePool {
    let mut pool: NodePool = from(fields);
    (pool.metadata.name, pool.metadata.uid) = (Some("general".into()), Some("pool".into()));
    pool
}

/// A node with one replica, of which nothing is deleted.
fn running() -> Scene {
    let mut scene = Scene { pools: vec![pool(json!({}))], ..Scene::new() }.pod("web", []);
    let owner = |kind, uid| from(json!([{"apiVersion": "karpenter.sh/v1", "kind": kind, "name": "owner", "uid": uid}]));
    let (claim, node) = (&mut scene.claims[0].metadata, &mut scene.nodes[0].metadata);
    (claim.deletion_timestamp, claim.owner_references, claim.uid) =
        (None, owner("NodePool", "pool"), Some("claim".into()));
    (node.deletion_timestamp, node.owner_references) = (None, owner("NodeClaim", "claim"));
    claim.labels.get_or_insert_default().insert(labels::NODE_POOL.into(), "general".into());
    scene
}

fn draining(reason: &str) -> Scene {
    running().annotate(keys::DEPARTURE_REASON, reason.into()).annotate(keys::DRAINING_SINCE, at(0).to_string())
}

impl Scene {
    fn claim_deleted(mut self) -> Self {
        self.claims[0].metadata.deletion_timestamp = from(json!(at(0)));
        self
    }

    fn node_deleted(mut self) -> Self {
        self.nodes[0].metadata.deletion_timestamp = from(json!(at(0)));
        self
    }

    fn without_room(self) -> Self {
        let key = PodReader::default().read(&self.pods.as_ref().unwrap().readable[0]).unwrap().substitution_key();
        self.annotate(REPLACEMENTS, json!({"version": 1, "unplaced": {key: 1}}).to_string())
    }

    fn grace_period(mut self) -> Self {
        self.claims[0].spec.termination_grace_period = Some("1h".into());
        self
    }

    fn only_pod<const N: usize>(mut self, traits: [Value; N]) -> Self {
        self.pods = Some(Pods::default());
        self.pod("web", traits)
    }
}

fn protected() -> Value {
    json!({"metadata": {"annotations": {"karpenter.sh/do-not-disrupt": "True"}}})
}

#[test]
fn a_moves_claim_and_node_are_deleted_only_once_its_pods_have_gone() {
    let mut scene = draining("drifted");
    let first = scene.pass(0);
    assert!(matches!(first.actions()[..], [TAINT, "evict pods", STATUS]));
    let mut scene = Scene { pods: None, ..scene };
    assert!(!scene.pass(1).actions().contains(&DELETE_CLAIM));
    let mut scene = scene.only_pod([terminating(30, 30)]);
    assert!(matches!(scene.pass(2).actions()[..], ["note that the pods are evicted", DELETE_CLAIM]));
}

#[test]
fn by_choice_no_pod_is_evicted_without_room_or_before_the_provisioner_has_answered() {
    for reason in BY_CHOICE {
        assert_eq!(draining(reason).removes(0), ["evict web"], "{reason}");
        assert!(draining(reason).without_room().removes(DAY).is_empty(), "{reason}");
        assert!(draining(reason).annotate(REPLACEMENTS, "junk".into()).removes(DAY).is_empty(), "{reason}");
    }
    assert_eq!(draining("replicas").without_room().removes(0), ["evict web"]);
}

#[test]
fn a_grace_period_ends_the_wait_for_room_of_an_expired_node_and_not_of_a_drifted_one() {
    assert!(draining("expired").without_room().grace_period().removes(3500).is_empty());
    assert_eq!(draining("expired").without_room().grace_period().removes(3565), ["evict web"]);
    assert!(draining("drifted").without_room().grace_period().removes(DAY).is_empty());
}

#[test]
fn a_deleted_or_warned_nodes_pod_waits_for_room_as_long_as_it_can() {
    let deleted = || running().claim_deleted().without_room();
    assert_eq!([299, 300].map(|now| deleted().begun_at(0).removes(now).len()), [0, 1]);
    let warned = || deleted().annotate(keys::DEPARTURE_REASON, "spot_interrupted".into()).deadline(110);
    assert_eq!([69, 70].map(|now| warned().removes(now).len()), [0, 1]);
}

#[test]
fn a_grace_period_overrides_protection_only_for_drift_expiry_and_a_users_deletion() {
    let is_deleted = |scene: Scene| {
        scene.only_pod([protected()]).grace_period().removes(DAY).iter().any(|it| it.starts_with("delete web"))
    };
    assert_eq!(BY_CHOICE.map(|reason| is_deleted(draining(reason))), [false, true, true, false, false, false]);
    assert!(is_deleted(running().claim_deleted()));
}

#[test]
fn on_an_unhealthy_node_only_the_pods_that_are_ready_keep_their_protection() {
    let unready = || json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}});
    assert!(draining("system_status").only_pod([protected()]).removes(DAY).is_empty());
    assert_eq!(draining("system_status").only_pod([protected(), unready()]).removes(0), ["delete web in 30"]);
    assert!(draining("drifted").only_pod([protected(), unready()]).removes(0).is_empty());
}

#[test]
fn a_pod_without_an_owner_is_evicted_only_where_joiner_has_no_choice() {
    let bare = || json!({"metadata": {"ownerReferences": []}});
    assert!(BY_CHOICE.iter().all(|reason| draining(reason).only_pod([bare()]).removes(DAY).is_empty()));
    assert_eq!(running().claim_deleted().only_pod([bare()]).removes(0), ["evict web"]);

    let mut lost = draining("drifted").only_pod([bare()]);
    lost.pass(0);
    lost = lost.node_deleted().pod("owned", []);
    lost.claims.clear();
    assert_eq!(lost.removes(1), ["evict owned"]);
}

#[test]
fn the_pods_that_a_move_defers_are_not_evicted() {
    for (list, cause) in [("lastReady", "the last ready replica"), ("later", "waiting for earlier successors")] {
        let record = json!({"version": 1, "claims": 1, "needsRoom": true, "deferred": {list: ["default/web"]}});
        let mut scene = draining("drifted").pod("other", []).annotate("joiner/move", record.to_string());
        assert_eq!(scene.removes(DAY), ["evict other"]);
        let message = &scene.claims[0].condition(DRAINED).unwrap().message;
        assert!(format!("{message:?}").contains(cause), "{message:?}");
    }
}

#[test]
fn a_drifted_nodes_grace_period_ends_a_pods_protection_but_spares_the_last_ready_replica() {
    for (list, removals) in [("later", 1), ("lastReady", 0)] {
        let record = json!({"version": 1, "claims": 1, "needsRoom": true, "deferred": {list: ["default/web"]}});
        let scene = draining("drifted").only_pod([protected()]).grace_period();
        assert_eq!(scene.annotate("joiner/move", record.to_string()).removes(DAY).len(), removals);
    }
}

#[test]
fn a_pause_stops_evictions_by_choice_and_no_others() {
    let pauses: [fn(&mut Scene); 3] = [
        |scene| scene.controls = Some(Controls { is_paused: true, ..Controls::default() }),
        |scene| scene.pools[0].annotate("joiner/paused", "yes"),
        |scene| scene.controls = None,
    ];
    for (index, pause) in pauses.into_iter().enumerate() {
        let evicts = |mut scene: Scene| {
            pause(&mut scene);
            !scene.removes(0).is_empty()
        };
        assert!(!BY_CHOICE.iter().any(|reason| evicts(draining(reason))));
        assert!(evicts(running().claim_deleted().annotate(keys::DEPARTURE_REASON, "spot_interrupted".into())));
        assert_eq!(evicts(running().claim_deleted()), index < 2, "unless its CRD may be going");
    }
}

#[test]
fn a_budget_of_zero_stops_the_drains_that_keep_to_budgets() {
    let closed = pool(json!({"spec": {"disruption": {"budgets": [{"nodes": "0"}]}}}));
    let evicts = |reason| !Scene { pools: vec![closed.clone()], ..draining(reason) }.removes(0).is_empty();
    assert_eq!(BY_CHOICE.map(evicts), [false, false, true, true, true, true]);
}

#[test]
fn the_node_of_a_deleted_pool_is_left_to_a_move_however_kubernetes_cascades() {
    let background = Scene { pools: Vec::new(), ..running() }.claim_deleted();
    let mut made_again = running().claim_deleted();
    made_again.pools[0].metadata.uid = Some("new".into());
    let mut foreground = running().claim_deleted().node_deleted();
    foreground.pools[0].metadata.deletion_timestamp = from(json!(at(0)));
    foreground.claims[0].metadata.finalizers.get_or_insert_default().push("foregroundDeletion".into());
    for mut scene in [background, made_again, foreground] {
        assert_eq!(scene.pass(DAY).only_waits_until(), None);
        let mut scene = scene
            .annotate(keys::DEPARTURE_REASON, "pooldeleted".into())
            .annotate(keys::DRAINING_SINCE, at(DAY).to_string())
            .without_room();
        assert!(scene.removes(2 * DAY).is_empty());
        assert_eq!(scene.annotate(keys::FORCE_DELETE, "true".into()).removes(2 * DAY), ["evict web"]);
    }
    let mut by_hand = Scene { pools: Vec::new(), ..running() }.claim_deleted().node_deleted();
    assert_eq!(by_hand.removes(0), ["evict web"]);
}

#[test]
fn a_warned_node_of_a_deleted_pool_waits_for_the_provisioner() {
    let mut scene = Scene { pools: Vec::new(), ..running() }
        .claim_deleted()
        .annotate(REPLACEMENTS, "none yet".into())
        .annotate(keys::DEPARTURE_REASON, "spot_interrupted".into())
        .deadline(DAY + 110);
    assert!(scene.removes(DAY).is_empty());
    assert_eq!(scene.annotate(REPLACEMENTS, "{}".into()).removes(DAY + 1), ["evict web"]);
}

#[test]
fn a_claim_that_goes_with_its_crd_leaves_its_node_running_and_quarantined() {
    for scene in [running(), draining("drifted"), Scene { pools: Vec::new(), ..running() }] {
        let controls = Some(Controls { is_crd_deleting: true, ..Controls::default() });
        let mut scene = Scene { controls, ..scene }.claim_deleted();
        let decision = scene.pass(0);
        assert!(matches!(decision.actions()[..], [DETACH, RELEASE_CLAIM]), "{decision:?}");
        let node = joiner_core::snapshot::NodeRecord::try_from(&scene.nodes[0]).unwrap();
        assert!(node.owners.is_empty() && node.taints.is_empty() && garbage::is_quarantined_unreleased(&node));
    }
}

#[test]
fn a_node_that_kubernetes_deleted_with_its_claim_runs_on_with_or_without_a_restored_one() {
    let mut lost = Scene { claims: Vec::new(), ..running() }.node_deleted();
    assert_eq!(lost.pass(DAY).only_waits_until(), None);

    let mut restored = running().node_deleted();
    restored.claims[0].metadata.uid = Some("restored".into());
    assert!(departures(&restored.claims, &restored.nodes, &[], &restored.pools).is_empty());
    assert_eq!(restored.claim_deleted().removes(0), ["evict web"]);
}

#[test]
fn a_claim_that_is_restored_under_a_pool_that_is_no_more_takes_no_node_along() {
    let mut scene = Scene { pools: Vec::new(), ..running() }.claim_deleted();
    scene.claims[0].metadata.creation_timestamp = from(json!(at(-1)));
    assert!(matches!(scene.pass(0).actions()[..], [DETACH, RELEASE_CLAIM]));
}

#[test]
fn only_a_warned_node_is_drained_without_its_taint_and_then_spares_successors() {
    let is_optional = |mut scene: Scene| {
        matches!(scene.pass(0).effects[0], Effect { action: TAINT, on_failure: OnFailure::SkipUnlessOutdated, .. })
    };
    let warned = || running().claim_deleted().annotate(keys::DEPARTURE_REASON, "spot_interrupted".into()).deadline(110);
    assert!(is_optional(warned()) && !is_optional(running().claim_deleted()) && !is_optional(draining("drifted")));
    assert_eq!(warned().pod("new", [json!({"metadata": {"creationTimestamp": at(5)}})]).removes(6), ["evict web"]);
}

#[test]
fn a_stored_drain_that_has_no_rounds_yet_waits_for_them() {
    let stored = || running().claim_deleted().annotate(keys::DEPARTURE_REASON, "drifted".into());
    assert!(stored().removes(DAY).is_empty());
    let record = json!({"version": 1, "claims": 1, "needsRoom": true, "deferred": {}});
    assert_eq!(stored().annotate("joiner/move", record.to_string()).removes(DAY), ["evict web"]);
}

#[test]
fn the_drains_own_deletion_cuts_no_pods_grace_period_short() {
    let mut scene = draining("underutilized").grace_period().only_pod([terminating(DAY, DAY)]);
    scene.pass(0);
    assert!(scene.claim_deleted().node_deleted().removes(7200).is_empty());
}

#[test]
fn a_users_deletion_of_a_node_that_was_blocked_for_days_counts_from_then() {
    let mut scene = Scene { pools: Vec::new(), ..running() }.claim_deleted().grace_period().only_pod([protected()]);
    scene.nodes[0].metadata.deletion_timestamp = from(json!(at(DAY)));
    assert!(scene.removes(DAY + 3500).is_empty());
    assert_eq!(scene.removes(DAY + 3571), ["delete web in 29"]);
}

#[test]
fn a_drifted_nodes_pod_that_waited_for_room_keeps_its_daemons_and_its_time_to_stop() {
    let scene = || {
        draining("drifted")
            .grace_period()
            .pod("agent", [daemon()])
            .pod("dns", [daemon(), json!({"spec": {"priorityClassName": "system-node-critical"}})])
    };
    assert!(scene().without_room().removes(DAY).is_empty());
    assert_eq!(scene().removes(DAY), ["delete web in 30"]);
    let stopping = draining("drifted").grace_period().only_pod([terminating(DAY + 30, 30)]);
    assert!(stopping.claim_deleted().annotate(keys::PODS_EVICTED, "true".into()).removes(DAY).is_empty());
}
