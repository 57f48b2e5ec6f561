"""Each function's time and memory in a cluster of 5,000 nodes and 150,000 pods."""

import time
from statistics import median

from joiner_bench.bench import Bench
from joiner_bench.drains import drain
from joiner_bench.figures import Figure
from joiner_bench.large_cluster import PATIENCE_SECONDS, checked, filled, megabytes, sweep
from joiner_bench.replicas import WORKLOAD, Replicas
from joiner_sandbox.errors import SandboxError
from joiner_sandbox.functions.environment import Invocation
from joiner_sandbox.nodes.objects import condition
from joiner_sandbox.sandbox import Sandbox
from joiner_sandbox.waiting import wait_for

NODES = 5000
PODS = 150_000
WARM_PASSES = 7
# Before each pass: a minute's changes where pods live 100 minutes and nodes report every 5.
REPLACED_PODS = 1500
CHANGED_NODES = 1000
# Lets the control plane digest those changes, which a real one has processors of its own for.
SETTLE_SECONDS = 5
# Lambda gives a function a whole core at this size, and a share of one below it.
MEGABYTES_FOR_A_CORE = 1769


def run(bench: Bench) -> list[Figure]:
    with filled(bench, NODES, PODS) as (sandbox, replicas):
        # The watcher's sweep lasts over a minute, and sees the changes between the passes.
        watching = sandbox.functions.sweep_async("watcher")
        figures = _provisioning(sandbox, replicas)
        figures += _figures(sandbox, "cold sweep", checked(sandbox, watching.result()))[1:]
        for name in sorted(sandbox.stack.functions.keys() - {"provisioner", "watcher"}):
            figures += _figures(sandbox, "cold sweep", sweep(sandbox, name))
            if name == "disruption":
                replicas.churn(REPLACED_PODS, CHANGED_NODES)
                time.sleep(SETTLE_SECONDS)
                figures += _figures(sandbox, "warm sweep", sweep(sandbox, name))
        passes, totals = drain(sandbox)
        slowest = max(passes, key=lambda each: each.duration)
        largest = max(passes, key=megabytes)
        figures += _figures(sandbox, "slowest pass of the drains", slowest)[:1]
        return figures + _figures(sandbox, "the drains", largest)[1:] + totals


def _provisioning(sandbox: Sandbox, replicas: Replicas) -> list[Figure]:
    cold, *warm = (_pass(sandbox, replicas, number) for number in range(1 + WARM_PASSES))
    if not cold.cold or any(each.cold for each in warm):
        raise SandboxError("the provisioner's process was not the one that was meant")
    return [
        *_figures(sandbox, "cold pass", cold),
        Figure("provisioner, median warm pass", median(e.duration for e in warm), "s", at_most=2),
        *_figures(sandbox, "slowest warm pass", max(warm, key=lambda each: each.duration)),
    ]


def _pass(sandbox: Sandbox, replicas: Replicas, number: int) -> Invocation:
    """A whole invocation, which finds one new pod that fits nowhere and launches its node."""
    kube, name = sandbox.kube, f"pending-{number}"
    replicas.churn(REPLACED_PODS, CHANGED_NODES)
    pod = (kube.get("deployments", WORKLOAD) or {})["spec"]["template"]
    pod["metadata"]["name"] = name
    pod["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "12"
    kube.apply({"apiVersion": "v1", "kind": "Pod", **pod})
    wait_for(
        lambda: condition(kube.get("pods", name) or {}, "PodScheduled") == "False",
        "the scheduler's verdict",
        PATIENCE_SECONDS,
    )
    time.sleep(SETTLE_SECONDS)
    invocation = sweep(sandbox, "provisioner")
    if (launches := len(sandbox.aws.calls("ec2:CreateFleet")) - 1) != number + 1:
        raise SandboxError(f"{number + 1} pods led to {launches} launches")
    return invocation


def _figures(sandbox: Sandbox, what: str, invocation: Invocation) -> list[Figure]:
    """Its time, which must fit half the timeout on its share of a core, and its memory."""
    function = sandbox.stack.functions[invocation.function]
    name, share = f"{function.name}, {what}", min(1, function.memory_mib / MEGABYTES_FOR_A_CORE)
    return [
        Figure(name, invocation.duration, "s", at_most=round(function.timeout / 2 * share, 1)),
        Figure(f"{name}: memory", megabytes(invocation), "MB", at_most=function.memory_mib),
    ]
