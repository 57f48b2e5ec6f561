"""100 drains at once, in a large cluster."""

import time

from joiner_bench.figures import Figure
from joiner_bench.large_cluster import sweep
from joiner_sandbox.functions.environment import Invocation
from joiner_sandbox.sandbox import Sandbox

DRAINS = 100
PATIENCE_SECONDS = 900


def drain(sandbox: Sandbox) -> tuple[list[Invocation], list[Figure]]:
    """Deletes the claims, and invokes termination until their instances have ended."""
    kube = sandbox.kube
    claims = [each for each in kube.list("nodeclaims") if "nodeName" in each["status"]][:DRAINS]
    nodes = [claim["status"]["nodeName"] for claim in claims]
    began = time.monotonic()
    for claim in claims:
        kube.delete("nodeclaims", claim["metadata"]["name"])
    passes: list[Invocation] = []
    while _ended(sandbox) < DRAINS and time.monotonic() - began < PATIENCE_SECONDS:
        passes.append(sweep(sandbox, "termination"))
        stopped = sum(_stop_evicted_pods(sandbox, node) for node in nodes)
        print(f"A pass of {passes[-1].duration:.1f} s evicted {stopped} pods", flush=True)
    return passes, [
        Figure("drains left unfinished", DRAINS - _ended(sandbox), "nodes", at_most=0),
        Figure("from the first deletion to the last termination", time.monotonic() - began, "s"),
    ]


def _ended(sandbox: Sandbox) -> int:
    return sum(not instance.alive for instance in sandbox.aws.instances())


def _stop_evicted_pods(sandbox: Sandbox, node: str) -> int:
    """Does the stopped kubelet's part."""
    path = f"/api/v1/pods?resourceVersion=0&fieldSelector=spec.nodeName={node}"
    pods = (pod["metadata"] for pod in sandbox.kube.request("GET", path)["items"])
    evicted = [pod["name"] for pod in pods if "deletionTimestamp" in pod]
    for name in evicted:
        sandbox.kube.delete("pods", name, grace=0)
    return len(evicted)
