"""The pods and nodes at one moment of a history, and the room that they leave."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cache

from joiner_sandbox.cluster.kube import Object
from joiner_sandbox.nodes.capacity import quantity
from joiner_sandbox.nodes.objects import condition

CORDON = "a cordon"
DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
HELD = {"joiner/held", "joiner/reserved-for"}
HELD_UNTIL = "joiner/held-until"
HOSTNAME = "kubernetes.io/hostname"
RESOURCES = ("cpu", "memory")
# Kubernetes' own echo of a cordon.
UNSCHEDULABLE = "node.kubernetes.io/unschedulable"

_amount = cache(quantity)


@dataclass(eq=False)
class Pod:
    name: str
    body: Object
    node: Node | None = None
    bound: float = math.inf
    is_ending: bool = False

    @property
    def owner(self) -> Object:
        return next(iter(self.body["metadata"].get("ownerReferences", [])), {})

    @property
    def workload(self) -> str:
        return str(self.owner.get("name", self.name))

    @property
    def is_daemon(self) -> bool:
        return self.owner.get("kind") == "DaemonSet"

    @property
    def is_ready(self) -> bool:
        return condition(self.body, "Ready") == "True"

    @property
    def is_protected(self) -> bool:
        return self.body["metadata"].get("annotations", {}).get(DO_NOT_DISRUPT) == "true"

    def request(self, resource: str) -> Decimal:
        containers = self.body["spec"]["containers"]
        requests = (each.get("resources", {}).get("requests", {}) for each in containers)
        return sum((_amount(each.get(resource, "0")) for each in requests), Decimal())


@dataclass(eq=False)
class Node:
    instance: str
    body: Object = field(default_factory=dict)
    """Empty for an instance that has not joined."""
    joined: float = math.inf
    pods: set[Pod] = field(default_factory=set)
    """Those that are not ending."""
    was_used: bool = False
    is_gone: bool = False
    marked: dict[str, float] = field(default_factory=dict)
    """Joiner's cordon and taints that it has borne over workload pods, and since when."""
    leaving: float | None = None
    """Since when Joiner has been removing it."""
    is_committed: bool = False

    def __str__(self) -> str:
        return str(self.body.get("metadata", {}).get("name", self.instance))

    @property
    def labels(self) -> dict[str, str]:
        return dict(self.body.get("metadata", {}).get("labels", {}))

    @property
    def pool(self) -> str | None:
        return self.labels.get("karpenter.sh/nodepool")

    @property
    def is_ready(self) -> bool:
        return not self.is_gone and condition(self.body, "Ready") == "True"

    @property
    def workload_pods(self) -> list[Pod]:
        return [each for each in self.pods if not each.is_daemon]

    @property
    def marks(self) -> set[str]:
        spec = self.body.get("spec", {})
        keys = {each["key"] for each in spec.get("taints", [])} - {UNSCHEDULABLE}
        return keys | {CORDON} if spec.get("unschedulable") else keys

    def admits(self, pod: Pod) -> bool:
        own, spec = self.body["spec"], pod.body["spec"]
        tolerated = {UNSCHEDULABLE, *(each.get("key") for each in spec.get("tolerations", []))}
        repelling = {it["key"] for it in own.get("taints", []) if it["effect"].startswith("No")}
        if self.was_used and HELD_UNTIL not in self.body["metadata"].get("annotations", {}):
            is_closed = repelling - tolerated or own.get("unschedulable")
        else:
            # A hold ends when its pods come. Putting one on a node in use is a breach by itself.
            is_closed = repelling - tolerated - HELD
        is_selected = spec.get("nodeSelector", {}).items() <= self.labels.items()
        return self.is_ready and is_selected and not is_closed

    def room_for(self, pod: Pod, beside: Iterable[Pod]) -> int:
        """For how many like it. Of the rules between pods, only one replica to a node is known."""
        beside, allocatable = list(beside), self.body["status"]["allocatable"]
        counts = [int(allocatable["pods"]) - len(beside)]
        for resource in RESOURCES:
            if wanted := pod.request(resource):
                used = sum(each.request(resource) for each in beside)
                counts.append(int((_amount(allocatable[resource]) - used) // wanted))
        apart = pod.body["spec"].get("affinity", {}).get("podAntiAffinity", {})
        rules = apart.get("requiredDuringSchedulingIgnoredDuringExecution", [])
        if any(each["topologyKey"] == HOSTNAME for each in rules):
            counts.append(not any(each.workload == pod.workload for each in beside))
        return max(min(counts), 0)


@dataclass(frozen=True)
class Eviction:
    time: float
    node: Node


@dataclass
class Workload:
    replicas: int = 1
    pods: set[Pod] = field(default_factory=set)
    """Those that are not ending."""
    evictions: list[Eviction] = field(default_factory=list)
    """Those by choice that no ready pod has made good, oldest first."""

    @property
    def ready(self) -> int:
        return sum(each.is_ready for each in self.pods)

    @property
    def unplaced(self) -> int:
        """Successors that still need a node."""
        starting = sum(bool(each.node) and not each.is_ready for each in self.pods)
        return max(len(self.evictions) - starting, 0)

    def recover(self, pods: int = 0) -> None:
        """That many have become ready. A workload that has shrunk needs fewer successors."""
        del self.evictions[:pods]
        surplus = len(self.evictions) - max(self.replicas - self.ready, 0)
        del self.evictions[: max(surplus, 0)]


def instance_id(part: Object) -> str:
    return str(part.get("providerID", "").rpartition("/")[2])
