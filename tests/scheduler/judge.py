"""Asks the real kube-scheduler where a pod may go, without touching the pod's spec.

The scheduler hands its extender the nodes that passed all its own filters. This extender notes
them, and returns only the planned node, or none where the pod is only being asked about.
"""

import itertools
import json
import queue
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from joiner_sandbox.cluster.control_plane import ControlPlane
from joiner_sandbox.cluster.kube import MERGE_PATCH, Kube, Object
from joiner_sandbox.cluster.programs import find_programs
from joiner_sandbox.loopback import Handler, Server
from joiner_sandbox.processes import Processes
from joiner_sandbox.waiting import wait_for
from scheduler import objects as o
from scheduler.generator import FIXTURES

PATHS = {
    "Pod": "/api/v1/namespaces/{namespace}/pods",
    "PersistentVolumeClaim": "/api/v1/namespaces/{namespace}/persistentvolumeclaims",
    "PersistentVolume": "/api/v1/persistentvolumes",
    "Node": "/api/v1/nodes",
    "CSINode": "/apis/storage.k8s.io/v1/csinodes",
}
PATIENCE_SECONDS = 120


@dataclass(frozen=True)
class Verdict:
    nodes: list[str]
    """Those that passed every filter."""
    message: str = ""
    """The scheduler's own words, where none did."""


class Judge:
    """Holds one cluster at a time. Names must not repeat: what is left of the earlier clusters
    stays, since the scheduler counts no pod whose node is gone, and deleting takes time."""

    def __init__(self) -> None:
        self.kube: Kube
        self._questions: dict[str, tuple[str | None, queue.SimpleQueue[list[str]]]] = {}
        self._numbers = itertools.count()
        self._nodes: list[str] = []
        self._placed: list[Object] = []

    def filter(self, pod: str, passed: list[str]) -> list[str]:
        planned, answers = self._questions.pop(pod, (None, queue.SimpleQueue()))
        answers.put(passed)
        return [node for node in passed if node == planned]

    def add(self, objects: list[Object]) -> None:
        """Creates nodes, bound pods and storage, and returns once the scheduler knows of them."""
        nodes = [o.name_of(each) for each in objects if each["kind"] == "Node"]
        for kind in ("PersistentVolume", "PersistentVolumeClaim", "CSINode", "Node", "Pod"):
            for each in objects:
                if each["kind"] == kind:
                    self._create(each)
        self._nodes += nodes
        # Its watch is in order, so with the last node it has seen every earlier change to nodes.
        deadline = time.monotonic() + PATIENCE_SECONDS
        while nodes and not self._knows(nodes[-1]):
            if time.monotonic() > deadline:
                raise TimeoutError(f"the scheduler never saw {nodes[-1]}")

    def _knows(self, node: str) -> bool:
        spec = o.pod_spec({}, tolerations=[{"operator": "Exists"}], nodeSelector={o.HOSTNAME: node})
        verdict = self.ask(o.pod("probe", {}, spec))
        # Only that node gets as far as the filter in which a running pod can repel the probe.
        return bool(verdict.nodes) or "anti-affinity" in verdict.message

    def remove(self, node: str) -> None:
        self._nodes.remove(node)
        self.kube.request("DELETE", f"{PATHS['Node']}/{node}")

    def provision(self, claim: Object, zone: str | None) -> None:
        """Plays the volume driver for a claim whose first pod has been placed."""
        name, namespace = o.name_of(claim), claim["metadata"]["namespace"]
        wait_for(
            lambda: "annotations" in self.kube.request("GET", _path(claim))["metadata"],
            f"the scheduler to choose a node for {name}",
            every=0.02,
        )
        where = o.expression(o.ZONE, "In", zone) if zone else o.expression(o.ZONE, "DoesNotExist")
        volume, bound = o.bound_claim(name, namespace, where)
        self._create(volume)
        patch = {"metadata": bound["metadata"], "spec": {"volumeName": name}}
        self.kube.request("PATCH", _path(claim), patch, MERGE_PATCH)

    def unplace(self) -> None:
        while self._placed:
            self.unplace_last()

    def unplace_last(self) -> None:
        self._delete(self._placed.pop())

    def clear(self) -> None:
        # Nothing provisions most volumes here, so the scheduler holds their pods' places and waits.
        self._placed = [pod for pod in self._placed if pod["spec"].get("volumes")]
        self.unplace()
        for node in list(self._nodes):
            self.remove(node)

    def ask(self, pod: Object, planned: str | None = None) -> Verdict:
        """The pod stays, on the planned node, only if that is among the verdict's."""
        if not self._nodes:
            return Verdict([], "there are no nodes")
        name = f"{o.name_of(pod)}.{next(self._numbers)}"
        pod = {**pod, "metadata": {**pod["metadata"], "name": name}}
        answers: queue.SimpleQueue[list[str]] = queue.SimpleQueue()
        self._questions[name] = (planned, answers)
        self._create(pod)
        verdict = self._await(pod, answers)
        self._questions.pop(name, None)
        if planned not in verdict.nodes:
            self._delete(pod)
        else:
            self._placed.append(pod)
        return verdict

    def _await(self, pod: Object, answers: queue.SimpleQueue[list[str]]) -> Verdict:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline:
            try:
                return Verdict(answers.get(timeout=0.03))
            except queue.Empty:
                # The extender is not called when no node passes.
                status = self.kube.request("GET", _path(pod))["status"]
                if status.get("conditions") and answers.empty():
                    return Verdict([], status["conditions"][0]["message"])
        raise TimeoutError(f"the scheduler never tried {o.id_of(pod)}")

    def _create(self, each: Object) -> None:
        self.kube.request("POST", PATHS[each["kind"]].format_map(each["metadata"]), each)

    def _delete(self, pod: Object) -> None:
        self.kube.request("DELETE", _path(pod), {"gracePeriodSeconds": 0})


def _path(each: Object) -> str:
    return f"{PATHS[each['kind']].format_map(each['metadata'])}/{o.name_of(each)}"


@contextmanager
def running_judge(folder: Path) -> Iterator[Judge]:
    """Runs etcd, the API server and the scheduler, with their state and logs in the folder."""
    judge = Judge()

    class Extender(Handler):
        def do_POST(self) -> None:
            asked = json.loads(self.body())
            kept = judge.filter(o.name_of(asked["Pod"]), asked["NodeNames"])
            self.reply(200, json.dumps({"NodeNames": kept}).encode())

    with ExitStack() as cleanup:
        server = Server(Extender)
        cleanup.callback(server.close)
        processes = Processes(folder)
        cleanup.callback(processes.stop)
        plane = ControlPlane(folder, find_programs(), processes)
        plane.start_api(
            server.address,  # Never asked: the administrator's token is in a file.
            ["nobody"],
            # These wait for the controller manager, which does not run.
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
            "--enable-priority-and-fairness=false",
            # Events would be a third of all writes.
            "--runtime-config=/v1/events=false,events.k8s.io/v1=false",
        )
        processes.wait_until(plane.kube.ready, "the API server")
        plane.kube.apply(*FIXTURES)
        extender = {"urlPrefix": f"http://{server.address}", "filterVerb": "filter"}
        plane.start_scheduler(
            parallelism=1,
            percentageOfNodesToScore=100,
            profiles=[{"plugins": {"postFilter": {"disabled": [{"name": "DefaultPreemption"}]}}}],
            extenders=[{**extender, "nodeCacheCapable": True, "httpTimeout": "60s"}],
        )
        judge.kube = plane.kube
        yield judge
