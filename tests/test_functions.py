"""The rules that every function keeps: leases, wake-ups, batching and metrics."""

import json
from contextlib import suppress
from datetime import UTC, datetime

import pytest
from manifests import deployment, node_class, node_pool
from observe import (
    QUIET_SECONDS,
    condition,
    launched_in_all,
    name_of,
    pods,
    sweep,
    wait_for_condition,
    wait_for_warning,
    wait_until_running,
)

from joiner_sandbox.cluster.kube import KubeError
from joiner_sandbox.waiting import holds, wait_for


def now():
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def lease(name, namespace):
    return {
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"holderIdentity": "other", "leaseDurationSeconds": 3600, "renewTime": now()},
    }


def logged(sandbox, function, message):
    return [entry for entry in sandbox.logs(function) if entry.get("message") == message]


def metric(sandbox, function, name):
    return [entry for entry in sandbox.logs(function) if "_aws" in entry and name in entry]


def ready_pool(sandbox):
    sandbox.kube.apply(node_class(), node_pool())
    sandbox.functions.sweep("housekeeping")
    wait_for_condition(sandbox, "nodepools", "default", "Ready")


def wait_until_unschedulable(sandbox):
    wait_for(
        lambda: any(condition(pod, "PodScheduled") for pod in pods(sandbox, phase="Pending")),
        "an unschedulable pod",
    )


def test_joiner_stands_back_while_karpenter_leads(sandbox):
    ready_pool(sandbox)
    sandbox.kube.apply(lease("karpenter-leader-election", "kube-system"), deployment())
    wait_for(lambda: logged(sandbox, "provisioner", "would create nodeclaim"), "a plan")
    launched_in_all(sandbox, 0)
    assert sandbox.kube.list("nodeclaims") == []
    assert metric(sandbox, "lifecycle", "joiner_standing_back")

    freed = {"spec": {"holderIdentity": ""}}
    sandbox.kube.patch("leases", "karpenter-leader-election", freed, "kube-system")
    sweep(sandbox)
    wait_until_running(sandbox)


def test_a_tenants_lease_of_karpenters_name_stops_nothing(sandbox):
    sandbox.kube.apply(lease("karpenter-leader-election", "default"))
    sandbox.kube.apply(node_class(), node_pool(), deployment())
    wait_until_running(sandbox)
    sweep(sandbox)
    assert not metric(sandbox, "lifecycle", "joiner_standing_back")


@pytest.mark.parameters(Watcher="off")
def test_a_wake_up_that_finds_the_lease_held_is_served_once_it_expires(sandbox):
    ready_pool(sandbox)
    sandbox.kube.apply(lease("joiner-planner", "joiner"), deployment())
    wait_until_unschedulable(sandbox)
    sandbox.wake("provisioner")
    wait_for(lambda: logged(sandbox, "provisioner", "another planner holds the lease"), "a try")
    assert sandbox.kube.list("nodeclaims") == []

    sandbox.kube.patch("leases", "joiner-planner", {"spec": {"leaseDurationSeconds": 1}}, "joiner")
    wait_for(sandbox.aws.instances, "a launch well before the next sweep", timeout=30)


def test_a_deployments_pods_are_planned_together_and_counted(sandbox):
    ready_pool(sandbox)
    sandbox.kube.apply(deployment(replicas=40, cpu="100m"))
    wait_until_running(sandbox, 40)
    first, *_ = logged(sandbox, "provisioner", "computed new nodeclaim(s) to fit pod(s)")
    assert first["pods"] == 40

    launched = len(sandbox.aws.instances())
    for function, name in [
        ("provisioner", "karpenter_nodeclaims_created_total"),
        ("provisioner", "joiner_instances_launched_total"),
        ("lifecycle", "karpenter_nodes_created_total"),
    ]:
        wait_for(
            lambda f=function, n=name: sum(each[n] for each in metric(sandbox, f, n)) == launched,
            f"{name} to add up",
        )
        (directive,) = metric(sandbox, function, name)[0]["_aws"]["CloudWatchMetrics"]
        assert directive["Dimensions"] == [["cluster", "nodepool"]]
    assert sandbox.kube.list("events", fields="reason=Nominated,source=joiner")


def test_a_settled_cluster_wakes_nobody(sandbox):
    sandbox.kube.apply(node_class(), node_pool(), deployment())
    wait_until_running(sandbox)
    (claim,) = sandbox.kube.list("nodeclaims")
    wait_for_condition(sandbox, "nodeclaims", name_of(claim), "Ready")
    launched_in_all(sandbox, 1)
    sent = len(sandbox.aws.calls("sqs:SendMessage"))

    (node,) = sandbox.kube.list("nodes")
    beats = [{**each, "lastHeartbeatTime": now()} for each in node["status"]["conditions"]]
    sandbox.kube.patch(
        "nodes", name_of(node), {"status": {"conditions": beats}}, subresource="status"
    )
    sweep(sandbox)
    holds(lambda: len(sandbox.aws.calls("sqs:SendMessage")) == sent, "no wake-up", QUIET_SECONDS)
    codes = {call.get("responseStatus", {}).get("code") for call in sandbox.logs("audit")}
    assert 403 not in codes


def test_any_message_is_a_wake_up(sandbox):
    records = [{"messageId": "a", "body": "not json"}, {"messageId": "b", "body": '{"hops": -1}'}]
    for function in ("provisioner", "lifecycle", "housekeeping"):
        invocation = sandbox.functions.invoke(function, {"Records": records})
        assert (invocation.error, invocation.response) == (None, {"batchItemFailures": []})


@pytest.fixture
def pool_of_a_newer_api(sandbox):
    """A NodePool that the API server accepts but whose weight is no number."""
    crd = "nodepools.karpenter.sh"
    path = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/weight"
    stored = json.loads(sandbox.kube.kubectl("get", "crd", crd, "--output=json"))
    spec = stored["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]

    def set_weight_schema(schema):
        patch = [{"op": "replace", "path": path, "value": schema}]
        sandbox.kube.kubectl("patch", "crd", crd, "--type=json", "-p", json.dumps(patch))

    def applied():
        # The API server refuses it until it has taken up the new schema.
        with suppress(KubeError):
            sandbox.kube.apply(node_pool("newer", weight="heavy"))
        return sandbox.kube.get("nodepools", "newer")

    set_weight_schema({"type": "string"})
    yield name_of(wait_for(applied, "the newer pool"))
    sandbox.kube.delete("nodepools", "newer")
    set_weight_schema(spec["properties"]["weight"])


def test_an_unreadable_pool_is_reported_and_stops_no_other(sandbox, pool_of_a_newer_api):
    sandbox.kube.apply(node_class(), node_pool(), deployment())
    wait_until_running(sandbox)
    assert wait_for_warning(sandbox, "NodePool", pool_of_a_newer_api)["reason"] == "Unreadable"
    launched_in_all(sandbox, 1)
