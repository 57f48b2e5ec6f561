"""What each benchmark is given."""

from dataclasses import dataclass, field, replace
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
    control_plane: Path | None = field(default_factory=lambda: Options().control_plane)

    def sandbox(self, **options: Any) -> Sandbox:
        own = Options(binaries=self.binaries, prices=self.prices, control_plane=self.control_plane)
        return Sandbox(self.directory, replace(own, **options))
