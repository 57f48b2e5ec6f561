"""What happens in a seeded day. Times are hours of that day."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from random import Random

from joiner_bench import workloads
from joiner_bench.workloads import HOST, ZONE, App, Json, Size

HOURS = 24
RESCALED_EVERY = 0.25
NIGHT_LOAD = 0.35
WORKING_HOURS = (8, 19)
JOBS = 12
CAPACITY_TYPE = "karpenter.sh/capacity-type"
DEPLOYMENTS = "/apis/apps/v1/namespaces/default/deployments"
JOBS_PATH = "/apis/batch/v1/namespaces/default/jobs"


@dataclass(frozen=True)
class Step:
    """A request to the API server."""

    hour: float
    method: str
    path: str
    body: Json
    lasts: float = 0
    """The hours for which a Job's pods run."""


@dataclass(frozen=True)
class Script:
    seed: str
    objects: list[Json]
    """The cluster at midnight."""
    steps: list[Step]


@dataclass(frozen=True)
class Setup:
    pool: Json
    apps: list[App]
    """With their replicas at the day's peak."""
    max_unavailable: dict[str, int | str]
    """The PodDisruptionBudgets, by Deployment."""
    changes_requests: bool = False


def _services(random: Random, pool: Json, on_demand: float = 0) -> Setup:
    apps = list(workloads.services(random, 300, 24, spread=0.25))
    pinned = {"nodeSelector": {CAPACITY_TYPE: "on-demand"}}
    apps = [replace(a, rules=a.rules | pinned) if random.random() < on_demand else a for a in apps]
    return Setup(pool, apps, {app.name: "25%" for app in apps if random.random() < 0.5})


def _small_spot(random: Random) -> Setup:
    def app(name: str) -> App:
        [by_zone], [by_host] = (
            workloads.spread_over(key, {"app": name})["topologySpreadConstraints"]
            for key in (ZONE, HOST)
        )
        rules = [by_zone, by_host | {"whenUnsatisfiable": "ScheduleAnyway"}]
        rules = [rule | {"matchLabelKeys": ["pod-template-hash"]} for rule in rules]
        size, replicas = workloads.round_size(random), random.randint(6, 12)
        return App(name, size, replicas, {"topologySpreadConstraints": rules})

    apps = [app(f"service-{index}") for index in range(12)]
    pool = workloads.node_pool(most_cores=32, capacity_type="spot on-demand")
    least = {"key": "karpenter.k8s.aws/instance-cpu", "operator": "Gt", "values": ["1"]}
    pool["spec"]["template"]["spec"]["requirements"].append(least)
    return Setup(pool, apps, {app.name: 1 for app in apps}, changes_requests=True)


SETUPS: dict[str, Callable[[Random], Setup]] = {
    "any-type": lambda random: _services(random, workloads.node_pool()),
    "capped": lambda random: _services(random, workloads.node_pool(most_cores=32)),
    "spot": lambda random: _services(
        random, workloads.node_pool(capacity_type="spot on-demand"), on_demand=0.2
    ),
    "small-spot": _small_spot,
}


def write(name: str, seed: int, hour_seconds: float) -> Script:
    random = Random(f"{name}/{seed}")
    setup = SETUPS[name](random)
    loads = {app.name: list(_load(random, app)) for app in setup.apps}
    at_midnight = (replace(app, replicas=loads[app.name][0][1]) for app in setup.apps)
    objects = workloads.as_list(at_midnight, setup.pool)["items"]
    objects += (_budget(*each) for each in setup.max_unavailable.items())
    steps = [
        *(step for each in loads.items() for step in _rescalings(*each)),
        *(_resizings(random, setup.apps) if setup.changes_requests else _rollouts(random, setup)),
        *(_job(random, index, hour_seconds, setup) for index in range(JOBS)),
    ]
    return Script(f"{name}/{seed}", objects, sorted(steps, key=lambda step: step.hour))


def _load(random: Random, app: App) -> Iterator[tuple[float, int]]:
    """A wave with its peak between 11:00 and 17:00, and noise that lasts about an hour."""
    peak, offset, noise = random.uniform(11, 17), random.random(), 0.0
    for step in range(round(HOURS / RESCALED_EVERY)):
        hour = (step + offset) * RESCALED_EVERY
        wave = (1 + math.cos(2 * math.pi * (hour - peak) / HOURS)) / 2
        noise = 0.8 * noise + random.gauss(0, 0.02)
        share = NIGHT_LOAD + (1 - NIGHT_LOAD) * wave + noise
        yield hour, max(2, round(app.replicas * share))


def _rescalings(name: str, load: list[tuple[float, int]]) -> Iterator[Step]:
    for (_, before), (hour, replicas) in pairwise(load):
        if replicas != before:
            yield Step(hour, "PATCH", f"{DEPLOYMENTS}/{name}", {"spec": {"replicas": replicas}})


def _rollouts(random: Random, setup: Setup) -> Iterator[Step]:
    for app in random.sample(setup.apps, len(setup.apps) // 2):
        yield _change(random.uniform(*WORKING_HOURS), app, {"image": "pause:next"})


def _resizings(random: Random, apps: list[App]) -> Iterator[Step]:
    """Every half hour one Deployment gets new requests, and so rolls out."""
    for half_hour in range(1, 2 * HOURS):
        app = random.choice(apps)
        cpu, memory = (round(each * random.uniform(0.6, 1.4)) for each in _amounts(app.size))
        requests = {"cpu": f"{cpu}m", "memory": f"{memory}Mi"}
        yield _change(half_hour / 2, app, {"resources": {"requests": requests}})


def _amounts(size: Size) -> tuple[int, int]:
    return size.millicores, size.mebibytes


def _change(hour: float, app: App, container: Json) -> Step:
    template = {"spec": {"containers": [{"name": "app", **container}]}}
    return Step(hour, "PATCH", f"{DEPLOYMENTS}/{app.name}", {"spec": {"template": template}})


def _job(random: Random, index: int, hour_seconds: float, setup: Setup) -> Step:
    """Its pods run for 20 to 120 minutes, and are up to a twentieth as many as the services'."""
    pods = random.randint(1, sum(app.replicas for app in setup.apps) // 20)
    app = App(f"job-{index}", workloads.round_size(random), rules={"restartPolicy": "Never"})
    template = workloads.manifest("Job", app)["spec"]["template"]
    hours = random.uniform(1 / 3, 2)
    seconds = hours * hour_seconds
    template["metadata"]["annotations"] = {"sandbox.joiner/run-seconds": f"{seconds:.1f}"}
    spec = {"parallelism": pods, "completions": pods, "backoffLimit": 1000, "template": template}
    job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": app.name}, "spec": spec}
    return Step(random.uniform(0, HOURS - 2), "POST", JOBS_PATH, job, hours)


def _budget(name: str, max_unavailable: int | str) -> Json:
    spec = {"maxUnavailable": max_unavailable, "selector": {"matchLabels": {"app": name}}}
    metadata = {"name": name, "namespace": "default"}
    kind = "PodDisruptionBudget"
    return {"apiVersion": "policy/v1", "kind": kind, "metadata": metadata, "spec": spec}
