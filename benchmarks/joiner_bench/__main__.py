"""The command behind `make bench`. It exits with 1 if a target is missed."""

import argparse
import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from joiner_bench import (
    commitments,
    consolidation,
    cost,
    growth,
    interruption,
    large,
    launch,
    live,
    planner,
    programs,
    spot,
    start,
)
from joiner_bench.bench import Bench
from joiner_bench.figures import Figure, format_figures
from joiner_sandbox.errors import SandboxError
from joiner_sandbox.stopping import interrupt_on_signals, stop_with_parent

BENCHMARKS: dict[str, Callable[[Bench], list[Figure]]] = {
    "planner": planner.run,
    "spot": spot.run,
    "commitments": commitments.run,
    "consolidation": consolidation.run,
    "interruption": interruption.run,
    "launch": launch.run,
    "large": large.run,
    "live": live.run,
    "growth": growth.run,
    "cost": cost.run,
    "start": start.run,
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m joiner_bench")
    parser.add_argument("--binaries", type=Path, required=True, help="the functions' folder")
    parser.add_argument("--only", choices=BENCHMARKS, action="append", help="a benchmark to run")
    parser.add_argument("--workloads", type=Path, help="a folder, in place of generated workloads")
    parser.add_argument("--prices", type=Path, help="a price file, in place of estimates")
    parser.add_argument("--chart", type=Path, help="an SVG file for the simulated day")
    parser.add_argument("--kubernetes", help="a release to build and run on, such as 1.37.2")
    arguments = parser.parse_args()
    interrupt_on_signals()
    stop_with_parent()
    try:
        met = [_run(name, arguments) for name in arguments.only or BENCHMARKS]
    except KeyboardInterrupt:
        return 130
    except (SandboxError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0 if all(met) else 1


def _run(name: str, arguments: argparse.Namespace) -> bool:
    directory = Path(tempfile.mkdtemp(prefix=f"joiner-bench-{name}-"))
    print(f"{name}: on {os.cpu_count()} cores, at a load of {os.getloadavg()[0]:.1f}")
    print(f"Logs are in {directory / 'logs'}, and stay there if a target is missed", flush=True)
    bench = Bench(
        directory, arguments.binaries, arguments.workloads, arguments.prices, arguments.chart
    )
    if arguments.kubernetes:
        bench = replace(bench, control_plane=programs.kubernetes(arguments.kubernetes))
    figures = BENCHMARKS[name](bench)
    print(f"\n{format_figures(figures)}\n")
    if any(each.missed for each in figures):
        return False
    shutil.rmtree(directory)
    return True


if __name__ == "__main__":
    sys.exit(main())
