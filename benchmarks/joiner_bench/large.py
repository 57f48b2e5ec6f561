"""What it costs each function to read a cluster of 1,000 nodes and 30,000 pods."""

import time
from pathlib import Path
from statistics import median

from joiner_bench.bench import Bench
from joiner_bench.etcd import newer_etcd
from joiner_bench.figures import Figure
from joiner_bench.replicas import WORKLOAD, Replicas
from joiner_sandbox.errors import SandboxError
from joiner_sandbox.functions.environment import Invocation
from joiner_sandbox.nodes.objects import condition
from joiner_sandbox.sandbox import Options, Sandbox
from joiner_sandbox.waiting import wait_for

NODES = 1000
PODS = 30_000
ORIGINAL_PODS = 3
WARM_PASSES = 7
# Before each pass: a minute's changes where pods live 100 minutes and nodes report every 5.
REPLACED_PODS = 300
CHANGED_NODES = 200
# Lets the control plane digest those changes, which a real one has processors of its own for.
SETTLE_SECONDS = 2
PATIENCE_SECONDS = 240
MB_IN_A_MIB = 1.048576


def run(bench: Bench) -> list[Figure]:
    programs = Options().control_plane or newer_etcd()
    if not programs:
        print("Without Go, this runs on the pinned etcd, with which every list is slower")
    with bench.sandbox(control_plane=programs) as sandbox:
        replicas = _fill(sandbox)
        # The watcher's sweep lasts over a minute, and sees the changes between the passes.
        watching = sandbox.functions.sweep_async("watcher")
        figures = _provisioning(sandbox, replicas)
        for name in sorted(sandbox.stack.functions.keys() - {"provisioner", "watcher"}):
            figures += _figures(f"{name}, cold sweep", _sweep(sandbox, name))
        return figures + _figures("watcher, cold sweep", _checked(sandbox, watching.result()))


def _fill(sandbox: Sandbox) -> Replicas:
    kube, functions = sandbox.kube, sandbox.functions
    kube.kubectl("apply", "-f", Path(__file__).with_suffix(".yaml"))

    def is_settled() -> bool:
        claims = [condition(claim, "Initialized") for claim in kube.list("nodeclaims")]
        running = kube.list("pods", fields="status.phase=Running")
        return claims == ["True"] and len(running) == ORIGINAL_PODS

    wait_for(is_settled, "the first node", PATIENCE_SECONDS)
    for name in sandbox.stack.functions:
        functions.pause(name)
    functions.kill("watcher")
    wait_for(lambda: not any(map(functions.running, sandbox.stack.functions)), "idle functions")
    _sweep(sandbox, "lifecycle")
    for name in sandbox.stack.functions:
        functions.retire(name)
    sandbox.kubelet.stop()
    sandbox.control_plane.suspend_controllers()

    print(f"Copying it to make {NODES} nodes with {PODS} pods", flush=True)
    replicas = Replicas(sandbox)
    replicas.fill(NODES, PODS)
    for path, wanted in (
        ("/api/v1/pods", PODS),
        ("/api/v1/nodes", NODES),
        ("/apis/karpenter.sh/v1/nodeclaims", NODES),
    ):
        found = 1 + kube.request("GET", f"{path}?limit=1")["metadata"]["remainingItemCount"]
        if found != wanted:
            raise SandboxError(f"{path} has {found} objects in place of {wanted}")
    return replicas


def _provisioning(sandbox: Sandbox, replicas: Replicas) -> list[Figure]:
    cold, *warm = (_pass(sandbox, replicas, number) for number in range(1 + WARM_PASSES))
    if not cold.cold or any(each.cold for each in warm):
        raise SandboxError("the provisioner's process was not the one that was meant")
    durations = [each.duration for each in warm]
    return [
        Figure("provisioner, cold pass", cold.duration, "s", at_most=15),
        Figure("provisioner, cold pass: memory", _megabytes(cold), "MB", at_most=256),
        Figure("provisioner, warm pass, median", median(durations), "s", at_most=1),
        Figure("provisioner, warm pass, slowest", max(durations), "s"),
        Figure("provisioner, warm pass: memory", _megabytes(warm[-1]), "MB", at_most=256),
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
    invocation = _sweep(sandbox, "provisioner")
    if (launches := len(sandbox.aws.calls("ec2:CreateFleet")) - 1) != number + 1:
        raise SandboxError(f"{number + 1} pods led to {launches} launches")
    return invocation


def _sweep(sandbox: Sandbox, name: str) -> Invocation:
    return _checked(sandbox, sandbox.functions.sweep(name))


def _checked(sandbox: Sandbox, invocation: Invocation) -> Invocation:
    sandbox.check()
    if invocation.error:
        raise SandboxError(f"the {invocation.function} function failed: {invocation.error}")
    return invocation


def _figures(name: str, invocation: Invocation) -> list[Figure]:
    return [
        Figure(name, invocation.duration, "s"),
        Figure(f"{name}: memory", _megabytes(invocation), "MB"),
    ]


def _megabytes(invocation: Invocation) -> float:
    return round(invocation.peak_memory_mib * MB_IN_A_MIB)
