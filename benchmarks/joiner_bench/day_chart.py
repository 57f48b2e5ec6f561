"""Draws the simulated day as SVG: the price and the evictions, hour by hour."""

import math
from collections.abc import Iterator

from joiner_bench.svg import BAR, JOINER, bar, line, picture, text
from joiner_bench.workloads import Json

WIDTH, TOP, BOTTOM, PANEL = 940, 66, 266, 380
GRID_LINES = 4


def draw(steps: list[Json]) -> str:
    totals = f"${steps[-1]['dollars']:,.0f} and {steps[-1]['evictions']:,} evictions"
    marks = [bar(60, 14, BAR, JOINER), text(78, 14, f"Joiner: {totals}")]
    for left, title, key in (
        (60, "Dollars an hour", "pricePerHour"),
        (530, "Evictions so far", "evictions"),
    ):
        marks += [text(left, 46, title, weight="bold"), *_panel(left, [it[key] for it in steps])]
    return picture(WIDTH, BOTTOM + 30, "A simulated day of rising and falling load", marks)


def _panel(left: float, values: list[float]) -> Iterator[str]:
    least_step = max(1, *values) / GRID_LINES
    unit = 10 ** math.floor(math.log10(least_step))
    step = math.ceil(least_step / unit) * unit

    def y(value: float) -> float:
        return float(BOTTOM - (BOTTOM - TOP) * value / (step * GRID_LINES))

    for value in (step * index for index in range(GRID_LINES + 1)):
        yield line(left, y(value), left + PANEL, y(value), opacity=0.2)
        yield text(left - 6, y(value), f"{value:,g}", anchor="end")
    for hour in range(0, 25, 6):
        yield text(left + PANEL * hour / 24, BOTTOM + 14, f"{hour:02}:00", anchor="middle")
    points = (
        f"{left + PANEL * index / len(values):.1f},{y(value):.1f}"
        for index, value in enumerate(values, 1)
    )
    yield f'<polyline points="{" ".join(points)}" fill="none" stroke="{JOINER}" stroke-width="2"/>'
