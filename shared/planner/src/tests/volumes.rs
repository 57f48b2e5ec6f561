//! Volume topology and attach limits.

use joiner_core::api::condition::{INITIALIZED, REGISTERED};
use joiner_core::testing::{NOW, object};
use serde_json::json;

use crate::testing::{World, node_affinity, zone_in};

const TINY: &str = "requests: {cpu: 10m, memory: 1Mi}";

pub(super) fn using(claims: &[&str]) -> String {
    let volumes =
        claims.iter().map(|claim| format!("{{name: {claim}, persistentVolumeClaim: {{claimName: {claim}}}}}"));
    format!("{TINY}, volumes: [{}]", volumes.collect::<Vec<_>>().join(", "))
}

impl World {
    pub(super) fn storage_class(mut self, fields: &str) -> Self {
        let base = json!({"metadata": {"name": "ebs"}, "provisioner": "ebs.csi.aws.com", "volumeBindingMode": "WaitForFirstConsumer"});
        self.snapshot.volumes.add_class(&object(base, fields));
        self
    }

    pub(super) fn volume_claim(mut self, name: &str, fields: &str) -> Self {
        self.snapshot
            .volumes
            .add_claim(&object(json!({"metadata": {"name": name}, "spec": {"storageClassName": "ebs"}}), fields));
        self
    }

    pub(super) fn bound_volume(mut self, name: &str, term: &str) -> Self {
        let base =
            json!({"metadata": {"name": name}, "spec": {"csi": {"driver": "ebs.csi.aws.com", "volumeHandle": name}}});
        self.snapshot.volumes.add_volume(&object(
            base,
            &format!("spec: {{nodeAffinity: {{required: {{nodeSelectorTerms: [{{matchExpressions: [{term}]}}]}}}}}}"),
        ));
        self.volume_claim(
            name,
            &format!(
                "metadata: {{annotations: {{pv.kubernetes.io/bind-completed: 'yes'}}}}, spec: {{volumeName: {name}}}"
            ),
        )
    }

    fn node_with_slots(mut self, count: u32) -> Self {
        let driver = json!({"name": "ebs.csi.aws.com", "nodeID": "old", "allocatable": {"count": count}});
        self.snapshot
            .volumes
            .add_csi_node(&object(json!({"metadata": {"name": "old"}, "spec": {"drivers": [driver]}}), ""));
        self.node("old", 'a', "8", "")
    }

    pub(super) fn pods_with_own_volumes(self, pods: usize, each: usize) -> Self {
        (0..pods).fold(self.storage_class(""), |world, pod| {
            let claims: Vec<_> = (0..each).map(|volume| format!("data-{pod}-{volume}")).collect();
            let world = claims.iter().fold(world, |world, claim| world.volume_claim(claim, ""));
            world.pods("db", 1, &using(&claims.iter().map(String::as_str).collect::<Vec<_>>()))
        })
    }
}

#[test]
fn a_present_node_takes_volumes_up_to_its_limit() {
    let plan = World::new().node_with_slots(10).pods_with_own_volumes(6, 2).plan();
    assert_eq!((plan.assignments[0].pods.len(), plan.nodes.len()), (5, 1));
}

#[test]
fn a_new_node_is_not_given_more_volumes_than_its_type_can_attach() {
    assert_eq!(World::new().pods_with_own_volumes(6, 4).buys(), ["c6a.large"]);
    assert_eq!(World::new().pods_with_own_volumes(7, 4).buys(), ["c6a.large"; 2]);
    World::new().pods_with_own_volumes(1, 40).assert_refused("needs 40 volumes of ebs.csi.aws.com");
}

#[test]
fn a_volume_that_pods_share_is_attached_once() {
    let world = |slots| {
        World::new().node_with_slots(slots).storage_class("").volume_claim("data", "").pods(
            "web",
            28,
            &using(&["data"]),
        )
    };
    assert!(world(1).buys().is_empty());
    assert_eq!(world(0).buys(), ["c6a.large"]);
}

#[test]
fn a_bound_volume_sets_the_zone_even_without_its_storage_class() {
    let world = || {
        World::new().bound_volume("data", "{key: topology.ebs.csi.aws.com/zone, operator: In, values: [us-east-1b]}")
    };
    assert_eq!(world().pods("db", 1, &using(&["data"])).plan().nodes[0].zone, "us-east-1b");
    let elsewhere = format!("{}, {}", using(&["data"]), node_affinity(&[&zone_in("a")]));
    world().pods("db", 1, &elsewhere).assert_refused("incompatible volume requirements");
}

#[test]
fn a_volumes_zone_binds_every_term_of_the_pod() {
    let terms = [
        "{key: pool, operator: In, values: [legacy]}",
        "{key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}",
    ];
    let world = World::new().node("old", 'a', "8", "").bound_volume("data", &zone_in("b"));
    let world = world.pods("db", 1, &format!("{}, {}", using(&["data"]), node_affinity(&terms)));
    assert_eq!((world.buys(), world.plan().nodes[0].zone.as_str()), (vec!["c6a.large".into()], "us-east-1b"));
}

#[test]
fn a_storage_class_limits_an_unbound_claim_to_its_zones() {
    let allowed =
        "allowedTopologies: [{matchLabelExpressions: [{key: topology.kubernetes.io/zone, values: [us-east-1c]}]}]";
    let world = World::new().storage_class(allowed).volume_claim("db-0-scratch", "");
    assert_eq!(world.pods("db", 1, "volumes: [{name: scratch, ephemeral: {}}]").plan().nodes[0].zone, "us-east-1c");
}

#[test]
fn a_pod_whose_local_volume_is_on_a_full_node_gets_no_new_one() {
    let world = |cpu| {
        World::new()
            .node("old", 'a', cpu, "")
            .bound_volume("data", "{key: kubernetes.io/hostname, operator: In, values: [old]}")
    };
    world("0").pods("db", 1, &using(&["data"])).assert_refused("tied to a node by name (In [old])");
    assert!(world("1").pods("db", 1, &using(&["data"])).buys().is_empty());
}

#[test]
fn a_pod_whose_claim_cannot_be_used_is_told_why() {
    let refused = |world: World, text| world.pods("db", 1, &using(&["data"])).assert_refused(text);
    let with_claim = |fields| World::new().storage_class("").volume_claim("data", fields);
    refused(World::new(), r#"claim "data" does not exist"#);
    refused(with_claim("status: {phase: Lost}"), "lost its volume");
    refused(with_claim("metadata: {deletionTimestamp: '2027-01-01T00:00:00Z'}"), "being deleted");
    refused(with_claim("spec: {volumeName: pv}"), "not yet bound");
    refused(with_claim("spec: {storageClassName: ''}"), "unbound pvc must define a storage class");
    refused(with_claim("spec: {storageClassName: other}"), r#"storage class "other" does not exist"#);
    refused(with_claim("").storage_class("volumeBindingMode: Immediate"), "binds immediately");
}

#[test]
fn a_volume_for_one_pod_only_gets_one_pod() {
    let world = || World::new().storage_class("").volume_claim("data", "spec: {accessModes: [ReadWriteOncePod]}");
    assert_eq!(world().pods("db", 3, &using(&["data"])).pending_after_plan(), 2);
    let in_use = world().node("old", 'a', "1", "").bound("db", 1, "old", &using(&["data"]));
    in_use.pods("db", 1, &using(&["data"])).assert_refused("ReadWriteOncePod");
}

#[test]
fn pods_that_share_an_unbound_claim_go_to_one_zone() {
    let pod = |zones| format!("{}, {}", using(&["data"]), node_affinity(&[&zone_in(zones)]));
    let world = World::new().storage_class("").volume_claim("data", "").pods("first", 1, &pod("a")).pods(
        "second",
        1,
        &pod("b"),
    );
    assert_eq!((world.plan().nodes.len(), world.pending_after_plan()), (1, 1));
}

#[test]
fn a_volume_for_one_pod_goes_to_a_pod_that_can_run() {
    let world = World::new().storage_class("").volume_claim("data", "spec: {accessModes: [ReadWriteOncePod]}");
    let world = world.pods("lost", 1, &format!("{}, nodeSelector: {{team: none}}", using(&["data"])));
    let plan = world.pods("db", 2, &using(&["data"])).plan();
    assert_eq!((plan.binding_order.len(), plan.unschedulable.len()), (1, 2));
    assert!(plan.unschedulable[1].reason.contains("ReadWriteOncePod"), "{:?}", plan.unschedulable);
}

#[test]
fn a_volume_chooses_among_the_values_of_a_pools_own_label() {
    for rack in ["r1", "r2"] {
        let world = World::without_pools().pool("general", ", {key: rack, operator: In, values: [r1, r2]}", "");
        let world = world.bound_volume("data", &format!("{{key: rack, operator: In, values: [{rack}]}}"));
        assert_eq!(world.pods("db", 1, &using(&["data"])).only_claim().label("rack"), Some(rack));
    }
}

#[test]
fn siblings_with_different_volumes_find_their_recorded_nodes_again() {
    for zones in [["ab", "a"], ["a", "ab"], ["ab", "b"], ["b", "ab"]] {
        let large = |claim| using(&[claim]).replace("cpu: 10m", "cpu: 1500m");
        let world = World::only("c6a.large").bound_volume("one", &zone_in(zones[0]));
        let world = world.bound_volume("two", &zone_in(zones[1]));
        let mut world = world.pods("db", 1, &large("one")).pods("db", 1, &large("two")).launched(&[]);
        for (claim, zone) in world.snapshot.claims.iter_mut().zip(crate::testing::ZONES) {
            claim.metadata.labels.get_or_insert_default().insert(joiner_core::labels::ZONE.into(), zone.into());
        }
        assert_eq!(world.buys(), [""; 0], "{zones:?}");
    }
}

fn with_local_claim() -> World {
    let world = World::new().storage_class("provisioner: kubernetes.io/no-provisioner");
    world.volume_claim("data", "spec: {resources: {requests: {storage: 5Gi}}}").pods("db", 1, &using(&["data"]))
}

#[test]
fn a_claim_for_a_local_disk_gets_one_new_node_unless_a_volume_is_free() {
    let with_volume = |size, phase| {
        let mut world = with_local_claim().node("old", 'a', "8", "");
        let term =
            json!({"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": ["old"]}]});
        let spec = json!({"storageClassName": "ebs", "capacity": {"storage": size}, "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}});
        world.snapshot.volumes.add_volume(&object(json!({"spec": spec, "status": {"phase": phase}}), ""));
        world
    };
    assert!(with_volume("5Gi", "Available").buys().is_empty());
    assert_eq!(with_volume("4Gi", "Available").buys(), ["c6a.large"]);
    assert_eq!(with_volume("5Gi", "Released").buys(), ["c6a.large"]);
    assert!(with_local_claim().launched(&[]).buys().is_empty());
}

#[test]
fn a_new_node_is_given_a_moment_to_offer_its_local_disks() {
    let world = with_local_claim().launched(&[REGISTERED, INITIALIZED]).node("claim-0", 'a', "2", "");
    assert!(world.buys().is_empty());
    assert_eq!(world.plan_at(NOW + jiff::SignedDuration::from_mins(2)).nodes.len(), 1);
}
