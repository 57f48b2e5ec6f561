"""EC2 takes back a spot node, and its pods move."""

from collections import Counter
from collections.abc import Iterator

from joiner_sandbox.aws.client import Instance
from joiner_sandbox.cluster.kube import Object
from joiner_sandbox.demo.view import Narrator, View, claim_steps, explain_failure, print_nodes
from joiner_sandbox.sandbox import Sandbox
from joiner_sandbox.table import format_table

TAINT = "karpenter.sh/disrupted"
METRICS = (
    "karpenter_nodes_drained_total",
    "karpenter_nodes_termination_duration_seconds",
    "karpenter_nodes_lifetime_duration_seconds",
)
# Short of EC2's two minutes, so that it is Joiner that ends the instance.
PATIENCE_SECONDS = 115


def interrupt_a_node(sandbox: Sandbox) -> bool:
    before = View.of(sandbox.kube)
    spot = [each for each in sandbox.aws.instances() if each.alive and each.capacity_type == "spot"]
    if not spot:
        print("\nThere is no spot node to interrupt: these prices make none worth buying.")
        return False
    instance = max(spot, key=lambda each: len(_workload_on(before, each.private_dns_name)))
    node = instance.private_dns_name
    print()
    narrator = Narrator(known=claim_steps(before))
    narrator.say(f"EC2 warns that it will take back {instance.id} ({node}) in two minutes")
    sandbox.aws.interrupt(instance.id)
    for view in narrator.watch(sandbox, PATIENCE_SECONDS):
        state = next(each.state for each in sandbox.aws.instances() if each.id == instance.id)
        for line in (*claim_steps(view), *_steps(before, view, instance, state)):
            narrator.say(line)
        metrics = _metrics(sandbox)
        is_over = state == "terminated" and not _find(view.nodes, node) and view.settled
        if is_over and not _workload_on(view, node) and len(metrics) == len(METRICS):
            print_nodes(view)
            print("\nThe termination function logged these metrics for CloudWatch:\n")
            print(format_table([["METRIC", "NODEPOOL", "VALUE"], *metrics.values()]))
            return True
    missing = ", ".join(name for name in METRICS if name not in metrics) or "none"
    print(f"\nThe instance is {state}. Metrics missing: {missing}.")
    explain_failure(view, sandbox.kube, PATIENCE_SECONDS)
    return False


def _steps(before: View, view: View, instance: Instance, state: str) -> Iterator[str]:
    name = instance.private_dns_name
    node = _find(view.nodes, name)
    if node and any(taint["key"] == TAINT for taint in node["spec"].get("taints", [])):
        yield f"Node {name} is tainted, and takes no more pods"
    yield f"Pods on {name}: {len(_workload_on(view, name))}"
    old = {pod["metadata"]["uid"] for pod in before.pods}
    new = [pod for pod in _workload(view) if pod["metadata"]["uid"] not in old]
    if new and len(_workload(view)) == len(_workload(before)) and not view.pending:
        for host, count in sorted(Counter(pod["spec"]["nodeName"] for pod in new).items()):
            yield f"Pods moved to {host}: {count}"
    if state != "running":
        yield f"Instance {instance.id} is {state}"
    if not node:
        yield f"Node {name} is gone"


def _metrics(sandbox: Sandbox) -> dict[str, list[str]]:
    documents = [entry for entry in sandbox.logs("termination") if "_aws" in entry]
    return {
        name: [name, document["nodepool"], f"{round(document[name], 1):g}"]
        for name in METRICS
        for document in documents
        if document.get(name)
    }


def _find(objects: list[Object], name: str) -> Object | None:
    return next((each for each in objects if each["metadata"]["name"] == name), None)


def _workload(view: View) -> list[Object]:
    """The pods that can move, as a DaemonSet's cannot."""
    return [p for p in view.pods if p["metadata"]["ownerReferences"][0]["kind"] != "DaemonSet"]


def _workload_on(view: View, node: str) -> list[Object]:
    return [pod for pod in _workload(view) if pod["spec"].get("nodeName") == node]
