"""A large cluster at rest, in which a function runs only when a benchmark invokes it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from joiner_bench.bench import Bench
from joiner_bench.programs import newer_etcd
from joiner_bench.replicas import Replicas
from joiner_sandbox.errors import SandboxError
from joiner_sandbox.functions.environment import Invocation
from joiner_sandbox.nodes.objects import condition
from joiner_sandbox.sandbox import Sandbox
from joiner_sandbox.waiting import wait_for

ORIGINAL_PODS = 3
PATIENCE_SECONDS = 240
SETTLE_SECONDS = 30
MB_IN_A_MIB = 1.048576


@contextmanager
def filled(bench: Bench, nodes: int, pods: int) -> Iterator[tuple[Sandbox, Replicas]]:
    programs = bench.control_plane or newer_etcd()
    if not programs:
        raise SandboxError("this needs Go, to build an etcd that serves lists as on EKS")
    with bench.sandbox(control_plane=programs) as sandbox:
        yield sandbox, _fill(sandbox, nodes, pods)


def _fill(sandbox: Sandbox, nodes: int, pods: int) -> Replicas:
    kube, functions = sandbox.kube, sandbox.functions
    kube.kubectl("apply", "-f", Path(__file__).with_name("large.yaml"))

    def is_settled() -> bool:
        claims = [condition(claim, "Initialized") for claim in kube.list("nodeclaims")]
        running = kube.list("pods", fields="status.phase=Running")
        return claims == ["True"] and len(running) == ORIGINAL_PODS

    wait_for(is_settled, "the first node", PATIENCE_SECONDS)
    for name in sandbox.stack.functions:
        functions.pause(name)
    functions.kill("watcher")
    wait_for(lambda: not any(map(functions.running, sandbox.stack.functions)), "idle functions")
    sweep(sandbox, "lifecycle")
    for name in sandbox.stack.functions:
        functions.retire(name)
    sandbox.kubelet.stop()
    sandbox.control_plane.suspend_controllers()

    print(f"Copying it to make {nodes} nodes with {pods} pods", flush=True)
    replicas = Replicas(sandbox)
    replicas.fill(nodes, pods)
    for path, wanted in (
        ("/api/v1/pods", pods),
        ("/api/v1/nodes", nodes),
        ("/apis/karpenter.sh/v1/nodeclaims", nodes),
    ):
        found = 1 + kube.request("GET", f"{path}?limit=1")["metadata"]["remainingItemCount"]
        if found != wanted:
            raise SandboxError(f"{path} has {found} objects in place of {wanted}")
    # The API server has yet to digest the copies, which a real cluster gets over hours.
    time.sleep(SETTLE_SECONDS)
    return replicas


def sweep(sandbox: Sandbox, name: str) -> Invocation:
    return checked(sandbox, sandbox.functions.sweep(name))


def checked(sandbox: Sandbox, invocation: Invocation) -> Invocation:
    sandbox.check()
    if invocation.error:
        raise SandboxError(f"the {invocation.function} function failed: {invocation.error}")
    return invocation


def megabytes(invocation: Invocation) -> float:
    return round(invocation.peak_memory_mib * MB_IN_A_MIB)
