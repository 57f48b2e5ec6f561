"""A cost that no valid plan can go below."""

import math
import operator
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

from joiner_bench.packing import Machine, Packing, Pods
from joiner_sandbox.errors import SandboxError

# These three only trade the bound's tightness for its time.
MOST_EXHAUSTIVE_STEPS = 3_000_000
MOST_SIZES_TO_ROUND = 200
MOST_PODS_TO_ROUND = 8

Limit = dict[int, float]
"""The share of one node that a pod of each kind takes, in some respect."""


@dataclass(frozen=True)
class Bound:
    cost: float
    is_exhaustive: bool


def lower_bound(packing: Packing) -> Bound:
    if not all(any(each.holds(pods) for each in packing.machines) for pods in packing.demand):
        raise SandboxError("a workload has a pod that fits on no node, and so no lower bound")
    steps = math.prod((count + 1) * (count + 2) // 2 for count in packing.demand.values())
    if steps <= MOST_EXHAUSTIVE_STEPS:
        return Bound(optimum(packing), is_exhaustive=True)
    return Bound(relaxed(packing), is_exhaustive=False)


def optimum(packing: Packing) -> float:
    """Tries every way to split the pods among nodes."""
    counts = tuple(packing.demand.values())
    one_node = {part: _price_of_one_node(packing, part) for part in _parts(counts)}
    best: dict[tuple[int, ...], float] = {}
    for whole in one_node:
        splits = (
            one_node[part] + best[tuple(map(operator.sub, whole, part))]
            for part in _parts(whole)
            if any(part)
        )
        best[whole] = min(splits, default=0.0)
    return best[counts]


def relaxed(packing: Packing) -> float:
    """A linear program, in which nodes come in fractions and those of a type pool their room."""
    # A row for each kind of pod says that all are placed. The rest are the machines' limits.
    ceilings = [-count for count in packing.demand.values()]
    prices: list[float] = []
    cells: list[tuple[int, int, float]] = []
    for machine in packing.machines:
        held = {kind: pods for kind, pods in enumerate(packing.demand) if machine.holds(pods)}
        nodes = len(prices)
        placed = {kind: column for column, kind in enumerate(held, nodes + 1)}
        prices += [machine.price, *[0] * len(held)]
        cells += [(kind, column, -1) for kind, column in placed.items()]
        for limit in limits(machine, held):
            cells.append((len(ceilings), nodes, -1))
            cells += [(len(ceilings), placed[kind], share) for kind, share in limit.items()]
            ceilings.append(0)
    return minimize(prices, cells, ceilings)[0]


def minimize(
    prices: list[float], cells: list[tuple[int, int, float]], ceilings: Sequence[float]
) -> tuple[float, list[float]]:
    """The least cost, and what a unit more of each row's ceiling would take off it."""
    # Only the benchmarks install scipy.
    from scipy.optimize import linprog
    from scipy.sparse import coo_array

    rows, columns, values = zip(*cells, strict=True)
    matrix = coo_array((values, (rows, columns)), shape=(len(ceilings), len(prices)))
    solved = linprog(prices, A_ub=matrix, b_ub=ceilings, method="highs")
    if not solved.success:
        raise SandboxError(f"found no lower bound: {solved.message}")
    return float(solved.fun), [-float(each) for each in solved.ineqlin.marginals]


def limits(machine: Machine, held: dict[int, Pods]) -> Iterator[Limit]:
    """The pods of any one node keep each of these, and so do the sums over all nodes of a type."""
    for resource, room in enumerate(machine.room):
        needs = {kind: pods.needs[resource] for kind, pods in held.items() if pods.needs[resource]}
        yield {kind: need / room for kind, need in needs.items()}
        if len(held) <= MOST_SIZES_TO_ROUND:
            yield from _rounded(needs, room)
    for rivalry in sorted({pods.rivalry for pods in held.values() if pods.rivalry}):
        yield {kind: 1 for kind, pods in held.items() if pods.rivalry == rivalry}


def _rounded(needs: dict[int, int], room: int) -> Iterator[Limit]:
    """Counts in whole units of a large pod's size: room for 3.9 such pods holds only 3."""
    # Of the sizes that fit equally often, the smallest catches the most pods.
    units = {room // need: need for need in sorted(set(needs.values()), reverse=True)}
    for fit, unit in units.items():
        if fit <= MOST_PODS_TO_ROUND and room % unit:
            yield {kind: need // unit / fit for kind, need in needs.items() if need >= unit}


def _parts(counts: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
    """Each comes after all of its own parts."""
    return product(*(range(count + 1) for count in counts))


def _price_of_one_node(packing: Packing, counts: tuple[int, ...]) -> float:
    chosen = list(Counter(dict(zip(packing.demand, counts, strict=True))).elements())
    rivalries = [pods.rivalry for pods in chosen if pods.rivalry]
    if not chosen or len(set(rivalries)) < len(rivalries):
        return math.inf
    needs = tuple(map(sum, zip(*(pods.needs for pods in chosen), strict=True)))
    together = Pods(needs, frozenset.intersection(*(pods.pools for pods in chosen)), None)
    return min((each.price for each in packing.machines if each.holds(together)), default=math.inf)
