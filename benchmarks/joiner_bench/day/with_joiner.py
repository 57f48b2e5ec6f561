"""A sandbox, as a day's cluster."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from joiner_bench.bench import Bench
from joiner_bench.day.autoscaler import (
    NOTICE_SECONDS,
    READY_SECONDS,
    REGISTER_SECONDS,
    SETTINGS,
    Billed,
)
from joiner_bench.workloads import Json
from joiner_sandbox.aws.client import ControlError
from joiner_sandbox.nodes.api import Api
from joiner_sandbox.nodes.capacity import MIB, quantity
from joiner_sandbox.nodes.objects import condition
from joiner_sandbox.sandbox import Sandbox
from joiner_sandbox.waiting import wait_for

PATIENCE_SECONDS = 300
LONG_POLL_SECONDS = 1


class Joiner:
    def __init__(self, sandbox: Sandbox) -> None:
        self.kube = sandbox.kube
        self._sandbox = sandbox
        self._alive: dict[str, Billed] = {}

    async def follow(self, api: Api) -> None:
        revision, changed_instances = 0, self._sandbox.aws.changed_instances
        while True:
            revision, changed = await asyncio.to_thread(
                changed_instances, revision, LONG_POLL_SECONDS
            )
            for it in changed:
                offering = it.instance_type, it.zone, it.capacity_type
                self._alive[it.id] = Billed(it.id, it.private_dns_name, *offering)
                if not it.alive:
                    del self._alive[it.id]

    def instances(self) -> list[Billed]:
        return list(self._alive.values())

    async def interrupt(self, api: Api, instance: Billed) -> None:
        try:
            await asyncio.to_thread(self._sandbox.aws.interrupt, instance.id, notice=NOTICE_SECONDS)
        except ControlError:
            if instance.id in self._alive:
                raise

    def check(self) -> None:
        self._sandbox.check()


@contextmanager
def cluster(bench: Bench, objects: list[Json], catalog: list[Json]) -> Iterator[Joiner]:
    with bench.sandbox() as sandbox:
        boot = sandbox.kubelet.settings
        boot.register_delay, boot.ready_delay = REGISTER_SECONDS, READY_SECONDS
        # The catalog's estimate, which is all that Karpenter's nodes have.
        boot.memory_mib = {
            entry["name"]: int(quantity(entry["capacity"]["memory"]) / MIB) for entry in catalog
        }
        sandbox.kube.apply(*(each for each in objects if each["kind"] in SETTINGS))
        wait_for(
            lambda: all(condition(it, "Ready") == "True" for it in sandbox.kube.list("nodepools")),
            "the NodePool",
            PATIENCE_SECONDS,
        )
        sandbox.functions.sweep("housekeeping")
        yield Joiner(sandbox)
