"""The planner alone: its cost beside a lower bound, its time and its memory."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

from joiner_bench import command, packing, workloads
from joiner_bench.bench import Bench
from joiner_bench.bound import Bound, lower_bound
from joiner_bench.command import Planned
from joiner_bench.comparison import format_seconds
from joiner_bench.figures import Figure
from joiner_sandbox.table import format_table

FLEET = "fleet-100k"
MAX_PODS_TO_MULTIPLY = 10_000
TEAMS = 40


@dataclass(frozen=True)
class Result:
    planned: Planned
    bound: Bound
    growth: float
    """How many times as long ten times the pods take."""

    @property
    def ratio(self) -> float:
        return round(self.planned.cost / self.bound.cost, 6)


def run(bench: Bench) -> list[Figure]:
    paths = workloads.by_size(workloads.files(bench))
    results = {name: _measure(bench, path) for name, path in paths.items()}
    print(f"\n{_table(results)}")
    print("A linear bound buys fractions of nodes, so it is loose where a plan has few nodes.")
    print(f"Prices are {f'from {bench.prices}' if bench.prices else 'estimates'}.")
    return [*_figures(results), *_teams(bench), *_shapes(bench)]


def _teams(bench: Bench) -> list[Figure]:
    def plan(numbers: range, runs: int) -> Planned:
        path = bench.directory / "teams.json"
        path.write_text(json.dumps(workloads.teams(numbers)))
        return command.plan(bench, path, runs)

    few, many = plan(range(TEAMS), 3), plan(range(10 * TEAMS), 3)
    alone = sum(plan(range(number, number + 1), 1).cost for number in range(TEAMS))
    together, growth = round(few.cost / alone, 6), many.seconds / few.seconds
    return [
        Figure(f"{TEAMS} pools together, over one by one", together, at_most=1, decimals=3),
        Figure(f"{10 * TEAMS} pools, planning", many.seconds, "s"),
        Figure("Time for ten times the pools", growth, "times", at_most=12, decimals=1),
    ]


def _shapes(bench: Bench) -> Iterator[Figure]:
    def seconds(workload: workloads.Json) -> float:
        path = bench.directory / "shapes.json"
        path.write_text(json.dumps(workload))
        return command.plan(bench, path, 3).seconds

    for name, make, count in (
        ("pod sizes", workloads.unique_sizes, 30_000),
        ("anti-affinity groups", workloads.pairs_apart, 20_000),
    ):
        few, many = seconds(make(count // 10)), seconds(make(count))
        yield Figure(f"{count:,} {name}, planning", many, "s")
        yield Figure(f"Time for ten times the {name}", many / few, "times", at_most=15, decimals=1)


def _measure(bench: Bench, path: Path) -> Result:
    print(f"Planning {path.stem}", flush=True)
    planned = command.plan(bench, path)
    if workloads.pod_count(path) <= MAX_PODS_TO_MULTIPLY:
        growth = command.plan(bench, workloads.scaled(bench, path, 10)).seconds / planned.seconds
    else:
        growth = (
            planned.seconds / command.plan(bench, workloads.scaled(bench, path, 1 / 10)).seconds
        )
    problem = packing.read(workloads.items(path), command.catalogs(bench, path))
    return Result(planned, lower_bound(problem), growth)


def _table(results: dict[str, Result]) -> str:
    rows = [["WORKLOAD", "$/HOUR", "BOUND", "", "RATIO", "NODES", "TIME", "PEAK", "TEN TIMES"]]
    rows[0] += ["ON ONE NODE", "IN ONE ZONE"]
    for name, each in results.items():
        planned, method = each.planned, "exhaustive" if each.bound.is_exhaustive else "linear"
        cost = [f"{planned.cost:.4f}", f"{each.bound.cost:.4f}", method, f"{each.ratio:.3f}"]
        effort = [format_seconds(planned.seconds), f"{planned.peak_megabytes:.0f} MB"]
        exposed = [str(len(planned.exposure[key])) for key in ("onOneNode", "inOneZone")]
        rows.append([name, *cost, str(planned.nodes), *effort, f"{each.growth:.1f}", *exposed])
    return format_table(rows)


def _figures(results: dict[str, Result]) -> list[Figure]:
    ratios = [each.ratio for each in results.values()]
    plans = [each.planned for each in results.values()]
    growth = max(each.growth for each in results.values())
    varying = sum(each.distinct_plans > 1 for each in plans)
    mean = geometric_mean(ratios) if all(ratios) else 0
    figures = [
        Figure("Cost over the bound, geometric mean", mean, at_most=1.025, decimals=3),
        Figure("Cost over the bound, highest", max(ratios), at_most=1.06, decimals=3),
        Figure("Plans below the bound", sum(ratio < 1 for ratio in ratios), at_most=0),
        Figure("Pods left without a node", sum(each.unplaced for each in plans), at_most=0),
        Figure("Workloads whose plan differs between runs", varying, at_most=0),
        Figure("Time for ten times the pods, highest", growth, "times", at_most=10, decimals=1),
    ]
    if FLEET in results:
        fleet = results[FLEET].planned
        figures += [
            Figure(f"{FLEET}, planning", fleet.seconds, "s", at_most=1, decimals=3),
            Figure(f"{FLEET}, peak memory", fleet.peak_megabytes, "MB", at_most=256, decimals=0),
        ]
    return figures
