"""Runs Karpenter's scheduler, through the Go program in benchmarks/karpenter."""

import hashlib
import json
import os
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from joiner_bench import command, workloads
from joiner_bench.bench import Bench

LIMIT_MINUTES = 5
SOURCE = Path(__file__).parent.parent / "karpenter"


@dataclass(frozen=True)
class Solved:
    finished: bool
    """If not, the other figures are those of the moment when it was stopped."""
    cost: float
    nodes: int
    placed: int
    seconds: float
    saved_at: str | None = None
    """When it was measured, if that was in an earlier run."""


def solve(bench: Bench, program: Path, workload: Path, saved: Path | None) -> Solved:
    """A result in `saved` serves again only for the same input, program source and cores."""
    catalogs = command.catalogs(bench, workload)
    given = json.dumps({"items": workloads.items(workload), "catalogs": catalogs})
    path = saved / f"{workload.stem}-{_digest(given)}.json" if saved else None
    if path and path.exists():
        return Solved(**json.loads(path.read_text()))
    arguments = [str(program), "-limit", f"{LIMIT_MINUTES}m", "solve"]
    solved = Solved(**json.loads(command.run(arguments, name="Karpenter", input=given).stdout))
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
        now = f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC"
        path.write_text(json.dumps(asdict(replace(solved, saved_at=now))))
    return solved


def cores() -> int:
    return len(os.sched_getaffinity(0))


def sources() -> list[Path]:
    return [*sorted(SOURCE.glob("*.go")), SOURCE / "go.mod"]


def _digest(given: str) -> str:
    parts = json.dumps([given, [path.read_text() for path in sources()], LIMIT_MINUTES, cores()])
    return hashlib.sha256(parts.encode()).hexdigest()[:16]
