//! DaemonSet overhead.

use crate::testing::{World, node_affinity};

const ONE_CPU: &str = "requests: {cpu: '1'}";
const POD: &str = "requests: {cpu: 1500m}";
const OF_DAEMON_SET: &str =
    "metadata: {ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: agent, uid: agent}]}";

#[test]
fn a_gpu_daemon_set_costs_a_type_without_gpus_nothing() {
    let daemon = format!("{ONE_CPU}, nodeSelector: {{karpenter.k8s.aws/instance-gpu-manufacturer: nvidia}}");
    let world = World::only("c6a.large").daemon_set("agent", &daemon).pods("web", 1, POD);
    assert_eq!(world.buys(), ["c6a.large"]);
    assert!(world.plan().nodes[0].overhead.is_empty());
}

#[test]
fn overhead_is_worked_out_for_each_type() {
    let sized = |cpu, operator, bound| {
        let term = format!("{{key: karpenter.k8s.aws/instance-cpu, operator: {operator}, values: ['{bound}']}}");
        format!("requests: {{cpu: {cpu}}}, {}", node_affinity(&[&term]))
    };
    let world = World::new().daemon_set("small", &sized("200m", "Lt", 5)).daemon_set("large", &sized("2000m", "Gt", 4));
    let world = world.pods("web", 1, "requests: {cpu: '3'}");
    assert_eq!(world.buys(), ["c6a.xlarge"]);
    assert_eq!(world.only_claim().spec.resources.requests.get("cpu").millis(), 3200);
}

#[test]
fn the_template_says_where_a_daemon_set_runs_and_not_its_live_pod() {
    let daemon = format!("{ONE_CPU}, {}", node_affinity(&["{key: team, operator: In, values: [batch]}"]));
    let by_name = "{matchFields: [{key: metadata.name, operator: In, values: [full]}]}";
    let rewritten = format!(
        "affinity: {{nodeAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: {{nodeSelectorTerms: [{by_name}]}}}}}}"
    );
    let world = World::new().daemon_set("agent", &daemon).node("full", 'a', "1", "metadata: {labels: {team: batch}}");
    let world = world.bound("agent", 1, "full", &format!("{ONE_CPU}, {OF_DAEMON_SET}, {rewritten}"));
    assert_eq!(world.pods("web", 1, POD).buys(), ["c6a.large"]);
}

#[test]
fn what_admission_adds_to_a_live_daemon_pod_is_counted() {
    let world = World::new().daemon_set("agent", "requests: {cpu: 10m}").node("full", 'a', "1", "");
    let world = world.bound("agent", 1, "full", &format!("{ONE_CPU}, {OF_DAEMON_SET}"));
    assert_eq!(world.pods("web", 1, POD).buys(), ["c6a.xlarge"]);
}

#[test]
fn a_limit_stands_in_for_a_missing_request() {
    let daemon = "container: {resources: {requests: null, limits: {cpu: '1'}}}";
    assert_eq!(World::new().daemon_set("agent", daemon).pods("web", 1, POD).buys(), ["c6a.xlarge"]);
}

#[test]
fn a_daemon_set_that_does_not_tolerate_the_pool_costs_nothing() {
    let world = World::without_pools().pool(
        "general",
        "",
        "spec: {template: {spec: {taints: [{key: k, effect: NoSchedule}]}}}",
    );
    let world =
        world.daemon_set("agent", ONE_CPU).pods("web", 1, &format!("{POD}, tolerations: [{{operator: Exists}}]"));
    assert_eq!(world.buys(), ["c6a.large"]);
}

#[test]
fn daemon_sets_larger_than_every_type_leave_no_node() {
    World::new()
        .daemon_set("agent", "requests: {cpu: '64'}")
        .pods("web", 1, "")
        .assert_refused("for the DaemonSets alone");
}

#[test]
fn a_present_node_keeps_room_for_a_daemon_pod_that_has_yet_to_come() {
    let world = || World::new().daemon_set("agent", ONE_CPU).node("old", 'a', "2", "");
    assert_eq!(world().pods("web", 1, POD).buys().len(), 1);
    let arrived = world().bound("agent", 1, "old", &format!("{ONE_CPU}, {OF_DAEMON_SET}"));
    assert!(arrived.pods("web", 1, ONE_CPU).buys().is_empty());
}

#[test]
fn a_claim_leaves_out_zones_where_a_daemon_set_would_crowd_its_pods() {
    let daemon = format!("{ONE_CPU}, nodeSelector: {{topology.kubernetes.io/zone: us-east-1a}}");
    let claim = World::new().daemon_set("agent", &daemon).pods("web", 1, POD).only_claim();
    let zones = claim.spec.requirements.iter().find(|each| each.key == joiner_core::labels::ZONE).unwrap();
    assert_eq!(zones.values, ["us-east-1b", "us-east-1c"]);
}

#[test]
fn a_claim_asks_for_no_overhead_that_one_of_its_types_is_spared() {
    let world = World::open().daemon_set("agent", "requests: {cpu: 100m}, nodeSelector: {kubernetes.io/arch: arm64}");
    let world = world.pods("web", 1, "");
    assert_eq!(world.buys(), ["c6g.large"]);
    assert_eq!(world.only_claim().spec.resources.requests.get("cpu").millis(), 500);
}

#[test]
fn a_daemon_set_repels_only_the_pods_that_it_selects() {
    let term = "{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: shy}}}";
    let daemon = format!("affinity: {{podAntiAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: [{term}]}}}}");
    for apps in [["shy", "web"], ["web", "shy"]] {
        let world = World::new().daemon_set("agent", &daemon).pods(apps[0], 1, "").pods(apps[1], 1, "");
        assert_eq!(world.pending_after_plan(), 1, "{apps:?}");
    }
}

#[test]
fn a_daemon_set_with_a_resource_claim_takes_its_room() {
    let daemon = format!("{ONE_CPU}, resourceClaims: [{{name: gpu, resourceClaimTemplateName: gpu}}]");
    assert_eq!(World::new().daemon_set("agent", &daemon).pods("web", 1, POD).buys(), ["c6a.xlarge"]);
}

#[test]
fn a_daemon_known_only_by_its_pods_is_expected_in_the_pools_that_run_it() {
    let kruise = OF_DAEMON_SET.replace("apps/v1", "apps.kruise.io/v1alpha1");
    let mirror = "metadata: {name: proxy-full, ownerReferences: [{apiVersion: v1, kind: Node, name: full, uid: full}]}";
    let in_pool = |pool| format!("metadata: {{labels: {{karpenter.sh/nodepool: {pool}}}}}");
    for metadata in [&kruise, mirror] {
        for (pool, bought) in [("general", "c6a.xlarge"), ("other", "c6a.large")] {
            let world = World::new().node("full", 'a', "1", &in_pool(pool)).node("tiny", 'a', "1", &in_pool("general"));
            let world = world.bound("agent", 1, "full", &format!("{ONE_CPU}, {metadata}"));
            assert_eq!(world.pods("web", 1, POD).buys(), [bought], "{metadata} in {pool}");
        }
    }
}
