"""What RBAC, the admission policies and IAM let the functions do."""

import json
from contextlib import suppress

import pytest
from manifests import deployment, node_class, node_pool
from observe import name_of, pods, wait_for_condition, wait_until_running

from joiner_sandbox.errors import SandboxError
from joiner_sandbox.waiting import wait_for

SURGES = "joiner/surge-single-replicas"
NO_HASH = {"pod-template-hash": None}


def refusal(sandbox, function, kind, name, patch, *options):
    """Why a dry run of the patch fails under the function's group, or None."""
    identity = "--as=test", f"--as-group=joiner:{function}"
    arguments = "--dry-run=server", "--type=merge", "--patch", json.dumps(patch), *options
    try:
        sandbox.kube.kubectl("patch", kind, name, *identity, *arguments)
    except SandboxError as error:
        return str(error)
    return None


def may(sandbox, function, verb, resource, subresource=""):
    attributes = {"verb": verb, "resource": resource, "subresource": subresource}
    attributes["group"] = "karpenter.sh" if resource == "nodeoverlays" else ""
    spec = {"groups": [f"joiner:{function}"], "resourceAttributes": attributes}
    path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
    return sandbox.kube.request("POST", path, {"spec": spec})["status"]["allowed"]


def opt_in_to_surges(sandbox, pool):
    pool["metadata"]["annotations"] = {SURGES: "true"}
    sandbox.kube.apply(pool)
    sandbox.functions.sweep("lifecycle")
    wait_for(lambda: may(sandbox, "termination", "patch", "pods"), "the right to patch pods")


@pytest.fixture
def pod_reader(sandbox):
    """kubectl reads a pod before it patches it, which the functions neither do nor may."""
    sandbox.kube.kubectl("create", "role", "reader", "--verb=get", "--resource=pods,pods/status")
    sandbox.kube.kubectl("create", "rolebinding", "reader", "--role=reader", "--user=test")
    yield
    sandbox.kube.kubectl("delete", "role,rolebinding", "reader")


def test_a_right_comes_and_goes_with_the_setting_that_needs_it(sandbox):
    def rights():
        return [
            may(sandbox, "lifecycle", "patch", "pods"),
            may(sandbox, "provisioner", "list", "nodeoverlays"),
            may(sandbox, "termination", "patch", "pods"),
        ]

    sandbox.functions.sweep("lifecycle")
    wait_for(lambda: rights() == [True, False, False], "the default rights")
    opt_in_to_surges(sandbox, node_pool())
    sandbox.redeploy(Steering="off", NodeOverlay="on")
    wait_for(lambda: rights() == [False, True, True], "the opposite rights")
    sandbox.kube.patch("nodepools", "default", {"metadata": {"annotations": {SURGES: None}}})
    sandbox.functions.sweep("lifecycle")
    wait_for(lambda: rights() == [False, True, False], "the end of the right to patch pods")

    others = {"subjects": [{"kind": "Group", "name": "joiner:lifecycle"}]}
    cause = refusal(sandbox, "lifecycle", "clusterrolebinding", "joiner:surge", others)
    assert "termination function alone" in cause


@pytest.mark.usefixtures("pod_reader")
def test_the_policy_refuses_every_change_to_a_pod_but_joiners_own(sandbox):
    opt_in_to_surges(sandbox, node_pool())
    sandbox.kube.apply(node_class(), deployment(), deployment("waits", schedulerName="absent"))
    wait_until_running(sandbox)
    (bound,), (unbound,) = pods(sandbox), pods(sandbox, "waits", "Pending")
    owners = bound["metadata"]["ownerReferences"]
    second = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "uid": "web"}
    surge = {
        "labels": NO_HASH,
        "annotations": {"joiner/succeeded": "{}"},
        "ownerReferences": [*owners, second],
    }
    reserved = {"key": "joiner/reserved-for", "operator": "Equal", "effect": "NoSchedule"}
    reserved["value"] = "default-a"

    def tolerating(*added, pod=unbound, **fields):
        return {"spec": {"tolerations": [*pod["spec"]["tolerations"], *added], **fields}}

    def by_termination(patch):
        return refusal(sandbox, "termination", "pod", name_of(bound), patch)

    def by_lifecycle(pod, patch):
        return refusal(sandbox, "lifecycle", "pod", name_of(pod), patch)

    assert by_termination({"metadata": surge}) is None
    assert by_lifecycle(unbound, tolerating(reserved)) is None
    assert not may(sandbox, "lifecycle", "patch", "pods", "status")
    container, waiting = (it["spec"]["containers"][0] | {"image": "x"} for it in (bound, unbound))
    for cause in [
        by_termination({"metadata": surge, "spec": {"containers": [container]}}),
        by_termination({"metadata": {"labels": {"pod-template-hash": "other"}}}),
        by_termination({"metadata": surge | {"labels": NO_HASH | {"app": None}}}),
        by_termination({"metadata": surge | {"labels": NO_HASH | {"role": "admin"}}}),
        by_termination({"metadata": surge | {"annotations": {"other": "1"}}}),
        by_termination({"metadata": surge | {"finalizers": ["example.com/stay"]}}),
        by_termination({"metadata": surge | {"ownerReferences": [second]}}),
        refusal(sandbox, "termination", "pod", name_of(unbound), tolerating(reserved)),
        by_lifecycle(bound, tolerating(reserved, pod=bound)),
        by_lifecycle(unbound, tolerating({"operator": "Exists"})),
        by_lifecycle(unbound, tolerating(reserved | {"key": "nvidia.com/gpu"})),
        by_lifecycle(unbound, tolerating(reserved, reserved | {"value": "default-b"})),
        by_lifecycle(unbound, tolerating(reserved, containers=[waiting])),
        by_lifecycle(unbound, tolerating(reserved, activeDeadlineSeconds=1)),
        by_lifecycle(unbound, tolerating(reserved) | {"metadata": {"labels": NO_HASH}}),
    ]:
        assert "denied request: Joiner may" in str(cause)


def test_a_surged_pod_is_never_without_an_owner(sandbox):
    """Argo CD would prune it."""
    web, pool = deployment(), node_pool()
    web["spec"]["template"]["metadata"]["annotations"] = {"sandbox.joiner/stop-seconds": "30"}
    pool["metadata"]["annotations"] = {SURGES: "true"}
    sandbox.kube.apply(node_class(), pool, web)
    wait_until_running(sandbox)
    (old,), (claim,) = map(name_of, pods(sandbox)), map(name_of, sandbox.kube.list("nodeclaims"))
    sandbox.kube.patch("nodeclaims", claim, {"metadata": {"annotations": {SURGES: "true"}}})
    sandbox.kube.delete("nodeclaims", claim)

    def owners():
        metadata = sandbox.kube.get("pods", old)["metadata"]
        return [each["kind"] for each in metadata.get("ownerReferences", [])]

    wait_for(lambda: "ReplicaSet" not in owners(), "the ReplicaSet to let go")
    assert owners() == ["Deployment"]


def test_a_profile_that_goes_during_its_removal_is_no_failure(sandbox):
    """It then has no tags, so IAM answers `AccessDenied` and not `NoSuchEntity`."""
    sandbox.kube.apply(node_class("brief"))
    wait_for_condition(sandbox, "ec2nodeclasses", "brief", "Ready")
    profile = sandbox.kube.get("ec2nodeclasses", "brief")["status"]["instanceProfile"]
    sandbox.aws.hold_reply("iam:RemoveRoleFromInstanceProfile")
    sandbox.kube.delete("ec2nodeclasses", "brief")
    wait_for(sandbox.aws.held_replies, "the role's removal", 120)
    iam = sandbox.client("iam")
    # A second invocation may have done it already.
    with suppress(iam.exceptions.NoSuchEntityException):
        iam.delete_instance_profile(InstanceProfileName=profile)
    sandbox.aws.clear_faults()

    def is_over():
        sandbox.functions.sweep("housekeeping")
        return not (
            sandbox.kube.list("ec2nodeclasses") or sandbox.functions.running("housekeeping")
        )

    wait_for(is_over, "the class's end", every=1)
    assert "AccessDenied" in {each.outcome for each in sandbox.aws.calls(caller="housekeeping")}
    messages = [entry.get("message", "") for entry in sandbox.logs("housekeeping")]
    assert [each for each in messages if "AccessDenied" in each] == []
