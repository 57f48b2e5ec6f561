use joiner_core::api::annotations::{NODE_POOL_HASH, NODE_POOL_HASH_VERSION};
use joiner_core::api::condition::DRIFTED;
use joiner_core::catalog::{CapacityType, Offering, Reservation, ReservationKind};
use joiner_core::labels;
use joiner_core::records::placement_group::PlacementGroup;

use super::*;

const FROZEN: &str = "spec: {disruption: {budgets: [{nodes: '0'}]}}";

fn frozen() -> Scene {
    Scene::new(FROZEN).node("a", "c6a.large")
}

fn reason(scene: Scene) -> String {
    scene.reconciled().claim("a").condition(DRIFTED).map(|it| it.reason.clone()).unwrap_or_default()
}

fn placed(mut scene: Scene, subnet: &str, group: &str, reservation: Option<&str>) -> Scene {
    let (subnet, reservation) = (Some(subnet.into()), reservation.map(Into::into));
    let security_groups = [group.into()].into();
    let id = scene.claim("a").instance_id().unwrap().into();
    scene.placements.insert(id, InstancePlacement { subnet, security_groups, reservation, ..Default::default() });
    scene
}

fn labelled(key: &str, value: &str) -> Scene {
    let mut scene = frozen();
    scene.claim("a").metadata.labels.get_or_insert_default().insert(key.into(), value.into());
    scene
}

fn requiring(families: &str) -> Scene {
    let requirement = format!("{{key: karpenter.k8s.aws/instance-family, operator: In, values: [{families}]}}");
    frozen().edit_pool(&format!("spec: {{template: {{spec: {{requirements: [{requirement}]}}}}}}"))
}

#[test]
fn each_reason_is_found() {
    assert_eq!(reason(frozen().drifted()), "NodePoolDrifted");
    assert_eq!(reason(requiring("m6a")), "RequirementsDrifted");
    assert_eq!(reason(frozen().edit_class("spec: {userData: echo}")), "NodeClassDrift");
    assert_eq!(reason(frozen().edit_class("status: {amis: [{id: ami-2, requirements: []}]}")), "AMIDrift");
    assert_eq!(reason(placed(frozen(), "subnet-1", "sg-2", None)), "SecurityGroupDrift");
    assert_eq!(reason(placed(frozen(), "subnet-2", "sg-1", None)), "SubnetDrift");
    let reserved = labelled(labels::CAPACITY_RESERVATION_ID, "cr-1");
    assert_eq!(reason(placed(reserved, "subnet-1", "sg-1", Some("cr-1"))), "CapacityReservationDrift");
    assert_eq!(reason(labelled(labels::PLACEMENT_GROUP_ID, "pg-1")), "PlacementGroupDrift");
}

#[test]
fn a_placement_group_is_compared_by_id_once_it_is_found() {
    let reason_with = |found: Option<&str>| {
        let mut scene =
            labelled(labels::PLACEMENT_GROUP_ID, "pg-1").edit_class("spec: {placementGroupSelector: {name: a}}");
        let group = found.map(|id| PlacementGroup { id: id.into(), name: "a".into(), ..PlacementGroup::default() });
        PlacementGroup::record(group.as_ref(), &mut scene.snapshot.classes[0]);
        let hash = scene.snapshot.classes[0].drift_hash();
        scene.claim("a").annotate(joiner_core::api::annotations::NODE_CLASS_HASH, hash);
        reason(scene)
    };
    assert_eq!([None, Some("pg-1"), Some("pg-2")].map(reason_with), ["", "", "PlacementGroupDrift"]);
}

#[test]
fn a_withdrawn_type_drifts_after_an_hour() {
    let reason_after = |seconds| {
        let mut scene = labelled(labels::INSTANCE_TYPE, "c6a.medium").after(seconds);
        scene.settings.has_whole_catalog = true;
        reason(scene)
    };
    assert_eq!([0, 3600].map(reason_after), ["", "InstanceTypeNotFound"]);
}

#[test]
fn wider_requirements_limits_and_missing_facts_are_no_drift() {
    assert_eq!(reason(requiring("c6a, m6a")), "");
    assert_eq!(reason(frozen().edit_pool("spec: {weight: 5, limits: {cpu: 1}}")), "");
    assert_eq!(reason(placed(frozen(), "subnet-1", "sg-1", Some("cr-open"))), "");
    let emptied = frozen().edit_class("status: {amis: [], subnets: [], securityGroups: []}");
    assert_eq!(reason(placed(emptied, "subnet-1", "sg-1", None)), "");
}

#[test]
fn the_condition_stands_while_it_cannot_be_checked_and_goes_with_its_cause() {
    let unknown = || {
        let mut scene = placed(frozen(), "subnet-2", "sg-1", None).reconciled();
        scene.placements.clear();
        scene
    };
    assert_eq!(reason(unknown()), "SubnetDrift");
    assert_eq!(reason(placed(unknown(), "subnet-1", "sg-1", None)), "");
}

#[test]
fn a_claim_of_karpenters_has_not_drifted_until_its_pool_changes() {
    let adopted = || {
        let mut scene = frozen();
        scene.claim("a").annotate(NODE_POOL_HASH, "6821555240594823858");
        scene.claim("a").annotate(NODE_POOL_HASH_VERSION, "v3");
        scene.reconciled()
    };
    assert_eq!([reason(adopted()), reason(adopted().drifted())], ["", "NodePoolDrifted"]);
}

#[test]
fn drift_is_news_until_its_condition_is_stored() {
    let scene = frozen().drifted();
    assert_eq!(scene.assess().new_drifts, [("a".into(), "NodePoolDrifted".into())].into());
    assert!(scene.reconciled().assess().new_drifts.is_empty());
}

#[test]
fn an_empty_drifted_node_goes_though_consolidation_is_off() {
    let scene = Scene::new("spec: {disruption: {consolidateAfter: Never}}").node("a", "c6a.large");
    assert_eq!(scene.drifted().begins(), ["Drifted a"]);
}

#[test]
fn the_next_node_is_tried_where_the_first_ones_pods_cannot_move() {
    let scene = Scene::new("").nodes(2, "c6a.large").pods(3, "n0", "nodeSelector: {kubernetes.io/hostname: n0}");
    let scene = scene.pods(3, "n1", "").drifted();
    assert_eq!((scene.begins(), scene.cause("n0")), (vec!["Drifted n1 > c6a.large".into()], Cause::NoRoom));
}

#[test]
fn a_drifted_fleet_is_replaced_with_each_pod_evicted_once() {
    let scene = Scene::new("spec: {disruption: {consolidateAfter: Never}}").nodes(4, "c6a.large");
    let scene = (0..4).fold(scene, |scene, at| scene.pods(2, &format!("n{at}"), "")).drifted().settled();
    assert_eq!((scene.totals.evictions, scene.totals.provisioned), (8, 0));
    assert!(scene.snapshot.claims.iter().all(|claim| claim.label("edition").is_some()));
}

#[test]
fn a_node_in_a_full_reservation_ends_first_only_if_its_pool_says_so() {
    let mut types = joiner_planner::testing::World::new().types;
    types.retain(|it| &*it.name == "c6a.large");
    let reservation = Some(Reservation { id: "cr-1".into(), kind: ReservationKind::Default, remaining: 1 });
    types[0].offerings =
        vec![Offering { capacity_type: CapacityType::Reserved, reservation, ..types[0].offerings[0].clone() }];
    let mut scene = Scene::selling(types.clone(), "").node("a", "c6a.large").pods(1, "a", "").drifted();
    let slot = &mut types[0].offerings[0];
    (slot.available, slot.reservation.as_mut().unwrap().remaining) = (false, 0);
    scene.market = Market::new([("default".into(), types)].into());
    assert_eq!(scene.cause("a"), Cause::NoRoom);
    scene = scene.edit_pool("metadata: {annotations: {joiner/terminate-first: 'true'}}");
    assert_eq!(scene.begins(), ["Drifted a"]);
}

#[test]
fn an_observer_says_that_a_node_has_drifted_also_when_a_move_would_take_it() {
    let assessment = Scene::new("").node("a", "c6a.large").pods(1, "a", "").drifted().assess();
    assert_eq!(begun(&assessment), ["Drifted a > c6a.large"]);
    let logs = assessment.preview(None).reports.logs;
    let said = Vec::from_iter(logs.iter().map(|log| (&*log.message, log.fields["nodeclaim"].as_str())));
    assert_eq!(said, [("would mark nodeclaim as drifted", Some("a"))]);
}

#[test]
fn a_node_without_room_for_a_daemon_set_drifts_only_until_its_pod_is_bound() {
    let marked = || {
        let mut scene = Scene::new("spec: {disruption: {consolidateAfter: Never}}").node("a", "c6a.large");
        scene.claim("a").annotate(joiner_core::keys::DAEMON_SET_WITHOUT_ROOM, "default/logs");
        scene
    };
    assert_eq!(marked().begins(), ["Drifted a"]);
    let owner = "metadata: {ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: logs, uid: logs}]}";
    assert!(marked().pods(1, "a", owner).begins().is_empty());
}
