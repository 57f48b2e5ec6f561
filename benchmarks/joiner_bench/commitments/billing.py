"""An hour's bill by the order in AWS's guides, written without reading Joiner's own code for it.

See "How Reserved Instances are applied" and "Understanding how Savings Plans apply to your usage".
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

ON_DEMAND, SPOT = "on-demand", "spot"
SMALL_SIZES = {"nano": 0.25, "micro": 0.5, "small": 1, "medium": 2, "large": 4}


@dataclass(frozen=True)
class Node:
    instance_type: str
    zone: str
    capacity_type: str
    price: float
    units: float
    """The normalization factor."""
    volume: float = 0
    """Dollars an hour, which no commitment covers."""


@dataclass(frozen=True)
class Reservation:
    """Its fee is left out of the bill, since it could only bring a ratio of bills closer to 1."""

    id: str
    instance_type: str
    amount: int
    zone: str | None = None

    @property
    def turn(self) -> int:
        return 0 if self.zone else 1

    def draw(self, node: Node) -> float:
        """How much of the amount it takes to cover the node. Infinite if nothing does."""
        if node.capacity_type != ON_DEMAND:
            return math.inf
        if self.zone:
            matches = (node.instance_type, node.zone) == (self.instance_type, self.zone)
            return 1 if matches else math.inf
        if family(node.instance_type) != family(self.instance_type):
            return math.inf
        return node.units / units(self.instance_type)

    def rank(self, node: Node) -> tuple[float, ...]:
        return (node.units,)


@dataclass(frozen=True)
class SavingsPlan:
    id: str
    amount: float
    rates: dict[str, float]
    family: str | None = None
    """A Compute plan has none."""

    @property
    def turn(self) -> int:
        return 2 if self.family else 3

    def draw(self, node: Node) -> float:
        if node.capacity_type != ON_DEMAND or self.family not in (None, family(node.instance_type)):
            return math.inf
        return self.rates.get(node.instance_type, math.inf)

    def rank(self, node: Node) -> tuple[float, ...]:
        # Rounded, so that equal percentages tie and the lower rate goes first.
        return round(self.draw(node) / node.price, 9), self.draw(node)


Commitment = Reservation | SavingsPlan


@dataclass(frozen=True)
class Bill:
    total: float
    covered: float
    """The on-demand price of what the commitments cover."""
    used: dict[str, float]
    charges: list[float]
    """What each node costs on top of the commitments."""
    draws: list[dict[str, float]]
    """What each node takes of each commitment."""


def bill(nodes: Sequence[Node], commitments: Sequence[Commitment]) -> Bill:
    uncovered = [1.0] * len(nodes)
    draws: list[dict[str, float]] = [{} for _ in nodes]
    used = {}
    for each in sorted(commitments, key=lambda it: it.turn):
        left = float(each.amount)
        eligible = [(each.rank(it), at) for at, it in enumerate(nodes) if each.draw(it) < math.inf]
        for _, index in sorted(eligible):
            whole = each.draw(nodes[index])
            drawn = draws[index][each.id] = min(left, uncovered[index] * whole)
            uncovered[index] -= drawn / whole
            left -= drawn
        used[each.id] = each.amount - left
    parts = list(zip(nodes, uncovered, strict=True))
    charges = [node.price * part + node.volume for node, part in parts]
    covered = sum(node.price * (1 - part) for node, part in parts)
    return Bill(committed(commitments) + sum(charges), covered, used, charges, draws)


def committed(commitments: Sequence[Commitment]) -> float:
    return sum(each.amount for each in commitments if isinstance(each, SavingsPlan))


def family(instance_type: str) -> str:
    return instance_type.split(".")[0]


def units(instance_type: str, cpus: int | None = None) -> float:
    """A metal size counts as the size with as many CPUs, and so needs their number."""
    size = instance_type.split(".")[1]
    if size.startswith("metal") and cpus:
        return 2 * cpus
    return SMALL_SIZES.get(size) or 8 * int(size.removesuffix("xlarge") or 1)
