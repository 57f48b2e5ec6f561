"""How soon a lone pod's node is launched, and how a backlog fares under EC2's rate limit."""

import time
from datetime import datetime
from pathlib import Path
from statistics import median
from typing import Any

from joiner_bench.bench import Bench
from joiner_bench.figures import Figure
from joiner_bench.objects import deployment
from joiner_sandbox.aws.client import Call
from joiner_sandbox.errors import SandboxError
from joiner_sandbox.nodes.objects import condition
from joiner_sandbox.sandbox import Sandbox
from joiner_sandbox.waiting import wait_for

LONE_PODS = 15
BACKLOG = 2000
INTERRUPTED = 20
CREATE_FLEET = "ec2:CreateFleet"
# So that the watcher and the provisioner are at rest when the next lone pod comes.
REST_SECONDS = 3
PATIENCE_SECONDS = 120
BACKLOG_PATIENCE_SECONDS = 900
# Looking more often would take processor time from what is measured.
POLL_SECONDS = 1


class Fleets:
    """The `CreateFleet` calls from now on."""

    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self._last = max((call.number for call in sandbox.aws.calls(CREATE_FLEET)), default=0)
        self._accepted: dict[str, Call] = {}
        self.throttled = 0

    def launches(self, market: str) -> list[float]:
        """When EC2 first accepted each launch. A repeat carries the same token."""
        return [
            call.time
            for call in self._accepted.values()
            if call.parameters["TargetCapacitySpecification"]["DefaultTargetCapacityType"] == market
        ]

    def wait_for(self, count: int, market: str, seconds: float = PATIENCE_SECONDS) -> list[float]:
        def have_come() -> bool:
            self._sandbox.check()
            self._read()
            return len(self.launches(market)) >= count

        wait_for(have_come, f"{count} {market} launches", seconds, POLL_SECONDS)
        return self.launches(market)

    def _read(self) -> None:
        for call in self._sandbox.aws.calls(CREATE_FLEET, after=self._last):
            self._last = max(self._last, call.number)
            self.throttled += call.outcome == "RequestLimitExceeded"
            if call.outcome == "ok":
                self._accepted.setdefault(call.parameters["ClientToken"], call)


def run(bench: Bench) -> list[Figure]:
    with bench.sandbox() as sandbox:
        prepare(sandbox)
        return [*lone_pods(sandbox), *backlog(sandbox)]


def prepare(sandbox: Sandbox) -> None:
    sandbox.kube.kubectl("apply", "-f", Path(__file__).with_suffix(".yaml"))
    print(f"Launching {INTERRUPTED} spot nodes", flush=True)
    sandbox.kube.apply(_deployment("spot", INTERRUPTED, "spot"))
    wait_for(
        lambda: len(sandbox.kube.list("pods", fields="status.phase=Running")) == INTERRUPTED,
        "the spot nodes",
        PATIENCE_SECONDS,
        POLL_SECONDS,
    )
    sandbox.kubelet.settings.never_register = True


def lone_pods(sandbox: Sandbox) -> list[Figure]:
    print(f"Adding {LONE_PODS} Deployments of one pod, one at a time", flush=True)
    delays = []
    for number in range(LONE_PODS):
        time.sleep(REST_SECONDS)
        fleets, name = Fleets(sandbox), f"lone-{number}"
        sandbox.kube.apply(_deployment(name, 1, "on-demand"))
        (launched,) = fleets.wait_for(1, "on-demand")
        delays.append(launched - _marked_at(sandbox, name))
    return [
        Figure("Lone pod: CreateFleet, median", median(delays), "s", at_most=1),
        Figure("Lone pod: CreateFleet, slowest", max(delays), "s"),
    ]


def backlog(sandbox: Sandbox) -> list[Figure]:
    print(f"Launching {BACKLOG} nodes, which takes about ten minutes", flush=True)
    before = sandbox.aws.instances()
    fleets, began = Fleets(sandbox), time.time()
    sandbox.kube.apply(_deployment("backlog", BACKLOG, "on-demand"))
    fleets.wait_for(BACKLOG // 2, "on-demand", BACKLOG_PATIENCE_SECONDS)

    print(f"Interrupting the {INTERRUPTED} spot nodes", flush=True)
    warned = time.time()
    sandbox.aws.interrupt(*(each.id for each in before if each.capacity_type == "spot"))
    replaced = fleets.wait_for(INTERRUPTED, "spot")
    launches = fleets.wait_for(BACKLOG, "on-demand", BACKLOG_PATIENCE_SECONDS)
    ahead = sum(min(replaced) < at < max(replaced) for at in launches)
    behind = sum(at > max(replaced) for at in launches)

    wait_for(lambda: not _unlaunched(sandbox), "each claim's instance", PATIENCE_SECONDS, 5)
    surplus = len(sandbox.aws.instances()) - len(before) - BACKLOG - INTERRUPTED
    timed_out = sum(line.get("reason") == "launch_timeout" for line in sandbox.logs("lifecycle"))
    many, few = f"{BACKLOG} claims", f"{INTERRUPTED} replacements"
    return [
        Figure(f"{many}: first CreateFleet", min(launches) - began, "s"),
        Figure(f"{many}: last CreateFleet", max(launches) - began, "s"),
        Figure(f"{many}: timed out", timed_out, at_most=0),
        Figure(f"{many}: surplus instances", surplus, at_most=0),
        Figure(f"{many}: throttled CreateFleet calls", fleets.throttled),
        Figure(f"{few}: last CreateFleet, from the warnings", max(replaced) - warned, "s"),
        Figure(f"{few}: other launches among them", ahead, at_most=INTERRUPTED),
        Figure(f"{few}: older claims that they passed", behind, at_least=BACKLOG // 4),
    ]


def _unlaunched(sandbox: Sandbox) -> int:
    claims = sandbox.kube.list("nodeclaims")
    return sum(condition(claim, "Launched") != "True" for claim in claims)


def _marked_at(sandbox: Sandbox, app: str) -> float:
    """When the scheduler gave up. Its event has microseconds, and comes just before the mark."""
    (pod,) = sandbox.kube.list("pods", labels=f"app={app}")
    about = f"involvedObject.name={pod['metadata']['name']},reason=FailedScheduling"
    times = [each["eventTime"] for each in sandbox.kube.list("events", fields=about)]
    if not any(times):
        raise SandboxError(f"the scheduler left no event about the pod of {app}")
    return datetime.fromisoformat(min(filter(None, times))).timestamp()


def _deployment(name: str, replicas: int, capacity_type: str) -> dict[str, Any]:
    selector = {"karpenter.sh/capacity-type": capacity_type}
    return deployment(name, replicas, "1500m", "1Gi", nodeSelector=selector)
