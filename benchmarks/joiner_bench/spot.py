"""Spot plans, at prices that differ by zone and have outliers."""

import json
from collections import Counter
from dataclasses import replace
from random import Random

from joiner_bench import command, packing, prices, workloads
from joiner_bench.bench import Bench
from joiner_bench.bound import lower_bound
from joiner_bench.figures import Figure
from joiner_sandbox.table import format_table

SEEDS = range(1, 4)
SIZES = ((200, 20), (1000, 60))
"""Pods and Deployments."""
OUTLIERS = 0.01


def run(bench: Bench) -> list[Figure]:
    rows = [["PODS", "SEED", "$/HOUR", "OVER THE BOUND", "NODES", "LARGEST POOL", "FEWEST POOLS"]]
    shares, pools, zones = [], [], []
    for (pods, apps), seed in ((size, seed) for size in SIZES for seed in SEEDS):
        path = bench.directory / "spot.json"
        path.write_text(json.dumps(workloads.on_spot(seed, pods, apps)))
        file, listed = bench.directory / "prices.csv", command.catalogs(bench, path)["default"]
        prices.write(file, listed, Random(seed), OUTLIERS, on_demand=False)
        priced = replace(bench, prices=file)
        catalogs, planned = command.catalogs(priced, path), command.plan(priced, path, 1)
        bound = lower_bound(packing.read(workloads.items(path), catalogs)).cost
        cpus = Counter[tuple[str, str]]()
        for claim in planned.claims:
            count = int(claim["labels"]["karpenter.k8s.aws/instance-cpu"])
            cpus[claim["instanceType"], claim["zone"]] += count
        shares.append(max(cpus.values()) / cpus.total())
        pools.append(min(_pools(claim, catalogs["default"]) for claim in planned.claims))
        zones += [len(claim["zones"]) for claim in planned.claims]
        cost = [f"{planned.cost:.2f}", f"{planned.cost / bound:.2f}", str(planned.nodes)]
        rows.append([str(pods), str(seed), *cost, f"{shares[-1]:.0%}", str(pools[-1])])
    print(f"\n{format_table(rows)}\nThe bound puts every node in the cheapest pools.")
    return [
        Figure("Share of CPUs in one spot pool, highest", round(max(shares), 3), at_most=0.333),
        Figure("Spot pools on a claim, fewest", min(pools), at_least=10),
        Figure(
            "Claims that a zone spread ties to one zone", zones.count(1) / len(zones) * 100, "%"
        ),
    ]


def _pools(claim: workloads.Json, catalog: list[workloads.Json]) -> int:
    types = {claim["instanceType"], *claim["alternatives"]}
    offerings = (each for entry in catalog if entry["name"] in types for each in entry["offerings"])
    return sum(each["zone"] in claim["zones"] for each in offerings)
