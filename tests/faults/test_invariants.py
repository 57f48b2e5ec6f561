"""Each check fails on the state that it is there for. `test_faults.py` shows three more."""

from types import SimpleNamespace

import pytest

from faults import invariants
from faults.soak import warm_memory

PROVIDER_ID = {"providerID": "aws:///us-east-1a/i-1"}
INSTANCE = SimpleNamespace(id="i-1", state="running")
DELETING = {"deletionTimestamp": "2026-01-01T00:00:00Z"}


def claim(*conditions, **metadata):
    true = [{"type": each, "status": "True"} for each in ("Initialized", *conditions)]
    return {"metadata": {"name": "c", **metadata}, "status": {"conditions": true, **PROVIDER_ID}}


def node(**spec):
    return {"metadata": {"name": "n"}, "spec": PROVIDER_ID | spec}


def pod(phase="Running", **metadata):
    metadata = {"name": "p", "labels": {"app": "web"}, **metadata}
    return {"metadata": metadata, "spec": {"nodeName": "n"}, "status": {"phase": phase}}


@pytest.mark.parametrize(
    ("instances", "claims", "nodes", "breaches"),
    [
        ([INSTANCE], [claim()], [node()], []),
        ([INSTANCE], [], [], ["i-1 has no claim", "i-1 has no node"]),
        ([], [claim()], [node()], ["i-1 has no instance"]),
        ([INSTANCE], [claim("DisruptionReason")], [node()], ["c is in a move"]),
        ([INSTANCE], [claim()], [node(unschedulable=True)], ["n is cordoned"]),
        ([INSTANCE], [claim()], [node(taints=[{"key": "joiner/x"}])], ["n has the taint joiner/x"]),
        (
            [INSTANCE],
            [claim(finalizers=["f"], **DELETING)],
            [node()],
            ["c is held by the finalizers ['f']"],
        ),
    ],
)
def test_what_is_left_behind_is_named(instances, claims, nodes, breaches):
    assert list(invariants.nothing_left(instances, claims, nodes)) == breaches


def test_a_claim_counts_against_limits_until_it_or_its_node_is_leaving():
    joined = claim() | {"status": {"nodeName": "n"}}
    assert invariants.staying([joined], {"other"}) == {"c"}
    assert not invariants.staying([joined], {"n"})
    assert not invariants.staying([claim(**DELETING), claim("DisruptionReason")], set())


def test_a_stopping_pod_does_not_count_for_its_budget_and_is_not_drained():
    budget = {"metadata": {"name": "web"}, "spec": {"minAvailable": 1}}
    assert list(invariants.within_pod_budget(budget, [pod(**DELETING), pod("Pending")]))
    assert not list(invariants.within_pod_budget(budget, [pod()]))
    assert list(invariants.drained("n", [pod(**DELETING)]))
    daemon = pod(ownerReferences=[{"kind": "DaemonSet"}])
    assert not list(invariants.drained("n", [daemon, pod("Succeeded")]))


def test_a_pod_that_is_missing_or_still_nominated_is_named():
    web, nominated = {"metadata": {"name": "web"}, "spec": {"replicas": 2}}, pod("Pending")
    nominated["spec"], nominated["status"]["nominatedNodeName"] = {}, "n"
    assert list(invariants.every_pod_runs([web], [nominated], [])) == [
        "p is still nominated to n",
        "web has 1 of 2 pods",
    ]


def test_a_daemon_pod_must_run_for_as_long_as_its_node_exists():
    terms = {"nodeSelectorTerms": [{"matchFields": [{"values": ["n"]}]}]}
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}
    daemon = pod("Pending", ownerReferences=[{"kind": "DaemonSet"}])
    daemon["spec"] = {"affinity": affinity}
    assert list(invariants.every_pod_runs([], [daemon], [node()])) == ["p does not run"]
    assert not list(invariants.every_pod_runs([], [daemon], []))


def test_memory_is_that_of_the_busiest_process():
    held = [(1, 500)] * 3 + [(2, size) for size in (10, 10, 20, 20, 30, 30)]
    invocations = [SimpleNamespace(function="f", process=p, memory_mib=size) for p, size in held]
    assert warm_memory(invocations) == {"f": (6, 20, 30)}
