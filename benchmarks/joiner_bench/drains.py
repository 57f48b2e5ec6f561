"""100 drains at once, in a cluster of 5,000 nodes and 150,000 pods."""

import time

from joiner_bench.bench import Bench
from joiner_bench.figures import Figure
from joiner_bench.large_cluster import filled, megabytes, sweep
from joiner_sandbox.functions.environment import Invocation
from joiner_sandbox.sandbox import Sandbox

NODES = 5000
PODS = 150_000
DRAINS = 100
SETTLE_SECONDS = 30
PATIENCE_SECONDS = 900


def run(bench: Bench) -> list[Figure]:
    with filled(bench, NODES, PODS) as (sandbox, _):
        kube = sandbox.kube
        # The API server has yet to digest the copies, which a real cluster gets over hours.
        time.sleep(SETTLE_SECONDS)
        claims = kube.request("GET", f"/apis/karpenter.sh/v1/nodeclaims?limit={DRAINS}")["items"]
        nodes = [claim["status"]["nodeName"] for claim in claims]
        began = time.monotonic()
        for claim in claims:
            kube.delete("nodeclaims", claim["metadata"]["name"])
        passes: list[Invocation] = []
        while _ended(sandbox) < DRAINS and time.monotonic() - began < PATIENCE_SECONDS:
            passes.append(sweep(sandbox, "termination"))
            stopped = sum(_stop_evicted_pods(sandbox, node) for node in nodes)
            print(f"A pass of {passes[-1].duration:.1f} s evicted {stopped} pods", flush=True)
        seconds = time.monotonic() - began
        return [
            Figure("drains left unfinished", DRAINS - _ended(sandbox), "nodes", at_most=0),
            Figure("from the first deletion to the last termination", seconds, "s"),
            Figure("termination, slowest pass", max(each.duration for each in passes), "s"),
            Figure("termination: memory", max(map(megabytes, passes)), "MB", at_most=1769),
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
