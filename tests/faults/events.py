"""What administrators and accidents do to a cluster."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

from faults.invariants import name
from joiner_sandbox.cluster.kube import Kube, KubeError, Object
from joiner_sandbox.sandbox import Sandbox
from joiner_sandbox.waiting import wait_for

HOUR = 3600
MOVE_FAILED = "joiner/move-failed"


def annotate(kube: Kube, resource: str, item: str, key: str, value: str | None) -> None:
    kube.patch(resource, item, {"metadata": {"annotations": {key: value}}})


def drift(kube: Kube, pool: str = "default") -> None:
    template = {"metadata": {"labels": {"edition": "second"}}}
    kube.patch("nodepools", pool, {"spec": {"template": template}})


def end_waits(kube: Kube) -> None:
    """A move that was undone would not be tried again for minutes."""
    for claim in kube.list("nodeclaims"):
        if MOVE_FAILED in claim["metadata"].get("annotations", {}):
            # It may have gone just now.
            with suppress(KubeError):
                annotate(kube, "nodeclaims", name(claim), MOVE_FAILED, None)


@contextmanager
def paused(sandbox: Sandbox, *functions: str) -> Iterator[None]:
    """So that they see all of the block's changes or none."""
    for function in functions:
        sandbox.functions.pause(function)
    try:
        wait_for(
            lambda: not any(map(sandbox.functions.running, functions)), "the functions to rest"
        )
        yield
    finally:
        for function in functions:
            sandbox.functions.resume(function)


def lose_claims(kube: Kube, claims: list[Object]) -> None:
    """Deletes them with no finalizer, so that Joiner never sees one being deleted."""

    def is_lost(claim: str) -> bool:
        bare = kube.patch("nodeclaims", claim, {"metadata": {"finalizers": None}})
        unchanged = {"preconditions": {"resourceVersion": bare["metadata"]["resourceVersion"]}}
        try:
            kube.request("DELETE", f"/apis/karpenter.sh/v1/nodeclaims/{claim}", unchanged)
        except KubeError as error:
            if error.status != 409:
                raise
            return False
        return True

    for claim in map(name, claims):
        wait_for(lambda claim=claim: is_lost(claim), f"the loss of {claim}")


def restore_claims(kube: Kube, backup: list[Object], with_status: bool) -> None:
    """One by one, as Velero does: each gets a new UID and no owner, and then perhaps its status."""
    for claim in backup:
        kept = ("name", "labels", "annotations", "finalizers")
        metadata = {key: value for key, value in claim["metadata"].items() if key in kept}
        kube.request("POST", "/apis/karpenter.sh/v1/nodeclaims", claim | {"metadata": metadata})
        if with_status:
            kube.patch("nodeclaims", name(claim), {"status": claim["status"]}, subresource="status")


def new_pods_refused(kube: Kube, policy: str) -> AbstractContextManager[None]:
    probe = ["run", "probe", "--image=pause"]
    return _refused(kube, policy, ["CREATE"], "pods", "false", probe)


def joiners_node_writes_refused(kube: Kube, policy: str) -> AbstractContextManager[None]:
    allowed = "!request.userInfo.username.startsWith('arn:') && !request.dryRun"
    probe = ["label", "nodes", "--all", "probe=yes"]
    return _refused(kube, policy, ["UPDATE", "DELETE"], "nodes", allowed, probe)


@contextmanager
def _refused(
    kube: Kube, policy: str, operations: list[str], resource: str, allowed: str, probe: list[str]
) -> Iterator[None]:
    """`probe` is a kubectl command whose dry run the policy refuses."""
    head = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": policy}}
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": operations}
    constraints = {"resourceRules": [rule | {"resources": [resource]}]}
    spec = {"matchConstraints": constraints, "validations": [{"expression": allowed}]}
    binding = {"policyName": policy, "validationActions": ["Deny"]}

    def is_enforced() -> bool:
        try:
            kube.kubectl(*probe, "--dry-run=server")
        except KubeError as error:
            return policy in str(error)
        return False

    kube.apply(
        head | {"kind": "ValidatingAdmissionPolicy", "spec": spec},
        head | {"kind": "ValidatingAdmissionPolicyBinding", "spec": binding},
    )
    try:
        wait_for(is_enforced, "the admission policy", every=0.5)
        yield
    finally:
        kube.delete("validatingadmissionpolicybindings", policy)
        kube.delete("validatingadmissionpolicies", policy)
        wait_for(lambda: not is_enforced(), "the admission policy's end", every=0.5)
