"""Joiner's and Karpenter's results on one workload."""

from dataclasses import dataclass

from joiner_bench.command import Planned
from joiner_bench.karpenter import Solved


@dataclass(frozen=True)
class Comparison:
    name: str
    joiner: Planned
    karpenter: Solved

    @property
    def has_ratios(self) -> bool:
        """Plans can be compared only if both hold every pod."""
        same_pods = self.joiner.unplaced == 0 and self.karpenter.placed == self.joiner.placed
        return self.karpenter.finished and same_pods and self.karpenter.cost > 0

    @property
    def cost_ratio(self) -> float:
        # Equal prices can differ in their last bits, by the order of the sum.
        return round(self.joiner.cost / self.karpenter.cost, 6)

    @property
    def speedup(self) -> float:
        return self.karpenter.seconds / self.joiner.seconds


def format_seconds(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"
