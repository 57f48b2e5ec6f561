"""Draws the simulated day as SVG: the price and the evictions, hour by hour."""

import math
from collections.abc import Iterator

from joiner_bench.svg import BAR, JOINER, KARPENTER, bar, line, picture, text
from joiner_bench.workloads import Json

WIDTH, TOP, BOTTOM, PANEL = 940, 66, 266, 380
GRID_LINES = 4


def draw(ours: list[Json], baseline: list[Json]) -> str:
    marks = []
    for left, name, steps, colour in (
        (60, "Joiner", ours, JOINER),
        (400, 'Only "delete" and "many into one"', baseline, KARPENTER),
    ):
        totals = f"${steps[-1]['dollars']:,.0f} and {steps[-1]['evictions']:,} evictions"
        marks += [bar(left, 14, BAR, colour), text(left + 18, 14, f"{name}: {totals}")]
    for left, title, key in (
        (60, "Dollars an hour", "pricePerHour"),
        (530, "Evictions so far", "evictions"),
    ):
        curves = {KARPENTER: [it[key] for it in baseline], JOINER: [it[key] for it in ours]}
        marks += [text(left, 46, title, weight="bold"), *_panel(left, curves)]
    return picture(WIDTH, BOTTOM + 30, "A simulated day of rising and falling load", marks)


def _panel(left: float, curves: dict[str, list[float]]) -> Iterator[str]:
    least_step = max(1, *map(max, curves.values())) / GRID_LINES
    unit = 10 ** math.floor(math.log10(least_step))
    step = math.ceil(least_step / unit) * unit

    def y(value: float) -> float:
        return float(BOTTOM - (BOTTOM - TOP) * value / (step * GRID_LINES))

    for value in (step * index for index in range(GRID_LINES + 1)):
        yield line(left, y(value), left + PANEL, y(value), opacity=0.2)
        yield text(left - 6, y(value), f"{value:,g}", anchor="end")
    for hour in range(0, 25, 6):
        yield text(left + PANEL * hour / 24, BOTTOM + 14, f"{hour:02}:00", anchor="middle")
    for colour, values in curves.items():
        points = (
            f"{left + PANEL * index / len(values):.1f},{y(value):.1f}"
            for index, value in enumerate(values, 1)
        )
        style = f'fill="none" stroke="{colour}" stroke-width="2"'
        yield f'<polyline points="{" ".join(points)}" {style}/>'
