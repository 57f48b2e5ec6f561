"""Nodes that come up late, odd, or not at all."""

import pytest
from manifests import deployment, node_class, node_pool
from observe import (
    condition,
    launched_in_all,
    name_of,
    pods,
    wait_for_condition,
    wait_for_warning,
    wait_until_running,
)

from joiner_sandbox.waiting import wait_for


def first_claim(sandbox):
    return name_of(wait_for(lambda: sandbox.kube.list("nodeclaims"), "a claim")[0])


@pytest.mark.parameters(RegistrationTimeoutSeconds=5)
def test_a_claim_whose_node_never_registers_is_deleted_and_its_instance_ended(sandbox):
    sandbox.kubelet.settings.never_register = True
    sandbox.kube.apply(node_class(), node_pool(), deployment())
    claim = first_claim(sandbox)
    assert wait_for_warning(sandbox, "NodeClaim", claim)["reason"] == "RegistrationTimeout"
    wait_for(lambda: not sandbox.aws.instances()[0].alive, "the instance's end")
    sandbox.kubelet.settings.never_register = False
    wait_for(lambda: sandbox.kube.get("nodeclaims", claim) is None, "the claim to go")
    assert sandbox.aws.instances()[0].state == "terminated"
    wait_until_running(sandbox)


@pytest.mark.parameters(RegistrationTimeoutSeconds=5)
def test_a_webhook_that_stops_writes_to_nodes_is_named_and_costs_one_node(sandbox):
    name = "nodes.example.com"
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["nodes"]}
    webhook = {
        "name": name,
        # No such Service exists, so the API server calls nobody.
        "clientConfig": {"service": {"namespace": "default", "name": "absent"}},
        "rules": [rule | {"operations": ["UPDATE"]}],
        "matchConditions": [
            {"name": "joiner", "expression": "'joiner:lifecycle' in request.userInfo.groups"}
        ],
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    }
    kind = "ValidatingWebhookConfiguration"
    head = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind}
    sandbox.kube.apply(head | {"metadata": {"name": name}, "webhooks": [webhook]})
    try:
        sandbox.kube.apply(node_class(), node_pool(), deployment())
        claim = first_claim(sandbox)
        assert wait_for_warning(sandbox, "NodeClaim", claim, name)["reason"] == "NodeUpdateRefused"
        wait_for_warning(sandbox, "Pod", name_of(pods(sandbox, phase="Pending")[0]), name)
        assert (
            name
            in wait_for_condition(sandbox, "nodeclaims", claim, "Registered", "False")["message"]
        )
        # Past the registration timeout.
        sandbox.backdate(claim, 10)
        launched_in_all(sandbox, 1)
    finally:
        sandbox.kube.delete(kind, name)
    wait_until_running(sandbox)
    assert [each.alive for each in sandbox.aws.instances()] == [True]


@pytest.mark.parameters(NodeOverlay="on")
def test_a_node_initializes_once_a_dra_driver_publishes_its_extended_resource(sandbox):
    """The sandbox's scheduler has this feature off, so the pod itself stays pending."""
    gpu, driver = {"deviceclass.resource.kubernetes.io/gpu": 1}, "gpu.example.com"
    named = {"metadata": {"name": "gpu"}}
    overlay = {"apiVersion": "karpenter.sh/v1alpha1", "kind": "NodeOverlay", **named}
    web = deployment()
    web["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"] = gpu
    sandbox.kube.apply(overlay | {"spec": {"requirements": [], "capacity": gpu}})
    sandbox.kube.apply(node_class(), node_pool(), web)
    claim = first_claim(sandbox)

    def cause():
        return condition(sandbox.kube.get("nodeclaims", claim), "Initialized").get("reason")

    wait_for(lambda: cause() == "ResourceNotRegistered", "a node that waits for its device")
    (node,) = map(name_of, sandbox.kube.list("nodes"))
    head = {"apiVersion": "resource.k8s.io/v1", **named}
    selectors = [{"cel": {"expression": f"device.driver == '{driver}'"}}]
    pool = {"name": node, "generation": 1, "resourceSliceCount": 1}
    devices = {"driver": driver, "nodeName": node, "pool": pool, "devices": [{"name": "gpu-0"}]}
    try:
        sandbox.kube.apply(head | {"kind": "DeviceClass", "spec": {"selectors": selectors}})
        sandbox.kube.apply(head | {"kind": "ResourceSlice", "spec": devices})
        wait_for_condition(sandbox, "nodeclaims", claim, "Initialized")
        launched_in_all(sandbox, 1)
    finally:
        sandbox.kube.delete("deviceclasses", "gpu")
        sandbox.kube.delete("resourceslices", "gpu")
