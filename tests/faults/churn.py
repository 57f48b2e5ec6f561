"""A busy cluster of some hundreds of nodes, whose changes follow from a seed."""

import random

from manifests import CAPACITY_TYPE, budget, daemon_set, deployment, node_class, node_pool

from faults import gate
from faults.checker import POOL, Checker
from faults.invariants import is_deleting, name
from joiner_sandbox.sandbox import Sandbox

TYPES = ("c6a.large", "c6a.xlarge", "m6a.large", "r6a.large")
SIZES = [("400m", "512Mi"), ("900m", "2Gi"), ("1500m", "1Gi"), ("1700m", "6Gi"), ("3", "4Gi")]
JOBS = 10
JOB_REPLICAS = range(15, 46)
# These keep their size, on nodes that EC2 does not take back, so only Joiner can shrink them.
SERVICES = 3
SERVICE_REPLICAS = 12
# About what the workloads need on average, so that the limit often binds.
CPU_LIMIT = 760
BUDGET = "8"


class Churn:
    def __init__(self, sandbox: Sandbox, checker: Checker, draw: random.Random) -> None:
        self._sandbox, self._kube, self._checker, self._draw = sandbox, sandbox.kube, checker, draw
        self._interrupted: set[str] = set()

    def start(self) -> None:
        boot = self._sandbox.kubelet.settings
        boot.register_delay, boot.register_jitter, boot.ready_delay, boot.ready_jitter = 5, 10, 3, 5
        self._checker.arranged.cause(gate.UNDERUTILIZED)
        self._kube.apply(node_class(), daemon_set("agent", "50m"))
        for app in (f"service-{number}" for number in range(SERVICES)):
            steady = {"nodeSelector": {CAPACITY_TYPE: "on-demand"}}
            self._kube.apply(deployment(app, SERVICE_REPLICAS, "700m", "1Gi", **steady))
            self._kube.apply(budget(app, minAvailable=SERVICE_REPLICAS - 2))
        for number in range(JOBS):
            self._resize(number)
        disruption = {"consolidateAfter": "10s", "budgets": [{"nodes": BUDGET}]}
        limits, capacity = {"cpu": str(CPU_LIMIT)}, ["spot", "on-demand"]
        self._kube.apply(
            node_pool(types=TYPES, capacity=capacity, disruption=disruption, limits=limits)
        )

    def change(self) -> None:
        changes = [self._resize_any, self._interrupt, self._delete_node]
        self._draw.choices(changes, weights=[3, 1, 1])[0]()

    def calm(self) -> None:
        """Every pod can then be scheduled, and no further move begins."""
        spec = {"limits": {"cpu": str(10 * CPU_LIMIT)}, "disruption": {"consolidateAfter": "Never"}}
        self._kube.patch("nodepools", POOL, {"spec": spec})

    def empty(self) -> None:
        for each in self._kube.list("deployments"):
            self._kube.delete("poddisruptionbudgets", name(each))
            self._kube.delete("deployments", name(each))
        disruption = {"consolidateAfter": "0s", "budgets": [{"nodes": "100%"}]}
        self._kube.patch("nodepools", POOL, {"spec": {"disruption": disruption}})

    def _resize(self, number: int) -> None:
        replicas = self._draw.choice(JOB_REPLICAS)
        self._kube.apply(deployment(f"job-{number}", replicas, *SIZES[number % len(SIZES)]))

    def _resize_any(self) -> None:
        self._resize(self._draw.randrange(JOBS))

    def _interrupt(self) -> None:
        running = (each for each in self._checker.instances() if each.state == "running")
        spot = [it.id for it in running if it.capacity_type == "spot"]
        spot = [each for each in spot if each not in self._interrupted]
        for each in self._some(spot, 3):
            self._interrupted.add(each)
            self._checker.interrupt(each)

    def _delete_node(self) -> None:
        nodes = [name(each) for each in self._kube.list("nodes") if not is_deleting(each)]
        for each in self._some(nodes, 2):
            self._checker.delete_node(each)

    def _some(self, items: list[str], count: int) -> list[str]:
        """The draws do not depend on the items, so the seed alone decides the later changes."""
        places = [self._draw.random() for _ in range(count)]
        return sorted({items[int(place * len(items))] for place in places}) if items else []
