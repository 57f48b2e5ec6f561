"""What must hold, as functions of Kubernetes objects and EC2 instances. Each yields breaches."""

from collections import Counter
from collections.abc import Iterable, Iterator

from faults.model import instance_id
from joiner_sandbox.aws.client import Instance
from joiner_sandbox.cluster.kube import Object
from joiner_sandbox.nodes.objects import condition

CLAIM_TAG = "karpenter.sh/nodeclaim"
OWN_PREFIXES = ("karpenter.sh/", "joiner/")


def name(item: Object) -> str:
    return str(item["metadata"]["name"])


def is_deleting(item: Object) -> bool:
    return "deletionTimestamp" in item["metadata"]


def is_chosen(claim: Object) -> bool:
    """Whether Joiner has picked it for a move."""
    return condition(claim, "DisruptionReason") == "True"


def staying(claims: list[Object], deleted_nodes: set[str]) -> set[str]:
    """The claims that count against limits. One whose node is deleted follows it a moment later."""
    kept = (each for each in claims if not is_deleting(each) and not is_chosen(each))
    return {name(it) for it in kept if it.get("status", {}).get("nodeName") not in deleted_nodes}


def is_running(pod: Object) -> bool:
    return pod["status"]["phase"] == "Running" and not is_deleting(pod)


def is_daemon(pod: Object) -> bool:
    return any(each["kind"] == "DaemonSet" for each in pod["metadata"].get("ownerReferences", []))


def one_instance_per_claim(instances: Iterable[Instance]) -> Iterator[str]:
    for claim, count in Counter(each.tags[CLAIM_TAG] for each in instances).items():
        if count > 1:
            yield f"the claim {claim} has had {count} instances"


def within_limit(
    new: str, staying: set[str], cpus: int, instances: Iterable[Instance]
) -> Iterator[str]:
    """`staying` are the pool's claims just after `new` was made. Each counts as it launched."""
    sizes = {each.tags[CLAIM_TAG]: each.vcpus for each in instances}
    used = sum(sizes.get(claim, 0) for claim in staying)
    if new in sizes and used > cpus:
        yield f"the claim {new} took its pool to {used} CPUs, past its limit of {cpus}"


def within_pod_budget(budget: Object, pods: list[Object]) -> Iterator[str]:
    running, least = sum(map(is_running, pods)), budget["spec"]["minAvailable"]
    if running < least:
        yield f"{running} pods of {name(budget)} run, and their budget asks for {least}"


def drained(node: str, pods: list[Object]) -> Iterator[str]:
    for pod in pods:
        if not is_daemon(pod) and pod["status"]["phase"] in ("Pending", "Running"):
            yield f"the instance of {node} was ended under the pod {name(pod)}"


def nothing_left(
    instances: list[Instance], claims: list[Object], nodes: list[Object]
) -> Iterator[str]:
    """At rest, each instance has one claim and one node, and none of them bears a passing mark."""
    places = {
        "instance": {each.id for each in instances if each.state != "terminated"},
        "claim": {instance_id(each.get("status", {})) for each in claims},
        "node": {instance_id(each["spec"]) for each in nodes},
    }
    for kind, ids in places.items():
        for lacking in sorted(set().union(*places.values()) - ids):
            yield f"{lacking or 'a claim that was never launched'} has no {kind}"
    for each in filter(is_deleting, claims + nodes):
        yield f"{name(each)} is held by the finalizers {each['metadata'].get('finalizers')}"
    for claim in claims:
        if condition(claim, "Initialized") != "True":
            yield f"{name(claim)} is not initialised"
        if is_chosen(claim) or "joiner/move" in claim["metadata"].get("annotations", {}):
            yield f"{name(claim)} is in a move"
    for node in nodes:
        if node["spec"].get("unschedulable"):
            yield f"{name(node)} is cordoned"
        for taint in node["spec"].get("taints", []):
            if taint["key"].startswith(OWN_PREFIXES):
                yield f"{name(node)} has the taint {taint['key']}"


def is_for_a_lost_node(pod: Object, nodes: list[Object]) -> bool:
    """The DaemonSet controller does not watch for deleted Nodes. It removes the unbound pod of
    one only when something else about the DaemonSet changes."""
    if not is_daemon(pod) or "nodeName" in pod["spec"]:
        return False
    required = pod["spec"]["affinity"]["nodeAffinity"]
    (term, *_) = required["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"]
    return term["matchFields"][0]["values"][0] not in map(name, nodes)


def every_pod_runs(
    deployments: list[Object], pods: list[Object], nodes: list[Object]
) -> Iterator[str]:
    for pod in pods:
        if "nodeName" not in pod["spec"] and (node := pod["status"].get("nominatedNodeName")):
            yield f"{name(pod)} is still nominated to {node}"
        elif not is_running(pod) and not is_for_a_lost_node(pod, nodes):
            yield f"{name(pod)} does not run"
    running = Counter(pod["metadata"].get("labels", {}).get("app") for pod in pods)
    for each in deployments:
        if running[name(each)] != each["spec"]["replicas"]:
            yield f"{name(each)} has {running[name(each)]} of {each['spec']['replicas']} pods"
