use super::*;
use crate::pod::*;

fn owner(api_version: &str, kind: &str) -> (&'static str, Value) {
    ("metadata.ownerReferences", json!([{"apiVersion": api_version, "kind": kind, "name": "owner", "uid": "1"}]))
}

fn unscheduled(reason: &str) -> (&'static str, Value) {
    ("status.conditions", json!([{"type": "PodScheduled", "status": "False", "reason": reason}]))
}

#[test]
fn a_pod_is_active_until_it_ends_or_is_deleted() {
    for (name, terminal) in [("Pending", false), ("Running", false), ("Succeeded", true), ("Failed", true)] {
        let pod = pod(&[phase(name)]);
        assert_eq!((is_terminal(&pod), is_active(&pod), is_pending(&pod)), (terminal, !terminal, name == "Pending"));
        assert_eq!((is_waiting_eviction(&pod, NOW), is_drainable(&pod, NOW)), (!terminal, true));
    }
    assert!(is_terminating(&pod(&[deleted(0)])) && !is_active(&pod(&[deleted(0)])));
    assert!(is_active(&Pod::default()));
}

#[test]
fn a_pod_is_stuck_strictly_more_than_a_minute_after_its_deletion_time() {
    for (seconds, stuck) in [(60, false), (61, true)] {
        let pod = pod(&[deleted(seconds)]);
        assert_eq!(is_stuck_terminating(&pod, NOW), stuck);
        assert_eq!(is_waiting_eviction(&pod, NOW), !stuck);
        assert!(!is_evictable(&pod));
    }
    assert_eq!(stuck_after(&pod(&[deleted(60)])), Some(NOW));
}

#[test]
fn only_a_pod_that_a_new_node_would_help_is_provisionable() {
    let unschedulable_and = |field| is_provisionable(&pod(&[unscheduled("Unschedulable"), field]));
    assert!(unschedulable_and(phase("Pending")));
    assert!(unschedulable_and(deleted(0)));
    assert!(unschedulable_and(("spec.nodeName", json!(""))));
    assert!(unschedulable_and(("status.nominatedNodeName", json!(""))));
    assert!(!unschedulable_and(("spec.nodeName", json!("a"))));
    assert!(!unschedulable_and(("status.nominatedNodeName", json!("a"))));
    assert!(!unschedulable_and(owner("apps/v1", "DaemonSet")));
    assert!(!unschedulable_and(owner("v1", "Node")));
    assert!(!is_provisionable(&pod(&[unscheduled("SchedulingGated")])));
    assert!(!is_provisionable(&pod(&[phase("Pending")])));
}

#[test]
fn a_terminating_pod_is_reschedulable_only_for_a_stateful_set() {
    assert!(is_reschedulable(&pod(&[])));
    assert!(is_reschedulable(&pod(&[deleted(0), owner("apps/v1", "StatefulSet")])));
    assert!(is_reschedulable(&pod(&[deleted(0), phase("Failed"), owner("apps/v1", "StatefulSet")])));
    assert!(!is_reschedulable(&pod(&[phase("Failed"), owner("apps/v1", "StatefulSet")])));
    assert!(!is_reschedulable(&pod(&[deleted(0), owner("apps/v1", "ReplicaSet")])));
}

#[test]
fn an_owner_must_match_in_both_version_and_kind() {
    assert!(is_owned_by_daemon_set(&pod(&[owner("apps/v1", "DaemonSet")])));
    assert!(!is_owned_by_stateful_set(&pod(&[owner("example.com/v1", "StatefulSet")])));
    assert!(is_owned_by(&pod(&[owner("batch/v1", "Job")]), &[("v1", "Node"), ("batch/v1", "Job")]));
}

#[test]
fn a_daemon_pod_is_evicted_but_not_rescheduled() {
    let mut pod = pod(&[owner("apps/v1", "DaemonSet")]);
    crate::daemonset::add_or_update_daemon_pod_tolerations(pod.spec.as_mut().unwrap());
    assert!(is_evictable(&pod) && !is_reschedulable(&pod));
}

#[test]
fn a_drain_passes_over_mirror_pods_and_pods_that_tolerate_it() {
    for pod in [pod(&[owner("v1", "Node")]), pod(&[("spec.tolerations", json!([{"operator": "Exists"}]))])] {
        assert!(!is_evictable(&pod) && !is_waiting_eviction(&pod, NOW) && !is_drainable(&pod, NOW));
    }
}

#[test]
fn anti_affinity_needs_a_term() {
    let term = json!({"topologyKey": "zone"});
    for (rules, expected) in [
        (json!({}), (false, false)),
        (json!({"requiredDuringSchedulingIgnoredDuringExecution": []}), (false, false)),
        (
            json!({"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "podAffinityTerm": term}]}),
            (true, false),
        ),
        (json!({"requiredDuringSchedulingIgnoredDuringExecution": [term]}), (true, true)),
    ] {
        let pod = pod(&[("spec.affinity.podAntiAffinity", rules)]);
        assert_eq!((has_pod_anti_affinity(&pod), has_required_pod_anti_affinity(&pod)), expected);
    }
}

#[test]
fn forced_eviction_is_for_a_pod_that_would_outlast_the_deadline() {
    assert!(is_pod_eligible_for_forced_eviction(&pod(&[deleted(-1)]), Some(NOW)));
    assert!(!is_pod_eligible_for_forced_eviction(&pod(&[deleted(0)]), Some(NOW)));
    assert!(!is_pod_eligible_for_forced_eviction(&pod(&[deleted(-1)]), None));
    assert!(!is_pod_eligible_for_forced_eviction(&pod(&[]), Some(NOW)));
}

#[test]
fn a_claim_on_the_pod_or_any_container_is_a_dra_requirement() {
    let containers = json!([{"name": "a", "resources": {"claims": [{"name": "gpu"}]}}]);
    assert!(has_dra_requirements(&pod(&[("spec.resourceClaims", json!([{"name": "gpu"}]))])));
    assert!(has_dra_requirements(&pod(&[("spec.containers", containers.clone())])));
    assert!(has_dra_requirements(&pod(&[("spec.initContainers", containers)])));
    assert!(!has_dra_requirements(&pod(&[("spec.resourceClaims", json!([]))])));
}

#[test]
fn a_pod_that_serves_its_node_needs_no_room_elsewhere_whatever_made_it() {
    let on = |node| ("spec.nodeName", json!(node));
    let field = json!({"key": "metadata.name", "operator": "In", "values": ["old"]});
    let terms = "spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms";
    let pinned = || (terms, json!([{"matchFields": [field]}]));
    for fields in [
        vec![owner("apps.kruise.io/v1alpha1", "DaemonSet")],
        vec![owner("datadoghq.com/v1alpha1", "ExtendedDaemonSetReplicaSet")],
        vec![("metadata.annotations", json!({"kubernetes.io/config.mirror": "hash"}))],
        vec![on("old"), pinned()],
        vec![on("old"), pinned(), owner("apps.kruise.io/v1alpha1", "BroadcastJob")],
    ] {
        assert!(!is_reschedulable(&pod(&fields)), "{fields:?}");
    }
    let data = ("spec.volumes", json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]));
    for fields in [
        vec![on("old"), pinned(), owner("apps/v1", "ReplicaSet")],
        vec![on("old"), pinned(), data],
        vec![on("old"), (terms, json!([{"matchFields": [field]}, {"matchExpressions": []}]))],
        vec![on("old"), ("spec.nodeSelector", json!({"kubernetes.io/hostname": "old"}))],
        vec![pinned()],
    ] {
        assert!(is_reschedulable(&pod(&fields)), "{fields:?}");
    }
}
