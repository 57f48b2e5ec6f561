"""The kubelet's asynchronous client. It outlasts a restart of the API server."""

import asyncio
import json
import logging
import ssl
from collections.abc import Callable
from typing import Any

import aiohttp

from joiner_sandbox.cluster.kube import Access, KubeError, Object

log = logging.getLogger(__name__)

STRATEGIC_PATCH = "application/strategic-merge-patch+json"
CONCURRENT_REQUESTS = 16
RETRY_SECONDS = 1
# Room for the longest line of a watch: one object, of at most 3 MB.
READ_BUFFER = 4 * 1024**2


class Api:
    def __init__(self, access: Access) -> None:
        self._turns = asyncio.Semaphore(CONCURRENT_REQUESTS)
        self._session = aiohttp.ClientSession(
            access.endpoint,
            connector=aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=access.authority)),
            headers={"Authorization": f"Bearer {access.token}", "User-Agent": "kubelet"},
            timeout=aiohttp.ClientTimeout(total=None),
            read_bufsize=READ_BUFFER,
        )

    async def close(self) -> None:
        await self._session.close()

    async def send(self, method: str, path: str, body: Any = None, urgent: bool = False) -> bytes:
        """An urgent request does not queue behind the others. A patch is a strategic merge."""
        if urgent:
            return await self._send(method, path, body)
        async with self._turns:
            return await self._send(method, path, body)

    async def try_send(
        self, method: str, path: str, body: Any = None, urgent: bool = False
    ) -> bytes | None:
        """None if the object is gone, is there already or has changed."""
        try:
            return await self.send(method, path, body, urgent)
        except KubeError as error:
            if error.status in (404, 409):
                return None
            raise

    async def watch(self, path: str, selector: str, handle: Callable[[str, Object], None]) -> None:
        """Calls `handle` for ever. After an expired watch, every object comes as ADDED again."""
        query = {"watch": "true", "allowWatchBookmarks": "true", "fieldSelector": selector}
        version = "0"
        while True:
            try:
                params = {**query, "resourceVersion": version}
                async with self._session.get(path, params=params, raise_for_status=True) as reply:
                    async for line in reply.content:
                        event = json.loads(line)
                        if event["type"] == "ERROR":
                            raise KubeError(event["object"]["code"], event["object"]["message"])
                        version = event["object"]["metadata"]["resourceVersion"]
                        if event["type"] != "BOOKMARK":
                            handle(event["type"], event["object"])
            except (aiohttp.ClientError, json.JSONDecodeError, KubeError) as error:
                log.warning("the kubelet's watch of %s starts again: %s", path, error)
                version = "0"
                await asyncio.sleep(RETRY_SECONDS)

    async def _send(self, method: str, path: str, body: Any) -> bytes:
        headers = {"Content-Type": STRATEGIC_PATCH if method == "PATCH" else "application/json"}
        data = None if body is None else json.dumps(body)
        while True:
            try:
                async with self._session.request(method, path, data=data, headers=headers) as reply:
                    content = await reply.read()
                if reply.status < 400:
                    return content
                if reply.status < 500 and reply.status != 429:
                    raise KubeError(reply.status, json.loads(content)["message"])
            except aiohttp.ClientError:
                pass
            await asyncio.sleep(RETRY_SECONDS)
