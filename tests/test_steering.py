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


def held_nodes(sandbox):
    nodes = sandbox.kube.list("nodes")
    return [name_of(each) for each in nodes if HELD in each["metadata"].get("annotations", {})]


def pod_patches(sandbox):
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
    assert pod_patches(sandbox).count(200) >= 4
    wait_for(lambda: not held_nodes(sandbox), "every node to open")
    for node in sandbox.kube.list("nodes"):
        assert not node["spec"].get("unschedulable") and not node["spec"].get("taints")


@pytest.mark.parameters(Steering="off")
def test_without_steering_every_pod_still_runs(sandbox):
    apply_a_tight_fit(sandbox)
    wait_until_all_run(sandbox)
    assert pod_patches(sandbox) == []


def test_every_pod_runs_where_patches_are_refused(sandbox):
    role = sandbox.kube.get("clusterroles", "joiner:steering")
    sandbox.kube.patch("clusterroles", name_of(role), {"rules": []})
    try:
        apply_a_tight_fit(sandbox)
        wait_until_all_run(sandbox)
        assert set(pod_patches(sandbox)) == {403}
    finally:
        sandbox.kube.patch("clusterroles", name_of(role), {"rules": role["rules"]})


def test_a_users_cordon_outlasts_the_hold(sandbox):
    sandbox.kubelet.settings.never_ready = True
    sandbox.kube.apply(node_class(), node_pool(), deployment())
    (node,) = wait_for(lambda: held_nodes(sandbox), "a held node")
    sandbox.kube.kubectl("cordon", node)
    sandbox.kubelet.settings.never_ready = False
    wait_until_running(sandbox)
    assert node not in held_nodes(sandbox)
    assert sandbox.kube.get("nodes", node)["spec"]["unschedulable"]
    assert pods(sandbox)[0]["spec"]["nodeName"] != node
    assert pod_patches(sandbox) == [], "a pod without rivals needs no toleration"


def test_pods_under_a_zone_spread_land_as_planned(sandbox):
    def spread(app, cpu):
        rule = {"topologyKey": "topology.kubernetes.io/zone", "maxSkew": 1}
        rule |= {"whenUnsatisfiable": "DoNotSchedule"}
        rule |= {"labelSelector": {"matchLabels": {"app": app}}}
        return deployment(app, 6, cpu=cpu, topologySpreadConstraints=[rule])

    sandbox.kube.apply(node_class(), spread("small", "600m"), spread("big", "1300m"))
    wait_for(lambda: len(sandbox.kube.list("pods")) == 12, "twelve pods")
    sandbox.kube.apply(node_pool(types=["c6a.large"]))
    for app in ("small", "big"):
        wait_until_running(sandbox, 6, app)
    launched_in_all(sandbox, 6)
    wait_for(lambda: not held_nodes(sandbox), "every node to open")


def test_pods_that_wait_for_their_victims_leave_the_victims_new_nodes_alone(sandbox):
    web = deployment("web", 9, cpu="600m")
    # The new nodes are ready before the victims have stopped.
    web["spec"]["template"]["metadata"]["annotations"] = {"sandbox.joiner/stop-seconds": "8"}
    urgent = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "value": 1000}
    urgent["metadata"] = {"name": "urgent"}
    sandbox.kube.apply(node_class(), node_pool(types=["c6a.large"]), urgent, web)
    wait_until_running(sandbox, 9)
    launched_in_all(sandbox, 3)
    wait_for(lambda: not held_nodes(sandbox), "every node to open")

    sandbox.kube.apply(deployment("urgent", 3, cpu="1800m", priorityClassName="urgent"))
    wait_until_running(sandbox, 3, "urgent")
    wait_until_running(sandbox, 9)
    launched_in_all(sandbox, 6)
