"""Checks the invariants through the APIs: at each write that could break one, and at rest."""

import json
import threading
import time
from collections.abc import Iterator

from faults import gate, invariants
from faults.invariants import name
from faults.judge import Judge
from faults.model import instance_id
from faults.neighbour import CLUSTER_TAG, Neighbour
from joiner_sandbox.aws.client import Instance
from joiner_sandbox.cluster.kube import Object
from joiner_sandbox.sandbox import CLUSTER_NAME, Sandbox
from joiner_sandbox.tap.calls import Call, Reply, Send, succeeded

POOL = "default"
# A pod's grace period, and the margins that Joiner keeps before an instance's end.
LAST_SECONDS = 45


class Checker:
    """An interceptor, for a cluster with one pool."""

    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox, self._kube = sandbox, sandbox.kube
        self.neighbour = Neighbour(sandbox)
        self.judge = Judge(sandbox)
        self.arranged = self.judge.arranged
        self.api_is_up = threading.RLock()
        """Whoever reads the cluster holds this, and so does a restart of the API server."""
        self._ends: dict[str, float] = {}
        self._deleted_nodes: set[str] = set()
        self._seen: list[str] = []
        self._creations: list[tuple[str, set[str], int]] = []

    def interrupt(self, instance: str, notice: float = 120) -> None:
        self._ends[instance] = time.time() + notice
        self.arranged.cause(gate.INTERRUPTED, instance)
        self._sandbox.aws.interrupt(instance, notice=notice)

    def delete_node(self, node: str) -> None:
        self._deleted_nodes.add(node)
        self.arranged.cause(gate.DELETED, self.instance_of(node))
        self._kube.delete("nodes", node)

    def instance_of(self, node: str) -> str:
        return [each.id for each in self.instances() if each.private_dns_name == node][-1]

    def instances(self) -> list[Instance]:
        return self._ours(self._sandbox.aws.instances())

    @staticmethod
    def _ours(instances: list[Instance]) -> list[Instance]:
        return [each for each in instances if each.tags.get(CLUSTER_TAG) == CLUSTER_NAME]

    def breaches(self, is_final: bool = False) -> list[str]:
        """What has gone wrong for good."""
        everyones = self._sandbox.aws.instances()
        instances = self._ours(everyones)
        found = [*self._seen, *invariants.one_instance_per_claim(instances)]
        found += self.judge.replay(is_final).breaches
        for creation in list(self._creations):
            found += invariants.within_limit(*creation, instances)
        for each in self._sandbox.functions.invocations():
            if each.error and "panicked" in each.error.lower():
                found.append(f"{each.function} panicked: {each.error}")
        return [*found, *self.neighbour.changes(everyones)]

    def unfinished(self) -> list[str]:
        """What must have passed in the end."""
        with self.api_is_up:
            claims, nodes, deployments, pods = map(
                self._kube.list, ("nodeclaims", "nodes", "deployments", "pods")
            )
        return [
            *invariants.nothing_left(self.instances(), claims, nodes),
            *invariants.every_pod_runs(deployments, pods, nodes),
        ]

    def __call__(self, call: Call, send: Send) -> Reply | None:
        if not call.is_write:
            return send(call)
        if call.service == "aws":
            self._seen += self.neighbour.named_in(call.body)
        check = {
            "POST nodeclaims": self._create_claim,
            "POST pods/eviction": self._remove_pod,
            "DELETE pods": self._remove_pod,
            "TerminateInstances": self._terminate,
        }.get(call.action)
        if not check:
            return send(call)
        with self.api_is_up:
            return check(call, send)

    def _create_claim(self, call: Call, send: Send) -> Reply | None:
        reply = send(call)
        if reply and succeeded(reply) and isinstance(reply.body, bytes):
            staying = invariants.staying(self._kube.list("nodeclaims"), self._deleted_nodes)
            limit = int(self._pool()["spec"]["limits"]["cpu"])
            self._creations.append((name(json.loads(reply.body)), staying, limit))
        return reply

    def _remove_pod(self, call: Call, send: Send) -> Reply | None:
        pod = self._kube.get("pods", call.name)
        if succeeded(reply := send(call)) and pod and invariants.is_running(pod):
            app = pod["metadata"].get("labels", {}).get("app")
            budget = app and self._kube.get("poddisruptionbudgets", app)
            node = budget and self._kube.get("nodes", pod["spec"]["nodeName"])
            if node and not self._is_doomed(instance_id(node["spec"])):
                fellows = self._kube.list("pods", labels=f"app={app}")
                self._seen += invariants.within_pod_budget(budget, fellows)
        return reply

    def _terminate(self, call: Call, send: Send) -> Reply | None:
        ids = [value for key, value in call.parameters.items() if key.startswith("InstanceId.")]
        undrained = list(self._undrained(ids))
        if succeeded(reply := send(call)):
            self._seen += undrained
        return reply

    def _undrained(self, ids: list[str]) -> Iterator[str]:
        """In two reads however many there are, or the call would time out while it is checked."""
        described = self._sandbox.client("ec2").describe_instances(InstanceIds=ids)
        nodes = [
            each["PrivateDnsName"]
            for reservation in described["Reservations"]
            for each in reservation["Instances"]
            if each["State"]["Name"] == "running" and not self._is_doomed(each["InstanceId"])
        ]
        if nodes:
            pods = self._pods_on(*nodes) if len(nodes) == 1 else self._kube.list("pods")
            for node in nodes:
                own = [pod for pod in pods if pod["spec"].get("nodeName") == node]
                yield from invariants.drained(node, own)

    def _is_doomed(self, instance: str) -> bool:
        return time.time() > self._ends.get(instance, float("inf")) - LAST_SECONDS

    def _pods_on(self, node: str) -> list[Object]:
        return self._kube.list("pods", fields=f"spec.nodeName={node}")

    def _pool(self) -> Object:
        pool = self._kube.get("nodepools", POOL)
        assert pool
        return pool
