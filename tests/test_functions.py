"""How the functions tell Karpenter's lease from another of its name."""

from datetime import UTC, datetime

from manifests import deployment, node_class, node_pool
from observe import sweep, wait_until_running


def now():
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def lease(name, namespace):
    return {
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"holderIdentity": "other", "leaseDurationSeconds": 3600, "renewTime": now()},
    }


def metric(sandbox, function, name):
    return [entry for entry in sandbox.logs(function) if "_aws" in entry and name in entry]


def test_a_tenants_lease_of_karpenters_name_stops_nothing(sandbox):
    sandbox.kube.apply(lease("karpenter-leader-election", "default"))
    sandbox.kube.apply(node_class(), node_pool(), deployment())
    wait_until_running(sandbox)
    sweep(sandbox)
    assert not metric(sandbox, "lifecycle", "joiner_standing_back")
