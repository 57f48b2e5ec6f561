"""Empties the cluster between tests."""

from joiner_sandbox.cluster.kube import Kube, KubeError, Object
from joiner_sandbox.waiting import wait_for

# Owners come before what they would make again.
WORKLOADS = (
    "cronjobs",
    "jobs",
    "deployments",
    "replicasets",
    "statefulsets",
    "daemonsets",
    "poddisruptionbudgets",
    "pods",
    "podtemplates",
    "capacitybuffers",
    "services",
    "resourceclaimtemplates",
    "resourceclaims",
    "resourceslices",
    "deviceclasses",
    "persistentvolumeclaims",
    "persistentvolumes",
    "volumeattachments",
    "storageclasses",
    "runtimeclasses",
    "resourcequotas",
    "limitranges",
    "nodeoverlays",
    "nodepools",
    "nodeclaims",
    "ec2nodeclasses",
    "nodes",
    "leases",
    "events",
)


def wipe(kube: Kube) -> None:
    """Deletes workloads, nodes and Joiner's resources, whatever their finalizers."""

    served = [resource for resource in WORKLOADS if kube.serves(resource)]

    def found_nothing() -> bool:
        return sum(_delete_all(kube, resource) for resource in served) == 0

    wait_for(found_nothing, "an empty cluster", timeout=300)


def _delete_all(kube: Kube, resource: str) -> int:
    """Returns how many objects there were."""
    found = [each for each in kube.list(resource) if not _is_control_planes(resource, each)]
    for each in found:
        if each["metadata"].get("finalizers"):
            _drop_finalizers(kube, resource, each)
    if resource in ("leases", "services"):
        for each in found:
            kube.delete(resource, each["metadata"]["name"], _namespace(each))
    else:
        for namespace in {_namespace(each) for each in found}:
            kube.delete_all(resource, namespace)
    return len(found)


def _is_control_planes(resource: str, each: Object) -> bool:
    name: str = each["metadata"]["name"]
    is_its_lease = resource == "leases" and name.startswith("apiserver-")
    return is_its_lease or (resource, name) == ("services", "kubernetes")


def _drop_finalizers(kube: Kube, resource: str, each: Object) -> None:
    patch = {"metadata": {"finalizers": None}}
    try:
        kube.patch(resource, each["metadata"]["name"], patch, _namespace(each))
    except KubeError as error:
        if error.status != 404:
            raise


def _namespace(each: Object) -> str:
    return str(each["metadata"].get("namespace", "default"))
