"""What CloudWatch would make of the functions' logs."""

from collections import defaultdict

import pytest
from manifests import deployment, node_class, node_pool
from observe import name_of, wait_for_condition, wait_until_running

from joiner_sandbox.waiting import wait_for

LIFETIME = "karpenter_nodes_lifetime_duration_seconds"
TERMINATION = "karpenter_nodes_termination_duration_seconds"


def series(sandbox):
    """The values of each metric, by its name and pool."""
    found = defaultdict(list)
    logs = (sandbox.logs(function) for function in sandbox.stack.functions)
    for document in (entry for log in logs for entry in log if "_aws" in entry):
        (directive,) = document["_aws"]["CloudWatchMetrics"]
        assert (directive["Namespace"], document["cluster"]) == ("Joiner", "sandbox")
        (dimensions,) = directive["Dimensions"]
        pool = document["nodepool"] if "nodepool" in dimensions else None
        for name in (metric["Name"] for metric in directive["Metrics"]):
            value = document[name]
            found[name, pool] += value if isinstance(value, list) else [value]
    return found


def test_a_nodes_life_is_counted_once_in_few_series(sandbox):
    sandbox.kube.apply(node_class(), node_pool(), deployment())
    wait_until_running(sandbox)
    (claim,) = map(name_of, sandbox.kube.list("nodeclaims"))
    wait_for_condition(sandbox, "nodeclaims", claim, "Ready")
    sandbox.functions.sweep("housekeeping")
    (instance,) = sandbox.aws.instances()
    assert series(sandbox)["joiner_nodepools_nodes", "default"][-1] == 1
    price = series(sandbox)["joiner_nodepools_price_per_hour", "default"][-1]
    assert price == pytest.approx(instance.price_per_hour)

    sandbox.kube.delete("deployments", "web")
    wait_until_running(sandbox, 0)
    sandbox.kube.delete("nodeclaims", claim)

    def gone_after_doubled_sweeps():
        for sweep in [sandbox.functions.sweep_async("termination") for _ in range(2)]:
            sweep.result()
        return not sandbox.kube.get("nodeclaims", claim)

    wait_for(gone_after_doubled_sweeps, "the claim to go")
    wait_for(lambda: not sandbox.functions.running("termination"), "the last invocation to end")
    sandbox.functions.sweep("housekeeping")
    found = dict(series(sandbox))
    assert found["karpenter_nodes_created_total", "default"] == [1]
    assert found["karpenter_nodes_drained_total", "default"] == [1]
    (lifetime,), (termination,) = found[LIFETIME, "default"], found[TERMINATION, "default"]
    assert lifetime >= termination > 0
    assert found["joiner_nodepools_nodes", "default"][-1] == 0
    assert len(found) <= 19
    (document,) = (entry for entry in sandbox.logs("termination") if LIFETIME in entry)
    assert (document["le_900"], document["le_inf"]) == (1, 1)
