"""Plays the kubelet of every instance, from one thread and two watches."""

import asyncio
import logging
import threading
from typing import Any

from joiner_sandbox.aws.client import AwsControl, Instance
from joiner_sandbox.cluster.kube import Access, Object
from joiner_sandbox.nodes.agent import Settings, Tasks
from joiner_sandbox.nodes.api import Api
from joiner_sandbox.nodes.capacity import Hardware, node_resources
from joiner_sandbox.nodes.machine import Machine
from joiner_sandbox.nodes.objects import new_node
from joiner_sandbox.nodes.systems import System, system_described_as
from joiner_sandbox.nodes.user_data import CannotJoin, Cluster

log = logging.getLogger(__name__)

LONG_POLL_SECONDS = 20


class Kubelet:
    def __init__(self, cluster: Cluster, access: Access, aws: AwsControl, ec2: Any) -> None:
        self.settings = Settings()
        self.refusals: dict[str, str] = {}
        """Why instances could not join, by their IDs."""
        self.enabled = True
        """Whether it plays the instances that are launched from now on."""
        self.cluster = cluster
        self._aws = aws
        self._ec2 = ec2
        self._hardware: dict[str, Hardware] = {}
        self._systems: dict[str, System] = {}
        """By image ID."""
        self._seen: set[str] = set()
        self._running: dict[str, Machine] = {}
        """By node name."""
        self._silent: dict[str, Machine] = {}
        """By instance ID, until the instance is terminated."""
        self._tasks = Tasks()
        self._stopped = threading.Event()
        self._loop = asyncio.new_event_loop()
        self._api = self._loop.run_until_complete(self._connect(access))
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        threading.Thread(target=self._follow_instances, daemon=True).start()

    def reset(self) -> None:
        """Abandons every instance launched so far, and restores the default settings."""
        launched = {instance.id for instance in self._aws.instances()}
        asyncio.run_coroutine_threadsafe(self._abandon(launched), self._loop).result()
        self.settings = Settings()
        self.refusals = {}

    def stop(self) -> None:
        if self._stopped.is_set():
            return
        self._stopped.set()
        asyncio.run_coroutine_threadsafe(self._disconnect(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)

    async def _connect(self, access: Access) -> Api:
        api = Api(access)
        self._tasks.start(api.watch("/api/v1/pods", "spec.nodeName!=", self._pod_changed))
        self._tasks.start(api.watch("/api/v1/nodes", "", self._node_changed))
        return api

    async def _disconnect(self) -> None:
        work = asyncio.all_tasks() - {asyncio.current_task()}
        for task in work:
            task.cancel()
        await asyncio.gather(*work, return_exceptions=True)
        await self._api.close()

    async def _abandon(self, launched: set[str]) -> None:
        self._seen |= launched
        for machine in (*self._running.values(), *self._silent.values()):
            machine.tasks.cancel()
        self._running.clear()
        self._silent.clear()

    def _follow_instances(self) -> None:
        revision = 0
        while not self._stopped.is_set():
            try:
                revision, changed = self._aws.changed_instances(revision, LONG_POLL_SECONDS)
            except OSError as error:
                if not self._stopped.wait(1):
                    log.warning("cannot read the instances: %s", error)
                continue
            for instance in changed:
                self._loop.call_soon_threadsafe(self._instance_changed, instance)

    def _instance_changed(self, instance: Instance) -> None:
        name = instance.private_dns_name
        if self.enabled and instance.alive and instance.id not in self._seen:
            self._seen.add(instance.id)
            self._running[name] = machine = Machine(instance, self._api, lambda: self.settings)
            machine.tasks.start(self._boot(machine))
        running = self._running.get(name)
        if running and running.instance.id == instance.id:
            # One poll can hold both a stop and the next start.
            if not instance.alive or instance.starts > running.instance.starts:
                running.power_off()
                self._silent[instance.id] = self._running.pop(name)
            else:
                if instance.reboots > running.instance.reboots:
                    running.tasks.start(running.reboot())
                running.instance = instance
        if silent := self._silent.get(instance.id):
            self._silent_changed(silent, instance)

    def _silent_changed(self, machine: Machine, instance: Instance) -> None:
        started = instance.alive and instance.starts > machine.instance.starts
        machine.instance = instance
        if started:
            machine.tasks.cancel()
            self._running[instance.private_dns_name] = self._silent.pop(instance.id)
            machine.tasks.start(self._boot(machine))
        elif instance.state == "terminated":
            self._tasks.start(self._silent.pop(instance.id).remove_node())
        else:
            machine.tasks.start(machine.mark_stopped())

    async def _boot(self, machine: Machine) -> None:
        instance = machine.instance
        try:
            system = await self._system_of(instance.image_id)
            asked = instance.id, system.access_entry
            if obstacle := await asyncio.to_thread(self._aws.obstacle_to_joining, *asked):
                raise CannotJoin(obstacle)
            if self.cluster.ipv6 and not instance.has_ipv6_address:
                raise CannotJoin("the cluster uses IPv6, and the instance has no such address")
            config = system.read_user_data(instance.user_data, self.cluster)
            hardware = await self._hardware_of(instance.instance_type)
            if config.uses_instance_store and hardware.instance_store_bytes:
                machine.lose_disk()
            await machine.wait_to_register()
            memory = self.settings.memory_mib.get(instance.instance_type)
            resources = node_resources(instance, hardware, system, config, memory)
            version = self.cluster.kubelet_version
            node = new_node(instance, system, config, resources, version)
            node["spec"]["taints"] += self.settings.taints
            await machine.join(node)
        except CannotJoin as refusal:
            self.refusals[instance.id] = str(refusal)
            log.warning("%s cannot join the cluster: %s", instance.id, refusal)

    async def _system_of(self, image_id: str) -> System:
        if image_id not in self._systems:
            filters = [{"Name": "image-id", "Values": [image_id]}]
            reply = await asyncio.to_thread(self._ec2.describe_images, Filters=filters)
            descriptions = (image.get("Description") for image in reply["Images"])
            self._systems[image_id] = system_described_as(next(descriptions, None))
        return self._systems[image_id]

    async def _hardware_of(self, name: str) -> Hardware:
        if name not in self._hardware:
            reply = await asyncio.to_thread(self._ec2.describe_instance_types, InstanceTypes=[name])
            self._hardware[name] = Hardware.described_by(reply["InstanceTypes"][0])
        return self._hardware[name]

    def _pod_changed(self, change: str, pod: Object) -> None:
        if machine := self._running.get(pod["spec"]["nodeName"]):
            machine.pod_changed(change, pod)

    def _node_changed(self, change: str, node: Object) -> None:
        if change != "DELETED" and (machine := self._running.get(node["metadata"]["name"])):
            machine.node_changed(node)
        elif stopped := self._silent.get(node["spec"].get("providerID", "").rpartition("/")[2]):
            stopped.tasks.start(stopped.mark_stopped())
