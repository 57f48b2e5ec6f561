"""Launches that keep coming to nothing."""

import pytest
from manifests import deployment, node_class, node_pool
from observe import launched_in_all, name_of, pods, wait_for_warning, wait_until_running

from joiner_sandbox.waiting import wait_for

METRIC = "joiner_nodepools_backing_off"
# No pool or class tells of it, so Joiner takes each new node to be fit for the pod.
HIDDEN_TAINT = {"key": "example.com/surprise", "effect": "NoSchedule"}


def wait_for_alarm(sandbox, reason, saying):
    def is_raised():
        sandbox.functions.sweep("housekeeping")
        return [each["reason"] for each in sandbox.logs("housekeeping") if each.get(METRIC)]

    assert set(wait_for(is_raised, "the alarm's metric", 120, every=2)) == {reason}
    assert wait_for_warning(sandbox, "NodePool", "default", saying)["reason"] == reason


def wait_for_pause(sandbox, saying):
    (pod,) = wait_for(lambda: pods(sandbox, phase="Pending"), "the pod")

    def told():
        about = f"involvedObject.name={name_of(pod)},source=joiner"
        return any(saying in each["message"] for each in sandbox.kube.list("events", fields=about))

    wait_for(told, "the pod to hear of the pause", 120)


@pytest.mark.parameters(Steering="off")
def test_a_pod_that_never_lands_stops_getting_nodes_while_others_get_theirs(sandbox):
    sandbox.kubelet.settings.taints = [HIDDEN_TAINT]
    sandbox.kube.apply(node_class(), node_pool(), deployment())
    wait_for_pause(sandbox, "which was made for it")
    launched_in_all(sandbox, 2)

    sandbox.kubelet.settings.taints = []
    sandbox.kube.apply(deployment("other", cpu="3"))
    wait_until_running(sandbox, app="other")
    wait_for_alarm(sandbox, "PodsNotLanding", "pod default/web-")
