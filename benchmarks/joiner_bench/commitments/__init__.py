"""Bills with Savings Plans and Reserved Instances, against a linear bound."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random

from joiner_bench import command, prices, workloads
from joiner_bench.bench import Bench
from joiner_bench.commitments import cases
from joiner_bench.commitments.billing import ON_DEMAND, SPOT, Bill, Commitment, bill
from joiner_bench.commitments.bound import Bound, lower_bound
from joiner_bench.commitments.problem import Placement, Problem, read
from joiner_bench.figures import Figure
from joiner_bench.workloads import Json
from joiner_sandbox.table import format_table

BILLS = ["BOUND", "BILL", "RATIO", "WITH DEFAULTS", "BASELINE", "PLAIN RATIO"]
LOSSES = ["UNUSED", "EMPTY ROOM", "ON-DEMAND FIT", "SPOT FIT"]
LEGEND = """\
Dollars an hour. WITH DEFAULTS is the ratio with replicas spread and spot pools limited; elsewhere
both are off. BASELINE bills the plan made without the commitments, and PLAIN RATIO sets that plan
against its own bound, with none. The last four split the excess, in percent of the bound: unused
commitments, room left in a node's fullest resource, and nodes of the wrong type for their pods."""


@dataclass(frozen=True)
class Result:
    bound: float
    bill: float
    with_defaults: float
    baseline: float
    plain_ratio: float
    losses: list[float]
    disagreement: float

    def cells(self) -> list[str]:
        ratios = self.bill / self.bound, self.with_defaults / self.bound
        bills = self.bound, self.bill, *ratios, self.baseline, self.plain_ratio
        # Adding zero turns a rounded -0.0 into 0.0.
        shares = (round(each / self.bound * 100, 1) + 0.0 for each in self.losses)
        return [*(f"{each:.3f}" for each in bills), *(f"{each:.1f}" for each in shares)]


def run(bench: Bench) -> list[Figure]:
    rows, results = [["CASE", "PODS", *BILLS, *LOSSES]], []
    for pods, apps in cases.SIZES:
        for case in cases.CASES:
            results.append(_measure(bench, case, pods, apps))
            rows.append([case.name, str(pods), *results[-1].cells()])
    print(f"\n{format_table(rows)}\n{LEGEND}")
    ratios = [each.bill / each.bound for each in results]
    with_defaults = max(each.with_defaults / each.bound for each in results)
    over_baseline = max(each.bill / each.baseline for each in results)
    apart = max(each.disagreement for each in results)
    return [
        Figure("Bill over the bound, highest", max(ratios), at_most=1.02, decimals=3),
        Figure("Bill over the bound, lowest", min(ratios), at_least=1, decimals=3),
        Figure("Bill over the bound with the defaults, highest", with_defaults, decimals=3),
        Figure("Bill over the baseline, highest", over_baseline, decimals=3),
        Figure("Error in the reported use of commitments", apart, at_most=0.0001, decimals=6),
    ]


def _measure(bench: Bench, case: cases.Case, pods: int, apps: int) -> Result:
    folder = bench.directory / f"{case.name}-{pods}"
    folder.mkdir()
    path = _write(folder / "workload.json", cases.workload(case, pods, apps, cases.ONLY_PRICE))
    defaults = _write(folder / "with-defaults.json", cases.workload(case, pods, apps, {}))
    random, priced = Random(f"prices/{folder.name}"), replace(bench, prices=folder / "prices.csv")
    prices.write(folder / "prices.csv", command.catalogs(bench, path)["default"], random)
    problem = read(workloads.items(path), command.catalogs(priced, path)["default"])
    commitments = cases.commitments(case, problem, random)
    option = "--commitments", str(_write(folder / "commitments.json", cases.as_file(commitments)))
    plans = [command.plan_once(priced, each, *option) for each in (path, defaults)]
    placements = [problem.placement(each) for each in plans]
    bills = [bill([node for node, _ in each], commitments) for each in placements]
    unaware = [node for node, _ in problem.placement(command.plan_once(priced, path))]
    bound = lower_bound(problem.demand, problem.offers, commitments)
    return Result(
        bound=bound.total,
        bill=bills[0].total,
        with_defaults=bills[1].total,
        baseline=bill(unaware, commitments).total,
        plain_ratio=bill(unaware, []).total / lower_bound(problem.demand, problem.offers).total,
        losses=losses(problem, placements[0], commitments, bound),
        disagreement=max(map(_disagreement, plans, bills)),
    )


def losses(
    problem: Problem, placement: Placement, commitments: list[Commitment], bound: Bound
) -> list[float]:
    """At the bound's marginal prices, by which the parts add up to the bill less the bound."""
    billed = bill([node for node, _ in placement], commitments)
    unused = sum((it.amount - billed.used[it.id]) * bound.worths[it.id] for it in commitments)
    empty, misfit = 0.0, {ON_DEMAND: 0.0, SPOT: 0.0}
    for (node, pods), charge, draws in zip(placement, billed.charges, billed.draws, strict=True):
        cost = charge + sum(bound.worths[name] * drawn for name, drawn in draws.items())
        fullness = problem.fullness(node, pods)
        empty += cost * (1 - fullness)
        misfit[node.capacity_type] += cost * fullness - sum(bound.pod_costs[it] for it in pods)
    return [unused, empty, *misfit.values()]


def _disagreement(plan: Json, billed: Bill) -> float:
    reported = {each["id"]: each["used"] for each in plan["commitments"]}
    errors = (abs(reported.get(name, 0) - used) for name, used in billed.used.items())
    return float(max(abs(plan["coveredPerHour"] - billed.covered), *errors))


def _write(path: Path, content: Json) -> Path:
    path.write_text(json.dumps(content))
    return path
