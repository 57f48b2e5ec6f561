"""From a pending pod to a running node."""

import pytest
from manifests import (
    CAPACITY_TYPE,
    INSTANCE_TYPE,
    NODE_POOL,
    ZONE,
    daemon_set,
    deployment,
    node_class,
    node_pool,
)
from observe import (
    condition,
    launched_in_all,
    name_of,
    pods,
    sweep,
    wait_until_running,
)

from joiner_sandbox.waiting import wait_for


def test_a_cluster_with_no_nodes_gets_one_that_holds_its_pod_and_daemons(sandbox):
    assert sandbox.kube.list("nodes") == []
    sandbox.kube.apply(
        node_class(), node_pool(), daemon_set("agent", cpu="600m"), deployment(cpu="1500m")
    )
    wait_until_running(sandbox)
    wait_until_running(sandbox, app="agent")

    (instance,) = launched_in_all(sandbox, 1)
    (claim,) = sandbox.kube.list("nodeclaims")
    (node,) = sandbox.kube.list("nodes")
    assert instance.instance_type == "c6a.xlarge"
    assert (
        claim["status"]["providerID"]
        == node["spec"]["providerID"]
        == f"aws:///{instance.zone}/{instance.id}"
    )
    assert claim["status"]["nodeName"] == name_of(node)
    assert {
        condition(claim, kind)["status"]
        for kind in ("Launched", "Registered", "Initialized", "Ready")
    } == {"True"}
    labels = {
        NODE_POOL: "default",
        INSTANCE_TYPE: "c6a.xlarge",
        ZONE: instance.zone,
        CAPACITY_TYPE: "on-demand",
        "karpenter.sh/registered": "true",
        "karpenter.sh/initialized": "true",
    }
    assert labels.items() <= node["metadata"]["labels"].items()
    assert "karpenter.sh/termination" in node["metadata"]["finalizers"]
    tags = {
        NODE_POOL: "default",
        "karpenter.sh/nodeclaim": name_of(claim),
        "kubernetes.io/cluster/sandbox": "owned",
    }
    assert tags.items() <= instance.tags.items()
    assert [each for each in sandbox.functions.invocations() if each.error] == []
    assert "managedFields" not in claim["metadata"]
    assert 403 not in {each.get("responseStatus", {}).get("code") for each in sandbox.logs("audit")}


def test_pods_that_preempt_cause_launches_only_for_their_victims(sandbox):
    urgent = {"kind": "PriorityClass", "metadata": {"name": "urgent"}, "value": 1000}
    sandbox.kube.apply(
        urgent | {"apiVersion": "scheduling.k8s.io/v1"},
        node_class(),
        node_pool(types=["c6a.large"]),
        deployment(replicas=9, cpu="600m"),
    )
    wait_until_running(sandbox, 9)
    launched_in_all(sandbox, 3)

    sandbox.kube.apply(deployment("urgent", 3, cpu="1800m", priorityClassName="urgent"))
    wait_until_running(sandbox, 3, app="urgent")
    wait_until_running(sandbox, 9)
    launched_in_all(sandbox, 6)


@pytest.mark.parameters(Watcher="off")
def test_the_sweeps_alone_provision(sandbox):
    sandbox.kube.apply(node_class(), node_pool(), deployment())
    wait_for(lambda: sweep(sandbox) or pods(sandbox), "a running pod")
    launched_in_all(sandbox, 1)
    assert sandbox.functions.invocations("watcher") == []


@pytest.mark.parameters(Mode="observe")
def test_observing_changes_nothing(sandbox):
    sandbox.kube.apply(node_class(), node_pool(), deployment())
    wait_for(
        lambda: any(condition(pod, "PodScheduled") for pod in pods(sandbox, phase="Pending")),
        "a pending pod",
    )
    launched_in_all(sandbox, 0)
    assert sandbox.kube.list("nodeclaims") == []
    assert condition(sandbox.kube.get("ec2nodeclasses", "default"), "SubnetsReady") == {}
    changes = {
        call.action
        for call in sandbox.aws.calls()
        if not call.action.partition(":")[2].startswith(("Describe", "Get", "List"))
    }
    assert changes <= {
        "logs:PutLogEvents",
        "sqs:SendMessage",
        "sqs:ReceiveMessage",
        "sqs:DeleteMessage",
        "sqs:DeleteMessageBatch",
    }
