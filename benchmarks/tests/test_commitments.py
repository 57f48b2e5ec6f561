"""The bill follows AWS's guides, and the bound is never above a valid plan's bill."""

from random import Random

import pytest
from pytest import approx

from joiner_bench.commitments import losses
from joiner_bench.commitments.billing import Node, Reservation, SavingsPlan, bill, units
from joiner_bench.commitments.bound import lower_bound
from joiner_bench.commitments.problem import Problem
from joiner_bench.packing import Machine, Pods
from joiner_sandbox.errors import SandboxError

ON_DEMAND, EITHER = frozenset({"on-demand"}), frozenset({"on-demand", "spot"})


def node(name, price, capacity_type="on-demand", zone="a", volume=0):
    return Node(name, zone, capacity_type, price, units(name), volume)


# The EC2 usage and the rates in "Understanding how Savings Plans apply to your usage".
USAGE = [node("m5.24xlarge", 10), *[node("r5.4xlarge", 1)] * 4]
RATES = {"r5.4xlarge": 0.7, "m5.24xlarge": 8.2}


def test_a_plan_is_paid_in_full_however_little_is_used():
    billed = bill(USAGE, [SavingsPlan("c", 50, RATES)])
    assert (billed.total, billed.used["c"], billed.covered) == approx((50, 11, 14))


def test_a_plan_covers_the_highest_percentage_first_and_part_of_a_node():
    billed = bill(USAGE, [SavingsPlan("c", 2, RATES)])
    assert (billed.charges[0], sum(billed.charges[1:])) == approx((10, 1.14), abs=0.005)


def test_reservations_go_before_plans():
    billed = bill(USAGE, [SavingsPlan("c", 18.2, RATES), Reservation("r", "r5.4xlarge", 2)])
    assert billed.used == approx({"r": 2, "c": 1.4 + 8.2})


def test_a_family_plan_goes_before_a_compute_plan():
    bound = SavingsPlan("f", 3, {"r5.4xlarge": 0.6, "m5.24xlarge": 7.8}, "r5")
    assert bill(USAGE, [SavingsPlan("c", 16.8, RATES), bound]).used == approx({"f": 2.4, "c": 8.2})


def test_equal_percentages_go_by_the_lowest_rate_and_spot_is_never_covered():
    nodes = [node("m5.large", 1, "spot"), node("m5.xlarge", 6), node("m5.large", 3)]
    plan = SavingsPlan("c", 2.1, {"m5.large": 2.1, "m5.xlarge": 4.2})
    assert bill(nodes, [plan]).charges == approx([1, 6, 0])


def test_zonal_reservations_go_first_and_regional_ones_from_the_smallest_size():
    nodes = [node("m5.2xlarge", 4), node("m5.large", 1), node("m5.large", 1, zone="b")]
    held = [Reservation("r", "m5.xlarge", 1), Reservation("z", "m5.large", 2, "a")]
    billed = bill(nodes, held)
    assert billed.charges == approx([3, 0, 0])
    assert billed.used == approx({"z": 1, "r": 1})


def test_the_bound_spends_a_plan_on_the_pods_that_take_no_spot():
    pytest.importorskip("scipy")
    nodes = [node("m5.large", 1), node("m5.large", 0.3, "spot")]
    offers = {it: Machine(it.capacity_type, it.price, (1,)) for it in nodes}
    demand = {Pods((1,), ON_DEMAND, None): 4, Pods((1,), EITHER, None): 6}
    for amount, rest in ((1, 2 + 1.8), (3, 1.2), (9, 0)):
        plan = SavingsPlan("c", amount, {"m5.large": 0.5})
        assert lower_bound(demand, offers, [plan]).total == approx(amount + rest)


def test_the_bound_is_below_any_valid_plan_by_the_sum_of_its_losses():
    pytest.importorskip("scipy")
    names = ["m5.large", "m5.xlarge", "c5.large", "c5.xlarge"]
    for random in map(Random, range(50)):
        offers = {}
        for name in names:
            price, room = units(name) * random.uniform(1, 2), (int(units(name)),)
            for kind, share in (("on-demand", 1), ("spot", random.uniform(0.2, 0.6))):
                for zone in "ab":
                    offers[node(name, price * share, kind, zone, 0.1)] = Machine(kind, price, room)
        rates = {name: units(name) * random.uniform(0.5, 1) for name in names}
        held = [
            SavingsPlan("c", random.uniform(0, 9), rates),
            SavingsPlan("f", random.uniform(0, 9), rates, "m5"),
            Reservation("z", "c5.large", 1, "b"),
            Reservation("r", "m5.large", 1),
        ]
        placement = []
        for each in random.choices(list(offers), k=5):
            pools = random.choice([ON_DEMAND, EITHER]) if each.capacity_type != "spot" else EITHER
            placement.append((each, [Pods((offers[each].room[0] // 2,), pools, None)] * 2))
        pods = (pod for _, on_node in placement for pod in on_node)
        problem = Problem({str(index): pod for index, pod in enumerate(pods)}, offers)
        bound = lower_bound(problem.demand, offers, held)
        excess = bill([each for each, _ in placement], held).total - bound.total
        assert excess >= -1e-6
        assert sum(losses(problem, placement, held, bound)) == approx(excess, abs=1e-6)


@pytest.mark.parametrize(
    ("claims", "error"),
    [
        ([("on-demand", "a")], "exactly once"),
        ([("on-demand", "a"), ("spot", "b"), ("spot", "b")], "exactly once"),
        ([("spot", "a"), ("spot", "b")], "wrong capacity type"),
        ([("on-demand", "ab")], "than fit"),
    ],
)
def test_an_invalid_plan_is_refused(claims, error):
    offers = {node("m5.large", 1, kind): Machine(kind, 1, (3,)) for kind in EITHER}
    problem = Problem({"a": Pods((2,), ON_DEMAND, None), "b": Pods((2,), EITHER, None)}, offers)
    same = {"instanceType": "m5.large", "zone": "a", "totalPricePerHour": 1}
    nodes = [{**same, "capacityType": kind, "pods": list(pods)} for kind, pods in claims]
    with pytest.raises(SandboxError, match=error):
        problem.placement({"nodeClaims": nodes})
