"""Seeded workloads and commitments, fixed before any result was seen. Do not tune them."""

from collections import Counter
from dataclasses import dataclass, replace
from random import Random

from joiner_bench import workloads
from joiner_bench.commitments.billing import (
    ON_DEMAND,
    SPOT,
    Commitment,
    Reservation,
    SavingsPlan,
    family,
)
from joiner_bench.commitments.bound import lower_bound
from joiner_bench.commitments.problem import CAPACITY_TYPE, Problem
from joiner_bench.packing import Pods
from joiner_bench.workloads import Json

SIZES = ((400, 40), (2000, 120))
"""Pods and Deployments."""
FAMILY = "m6i"
ONLY_PRICE = {"joiner/spread-replicas": "off", "joiner/max-spot-pool-share": "100%"}


@dataclass(frozen=True)
class Case:
    name: str
    cover: float
    """The share of the load, at on-demand prices, that the two plans pay for, half each."""
    on_demand: float = 0.2
    """The share of Deployments that take no spot."""
    reserved: float = 0
    """The share of the load that Reserved Instances pay for, half zonal and half regional."""


CASES = (
    Case("cover-30", 0.3),
    Case("cover-60", 0.6),
    Case("cover-90", 0.9),
    Case("cover-150", 1.5),
    Case("mostly-on-demand", 0.3, on_demand=0.7),
    Case("reserved", 0.4, reserved=0.2),
)


def workload(case: Case, pods: int, apps: int, annotations: Json) -> Json:
    random = Random(f"commitments/{case.name}/{pods}")
    services = list(workloads.services(random, pods, apps))
    for index in random.sample(range(apps), round(apps * case.on_demand)):
        rules = {"nodeSelector": {CAPACITY_TYPE: ON_DEMAND}}
        services[index] = replace(services[index], rules=rules)
    pool = workloads.node_pool(capacity_type=f"{SPOT} {ON_DEMAND}")
    pool["metadata"]["annotations"] = annotations
    return workloads.as_list(iter(services), pool)


def commitments(case: Case, problem: Problem, random: Random) -> list[Commitment]:
    on_demand = Counter(
        Pods(it.needs, frozenset([ON_DEMAND]), None) for it in problem.pods.values()
    )
    load = lower_bound(on_demand, problem.offers).total
    nodes = {it.instance_type: it for it in problem.offers if it.capacity_type == ON_DEMAND}
    prices = {name: nodes[name].price for name in sorted(nodes)}
    discounts = {name: random.uniform(0.21, 0.33) for name in sorted(set(map(family, prices)))}

    def rate(name: str, discount: float) -> float:
        return round(prices[name] * (1 - discount + random.uniform(-0.01, 0.01)), 5)

    bound = {name: rate(name, 0.38) for name in prices if family(name) == FAMILY}
    free = {name: rate(name, discounts[family(name)]) for name in prices}
    half = load * case.cover / 2
    found: list[Commitment] = [
        SavingsPlan("family", round(half * (1 - 0.38), 3), bound, FAMILY),
        SavingsPlan("compute", round(half * (1 - 0.27), 3), free),
    ]
    if case.reserved:
        for kind, name, zone in (
            ("zonal", "r6i.2xlarge", "us-east-1b"),
            ("regional", "c6i.xlarge", None),
        ):
            count = max(1, round(load * case.reserved / 2 / prices[name]))
            found.append(Reservation(kind, name, count, zone))
    return found


def as_file(commitments: list[Commitment]) -> Json:
    plans, reservations = [], []
    for each in commitments:
        if isinstance(each, SavingsPlan):
            scope = {"type": "EC2Instance", "family": each.family}
            plan = {"id": each.id, "commitment": each.amount, "rates": each.rates}
            plans.append({**plan, **(scope if each.family else {"type": "Compute"})})
        else:
            reservation = {"id": each.id, "instanceType": each.instance_type, "count": each.amount}
            reservations.append({**reservation, **({"zone": each.zone} if each.zone else {})})
    return {"share": "100%", "savingsPlans": plans, "reservedInstances": reservations}
