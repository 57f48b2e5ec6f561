"""Nodes that leave, and what happens to their pods."""

import socket

from manifests import budget, daemon_set, deployment, node_class, node_pool
from observe import condition, pods, wait_for_warning, wait_until_running

from joiner_sandbox.waiting import holds, wait_for

METRICS = (
    "karpenter_nodes_drained_total",
    "karpenter_nodes_termination_duration_seconds",
    "karpenter_nodes_lifetime_duration_seconds",
)


def home_of(sandbox, app="web"):
    """The names of the node that the app runs on, and of its claim."""
    wait_until_running(sandbox, app=app)
    node = pods(sandbox, app)[0]["spec"]["nodeName"]
    (claim,) = sandbox.kube.get("nodes", node)["metadata"]["ownerReferences"]
    return node, claim["name"]


def is_untouched(sandbox, app, node):
    return any(
        pod["spec"]["nodeName"] == node and "deletionTimestamp" not in pod["metadata"]
        for pod in pods(sandbox, app)
    )


def wait_until_gone(sandbox, node, claim):
    wait_for(lambda: sandbox.kube.get("nodes", node) is None, "the node to go")
    wait_for(lambda: sandbox.kube.get("nodeclaims", claim) is None, "the claim to go")


def states(sandbox):
    return [instance.state for instance in sandbox.aws.instances()]


def samples(sandbox, metric):
    return [entry[metric] for entry in sandbox.logs("termination") if metric in entry]


def reasons(sandbox, app):
    events = sandbox.kube.list("events", fields="involvedObject.kind=Pod,source=joiner")
    return {each["reason"] for each in events if each["involvedObject"]["name"].startswith(app)}


def test_a_deleted_nodes_pod_runs_until_its_one_replacement_is_ready(sandbox):
    sandbox.kube.apply(node_class(), node_pool(), deployment())
    node, claim = home_of(sandbox)
    sandbox.kubelet.settings.never_ready = True
    sandbox.kube.kubectl("delete", "node", node, "--wait=false")

    wait_for_warning(sandbox, "Node", node, "waiting for a replacement node: default/web-")
    wait_for(lambda: len(sandbox.kube.list("nodes")) == 2, "a replacement")
    holds(lambda: is_untouched(sandbox, "web", node), "the pod runs on", 3)
    closed = sandbox.kube.get("nodes", node)
    assert {"key": "karpenter.sh/disrupted", "effect": "NoSchedule"} in closed["spec"]["taints"]
    assert "node.kubernetes.io/exclude-from-external-load-balancers" in closed["metadata"]["labels"]

    sandbox.kubelet.settings.never_ready = False
    wait_until_gone(sandbox, node, claim)
    assert home_of(sandbox)[0] != node
    assert states(sandbox) == ["terminated", "running"]
    assert "Evicted" in reasons(sandbox, "web")
    wait_for(lambda: samples(sandbox, METRICS[-1]), "the metrics")
    assert sandbox.functions.sweep("termination").error is None
    assert [len(samples(sandbox, metric)) for metric in METRICS] == [1, 1, 1]


def test_a_grace_period_overrides_a_budget_and_do_not_disrupt(sandbox):
    web, job = (deployment(name, terminationGracePeriodSeconds=2) for name in ("web", "job"))
    job["spec"]["template"]["metadata"]["annotations"] = {"karpenter.sh/do-not-disrupt": "true"}
    pool = node_pool(template={"terminationGracePeriod": "12s"})
    sandbox.kube.apply(node_class(), pool, web, job, budget("web", maxUnavailable=0))
    node, claim = home_of(sandbox)
    assert home_of(sandbox, "job")[0] == node
    sandbox.kube.delete("nodeclaims", claim)

    apps = ("web", "job")
    holds(lambda: all(is_untouched(sandbox, app, node) for app in apps), "both run on", 5)
    wait_for_warning(sandbox, "Node", node, "protected by do-not-disrupt: default/job-")
    wait_until_gone(sandbox, node, claim)
    for app in apps:
        assert reasons(sandbox, app) & {"Evicted", "Disrupted"} == {"Disrupted"}
        assert home_of(sandbox, app)[0] != node
    assert states(sandbox) == ["terminated", "running"]


def test_the_instance_and_its_storage_driver_run_until_a_volume_has_detached(sandbox):
    driver = daemon_set("csi", "10m")
    registry = {"name": "registry", "hostPath": {"path": "/var/lib/kubelet/plugins_registry/"}}
    driver["spec"]["template"]["spec"]["volumes"] = [registry]
    sandbox.kube.apply(node_class(), node_pool(), deployment(), driver)
    node, claim = home_of(sandbox)
    wait_until_running(sandbox, app="csi")
    source = {"persistentVolumeName": "data"}
    sandbox.kube.apply(
        {
            "apiVersion": "storage.k8s.io/v1",
            "kind": "VolumeAttachment",
            "metadata": {"name": "data"},
            "spec": {"attacher": "ebs.csi.aws.com", "nodeName": node, "source": source},
        }
    )
    sandbox.kube.delete("nodes", node)

    wait_for_warning(sandbox, "Node", node, "kept until volumes detach: default/csi-")
    assert not is_untouched(sandbox, "web", node)
    holds(lambda: is_untouched(sandbox, "csi", node), "the driver runs on", 3)
    assert condition(sandbox.kube.get("nodeclaims", claim), "InstanceTerminating") == {}
    assert states(sandbox)[0] == "running"

    sandbox.kube.delete("volumeattachments", "data")
    wait_until_gone(sandbox, node, claim)
    assert states(sandbox)[0] == "terminated"


def test_a_hanging_eviction_and_a_refused_termination_are_named_in_events(sandbox):
    sandbox.kube.apply(node_class(), node_pool(), deployment())
    node, claim = home_of(sandbox)
    sandbox.aws.fail_next("ec2:TerminateInstances", 100, code="OperationNotPermitted", status=400)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods/eviction"]}
        webhook = {
            "name": "silent.example.com",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": 30,
            "clientConfig": {"url": f"https://127.0.0.1:{silent.getsockname()[1]}"},
            "rules": [{**rule, "operations": ["CREATE"]}],
        }
        sandbox.kube.apply(
            {
                "apiVersion": "admissionregistration.k8s.io/v1",
                "kind": "ValidatingWebhookConfiguration",
                "metadata": {"name": "silent"},
                "webhooks": [webhook],
            }
        )
        try:
            sandbox.kube.delete("nodeclaims", claim)
            wait_for_warning(sandbox, "Node", node, "no answer in time")
            assert is_untouched(sandbox, "web", node)
        finally:
            sandbox.kube.delete("validatingwebhookconfigurations", "silent")

    for kind, name in (("Node", node), ("NodeClaim", claim)):
        wait_for_warning(sandbox, kind, name, "OperationNotPermitted")
    sandbox.aws.clear_faults()
    wait_until_gone(sandbox, node, claim)
