"""A node class with its pool, and having Joiner launch an instance of it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from manifests import NODE_POOL, deployment, node_class, node_pool
from observe import condition

from joiner_sandbox.aws.client import Instance
from joiner_sandbox.sandbox import Sandbox
from joiner_sandbox.waiting import wait_for

Document = dict[str, Any]
PATIENCE_SECONDS = 180
UNREGISTERED = {"key": "karpenter.sh/unregistered", "effect": "NoExecute"}


@dataclass(frozen=True)
class Variant:
    spec: Document = field(default_factory=dict)
    """Of the class."""
    instance_type: str = "m6a.large"
    labels: dict[str, str] = field(default_factory=dict)
    taints: list[Document] = field(default_factory=list)
    startup_taints: list[Document] = field(default_factory=list)
    keeps: Document = field(default_factory=dict)
    """What nodeadm's merged spec must have from the class's own user data."""


def node_config(**spec: Any) -> str:
    return json.dumps({"apiVersion": "node.eks.aws/v1alpha1", "kind": "NodeConfig", "spec": spec})


def as_set(taints: list[Document]) -> set[tuple[str, str, str]]:
    return {(each["key"], each.get("value", ""), each["effect"]) for each in taints}


def refusals(sandbox: Sandbox, variants: Mapping[str, Variant]) -> dict[str, str]:
    """Applies the classes. Returns Joiner's message for each that it finds invalid."""
    sandbox.kube.apply(*(node_class(name, **each.spec) for name, each in variants.items()))
    found = {}

    def all_judged() -> bool:
        classes = {name: sandbox.kube.get("ec2nodeclasses", name) for name in variants}
        for name, each in classes.items():
            if (ready := condition(each, "Ready")).get("status") == "False":
                reason = condition(each, "ValidationSucceeded")["reason"]
                assert reason.startswith("Invalid"), f"{name}: {ready['message']}"
                found[name] = ready["message"]
        rest = (each for name, each in classes.items() if name not in found)
        return all(condition(each, "Ready").get("status") == "True" for each in rest)

    wait_for(all_judged, "each class to be ready or invalid", PATIENCE_SECONDS, every=0.5)
    return found


def pool(name: str, variant: Variant) -> Document:
    taints = {"taints": variant.taints, "startupTaints": variant.startup_taints}
    made: Document = node_pool(
        name, class_name=name, types=[variant.instance_type], template=taints
    )
    made["spec"]["template"]["metadata"] = {"labels": variant.labels}
    return made


def launch(sandbox: Sandbox, variants: Mapping[str, Variant]) -> dict[str, Instance]:
    """One instance of each, once their classes are ready."""
    sandbox.kube.apply(*(pool(name, each) for name, each in variants.items()))
    for name in variants:
        placing = {"nodeSelector": {NODE_POOL: name}, "tolerations": [{"operator": "Exists"}]}
        sandbox.kube.apply(deployment(name, cpu="100m", **placing))

    def launched() -> dict[str, Instance] | None:
        by_pool = {each.tags.get(NODE_POOL, ""): each for each in sandbox.aws.instances()}
        return by_pool if by_pool.keys() >= variants.keys() else None

    return wait_for(launched, "an instance of each pool", PATIENCE_SECONDS, every=0.5)
