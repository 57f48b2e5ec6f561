"""Pods go from Pending to Running on a cluster with no nodes."""

from collections.abc import Iterator

from joiner_sandbox.demo.view import (
    Narrator,
    View,
    claim_steps,
    explain_failure,
    price,
    print_nodes,
)
from joiner_sandbox.nodes.objects import condition
from joiner_sandbox.sandbox import Sandbox

PATIENCE_SECONDS = 240


def scale_from_zero(sandbox: Sandbox, estimated_prices: bool) -> bool:
    narrator = Narrator()
    narrator.say(
        f"Applying examples/demo to a cluster with {len(sandbox.kube.list('nodes'))} nodes"
    )
    for line in sandbox.kube.kubectl("apply", "-f", sandbox.examples / "demo").splitlines():
        narrator.say(line)
    for view in narrator.watch(sandbox, PATIENCE_SECONDS):
        for line in _steps(view):
            narrator.say(line)
        if view.settled:
            break
    else:
        explain_failure(view, sandbox.kube, PATIENCE_SECONDS)
        return False
    print_nodes(view)
    total = sum(map(price, view.claims))
    print(
        f"\n{len(view.pods)} pods are Running on {len(view.nodes)} nodes, for ${total:.4f} an hour,"
        f" {narrator.elapsed:.1f} s after they were applied."
    )
    print("The sandbox's nodes boot in seconds; real ones take longer.")
    if estimated_prices:
        print("The prices are estimates. `make demo PRICES=file.csv` uses your own.")
    return True


def _steps(view: View) -> Iterator[str]:
    for pool in view.pools:
        if condition(pool, "Ready") == "True":
            yield f"NodePool {pool['metadata']['name']} is Ready"
    yield from claim_steps(view)
    if view.pods:
        yield f"Pods: {len(view.pending)} Pending, {len(view.pods) - len(view.pending)} Running"
