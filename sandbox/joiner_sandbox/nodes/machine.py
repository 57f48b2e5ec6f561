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
        try:
            created = json.loads(await self._api.send("POST", "/api/v1/nodes", node))
        except KubeError as error:
            raise CannotJoin(f"the API server refused the node: {error}") from error
        self.tasks.start(self._initialise())
        await self.run(created)
        if devices := {name: str(n) for name, n in self.instance.accelerators.items()}:
            await self._wait(lambda s: s.device_delay)
            await self._patch_status({"capacity": devices, "allocatable": devices})

    async def _initialise(self) -> None:
        """A write of its own, as the cloud controller's is, so that it races with Joiner's."""
        await asyncio.sleep(CLOUD_CONTROLLER_SECONDS)
        while node := await self._api.try_send("GET", self._path, urgent=True):
            patch = objects.cloud_initialisation(json.loads(node), self.instance)
            if await self._api.try_send("PATCH", self._path, patch, urgent=True):
                return
