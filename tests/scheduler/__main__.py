"""`make scheduler-check`: many seeds, with a count of those that disagree."""

import argparse
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from scheduler.check import Check, report
from scheduler.generator import generate
from scheduler.judge import running_judge
from scheduler.planner import TARGET, PlanError, Planner


def seeds(text: str) -> range:
    first, _, last = text.partition("-")
    return range(int(first), int(last or first) + 1)


def main() -> int:
    parser = argparse.ArgumentParser(prog="scheduler-check", description=__doc__)
    parser.add_argument("seeds", nargs="+", type=seeds, help="a seed, or a range such as 1-1000")
    chosen = sorted({seed for each in parser.parse_args().seeds for seed in each})
    disagreed = []
    with tempfile.TemporaryDirectory() as folder, running_judge(Path(folder)) as judge:
        check = Check(judge, Planner(Path(folder)))
        ahead = ThreadPoolExecutor(1)
        plans = [ahead.submit(lambda seed: check.planner.plan(generate(seed)), s) for s in chosen]
        try:
            for done, (seed, plan) in enumerate(zip(chosen, plans, strict=True), 1):
                cluster = generate(seed)
                try:
                    faults = check.faults(cluster, plan.result())
                except PlanError as error:
                    faults = [f"no plan: {error}"]
                if faults:
                    disagreed.append(seed)
                    print(report(seed, cluster, faults, TARGET / "scheduler-check"), flush=True)
                if done % 50 == 0:
                    print(f"{done} of {len(chosen)} seeds", file=sys.stderr)
        finally:
            ahead.shutdown(cancel_futures=True)
    print(", ".join(f"{count} {what}" for what, count in check.counts.items()))
    print(f"{len(disagreed)} of {len(chosen)} seeds disagree", *disagreed)
    return 1 if disagreed else 0


sys.exit(main())
