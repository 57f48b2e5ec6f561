"""The command behind `make compare`. It exits with 1 if a target is missed."""

import argparse
import os
import sys
import tempfile
from pathlib import Path
from statistics import geometric_mean

from joiner_bench import chart, command, karpenter, workloads
from joiner_bench.bench import Bench
from joiner_bench.comparison import Comparison, format_seconds
from joiner_bench.figures import Figure, format_figures
from joiner_sandbox.errors import SandboxError
from joiner_sandbox.stopping import interrupt_on_signals, stop_with_parent
from joiner_sandbox.table import format_table


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m joiner_bench.compare")
    parser.add_argument("--binaries", type=Path, required=True, help="the folder of `joiner`")
    parser.add_argument("--karpenter", type=Path, required=True, help="the Go program")
    parser.add_argument("--only", action="append", help="a workload to run")
    parser.add_argument("--workloads", type=Path, help="a folder, in place of generated workloads")
    parser.add_argument("--prices", type=Path, help="a price file, in place of estimates")
    parser.add_argument("--saved", type=Path, help="a folder to keep and reuse Karpenter's results")
    parser.add_argument("--chart", type=Path, help="an SVG file to draw the results in")
    arguments = parser.parse_args()
    interrupt_on_signals()
    stop_with_parent()
    try:
        results = _measure(arguments)
        figures = _figures(results)
        print("", _table(results), "", *_notes(results), "", format_figures(figures), sep="\n")
        if arguments.chart:
            arguments.chart.write_text(chart.draw(results))
    except KeyboardInterrupt:
        return 130
    except (SandboxError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 1 if any(each.missed for each in figures) else 0


def _measure(arguments: argparse.Namespace) -> list[Comparison]:
    with tempfile.TemporaryDirectory(prefix="joiner-compare-") as directory:
        bench = Bench(Path(directory), arguments.binaries, arguments.workloads, arguments.prices)
        paths = workloads.files(bench)
        if unknown := set(arguments.only or ()).difference(paths):
            raise SandboxError(f"found no workload {min(unknown)}, only {', '.join(paths)}")
        paths = workloads.by_size({name: paths[name] for name in arguments.only or paths})
        print(f"On {karpenter.cores()} cores, at a load of {os.getloadavg()[0]:.1f}")
        print(f"Prices are {f'from {bench.prices}' if bench.prices else 'estimates'}")
        results = []
        for name, path in paths.items():
            print(f"Planning {name}", flush=True)
            planned = command.plan(bench, path)
            solved = karpenter.solve(bench, arguments.karpenter, path, arguments.saved)
            results.append(Comparison(name, planned, solved))
        return results


def _table(results: list[Comparison]) -> str:
    rows = [
        ["", "JOINER", "", "", "KARPENTER", "", "", "COST", "TIMES"],
        ["WORKLOAD", *["$/HOUR", "NODES", "TIME"] * 2, "RATIO", "AS FAST"],
    ]
    for each in results:
        ours, theirs = (
            [f"{side.cost:.4f}", str(side.nodes), format_seconds(side.seconds)]
            for side in (each.joiner, each.karpenter)
        )
        if not each.karpenter.finished:
            theirs = ["-", "-", "stopped"]
        ratios = [f"{each.cost_ratio:.3f}", f"{each.speedup:.0f}"] if each.has_ratios else ["-"] * 2
        rows.append([each.name, *ours, *theirs, *ratios])
    return format_table(rows)


def _notes(results: list[Comparison]) -> list[str]:
    notes = ["Joiner plans on one thread, and Karpenter on every core."]
    for each in results:
        pods = each.joiner.placed + each.joiner.unplaced
        placed = f"{each.karpenter.placed:,} of {pods:,} pods"
        if not each.karpenter.finished:
            stopped = f"was stopped after {karpenter.LIMIT_MINUTES} minutes, at {placed}"
            notes.append(f"{each.name} is not in the ratios: Karpenter {stopped}.")
        elif not each.has_ratios:
            both = f"Karpenter placed {placed}, and Joiner {each.joiner.placed:,}"
            notes.append(f"{each.name} is not in the ratios: {both}.")
        if each.karpenter.saved_at:
            notes.append(f"{each.name}: Karpenter's result is from {each.karpenter.saved_at}.")
    return notes


def _figures(results: list[Comparison]) -> list[Figure]:
    unplaced = sum(each.joiner.unplaced for each in results)
    figures = [Figure("Pods that Joiner left without a node", unplaced, at_most=0)]
    costs = [each.cost_ratio for each in results if each.has_ratios]
    speedups = [each.speedup for each in results if each.has_ratios]
    if not costs:
        return figures
    return [
        Figure("Cost over Karpenter's, geometric mean", geometric_mean(costs), decimals=3),
        # Joiner pays up to 5% to keep replicas apart, which Karpenter does not do.
        Figure("Cost over Karpenter's, highest", max(costs), at_most=1.05, decimals=3),
        Figure("Times as fast, geometric mean", geometric_mean(speedups), at_least=100, decimals=1),
        Figure("Times as fast, lowest", min(speedups), at_least=20, decimals=1),
        *figures,
    ]


if __name__ == "__main__":
    sys.exit(main())
