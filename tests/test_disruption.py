"""Nodes that are removed or replaced by choice."""

import pytest
from manifests import budget, deployment, node_class, node_pool
from observe import (
    age_claims,
    condition,
    name_of,
    pods,
    wait_for_condition,
    wait_until_running,
)

from joiner_sandbox.waiting import holds, wait_for

CONSOLIDATING = {"consolidateAfter": "0s", "budgets": [{"nodes": "100%"}]}
DRIFT_ONLY = {"consolidateAfter": "Never", "budgets": [{"nodes": "1"}]}
PATIENCE_SECONDS = 150


@pytest.fixture(autouse=True)
def nothing_is_refused(sandbox):
    yield
    assert [each for each in sandbox.logs("disruption") if each.get("level") == "ERROR"] == []
    assert 403 not in {each.get("responseStatus", {}).get("code") for each in sandbox.logs("audit")}


def start(sandbox, *workloads, pool=None):
    """Runs the workloads on nodes that nothing disturbs yet, and returns their names."""
    sandbox.kube.apply(node_class(), *workloads)
    total = sum(each["spec"]["replicas"] for each in workloads)
    wait_for(lambda: len(sandbox.kube.list("pods")) == total, "every pod")
    sandbox.kube.apply(pool or node_pool())
    for each in workloads:
        wait_until_running(sandbox, each["spec"]["replicas"], name_of(each))
    for claim in sandbox.kube.list("nodeclaims"):
        wait_for_condition(sandbox, "nodeclaims", name_of(claim), "Ready")
    age_claims(sandbox)
    return nodes(sandbox)


def allow(sandbox, disruption):
    sandbox.kube.patch("nodepools", "default", {"spec": {"disruption": disruption}})


def drift(sandbox):
    template = {"metadata": {"labels": {"edition": "second"}}}
    sandbox.kube.patch("nodepools", "default", {"spec": {"template": template}})


def nodes(sandbox):
    return [name_of(node) for node in sandbox.kube.list("nodes")]


def tainted(sandbox):
    return [
        name_of(node)
        for node in sandbox.kube.list("nodes")
        if any(each["key"] == "karpenter.sh/disrupted" for each in node["spec"].get("taints", []))
    ]


def alive(sandbox):
    return [each.instance_type for each in sandbox.aws.instances() if each.alive]


def eventually(check, what):
    return wait_for(check, what, PATIENCE_SECONDS)


def evictions(sandbox):
    """The pods' names. Two invocations that overlap may both evict one."""
    return {
        each["objectRef"]["name"]
        for each in sandbox.logs("audit")
        if each.get("objectRef", {}).get("subresource") == "eviction"
        and each["responseStatus"]["code"] < 300
    }


def logged(sandbox, message):
    return [each for each in sandbox.logs("disruption") if each.get("message") == message]


def test_a_large_node_is_split_and_its_pods_land_as_planned(sandbox):
    # A c6a.large holds one of each. Two small pods together would leave a big one without room.
    workloads = deployment("small", 3, cpu="600m"), deployment("big", 3, cpu="1300m")
    start(sandbox, *workloads, pool=node_pool(types=["c6a.2xlarge"]))
    sandbox.kube.apply(node_pool(types=["c6a.large", "c6a.2xlarge"], disruption=CONSOLIDATING))
    eventually(lambda: alive(sandbox) == ["c6a.large"] * 3, "three small nodes alone")
    for app in ("small", "big"):
        wait_until_running(sandbox, 3, app)
        assert len({each["spec"]["nodeName"] for each in pods(sandbox, app)}) == 3
    assert (len(sandbox.aws.instances()), len(evictions(sandbox))) == (4, 6)
    (move,) = logged(sandbox, "commit the move")
    assert move["reason"] == "Underutilized" and move["saving_per_hour"] > 0


def test_a_pod_that_comes_and_goes_between_two_sweeps_keeps_its_node_from_looking_quiet(sandbox):
    pool = node_pool(disruption={"consolidateAfter": "1h"})
    (node,) = start(sandbox, deployment(), pool=pool)

    def last_change():
        assert sandbox.functions.sweep("disruption").error is None
        return sandbox.kube.list("nodeclaims")[0]["status"].get("lastPodEventTime")

    before = wait_for(last_change, "the first pass")
    holds(lambda: last_change() == before, "a quiet node", 2)
    sandbox.functions.pause("disruption")
    wait_for(lambda: not sandbox.functions.running("disruption"), "disruption to rest")
    spec = {"nodeName": node, "containers": [{"name": "job", "image": "pause"}]}
    sandbox.kube.apply(
        {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "job"}, "spec": spec}
    )
    sandbox.kube.delete("pods", "job")
    wait_for(lambda: not sandbox.kube.get("pods", "job"), "the job to go")
    wait_for(lambda: last_change() > before, "the job to be noticed")


def test_drift_waits_for_a_pod_budget_and_starts_an_only_pods_successor_first(sandbox):
    pool = node_pool()
    pool["metadata"]["annotations"] = {"joiner/surge-single-replicas": "true"}
    (old,) = start(sandbox, deployment(), pool=pool)
    sandbox.kube.apply(budget("web", maxUnavailable=0))
    drift(sandbox)
    allow(sandbox, DRIFT_ONLY)

    def is_blocked():
        sandbox.functions.sweep("disruption")
        events = sandbox.kube.list("events", fields="reason=DisruptionBlocked")
        return any("Pdb prevents" in each["message"] for each in events)

    wait_for(is_blocked, "an event that names the budget", every=1)
    assert tainted(sandbox) == []
    sandbox.kube.delete("poddisruptionbudgets", "web")
    sandbox.functions.sweep("disruption")
    serving = set()

    def is_replaced():
        ready = [each for each in pods(sandbox) if condition(each, "Ready").get("status") == "True"]
        serving.add(sum("deletionTimestamp" not in each["metadata"] for each in ready))
        return old not in nodes(sandbox)

    eventually(is_replaced, "the old node to go")
    assert serving == {1, 2}
    assert len(sandbox.aws.instances()) == 2
    assert sandbox.kube.list("nodes")[0]["metadata"]["labels"]["edition"] == "second"
    assert sandbox.kube.get("deployments", "web")["metadata"]["generation"] == 1


def test_an_instance_outside_its_classes_subnets_has_drifted_and_no_other(sandbox):
    start(sandbox, deployment())
    sandbox.functions.sweep("disruption")
    (claim,), (instance,) = sandbox.kube.list("nodeclaims"), sandbox.aws.instances()
    assert not condition(claim, "Drifted")
    others = [{"id": each.id} for each in sandbox.aws.subnets() if each.id != instance.subnet_id]
    sandbox.kube.apply(node_class(subnetSelectorTerms=others))
    found = eventually(
        lambda: condition(sandbox.kube.get("nodeclaims", name_of(claim)), "Drifted"), "drift"
    )
    assert found["reason"] == "SubnetDrift"


@pytest.mark.parameters(StaticCapacity="on")
def test_a_static_pool_follows_its_replicas(sandbox):
    sandbox.kube.apply(node_class(), node_pool(replicas=2))
    eventually(lambda: len(nodes(sandbox)) == 2, "two nodes")
    for sweep in [sandbox.functions.sweep_async("disruption") for _ in range(2)]:
        sweep.result()
    sandbox.kube.apply(node_pool(replicas=1))
    eventually(lambda: len(sandbox.kube.list("nodeclaims")) == 1, "one claim")
    assert (alive(sandbox), len(sandbox.aws.instances())) == (["c6a.large"], 2)
