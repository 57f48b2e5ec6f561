"""What a kubelet does for a registered node: its readiness, its heartbeat and its pods."""

import asyncio
import logging
import random
import re
import time
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any

from joiner_sandbox.cluster.kube import Object
from joiner_sandbox.nodes import objects
from joiner_sandbox.nodes.api import Api

log = logging.getLogger(__name__)

LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
# Half a real kubelet's rate, and well inside the controller manager's 50 s of patience.
HEARTBEAT_SECONDS = 20
SETTINGS_POLL_SECONDS = 0.25
STOP_SECONDS_ANNOTATION = "sandbox.joiner/stop-seconds"
RUN_SECONDS_ANNOTATION = "sandbox.joiner/run-seconds"
# No image has this program.
MISSING_COMMAND = ["/joiner-pulls-this-image-only"]


@dataclass
class Settings:
    """A change applies to every instance that has not yet passed the step. Delays are seconds."""

    register_delay: float = 0.5
    """From launch to the Node's creation."""
    ready_delay: float = 1.0
    """From there to Ready."""
    register_jitter: float = 0
    """Each instance takes up to this much longer, at random."""
    ready_jitter: float = 0
    device_delay: float = 0.5
    """From Ready until GPUs and other devices are advertised."""
    removal_delay: float = 2.0
    """From the instance's end to the Node's deletion."""
    reboot_delay: float = 2.0
    """From a reboot until the kubelet reports its new boot ID."""
    never_register: bool = False
    never_ready: bool = False
    pods_never_start: bool = False
    """As with an image that cannot be pulled. Pods that run already go on."""
    pull_seconds: dict[str, float] = field(default_factory=dict)
    """By image, as a pod names it. Others take no time."""
    unpullable: set[str] = field(default_factory=set)
    """Images whose containers wait with ErrImagePull, on a node that lacks them."""
    probes_fail: bool = False
    """A pod with a readiness probe then runs, but never becomes ready."""
    taints: list[Object] = field(default_factory=list)
    """Besides those of the user data, as if they were built into the image."""
    memory_mib: dict[str, int] = field(default_factory=dict)
    """The memory capacity that nodes of an instance type report."""


class Tasks:
    """Background work that ends together, and whose failures are logged."""

    def __init__(self) -> None:
        self._running: set[asyncio.Task[None]] = set()

    def start(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._finished)

    def cancel(self) -> None:
        for task in self._running:
            task.cancel()

    def _finished(self, task: asyncio.Task[None]) -> None:
        self._running.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("the stand-in kubelet failed", exc_info=error)


class NodeAgent:
    def __init__(self, name: str, address: str, api: Api, settings: Callable[[], Settings]) -> None:
        self.tasks = Tasks()
        self._name = name
        self._address = address
        self._api = api
        self._settings = settings
        self._path = f"/api/v1/nodes/{name}"
        self._uid: str | None = None
        self._ready = asyncio.Event()
        self._starting: set[str] = set()
        self._stopping: set[str] = set()
        self._registered = False
        self._images: dict[str, bool] = {}
        """Those on its disk, and whether the Node lists each."""
        self._pulling_since: dict[str, float] = {}

    async def run(self, node: Object) -> None:
        """Returns when the node is Ready. Its heartbeat goes on."""
        self._uid = node["metadata"]["uid"]
        self._registered = True
        self.tasks.start(self._heartbeat(node))
        lag = random.random()
        await self._wait(lambda s: None if s.never_ready else s.ready_delay + lag * s.ready_jitter)
        await self._report("True")
        self._ready.set()

    async def reboot(self) -> None:
        """The node's pods stay bound, and those that come meanwhile wait for it."""
        self._ready.clear()
        await self._wait(lambda s: s.reboot_delay)
        await self._patch_status(objects.new_boot())
        await self._wait(lambda s: None if s.never_ready else s.ready_delay)
        await self._report("True")
        self._ready.set()

    def power_off(self) -> None:
        """Only the disk is left."""
        self.tasks.cancel()
        self._registered = False
        self._ready.clear()
        self._starting.clear()
        self._stopping.clear()
        self._pulling_since.clear()

    async def remove_node(self) -> None:
        """The cloud controller deletes the node of an ended instance, once it is not Ready."""
        await self._wait(lambda s: s.removal_delay)
        if self._uid:
            await self._report("Unknown")
            await self._api.try_send("DELETE", self._path, {"preconditions": {"uid": self._uid}})

    def node_changed(self, node: Object) -> None:
        # The controller manager missed a heartbeat, and a live kubelet would correct it.
        if self._registered and objects.condition(node, "Ready") == "Unknown":
            self.tasks.start(self._report("True" if self._ready.is_set() else "False"))

    def pod_changed(self, change: str, pod: Object) -> None:
        uid = pod["metadata"]["uid"]
        if change == "DELETED":
            self._starting.discard(uid)
            self._stopping.discard(uid)
        elif "deletionTimestamp" in pod["metadata"]:
            self._starting.discard(uid)
            if uid not in self._stopping:
                self._stopping.add(uid)
                self.tasks.start(self._stop_pod(pod))
        elif objects.condition(pod, "Ready") == "True":
            self._starting.discard(uid)
        elif pod["status"]["phase"] in ("Pending", "Running") and uid not in self._starting:
            self._starting.add(uid)
            self.tasks.start(self._start_pod(pod))

    async def _start_pod(self, pod: Object) -> None:
        if not pod["spec"].get("hostNetwork"):
            await self._ready.wait()
        await self._wait(lambda s: None if s.pods_never_start else 0)
        if await self._create_containers(pod):
            patch = objects.running_pod(pod, self._address, ready=not self._fails_probe(pod))
            await self._api.try_send("PATCH", f"{_pod_path(pod)}/status", patch)
            if seconds := pod["metadata"].get("annotations", {}).get(RUN_SECONDS_ANNOTATION):
                await asyncio.sleep(float(seconds))
                patch = objects.succeeded_pod(pod)
                await self._api.try_send("PATCH", f"{_pod_path(pod)}/status", patch)

    async def _create_containers(self, pod: Object) -> bool:
        """Whether the pod is to run. A kubelet takes a pod's containers one at a time, and
        comes back to those whose image it could not pull."""
        uid, containers = pod["metadata"]["uid"], pod["spec"]["containers"]
        doomed = {each["name"] for each in containers if each.get("command") == MISSING_COMMAND}
        reasons = {each["name"]: "ContainerCreating" for each in containers}
        reported = dict(reasons)
        left = [*pod["spec"].get("initContainers", []), *containers]
        while left and uid in self._starting:
            container = left.pop(0)
            name, image = container["name"], container["image"]
            if not await self._pull(image, listed=name in doomed):
                if reasons.get(name) == "ErrImagePull":
                    await asyncio.sleep(SETTINGS_POLL_SECONDS)
                reasons[name] = "ErrImagePull"
                left.append(container)
            else:
                reasons[name] = "StartError" if name in doomed else "ContainerCreating"
            if reasons != reported and {"ErrImagePull", "StartError"} & set(reasons.values()):
                reported = dict(reasons)
                patch = objects.unstarted_pod(pod, self._address, reasons)
                await self._api.try_send("PATCH", f"{_pod_path(pod)}/status", patch)
        return uid in self._starting and not doomed

    async def _pull(self, image: str, listed: bool) -> bool:
        """The Node lists only images that a test cares about, which spares the rest a write."""
        if image not in self._images:
            if image in self._settings().unpullable:
                return False
            began = self._pulling_since.setdefault(image, time.monotonic())
            done = time.monotonic() - began
            await self._wait(lambda s: s.pull_seconds.get(image, 0) - done)
        was_listed = self._images.setdefault(image, False)
        if not was_listed and (listed or image in self._settings().pull_seconds):
            self._images[image] = True
            await self._patch_status(self._image_status())
        return True

    def _image_status(self) -> Object:
        return objects.node_images([image for image, listed in self._images.items() if listed])

    def _fails_probe(self, pod: Object) -> bool:
        containers = pod["spec"]["containers"]
        return self._settings().probes_fail and any("readinessProbe" in each for each in containers)

    async def _stop_pod(self, pod: Object) -> None:
        metadata = pod["metadata"]
        wanted = float(metadata.get("annotations", {}).get(STOP_SECONDS_ANNOTATION, 0))
        wanted += max(map(_pre_stop_seconds, pod["spec"]["containers"]))
        await asyncio.sleep(min(wanted, metadata.get("deletionGracePeriodSeconds", 0)))
        # A kubelet ends every pod's phase first. It shows only where a finalizer keeps the pod.
        if metadata.get("finalizers") and pod["status"]["phase"] != "Succeeded":
            failed = {"metadata": {"uid": metadata["uid"]}, "status": {"phase": "Failed"}}
            await self._api.try_send("PATCH", f"{_pod_path(pod)}/status", failed)
        options = {"gracePeriodSeconds": 0, "preconditions": {"uid": metadata["uid"]}}
        await self._api.try_send("DELETE", _pod_path(pod), options)

    async def _heartbeat(self, node: Object) -> None:
        path, lease = f"{LEASES}/{self._name}", objects.new_lease(node)
        # The lease of an earlier boot may be there, or be collected at this very moment.
        for method, target in (("POST", LEASES), ("PATCH", path), ("POST", LEASES)):
            if await self._api.try_send(method, target, lease, urgent=True):
                break
        while True:
            await asyncio.sleep(HEARTBEAT_SECONDS)
            await self._api.try_send("PATCH", path, objects.lease_renewal(), urgent=True)

    async def _report(self, ready: str) -> None:
        await self._patch_status({"conditions": objects.node_conditions(ready)})

    async def _patch_status(self, status: Object) -> None:
        await self._api.try_send("PATCH", f"{self._path}/status", {"status": status})

    async def _wait(self, delay: Callable[[Settings], float | None]) -> None:
        """Waits for a delay that may change meanwhile. None stands for ever."""
        began = time.monotonic()
        while True:
            seconds = delay(self._settings())
            left = SETTINGS_POLL_SECONDS if seconds is None else began + seconds - time.monotonic()
            if left <= 0:
                return
            await asyncio.sleep(min(left, SETTINGS_POLL_SECONDS))


def _pre_stop_seconds(container: Object) -> float:
    """No command runs here, so only a hook that just sleeps takes time."""
    hook = container.get("lifecycle", {}).get("preStop", {})
    slept = re.search(r"\bsleep (\d+)$", " ".join(hook.get("exec", {}).get("command", [])))
    return float(slept[1] if slept else hook.get("sleep", {}).get("seconds", 0))


def _pod_path(pod: Object) -> str:
    return f"/api/v1/namespaces/{pod['metadata']['namespace']}/pods/{pod['metadata']['name']}"
