"""The features that a parameter turns on, with their rights and Kubernetes' own controllers."""

import json
from collections import Counter

import pytest
from command import joiner
from manifests import ZONE, deployment, node_class, node_pool
from observe import (
    condition,
    launched_in_all,
    name_of,
    pods,
    wait_for_condition,
    wait_until_running,
)
from stored import abridge_catalog

from joiner_sandbox.sandbox import Options, Sandbox
from joiner_sandbox.waiting import wait_for

SPREAD = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}
GATES = ("CapacityBuffer", "NodeClassCEL", "NodeRepair", "RebootForRepair")
PARAMETERS = dict.fromkeys(GATES, "on") | {"IgnoreDraRequests": "off"}
DRIVER = "gpu.nvidia.com"
COST = "controller.kubernetes.io/pod-deletion-cost"


@pytest.fixture(scope="module")
def own_sandbox(tmp_path_factory):
    """Its own, since IAM's rights are those of a sandbox's start."""
    with Sandbox(tmp_path_factory.mktemp("optional"), Options(PARAMETERS)) as sandbox:
        abridge_catalog(sandbox, ("c6a", "g4dn"))
        yield sandbox


@pytest.fixture
def sandbox(own_sandbox):
    own_sandbox.reset()
    return own_sandbox


def resource(kind, name, spec):
    head = {"apiVersion": "resource.k8s.io/v1", "kind": kind}
    return head | {"metadata": {"name": name}, "spec": spec}


def publish_gpu(sandbox, node):
    pool = {"name": node, "generation": 1, "resourceSliceCount": 1}
    spec = {"driver": DRIVER, "nodeName": node, "pool": pool, "devices": [{"name": "gpu-0"}]}
    sandbox.kube.apply(resource("ResourceSlice", node, spec))


def wait_for_nodes(sandbox, count):
    wait_for(lambda: len(sandbox.kube.list("nodes")) == count, f"{count} nodes")
    return [name_of(node) for node in sandbox.kube.list("nodes")]


def test_each_pod_with_a_claim_gets_a_gpu_which_kube_scheduler_allocates(sandbox):
    selector = {"cel": {"expression": f"device.driver == '{DRIVER}'"}}
    devices = {"requests": [{"name": "gpu", "exactly": {"deviceClassName": "gpu"}}]}
    claims = [{"name": "gpu", "resourceClaimTemplateName": "one"}]
    sandbox.kube.apply(
        node_class(),
        node_pool(types=("c6a.large", "g4dn.xlarge")),
        resource("DeviceClass", "gpu", {"selectors": [selector]}),
        resource("ResourceClaimTemplate", "one", {"spec": {"devices": devices}}),
        deployment(resourceClaims=claims),
    )
    [first] = wait_for_nodes(sandbox, 1)
    [claim] = map(name_of, sandbox.kube.list("nodeclaims"))

    def waits():
        return condition(sandbox.kube.get("nodeclaims", claim), "Initialized").get("reason")

    wait_for(lambda: waits() == "ResourceNotRegistered", "the wait for the driver")
    launched_in_all(sandbox, 1)
    publish_gpu(sandbox, first)
    wait_until_running(sandbox)

    # The node has CPU to spare, and no GPU.
    sandbox.kube.apply(deployment(replicas=2, resourceClaims=claims))
    [second] = set(wait_for_nodes(sandbox, 2)) - {first}
    publish_gpu(sandbox, second)
    wait_until_running(sandbox, 2)
    assert {each.instance_type for each in launched_in_all(sandbox, 2)} == {"g4dn.xlarge"}


def test_a_buffer_is_filled_used_by_real_pods_and_filled_again(sandbox):
    target = {"apiGroup": "apps", "kind": "Deployment", "name": "web"}
    buffer = {
        "apiVersion": "autoscaling.x-k8s.io/v1beta1",
        "kind": "CapacityBuffer",
        "metadata": {"name": "spare"},
        "spec": {"scalableRef": target, "replicas": 1},
    }
    sandbox.kube.apply(node_class(), node_pool(types=("c6a.large",)), buffer)
    missing = wait_for_condition(
        sandbox, "capacitybuffers", "spare", "ReadyForProvisioning", "False"
    )
    assert missing["reason"] == "ScalableRefNotFound"
    sandbox.kube.apply(deployment(replicas=0, cpu="1500m"))
    sandbox.functions.sweep("provisioner")
    wait_for_condition(sandbox, "capacitybuffers", "spare", "Provisioning")
    [spare] = wait_for_nodes(sandbox, 1)
    [claim] = map(name_of, sandbox.kube.list("nodeclaims"))
    wait_for_condition(sandbox, "nodeclaims", claim, "Initialized")
    explained = joiner(sandbox, "explain", "capacitybuffer/spare", "-o", "json")
    assert json.loads(explained.stdout)["room"] == {spare: 1}, explained.stderr

    sandbox.kube.apply(deployment(cpu="1500m"))
    wait_until_running(sandbox)
    assert pods(sandbox)[0]["spec"]["nodeName"] == spare
    wait_for_nodes(sandbox, 2)
    launched_in_all(sandbox, 2)


def test_default_spreads_shape_the_plan(sandbox):
    config = {"podTopologySpread": {"defaultConstraints": [SPREAD]}}
    sandbox.redeploy(SchedulerConfig=json.dumps(config))
    sandbox.kube.apply(node_class(), node_pool(), deployment(replicas=3, cpu="100m"))
    wait_until_running(sandbox, 3)
    assert len({each.zone for each in launched_in_all(sandbox, 3)}) == 3


def test_a_node_gets_what_its_types_expressions_come_to(sandbox):
    kubelet = {"maxPods": "vcpus * 4", "kubeReserved": {"cpu": "vcpus * 50"}}
    sandbox.kube.apply(node_class(kubelet=kubelet), node_pool(types=("c6a.xlarge",)), deployment())
    wait_until_running(sandbox)
    [node], [claim] = sandbox.kube.list("nodes"), sandbox.kube.list("nodeclaims")
    for item in node, claim:
        allocatable = item["status"]["allocatable"]
        assert (allocatable["pods"], allocatable["cpu"]) == ("16", "3800m")


def test_a_gpu_fault_is_repaired_by_a_reboot_and_the_pod_comes_back_to_its_node(sandbox):
    sandbox.kube.apply(node_class(), node_pool(disruption={}), deployment())
    wait_until_running(sandbox)
    [before], [claim] = pods(sandbox), map(name_of, sandbox.kube.list("nodeclaims"))
    node = sandbox.kube.get("nodes", before["spec"]["nodeName"])
    fault = {
        "type": "AcceleratedHardwareReady",
        "status": "False",
        "reason": "NvidiaXID46Error",
        "lastTransitionTime": "2020-01-01T00:00:00Z",
    }
    status = {"status": {"conditions": [*node["status"]["conditions"], fault]}}
    sandbox.kube.patch("nodes", name_of(node), status, subresource="status")
    sandbox.functions.sweep("disruption")
    ended = wait_for_condition(sandbox, "nodeclaims", claim, "Rebooting", "False")
    assert ended["reason"] == "RebootSucceeded"
    wait_until_running(sandbox)
    assert name_of(pods(sandbox)[0]) != name_of(before)
    assert [each.reboots for each in launched_in_all(sandbox, 1)] == [1]


def test_a_scale_down_empties_a_node_and_a_users_cost_stays(sandbox):
    sandbox.redeploy(PodDeletionCostManagement="on")
    kept = {"consolidateAfter": "1h"}
    pool = node_pool(types=("c6a.large",), disruption=kept)
    sandbox.kube.apply(node_class(), pool, deployment(replicas=9, cpu="600m"))
    wait_until_running(sandbox, 9)
    wait_for_nodes(sandbox, 3)

    def costs():
        return {
            name_of(pod): pod["metadata"].get("annotations", {}).get(COST) for pod in pods(sandbox)
        }

    sandbox.functions.sweep("disruption")
    wait_for(lambda: sum(map(bool, costs().values())) == 7, "costs on all but the last two pods")
    sandbox.kube.patch("deployments", "web", {"spec": {"replicas": 6}})
    wait_until_running(sandbox, 6)
    assert sorted(Counter(pod["spec"]["nodeName"] for pod in pods(sandbox)).values()) == [3, 3]

    own = next(name for name, cost in costs().items() if cost)
    sandbox.kube.patch("pods", own, {"metadata": {"annotations": {COST: "7"}}})
    sandbox.functions.sweep("disruption")
    assert costs()[own] == "7"
