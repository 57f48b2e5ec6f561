"""Plays a day's script on a cluster, in real time."""

import asyncio
import json
import time
from random import Random

from joiner_bench.day.autoscaler import SETTINGS, Autoscaler
from joiner_bench.day.meter import Meter, Result
from joiner_bench.day.script import HOURS, Script
from joiner_sandbox.errors import SandboxError
from joiner_sandbox.nodes.api import Api

SAMPLE_SECONDS = 0.25
PATIENCE_SECONDS = 300
# Each spot node has this chance in each hour, whatever its size. That is far more than EC2's rate,
# at which most days would have no warning.
WARNINGS_AN_HOUR = 0.02


def play(script: Script, autoscaler: Autoscaler, meter: Meter, hour_seconds: float) -> Result:
    rest = [each for each in script.objects if each["kind"] not in SETTINGS]
    items = json.dumps({"apiVersion": "v1", "kind": "List", "items": rest})
    autoscaler.kube.kubectl("create", "-f", "-", stdin=items)
    try:
        asyncio.run(_Day(script, autoscaler, meter, hour_seconds).run())
    except* SandboxError as errors:
        raise errors.exceptions[0] from None
    return meter.result


class _Day:
    def __init__(
        self, script: Script, autoscaler: Autoscaler, meter: Meter, hour_seconds: float
    ) -> None:
        self._script, self._autoscaler, self._meter = script, autoscaler, meter
        self._hour_seconds = hour_seconds
        self._random = Random(script.seed)
        self._warnings_due = self._random.random()
        self._tasks: list[asyncio.Task[None]] = []

    async def run(self) -> None:
        self._api = Api(self._autoscaler.kube.access)
        try:
            async with asyncio.TaskGroup() as self._group:
                for work in (
                    self._autoscaler.follow(self._api),
                    self._api.watch("/api/v1/pods", "", self._meter.pod_changed),
                    self._api.watch("/api/v1/nodes", "", self._meter.node_changed),
                ):
                    self._tasks.append(self._group.create_task(work))
                await self._wait_for_first_pods()
                self._meter.start()
                began = time.monotonic()
                await asyncio.gather(self._take_steps(began), self._measure(began))
                for task in self._tasks:
                    task.cancel()
        finally:
            await self._api.close()

    async def _wait_for_first_pods(self) -> None:
        deployments = (each for each in self._script.objects if each["kind"] == "Deployment")
        wanted = sum(each["spec"]["replicas"] for each in deployments)
        end = time.monotonic() + PATIENCE_SECONDS
        while self._meter.ready() < wanted:
            self._autoscaler.check()
            if time.monotonic() > end:
                raise SandboxError(f"only {self._meter.ready()} of the first {wanted} pods run")
            await asyncio.sleep(SAMPLE_SECONDS)

    async def _take_steps(self, began: float) -> None:
        for step in self._script.steps:
            await asyncio.sleep(began + step.hour * self._hour_seconds - time.monotonic())
            await self._api.send(step.method, step.path, step.body)

    async def _measure(self, began: float) -> None:
        last, end, hourly = began, began + HOURS * self._hour_seconds, self._meter.result.hourly
        while last < end:
            await asyncio.sleep(SAMPLE_SECONDS)
            self._autoscaler.check()
            now, instances = min(time.monotonic(), end), self._autoscaler.instances()
            hours = (now - last) / self._hour_seconds
            self._meter.add(instances, now - last, hours, HOURS)
            self._warn(hours)
            if now >= began + (len(hourly) + 1) * self._hour_seconds:
                hourly.append((self._meter.price(instances), len(instances)))
            last = now

    def _warn(self, hours: float) -> None:
        """Adds the nodes' chances up, so that luck gives neither autoscaler fewer warnings."""
        spot = [each for each in self._autoscaler.instances() if each.capacity_type == "spot"]
        spot = [each for each in spot if each.node not in self._meter.warned]
        self._warnings_due += len(spot) * WARNINGS_AN_HOUR * hours
        if self._warnings_due >= 1 and spot:
            self._warnings_due -= 1
            instance = spot[int(self._random.random() * len(spot))]
            self._meter.warned.add(instance.node)
            self._meter.result.warnings += 1
            interruption = self._autoscaler.interrupt(self._api, instance)
            self._tasks.append(self._group.create_task(interruption))
