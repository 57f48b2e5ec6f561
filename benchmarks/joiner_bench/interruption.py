"""How soon a spot warning leads to the node's taint and to its replacement's launch."""

import time
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from statistics import median

from joiner_bench.bench import Bench
from joiner_bench.figures import Figure
from joiner_sandbox.aws.client import Call, Instance
from joiner_sandbox.errors import SandboxError
from joiner_sandbox.nodes.objects import condition
from joiner_sandbox.sandbox import Sandbox
from joiner_sandbox.waiting import wait_for

NODES = 100
SINGLE_WARNINGS = 9
TAINT = "karpenter.sh/disrupted"
CREATE_FLEET = "ec2:CreateFleet"
PATIENCE_SECONDS = 240
# Looking more often would take processor time from what is measured.
POLL_SECONDS = 0.5


@dataclass(frozen=True)
class Response:
    """Times are seconds from just before the warnings were put on the bus."""

    taints: list[float]
    launches: list[float]
    throttled: int


def run(bench: Bench) -> list[Figure]:
    with bench.sandbox() as sandbox:
        return _measure(sandbox)


def _measure(sandbox: Sandbox) -> list[Figure]:
    sandbox.kube.kubectl("apply", "-f", Path(__file__).with_suffix(".yaml"))
    sandbox.kube.patch("deployments", "work", {"spec": {"replicas": NODES}})
    print(f"Launching {NODES} spot nodes", flush=True)
    _wait_until_settled(sandbox)

    print(f"Interrupting {SINGLE_WARNINGS}, one at a time", flush=True)
    singles = []
    for instance in _running(sandbox)[:SINGLE_WARNINGS]:
        singles.append(_interrupt(sandbox, [instance]))
        _wait_until_settled(sandbox)
    taints = [max(each.taints) for each in singles]
    launches = [max(each.launches) for each in singles]

    print(f"Interrupting all {NODES} at once", flush=True)
    burst = _interrupt(sandbox, _running(sandbox))
    _wait_until_settled(sandbox)
    wait_for(lambda: not sandbox.queued("interruption"), "an empty queue", PATIENCE_SECONDS)
    many = f"{NODES} warnings"
    return [
        Figure("One warning: taint, median", median(taints), "s", at_most=1),
        Figure("One warning: taint, slowest", max(taints), "s"),
        Figure("One warning: CreateFleet, median", median(launches), "s", at_most=2),
        Figure("One warning: CreateFleet, slowest", max(launches), "s"),
        Figure(f"{many}: last taint", max(burst.taints), "s", at_most=10),
        Figure(f"{many}: last CreateFleet", max(burst.launches), "s", at_most=20),
        Figure(f"{many}: throttled CreateFleet calls", burst.throttled),
        Figure(f"{many}: warnings without a taint", NODES - len(burst.taints), at_most=0),
        Figure(f"{many}: dead letters", sandbox.dead_letters("interruption"), at_most=0),
    ]


def _interrupt(sandbox: Sandbox, instances: list[Instance]) -> Response:
    # A real node takes longer to boot than this measurement lasts.
    sandbox.kubelet.settings.never_register = True
    earlier = max(call.number for call in sandbox.aws.calls(CREATE_FLEET))
    calls: list[Call] = []

    def all_launched() -> bool:
        after = calls[-1].number if calls else earlier
        calls.extend(sandbox.aws.calls(CREATE_FLEET, after=after))
        return len(_launch_times(calls)) >= len(instances)

    began = time.time()
    sandbox.aws.interrupt(*(each.id for each in instances))
    wait_for(all_launched, "the replacements' launches", PATIENCE_SECONDS, POLL_SECONDS)
    taints = _taint_times(sandbox, {each.private_dns_name for each in instances}, began)
    sandbox.kubelet.settings.never_register = False
    return Response(
        taints=[at - began for at in taints],
        launches=[at - began for at in _launch_times(calls)],
        throttled=sum(call.outcome == "RequestLimitExceeded" for call in calls),
    )


def _launch_times(calls: list[Call]) -> list[float]:
    """When EC2 first accepted each launch. A repeat carries the same token."""
    accepted = [call for call in reversed(calls) if call.outcome == "ok"]
    return list({call.parameters["ClientToken"]: call.time for call in accepted}.values())


def _taint_times(sandbox: Sandbox, names: set[str], since: float) -> list[float]:
    """For each of these nodes that has the taint, when the interruption function wrote to it."""
    tainted = names & {
        node["metadata"]["name"]
        for node in sandbox.kube.list("nodes")
        if any(taint["key"] == TAINT for taint in node["spec"].get("taints", []))
    }
    role = sandbox.stack.functions["interruption"].role_arn
    written: dict[str, float] = {}
    for entry in sandbox.logs("audit"):
        target = entry.get("objectRef", {})
        if (
            entry["user"]["username"] == role
            and entry["verb"] in ("patch", "update")
            and target["resource"] == "nodes"
            and target["name"] in tainted
            and entry["responseStatus"]["code"] == 200
            and (at := datetime.fromisoformat(entry["stageTimestamp"]).timestamp()) > since
        ):
            written.setdefault(target["name"], at)
    if not written:
        raise SandboxError("the interruption function tainted no node")
    return list(written.values())


def _running(sandbox: Sandbox) -> list[Instance]:
    return [each for each in sandbox.aws.instances() if each.alive]


def _wait_until_settled(sandbox: Sandbox) -> None:
    def is_settled() -> bool:
        sandbox.check()
        if len(_running(sandbox)) != NODES:
            return False
        if len(sandbox.kube.list("pods", fields="status.phase=Running")) != NODES:
            return False
        # Last, since it costs the API server most.
        claims = sandbox.kube.list("nodeclaims")
        return len(claims) == NODES and all(
            condition(claim, "Initialized") == "True" for claim in claims
        )

    wait_for(is_settled, f"a pod on each of {NODES} nodes", PATIENCE_SECONDS, POLL_SECONDS)
