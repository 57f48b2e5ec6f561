"""Replays a history against the gate's table.

1. Every node that went had a cause that the test arranged.
2. No more nodes were leaving at once than the gate allows.
3. No pod was evicted by choice with nowhere to go, or while its workload was short.
4. No node that stayed was cordoned or tainted while it ran workload pods.
"""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Iterable

from faults.gate import Arrangements, Pace, Reason, allowed
from faults.history import Change, History, Verb
from faults.model import CORDON, Eviction, Node, Pod, Workload, instance_id
from joiner_sandbox.cluster.kube import Object
from joiner_sandbox.sandbox import Sandbox

DISRUPTED = "karpenter.sh/disrupted"
# A request is logged when it ends, so the newest part of the log may still have gaps.
LOG_DELAY_SECONDS = 2
# Two sweeps. A node that has been tainted for longer, and is not being drained, has stayed.
TAINT_SECONDS = 120


class Judge:
    def __init__(self, sandbox: Sandbox) -> None:
        self.history = History(sandbox)
        self.arranged = Arrangements()

    def replay(self, is_final: bool = False) -> "Replay":
        until = time.time() - (0 if is_final else LOG_DELAY_SECONDS)
        return Replay(self.history.changes(), self.arranged, until)


class Replay:
    def __init__(self, changes: Iterable[Change], arranged: Arrangements, until: float) -> None:
        self.breaches: list[str] = []
        self.evicted: list[Pod] = []
        """By Joiner, without those of DaemonSets."""
        self.most_leaving = 0
        """At once, of the nodes that go at a pace."""
        self._arranged, self._now = arranged, 0.0
        self._nodes: dict[str, Node] = {}
        self._named: dict[str, Node] = {}
        self._pods: dict[str, Pod] = {}
        self._pools: dict[str, Object] = {}
        self._sizes = Counter[str | None]()
        """The most Ready nodes that each pool has had. A move may have begun at any time."""
        self._workloads = defaultdict[str, Workload](Workload)
        for change in changes:
            if change.time <= until:
                self._now = change.time
                self._apply(change)
        self._now = until
        for node in self._nodes.values():
            for mark, since in list(node.marked.items()):
                if until - since > TAINT_SECONDS and not node.is_gone:
                    self._stayed_with(node, mark)

    def _apply(self, change: Change) -> None:
        body, pod = change.body, self._pods.get(change.name)
        match change.verb, change.resource:
            case Verb.WRITE, "nodes":
                self._write_node(change)
            case Verb.WRITE, "pods":
                self._write_pod(change)
            case Verb.WRITE, "nodepools":
                self._pools[change.name] = body
            case Verb.WRITE, "replicasets" | "statefulsets":
                self._workloads[change.name].replicas = body["spec"]["replicas"]
                self._workloads[change.name].recover()
            case Verb.BIND, _ if pod:
                self._bind(pod, body["target"]["name"])
            case Verb.EVICT | Verb.DELETE, "pods" if pod and not pod.is_ending:
                if change.by_joiner and pod.node:
                    self._evict(pod, pod.node)
                self._end(pod)
            case Verb.LIST, "pods":
                for name in self._pods.keys() - body["names"]:
                    self._end(self._pods[name])
            case Verb.DELETE, "nodes" if node := self._named.get(change.name):
                if change.by_joiner:
                    self._commit(node, "deleted")
                node.is_gone |= not body.get("metadata", {}).get("finalizers")
            case Verb.DELETE, "nodeclaims" if change.by_joiner:
                # One without a finalizer has gone at once, and the answer is only a `Status`.
                if "spec" in body and (instance := instance_id(body.get("status", {}))):
                    self._commit(self._node(instance), "deleted")
            case Verb.TERMINATE, _:
                self._terminate(self._node(change.name))

    def _node(self, instance: str) -> Node:
        return self._nodes.setdefault(instance, Node(instance))

    def _write_node(self, change: Change) -> None:
        node = self._named[change.name] = self._node(instance_id(change.body["spec"]))
        marks, was_ready = node.marks, node.is_ready
        node.body, node.joined = change.body, min(node.joined, self._now)
        if node.is_ready and not was_ready:
            size = sum(each.is_ready and each.pool == node.pool for each in self._nodes.values())
            self._sizes[node.pool] = max(self._sizes[node.pool], size)
        for mark in node.marks - marks if change.by_joiner else ():
            if mark == DISRUPTED:
                self._begin(node, "tainted")
            if node.workload_pods:
                node.marked[mark] = self._now
                if mark == CORDON:
                    self.breaches.append(f"{node} was cordoned while it ran workload pods")
        for mark in marks - node.marks:
            if mark == DISRUPTED and node.leaving:
                # Its drain may have begun: what matters is that it takes pods again.
                node.leaving, node.is_committed = None, False
            if mark in node.marked:
                self._stayed_with(node, mark)

    def _stayed_with(self, node: Node, mark: str) -> None:
        since = node.marked.pop(mark)
        if mark == CORDON or node.is_committed:
            return
        if not (mark == DISRUPTED and self._arranged.was_upset(node.instance, since, self._now)):
            self.breaches.append(f"{node} stayed, and had the taint {mark} over workload pods")

    def _write_pod(self, change: Change) -> None:
        pod, uid = self._pods.get(change.name), change.body["metadata"]["uid"]
        was_ready = False
        if pod and pod.body["metadata"]["uid"] == uid:
            was_ready = pod.is_ready
            self._workloads[pod.workload].pods.discard(pod)
            pod.body = change.body
        else:
            pod = self._pods[change.name] = Pod(change.name, change.body)
        if pod.is_ending or "deletionTimestamp" in change.body["metadata"]:
            return self._end(pod)
        self._bind(pod, change.body["spec"].get("nodeName"))
        self._workloads[pod.workload].pods.add(pod)
        self._workloads[pod.workload].recover(pod.is_ready and not was_ready)

    def _bind(self, pod: Pod, name: str | None) -> None:
        if not pod.node and not pod.is_ending and (node := self._named.get(name or "")):
            pod.node, pod.bound = node, self._now
            node.pods.add(pod)
            node.was_used |= not pod.is_daemon

    def _end(self, pod: Pod) -> None:
        pod.is_ending = True
        self._workloads[pod.workload].pods.discard(pod)
        if pod.node:
            pod.node.pods.discard(pod)

    def _reason(self, node: Node) -> Reason | None:
        return self._arranged.reason(node.instance, self._now)

    def _is_paced(self, node: Node) -> bool:
        reason = self._reason(node)
        return bool(reason and reason.pace is not Pace.NONE and not self._is_spare(node))

    def _is_spare(self, node: Node) -> bool:
        """Whether it can be the unused replacement of a move that the test has upset."""
        start = node.joined if node.body else -math.inf
        upsets = self._arranged.upsets
        return not node.was_used and any(it.start <= self._now and it.end >= start for it in upsets)

    def _begin(self, node: Node, how: str) -> None:
        if node.leaving or node.is_gone:
            return
        node.leaving = self._now
        if self._is_spare(node):
            return
        if not (reason := self._reason(node)):
            return self.breaches.append(f"{node} was {how} without cause")
        if self._is_paced(node):
            pool = (each for each in self._nodes.values() if each.pool == node.pool)
            leaving = sum(bool(it.leaving) and not it.is_gone and self._is_paced(it) for it in pool)
            self.most_leaving = max(self.most_leaving, leaving)
            most = allowed(reason, self._pools.get(node.pool or ""), self._sizes[node.pool])
            if self._arranged.is_stopped(reason, self._now):
                most = 0
            if leaving > most:
                self.breaches.append(
                    f"{leaving} nodes were leaving at once with {node} ({reason.name}),"
                    f" and the gate allows {most}"
                )

    def _commit(self, node: Node, how: str) -> None:
        self._begin(node, how)
        reason = self._reason(node)
        if not node.is_committed and reason and reason.pace is Pace.BUDGETS:
            for pod in node.workload_pods:
                if pod.is_protected and pod.bound <= (node.leaving or self._now):
                    self.breaches.append(f"{node} was {how} under the protected pod {pod.name}")
        node.is_committed = True

    def _terminate(self, node: Node) -> None:
        self._commit(node, "terminated")
        if (reason := self._reason(node)) and reason.pace is not Pace.NONE and node.is_ready:
            for pod in node.workload_pods:
                self.breaches.append(f"the instance of {node} was ended under the pod {pod.name}")
        node.is_gone = True

    def _evict(self, pod: Pod, node: Node) -> None:
        self._commit(node, "drained")
        if pod.is_daemon:
            return
        self.evicted.append(pod)
        reason, workload = self._reason(node), self._workloads[pod.workload]
        if not reason:
            return self.breaches.append(f"{pod.name} was evicted from {node} without cause")
        if self._arranged.is_stopped(reason, self._now):
            self.breaches.append(f"{pod.name} was evicted ({reason.name}) while the gate was shut")
        if not reason.needs_room:
            return
        known = self._arranged.known_at(self._now)
        if self._room(pod, known) <= workload.unplaced:
            self.breaches.append(f"{pod.name} was evicted ({reason.name}) with nowhere to go")
        if not pod.is_ready:
            return
        # Nodes that were all leaving before the first eviction count as one move.
        before = min(known, node.leaving or known)
        if short := [it for it in workload.evictions if it.node is not node and it.time < before]:
            self.breaches.append(
                f"{pod.name} was evicted while its workload was short from {short[0].node}"
            )
        if workload.replicas > 1 and workload.ready == 1:
            self.breaches.append(f"{pod.name} was evicted as the last ready replica of several")
        workload.evictions.append(Eviction(self._now, node))

    def _room(self, pod: Pod, known: float) -> int:
        """Room that a newcomer took after `known` still counts: Joiner could not have seen that."""

        def counts(other: Pod) -> bool:
            return other.bound < known or other.workload == pod.workload

        return sum(
            node.room_for(pod, filter(counts, node.pods))
            for node in self._named.values()
            if not node.leaving and node.admits(pod)
        )
