"""What a workload costs once kube-scheduler has placed its pods, beside what its plan cost."""

import json
import subprocess
import time
from pathlib import Path

from joiner_bench import workloads
from joiner_bench.bench import Bench
from joiner_bench.figures import Figure
from joiner_sandbox.cluster.kube import Object
from joiner_sandbox.errors import SandboxError
from joiner_sandbox.nodes.objects import condition
from joiner_sandbox.sandbox import Sandbox
from joiner_sandbox.waiting import wait_for

WORKLOADS = ("web-200", "mixed-1k", "capped-1k", "spread-2k")
SETTINGS = ("EC2NodeClass", "NodePool")
PATIENCE_SECONDS = 600
POLL_SECONDS = 2


def run(bench: Bench) -> list[Figure]:
    files = workloads.files(bench)
    return [each for name in WORKLOADS if name in files for each in measure(bench, files[name])]


def measure(bench: Bench, path: Path) -> list[Figure]:
    print(f"Running {path.stem}", flush=True)
    objects = json.loads(path.read_text())["items"]
    with bench.sandbox() as sandbox:
        plan = prepare(bench, sandbox, path, consolidateAfter="Never")

        began = time.monotonic()
        rest = [each for each in objects if each["kind"] not in SETTINGS]
        items = json.dumps({"apiVersion": "v1", "kind": "List", "items": rest})
        sandbox.kube.kubectl("create", "-f", "-", stdin=items)
        wait_for(lambda: all_run(sandbox), "every pod to run", PATIENCE_SECONDS, POLL_SECONDS)
        seconds = time.monotonic() - began

        # A launch for pods that have landed meanwhile counts too.
        sandbox.functions.sweep("provisioner")
        instances = sandbox.aws.instances()
        cost = sum(each.price_per_hour for each in instances)
        removed = removed_pods(sandbox)
    return [
        Figure(f"{path.stem}: planned nodes", len(plan["nodeClaims"])),
        Figure(f"{path.stem}: launched nodes", len(instances)),
        Figure(f"{path.stem}: cost over the plan's", cost / plan["pricePerHour"], at_most=1.02),
        Figure(f"{path.stem}: evictions", removed, at_most=0),
        Figure(f"{path.stem}: until every pod runs", seconds, "s"),
    ]


def prepare(bench: Bench, sandbox: Sandbox, path: Path, **disruption: str) -> Object:
    """Applies the workload's pools and node classes, and returns the plan for its pods."""
    boot = sandbox.kubelet.settings
    boot.register_delay, boot.register_jitter = 10, 15
    boot.ready_delay, boot.ready_jitter = 10, 10
    for each in (it for it in workloads.items(path) if it["kind"] in SETTINGS):
        if each["kind"] == "NodePool" and disruption:
            each["spec"]["disruption"] = disruption
        sandbox.kube.apply(each)
    wait_for(lambda: _pools_are_ready(sandbox), "the NodePools", PATIENCE_SECONDS)
    sandbox.functions.sweep("housekeeping")
    return _plan(bench, sandbox, path)


def removed_pods(sandbox: Sandbox) -> int:
    return sum(map(_removes_a_pod, sandbox.logs("audit")))


def _plan(bench: Bench, sandbox: Sandbox, path: Path) -> Object:
    """All the pods in one batch, at the prices that the functions see."""
    command = [str(bench.binaries / "joiner"), "plan", "--live", "-f", str(path), "-o", "json"]
    environment = {"KUBECONFIG": str(sandbox.kube.access.kubeconfig)}
    done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True)
    plan: Object = json.loads(done.stdout)
    if plan["pricesAreEstimates"]:
        raise SandboxError("the functions have no prices to plan with")
    return plan


def _pools_are_ready(sandbox: Sandbox) -> bool:
    return all(condition(pool, "Ready") == "True" for pool in sandbox.kube.list("nodepools"))


def all_run(sandbox: Sandbox) -> bool:
    sandbox.check()
    return all(
        each["status"].get("readyReplicas", 0) == each["spec"]["replicas"]
        for each in sandbox.kube.list("deployments")
    )


def _removes_a_pod(entry: Object) -> bool:
    target = entry.get("objectRef", {})
    is_removal = entry["verb"] == "delete" or target.get("subresource") == "eviction"
    is_done = entry.get("responseStatus", {}).get("code") in (200, 201)
    return bool(is_removal and is_done and target.get("resource") == "pods")
