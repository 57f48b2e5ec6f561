"""Holds a plan's moves against the scheduler.

The old nodes are tainted but still there, their replacements have come, and the evicted pods have
ended. The plan does not say where each successor goes, so the check searches for an order and
for nodes that the scheduler accepts.
"""

import itertools
import time
from collections import Counter

from joiner_sandbox.cluster.kube import Object
from scheduler import objects as o
from scheduler.check import EBS_SLOTS, SECOND_LOOK_SECONDS
from scheduler.generator import CLASSES
from scheduler.judge import Judge
from scheduler.planner import Planner

DISRUPTED = {"key": "karpenter.sh/disrupted", "effect": "NoSchedule"}
MAX_BACKTRACKS = 150

# Each successor that has been placed, by its likeness, with its node.
Placed = tuple[tuple[str, str], ...]


class MoveCheck:
    def __init__(self, judge: Judge, planner: Planner) -> None:
        self.judge, self.planner = judge, planner
        self.counts: Counter[str] = Counter()
        self._numbers = itertools.count()

    def faults(self, cluster: list[Object], plan: Object) -> list[str]:
        if not plan["moves"]:
            self.counts["clusters without a move"] += 1
            return []
        leaving = {node for move in plan["moves"] for node in move["nodes"]}
        present, successors = [], []
        for each in cluster:
            if each["kind"] == "Node" and o.name_of(each) in leaving:
                present.append({**each, "spec": {"taints": [*each["spec"]["taints"], DISRUPTED]}})
            elif each["kind"] == "Pod" and each["spec"]["nodeName"] in leaving and _moves(each):
                successor, storage = _successor(each)
                successors.append(successor)
                present += storage
            elif each["kind"] == "Pod":
                present.append(_with_plain_claims(each))
            else:
                present.append(each)
        for move in plan["moves"]:
            for replacement in move["replacements"]:
                present += self._launch(replacement, cluster)
        search = _Search(self.judge, leaving)
        try:
            self.judge.add(present)
            is_accepted = search.place(sorted(successors, key=o.cpu_request, reverse=True), ())
        finally:
            self.judge.clear()
        if not is_accepted:
            ending = "; the search gave up" if len(search.dead_ends) >= MAX_BACKTRACKS else ""
            return [f"refused: with {sorted(leaving)} tainted, {search.refusal}{ending}"]
        self.counts.update(f"{move['reason'].lower()} moves" for move in plan["moves"])
        self.counts["replacements"] += sum(len(move["replacements"]) for move in plan["moves"])
        self.counts["successors accepted"] += len(successors)
        return []

    def _launch(self, replacement: Object, cluster: list[Object]) -> list[Object]:
        [pool] = [
            it for it in o.of_kind(cluster, "NodePool") if o.name_of(it) == replacement["nodePool"]
        ]
        wanted = {
            o.INSTANCE_TYPE: replacement["instanceType"],
            o.ZONE: replacement["zone"],
            o.CAPACITY_TYPE: replacement["capacityType"],
        }
        offered = self.planner.launchable(pool)
        [like] = [it for it in offered if wanted.items() <= it["metadata"]["labels"].items()]
        name = f"replacement-{next(self._numbers)}"
        node = o.node(name, like["metadata"]["labels"], [], like["status"]["allocatable"])
        daemons = o.daemon_pods(o.of_kind(cluster, "DaemonSet"), node)
        return [node, o.csi_node(name, EBS_SLOTS), *daemons]


class _Search:
    def __init__(self, judge: Judge, leaving: set[str]) -> None:
        self.judge, self.leaving = judge, leaving
        self.dead_ends: set[Placed] = set()
        self.refusal = ""

    def place(self, pods: list[Object], placed: Placed) -> bool:
        """Whether the scheduler accepts them all. If not, it is left as it was."""
        if not pods:
            return True
        for likeness, pod in {o.likeness(pod): pod for pod in pods}.items():
            nodes = self._nodes_for(pod)
            # Only a spread or an affinity can be helped by placing other pods first.
            if not nodes and not _depends_on_others(pod):
                break
            for node in nodes:
                after = tuple(sorted([*placed, (likeness, node)]))
                if after in self.dead_ends or len(self.dead_ends) >= MAX_BACKTRACKS:
                    continue
                if node in self.judge.ask(pod, node).nodes:
                    if self.place([other for other in pods if other is not pod], after):
                        return True
                    self.judge.unplace_last()
                    time.sleep(SECOND_LOOK_SECONDS)
            if not any(map(_depends_on_others, pods)):
                break
        self.dead_ends.add(placed)
        return False

    def _nodes_for(self, pod: Object) -> list[str]:
        verdict = self.judge.ask(pod)
        if not set(verdict.nodes) - self.leaving:
            time.sleep(SECOND_LOOK_SECONDS)
            verdict = self.judge.ask(pod)
        # A successor that tolerates the taint gains nothing by a node that is about to go.
        nodes = sorted(set(verdict.nodes) - self.leaving, reverse=True)
        if not nodes:
            self.refusal = f"{o.id_of(pod)} has no node: {verdict.message or verdict.nodes}"
        return nodes


def _moves(pod: Object) -> bool:
    return pod["metadata"]["ownerReferences"][0]["kind"] != "DaemonSet"


def _depends_on_others(pod: Object) -> bool:
    return "topologySpreadConstraints" in pod["spec"] or "podAffinity" in pod["spec"].get(
        "affinity", {}
    )


def _with_plain_claims(pod: Object) -> Object:
    """The scheduler wants an ephemeral volume's claim to name its pod's UID, unknown as yet."""
    volumes = [
        o.mounts([f"{o.name_of(pod)}-{each['name']}"])[0] if "ephemeral" in each else each
        for each in pod["spec"].get("volumes", [])
    ]
    return {**pod, "spec": {**pod["spec"], "volumes": volumes}}


def _successor(pod: Object) -> tuple[Object, list[Object]]:
    """With the storage for its ephemeral volumes: one that can be wherever its class allows."""
    spec = {key: value for key, value in pod["spec"].items() if key != "nodeName"}
    name, namespace = f"{o.name_of(pod)}-next", pod["metadata"]["namespace"]
    storage, volumes = [], []
    for volume in spec.get("volumes", []):
        if "ephemeral" in volume:
            zones = CLASSES[volume["ephemeral"]["volumeClaimTemplate"]["spec"]["storageClassName"]]
            claim = f"{name}-{volume['name']}"
            storage += o.bound_claim(
                claim, namespace, o.expression(o.ZONE, "In", *zones or o.ZONES)
            )
            volumes += o.mounts([claim])
        else:
            volumes.append(volume)
    return o.pod(name, pod["metadata"]["labels"], {**spec, "volumes": volumes}, namespace), storage
