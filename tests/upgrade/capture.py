"""Writes down what a release has stored in Kubernetes, EC2 and the queues."""

import base64
import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from faults.invariants import is_deleting, name

from joiner_sandbox.cluster.kube import Object
from joiner_sandbox.functions.poller import Message
from joiner_sandbox.sandbox import NAMESPACE, Sandbox
from upgrade.stages import Remainder

FIXTURES = Path(__file__).parent / "fixtures"
# Of these, the parts that are not Kubernetes' or the kubelet's to make again.
PARTS = {
    "ec2nodeclasses": ("spec", "status"),
    "nodepools": ("spec", "status"),
    "nodeclaims": ("spec", "status"),
    "nodes": ("spec",),
    "pods": ("spec",),
    "replicasets": ("spec",),
    "deployments": ("spec",),
    "poddisruptionbudgets": ("spec",),
    "configmaps": ("data", "binaryData"),
}
METADATA = (
    "name",
    "namespace",
    "uid",
    "labels",
    "annotations",
    "finalizers",
    "ownerReferences",
    "deletionTimestamp",
)
# The first is too large, and the others are the installer's and Kubernetes' own.
LEFT_OUT = ("joiner-catalog", "joiner-settings", "kube-root-ca.crt")


@contextmanager
def messages_seen(sandbox: Sandbox) -> Iterator[dict[str, str]]:
    """Each function's last message."""
    last: dict[str, str] = {}

    def note(function: str, message: Message) -> bool:
        last[function] = message["Body"]
        return True

    before = {function: poller.admits for function, poller in sandbox.pollers.items()}
    for function, poller in sandbox.pollers.items():
        poller.admits = partial(note, function)
    try:
        yield last
    finally:
        for function, poller in sandbox.pollers.items():
            poller.admits = before[function]


def surroundings(sandbox: Sandbox) -> dict[str, str]:
    """What differs from one sandbox to the next. The node class must be ready."""
    status = sandbox.kube.list("ec2nodeclasses")[0]["status"]
    access = sandbox.kube.access
    return {
        "endpoint": access.endpoint,
        "authority": base64.b64encode(access.authority.read_bytes()).decode(),
        "instanceProfile": status["instanceProfile"],
        **{each["zone"]: each["id"] for each in status["subnets"]},
        **{each["name"]: each["id"] for each in status["securityGroups"]},
    }


def capture(sandbox: Sandbox, remainder: Remainder, messages: dict[str, str]) -> str:
    """As JSON with one object to a line."""
    instances = [
        {
            "id": each.id,
            "node": each.private_dns_name,
            "type": each.instance_type,
            "subnet": each.subnet_id,
            "isSpot": each.capacity_type == "spot",
            "tags": each.tags,
        }
        for each in sandbox.aws.instances()
    ]
    ordered = json.dumps([instances, sandbox.kube.list("nodeclaims")])
    parts: dict[str, Any] = {
        "time": time.time(),
        "surroundings": surroundings(sandbox),
        "remainder": asdict(remainder),
        "messages": messages,
        "launchTemplates": [
            it for it in _launch_templates(sandbox) if it["id"] in ordered or it["name"] in ordered
        ],
        "instances": instances,
        **{resource: list(_objects(sandbox, resource)) for resource in PARTS},
    }
    lines = (f"{json.dumps(key)}: {_written(value)}" for key, value in parts.items())
    text = "{\n" + ",\n".join(lines) + "\n}\n"
    return text.replace(parts["surroundings"]["authority"], "CERTIFICATE-AUTHORITY")


def _written(value: Any) -> str:
    if isinstance(value, list) and value:
        return "[\n" + ",\n".join(f"  {json.dumps(each)}" for each in value) + "\n]"
    return json.dumps(value)


def _objects(sandbox: Sandbox, resource: str) -> Iterator[Object]:
    for each in sandbox.kube.list(resource, NAMESPACE if resource == "configmaps" else None):
        if name(each) not in LEFT_OUT and not (resource == "pods" and is_deleting(each)):
            metadata = {key: value for key, value in each["metadata"].items() if key in METADATA}
            yield {"metadata": metadata} | {it: each[it] for it in PARTS[resource] if it in each}


def _launch_templates(sandbox: Sandbox) -> Iterator[Object]:
    ec2 = sandbox.client("ec2")
    for each in ec2.describe_launch_templates()["LaunchTemplates"]:
        found = ec2.describe_launch_template_versions(LaunchTemplateId=each["LaunchTemplateId"])
        data = found["LaunchTemplateVersions"][-1]["LaunchTemplateData"]
        yield {
            "id": each["LaunchTemplateId"],
            "name": each["LaunchTemplateName"],
            "tags": {tag["Key"]: tag["Value"] for tag in each.get("Tags", [])},
            "data": data | {"UserData": base64.b64decode(data["UserData"]).decode()},
        }
