"""Holds a plan against the scheduler, in both directions."""

import itertools
import json
import re
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from joiner_sandbox.cluster.kube import Object
from scheduler import objects as o
from scheduler.generator import LABELS
from scheduler.judge import Judge
from scheduler.planner import Planner, as_list

# A Nitro instance has 28 attachments, of which its root volume and first interface take two.
EBS_SLOTS = 26
# The scheduler knows nothing of these reasons, so they excuse a pool.
EXCUSES = re.compile(r"limits|minValues|not supported")
SECOND_LOOK_SECONDS = 0.25


class Check:
    def __init__(self, judge: Judge, planner: Planner) -> None:
        self.judge, self.planner = judge, planner
        self.counts: Counter[str] = Counter()
        self._numbers = itertools.count()

    def faults(self, cluster: list[Object], plan: Object) -> list[str]:
        try:
            return list(self._faults(cluster, plan))
        finally:
            self.judge.clear()

    def _faults(self, cluster: list[Object], plan: Object) -> Iterator[str]:
        pods = o.of_kind(cluster, "Pod")
        pending = {o.id_of(pod): pod for pod in pods if "nodeName" not in pod["spec"]}
        pools = {o.name_of(pool): pool for pool in o.of_kind(cluster, "NodePool")}
        daemon_sets = o.of_kind(cluster, "DaemonSet")
        has_volumes = bool(o.of_kind(cluster, "PersistentVolumeClaim"))
        present = [each for each in cluster if each["kind"] != "Pod" or "nodeName" in each["spec"]]
        places = [(pod, seat["node"]) for seat in plan["existing"] for pod in seat["pods"]]
        bounded = set()
        for claim in plan["nodeClaims"]:
            node = o.node("planned", claim["labels"], claim["taints"], claim["allocatable"])
            if not any(
                _is_like(node, each) for each in self.planner.launchable(pools[claim["nodePool"]])
            ):
                yield f"pool {claim['nodePool']} cannot launch {node}"
            name, launched = self._launch(node, daemon_sets, has_volumes)
            present += launched
            if _has_min_values(pools[claim["nodePool"]]):
                bounded.add(name)
            places += [(pod, name) for pod in claim["pods"]]
        planned, order = dict(places), plan["bindingOrder"]
        left = [each["pod"] for each in plan["unschedulable"]]
        if sorted(order + left) != sorted(pending) or sorted(order) != sorted(p for p, _ in places):
            yield "the plan does not name each pending pod exactly once"
            return

        attached: dict[str, set[str]] = {}
        for pod in pods:
            if node := pod["spec"].get("nodeName") or planned.get(o.id_of(pod)):
                for name in _claim_names(pod):
                    attached.setdefault(name, set()).add(node)
        # The scheduler knows nothing of this rule. Every claim here is for one node.
        for name, nodes in attached.items():
            if len(nodes) > 1:
                yield f"claim {name} would have to attach to {sorted(nodes)}"

        self.judge.add(present)
        zones = {
            o.name_of(n): n["metadata"]["labels"].get(o.ZONE) for n in o.of_kind(present, "Node")
        }
        steps = [(pending[pod], planned[pod]) for pod in order]
        shared = _shared_unbound_claims(cluster)
        for pod, node in steps:
            if refusal := self._place(pod, node):
                yield refusal
                return
            self.counts["pods accepted"] += 1
            for name in _claim_names(pod) & shared.keys():
                self.judge.provision(shared.pop(name), zones[node])

        # Of pods that differ only by name, one speaks for all.
        stranded = {o.likeness(pending[each["pod"]]): each for each in plan["unschedulable"]}
        for each in stranded.values():
            pod, reason = pending[each["pod"]], each["reason"]
            # Where one of its volumes is attached already, no other node will do.
            holders = [attached[name] for name in _claim_names(pod) & attached.keys()]
            self.counts["unschedulable pods tried"] += 1
            # One more pod can leave a planned node too few instance types.
            if nodes := set(self.judge.ask(pod).nodes).intersection(*holders) - (
                bounded if "minValues" in reason else set()
            ):
                yield f"stranded: {each['pod']} fits {sorted(nodes)}, yet: {reason}"
                continue
            if holders:
                continue
            is_excused = EXCUSES.search(reason)
            open_pools = [pool for pool in pools.values() if not (is_excused and _has_bounds(pool))]
            for node in self._candidates(pod, open_pools, cluster):
                # One at a time, since each node brings its domains into every spread.
                name, launched = self._launch(node, daemon_sets, has_volumes)
                self.judge.add(launched)
                self.counts["launchable nodes tried"] += 1
                if name in self.judge.ask(pod).nodes:
                    # It is a node that the plan lacks only if the plan still stands beside it.
                    self.judge.unplace()
                    if any(self._place(*step) for step in steps):
                        self.counts["nodes that would unseat other pods"] += 1
                    else:
                        yield f"stranded: {each['pod']} fits a new {_summary(node)}, yet: {reason}"
                        return
                    self.judge.unplace()
                    self.judge.remove(name)
                    yield from filter(None, (self._place(*step) for step in steps))
                else:
                    self.judge.remove(name)

    def _place(self, pod: Object, node: str) -> str | None:
        """Returns the refusal, if any."""
        verdict = self.judge.ask(pod, node)
        if node not in verdict.nodes:
            # Nothing shows when the scheduler has caught up with volumes and deleted pods.
            time.sleep(SECOND_LOOK_SECONDS)
            verdict = self.judge.ask(pod, node)
        if node in verdict.nodes:
            return None
        return f"refused: {o.id_of(pod)} on {node}: {verdict.message or verdict.nodes}"

    def _launch(self, node: Object, daemon_sets: list[Object], has_volumes: bool):
        name = f"new-{next(self._numbers)}"
        labels, allocatable = node["metadata"]["labels"], node["status"]["allocatable"]
        node = o.node(name, labels, node["spec"]["taints"], allocatable)
        slots = [o.csi_node(name, EBS_SLOTS)] if has_volumes else []
        return name, [node, *slots, *o.daemon_pods(daemon_sets, node)]

    def _candidates(self, pod: Object, pools: list[Object], cluster: list[Object]) -> list[Object]:
        """One node for each mix of domains and DaemonSets, among those whose labels, taints and
        size suit the pod. Where none does, the largest node, as a check on that sieve."""
        daemon_sets = o.of_kind(cluster, "DaemonSet")
        bound = [
            each for each in o.of_kind(cluster, "Pod") if "podAntiAffinity" in json.dumps(each)
        ]
        keys = set(re.findall(r'"topologyKey": "(.*?)"', json.dumps([pod, *bound])))
        keys = sorted(keys | ({o.ZONE} if pod["spec"].get("volumes") else set()))
        nodes = [node for pool in pools for node in self.planner.launchable(pool)]
        kinds = {}
        for node in filter(lambda node: o.suits(pod["spec"], node), nodes):
            daemons = o.daemon_pods(daemon_sets, node)
            if o.has_room(node, [pod, *daemons]):
                domains = map(node["metadata"]["labels"].get, keys)
                kinds.setdefault((*domains, *map(o.name_of, daemons)), node)
        by_size = sorted(nodes, key=lambda node: int(node["metadata"]["labels"][o.CPUS]))
        return list(kinds.values()) or by_size[-1:]


def report(seed: int, cluster: list[Object], faults: list[str], folder: Path) -> str:
    """Saves the input, for `joiner plan -f`."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"seed-{seed}.json"
    path.write_text(as_list(cluster))
    return "\n  ".join([f"seed {seed} disagrees; its input is in {path}", *faults])


def _claim_names(pod: Object) -> set[str]:
    return {each["persistentVolumeClaim"]["claimName"] for each in pod["spec"].get("volumes", [])}


def _shared_unbound_claims(cluster: list[Object]) -> dict[str, Object]:
    """Until such a claim has its volume, the scheduler keeps all its pods to one node."""
    users = Counter(name for pod in o.of_kind(cluster, "Pod") for name in _claim_names(pod))
    claims = o.of_kind(cluster, "PersistentVolumeClaim")
    unbound = [claim for claim in claims if "volumeName" not in claim["spec"]]
    return {o.name_of(claim): claim for claim in unbound if users[o.name_of(claim)] > 1}


def _has_bounds(pool: Object) -> bool:
    return "limits" in pool["spec"] or _has_min_values(pool)


def _has_min_values(pool: Object) -> bool:
    return any("minValues" in each for each in pool["spec"]["template"]["spec"]["requirements"])


def _summary(node: Object) -> list[str | None]:
    return [node["metadata"]["labels"].get(key) for key in (o.POOL, o.INSTANCE_TYPE, *LABELS)]


def _is_like(planned: Object, launchable: Object) -> bool:
    return (
        _summary(planned) == _summary(launchable)
        and planned["spec"] == launchable["spec"]
        and planned["status"] == launchable["status"]
    )
