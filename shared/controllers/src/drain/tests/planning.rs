//! Room for the pods of a node that is being deleted.

use joiner_core::api::condition::{INITIALIZED, REGISTERED};
use joiner_core::api::{NodeClaim, NodeClassRef};
use joiner_core::records::Record;
use joiner_core::records::replacements::Replacements;
use joiner_core::testing::{NOW, object};
use joiner_planner::testing::World;
use serde_json::json;

use crate::drain::replacements::{Shortfall, Starting};

const PROTECTED: &str = "metadata: {annotations: {karpenter.sh/do-not-disrupt: 'true'}}";

fn leaving(claim_fields: &str) -> World {
    let mut world = World::new().node("old", 'a', "8", "");
    let metadata = json!({"name": "old", "deletionTimestamp": NOW, "finalizers": ["karpenter.sh/termination"]});
    let status = json!({"providerID": "aws:///us-east-1a/i-old", "nodeName": "old"});
    let mut claim: NodeClaim = object(json!({"metadata": metadata, "status": status}), claim_fields);
    claim.spec.node_class_ref = NodeClassRef::ec2("default");
    claim.set_true(REGISTERED, NOW);
    world.snapshot.claims.push(claim);
    world
}

fn with_budgets(mut world: World, budgets: &[&str]) -> World {
    for fields in budgets {
        let budget = json!({"spec": {"selector": {"matchLabels": {"app": "web"}}}});
        world.snapshot.budgets.add(object(budget, &format!("spec: {{{fields}}}")));
    }
    world.bound("web", 1, "old", "")
}

/// The claims named by the record that the plan would write, if it would write one.
fn awaited(world: &World, claim_names: &[Option<String>]) -> Option<Vec<String>> {
    let (_, record) = crate::drain::changed_replacements(&world.plan(), &world.snapshot, claim_names, NOW).pop()?;
    Some(record.claim_names().map(Into::into).collect())
}

#[test]
fn pods_that_nothing_can_evict_get_room_only_under_a_deadline() {
    for (fields, nodes) in [("", 0), ("spec: {terminationGracePeriod: 1m}", 1)] {
        assert_eq!(leaving(fields).bound("web", 1, "old", PROTECTED).buys().len(), nodes);
        let overlapping = ["maxUnavailable: 1", "minAvailable: 0"];
        for budgets in [&["maxUnavailable: 0"][..], &["maxUnavailable: 0%"], &["minAvailable: 100%"], &overlapping] {
            assert_eq!(with_budgets(leaving(fields), budgets).buys().len(), nodes, "{budgets:?}");
        }
    }
    assert_eq!(with_budgets(leaving(""), &["minAvailable: 1"]).buys().len(), 1);
}

#[test]
fn a_replacement_is_launched_once_and_recorded_once() {
    let world = leaving("").bound("web", 3, "old", "");
    assert_eq!(awaited(&world, &[None]), None);
    let (_, record) =
        crate::drain::changed_replacements(&world.plan(), &world.snapshot, &[Some("claim-1".into())], NOW).remove(0);
    let mut world = world.launched(&[]);
    assert_eq!(awaited(&world, &[]).unwrap(), ["claim-1"]);
    world.snapshot.claims[0].metadata.annotations = {
        let mut claim = NodeClaim::default();
        record.write_to(&mut claim);
        Some(object(json!(claim.metadata.annotations), ""))
    };
    assert_eq!((awaited(&world, &[]), world.buys()), (None, vec![]));

    world.snapshot.pods.iter_mut().for_each(|pod| (pod.is_terminating, pod.is_reschedulable) = (true, false));
    assert!(world.pods("web", 3, "").buys().is_empty());
}

#[test]
fn a_pod_that_has_room_or_that_fits_no_node_waits_for_nothing() {
    let mut world = leaving("").bound("web", 1, "old", "").launched(&[REGISTERED, INITIALIZED]);
    world = world.node("claim-1", 'a', "2", "").bound("huge", 1, "old", "requests: {cpu: '999'}");
    assert_eq!(awaited(&world, &[]), Some(vec![]));
}

#[test]
fn a_node_that_lost_its_claim_is_replaced_only_once_its_drain_begins() {
    let owner = "ownerReferences: [{apiVersion: karpenter.sh/v1, kind: NodeClaim, name: lost, uid: lost}]";
    for (labels, nodes) in [("", 0), ("node.kubernetes.io/exclude-from-external-load-balancers: karpenter", 1)] {
        let lost = format!("metadata: {{deletionTimestamp: '{NOW}', {owner}, labels: {{{labels}}}}}");
        let world = World::new().node("old", 'a', "8", &lost);
        assert_eq!(world.bound("web", 1, "old", "").buys().len(), nodes);
    }
}

#[test]
fn the_deadline_of_a_node_without_a_claim_gets_its_protected_pods_room() {
    let deadline = format!("karpenter.sh/nodeclaim-termination-timestamp: '{NOW}'");
    for (annotations, nodes) in [("", 0), (deadline.as_str(), 1)] {
        let fields = format!("metadata: {{deletionTimestamp: '{NOW}', annotations: {{{annotations}}}}}");
        assert_eq!(World::new().node("old", 'a', "8", &fields).bound("web", 1, "old", PROTECTED).buys().len(), nodes);
    }
}

#[test]
fn a_pod_that_stays_on_a_leaving_node_still_counts_in_its_zone() {
    let term = "{topologyKey: topology.kubernetes.io/zone, labelSelector: {matchLabels: {app: db}}}";
    let apart = format!("affinity: {{podAntiAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: [{term}]}}}}");
    let plan = leaving("").bound("db", 1, "old", PROTECTED).pods("web", 1, &apart).plan();
    assert!(plan.assignments.is_empty());
    assert_eq!(plan.nodes[0].zone, "us-east-1b");
}

#[test]
fn a_pod_goes_on_waiting_while_a_pod_that_the_plan_lacks_may_take_the_room() {
    for (seconds_ago, has_unreadable_pod, stops_waiting) in [(1, false, false), (6, true, false), (6, false, true)] {
        let mut world = leaving("").node("spare", 'a', "8", "").bound("web", 2, "old", "");
        world.snapshot.doubts.nodes.extend(has_unreadable_pod.then(|| "old".into()));
        let evicted = &mut world.snapshot.pods[0];
        (evicted.is_terminating, evicted.is_reschedulable) = (true, false);
        evicted.deleted_at = Some(NOW - jiff::SignedDuration::from_secs(seconds_ago));
        let claims = [("new".into(), [(evicted.substitution_key(), 1)].into())].into();
        Replacements { claims, ..Replacements::default() }.write_to(&mut world.snapshot.claims[0]);
        assert_eq!(awaited(&world, &[]), stops_waiting.then(Vec::new));
    }
}

#[test]
fn a_pod_that_the_plan_could_not_read_has_no_room_once_it_can_be_read() {
    let mut world = leaving("");
    world.snapshot.doubts.pods.push(("old".into(), "default/odd".into()));
    let (_, record) = crate::drain::changed_replacements(&world.plan(), &world.snapshot, &[], NOW).remove(0);
    record.write_to(&mut world.snapshot.claims[0]);
    let mut shortfall = Shortfall::of(&world.snapshot.claims[0], &Starting::default()).unwrap();
    let pod =
        |name| object(json!({"metadata": {"namespace": "default", "name": name}, "spec": {"containers": []}}), "");
    assert_eq!(["odd", "other"].map(|name| shortfall.take(&pod(name)).is_some()), [true, false]);
}

#[test]
fn no_pod_waits_for_a_node_whose_pool_was_deleted() {
    let gone = json!([{"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "name": "gone", "uid": "gone"}]);
    // An initialised node takes the pod at once, and any other never would.
    for (conditions, new_nodes) in [(&[REGISTERED, INITIALIZED][..], 0), (&[REGISTERED], 1)] {
        let mut world = leaving("").bound("web", 1, "old", "").launched(conditions).node("claim-1", 'a', "2", "");
        world.snapshot.pools[0].metadata.uid = Some("other".into());
        let claim = &mut world.snapshot.claims[1];
        *claim = object(json!(claim), &format!("metadata: {{deletionTimestamp: '{NOW}', ownerReferences: {gone}}}"));
        assert_eq!(world.buys().len(), new_nodes);
        let names = vec![Some("new".to_owned()); new_nodes];
        assert_eq!(awaited(&world, &names).unwrap(), ["new"][..new_nodes]);
    }
}
