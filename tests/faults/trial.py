"""One flow under one fault, from an empty cluster until all is at rest."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

from command import ACTORS

from faults.checker import Checker
from faults.conditions import Condition
from faults.flows import PATIENCE_SECONDS, Flow
from faults.strikes import MOMENT, Strike, deal, has_told
from faults.traps import Trap, Write
from joiner_sandbox.sandbox import Options, Sandbox
from joiner_sandbox.tap.calls import Interceptor

OPTIONS = Options(tapped=True, audits_changes=True)
# The sweeps come this often in place of once a minute.
SWEEP_SECONDS = 20
POLL_SECONDS = 2
SWEPT = ("provisioner", "lifecycle", "termination", "disruption", "housekeeping")


@dataclass(frozen=True)
class Trial:
    flow: type[Flow]
    strike: Strike | None = None
    at: Write | None = None
    """The strike comes at the first such write."""
    condition: Condition | None = None
    sabotage: Interceptor | None = None


@dataclass(frozen=True)
class Outcome:
    was_injected: bool
    """False if the flow took another way, which had no such write."""
    breaches: list[str]


def run(sandbox: Sandbox, trial: Trial) -> Outcome:
    began = time.time()
    sandbox.reset(**trial.flow.parameters)
    checker = Checker(sandbox)
    flow, had_effect = trial.flow(sandbox, checker), lambda: False
    strike = partial(deal, trial.strike, sandbox, checker)
    trap = Trap(lambda call: trial.at is not None and trial.at.matches(call), strike)
    with ExitStack() as stack:
        stack.enter_context(sandbox.tap.through(checker))
        flow.prepare()
        for interceptor in filter(None, (trial.sabotage, trap)):
            stack.enter_context(sandbox.tap.through(interceptor))
        if trial.condition:
            had_effect = stack.enter_context(trial.condition(sandbox, checker))
        flow.begin()

        def unfinished() -> list[str]:
            if trap.is_sprung and not trap.is_over:
                return ["the fault has not passed"]
            with checker.api_is_up:
                return checker.unfinished() if flow.has_ended() else ["the flow has not ended"]

        # Twice, since a function that was struck may yet undo what the others have mended.
        breaches = settle(sandbox, checker, unfinished)
        if not breaches:
            sweep(sandbox, *ACTORS)
            time.sleep(MOMENT)
            breaches = settle(sandbox, checker, unfinished)
        sandbox.check()
        was_injected = (
            trap.is_sprung and has_told(sandbox, trial.strike, began)
            if trial.strike
            else had_effect()
        )
    return Outcome(was_injected, breaches)


def settle(
    sandbox: Sandbox,
    checker: Checker,
    unfinished: Callable[[], list[str]],
    patience: float = PATIENCE_SECONDS,
    poll: float = POLL_SECONDS,
) -> list[str]:
    """Waits until nothing is unfinished or something is broken, and returns the breaches."""
    start = last_sweep = time.monotonic()
    while True:
        sandbox.check()
        left, now = unfinished(), time.monotonic()
        if (breaches := checker.breaches(is_final=not left)) or not left:
            return breaches
        if now - start > patience:
            return list(dict.fromkeys(left + checker.unfinished()))
        if now - last_sweep > SWEEP_SECONDS:
            sweep(sandbox, *SWEPT)
            last_sweep = now
        time.sleep(poll)


def sweep(sandbox: Sandbox, *functions: str) -> None:
    for function in functions:
        sandbox.functions.sweep_async(function)
