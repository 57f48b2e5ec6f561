"""Kubernetes objects for small clusters, and the little that the check knows of their meaning."""

import json

from joiner_sandbox.cluster.kube import Object

HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
ARCH = "kubernetes.io/arch"
INSTANCE_TYPE = "node.kubernetes.io/instance-type"
CAPACITY_TYPE = "karpenter.sh/capacity-type"
POOL = "karpenter.sh/nodepool"
CPUS = "karpenter.k8s.aws/instance-cpu"
RACK = "example.com/rack"
TEAM = "example.com/team"
GPU = "nvidia.com/gpu"
POD_ENI = "vpc.amazonaws.com/pod-eni"
EBS = "ebs.csi.aws.com"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
ZONES = ["us-east-1a", "us-east-1b", "us-east-1c"]
UNITS = {"m": 1, "Ki": 1000 << 10, "Mi": 1000 << 20, "Gi": 1000 << 30, "": 1000}


def make(kind: str, name: str, api: str = "v1", metadata: Object | None = None, **fields) -> Object:
    return {
        "apiVersion": api,
        "kind": kind,
        "metadata": {"name": name, **(metadata or {})},
        **fields,
    }


def name_of(each: Object) -> str:
    return each["metadata"]["name"]


def id_of(pod: Object) -> str:
    return f"{pod['metadata']['namespace']}/{name_of(pod)}"


def of_kind(cluster: list[Object], kind: str) -> list[Object]:
    return [each for each in cluster if each["kind"] == kind]


def likeness(pod: Object) -> str:
    """The same for pods that differ only by name."""
    return json.dumps([pod["metadata"]["labels"], pod["metadata"]["namespace"], pod["spec"]])


def cpu_request(pod: Object) -> int:
    return _thousandths(pod["spec"]["containers"][0]["resources"]["requests"]["cpu"])


def expression(key: str, operator: str, *values: str) -> Object:
    return {"key": key, "operator": operator, **({"values": list(values)} if values else {})}


def pod_spec(requests: Object, ports: list[Object] | None = None, **fields) -> Object:
    extended = {name: amount for name, amount in requests.items() if "/" in name}
    resources = {"requests": requests, "limits": extended}
    container = {"name": "main", "image": "app", "resources": resources, "ports": ports or []}
    return {"containers": [container], **fields}


def pod(name: str, labels: Object, spec: Object, namespace: str = "default") -> Object:
    return make("Pod", name, metadata={"namespace": namespace, "labels": labels}, spec=spec)


def node(name: str, labels: Object, taints: list[Object], allocatable: Object) -> Object:
    ready = {"type": "Ready", "status": "True"}
    return make(
        "Node",
        name,
        metadata={"labels": {**labels, HOSTNAME: name}},
        spec={"taints": taints},
        status={"capacity": allocatable, "allocatable": allocatable, "conditions": [ready]},
    )


def csi_node(name: str, slots: int) -> Object:
    driver = {"name": EBS, "nodeID": name, "allocatable": {"count": slots}}
    return make("CSINode", name, "storage.k8s.io/v1", spec={"drivers": [driver]})


def storage_class(name: str, zones: list[str]) -> Object:
    terms = [{"matchLabelExpressions": [{"key": ZONE, "values": [zone]}]} for zone in zones]
    return make(
        "StorageClass",
        name,
        "storage.k8s.io/v1",
        provisioner=EBS,
        volumeBindingMode="WaitForFirstConsumer",
        allowedTopologies=terms,
    )


def claim(name: str, namespace: str, storage: str, mode: str = "ReadWriteOnce") -> Object:
    size = {"requests": {"storage": "1Gi"}}
    spec = {"accessModes": [mode], "resources": size, "storageClassName": storage}
    return make("PersistentVolumeClaim", name, metadata={"namespace": namespace}, spec=spec)


def bound_claim(
    name: str, namespace: str, where: Object, mode: str = "ReadWriteOnce"
) -> list[Object]:
    """A claim and its volume, which is a local one if `where` names a host."""
    bound = claim(name, namespace, "", mode)
    bound["spec"]["volumeName"] = name
    bound["metadata"]["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
    is_local = where["key"] == HOSTNAME
    source = (
        {"local": {"path": "/d"}} if is_local else {"csi": {"driver": EBS, "volumeHandle": name}}
    )
    spec = {
        "accessModes": [mode],
        "capacity": {"storage": "1Gi"},
        "claimRef": {"namespace": namespace, "name": name},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [where]}]}},
        **source,
    }
    return [make("PersistentVolume", name, spec=spec), bound]


def mounts(claims: list[str]) -> list[Object]:
    return [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in claims]


def daemon_pods(daemon_sets: list[Object], host: Object) -> list[Object]:
    """The pods that the DaemonSet controller would put on a node."""
    pods = []
    for each in daemon_sets:
        template, name = each["spec"]["template"], name_of(each)
        if suits(template["spec"], host):
            spec = {**template["spec"], "nodeName": name_of(host)}
            labels, namespace = template["metadata"]["labels"], each["metadata"]["namespace"]
            made = pod(f"{name_of(host)}-{name}", labels, spec, namespace)
            owner = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": name, "uid": name}
            made["metadata"]["ownerReferences"] = [{**owner, "controller": True}]
            pods.append(made)
    return pods


def meets(labels: Object, expressions: list[Object]) -> bool:
    def holds(key: str, operator: str, values=(), **_) -> bool:
        value = labels.get(key)
        if operator in ("Gt", "Lt"):
            sign = 1 if operator == "Gt" else -1
            return value is not None and sign * (int(value) - int(values[0])) > 0
        found = value in values if operator in ("In", "NotIn") else value is not None
        return found == (operator in ("In", "Exists"))

    return all(holds(**each) for each in expressions)


def suits(spec: Object, host: Object) -> bool:
    """Whether a node's labels and taints let a pod on."""
    labels = host["metadata"]["labels"]
    required = spec.get("affinity", {}).get("nodeAffinity", {}).get(REQUIRED)
    terms = required["nodeSelectorTerms"] if required else [{"matchExpressions": []}]
    hard = [taint for taint in host["spec"]["taints"] if taint["effect"] != "PreferNoSchedule"]
    return (
        spec.get("nodeSelector", {}).items() <= labels.items()
        and any(meets(labels, term["matchExpressions"]) for term in terms)
        and all(any(_tolerates(each, t) for each in spec.get("tolerations", [])) for t in hard)
    )


def _tolerates(toleration: Object, taint: Object) -> bool:
    return all(toleration.get(field, taint[field]) == taint[field] for field in taint)


def has_room(host: Object, pods: list[Object]) -> bool:
    left = {name: _thousandths(amount) for name, amount in host["status"]["allocatable"].items()}
    for each in pods:
        for name, amount in each["spec"]["containers"][0]["resources"]["requests"].items():
            left[name] = left.get(name, 0) - _thousandths(amount)
    return min(left.values()) >= 0


def _thousandths(quantity: str) -> int:
    digits = quantity.rstrip("mKMGi")
    return int(digits) * UNITS[quantity[len(digits) :]]
