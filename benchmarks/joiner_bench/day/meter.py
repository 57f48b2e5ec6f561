"""Measures a day from watches of the pods and nodes, in the same way for either autoscaler."""

from collections import defaultdict
from dataclasses import dataclass, field

from joiner_bench.day.autoscaler import Billed
from joiner_bench.workloads import ZONE, Json
from joiner_sandbox.nodes.objects import condition

Offering = tuple[str, str, str]
"""An instance type, a zone and a capacity type."""

# 20 GiB of gp3. No c, m or r type has CPU credits, and the nodes have no public address.
VOLUME_DOLLARS_AN_HOUR = 20 * 0.08 / 730


@dataclass
class Result:
    bill: float = 0
    """Dollars for the day."""
    evictions: int = 0
    pending_seconds: float = 0
    """Pod-seconds of real time."""
    exposed: float = 0
    """On average, the Deployments whose ready replicas are several and all in one zone."""
    launches: int = 0
    warnings: int = 0
    hourly: list[tuple[float, int]] = field(default_factory=list)
    """The price and the number of nodes at the end of each hour."""


class Meter:
    def __init__(self, prices: dict[Offering, float]) -> None:
        self.result = Result()
        self.warned: set[str] = set()
        """Node names."""
        self._prices = prices
        self._pods: dict[str, Json] = {}
        self._zones: dict[str, str | None] = {}
        self._evicted: set[str] = set()
        self._launched: set[str] = set()

    def start(self) -> None:
        """Forgets the time in which the cluster was set up."""
        self._evicted.clear()

    def pod_changed(self, change: str, pod: Json) -> None:
        metadata = pod["metadata"]
        if _owner_kind(pod) == "DaemonSet":
            return
        is_going = change == "DELETED" or "deletionTimestamp" in metadata
        is_forced_out = (
            condition(pod, "DisruptionTarget") == "True"
            or pod["spec"].get("nodeName") in self.warned
        )
        is_over = is_going or pod["status"]["phase"] in ("Succeeded", "Failed")
        if is_going and is_forced_out and metadata["uid"] in self._pods:
            self._evicted.add(metadata["uid"])
        if is_over:
            self._pods.pop(metadata["uid"], None)
        else:
            self._pods[metadata["uid"]] = pod

    def node_changed(self, change: str, node: Json) -> None:
        self._zones[node["metadata"]["name"]] = node["metadata"]["labels"].get(ZONE)

    def ready(self) -> int:
        return sum(condition(pod, "Ready") == "True" for pod in self._pods.values())

    def price(self, instances: list[Billed]) -> float:
        offerings = ((it.instance_type, it.zone, it.capacity_type) for it in instances)
        return sum(self._prices[each] + VOLUME_DOLLARS_AN_HOUR for each in offerings)

    def add(self, instances: list[Billed], seconds: float, hours: float, day_hours: float) -> None:
        """Counts the present state for so many seconds, which are so many hours of the day."""
        self._launched.update(each.id for each in instances)
        self.result.bill += self.price(instances) * hours
        self.result.pending_seconds += (len(self._pods) - self.ready()) * seconds
        self.result.exposed += self._exposed() * hours / day_hours
        self.result.evictions, self.result.launches = len(self._evicted), len(self._launched)

    def _exposed(self) -> int:
        zones = defaultdict(list)
        for pod in self._pods.values():
            if _owner_kind(pod) == "ReplicaSet" and condition(pod, "Ready") == "True":
                node = pod["spec"]["nodeName"]
                zones[pod["metadata"]["labels"]["app"]].append(self._zones.get(node))
        return sum(len(each) > 1 and len(set(each)) == 1 for each in zones.values())


def _owner_kind(pod: Json) -> str | None:
    return next((owner["kind"] for owner in pod["metadata"].get("ownerReferences", [])), None)
