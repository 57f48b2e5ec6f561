"""A workload as a packing problem, read without any of the planner's code.

Whatever is not read here, such as zone rules, node selectors and pool limits, can only make a
plan dearer. So no valid plan costs less than this problem's optimum.
"""

import json
import operator
import re
from collections import Counter
from dataclasses import dataclass
from fractions import Fraction

from joiner_bench.workloads import GPU, HOST, REQUIRED, Json

FRACTIONAL = "joiner/instance-gpu-fractional"
SUFFIXES = {
    **{"n": Fraction(1, 10**9), "u": Fraction(1, 10**6), "m": Fraction(1, 1000), "": Fraction(1)},
    **{letter: Fraction(1000**power) for power, letter in enumerate("kMGTPE", 1)},
    **{f"{letter}i": Fraction(1024**power) for power, letter in enumerate("KMGTPE", 1)},
}
COMPARISONS = {"Gt": operator.gt, "Lt": operator.lt, "Gte": operator.ge, "Lte": operator.le}


@dataclass(frozen=True)
class Pods:
    """Pods that this problem cannot tell apart."""

    needs: tuple[int, ...]
    """Thousandths of each resource."""
    pools: frozenset[str]
    rivalry: str | None
    """No two pods with the same one share a node."""


@dataclass(frozen=True)
class Machine:
    pool: str
    price: float
    room: tuple[int, ...]
    """What the DaemonSets leave."""

    def holds(self, pods: Pods) -> bool:
        return self.pool in pods.pools and all(map(operator.le, pods.needs, self.room))


@dataclass(frozen=True)
class Packing:
    demand: dict[Pods, int]
    machines: list[Machine]


def read(items: list[Json], catalogs: dict[str, list[Json]]) -> Packing:
    deployments, daemons, pools = (
        [each for each in items if each["kind"] == kind]
        for kind in ("Deployment", "DaemonSet", "NodePool")
    )
    resources = sorted({name for each in deployments for name in requests_of(each)})
    demand = Counter[Pods]()
    for each in deployments:
        requests = requests_of(each)
        tolerated = [pool["metadata"]["name"] for pool in pools if _tolerates(each, pool)]
        pods = Pods(tuple(requests[r] for r in resources), frozenset(tolerated), _rivalry(each))
        demand[pods] += each["spec"].get("replicas", 1)
    any_is_choosy = any(map(_chooses_nodes, deployments))
    machines = []
    for pool in pools:
        taken = sum((requests_of(d) for d in daemons if _surely_runs(d, pool)), Counter[str]())
        catalog = catalogs.get(_spec(pool)["nodeClassRef"]["name"], [])
        every = _machines(pool, catalog, resources, taken)
        whole = _machines(pool, list(map(_without_fractional_gpu, catalog)), resources, taken)
        # A share of a GPU stands in for one only if a pod asks for that or can get no other.
        needs_shares = any_is_choosy or _held(whole, demand) != _held(every, demand)
        machines += every if needs_shares else whole
    return Packing(dict(+demand), machines)


def allows(pool: Json, entry: Json, offering: Json) -> bool:
    return _meets_all(_labels(entry, offering), _spec(pool)["requirements"])


def _machines(
    pool: Json, catalog: list[Json], resources: list[str], taken: Counter[str]
) -> list[Machine]:
    keys = {key for entry in catalog for key in _labels(entry, entry["offerings"][0])}
    # Any other label is the pool's own to set.
    requirements = [each for each in _spec(pool).get("requirements", []) if each["key"] in keys]
    machines = []
    for entry in catalog:
        prices = [
            offering["pricePerHour"]
            for offering in entry["offerings"]
            if _meets_all(_labels(entry, offering), requirements)
        ]
        room = tuple(thousandths(entry["allocatable"].get(r, 0)) - taken[r] for r in resources)
        if prices and min(room) >= 0:
            machines.append(Machine(pool["metadata"]["name"], min(prices), room))
    return _unbeaten(machines)


def _without_fractional_gpu(entry: Json) -> Json:
    if FRACTIONAL not in entry["labels"]:
        return entry
    return {**entry, "allocatable": {**entry["allocatable"], GPU: 0}}


def _held(machines: list[Machine], demand: Counter[Pods]) -> list[Pods]:
    return [pods for pods in demand if any(each.holds(pods) for each in machines)]


def _unbeaten(machines: list[Machine]) -> list[Machine]:
    """Leaves out each machine for which another is as large and as cheap."""
    kept: list[Machine] = []
    for each in sorted(machines, key=lambda machine: (machine.price, -sum(machine.room))):
        if not any(all(map(operator.ge, other.room, each.room)) for other in kept):
            kept.append(each)
    return kept


def _labels(entry: Json, offering: Json) -> Json:
    return {
        **entry["labels"],
        "topology.kubernetes.io/zone": offering["zone"],
        "karpenter.sh/capacity-type": offering["capacityType"],
    }


def _meets_all(labels: Json, requirements: list[Json]) -> bool:
    return all(_meets(labels.get(each["key"]), each) for each in requirements)


def _meets(value: str | None, requirement: Json) -> bool:
    kind: str = requirement["operator"]
    values: list[str] = requirement.get("values", [])
    if kind in ("In", "NotIn"):
        return (value in values) == (kind == "In")
    if kind in ("Exists", "DoesNotExist"):
        return (value is not None) == (kind == "Exists")
    return value is not None and value.isdigit() and COMPARISONS[kind](int(value), int(values[0]))


def requests_of(owner: Json) -> Counter[str]:
    total = Counter(pods=1000)
    for container in _spec(owner)["containers"]:
        given = container.get("resources", {})
        for name, amount in {**given.get("limits", {}), **given.get("requests", {})}.items():
            total[name] += thousandths(amount)
    return total


def thousandths(quantity: str | float) -> int:
    number, suffix = re.split(r"(?<=[0-9.])(?=[a-zA-Z]*$)", str(quantity))
    return int(Fraction(number) * SUFFIXES[suffix] * 1000)


def _tolerates(owner: Json, pool: Json) -> bool:
    def covers(toleration: Json, taint: Json) -> bool:
        any_value = toleration.get("operator") == "Exists"
        return (
            toleration.get("key", "") in ("", taint["key"])
            and toleration.get("effect", "") in ("", taint["effect"])
            and (any_value or toleration.get("value", "") == taint.get("value", ""))
        )

    tolerations = _spec(owner).get("tolerations", [])
    taints = [t for t in _spec(pool).get("taints", []) if t["effect"] != "PreferNoSchedule"]
    return all(any(covers(each, taint) for each in tolerations) for taint in taints)


def _surely_runs(daemon: Json, pool: Json) -> bool:
    return not _chooses_nodes(daemon) and _tolerates(daemon, pool)


def _chooses_nodes(owner: Json) -> bool:
    spec = _spec(owner)
    return (
        "nodeSelector" in spec or "nodeName" in spec or "nodeAffinity" in spec.get("affinity", {})
    )


def _rivalry(owner: Json) -> str | None:
    """The pods' first plain anti-affinity by host that selects the pods themselves."""
    labels = owner["spec"]["template"].get("metadata", {}).get("labels", {})
    for term in _spec(owner).get("affinity", {}).get("podAntiAffinity", {}).get(REQUIRED, []):
        wanted = term.get("labelSelector", {}).get("matchLabels", {})
        is_plain = term == {"topologyKey": HOST, "labelSelector": {"matchLabels": wanted}}
        if is_plain and wanted.items() <= labels.items():
            return json.dumps([owner["metadata"].get("namespace"), wanted], sort_keys=True)
    return None


def _spec(owner: Json) -> Json:
    return dict(owner["spec"]["template"]["spec"])
