"""One flow under one fault, from an empty cluster until all is at rest."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial

from faults.conditions import Condition
from faults.flows import PATIENCE_SECONDS, Flow
from faults.points import Point, Recorder, Trap
from faults.strikes import MOMENT, Strike, deal, has_told
from faults.witness import Witness
from joiner_sandbox.sandbox import Sandbox
from joiner_sandbox.tap.calls import Interceptor

# The sweeps come this often in place of once a minute. Every other wait is the real one.
SWEEP_SECONDS = 20
POLL_SECONDS = 2
SWEPT = ("provisioner", "lifecycle", "termination", "disruption", "housekeeping")


@dataclass(frozen=True)
class Trial:
    flow: type[Flow]
    strike: Strike | None = None
    point: Point | None = None
    condition: Condition | None = None
    sabotage: Interceptor | None = None

    def __str__(self) -> str:
        parts = (self.flow, self.sabotage, self.condition, self.strike, self.point)
        return ", ".join(getattr(each, "__name__", str(each)) for each in parts if each)


@dataclass(frozen=True)
class Outcome:
    trial: Trial
    was_injected: bool
    """False if the flow took another way, which had no such write."""
    breaches: list[str]
    seconds: float
    points: list[Point] = field(default_factory=list)


def run(sandbox: Sandbox, trial: Trial) -> Outcome:
    began = time.time()
    sandbox.reset(**trial.flow.parameters)
    witness = Witness(sandbox)
    flow, had_effect = trial.flow(sandbox, witness), lambda: False
    trap = Trap(lambda _: True, partial(deal, trial.strike, sandbox, witness))
    recorder = Recorder(flow.functions, trial.point, trap)
    with ExitStack() as stack:
        stack.enter_context(sandbox.tap.through(witness))
        flow.prepare()
        for interceptor in filter(None, (trial.sabotage, recorder)):
            stack.enter_context(sandbox.tap.through(interceptor))
        if trial.condition:
            had_effect = stack.enter_context(trial.condition(sandbox, witness))
        flow.begin()

        def unfinished() -> list[str]:
            if trap.is_sprung and not trap.is_over:
                return ["the fault has not passed"]
            with witness.api_is_up:
                return witness.unfinished() if flow.has_ended() else ["the flow has not ended"]

        # Twice, since a function that was struck may yet undo what the others have mended.
        breaches = settle(sandbox, witness, unfinished)
        if not breaches:
            sweep(sandbox, *{*flow.functions, "provisioner"})
            time.sleep(MOMENT)
            breaches = settle(sandbox, witness, unfinished)
        sandbox.check()
        was_injected = (
            trap.is_sprung and has_told(sandbox, trial.strike, began)
            if trial.strike
            else had_effect()
        )
    return Outcome(trial, was_injected, breaches, time.time() - began, recorder.points)


def settle(
    sandbox: Sandbox,
    witness: Witness,
    unfinished: Callable[[], list[str]],
    patience: float = PATIENCE_SECONDS,
    poll: float = POLL_SECONDS,
) -> list[str]:
    """Waits until nothing is unfinished or something is broken, and returns the breaches."""
    start = last_sweep = time.monotonic()
    while True:
        sandbox.check()
        left, now = unfinished(), time.monotonic()
        if (breaches := witness.breaches(is_final=not left)) or not left:
            return breaches
        if now - start > patience:
            return list(dict.fromkeys(left + witness.unfinished()))
        if now - last_sweep > SWEEP_SECONDS:
            sweep(sandbox, *SWEPT)
            last_sweep = now
        time.sleep(poll)


def sweep(sandbox: Sandbox, *functions: str) -> None:
    for function in functions:
        sandbox.functions.sweep_async(function)
