"""Objects that cannot work, and objects from a newer API."""

import json

import pytest
from manifests import NODE_POOL, ZONE, deployment, node_class, node_pool, one_of
from observe import (
    launched_in_all,
    name_of,
    wait_for_condition,
    wait_for_warning,
    wait_until_running,
)

from joiner_sandbox.waiting import wait_for


def test_pools_and_classes_that_cannot_work_say_why_while_others_go_on(sandbox):
    sandbox.kube.apply(
        node_class(),
        node_class(
            "no-subnets", subnetSelectorTerms=[{"tags": {"karpenter.sh/discovery": "elsewhere"}}]
        ),
        node_pool(),
        node_pool("stranded", class_name="no-subnets", weight=100),
        node_pool("orphan", class_name="missing", weight=100),
        node_pool(
            "torn", requires=[one_of(ZONE, "us-east-1a"), one_of(ZONE, "us-east-1b")], weight=100
        ),
        deployment(),
    )
    wait_until_running(sandbox)
    assert [each.tags[NODE_POOL] for each in launched_in_all(sandbox, 1)] == ["default"]

    for kind, name, failed, cause in [
        ("EC2NodeClass", "no-subnets", "SubnetsReady", "subnetSelectorTerms"),
        ("NodePool", "stranded", "NodeClassReady", "no-subnets"),
        ("NodePool", "orphan", "NodeClassReady", "missing"),
        ("NodePool", "torn", "ValidationSucceeded", ZONE),
    ]:
        assert cause in wait_for_condition(sandbox, kind, name, failed, "False")["message"]
        wait_for_condition(sandbox, kind, name, "Ready", "False")
        wait_for_warning(sandbox, kind, name, cause)


@pytest.fixture
def newer_crds(sandbox):
    """Gives each kind a field in its spec and its status that Joiner does not know."""
    names = [
        "nodepools.karpenter.sh",
        "nodeclaims.karpenter.sh",
        "ec2nodeclasses.karpenter.k8s.aws",
    ]
    schema = "/spec/versions/0/schema/openAPIV3Schema/properties"

    def edit(operation):
        patch = [
            {"path": f"{schema}/{part}/properties/novelty", **operation}
            for part in ("spec", "status")
        ]
        sandbox.kube.kubectl("patch", "crd", *names, "--type=json", "-p", json.dumps(patch))

    edit({"op": "add", "value": {"type": "string"}})
    yield
    edit({"op": "remove"})


@pytest.mark.usefixtures("newer_crds")
def test_unknown_fields_survive_joiners_writes(sandbox):
    def mark(kind, name, parts):
        def stored(part):
            subresource = "status" if part == "status" else None
            written = sandbox.kube.patch(
                kind, name, {part: {"novelty": "kept"}}, subresource=subresource
            )
            return "novelty" in written.get(part, {})

        # The API server drops the field until it has taken up the new schema.
        wait_for(lambda: all(map(stored, parts)), f"the new fields of {kind}")
        return kind, name, parts

    sandbox.kubelet.settings.never_register = True
    sandbox.functions.pause("housekeeping")
    sandbox.kube.apply(node_class(), node_pool())
    marked = [mark(kind, "default", ["spec", "status"]) for kind in ("EC2NodeClass", "NodePool")]
    sandbox.functions.resume("housekeeping")
    sandbox.kube.apply(deployment())
    (claim,) = wait_for(lambda: sandbox.kube.list("nodeclaims"), "a claim")
    # A claim's spec cannot be changed.
    marked.append(mark("NodeClaim", name_of(claim), ["status"]))
    sandbox.kubelet.settings.never_register = False
    wait_until_running(sandbox)

    for kind, name, parts in marked:
        wait_for_condition(sandbox, kind, name, "Ready")
        stored = sandbox.kube.get(kind, name)
        assert [stored[part].get("novelty") for part in parts] == ["kept"] * len(parts)
