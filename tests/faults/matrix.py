"""Every flow under every fault, on several sandboxes side by side."""

import fcntl
import json
import multiprocessing
import os
import random
import shutil
import traceback
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from stored import store, stored_catalog

from faults import conditions, sabotage, strikes
from faults.flows import FLOWS, Consolidation, Provisioning
from faults.points import Point
from faults.trial import Outcome, Trial, run
from joiner_sandbox.sandbox import Options, Sandbox
from joiner_sandbox.stopping import stop_with_parent

OPTIONS = Options(tapped=True, audits_changes=True)
# Each with words from the breach that it must cause.
SABOTAGED = {
    Trial(
        Provisioning,
        strikes.lose_reply,
        Point("provisioner", "CreateFleet"),
        sabotage=sabotage.no_client_token,
    ): "has had 2 instances",
    Trial(
        Provisioning,
        sabotage.second_planner,
        Point("provisioner", "POST nodeclaims"),
        sabotage=sabotage.no_lease,
    ): "past its limit",
    Trial(
        Consolidation, condition=conditions.late_protected_pod, sabotage=sabotage.no_second_look
    ): "under the protected pod",
}

_sandbox: Sandbox | None = None
"""A worker's own."""


class Workers:
    def __init__(self, pool: ProcessPoolExecutor, folder: Path) -> None:
        self._pool, self._folder = pool, folder

    def run(self, trials: Iterable[Trial]) -> Iterator[Outcome]:
        """In the order of their ends."""
        futures = [self._pool.submit(_work, self._folder, each) for each in trials]
        return (each.result() for each in as_completed(futures))

    def matrix(self) -> list[Trial]:
        """Runs each flow twice undisturbed. A write that only one run makes is down to timing."""
        clean = list(self.run(map(Trial, FLOWS[::-1] * 2)))
        if broken := [f"{each.trial}: {each.breaches}" for each in clean if each.breaches]:
            raise AssertionError(f"with no fault at all: {broken}")
        # The protected pod has the move undone, so the first deletion is of its replacement.
        undone = partial(Trial, Consolidation, condition=conditions.late_protected_pod)
        discard = Point("disruption", "DELETE nodeclaims")
        trials = [undone(), *(undone(each, discard) for each in strikes.OF_THE_CALLER)]
        for flow in FLOWS:
            first, second = (each.points for each in clean if each.trial.flow is flow)
            points = [each for each in first if each in second]
            decisive = [each for each in points if each.is_decisive]
            middle = [decisive[len(decisive) // 2]]
            for strike, struck in [
                (strikes.kill_before, points),
                (strikes.kill_after, points),
                (strikes.lose_reply, [each for each in points if not each.is_hint]),
                (strikes.second_copy, decisive),
                (strikes.freeze, decisive),
                (strikes.throttle_ec2, decisive[:1] + decisive[-1:]),
                (strikes.expire_watches, decisive[:1]),
                (strikes.restart_api, middle),
            ]:
                trials += (Trial(flow, strike, each) for each in sorted(struck, key=str))
            trials += (Trial(flow, condition=each) for each in conditions.IN_EVERY_FLOW)
        return trials


@contextmanager
def workers(folder: Path, jobs: int) -> Iterator[Workers]:
    """Their logs go in the folder. A worker's sandbox ends when the worker does."""
    pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"), stop_with_parent)
    try:
        yield Workers(pool, folder)
    finally:
        pool.shutdown(cancel_futures=True)


def sample(trials: list[Trial], size: int, seed: int) -> list[Trial]:
    """As many from each flow."""
    draw = random.Random(seed)
    by_flow = ([each for each in trials if each.flow is flow] for flow in FLOWS)
    return [each for own in by_flow for each in draw.sample(own, size // len(FLOWS))]


def is_caught(outcome: Outcome) -> bool:
    return any(SABOTAGED[outcome.trial] in each for each in outcome.breaches)


def _start(folder: Path) -> Sandbox:
    """One at a time, and with the first one's catalog. Many that read prices at once time out."""
    with (folder / "catalog.json").open("a+") as shared:
        fcntl.flock(shared, fcntl.LOCK_EX)
        sandbox = Sandbox(folder / str(os.getpid()), OPTIONS).__enter__()
        shared.seek(0)
        if catalog := shared.read():
            sandbox.functions.undeploy()
            metadata = {"name": "joiner-catalog", "namespace": "joiner"}
            sandbox.kube.apply({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})
            store(sandbox, json.loads(catalog))
        else:
            json.dump(stored_catalog(sandbox), shared)
    return sandbox


def _work(folder: Path, trial: Trial) -> Outcome:
    global _sandbox
    if not _sandbox:
        _sandbox = _start(folder)
    try:
        outcome = run(_sandbox, trial)
    except Exception:
        outcome = Outcome(trial, True, [f"the trial failed: {traceback.format_exc()}"], 0)
    if outcome.breaches and not trial.sabotage:
        # The next trial starts afresh, and this one's logs stay.
        _sandbox.__exit__()
        shutil.move(_sandbox.directory, folder / str(trial).replace("/", " "))
        _sandbox = None
    return outcome
