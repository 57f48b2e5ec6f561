"""`make soak`: churn with random faults, under the invariants and with an eye on memory."""

import argparse
import random
import shutil
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median

from faults import conditions, strikes
from faults.checker import Checker
from faults.churn import Churn
from faults.traps import Trap
from faults.trial import OPTIONS, settle
from joiner_sandbox.functions.environment import Invocation
from joiner_sandbox.sandbox import Sandbox
from joiner_sandbox.stopping import interrupt_on_signals, stop_with_parent
from joiner_sandbox.table import format_table

STEP_SECONDS = 6
STEPS_PER_FAULT = 2
# A lasting fault stays for up to this many more, until it has had an effect.
EXTRA_STEPS = 6
PATIENCE_SECONDS = 600
# A node that is deleted before it registers never comes back, and its claim must time out.
PARAMETERS = {"RegistrationTimeoutSeconds": "300"}
STRUCK = ("provisioner", "lifecycle", "interruption", "termination", "disruption")
# These end processes, so they keep to the first half. The second shows what a warm one holds on to.
FATAL = (strikes.kill_before, strikes.kill_after, strikes.freeze, conditions.lagging_ec2_and_kill)
FAULTS = [*strikes.OF_THE_CALLER * 3, *strikes.OF_EVERYONE, *conditions.LASTING]
# From the middle third of a process's invocations to the last.
MAX_GROWTH = 1.15


class Soak:
    def __init__(self, sandbox: Sandbox, checker: Checker, seed: int) -> None:
        self._sandbox, self._checker = sandbox, checker
        self._churn = Churn(sandbox, checker, random.Random(seed))
        self._draw = random.Random(-seed - 1)
        self.injected = Counter[str]()
        self.sizes: list[int] = []
        self.invocations: list[Invocation] = []

    def run(self, minutes: float) -> list[str]:
        """Returns the breaches."""
        self._churn.start()
        start = time.monotonic()
        while (elapsed := (time.monotonic() - start) / 60) < minutes:
            with self._fault(may_be_fatal=elapsed < minutes / 2) as fault:
                for _ in range(STEPS_PER_FAULT):
                    self._step()
            self._sandbox.check()
            self.sizes.append(sum(each.alive for each in self._checker.instances()))
            print(f"{elapsed:4.1f} min, {self.sizes[-1]} nodes: {fault}", flush=True)
            if breaches := self._checker.breaches():
                return breaches
        self.invocations = self._sandbox.functions.invocations()
        return self._come_to_rest()

    def _step(self) -> None:
        with self._checker.api_is_up, self._checker.arranged.upset():
            self._churn.change()
        time.sleep(STEP_SECONDS)

    @contextmanager
    def _fault(self, may_be_fatal: bool) -> Iterator[str]:
        fault = self._draw.choice([each for each in FAULTS if may_be_fatal or each not in FATAL])
        if fault in conditions.LASTING:
            with fault(self._sandbox, self._checker) as had_effect:
                yield fault.__name__
                for _ in range(EXTRA_STEPS):
                    if not had_effect():
                        self._step()
                self.injected[fault.__name__] += had_effect()
            return
        # One trap for each function, at its first, second or a later write.
        strike, began = partial(strikes.deal, fault, self._sandbox, self._checker), time.time()
        struck = STRUCK if fault in strikes.OF_THE_CALLER else STRUCK[:1]
        traps = [Trap(_after(each, self._draw.randrange(10)), strike) for each in struck]
        with ExitStack() as stack:
            for trap in traps:
                stack.enter_context(self._sandbox.tap.through(trap))
            yield fault.__name__
        if strikes.has_told(self._sandbox, fault, began):
            self.injected[fault.__name__] += sum(each.is_sprung for each in traps)

    def _come_to_rest(self) -> list[str]:
        sandbox, checker = self._sandbox, self._checker

        def any_left() -> list[str]:
            return [f"{each.id} still runs" for each in checker.instances() if each.alive]

        for step, unfinished in [
            (self._churn.calm, checker.unfinished),
            (self._churn.empty, lambda: any_left() or checker.unfinished()),
        ]:
            print(f"Waiting for the cluster to be {step.__name__}", flush=True)
            with checker.api_is_up, checker.arranged.upset():
                step()
            if breaches := settle(sandbox, checker, unfinished, PATIENCE_SECONDS, poll=5):
                return breaches
        return []


def _after(function: str, writes: int):
    left = iter(range(writes))
    return lambda call: call.function == function and next(left, None) is None


def warm_memory(invocations: list[Invocation]) -> dict[str, tuple[int, float, float]]:
    """Of each function's busiest process: its invocations, and its median MiB in their middle and
    last thirds. The first third is left out, in which the cluster and the caches fill."""
    lives = defaultdict(list)
    for each in invocations:
        lives[each.function, each.process].append(each.memory_mib)
    memory = {}
    for (function, _), held in sorted(lives.items(), key=lambda life: len(life[1])):
        if third := len(held) // 3:
            memory[function] = len(held), median(held[third:-third]), median(held[-third:])
    return memory


def main() -> int:
    parser = argparse.ArgumentParser(prog="make soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    interrupt_on_signals()
    stop_with_parent()
    folder = Path(tempfile.mkdtemp(prefix="joiner-soak-"))
    print(f"If it fails, the logs stay in {folder}", flush=True)
    with Sandbox(folder, replace(OPTIONS, parameters=PARAMETERS)) as sandbox:
        with sandbox.tap.through(checker := Checker(sandbox)):
            soak = Soak(sandbox, checker, arguments.seed)
            breaches = soak.run(arguments.minutes)
        launched = len(checker.instances())
    rows = [["FUNCTION", "INVOCATIONS", "MIB, MIDDLE THIRD", "LAST THIRD"]]
    for function, (count, middle, last) in sorted(warm_memory(soak.invocations).items()):
        rows.append([function, str(count), f"{middle:.1f}", f"{last:.1f}"])
        if last > middle * MAX_GROWTH:
            breaches.append(f"the memory of {function} grew from {middle:.0f} to {last:.0f} MiB")
    print(f"\n{format_table(rows)}\n", *breaches, sep="\n")
    print(", ".join(f"{fault} {count}" for fault, count in sorted(soak.injected.items())))
    print(
        f"{launched} launches; {median(soak.sizes):.0f} nodes as a rule, {max(soak.sizes)} at most"
    )
    print(f"{soak.injected.total()} faults injected, {len(breaches)} breaches")
    if breaches:
        return 1
    shutil.rmtree(folder)
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
