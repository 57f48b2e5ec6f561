"""A bill that no valid plan can go below."""

import math
import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from joiner_bench.bound import limits, minimize
from joiner_bench.commitments.billing import Commitment, Node, committed
from joiner_bench.packing import Machine, Pods

Offers = Mapping[Node, Machine]
"""What is on sale. A machine's pool, like those of the pods, is a capacity type."""


@dataclass(frozen=True)
class Bound:
    total: float
    pod_costs: dict[Pods, float]
    """What one more such pod would add to the total."""
    worths: dict[str, float]
    """What one more unit of a commitment would take off the other charges."""


def lower_bound(
    demand: Mapping[Pods, int], offers: Offers, commitments: Sequence[Commitment] = ()
) -> Bound:
    """As `bound.relaxed`. A commitment may cover any node it matches: AWS's order is one way."""
    # The first rows say that all pods are placed, and the next that no commitment is overdrawn.
    ceilings = [*(-count for count in demand.values()), *(each.amount for each in commitments)]
    prices: list[float] = []
    cells: list[tuple[int, int, float]] = []
    for node in _unbeaten(offers, commitments):
        held = {kind: pods for kind, pods in enumerate(demand) if offers[node].holds(pods)}
        nodes = len(prices)
        placed = {kind: column for column, kind in enumerate(held, nodes + 1)}
        prices += [node.price + node.volume, *[0] * len(held)]
        cells += [(kind, column, -1) for kind, column in placed.items()]
        uses = [{placed[k]: v for k, v in it.items()} for it in limits(offers[node], held)]
        covered: dict[int, float] = {}
        for row, each in enumerate(commitments, len(demand)):
            if each.draw(node) < math.inf:
                cells.append((row, len(prices), each.draw(node)))
                covered[len(prices)] = 1
                prices.append(-node.price)
        for use in (*uses, covered):
            cells += [(len(ceilings), column, share) for column, share in use.items()]
            cells.append((len(ceilings), nodes, -1))
            ceilings.append(0)
    cost, marginals = minimize(prices, cells, ceilings)
    duals = iter(marginals)
    pod_costs = {pods: next(duals) for pods in demand}
    worths = {each.id: next(duals) for each in commitments}
    return Bound(committed(commitments) + cost, pod_costs, worths)


def _unbeaten(offers: Offers, commitments: Sequence[Commitment]) -> list[Node]:
    """Leaves out each offer for which another is as large, and as cheap however it is paid for."""

    def costs(node: Node) -> tuple[float, ...]:
        draws = (each.draw(node) for each in commitments)
        return node.price, node.volume, *draws, *(-room for room in offers[node].room)

    kept: dict[Node, tuple[float, ...]] = {}
    for node in sorted(offers, key=costs):
        own = costs(node)
        rivals = (it for other, it in kept.items() if other.capacity_type == node.capacity_type)
        if not any(all(map(operator.le, rival, own)) for rival in rivals):
            kept[node] = own
    return list(kept)
