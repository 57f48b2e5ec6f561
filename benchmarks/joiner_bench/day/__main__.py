"""The command behind `make compare-day`. It exits with 1 if a target is missed."""

import argparse
import hashlib
import json
import shutil
import sys
import tempfile
from dataclasses import asdict, replace
from pathlib import Path
from random import Random
from statistics import geometric_mean
from typing import NamedTuple

from joiner_bench import command, karpenter, prices
from joiner_bench.bench import Bench
from joiner_bench.day import script, with_joiner, with_karpenter
from joiner_bench.day.bound import lower_bound
from joiner_bench.day.meter import Meter, Result
from joiner_bench.day.play import play
from joiner_bench.figures import Figure, format_figures
from joiner_sandbox.errors import SandboxError
from joiner_sandbox.stopping import interrupt_on_signals, stop_with_parent
from joiner_sandbox.table import format_table


class Compared(NamedTuple):
    joiner: Result
    karpenter: Result
    bound: float


Results = dict[str, Compared]
"""By setup."""


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m joiner_bench.day")
    parser.add_argument("--binaries", type=Path, required=True, help="the functions' folder")
    parser.add_argument("--karpenter", type=Path, required=True, help="the Go program")
    parser.add_argument("--only", choices=script.SETUPS, action="append", help="a setup to run")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--hour", type=float, default=60, help="the seconds that an hour takes")
    parser.add_argument("--prices", type=Path, help="on-demand prices, in place of estimates")
    parser.add_argument("--saved", type=Path, help="a folder to keep and reuse Karpenter's results")
    arguments = parser.parse_args()
    if not arguments.hour > 0:
        parser.error("--hour must be more than 0")
    interrupt_on_signals()
    stop_with_parent()
    directory = Path(tempfile.mkdtemp(prefix="joiner-day-"))
    print(f"Logs are in {directory}, and stay there if a target is missed", flush=True)
    try:
        names = arguments.only or script.SETUPS
        results = {name: _compare(name, directory / name, arguments) for name in names}
    except KeyboardInterrupt:
        return 130
    except (SandboxError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    figures = _figures(results)
    print("", _table(results), "", format_figures(figures), sep="\n")
    if any(each.missed for each in figures):
        return 1
    shutil.rmtree(directory)
    return 0


def _compare(name: str, folder: Path, arguments: argparse.Namespace) -> Compared:
    day = script.write(name, arguments.seed, arguments.hour)
    folder.mkdir()
    bench = Bench(folder / "joiner", arguments.binaries, None, arguments.prices)
    [node_class] = (each for each in day.objects if each["kind"] == "EC2NodeClass")
    listed = command.catalog(bench, node_class)
    prices.write(folder / "prices.csv", listed, Random(arguments.seed))
    bench = replace(bench, prices=folder / "prices.csv")
    catalog = command.catalog(bench, node_class)
    offered = {
        (entry["name"], each["zone"], each["capacityType"]): each["pricePerHour"]
        for entry in catalog
        for each in entry["offerings"]
    }

    def run_karpenter() -> Result:
        print(f"{name}: Karpenter, for {script.HOURS * arguments.hour / 60:g} minutes", flush=True)
        state = folder / "karpenter"
        state.mkdir()
        with with_karpenter.cluster(state, arguments.karpenter, day.objects, catalog) as cluster:
            return play(day, cluster, Meter(offered), arguments.hour)

    given = json.dumps([asdict(day), arguments.hour, catalog, _sources()]).encode()
    saved = (arguments.saved or folder) / f"{name}-{hashlib.sha256(given).hexdigest()[:16]}.json"
    if not saved.exists():
        saved.parent.mkdir(parents=True, exist_ok=True)
        saved.write_text(json.dumps(asdict(run_karpenter())))
    print(f"{name}: Joiner, for {script.HOURS * arguments.hour / 60:g} minutes", flush=True)
    with with_joiner.cluster(bench, day.objects, catalog) as cluster:
        ours = play(day, cluster, Meter(offered), arguments.hour)
    (folder / "joiner.json").write_text(json.dumps(asdict(ours)))
    return Compared(ours, Result(**json.loads(saved.read_text())), lower_bound(day, catalog))


def _sources() -> list[str]:
    """Whatever bears on Karpenter's result, besides its input."""
    own = ("autoscaler", "meter", "play", "with_karpenter")
    paths = [*(Path(__file__).with_stem(name) for name in own), *karpenter.sources()]
    return [path.read_text() for path in paths]


def _table(results: Results) -> str:
    rows = [["SETUP", "", "BILL", "EVICTIONS", "PENDING", "EXPOSED", "NODES", "LAUNCHES", "WARNED"]]
    for setup, (ours, theirs, bound) in results.items():
        rows.append([setup, "Lower bound", f"${bound:.2f}", *[""] * 6])
        for name, it in (("Joiner", ours), ("Karpenter", theirs)):
            nodes = [count for _, count in it.hourly]
            cells = f"${it.bill:.2f}", it.evictions, f"{it.pending_seconds:.0f} s"
            rest = f"{it.exposed:.2f}", f"{min(nodes)} to {max(nodes)}", it.launches, it.warnings
            rows.append([setup, name, *map(str, (*cells, *rest))])
    return format_table(rows)


def _figures(results: Results) -> list[Figure]:
    def in_all(what: str, field: str, share: float) -> Figure:
        ours = sum(getattr(it.joiner, field) for it in results.values())
        theirs = sum(getattr(it.karpenter, field) for it in results.values())
        return Figure(f"{what}, in all", ours, at_most=share * theirs)

    bills = [it.joiner.bill / it.karpenter.bill for it in results.values()]
    mean = geometric_mean(bills)
    return [
        Figure("Bill over Karpenter's, geometric mean", mean, at_most=0.85, decimals=3),
        Figure("Bill over Karpenter's, highest", max(bills), at_most=1, decimals=3),
        in_all("Evictions", "evictions", 0.5),
        in_all("Pod-seconds pending", "pending_seconds", 1),
        in_all("Exposed workloads", "exposed", 1),
    ]


if __name__ == "__main__":
    sys.exit(main())
