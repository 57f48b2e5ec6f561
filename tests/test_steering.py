"""Pods land on the nodes that were planned for them."""

import time

import pytest
from manifests import daemon_set, deployment, node_class, node_pool
from observe import (
    condition,
    launched_in_all,
    name_of,
    pods,
    wait_for_condition,
    wait_until_running,
)

from joiner_sandbox.waiting import wait_for

HELD = "joiner/held-until"
MISSING = "joiner/missing-daemonsets"
NO_ROOM = "joiner/daemonset-without-room"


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


def test_pending_pods_do_not_take_the_room_of_a_late_daemon(sandbox):
    """The pool has one node, and it holds a fourth pod only in the daemon's place."""
    kube = sandbox.kube
    refused = daemon_set("agent", "500m", serviceAccountName="absent")
    kube.apply(node_class(), refused, deployment("web", 4, cpu="400m"))
    kube.apply(node_pool(types=["c6a.large"], limits={"cpu": "2"}))

    def awaits_the_daemon():
        states = (condition(each, "Initialized") for each in kube.list("nodeclaims"))
        return any("default/agent" in each.get("message", "") for each in states)

    wait_for(awaits_the_daemon, "a node that waits for the daemon")
    # Longer than a node waits for a DaemonSet that has failed others.
    time.sleep(25)
    assert [pod["spec"].get("nodeName") for pod in pods(sandbox, phase="Pending")] == [None] * 4
    template = {"spec": {"serviceAccountName": "default", "serviceAccount": "default"}}
    kube.patch("daemonsets", "agent", {"spec": {"template": template}})
    wait_until_running(sandbox, 1, "agent")
    wait_until_running(sandbox, 3, "web")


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


def test_a_node_that_a_tolerant_pod_reached_first_is_never_held(sandbox):
    sandbox.functions.pause("lifecycle")
    wait_for(lambda: not sandbox.functions.running("lifecycle"), "lifecycle to rest")
    tolerant = deployment(tolerations=[{"operator": "Exists"}])
    sandbox.kube.apply(node_class(), node_pool(), daemon_set("agent", "100m"), tolerant)
    wait_until_running(sandbox)
    sandbox.functions.resume("lifecycle")
    wait_until_running(sandbox, 1, "agent")
    (claim,) = map(name_of, sandbox.kube.list("nodeclaims"))
    wait_for_condition(sandbox, "nodeclaims", claim, "Initialized")
    (node,) = sandbox.kube.list("nodes")
    assert not {HELD, "joiner/opened-at"} & node["metadata"]["annotations"].keys()

    def annotations():
        sandbox.functions.sweep("lifecycle")
        return sandbox.kube.get("nodeclaims", claim)["metadata"]["annotations"]

    wait_for(lambda: MISSING not in annotations(), "the claim to note that its daemon came")


@pytest.mark.parameters(Steering="off")
def test_a_daemon_that_comes_after_its_room_is_taken_marks_the_node_for_replacement(sandbox):
    kube = sandbox.kube
    kube.apply(node_class(), daemon_set("agent", "500m", serviceAccountName="absent"))
    kube.apply(
        deployment("web", 4, cpu="400m"), node_pool(types=["c6a.large"], limits={"cpu": "2"})
    )
    wait_until_running(sandbox, 4)
    template = {"spec": {"serviceAccountName": "default", "serviceAccount": "default"}}
    kube.patch("daemonsets", "agent", {"spec": {"template": template}})

    def annotations():
        sandbox.functions.sweep("lifecycle")
        return kube.list("nodeclaims")[0]["metadata"]["annotations"]

    wait_for(lambda: annotations().get(NO_ROOM) == "default/agent", "the claim's mark", every=1)
    kube.patch("deployments", "web", {"spec": {"replicas": 3}})
    wait_until_running(sandbox, 1, "agent")
    wait_for(lambda: not {MISSING, NO_ROOM} & annotations().keys(), "the mark to go", every=1)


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
