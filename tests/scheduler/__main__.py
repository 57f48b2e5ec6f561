"""`make scheduler-check`: many seeds, with a count of those that disagree."""

import argparse
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from joiner_sandbox.cluster.kube import Object
from scheduler.check import Check, report
from scheduler.generator import generate
from scheduler.judge import running_judge
from scheduler.moves import MoveCheck
from scheduler.planner import TARGET, PlanError, Planner
from scheduler.running import generate_running


def seeds(text: str) -> range:
    first, _, last = text.partition("-")
    return range(int(first), int(last or first) + 1)


def disagreements(
    name: str, check: Check | MoveCheck, make: Callable[[int], list[Object]], chosen: list[int]
) -> int:
    disagreed = []
    ahead = ThreadPoolExecutor(1)
    plans = [ahead.submit(lambda seed: check.planner.plan(make(seed)), seed) for seed in chosen]
    try:
        for done, (seed, plan) in enumerate(zip(chosen, plans, strict=True), 1):
            cluster = make(seed)
            try:
                faults = check.faults(cluster, plan.result())
            except PlanError as error:
                faults = [f"no plan: {error}"]
            if faults:
                disagreed.append(seed)
                print(report(seed, cluster, faults, TARGET / "scheduler-check" / name), flush=True)
            if done % 50 == 0:
                print(f"{name}: {done} of {len(chosen)} seeds", file=sys.stderr)
    finally:
        ahead.shutdown(cancel_futures=True)
    print(f"{name}:", ", ".join(f"{count} {what}" for what, count in check.counts.items()))
    print(f"{name}: {len(disagreed)} of {len(chosen)} seeds disagree", *disagreed, flush=True)
    return len(disagreed)


def main() -> int:
    parser = argparse.ArgumentParser(prog="scheduler-check", description=__doc__)
    parser.add_argument("seeds", nargs="+", type=seeds, help="a seed, or a range such as 1-1000")
    parser.add_argument("--only", choices=["plans", "moves"])
    options = parser.parse_args()
    chosen = sorted({seed for each in options.seeds for seed in each})
    count = 0
    with tempfile.TemporaryDirectory() as folder, running_judge(Path(folder)) as judge:
        planner = Planner(Path(folder))
        if options.only != "moves":
            count += disagreements("plans", Check(judge, planner), generate, chosen)
        if options.only != "plans":
            running = partial(generate_running, planner=planner)
            count += disagreements("moves", MoveCheck(judge, planner), running, chosen)
    return 1 if count else 0


sys.exit(main())
