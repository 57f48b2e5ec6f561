"""A workload and what is on sale, and whether a plan for them is valid."""

import math
import operator
from collections import Counter
from dataclasses import dataclass

from joiner_bench.commitments.billing import ON_DEMAND, SPOT, Node, units
from joiner_bench.packing import Machine, Pods, allows, requests_of, thousandths
from joiner_bench.workloads import Json
from joiner_sandbox.errors import SandboxError

CAPACITY_TYPE = "karpenter.sh/capacity-type"
RESOURCES = ("cpu", "memory", "pods")
# The default root volume: 20 GiB of gp3, at $0.08 a month.
VOLUME = 20 * 0.08 / 730

Placement = list[tuple[Node, list[Pods]]]


@dataclass(frozen=True)
class Problem:
    pods: dict[str, Pods]
    offers: dict[Node, Machine]

    @property
    def demand(self) -> Counter[Pods]:
        return Counter(self.pods.values())

    def placement(self, plan: Json) -> Placement:
        """The plan's nodes at this problem's prices. Raises if the plan is not valid."""
        claims = plan["nodeClaims"]
        if Counter(name for each in claims for name in each["pods"]) != Counter(self.pods.keys()):
            raise SandboxError("a plan does not place every pod exactly once")
        on_sale = {(it.instance_type, it.zone, it.capacity_type): it for it in self.offers}
        placement = []
        for claim in claims:
            key = claim["instanceType"], claim["zone"], claim["capacityType"]
            node, pods = on_sale.get(key), [self.pods[name] for name in claim["pods"]]
            if node is None:
                raise SandboxError(f"a plan has a node that its pool does not offer: {key}")
            if not all(node.capacity_type in each.pools for each in pods):
                raise SandboxError(f"a plan has a pod on the wrong capacity type: {key}")
            if self.fullness(node, pods) > 1:
                raise SandboxError(f"a plan has more pods on a node than fit: {key}")
            if not math.isclose(claim["totalPricePerHour"], node.price + node.volume, abs_tol=1e-6):
                raise SandboxError(f"a plan has another price for a node than the files: {key}")
            placement.append((node, pods))
        return placement

    def fullness(self, node: Node, pods: list[Pods]) -> float:
        """In the resource of which the least is left."""
        needs = map(sum, zip(*(each.needs for each in pods), strict=True))
        return float(max(map(operator.truediv, needs, self.offers[node].room), default=0))


def read(items: list[Json], catalog: list[Json]) -> Problem:
    """For one pool, with DaemonSets that run everywhere."""
    deployments, daemons, (pool,) = (
        [each for each in items if each["kind"] == kind]
        for kind in ("Deployment", "DaemonSet", "NodePool")
    )
    pods = {}
    for each in deployments:
        only = each["spec"]["template"]["spec"].get("nodeSelector", {}).get(CAPACITY_TYPE)
        needs = tuple(requests_of(each)[resource] for resource in RESOURCES)
        kind = Pods(needs, frozenset([only] if only else [ON_DEMAND, SPOT]), None)
        for index in range(each["spec"]["replicas"]):
            pods[f"default/{each['metadata']['name']}-{index}"] = kind
    taken = sum(map(requests_of, daemons), Counter[str]())
    offers = {}
    for entry in catalog:
        room = tuple(thousandths(entry["allocatable"][r]) - taken[r] for r in RESOURCES)
        for each in entry["offerings"]:
            if allows(pool, entry, each) and min(room) > 0:
                name, price = entry["name"], each["pricePerHour"]
                size = units(name, int(entry["labels"]["karpenter.k8s.aws/instance-cpu"]))
                node = Node(name, each["zone"], each["capacityType"], price, size, VOLUME)
                offers[node] = Machine(node.capacity_type, price, room)
    return Problem(pods, offers)
