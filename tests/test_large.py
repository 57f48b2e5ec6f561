"""A cluster with enough pods that the provisioner remembers them between passes."""

from manifests import deployment, node_class, node_pool
from observe import name_of, wait_for_condition, wait_until_running

from joiner_sandbox.waiting import wait_for

REMEMBERED_FROM = 200


def pod(name, cpu, **spec):
    template = deployment(name, cpu=cpu, **spec)["spec"]["template"]
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": template["spec"]}


def test_a_warm_provisioner_sees_pods_bound_and_deleted_since_its_last_pass(sandbox):
    kube, functions = sandbox.kube, sandbox.functions
    kube.apply(node_class(), node_pool(types=["c6a.large"]), deployment(cpu="100m"))
    wait_until_running(sandbox)
    (claim,) = kube.list("nodeclaims")
    wait_for_condition(sandbox, "nodeclaims", name_of(claim), "Ready")
    (node,) = map(name_of, kube.list("nodes"))
    functions.pause("provisioner")
    wait_for(lambda: not functions.running("provisioner"), "an idle provisioner")

    gates = [{"name": "example.com/never"}]
    kube.apply(*(pod(f"gated-{n}", "1m", schedulingGates=gates) for n in range(REMEMBERED_FROM)))
    kube.apply(pod("leaver", "1", nodeName=node))
    # No scheduler binds it, so only what the provisioner knows of the node's room decides.
    kube.apply(
        pod("waiter", "1", schedulerName="nobody"), pod("mover", "1", schedulerName="nobody")
    )
    functions.retire("provisioner")
    assert functions.sweep("provisioner").cold
    first_pass = len(sandbox.logs("audit"))

    def claims_after_a_warm_pass():
        invocation = functions.sweep("provisioner")
        assert (invocation.error, invocation.cold) == (None, False)
        return len(kube.list("nodeclaims"))

    kube.delete("pods", "leaver", grace=0)
    refused = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
    kube.patch("pods", "waiter", {"status": {"conditions": [refused]}}, subresource="status")
    assert claims_after_a_warm_pass() == 1

    binding = {"metadata": {"name": "mover"}, "target": {"name": node}}
    kube.request("POST", "/api/v1/namespaces/default/pods/mover/binding", binding)
    assert claims_after_a_warm_pass() == 2

    role = sandbox.stack.functions["provisioner"].role_arn
    calls = [
        each for each in sandbox.logs("audit")[first_pass:] if each["user"]["username"] == role
    ]
    reads = [each["requestURI"] for each in calls if each["requestURI"].startswith("/api/v1/pods")]
    assert any("watch=true" in uri for uri in reads)
    whole = [uri for uri in reads if "watch=" not in uri and "fieldSelector=" not in uri]
    assert all(uri.endswith("limit=1") for uri in whole)
