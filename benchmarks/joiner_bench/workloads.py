"""Seeded inputs for `joiner plan` and the sandbox, from 20 to 100,000 pods.

`python -m joiner_bench.workloads FOLDER --seed N` writes a set, for use as `WORKLOADS=FOLDER`.
"""

import argparse
import json
import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from random import Random
from typing import Any

from joiner_bench.bench import Bench
from joiner_sandbox.errors import SandboxError

Json = dict[str, Any]

DEFAULT_SEED = 1
ZONE = "topology.kubernetes.io/zone"
HOST = "kubernetes.io/hostname"
GPU = "nvidia.com/gpu"
OBJECTS = ("EC2NodeClass", "NodePool", "DaemonSet", "Deployment")
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


@dataclass(frozen=True)
class Size:
    millicores: int
    mebibytes: int
    gpus: int = 0


@dataclass(frozen=True)
class App:
    name: str
    size: Size
    replicas: int = 1
    rules: Json = field(default_factory=dict)
    """Fields of the pod's spec."""
    labels: Json = field(default_factory=dict)


def files(bench: Bench) -> dict[str, Path]:
    """The workloads by name: those of the folder that was given, or else generated ones."""
    if bench.workloads is None:
        return write(bench.directory / "workloads", DEFAULT_SEED)
    found = {path.stem: path for path in sorted(bench.workloads.glob("*.json"))}
    if not found:
        raise FileNotFoundError(f"found no .json workload in {bench.workloads}")
    return found


def items(workload: Path) -> list[Json]:
    try:
        found = list(json.loads(workload.read_text())["items"])
        kinds = {each["kind"] for each in found}
    except (ValueError, KeyError, TypeError) as error:
        raise SandboxError(f"{workload} is not a Kubernetes List in JSON: {error!r}") from error
    if others := kinds.difference(OBJECTS):
        raise SandboxError(f"{workload} has a {min(others)}, and may have: {', '.join(OBJECTS)}")
    if missing := {*OBJECTS} - kinds - {"DaemonSet"}:
        raise SandboxError(f"{workload} has no {min(missing)}")
    return found


def pod_count(workload: Path) -> int:
    deployments = [each for each in items(workload) if each["kind"] == "Deployment"]
    return sum(each["spec"].get("replicas", 1) for each in deployments)


def by_size(paths: dict[str, Path]) -> dict[str, Path]:
    return dict(sorted(paths.items(), key=lambda each: pod_count(each[1])))


def scaled(bench: Bench, path: Path, factor: float) -> Path:
    objects = items(path)
    for each in objects:
        if each["kind"] == "Deployment":
            each["spec"]["replicas"] = math.ceil(each["spec"].get("replicas", 1) * factor)
    copy = bench.directory / f"{path.stem}-times-{factor:g}.json"
    copy.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))
    return copy


def write(folder: Path, seed: int) -> dict[str, Path]:
    folder.mkdir(parents=True, exist_ok=True)
    paths = {name: folder / f"{name}.json" for name in KINDS}
    for name, path in paths.items():
        path.write_text(json.dumps(generate(name, seed)))
    return paths


def generate(name: str, seed: int) -> Json:
    return KINDS[name](Random(f"{name}/{seed}"))


def fleet_on_small_nodes() -> Json:
    """100,000 pods that take over 5,000 nodes."""
    apps = services(Random(DEFAULT_SEED), 100_000, 500, spread=0.5)
    larger = (
        replace(app, size=Size(app.size.millicores * 3 // 2, app.size.mebibytes * 3 // 2))
        for app in apps
    )
    return as_list(larger, node_pool(most_cores=32))


def on_spot(seed: int, pods: int, apps: int) -> Json:
    chosen = services(Random(f"spot/{seed}"), pods, apps, spread=0.25)
    return as_list(chosen, node_pool(most_cores=32, capacity_type="spot"))


def unique_sizes(pods: int) -> Json:
    return as_list(_unique(Random(DEFAULT_SEED), pods))


def pairs_apart(count: int) -> Json:
    random, names = Random(DEFAULT_SEED), (f"pair-{index}" for index in range(count))
    return as_list(
        App(name, round_size(random), 2, _affinity("podAntiAffinity", HOST, {"app": name}))
        for name in names
    )


def teams(numbers: range) -> Json:
    """Each team has a pool of its own, and five Deployments of three replicas."""

    def apps(name: str) -> Iterator[App]:
        random, rules = Random(name), {"nodeSelector": {"karpenter.sh/nodepool": name}}
        return (App(f"{name}-{index}", round_size(random), 3, rules) for index in range(5))

    names = [f"team-{number}" for number in numbers]
    return as_list((app for name in names for app in apps(name)), *map(node_pool, names))


def services(
    random: Random, pods: int, apps: int, spread: float = 0, apart: float = 0
) -> Iterator[App]:
    """A few large Deployments and many small ones. The shares are of those with each rule."""
    for index, replicas in enumerate(_long_tail(random, pods, apps)):
        name = f"service-{index}"
        draw, rules = random.random(), {}
        if draw < spread:
            rules = spread_over(ZONE, {"app": name})
        elif draw < spread + apart and replicas <= 20:
            rules = _affinity("podAntiAffinity", HOST, {"app": name})
        yield App(name, round_size(random), replicas, rules)


def _batch(random: Random, pods: int, apps: int) -> Iterator[App]:
    shares = _divide(pods, [random.uniform(1, 3) for _ in range(apps)])
    for index, replicas in enumerate(shares):
        yield App(f"batch-{index}", round_size(random), replicas)


def _unique(random: Random, pods: int) -> Iterator[App]:
    """As when a vertical autoscaler has set every request."""
    for index in range(pods):
        yield App(f"single-{index}", Size(random.randint(50, 4000), random.randint(64, 16000)))


def _diverse(random: Random, pods: int) -> Iterator[App]:
    """A fifth of the pods for each kind of rule, in teams that span Deployments of every size."""
    kinds: dict[str, tuple[int, Callable[[Json], Json]]] = {
        "free": (7, lambda team: {}),
        "zonal": (7, lambda team: spread_over(ZONE, team)),
        "even": (7, lambda team: spread_over(HOST, team)),
        "close": (7, lambda team: _affinity("podAffinity", ZONE, team)),
        "alone": (1, lambda team: _affinity("podAntiAffinity", HOST, team)),
    }
    sizes = list(product((100, 300, 500, 1000, 1500), (128, 256, 512, 1024, 2048, 4096)))
    for kind, (teams, rules) in kinds.items():
        draws = Counter(
            (random.randrange(teams), random.choice(sizes)) for _ in range(pods // len(kinds))
        )
        for index, ((team, size), replicas) in enumerate(sorted(draws.items())):
            labels = {"team": f"{kind}-{team}"}
            yield App(f"{kind}-{index}", Size(*size), replicas, rules(labels), labels)


def _training(random: Random, pods: int, apps: int) -> Iterator[App]:
    """Mostly jobs of one GPU, with some of none and a few of several."""
    gpus = random.choices((0, 1, 2, 4, 8), (22, 66, 4, 3, 5), k=apps)
    weights = [random.lognormvariate(0, 1.8) / max(1, each) ** 1.5 for each in gpus]
    for index, (count, replicas) in enumerate(zip(gpus, _divide(pods, weights), strict=True)):
        millicores = random.randrange(2000, 14001, 100) * count or random.randrange(8, 33) * 1000
        mebibytes = round(millicores * random.uniform(1, 6))
        rules = {"tolerations": [{"key": GPU, "operator": "Exists"}]} if count else {}
        yield App(f"training-{index}", Size(millicores, mebibytes, count), replicas, rules)


def round_size(random: Random) -> Size:
    millicores = random.choices((100, 250, 500, 1000, 2000, 4000), (2, 4, 4, 4, 2, 2))[0]
    gibibytes_a_core = random.choices((0.5, 1, 2, 4, 8, 16), (1, 1, 2, 2, 1, 1))[0]
    return Size(millicores, int(millicores * gibibytes_a_core * 1024 / 1000))


def _long_tail(random: Random, total: int, parts: int) -> list[int]:
    return _divide(total, [min(random.paretovariate(1.4), 60) for _ in range(parts)])


def _divide(total: int, weights: list[float]) -> list[int]:
    """Whole shares of at least one that add up to the total."""
    scale = (total - len(weights)) / sum(weights)
    shares = [1 + int(weight * scale) for weight in weights]
    left = total - sum(shares)
    return [share + (index < left) for index, share in enumerate(shares)]


def spread_over(key: str, labels: Json) -> Json:
    rule = {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", **_term(key, labels)}
    return {"topologySpreadConstraints": [rule]}


def _affinity(kind: str, key: str, labels: Json) -> Json:
    return {"affinity": {kind: {REQUIRED: [_term(key, labels)]}}}


def _term(key: str, labels: Json) -> Json:
    return {"topologyKey": key, "labelSelector": {"matchLabels": labels}}


def node_pool(
    name: str = "general",
    categories: str = "c m r",
    architectures: str = "amd64",
    most_cores: int | None = None,
    taint: str | None = None,
    capacity_type: str = "on-demand",
) -> Json:
    requirements = [
        ("kubernetes.io/os", "In", "linux"),
        ("kubernetes.io/arch", "In", architectures),
        ("karpenter.sh/capacity-type", "In", capacity_type),
        ("karpenter.k8s.aws/instance-category", "In", categories),
        ("karpenter.k8s.aws/instance-generation", "Gt", "2"),
    ]
    if most_cores:
        requirements.append(("karpenter.k8s.aws/instance-cpu", "Lt", str(most_cores + 1)))
    spec = {
        "nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"},
        "requirements": [
            {"key": key, "operator": operator, "values": values.split()}
            for key, operator, values in requirements
        ],
        "taints": [{"key": taint, "effect": "NoSchedule"}] if taint else [],
    }
    return _object("karpenter.sh/v1", "NodePool", {"name": name}, {"template": {"spec": spec}})


def _node_class() -> Json:
    discovered = [{"tags": {"karpenter.sh/discovery": "sandbox"}}]
    spec = {
        "amiSelectorTerms": [{"alias": "al2023@latest"}],
        "role": "sandbox-node",
        "securityGroupSelectorTerms": discovered,
        "subnetSelectorTerms": discovered,
    }
    return _object("karpenter.k8s.aws/v1", "EC2NodeClass", {"name": "default"}, spec)


def manifest(kind: str, app: App) -> Json:
    requests = {"cpu": f"{app.size.millicores}m", "memory": f"{app.size.mebibytes}Mi"}
    resources = {"requests": requests}
    if app.size.gpus:
        resources["limits"] = {GPU: str(app.size.gpus)}
        requests.update(resources["limits"])
    container = {"name": "app", "image": "pause", "resources": resources}
    spec: Json = {
        "selector": {"matchLabels": {"app": app.name}},
        "template": {
            "metadata": {"labels": {"app": app.name, **app.labels}},
            "spec": {"containers": [container], **app.rules},
        },
    }
    if kind == "Deployment":
        spec["replicas"] = app.replicas
    return _object("apps/v1", kind, {"name": app.name, "namespace": "default"}, spec)


def _object(version: str, kind: str, metadata: Json, spec: Json) -> Json:
    return {"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec}


def as_list(apps: Iterator[App], *pools: Json) -> Json:
    everywhere = {"tolerations": [{"operator": "Exists"}]}
    daemons = {"network": Size(50, 96), "storage": Size(60, 120), "telemetry": Size(150, 250)}
    items = [
        _node_class(),
        *(pools or [node_pool()]),
        *(
            manifest("DaemonSet", App(name, size, rules=everywhere))
            for name, size in daemons.items()
        ),
        *(manifest("Deployment", app) for app in apps),
    ]
    return {"apiVersion": "v1", "kind": "List", "items": items}


KINDS: dict[str, Callable[[Random], Json]] = {
    "burst-20": lambda random: as_list(services(random, 20, 4)),
    "web-200": lambda random: as_list(services(random, 200, 20)),
    "mixed-1k": lambda random: as_list(services(random, 1000, 60)),
    "capped-1k": lambda random: as_list(
        services(random, 1000, 60), node_pool(architectures="amd64 arm64", most_cores=32)
    ),
    "spread-2k": lambda random: as_list(services(random, 2000, 120, spread=0.5, apart=0.25)),
    "unique-2k": lambda random: as_list(_unique(random, 2000)),
    "diverse-5k": lambda random: as_list(_diverse(random, 5000)),
    "gpu-8k": lambda random: as_list(
        _training(random, 8000, 110), node_pool(), node_pool("gpu", categories="g p", taint=GPU)
    ),
    "batch-10k": lambda random: as_list(_batch(random, 10_000, 12)),
    "fleet-100k": lambda random: as_list(services(random, 100_000, 500, spread=0.5)),
}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m joiner_bench.workloads")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=DEFAULT_SEED)
    arguments = parser.parse_args()
    write(arguments.folder, arguments.seed)
