"""What it costs each function to read a cluster of 1,000 nodes and 30,000 pods."""

import time
from statistics import median

from joiner_bench.bench import Bench
from joiner_bench.figures import Figure
from joiner_bench.large_cluster import PATIENCE_SECONDS, checked, filled, megabytes, sweep
from joiner_bench.replicas import WORKLOAD, Replicas
from joiner_sandbox.errors import SandboxError
from joiner_sandbox.functions.environment import Invocation
from joiner_sandbox.nodes.objects import condition
from joiner_sandbox.sandbox import Sandbox
from joiner_sandbox.waiting import wait_for

NODES = 1000
PODS = 30_000
WARM_PASSES = 7
# Before each pass: a minute's changes where pods live 100 minutes and nodes report every 5.
REPLACED_PODS = 300
CHANGED_NODES = 200
# Lets the control plane digest those changes, which a real one has processors of its own for.
SETTLE_SECONDS = 2


def run(bench: Bench) -> list[Figure]:
    with filled(bench, NODES, PODS) as (sandbox, replicas):
        # The watcher's sweep lasts over a minute, and sees the changes between the passes.
        watching = sandbox.functions.sweep_async("watcher")
        figures = _provisioning(sandbox, replicas)
        for name in sorted(sandbox.stack.functions.keys() - {"provisioner", "watcher"}):
            figures += _figures(f"{name}, cold sweep", sweep(sandbox, name))
        return figures + _figures("watcher, cold sweep", checked(sandbox, watching.result()))


def _provisioning(sandbox: Sandbox, replicas: Replicas) -> list[Figure]:
    cold, *warm = (_pass(sandbox, replicas, number) for number in range(1 + WARM_PASSES))
    if not cold.cold or any(each.cold for each in warm):
        raise SandboxError("the provisioner's process was not the one that was meant")
    durations = [each.duration for each in warm]
    return [
        Figure("provisioner, cold pass", cold.duration, "s", at_most=15),
        Figure("provisioner, cold pass: memory", megabytes(cold), "MB", at_most=256),
        Figure("provisioner, warm pass, median", median(durations), "s", at_most=1),
        Figure("provisioner, warm pass, slowest", max(durations), "s"),
        Figure("provisioner, warm pass: memory", megabytes(warm[-1]), "MB", at_most=256),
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


def _figures(name: str, invocation: Invocation) -> list[Figure]:
    return [
        Figure(name, invocation.duration, "s"),
        Figure(f"{name}: memory", megabytes(invocation), "MB"),
    ]
