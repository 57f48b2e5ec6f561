"""What each benchmark is given."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from joiner_sandbox.sandbox import Options, Sandbox


@dataclass(frozen=True)
class Bench:
    directory: Path
    """The benchmark's own. It is kept if a target is missed."""
    binaries: Path
    workloads: Path | None
    """A folder of workloads to use in place of generated ones."""
    prices: Path | None
    chart: Path | None = None
    """Where to draw the simulated day."""

    def sandbox(self, **options: Any) -> Sandbox:
        options = {"binaries": self.binaries, "prices": self.prices, **options}
        return Sandbox(self.directory, Options(**options))
