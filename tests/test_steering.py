"""Pods land on the nodes that were planned for them."""

import pytest
from manifests import deployment, node_class, node_pool
from observe import (
    launched_in_all,
    name_of,
    pods,
    wait_until_running,
)

from joiner_sandbox.waiting import wait_for

HELD = "joiner/held-until"


def apply_a_tight_fit(sandbox):
    """Each node holds one big pod and one small one. Two small ones together would strand a big."""
    workloads = deployment("small", 3, cpu="600m"), deployment("big", 3, cpu="1300m")
    sandbox.kube.apply(node_class(), *workloads)
    wait_for(lambda: len(sandbox.kube.list("pods")) == 6, "six pods")
    sandbox.kube.apply(node_pool(types=["c6a.large"]))


def wait_until_all_run(sandbox):
    for app in ("small", "big"):
        wait_until_running(sandbox, 3, app)


def nominations(sandbox):
    targets = (
        (entry["objectRef"], entry["responseStatus"]["code"])
        for entry in sandbox.logs("audit")
        if entry["verb"] == "patch"
    )
    return [code for target, code in targets if target["resource"] == "pods"]


def test_a_tight_plan_survives_the_scheduler(sandbox):
    apply_a_tight_fit(sandbox)
    wait_until_all_run(sandbox)
    launched_in_all(sandbox, 3)
    assert nominations(sandbox).count(200) >= 6
    for node in sandbox.kube.list("nodes"):
        assert HELD not in node["metadata"]["annotations"]
        assert not node["spec"].get("unschedulable") and not node["spec"].get("taints")


@pytest.mark.parameters(Steering="off")
def test_without_steering_every_pod_still_runs(sandbox):
    apply_a_tight_fit(sandbox)
    wait_until_all_run(sandbox)
    assert nominations(sandbox) == []


def test_every_pod_runs_where_nominations_are_refused(sandbox):
    role = sandbox.kube.get("clusterroles", "joiner:steering")
    sandbox.kube.patch("clusterroles", name_of(role), {"rules": []})
    try:
        apply_a_tight_fit(sandbox)
        wait_until_all_run(sandbox)
        assert set(nominations(sandbox)) == {403}
    finally:
        sandbox.kube.patch("clusterroles", name_of(role), {"rules": role["rules"]})


def test_a_users_cordon_outlasts_the_hold(sandbox):
    sandbox.kubelet.settings.never_ready = True
    sandbox.kube.apply(node_class(), node_pool(), deployment())

    def held():
        nodes = sandbox.kube.list("nodes")
        return [name_of(each) for each in nodes if HELD in each["metadata"].get("annotations", {})]

    (node,) = wait_for(held, "a held node")
    sandbox.kube.kubectl("cordon", node)
    sandbox.kubelet.settings.never_ready = False
    wait_until_running(sandbox)
    assert node not in held()
    assert sandbox.kube.get("nodes", node)["spec"]["unschedulable"]
    assert pods(sandbox)[0]["spec"]["nodeName"] != node
    assert len(nominations(sandbox)) <= 1, "the pod was nominated to the cordoned node"


def test_a_stale_nomination_is_cleared_unless_it_is_a_preemption(sandbox):
    sandbox.kube.apply(deployment(replicas=2, schedulerName="absent"))
    wait_for(lambda: len(pods(sandbox, phase="Pending")) == 2, "two pods")
    ours, theirs = map(name_of, pods(sandbox, phase="Pending"))
    for name, manager in ((ours, "joiner"), (theirs, "kube-scheduler")):
        patch = '{"status": {"nominatedNodeName": "gone"}}'
        options = "--subresource=status", f"--field-manager={manager}"
        sandbox.kube.kubectl("patch", "pod", name, *options, "--patch", patch)
        entries = sandbox.kube.get("pods", name)["metadata"]["managedFields"]
        backdated = [entry | {"time": "2020-01-01T00:00:00Z"} for entry in entries]
        # The API server drops a write that changes nothing but those times.
        metadata = {"managedFields": backdated, "annotations": {"backdated": "true"}}
        sandbox.kube.patch("pods", name, {"metadata": metadata})
    sandbox.functions.sweep("lifecycle")
    statuses = (sandbox.kube.get("pods", name)["status"] for name in (ours, theirs))
    assert [each.get("nominatedNodeName") for each in statuses] == [None, "gone"]
