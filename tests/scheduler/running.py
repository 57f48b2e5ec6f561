"""Makes a small running cluster from a seed, with room to spare so that nodes can move."""

from joiner_sandbox.cluster.kube import Object
from scheduler import objects as o
from scheduler.generator import CLASSES, FIXTURES, TOPOLOGY_KEYS, Generator
from scheduler.planner import Planner

LONG_AGO = "2024-01-01T00:00:00Z"


def generate_running(seed: int, planner: Planner) -> list[Object]:
    """Its names differ from those of every other seed, and of every cluster with pending pods."""
    return _Running(seed, planner).cluster()


def pool(name: str, *requirements: Object) -> Object:
    """One whose nodes may all move at once."""
    node_class = {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"}
    node = {"nodeClassRef": node_class, "requirements": list(requirements), "taints": []}
    disruption = {"consolidateAfter": "0s", "budgets": [{"nodes": "100%"}]}
    spec = {"template": {"metadata": {"labels": {}}, "spec": node}, "disruption": disruption}
    return o.make("NodePool", name, "karpenter.sh/v1", spec=spec)


def running_node(name: str, like: Object) -> Object:
    node = o.node(name, like["metadata"]["labels"], [], like["status"]["allocatable"])
    node["metadata"]["creationTimestamp"] = LONG_AGO
    return node


def replica(name: str, labels: Object, spec: Object, node: Object) -> Object:
    pod = o.pod(name, labels, {**spec, "nodeName": o.name_of(node)})
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": labels["app"], "uid": "owner"}
    pod["metadata"] |= {
        "ownerReferences": [{**owner, "controller": True}],
        "creationTimestamp": LONG_AGO,
    }
    pod["status"] = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    return pod


class _Running(Generator):
    def __init__(self, seed: int, planner: Planner) -> None:
        super().__init__(seed)
        self.prefix, self.planner = f"m{seed}", planner
        self.pods: list[Object] = []

    def cluster(self) -> list[Object]:
        cpus = o.expression(o.INSTANCE_TYPE, "NotIn", "g4dn.xlarge")
        types = o.expression(o.CAPACITY_TYPE, "In", "on-demand", *self.choice([[], ["spot"]]))
        offered = list(self.planner.launchable(pool("general", cpus, types)))
        # Nodes in the other zones have drifted.
        zones = o.expression(o.ZONE, "In", *(self.some(o.ZONES) if self.chance(0.2) else o.ZONES))
        daemon_sets = [self.daemon_set(f"agent-{at}") for at in range(self.choice([0, 0, 1]))]
        for at in range(self.randint(2, 5)):
            node = running_node(f"{self.prefix}-old-{at}", self.choice(offered))
            self.nodes.append(node)
            self.storage.append(o.csi_node(o.name_of(node), self.choice([2, 26, 26])))
            self.pods += o.daemon_pods(daemon_sets, node)
        for app in self.apps:
            self.deploy(app)
        general = pool("general", cpus, types, zones)
        return [*FIXTURES, general, *daemon_sets, *self.storage, *self.nodes, *self.pods]

    def namespace(self) -> str:
        return "default"

    def deploy(self, app: str) -> None:
        requests = {"cpu": self.choice(["100m", "250m", "600m", "1"]), "memory": "512Mi"}
        spec = o.pod_spec(requests, self.ports(), tolerations=self.tolerations())
        if self.chance(0.5):
            spec["affinity"] = self.affinity(app)
        if self.chance(0.6):
            keys = dict.fromkeys(self.some([key for key in TOPOLOGY_KEYS if key != o.RACK]))
            spec["topologySpreadConstraints"] = [self.spread(app, key) for key in keys]
        labels, storage = self.labels(app), self.choice([None, None, None, "own", "ephemeral"])
        for at in range(self.randint(1, 3)):
            name = f"{self.prefix}-{app}-{at}"
            nodes = [node for node in self.nodes if o.suits(spec, node) and self.holds(node, spec)]
            if not nodes:
                return
            # Mostly where kube-scheduler would have put it: away from its siblings.
            self.shuffle(nodes)
            node = min(nodes[:3], key=lambda node: self.count(app, node))
            volumes = [self.volume_on(node, name, storage == "ephemeral")] if storage else []
            self.pods.append(replica(name, labels, {**spec, "volumes": volumes}, node))

    def pods_on(self, node: Object) -> list[Object]:
        return [pod for pod in self.pods if pod["spec"]["nodeName"] == o.name_of(node)]

    def holds(self, node: Object, spec: Object) -> bool:
        return o.has_room(node, [*self.pods_on(node), {"spec": spec}])

    def count(self, app: str, node: Object) -> int:
        return sum(pod["metadata"]["labels"]["app"] == app for pod in self.pods_on(node))

    def volume_on(self, node: Object, pod: str, is_ephemeral: bool) -> Object:
        where = o.expression(o.ZONE, "In", node["metadata"]["labels"][o.ZONE])
        volume, claim = o.bound_claim(f"{pod}-data", "default", where)
        self.storage += [volume, claim]
        if not is_ephemeral:
            return o.mounts([o.name_of(claim)])[0]
        name = volume["spec"]["storageClassName"] = self.choice(list(CLASSES))
        claim["spec"]["storageClassName"] = name
        template = {"spec": o.claim("", "", name)["spec"]}
        return {"name": "data", "ephemeral": {"volumeClaimTemplate": template}}
