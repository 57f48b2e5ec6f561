"""The load falls, and the cluster shrinks to one node and then to none."""

from collections.abc import Callable, Iterator

from joiner_sandbox.demo.view import (
    Narrator,
    View,
    claim_steps,
    explain_failure,
    price,
    print_nodes,
)
from joiner_sandbox.sandbox import Sandbox

PATIENCE_SECONDS = 240
EVENTS = ("ConsolidationCandidate", "DisruptionTerminating", "DisruptionRolledBack")


def scale_to_zero(sandbox: Sandbox) -> bool:
    before = View.of(sandbox.kube)

    def is_on_one_node(view: View) -> bool:
        return view.settled and len(view.claims) == len(view.nodes) == 1

    sandbox.kube.patch("nodepools", "general", {"spec": {"disruption": {"consolidateAfter": "0s"}}})
    step = "Scaling down to one cache pod, and lowering consolidateAfter to 0s"
    if not (after := _scale(sandbox, step, {"web": 0, "worker": 0, "cache": 1}, is_on_one_node)):
        return False
    print_nodes(after)
    was, now = (sum(map(price, view.claims)) for view in (before, after))
    print(f"\nThe cluster costs ${now:.4f} an hour, down from ${was:.4f}.")

    def is_empty(view: View) -> bool:
        return not (view.claims or view.nodes or any(it.alive for it in sandbox.aws.instances()))

    if not _scale(sandbox, "Scaling down to no pods", {"cache": 0}, is_empty):
        return False
    print("\nNo node or instance is left. Joiner needs none, and the next pod will get one.")
    return True


def _scale(
    sandbox: Sandbox, step: str, replicas: dict[str, int], is_done: Callable[[View], bool]
) -> View | None:
    before = View.of(sandbox.kube)
    print()
    narrator = Narrator(known=(*claim_steps(before), *_events(sandbox)))
    narrator.say(step)
    for name, count in replicas.items():
        sandbox.kube.patch("deployments", name, {"spec": {"replicas": count}})
    narrator.say("Joiner looks for savings once a minute")
    for view in narrator.watch(sandbox, PATIENCE_SECONDS):
        gone = (f"Node {name} is gone" for name in sorted(_names(before) - _names(view)))
        for line in (*_events(sandbox), *claim_steps(view), *gone):
            narrator.say(line)
        if is_done(view):
            return view
    explain_failure(view, sandbox.kube, PATIENCE_SECONDS)
    return None


def _names(view: View) -> set[str]:
    return {node["metadata"]["name"] for node in view.nodes}


def _events(sandbox: Sandbox) -> Iterator[str]:
    for event in sandbox.kube.list("events", fields="involvedObject.kind=Node,source=joiner"):
        if event["reason"] in EVENTS:
            yield f"Node {event['involvedObject']['name']}: {event['message']}"
