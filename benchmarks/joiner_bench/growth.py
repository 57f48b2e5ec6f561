"""What a Deployment that grows pod by pod costs, beside a fresh plan for its pods."""

import json
import time

from joiner_bench import live, workloads
from joiner_bench.bench import Bench
from joiner_bench.figures import Figure
from joiner_bench.workloads import App, Size
from joiner_sandbox.sandbox import Sandbox
from joiner_sandbox.waiting import wait_for

PODS = 45
SECONDS_A_POD = 4
REST_SECONDS = 300
WEB = App("web", Size(500, 512), PODS)
AGENT = App("agent", Size(200, 128))


def run(bench: Bench) -> list[Figure]:
    listed = workloads.as_list(iter([WEB]))
    settings = [each for each in listed["items"] if each["kind"] in live.SETTINGS]
    pods = [workloads.manifest("DaemonSet", AGENT), workloads.manifest("Deployment", WEB)]
    path = bench.directory / "grown.json"
    path.write_text(json.dumps(listed | {"items": settings + pods}))
    with bench.sandbox() as sandbox:
        fresh = live.prepare(bench, sandbox, path)["pricePerHour"]
        print(f"Adding a pod every {SECONDS_A_POD} s", flush=True)
        for replicas in range(1, PODS + 1):
            pods[1]["spec"]["replicas"] = replicas
            sandbox.kube.apply(*pods)
            time.sleep(SECONDS_A_POD)
        wait_for(lambda: live.all_run(sandbox), "every pod to run", live.PATIENCE_SECONDS)
        grown = _prices(sandbox)
        time.sleep(REST_SECONDS)
        rested, evictions = _prices(sandbox), live.removed_pods(sandbox)
    return [
        Figure("When all pods run: nodes", len(grown)),
        Figure("When all pods run: cost over a fresh plan's", sum(grown) / fresh, at_most=1.3),
        Figure("Five minutes later: nodes", len(rested)),
        Figure("Five minutes later: cost over a fresh plan's", sum(rested) / fresh, at_most=1.15),
        Figure("Evictions", evictions, at_most=PODS // 2),
    ]


def _prices(sandbox: Sandbox) -> list[float]:
    return [each.price_per_hour for each in sandbox.aws.instances() if each.alive]
