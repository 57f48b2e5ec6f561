"""Runs the `joiner` command on workloads."""

import hashlib
import json
import statistics
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from joiner_bench.bench import Bench
from joiner_bench.workloads import Json, items
from joiner_sandbox.errors import SandboxError

RUNS = 5

# Linux counts a parent's memory in its child's peak, so a small process stands between.
WITH_PEAK_KIB = """
import os, sys
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
if status:
    sys.exit(f"exit code {os.waitstatus_to_exitcode(status)}")
print(usage.ru_maxrss, file=sys.stderr)
"""


@dataclass(frozen=True)
class Planned:
    """What several runs of `joiner plan` on one workload came to."""

    cost: float
    nodes: int
    placed: int
    unplaced: int
    seconds: float
    """The median of `planningSeconds`."""
    peak_megabytes: float
    distinct_plans: int
    claims: list[Json]
    exposure: Json


def plan(bench: Bench, workload: Path, runs: int = RUNS) -> Planned:
    command = _command(bench, "plan", "-f", str(workload))
    seconds, peaks, digests = [], [], set()
    for _ in range(runs):
        done = run([sys.executable, "-I", "-S", "-c", WITH_PEAK_KIB, *command], name="joiner plan")
        found = json.loads(done.stdout)
        seconds.append(found.pop("planningSeconds"))
        peaks.append(int(done.stderr.split()[-1]) * 1024 / 1e6)
        digests.add(hashlib.sha256(json.dumps(found).encode()).digest())
    return Planned(
        cost=found["pricePerHour"],
        nodes=len(found["nodeClaims"]),
        placed=len(found["bindingOrder"]),
        unplaced=len(found["unschedulable"]),
        seconds=statistics.median(seconds),
        peak_megabytes=max(peaks),
        distinct_plans=len(digests),
        claims=found["nodeClaims"],
        exposure=found["exposure"],
    )


def plan_once(bench: Bench, workload: Path, *options: str) -> Json:
    done = run(_command(bench, "plan", "-f", str(workload), *options), name="joiner plan")
    return dict(json.loads(done.stdout))


def catalogs(bench: Bench, workload: Path) -> dict[str, list[Json]]:
    """Every type on sale, sized for each EC2NodeClass. The workload's pools filter nothing."""
    classes = [each for each in items(workload) if each["kind"] == "EC2NodeClass"]
    return {each["metadata"]["name"]: catalog(bench, each) for each in classes}


def run(command: list[str], name: str, **options: Any) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    if done.returncode != 0:
        raise SandboxError(f"{name} failed: {done.stderr.strip()}")
    return done


def catalog(bench: Bench, node_class: Json) -> list[Json]:
    name = node_class["metadata"]["name"]
    reference = {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": name}
    open_pool = {
        "apiVersion": "karpenter.sh/v1",
        "kind": "NodePool",
        "metadata": {"name": "open"},
        "spec": {"template": {"spec": {"nodeClassRef": reference, "requirements": []}}},
    }
    given = json.dumps({"apiVersion": "v1", "kind": "List", "items": [node_class, open_pool]})
    done = run(_command(bench, "catalog", "-f", "-"), name="joiner catalog", input=given)
    return list(json.loads(done.stdout))


def _command(bench: Bench, *arguments: str) -> list[str]:
    prices = ["--prices", str(bench.prices)] if bench.prices else []
    return [str(bench.binaries / "joiner"), *arguments, *prices, "-o", "json"]
