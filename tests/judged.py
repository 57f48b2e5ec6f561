"""A cluster whose every wait also fails on a breach of the gate's table."""

import time
from collections.abc import Callable

from command import ACTORS
from faults import invariants
from faults.events import end_waits
from faults.judge import Judge, Replay
from manifests import node_class

from joiner_sandbox.cluster.kube import Object
from joiner_sandbox.sandbox import Sandbox
from joiner_sandbox.waiting import wait_for

PATIENCE_SECONDS = 300
POLL_SECONDS = 1
SWEEP_SECONDS = 10
# Longer than a move takes from its start to its first eviction, and than any wait before a drain
# that nothing holds.
QUIET_SECONDS = 30


class JudgedCluster:
    def __init__(self, sandbox: Sandbox) -> None:
        self.sandbox, self.kube, self.aws = sandbox, sandbox.kube, sandbox.aws
        self._swept = time.monotonic()
        self.may_fail = False
        """Whether the test has given the functions cause to fail their sweeps."""
        self._failing: set[str] = set()
        self.judge_afresh()

    def judge_afresh(self) -> None:
        """Forgets what has happened and what was arranged."""
        self.judge = Judge(self.sandbox)
        self.arranged = self.judge.arranged

    def run(self, pool: Object, *others: Object) -> set[str]:
        """Starts the workloads in one plan, and returns their instances."""
        self.kube.apply(node_class(), *others)
        pods = sum(each["spec"]["replicas"] for each in others if each["kind"] == "Deployment")
        wait_for(lambda: len(self.kube.list("pods")) >= pods, "the pods", every=POLL_SECONDS)
        self.kube.apply(pool)
        wait_for(lambda: not self.unfinished(), "the first nodes", PATIENCE_SECONDS, POLL_SECONDS)
        return self.alive()

    def alive(self) -> set[str]:
        return {each.id for each in self.aws.instances() if each.alive}

    def launched(self) -> set[str]:
        return {each.id for each in self.aws.instances()}

    def serving(self, app: str | None = None) -> int:
        pods = self.kube.list("pods", labels=f"app={app}" if app else "")
        return sum(map(invariants.is_running, pods))

    def reported(self, words: str) -> bool:
        """Whether an event of Joiner's says that."""
        return any(
            words in it["message"] for it in self.kube.list("events", fields="source=joiner")
        )

    def evictions(self) -> int:
        return len(self.check(is_final=True).evicted)

    def unfinished(self) -> list[str]:
        claims, nodes, deployments, pods = map(
            self.kube.list, ("nodeclaims", "nodes", "deployments", "pods")
        )
        return [
            *invariants.nothing_left(self.aws.instances(), claims, nodes),
            *invariants.every_pod_runs(deployments, pods, nodes),
        ]

    def check(self, is_final: bool = False) -> Replay:
        self.sandbox.check()
        replay = self.judge.replay(is_final)
        assert not replay.breaches, "\n".join(replay.breaches)
        return replay

    def sweep(self, *functions: str) -> None:
        self._swept = time.monotonic()
        for each in [self.sandbox.functions.sweep_async(it) for it in functions or ACTORS]:
            done = each.result()
            # A function that cannot work removes no node either, and must not pass for careful.
            has_failed_twice = done.error and done.function in self._failing
            assert self.may_fail or not has_failed_twice, f"{done.function}: {done.error}"
            (self._failing.add if done.error else self._failing.discard)(done.function)

    def until(self, reached: Callable[[], object], what: str) -> None:
        wait_for(lambda: reached() or self._go_on(), what, PATIENCE_SECONDS, POLL_SECONDS)

    def keeps(self, holds: Callable[[], object], what: str, seconds: float = QUIET_SECONDS) -> None:
        """The time counts from the end of a sweep, so that a slow machine does not shorten it."""
        self.sweep()
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            self._go_on()
            assert holds(), what
            time.sleep(POLL_SECONDS)
        self.sweep()
        assert holds(), what

    def replaces(self, instances: set[str]) -> None:
        """Waits for those to go, and then for all to be at rest."""

        def have_gone() -> bool:
            end_waits(self.kube)
            return not self.alive() & instances

        self.until(have_gone, f"{len(instances)} nodes to go")
        self.rests()

    def rests(self) -> None:
        try:
            self.until(lambda: not self.unfinished(), "all to be at rest")
        except TimeoutError as error:
            raise AssertionError("\n".join(self.unfinished())) from error
        self.check(is_final=True)

    def _go_on(self) -> None:
        self.check()
        if time.monotonic() - self._swept > SWEEP_SECONDS:
            self.sweep()
