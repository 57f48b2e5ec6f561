"""Disruption's decisions on its model of a cluster: shrinking, a day, and one pass."""

import json
from pathlib import Path
from statistics import mean
from typing import Any

from joiner_bench import command, day_chart, packing, workloads
from joiner_bench.bench import Bench
from joiner_bench.bound import lower_bound
from joiner_bench.figures import Figure
from joiner_sandbox.table import format_table

SHRUNK = ("mixed-1k", "capped-1k", "spread-2k", "batch-10k")
SEEDS = range(1, 6)
DAY = "mixed-1k"


def run(bench: Bench) -> list[Figure]:
    files = workloads.files(bench)
    day = _day(bench, files[DAY]) if DAY in files else []
    return [*_shrink(bench, [files[name] for name in SHRUNK if name in files]), *day, *_pass(bench)]


def _simulate(bench: Bench, scenario: str, workload: Path, *flags: str) -> Any:
    prices = ["--prices", str(bench.prices)] if bench.prices else []
    simulator = [str(bench.binaries / "joiner-simulator"), scenario, str(workload)]
    return json.loads(command.run([*simulator, *prices, *flags], name="the simulator").stdout)


def _shrink(bench: Bench, paths: list[Path]) -> list[Figure]:
    rows, figures = [["WORKLOAD", "BOUND", "SEED", "$/HOUR", "RATIO", "EVICTIONS", "MOVES"]], []
    for path in paths:
        print(f"Shrinking {path.stem}", flush=True)
        half = workloads.items(workloads.scaled(bench, path, 0.5))
        bound = lower_bound(packing.read(half, command.catalogs(bench, path))).cost
        runs = [_simulate(bench, "shrink", path, f"--seed={seed}") for seed in SEEDS]
        ends, at_once = [run["after"] for run in runs], [run["atOnce"] for run in runs]
        for seed, end in zip(SEEDS, ends, strict=True):
            price = [f"{end['pricePerHour']:.2f}", f"{end['pricePerHour'] / bound:.3f}"]
            effort = [str(end["evictions"]), str(end["moves"])]
            rows.append([path.stem, f"{bound:.2f}", str(seed), *price, *effort])
        highest = max(end["pricePerHour"] for end in ends) / bound
        stranded = sum(end["pending"] + end["provisioned"] for end in ends)
        first = max(each["pricePerHour"] for each in at_once) / bound
        figures += [
            Figure(f"{path.stem}: cost over the bound at once, highest", first, decimals=3),
            Figure(f"{path.stem}: cost over the bound, highest", highest, at_most=1.05, decimals=3),
            Figure(f"{path.stem}: evictions, mean", mean(end["evictions"] for end in ends)),
            Figure(f"{path.stem}: pods left pending, or nodes bought late", stranded, at_most=0),
        ]
    print(f"\n{format_table(rows)}\n")
    return figures


def _day(bench: Bench, path: Path) -> list[Figure]:
    print(f"A day of {path.stem}", flush=True)
    steps = _simulate(bench, "day", path)
    if bench.chart:
        bench.chart.write_text(day_chart.draw(steps))
    return [Figure(f"A day: {key}", steps[-1][key], decimals=0) for key in ("dollars", "evictions")]


def _pass(bench: Bench) -> list[Figure]:
    print("One pass over a large cluster", flush=True)
    path = bench.directory / "small-nodes.json"
    path.write_text(json.dumps(workloads.fleet_on_small_nodes()))
    return [
        Figure(
            f"One pass, {state}: {each['nodes']:,} nodes, {each['pods']:,} pods,"
            f" {each['nodesMoved']} nodes moved",
            each["seconds"],
            "s",
            at_most=2,
        )
        for state, each in _simulate(bench, "pass", path).items()
    ]
