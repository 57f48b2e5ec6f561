"""The lower bound must never be above a valid plan's cost."""

from random import Random

import pytest

from joiner_bench import bound, packing
from joiner_bench.packing import Machine, Packing, Pods

POOL = frozenset({"a"})


def test_the_optimum_splits_pods_where_that_is_cheaper():
    machines = [Machine("a", 1, (4,)), Machine("a", 2.5, (10,))]
    assert bound.optimum(Packing({Pods((2,), POOL, None): 4}, machines)) == 2
    assert bound.optimum(Packing({Pods((3,), POOL, None): 3}, machines)) == 2.5
    assert bound.optimum(Packing({Pods((1,), POOL, "rivals"): 3}, machines)) == 3


def test_the_linear_bound_counts_large_pods_whole():
    pytest.importorskip("scipy")
    demand = {Pods((6,), POOL, None): 50, Pods((7,), POOL, None): 50}
    assert bound.relaxed(Packing(demand, [Machine("a", 1, (10,))])) == pytest.approx(100)


def test_the_linear_bound_is_never_above_the_optimum():
    pytest.importorskip("scipy")
    for random in map(Random, range(200)):
        machines = [Machine("a", 30, (12, 12))]
        for _ in range(4):
            room = (random.randint(3, 25), random.randint(3, 25))
            machines.append(Machine(random.choice("ab"), sum(room) * random.uniform(0.5, 1), room))
        demand = {}
        for _ in range(3):
            needs = (random.randint(1, 12), random.randint(0, 12))
            pools, rivalry = frozenset(random.choice(["a", "ab"])), random.choice([None, None, "x"])
            demand[Pods(needs, pools, rivalry)] = random.randint(1, 4)
        problem = Packing(demand, machines)
        assert bound.relaxed(problem) <= bound.optimum(problem) + 1e-6, problem


def owner(kind, requests, **spec):
    containers = [{"resources": {"requests": requests}}]
    template = {"spec": {"containers": containers, **spec}}
    return {"kind": kind, "metadata": {}, "spec": {"template": template}}


def entry(price, allocatable, labels=None):
    offering = {"zone": "z", "capacityType": "on-demand", "pricePerHour": price}
    allocatable = {"pods": "10", **allocatable}
    return {"labels": labels or {}, "allocatable": allocatable, "offerings": [offering]}


def cheapest(owners, catalog):
    template = {"spec": {"nodeClassRef": {"name": "c"}}}
    pool = {"kind": "NodePool", "metadata": {"name": "a"}, "spec": {"template": template}}
    return bound.lower_bound(packing.read([pool, *owners], {"c": catalog})).cost


def test_only_a_daemon_that_surely_runs_takes_room():
    catalog = [entry(1, {"cpu": "1"}), entry(2, {"cpu": "2"})]
    app = owner("Deployment", {"cpu": 0.9})
    assert cheapest([app, owner("DaemonSet", {"cpu": "200m"})], catalog) == 2
    choosy = owner("DaemonSet", {"cpu": "200m"}, nodeSelector={"disk": "ssd"})
    assert cheapest([app, choosy], catalog) == 1


def test_a_fractional_gpu_counts_only_if_it_is_asked_for_or_alone():
    gpu, label = {"nvidia.com/gpu": "1"}, {packing.FRACTIONAL: "true"}
    share, whole = entry(1, gpu, label), entry(2, gpu)
    assert cheapest([owner("Deployment", gpu)], [share, whole]) == 2
    assert cheapest([owner("Deployment", gpu)], [share]) == 1
    assert cheapest([owner("Deployment", gpu, nodeSelector=label)], [share, whole]) == 1
