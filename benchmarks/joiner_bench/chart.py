"""Draws the results of `make compare` as SVG: a row for each workload, with cost and time."""

import math
from collections.abc import Callable, Iterator

from joiner_bench.comparison import Comparison, format_seconds
from joiner_bench.svg import BAR, JOINER, KARPENTER, bar, line, picture, text

WIDTH, TOP, ROW = 940, 66, 38
COST_LEFT, COST_WIDTH = 100, 250
TIME_LEFT, TIME_WIDTH = 500, 340


def draw(results: list[Comparison]) -> str:
    bottom = TOP + ROW * len(results)
    times = [side.seconds for each in results for side in (each.joiner, each.karpenter)]
    powers = range(math.floor(math.log10(min(times))), math.floor(math.log10(max(times))) + 2)

    def time_x(seconds: float) -> float:
        return TIME_LEFT + TIME_WIDTH * (math.log10(seconds) - powers[0]) / (len(powers) - 1)

    parts = [
        bar(COST_LEFT, 14, BAR, JOINER),
        text(COST_LEFT + 18, 14, "Joiner"),
        bar(COST_LEFT + 80, 14, BAR, KARPENTER),
        text(COST_LEFT + 98, 14, "Karpenter"),
        text(COST_LEFT, 46, "Dollars an hour, each row to its own scale", weight="bold"),
        text(TIME_LEFT, 46, "Time to plan, on a log scale", weight="bold"),
    ]
    for power in powers:
        x = time_x(10.0**power)
        parts.append(line(x, TOP, x, bottom, opacity=0.2))
        parts.append(text(x, bottom + 12, _tick(power), anchor="middle"))
    for index, each in enumerate(results):
        y = TOP + ROW * (index + 0.5)
        parts.append(text(COST_LEFT - 10, y, each.name, anchor="end"))
        parts.extend(_costs(each, y))
        parts.extend(_times(each, y, time_x))
    return picture(WIDTH, bottom + 24, "Cost and planning time of Joiner and Karpenter", parts)


def _costs(each: Comparison, y: float) -> Iterator[str]:
    ours, theirs = each.joiner.cost, each.karpenter.cost
    upper, lower = y - BAR / 2 - 1, y + BAR / 2 + 1
    if not each.has_ratios:
        why = "pods left out" if each.karpenter.finished else "unfinished"
        yield text(COST_LEFT, upper, f"{ours:,.2f}", JOINER)
        yield text(COST_LEFT, lower, why, KARPENTER)
        return
    change = f" ({each.cost_ratio - 1:+.0%})" if abs(each.cost_ratio - 1) >= 0.005 else ""
    for cost, note, middle, colour in (ours, change, upper, JOINER), (theirs, "", lower, KARPENTER):
        length = COST_WIDTH * cost / max(ours, theirs)
        yield bar(COST_LEFT, middle, length, colour)
        yield text(COST_LEFT + length + 6, middle, f"{cost:,.2f}{note}", colour)


def _times(each: Comparison, y: float, time_x: Callable[[float], float]) -> Iterator[str]:
    ours, theirs = each.joiner.seconds, each.karpenter.seconds
    yield line(time_x(ours), y, time_x(theirs), y, opacity=0.8)
    if each.has_ratios:
        middle = (time_x(ours) + time_x(theirs)) / 2
        yield text(middle, y - 10, f"{each.speedup:,.0f}\N{MULTIPLICATION SIGN}", anchor="middle")
    stopped = "" if each.karpenter.finished else "stopped at "
    for seconds, note, colour, is_left in (
        (ours, "", JOINER, ours <= theirs),
        (theirs, stopped, KARPENTER, ours > theirs),
    ):
        x, label = time_x(seconds), note + format_seconds(seconds)
        yield f'<circle cx="{x:.1f}" cy="{y:.1f}" r="5" fill="{colour}"/>'
        yield text(x + (-9 if is_left else 9), y, label, colour, "end" if is_left else "start")


def _tick(power: int) -> str:
    return f"{10.0 ** (power + 3):g} ms" if power < 0 else f"{10**power:,} s"
