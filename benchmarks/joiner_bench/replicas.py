"""Fills a cluster with copies of a real node, its claim and its pods.

The copies go straight into etcd, which takes a fraction of the time that creating each would.
They are the bytes that the API server stored, with names replaced by others of the same length.
"""

import json
import uuid
from base64 import b64decode, b64encode
from collections.abc import Mapping
from http.client import HTTPConnection
from typing import Any

from joiner_sandbox.cluster.kube import Object
from joiner_sandbox.errors import SandboxError
from joiner_sandbox.sandbox import Sandbox

WORKLOAD = "service-000"
WORKLOAD_CPU = "400m"
WORKLOADS = 500
IMAGES_ON_A_NODE = 30


class Etcd:
    def __init__(self, address: str) -> None:
        self._connection = HTTPConnection(address, timeout=60)

    def call(self, method: str, **fields: bytes) -> Any:
        body = {name: b64encode(value).decode() for name, value in fields.items()}
        self._connection.request("POST", f"/v3/kv/{method}", json.dumps(body).encode())
        response = self._connection.getresponse()
        text = response.read()
        if response.status != 200:
            raise SandboxError(f"etcd refused a {method}: {text.decode()}")
        return json.loads(text)


class Original:
    def __init__(self, etcd: Etcd, folder: str, item: Object) -> None:
        self.name: str = item["metadata"]["name"]
        self.uid: str = item["metadata"]["uid"]
        self._etcd = etcd
        self._folder = f"/registry/{folder}/"
        (stored,) = etcd.call("range", key=(self._folder + self.name).encode())["kvs"]
        self._bytes = b64decode(stored["value"])

    def identity(self, number: int) -> dict[str, str]:
        """The replacements that give a copy its own name and UID."""
        name = f"{self.name[:-5]}{number:05x}"
        return {self.name: name, self.uid: str(uuid.uuid5(uuid.UUID(self.uid), name))}

    def copy(self, replacements: Mapping[str, str]) -> bytes:
        """Returns the copy's key."""
        key, value = (self._folder + self.name).encode(), self._bytes
        for old, new in replacements.items():
            if len(old) != len(new):
                raise SandboxError(f"{new} is not as long as {old}, so it would corrupt the copy")
            key, value = (each.replace(old.encode(), new.encode()) for each in (key, value))
        self._etcd.call("put", key=key, value=value)
        return key


class Replicas:
    """Needs a cluster with one node that nothing writes to any more."""

    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self._etcd = etcd = Etcd(sandbox.control_plane.etcd_address)
        (self._instance,) = sandbox.aws.instances()
        (node,) = sandbox.kube.list("nodes")
        (claim,) = sandbox.kube.list("nodeclaims")
        images = {"status": {"images": [_image(number) for number in range(IMAGES_ON_A_NODE)]}}
        sandbox.kube.patch("nodes", node["metadata"]["name"], images, subresource="status")
        self._node = Original(etcd, "minions", node)
        self._claim = Original(etcd, "karpenter.sh/nodeclaims", claim)
        pods = [Original(etcd, "pods/default", pod) for pod in sandbox.kube.list("pods")]
        (self._pod,) = (pod for pod in pods if pod.name.startswith(WORKLOAD))
        self._daemons = [pod for pod in pods if pod is not self._pod]
        self._machines: list[dict[str, str]] = [{}]
        """For each node, the replacements that lead from the original to it."""
        self._running: list[bytes] = []
        self._pods_made = 1

    def fill(self, nodes: int, pods: int) -> None:
        for number, instance_id in enumerate(self._launch(nodes - 1)):
            machine = {self._instance.id: instance_id}
            machine |= self._node.identity(number) | self._claim.identity(number)
            self._machines.append(machine)
            self._claim.copy(machine)
            self._node.copy(machine)
            for daemon in self._daemons:
                daemon.copy(machine | daemon.identity(number))
        for _ in range(pods - nodes * len(self._daemons) - 1):
            self._add_pod()

    def churn(self, pods: int, nodes: int) -> None:
        """Replaces the oldest pods, and writes some nodes again as their kubelets would."""
        for _ in range(pods):
            self._etcd.call("deleterange", key=self._running.pop(0))
            self._add_pod()
        for machine in self._machines[:nodes]:
            self._node.copy(machine)

    def _add_pod(self) -> None:
        number = self._pods_made
        self._pods_made += 1
        turn, place = divmod(number, len(self._machines))
        workload = (place + turn) % WORKLOADS
        replacements = self._machines[place] | self._pod.identity(number)
        replacements[WORKLOAD] = f"service-{workload:03}"
        replacements[WORKLOAD_CPU] = f"{400 + workload % 100}m"
        self._running.append(self._pod.copy(replacements))

    def _launch(self, count: int) -> list[str]:
        like = self._instance
        tags = [{"Key": k, "Value": v} for k, v in like.tags.items() if not k.startswith("aws:")]
        reply = self._sandbox.client("ec2").run_instances(
            ImageId=like.image_id,
            InstanceType=like.instance_type,
            SubnetId=like.subnet_id,
            MinCount=count,
            MaxCount=count,
            TagSpecifications=[{"ResourceType": "instance", "Tags": tags}],
        )
        return [each["InstanceId"] for each in reply["Instances"]]


def _image(number: int) -> Object:
    name = f"registry.example/shop/service-{number:03}"
    digest = uuid.uuid5(uuid.NAMESPACE_URL, name).hex * 2
    return {"names": [f"{name}@sha256:{digest}", f"{name}:1.42.0"], "sizeBytes": 100_000_000}
