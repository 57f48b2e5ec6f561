"""The objects and patches that a kubelet and the cloud controller write."""

from datetime import UTC, datetime
from hashlib import sha256
from typing import Any
from uuid import uuid4

from joiner_sandbox.aws.client import Instance
from joiner_sandbox.aws.config import REGION
from joiner_sandbox.cluster.kube import Object
from joiner_sandbox.nodes.systems import System
from joiner_sandbox.nodes.user_data import NodeConfig

UNINITIALIZED = "node.cloudprovider.kubernetes.io/uninitialized"
SHUTDOWN = {"key": "node.cloudprovider.kubernetes.io/shutdown", "effect": "NoSchedule"}
CLUSTER_DNS_ANNOTATION = "sandbox.joiner/cluster-dns"
READY_REASONS = {"True": "KubeletReady", "False": "KubeletNotReady", "Unknown": "NodeStatusUnknown"}


def new_node(
    instance: Instance, system: System, config: NodeConfig, resources: dict[str, Any], version: str
) -> Object:
    name = instance.private_dns_name
    labels = {
        "kubernetes.io/hostname": name,
        "kubernetes.io/os": system.os,
        "kubernetes.io/arch": instance.architecture,
        "beta.kubernetes.io/os": system.os,
        "beta.kubernetes.io/arch": instance.architecture,
    }
    if system.windows_build:
        labels["node.kubernetes.io/windows-build"] = system.windows_build
    uninitialized = {"key": UNINITIALIZED, "value": "true", "effect": "NoSchedule"}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {
            "name": name,
            "labels": labels | config.labels,
            "annotations": {
                "volumes.kubernetes.io/controller-managed-attach-detach": "true",
                CLUSTER_DNS_ANNOTATION: ",".join(config.cluster_dns),
            },
        },
        "spec": {
            "providerID": f"aws:///{instance.zone}/{instance.id}",
            "taints": [*config.taints, uninitialized],
        },
        "status": {
            **resources,
            "conditions": node_conditions("False"),
            "addresses": [
                {"type": "InternalIP", "address": instance.private_ip},
                {"type": "InternalDNS", "address": name},
                {"type": "Hostname", "address": name},
            ],
            "nodeInfo": {
                "architecture": instance.architecture,
                "operatingSystem": system.os,
                "osImage": system.name,
                "kubeletVersion": version,
                "bootID": str(uuid4()),
            },
        },
    }


def cloud_initialisation(node: Object, instance: Instance) -> Object:
    return {
        "metadata": {
            "resourceVersion": node["metadata"]["resourceVersion"],
            "labels": {
                "node.kubernetes.io/instance-type": instance.instance_type,
                "beta.kubernetes.io/instance-type": instance.instance_type,
                "topology.kubernetes.io/region": REGION,
                "topology.kubernetes.io/zone": instance.zone,
                "failure-domain.beta.kubernetes.io/region": REGION,
                "failure-domain.beta.kubernetes.io/zone": instance.zone,
                "topology.k8s.aws/zone-id": instance.zone_id,
            },
        },
        "spec": {
            "taints": [t for t in node["spec"].get("taints", []) if t["key"] != UNINITIALIZED]
        },
    }


def new_boot() -> Object:
    return {"nodeInfo": {"bootID": str(uuid4())}, "conditions": node_conditions("False")}


def node_images(images: list[str]) -> Object:
    return {"images": [{"names": [_image_id(each), each], "sizeBytes": 10**8} for each in images]}


def node_conditions(ready: str) -> list[Object]:
    now = _now()
    times = {"lastHeartbeatTime": now, "lastTransitionTime": now}
    conditions = (
        ("MemoryPressure", "False", "KubeletHasSufficientMemory"),
        ("DiskPressure", "False", "KubeletHasNoDiskPressure"),
        ("PIDPressure", "False", "KubeletHasSufficientPID"),
        ("Ready", ready, READY_REASONS[ready]),
    )
    return [
        {"type": kind, "status": status, "reason": reason, "message": None, **times}
        for kind, status, reason in conditions
    ]


def new_lease(node: Object) -> Object:
    name, uid = node["metadata"]["name"], node["metadata"]["uid"]
    owner = {"apiVersion": "v1", "kind": "Node", "name": name, "uid": uid}
    return {
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {"name": name, "ownerReferences": [owner]},
        "spec": {"holderIdentity": name, "leaseDurationSeconds": 40, **lease_renewal()["spec"]},
    }


def lease_renewal() -> Object:
    return {"spec": {"renewTime": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")}}


def running_pod(pod: Object, host_ip: str, ready: bool = True) -> Object:
    now = _now()
    conditions = {"PodReadyToStartContainers": True, "Initialized": True}
    conditions |= {"ContainersReady": ready, "Ready": ready}
    return {
        "metadata": {"uid": pod["metadata"]["uid"]},
        "status": {
            "phase": "Running",
            "hostIP": host_ip,
            "startTime": pod["status"].get("startTime", now),
            "conditions": [
                {"type": kind, "status": str(holds), "lastTransitionTime": now}
                for kind, holds in conditions.items()
            ],
            "containerStatuses": [
                {
                    "name": container["name"],
                    "image": container["image"],
                    "ready": ready,
                    "started": True,
                    "state": {"running": {"startedAt": now}},
                }
                for container in pod["spec"]["containers"]
            ],
        },
    }


def unstarted_pod(pod: Object, host_ip: str, reasons: dict[str, str]) -> Object:
    """By container: StartError, or why it waits."""
    statuses = [_unstarted(each, reasons[each["name"]]) for each in pod["spec"]["containers"]]
    ended = all("terminated" in each["state"] for each in statuses)
    status = running_pod(pod, host_ip, ready=False)["status"]
    status["phase"] = "Failed" if ended and pod["spec"]["restartPolicy"] == "Never" else "Pending"
    status["containerStatuses"] = statuses
    return {"metadata": {"uid": pod["metadata"]["uid"]}, "status": status}


def _unstarted(container: Object, reason: str) -> Object:
    image = container["image"]
    status = {"name": container["name"], "image": image, "ready": False, "started": False}
    if reason != "StartError":
        return status | {"imageID": "", "state": {"waiting": {"reason": reason}}}
    ending = {
        "reason": reason,
        "exitCode": 128,
        "message": f'exec: "{container["command"][0]}": no such file or directory',
        "startedAt": "1970-01-01T00:00:00Z",
        "finishedAt": _now(),
    }
    return status | {"imageID": _image_id(image), "state": {"terminated": ending}}


def _image_id(image: str) -> str:
    if "@" in image:
        return image
    folder, slash, name = image.rpartition("/")
    return f"{folder}{slash}{name.partition(':')[0]}@sha256:{sha256(image.encode()).hexdigest()}"


def succeeded_pod(pod: Object) -> Object:
    conditions = [
        {"type": kind, "status": "False", "reason": "PodCompleted", "lastTransitionTime": _now()}
        for kind in ("ContainersReady", "Ready")
    ]
    status = {"phase": "Succeeded", "conditions": conditions}
    return {"metadata": {"uid": pod["metadata"]["uid"]}, "status": status}


def condition(each: Object, kind: str) -> str | None:
    """The status of one of the object's conditions."""
    conditions = each.get("status", {}).get("conditions", [])
    return next((found["status"] for found in conditions if found["type"] == kind), None)


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
