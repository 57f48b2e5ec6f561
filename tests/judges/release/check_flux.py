"""Flux's health checks, on the status that Joiner writes. The API server's CEL evaluates them."""

from functools import partial

import pytest
import yaml
from manifests import node_class, node_pool
from observe import wait_for_condition
from release import User, stack_of

import make_dist
from joiner_sandbox.cluster.kube import KubeError
from joiner_sandbox.waiting import wait_for

CHECKS = yaml.safe_load((make_dist.CHECKOUT / "deploy/gitops/flux-health.yaml").read_text())
[(CURRENT, FAILED)] = {(it["current"], it["failed"]) for it in CHECKS["spec"]["healthCheckExprs"]}
ADMISSION = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": "health"}}


def as_flux_binds(expression):
    """There, an object's top-level fields are variables."""
    return f"[object.status].all(status, [object.metadata].all(metadata, {expression}))"


@pytest.fixture
def health(empty):
    """A policy refuses each write of a label, and its message is the verdict."""
    verdict = (
        f"{as_flux_binds(CURRENT)} ? 'current' : {as_flux_binds(FAILED)} ? 'failed' : 'waiting'"
    )
    rule = {key: ["*"] for key in ("apiGroups", "apiVersions", "resources")}
    policy = {
        "matchConstraints": {
            "resourceRules": [rule | {"operations": ["UPDATE"]}],
            "objectSelector": {"matchLabels": {"asked": "yes"}},
        },
        "validations": [{"expression": "false", "messageExpression": verdict}],
    }
    binding = {"policyName": "health", "validationActions": ["Deny"]}
    empty.kube.apply(
        ADMISSION | {"kind": "ValidatingAdmissionPolicy", "spec": policy},
        ADMISSION | {"kind": "ValidatingAdmissionPolicyBinding", "spec": binding},
    )

    def ask(resource, name):
        try:
            empty.kube.kubectl("label", resource, name, "asked=yes", "--dry-run=server")
        except KubeError as refusal:
            return str(refusal).split()[-1]
        return None

    return ask


def test_a_pool_and_its_class_are_judged_by_their_present_spec(empty, release, tmp_path, health):
    User(empty, release, tmp_path).install()
    role = stack_of(empty)["NodeRoleArn"].rpartition("/")[2]
    empty.kube.apply(node_class(role=role), node_pool())
    for resource in ("ec2nodeclasses", "nodepools"):
        wait_for_condition(empty, resource, "default", "Ready")
        assert wait_for(partial(health, resource, "default"), "the policy") == "current"

    empty.functions.pause("housekeeping")
    empty.kube.apply(node_class(role=role, subnetSelectorTerms=[{"tags": {"no": "such"}}]))
    assert health("ec2nodeclasses", "default") == "waiting"
    empty.functions.resume("housekeeping")
    empty.kube.apply(node_pool("orphan", class_name="missing"))
    for resource, name in (("ec2nodeclasses", "default"), ("nodepools", "orphan")):
        wait_for_condition(empty, resource, name, "Ready", "False")
        assert health(resource, name) == "failed"
    # It still launches, from the class as it last resolved.
    assert health("nodepools", "default") == "current"
