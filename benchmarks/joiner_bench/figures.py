"""What a benchmark finds, and how it is shown."""

from dataclasses import dataclass

from joiner_sandbox.table import format_table


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    unit: str = ""
    at_most: float | None = None
    """The target, if there is one."""
    at_least: float | None = None
    decimals: int = 2

    @property
    def missed(self) -> bool:
        too_low = self.at_least is not None and self.value < self.at_least
        return too_low or (self.at_most is not None and self.value > self.at_most)


def format_figures(figures: list[Figure]) -> str:
    rows = [["FIGURE", "MEASURED", "TARGET", ""]]
    for each in figures:
        limit = each.at_least if each.at_most is None else each.at_most
        verdict = "" if limit is None else "MISSED" if each.missed else "met"
        target = "" if limit is None else f"{limit:g} {each.unit}"
        measured = f"{round(each.value, each.decimals):g} {each.unit}"
        rows.append([each.name, measured, target, verdict])
    return format_table(rows)
