"""Planning for pods that are still being made."""

import pytest
from manifests import deployment, node_class, node_pool
from observe import condition, launched_in_all, name_of, pods, wait_for_condition

from joiner_sandbox.waiting import wait_for


@pytest.mark.parameters(Watcher="off")
def test_one_node_is_bought_for_all_the_pods_that_an_owner_is_making(sandbox):
    def wait_until_pending(count):
        def marked():
            return [pod for pod in pods(sandbox, phase="Pending") if condition(pod, "PodScheduled")]

        wait_for(lambda: len(marked()) == count, f"{count} pending pods")

    sandbox.kubelet.settings.never_register = True
    sandbox.kube.apply(node_class(), node_pool())
    sandbox.functions.sweep("housekeeping")
    wait_for_condition(sandbox, "nodepools", "default", "Ready")
    sandbox.functions.pause("provisioner")
    sandbox.kube.apply(deployment(cpu="1"))
    wait_until_pending(1)
    (first,) = pods(sandbox, phase="Pending")

    with sandbox.frozen("kube-controller-manager"):
        owner = first["metadata"]["ownerReferences"][0]["name"]
        sandbox.kube.patch("deployments", "web", {"spec": {"replicas": 7}})
        sandbox.kube.patch("replicasets", owner, {"spec": {"replicas": 7}})
        assert sandbox.functions.sweep("provisioner").error is None
        assert [name_of(pod) for pod in pods(sandbox, phase="Pending")] == [name_of(first)]
    (claim,) = sandbox.kube.list("nodeclaims")
    assert claim["metadata"]["annotations"]["joiner/planned-shapes"].endswith("=7")
    nominated = sandbox.kube.list("events", fields="reason=Nominated,source=joiner")
    assert [event["involvedObject"]["name"] for event in nominated] == [name_of(first)]

    wait_until_pending(7)
    sandbox.functions.resume("provisioner")
    (instance,) = launched_in_all(sandbox, 1)
    assert instance.instance_type == "c6a.2xlarge"
