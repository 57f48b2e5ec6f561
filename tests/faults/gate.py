"""What a test has arranged, and what the gate's table allows for it."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import IntEnum

from joiner_sandbox.cluster.kube import Object

DEFAULT_PACE = "10%"
# From a function's read to its write, on a busy machine.
REACTION_SECONDS = 5


class Pace(IntEnum):
    BUDGETS = 1
    POOL = 2
    NONE = 3


@dataclass(frozen=True)
class Reason:
    name: str
    pace: Pace
    is_stopped: bool = True
    """By mass trouble or a pause."""
    needs_room: bool = True


UNDERUTILIZED = Reason("Underutilized", Pace.BUDGETS)
DRIFTED = Reason("Drifted", Pace.BUDGETS)
EXPIRED = Reason("Expired", Pace.POOL)
UNHEALTHY = Reason("Unhealthy", Pace.POOL)
NO_CLAIM = Reason("NoClaim", Pace.POOL)
POOL_DELETED = Reason("PoolDeleted", Pace.POOL)
POOL_FORCED = Reason("PoolForced", Pace.POOL, needs_room=False)
# These two wait for room only up to a time, so their evictions are not by choice.
INTERRUPTED = Reason("Interrupted", Pace.NONE, is_stopped=False, needs_room=False)
DELETED = Reason("Deleted", Pace.NONE, is_stopped=False, needs_room=False)


@dataclass
class Period:
    start: float
    end: float = math.inf

    def has(self, moment: float) -> bool:
        return self.start <= moment <= self.end


@dataclass
class Cause(Period):
    reason: Reason = DELETED
    instances: frozenset[str] | None = None
    """None stands for all."""


@dataclass
class Upset(Period):
    """Something for which a move may have to be undone."""

    instance: str | None = None
    is_fault: bool = False
    """Whether it may also have kept a function from seeing the cluster."""


@dataclass
class Arrangements:
    causes: list[Cause] = field(default_factory=list)
    upsets: list[Upset] = field(default_factory=list)
    stops: list[Period] = field(default_factory=list)

    def cause(self, reason: Reason, *instances: str, start: float | None = None) -> Cause:
        """Call it before making it so. With no instance named it is for all, present and future."""
        start = time.time() if start is None else start
        self.causes.append(Cause(start, reason=reason, instances=frozenset(instances) or None))
        return self.causes[-1]

    @contextmanager
    def upset(self, instance: str | None = None, is_fault: bool = False) -> Iterator[None]:
        self.upsets.append(upset := Upset(time.time(), instance=instance, is_fault=is_fault))
        try:
            yield
        finally:
            upset.end = time.time()

    @contextmanager
    def stop(self) -> Iterator[None]:
        """Mass trouble or a pause lasts for the block."""
        self.stops.append(period := Period(time.time()))
        try:
            yield
        finally:
            period.end = time.time()

    def reason(self, instance: str, moment: float) -> Reason | None:
        """Of the node's reasons to go, the one that allows the most."""
        own = (it for it in self.causes if it.instances is None or instance in it.instances)
        reasons = (each.reason for each in own if each.has(moment))
        return max(reasons, key=lambda each: (each.pace, not each.needs_room), default=None)

    def is_stopped(self, reason: Reason, moment: float) -> bool:
        return reason.is_stopped and any(each.has(moment) for each in self.stops)

    def was_upset(self, instance: str, start: float, end: float) -> bool:
        own = (each for each in self.upsets if each.instance in (None, instance))
        return any(each.start <= end and each.end >= start - REACTION_SECONDS for each in own)

    def known_at(self, moment: float) -> float:
        """A write at that moment must take account of all that happened before this one."""
        recent = Period(moment - REACTION_SECONDS, moment)
        faults = (it for it in self.upsets if it.is_fault and it.end >= recent.start)
        return min([moment, *(it.start for it in faults)]) - REACTION_SECONDS


def allowed(reason: Reason, pool: Object | None, nodes: int) -> float:
    """How many of a pool's nodes may be leaving at once."""
    if reason.pace is Pace.NONE:
        return math.inf
    budgets = (pool or {}).get("spec", {}).get("disruption", {}).get("budgets", [])
    assert not any("schedule" in each for each in budgets), "a budget's schedule is not judged"
    default = _count(DEFAULT_PACE, max(nodes, 1))
    if reason.pace is Pace.POOL:
        return min(filter(None, (_count(it["nodes"], nodes) for it in budgets)), default=default)
    own = (each for each in budgets if reason.name in each.get("reasons", [reason.name]))
    return min((_count(it["nodes"], nodes) for it in own), default=math.inf if budgets else default)


def _count(budget: str, nodes: int) -> int:
    return math.ceil(nodes * int(budget[:-1]) / 100) if budget.endswith("%") else int(budget)
