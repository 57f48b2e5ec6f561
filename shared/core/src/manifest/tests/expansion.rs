use k8s_openapi::api::core::v1::Taint;

use super::*;

fn pod(name: &str, (kind, owner): (&str, &str)) -> Value {
    let owners = json!([{"apiVersion": "apps/v1", "kind": kind, "name": owner, "uid": "1", "controller": true}]);
    json!({"apiVersion": "v1", "kind": "Pod", "spec": {"nodeName": "one", "containers": [{"name": "main"}]},
           "metadata": {"name": name, "ownerReferences": owners, "labels": {"pod-template-hash": "5d9"}}})
}

fn database() -> Value {
    workload("StatefulSet", "db", json!({"replicas": 3, "volumeClaimTemplates": [{"metadata": {"name": "data"}}]}))
}

#[test]
fn a_job_runs_as_many_pods_as_it_may_and_needs() {
    for (spec, status, pods) in [
        (json!({}), json!({}), 1),
        (json!({"parallelism": 5}), json!({}), 5),
        (json!({"parallelism": 5, "completions": 3}), json!({}), 3),
        (json!({"parallelism": 5, "completions": 9}), json!({"succeeded": 7}), 2),
        (json!({"parallelism": 5}), json!({"succeeded": 1}), 0),
        (json!({"suspend": true}), json!({}), 0),
        (json!({}), json!({"conditions": [{"type": "Failed", "status": "True"}]}), 0),
    ] {
        let mut job = workload("Job", "run", spec);
        job["status"] = status;
        assert_eq!(apply(std::slice::from_ref(&job)).pods.len(), pods, "{job}");
    }
}

#[test]
fn a_dump_adds_only_the_missing_replicas_in_the_running_revision() {
    let mut set = workload("ReplicaSet", "web-5d9", json!({"replicas": 3}));
    set["metadata"]["ownerReferences"] = json!([{"kind": "Deployment", "name": "web"}]);
    let (running, mut failed) = (pod("a", ("ReplicaSet", "web-5d9")), pod("b", ("ReplicaSet", "web-5d9")));
    failed["status"] = json!({"phase": "Failed"});
    let snapshot = apply(&[workload("Deployment", "web", json!({"replicas": 3})), set, running, failed]);
    assert_eq!(pending(&snapshot), ["web-0", "web-1"]);
    assert_eq!(snapshot.pods[2].labels["pod-template-hash"], "5d9");
}

#[test]
fn files_are_laid_over_a_cluster() {
    let logs = workload("DaemonSet", "logs", json!({}));
    let base = Base { snapshot: apply(&[logs.clone(), pod("db-1", ("StatefulSet", "db"))]), ..Base::default() };
    let snapshot = apply_text(&json!([logs, database()]).to_string(), Some(base)).unwrap().snapshot;
    assert_eq!((pending(&snapshot), snapshot.daemon_sets.len()), (vec!["db-0", "db-2"], 1));
    assert!(snapshot.volumes.needs(&snapshot.pods[1]).unwrap_err().contains("has no class"));
}

#[test]
fn workloads_of_one_name_get_distinct_pods() {
    let snapshot = apply(&[workload("Job", "db", json!({})), database()]);
    assert_eq!(pending(&snapshot), ["db-0", "db-1", "db-2", "db-3"]);
    assert_eq!(snapshot.pods[3].labels["job-name"], "db");
}

#[test]
fn each_stateful_pod_gets_its_own_claim_of_the_default_class() {
    let class = json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "provisioner": "disk.example",
        "metadata": {"name": "fast", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}});
    for (objects, driver) in [(vec![database(), class], "disk.example"), (vec![database()], "ebs.csi.aws.com")] {
        let snapshot = apply(&objects);
        let attached: Vec<_> =
            snapshot.volumes.attachments(&snapshot.pods[2]).map(|it| (it.claim, it.driver)).collect();
        assert_eq!(attached, [("data-db-2", driver)]);
    }
}

#[test]
fn stateful_pods_get_their_ordinal_labels_where_something_names_them() {
    let mut set = database();
    set["spec"]["ordinals"] = json!({"start": 5});
    set["spec"]["template"]["spec"]["topologySpreadConstraints"] =
        json!([{"matchLabelKeys": ["apps.kubernetes.io/pod-index"]}]);
    assert_eq!(apply(&[set]).pods[1].labels["apps.kubernetes.io/pod-index"], "6");
}

#[test]
fn admission_fills_in_requests_overhead_and_tolerations() {
    let mut web = workload("Deployment", "web", json!({"template": {"spec": {"runtimeClassName": "kata"}}}));
    web["spec"]["template"]["spec"]["containers"][0]["resources"] = json!({"limits": {"cpu": 2, "nvidia.com/gpu": 1}});
    let range = json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "usual"},
        "spec": {"limits": [{"type": "Container", "defaultRequest": {"cpu": 1}, "default": {"memory": "1k"}}]}});
    let runtime = json!({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "kata"},
        "overhead": {"podFixed": {"cpu": "250m"}}, "scheduling": {"tolerations": [{"key": "kata"}]}});
    let pod = &apply(&[web, range, runtime]).pods[0];
    assert_eq!((pod.requests().get("cpu").millis(), pod.requests().get("memory").units()), (2250, 1000));
    let tolerates = |key: &str| {
        pod.needs.node.tolerates(&Taint { key: key.into(), effect: "NoSchedule".into(), ..Taint::default() })
    };
    assert_eq!(["nvidia.com/gpu", "kata", "other"].map(tolerates), [true, true, false]);
}

#[test]
fn an_unbound_pod_waits_unless_gated_or_finished() {
    let mut pods = ["waits", "gated", "done"].map(|name| pod(name, ("ReplicaSet", "web")));
    pods.iter_mut().for_each(|pod| pod["spec"]["nodeName"] = Value::Null);
    pods[1]["spec"]["schedulingGates"] = json!([{"name": "quota"}]);
    pods[2]["status"] = json!({"phase": "Succeeded"});
    assert_eq!(pending(&apply(&pods)), ["waits"]);
}
