"""Draws the results of `make compare` as SVG: a row for each workload, with cost and time."""

import math
from collections.abc import Callable, Iterator
from html import escape

from joiner_bench.comparison import Comparison, format_seconds

# Middle tones on no background, so that one picture serves light and dark pages.
TEXT, JOINER, KARPENTER = "#747d88", "#2f81f7", "#d1741f"
WIDTH, TOP, ROW, BAR = 940, 66, 38, 12
COST_LEFT, COST_WIDTH = 100, 250
TIME_LEFT, TIME_WIDTH = 500, 340


def draw(results: list[Comparison]) -> str:
    bottom = TOP + ROW * len(results)
    times = [side.seconds for each in results for side in (each.joiner, each.karpenter)]
    powers = range(math.floor(math.log10(min(times))), math.floor(math.log10(max(times))) + 2)

    def time_x(seconds: float) -> float:
        return TIME_LEFT + TIME_WIDTH * (math.log10(seconds) - powers[0]) / (len(powers) - 1)

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 24}" '
        f'width="{WIDTH}" height="{bottom + 24}" font-family="sans-serif" font-size="12">',
        "<title>Cost and planning time of Joiner and Karpenter</title>",
        _bar(COST_LEFT, 14, BAR, JOINER),
        _text(COST_LEFT + 18, 14, "Joiner"),
        _bar(COST_LEFT + 80, 14, BAR, KARPENTER),
        _text(COST_LEFT + 98, 14, "Karpenter"),
        _text(COST_LEFT, 46, "Dollars an hour, each row to its own scale", weight="bold"),
        _text(TIME_LEFT, 46, "Time to plan, on a log scale", weight="bold"),
    ]
    for power in powers:
        x = time_x(10.0**power)
        parts.append(_line(x, TOP, x, bottom, opacity=0.2))
        parts.append(_text(x, bottom + 12, _tick(power), anchor="middle"))
    for index, each in enumerate(results):
        y = TOP + ROW * (index + 0.5)
        parts.append(_text(COST_LEFT - 10, y, each.name, anchor="end"))
        parts.extend(_costs(each, y))
        parts.extend(_times(each, y, time_x))
    return "\n".join([*parts, "</svg>\n"])


def _costs(each: Comparison, y: float) -> Iterator[str]:
    ours, theirs = each.joiner.cost, each.karpenter.cost
    upper, lower = y - BAR / 2 - 1, y + BAR / 2 + 1
    if not each.has_ratios:
        why = "pods left out" if each.karpenter.finished else "unfinished"
        yield _text(COST_LEFT, upper, f"{ours:,.2f}", JOINER)
        yield _text(COST_LEFT, lower, why, KARPENTER)
        return
    change = f" ({each.cost_ratio - 1:+.0%})" if abs(each.cost_ratio - 1) >= 0.005 else ""
    for cost, note, middle, colour in (ours, change, upper, JOINER), (theirs, "", lower, KARPENTER):
        length = COST_WIDTH * cost / max(ours, theirs)
        yield _bar(COST_LEFT, middle, length, colour)
        yield _text(COST_LEFT + length + 6, middle, f"{cost:,.2f}{note}", colour)


def _times(each: Comparison, y: float, time_x: Callable[[float], float]) -> Iterator[str]:
    ours, theirs = each.joiner.seconds, each.karpenter.seconds
    yield _line(time_x(ours), y, time_x(theirs), y, opacity=0.8)
    if each.has_ratios:
        middle = (time_x(ours) + time_x(theirs)) / 2
        yield _text(middle, y - 10, f"{each.speedup:,.0f}\N{MULTIPLICATION SIGN}", anchor="middle")
    stopped = "" if each.karpenter.finished else "stopped at "
    for seconds, note, colour, is_left in (
        (ours, "", JOINER, ours <= theirs),
        (theirs, stopped, KARPENTER, ours > theirs),
    ):
        x, label = time_x(seconds), note + format_seconds(seconds)
        yield f'<circle cx="{x:.1f}" cy="{y:.1f}" r="5" fill="{colour}"/>'
        yield _text(x + (-9 if is_left else 9), y, label, colour, "end" if is_left else "start")


def _tick(power: int) -> str:
    return f"{10.0 ** (power + 3):g} ms" if power < 0 else f"{10**power:,} s"


def _bar(x: float, middle: float, length: float, colour: str) -> str:
    place = f'x="{x:.1f}" y="{middle - BAR / 2:.1f}" width="{length:.1f}" height="{BAR}"'
    return f'<rect {place} fill="{colour}"/>'


def _line(x1: float, y1: float, x2: float, y2: float, opacity: float) -> str:
    ends = f'x1="{x1:.1f}" y1="{y1:.1f}" x2="{x2:.1f}" y2="{y2:.1f}"'
    return f'<line {ends} stroke="{TEXT}" stroke-opacity="{opacity}"/>'


def _text(
    x: float,
    middle: float,
    words: str,
    colour: str = TEXT,
    anchor: str = "start",
    weight: str = "normal",
) -> str:
    style = f'fill="{colour}" text-anchor="{anchor}" font-weight="{weight}"'
    return f'<text x="{x:.1f}" y="{middle + 4:.1f}" {style}>{escape(words)}</text>'
