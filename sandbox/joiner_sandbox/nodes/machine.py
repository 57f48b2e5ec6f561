"""One instance's life as a node."""

import asyncio
import json
import random
from collections.abc import Callable

from joiner_sandbox.aws.client import Instance
from joiner_sandbox.cluster.kube import KubeError, Object
from joiner_sandbox.nodes import objects
from joiner_sandbox.nodes.agent import NodeAgent, Settings
from joiner_sandbox.nodes.api import Api
from joiner_sandbox.nodes.user_data import CannotJoin

CLOUD_CONTROLLER_SECONDS = 0.1


class Machine(NodeAgent):
    def __init__(self, instance: Instance, api: Api, settings: Callable[[], Settings]) -> None:
        super().__init__(instance.private_dns_name, instance.private_ip, api, settings)
        self.instance = instance

    async def wait_to_register(self) -> None:
        lag = random.random()
        await self._wait(
            lambda s: None if s.never_register else s.register_delay + lag * s.register_jitter
        )

    async def join(self, node: Object) -> None:
        registered = await self._register(node)
        if any(t["key"] == objects.UNINITIALIZED for t in registered["spec"].get("taints", [])):
            self.tasks.start(self._initialise())
        if self.instance.starts:
            self.tasks.start(self._find_pods())
        await self.run(registered)
        if self.instance.starts:
            await self._set_shutdown_taint(False)
        if devices := {name: str(n) for name, n in self.instance.accelerators.items()}:
            await self._wait(lambda s: s.device_delay)
            await self._patch_status({"capacity": devices, "allocatable": devices})

    def lose_disk(self) -> None:
        self._images.clear()

    async def mark_stopped(self) -> None:
        """The cloud controller keeps the Node of a stopped instance, and taints it."""
        if self.instance.state == "stopped":
            await self._set_shutdown_taint(True)

    async def _register(self, node: Object) -> Object:
        node["status"] |= self._image_status()
        while True:
            try:
                return dict(json.loads(await self._api.send("POST", "/api/v1/nodes", node)))
            except KubeError as error:
                if error.status != 409 or not self.instance.starts:
                    raise CannotJoin(f"the API server refused the node: {error}") from error
            # The Node of an earlier boot keeps its labels and taints. Devices come later.
            status, devices = node["status"], dict.fromkeys(self.instance.accelerators, "0")
            amounts = {key: status[key] | devices for key in ("capacity", "allocatable")}
            patch = {"status": status | amounts}
            if taken := await self._api.try_send("PATCH", f"{self._path}/status", patch):
                return dict(json.loads(taken))

    async def _find_pods(self) -> None:
        """Those that were bound or deleted while it was stopped."""
        reply = await self._api.send(
            "GET", f"/api/v1/pods?fieldSelector=spec.nodeName={self._name}"
        )
        for pod in json.loads(reply)["items"]:
            self.pod_changed("ADDED", pod)

    async def _set_shutdown_taint(self, wanted: bool) -> None:
        """It comes only to a Node that is not Ready."""
        while reply := await self._api.try_send("GET", self._path):
            node = json.loads(reply)
            taints = node["spec"].get("taints", [])
            others = [each for each in taints if each["key"] != objects.SHUTDOWN["key"]]
            is_ready = objects.condition(node, "Ready") == "True"
            if wanted == (others != taints) or (wanted and is_ready):
                return
            patch = {
                "metadata": {"resourceVersion": node["metadata"]["resourceVersion"]},
                "spec": {"taints": others + [objects.SHUTDOWN] * wanted},
            }
            if await self._api.try_send("PATCH", self._path, patch):
                return

    async def _initialise(self) -> None:
        """A write of its own, as the cloud controller's is, so that it races with Joiner's."""
        await asyncio.sleep(CLOUD_CONTROLLER_SECONDS)
        while node := await self._api.try_send("GET", self._path, urgent=True):
            patch = objects.cloud_initialisation(json.loads(node), self.instance)
            if await self._api.try_send("PATCH", self._path, patch, urgent=True):
                return
