"""The objects that a user would apply."""

INSTANCE_TYPE = "node.kubernetes.io/instance-type"
CAPACITY_TYPE = "karpenter.sh/capacity-type"
NODE_POOL = "karpenter.sh/nodepool"
ZONE = "topology.kubernetes.io/zone"
C6A = ("c6a.large", "c6a.xlarge", "c6a.2xlarge", "c6a.4xlarge", "c6a.8xlarge")
UNDISTURBED = {"consolidateAfter": "Never", "budgets": [{"nodes": "0"}]}
# As a pod's `affinity`: no other pod of its namespace shares its node.
APART = {
    "podAntiAffinity": {
        "requiredDuringSchedulingIgnoredDuringExecution": [
            {"topologyKey": "kubernetes.io/hostname", "labelSelector": {}}
        ]
    }
}


def node_class(name="default", **spec):
    discovered = [{"tags": {"karpenter.sh/discovery": "sandbox"}}]
    return {
        "apiVersion": "karpenter.k8s.aws/v1",
        "kind": "EC2NodeClass",
        "metadata": {"name": name},
        "spec": {
            "role": "sandbox-node",
            "amiSelectorTerms": [{"alias": "al2023@latest"}],
            "subnetSelectorTerms": discovered,
            "securityGroupSelectorTerms": discovered,
            **spec,
        },
    }


def one_of(key, *values):
    return {"key": key, "operator": "In", "values": list(values)}


def node_pool(
    name="default",
    *,
    types=C6A,
    capacity=("on-demand",),
    class_name="default",
    requires=(),
    template=None,
    disruption=UNDISTURBED,
    **spec,
):
    claim = {
        "nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": class_name},
        "requirements": [
            one_of(INSTANCE_TYPE, *types),
            one_of(CAPACITY_TYPE, *capacity),
            *requires,
        ],
        **(template or {}),
    }
    return {
        "apiVersion": "karpenter.sh/v1",
        "kind": "NodePool",
        "metadata": {"name": name},
        "spec": {"template": {"spec": claim}, "disruption": disruption, **spec},
    }


def own_class():
    return node_class() | {"apiVersion": "joiner.internal/v1", "kind": "JoinerNodeClass"}


def own_pool(name, labels, **options):
    pool = node_pool(name, **options)
    template = pool["spec"]["template"]
    template["spec"]["nodeClassRef"] |= {"group": "joiner.internal", "kind": "JoinerNodeClass"}
    template["metadata"] = {"labels": labels}
    return pool


def deployment(name="web", replicas=1, cpu="500m", memory="128Mi", **pod):
    workload = _workload("Deployment", name, cpu, memory, pod)
    workload["spec"]["replicas"] = replicas
    return workload


def daemon_set(name, cpu, **pod):
    return _workload("DaemonSet", name, cpu, "64Mi", pod)


def budget(app, **spec):
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": app},
        "spec": {"selector": {"matchLabels": {"app": app}}, **spec},
    }


def _workload(kind, name, cpu, memory, pod):
    container = {
        "name": name,
        "image": "pause",
        "resources": {"requests": {"cpu": cpu, "memory": memory}},
    }
    labels = {"app": name}
    return {
        "apiVersion": "apps/v1",
        "kind": kind,
        "metadata": {"name": name},
        "spec": {
            "selector": {"matchLabels": labels},
            "template": {
                "metadata": {"labels": labels},
                "spec": {"containers": [container], **pod},
            },
        },
    }
