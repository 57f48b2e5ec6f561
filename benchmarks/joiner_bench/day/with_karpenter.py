"""The sandbox's control plane under Karpenter's controller and KWOK provider, as a day's cluster.

The provider creates the Node objects. The sandbox's node agent then plays their kubelets.
"""

import asyncio
import copy
import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from joiner_bench import command
from joiner_bench.day.autoscaler import NOTICE_SECONDS, READY_SECONDS, REGISTER_SECONDS, Billed
from joiner_bench.workloads import ZONE, Json
from joiner_sandbox.cluster.control_plane import ControlPlane
from joiner_sandbox.cluster.kube import Kube
from joiner_sandbox.cluster.programs import find_programs
from joiner_sandbox.nodes.agent import NodeAgent, Settings
from joiner_sandbox.nodes.api import Api
from joiner_sandbox.nodes.objects import condition
from joiner_sandbox.processes import Processes, free_ports

CLAIMS = "/apis/karpenter.sh/v1/nodeclaims"
NODE_CLASS = {"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass", "name": "default"}
OFFERING = ("node.kubernetes.io/instance-type", ZONE, "karpenter.sh/capacity-type")
BOOT = Settings(ready_delay=READY_SECONDS)


class Karpenter:
    def __init__(self, kube: Kube, processes: Processes) -> None:
        self.kube = kube
        self._processes = processes
        self._launched: dict[str, Billed] = {}
        self._reclaimed: set[str] = set()
        self._agents: dict[str, NodeAgent] = {}

    async def follow(self, api: Api) -> None:
        await asyncio.gather(
            api.watch(CLAIMS, "", self._claim_changed),
            api.watch("/api/v1/nodes", "", lambda *event: self._node_changed(api, *event)),
            api.watch("/api/v1/pods", "spec.nodeName!=", self._pod_changed),
        )

    def instances(self) -> list[Billed]:
        return [each for each in self._launched.values() if each.id not in self._reclaimed]

    async def interrupt(self, api: Api, instance: Billed) -> None:
        """Karpenter's AWS provider answers a warning by deleting the claim."""
        await api.try_send("DELETE", f"{CLAIMS}/{instance.id}")
        await asyncio.sleep(NOTICE_SECONDS)
        self._reclaimed.add(instance.id)
        if agent := self._agents.get(instance.node):
            agent.tasks.cancel()
            await agent.remove_node()

    def check(self) -> None:
        self._processes.check()

    def _claim_changed(self, change: str, claim: Json) -> None:
        name, labels = claim["metadata"]["name"], claim["metadata"]["labels"]
        if change == "DELETED":
            self._launched.pop(name, None)
        elif provider_id := claim.get("status", {}).get("providerID"):
            node = provider_id.removeprefix("kwok://")
            self._launched[name] = Billed(name, node, *(labels[key] for key in OFFERING))

    def _node_changed(self, api: Api, change: str, node: Json) -> None:
        name = node["metadata"]["name"]
        if change == "DELETED":
            if agent := self._agents.pop(name, None):
                agent.tasks.cancel()
        elif name not in self._agents:
            self._agents[name] = agent = NodeAgent(name, "10.0.0.1", api, lambda: BOOT)
            agent.tasks.start(agent.run(node))

    def _pod_changed(self, change: str, pod: Json) -> None:
        if agent := self._agents.get(pod["spec"]["nodeName"]):
            agent.pod_changed(change, pod)


@contextmanager
def cluster(
    folder: Path, program: Path, objects: list[Json], catalog: list[Json]
) -> Iterator[Karpenter]:
    with ExitStack() as cleanup:
        processes = Processes(folder)
        cleanup.callback(processes.stop)
        plane = ControlPlane(folder, find_programs(), processes)
        # No token reaches the webhook, since the administrator's is in a file.
        plane.start_api(f"127.0.0.1:{free_ports(1)[0]}", ["nobody"])
        processes.wait_until(plane.kube.ready, "the API server")
        kube = plane.kube
        crds = command.run([str(program), "crds"], name="Karpenter").stdout
        kube.kubectl("create", "-f", "-", stdin=crds)
        kube.kubectl("wait", "--for=condition=Established", "crd", "--all")
        plane.start_controllers()

        (folder / "catalog.json").write_text(json.dumps(catalog))
        variables = {
            "KUBECONFIG": str(plane.access.kubeconfig),
            "CATALOG": str(folder / "catalog.json"),
            "DISABLE_LEADER_ELECTION": "true",
            "METRICS_PORT": "0",
            "HEALTH_PROBE_PORT": "0",
        }
        processes.serve("karpenter", [program.resolve(), "control"], variables)
        kube.apply(_node_class(), *(_pool(each) for each in objects if each["kind"] == "NodePool"))
        processes.wait_until(
            lambda: all(condition(it, "Ready") == "True" for it in kube.list("nodepools")),
            "the NodePool",
        )
        yield Karpenter(kube, processes)


def _node_class() -> Json:
    return {
        "apiVersion": f"{NODE_CLASS['group']}/v1alpha1",
        "kind": NODE_CLASS["kind"],
        "metadata": {"name": NODE_CLASS["name"]},
        "spec": {"nodeRegistrationDelay": f"{REGISTER_SECONDS}s"},
    }


def _pool(pool: Json) -> Json:
    pool = copy.deepcopy(pool)
    pool["spec"]["template"]["spec"]["nodeClassRef"] = NODE_CLASS
    return pool
