"""Makes a small cluster and its workloads from a seed."""

import random

from joiner_sandbox.cluster.kube import Object
from scheduler import objects as o

NAMESPACES = {"default": {"stage": "live"}, "shop": {"stage": "live"}, "lab": {"stage": "test"}}
CLASSES = {"anywhere": [], "zone-b": o.ZONES[1:2], "zones-a-c": o.ZONES[::2]}
# The same in every cluster.
FIXTURES = [
    *(o.make("Namespace", name, metadata={"labels": each}) for name, each in NAMESPACES.items()),
    *(o.storage_class(name, zones) for name, zones in CLASSES.items()),
]
APPS = ["web", "api", "db", "job"]
LABELS = {
    o.ZONE: o.ZONES,
    o.CAPACITY_TYPE: ["on-demand", "spot"],
    o.ARCH: ["amd64", "arm64"],
    o.RACK: ["r1", "r2", "r3"],
    o.TEAM: ["red", "blue"],
}
TOPOLOGY_KEYS = [o.ZONE] * 5 + [o.HOSTNAME] * 4 + [o.CAPACITY_TYPE, o.RACK, o.ARCH]
CORDON = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}
EFFECTS = ["NoSchedule", "NoSchedule", "NoExecute", "PreferNoSchedule"]


def generate(seed: int) -> list[Object]:
    """Nodes, pods and volumes have names that no other seed uses."""
    return Generator(seed).cluster()


class Generator(random.Random):
    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.prefix = f"s{seed}"
        self.storage: list[Object] = []
        self.nodes: list[Object] = []
        self.apps = APPS[: self.randint(2, 4)]
        self.daemons: list[str] = []

    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def some(self, values: list, most: int = 2) -> list:
        return self.sample(values, self.randint(1, min(most, len(values))))

    def cluster(self) -> list[Object]:
        pools = [self.pool(f"pool-{at}") for at in range(self.choice([1, 1, 2, 2, 3]))]
        daemon_sets = [self.daemon_set(f"agent-{at}") for at in range(self.choice([0, 0, 1, 2]))]
        self.nodes = [self.node(f"{self.prefix}-old-{at}") for at in range(self.randint(0, 3))]
        pods = []
        for node in self.nodes:
            pods += o.daemon_pods(daemon_sets, node)
            pods += [self.running_pod(node, at) for at in range(self.randint(0, 2))]
            if node["spec"]["unschedulable"]:
                # As the node controller would, which a spread that honours taints can tell.
                node["spec"]["taints"].append(CORDON)
        for app in self.apps:
            pods += self.workload(app)
        return [*FIXTURES, *pools, *daemon_sets, *self.storage, *self.nodes, *pods]

    def taints(self, probability: float) -> list[Object]:
        taint = {"key": "only", "value": self.choice("xy"), "effect": self.choice(EFFECTS)}
        return [taint] if self.chance(probability) else []

    def tolerations(self) -> list[Object]:
        by_key = {"key": "only", "operator": "Exists"}
        by_value = {"key": "only", "value": self.choice("xy")}
        by_effect = {**by_key, "effect": "NoSchedule"}
        return self.choice([[], [], [by_key], [by_value], [by_effect], [{"operator": "Exists"}]])

    def pool(self, name: str) -> Object:
        requirements = [o.expression(o.CAPACITY_TYPE, "In", *self.some(LABELS[o.CAPACITY_TYPE]))]
        for key, probability in [(o.ZONE, 0.3), (o.ARCH, 0.3), (o.RACK, 0.6)]:
            if self.chance(probability):
                requirements.append(o.expression(key, "In", *self.some(LABELS[key], 3)))
        if self.chance(0.2):
            requirements.append(o.expression(o.CPUS, self.choice(["Gt", "Lt"]), "3"))
        if self.chance(0.05):
            requirements.append({**o.expression(o.INSTANCE_TYPE, "Exists"), "minValues": 2})
        node_class = {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"}
        node = {
            "nodeClassRef": node_class,
            "requirements": requirements,
            "taints": self.taints(0.2),
        }
        if self.chance(0.1):
            node["startupTaints"] = [{"key": "starting", "effect": "NoSchedule"}]
        labels = {o.TEAM: self.choice(LABELS[o.TEAM])} if self.chance(0.5) else {}
        spec = {"template": {"metadata": {"labels": labels}, "spec": node}}
        if self.chance(0.4):
            spec["weight"] = self.choice([10, 50])
        if self.chance(0.15):
            spec["limits"] = self.choice([{"cpu": "4"}, {"cpu": "10"}, {"nodes": "2"}])
        return o.make("NodePool", name, "karpenter.sh/v1", spec=spec)

    def daemon_set(self, name: str) -> Object:
        self.daemons.append(name)
        ports = [{"containerPort": 80, "hostPort": 9100 + len(self.daemons)}]
        spec = o.pod_spec(
            {"cpu": self.choice(["100m", "400m"]), "memory": "200Mi"},
            ports if self.chance(0.3) else [],
            tolerations=self.tolerations(),
        )
        if self.chance(0.4):
            spec["affinity"] = {"nodeAffinity": {o.REQUIRED: self.node_terms()}}
        template = {"metadata": {"labels": {"app": name}}, "spec": spec}
        spec = {"selector": {"matchLabels": {"app": name}}, "template": template}
        namespace = self.choice(["default", "lab"])
        return o.make("DaemonSet", name, "apps/v1", {"namespace": namespace}, spec=spec)

    def node(self, name: str) -> Object:
        labels = {
            key: self.choice(values)
            for key, values in LABELS.items()
            if self.chance(0.95 if key in (o.ZONE, o.ARCH) else 0.6)
        }
        room = {"cpu": self.choice("124"), "memory": "8Gi", "pods": self.choice(["6", "20"])}
        if self.chance(0.15):
            room[o.GPU] = "1"
        if self.chance(0.5):
            self.storage.append(o.csi_node(name, self.randint(1, 3)))
        node = o.node(name, labels, self.taints(0.2), room)
        node["spec"]["unschedulable"] = self.chance(0.05)
        return node

    def labels(self, app: str) -> Object:
        return {"app": app, "tier": self.choice(["front", "back"]), "rev": self.choice("12")}

    def namespace(self) -> str:
        return self.choice(["default"] * 6 + ["shop", "lab"])

    def running_pod(self, node: Object, at: int) -> Object:
        app, namespace = self.choice(self.apps), self.namespace()
        name = f"{o.name_of(node)}-{app}-{at}"
        spec = o.pod_spec({"cpu": "100m"}, self.ports(), nodeName=o.name_of(node))
        if self.chance(0.25):
            spec["affinity"] = {"podAntiAffinity": {o.REQUIRED: [self.pod_term(app, 0.4)]}}
        if self.chance(0.2):
            zone = node["metadata"]["labels"].get(o.ZONE, o.ZONES[0])
            self.storage += o.bound_claim(name, namespace, o.expression(o.ZONE, "In", zone))
            spec["volumes"] = o.mounts([name])
        return o.pod(name, self.labels(app), spec, namespace)

    def workload(self, app: str) -> list[Object]:
        requests = {
            "cpu": self.choice(["100m", "250m", "500m", "900m", "1500m", "3"]),
            "memory": self.choice(["128Mi", "512Mi", "1Gi", "3Gi", "6Gi"]),
        }
        if self.chance(0.12):
            requests |= self.choice([{o.GPU: "1"}, {o.POD_ENI: "5"}, {"ephemeral-storage": "9Gi"}])
        spec = o.pod_spec(requests, self.ports(), tolerations=self.tolerations())
        spec["affinity"] = self.affinity(app)
        if self.chance(0.12):
            key = self.choice(list(LABELS))
            spec["nodeSelector"] = {key: self.choice(LABELS[key])}
        if self.chance(0.45):
            keys = dict.fromkeys(self.some(TOPOLOGY_KEYS))
            spec["topologySpreadConstraints"] = [self.spread(app, key) for key in keys]
        labels, namespace = self.labels(app), self.namespace()
        stem = f"{self.prefix}-{app}"
        shared = [self.volume(stem, namespace)] if self.chance(0.08) else []
        own = self.choices([0, 1, 2, 9], [80, 14, 5, 1])[0]
        pods = []
        for name in (f"{stem}-{at}" for at in range(self.randint(1, 4))):
            claims = [self.volume(f"{name}-{at}", namespace, at > 0) for at in range(own)]
            pods.append(
                o.pod(name, labels, {**spec, "volumes": o.mounts(shared + claims)}, namespace)
            )
        return pods

    def volume(self, name: str, namespace: str, is_anywhere: bool = False) -> str:
        if is_anywhere or self.chance(0.4):
            storage = "anywhere" if is_anywhere else self.choice(list(CLASSES))
            self.storage.append(o.claim(name, namespace, storage))
            return name
        where = o.expression(o.ZONE, "In", self.choice(o.ZONES))
        if self.nodes and self.chance(0.15):
            where = o.expression(o.HOSTNAME, "In", o.name_of(self.choice(self.nodes)))
        mode = "ReadWriteOncePod" if self.chance(0.15) else "ReadWriteOnce"
        self.storage += o.bound_claim(name, namespace, where, mode)
        return name

    def ports(self) -> list[Object]:
        port = {"containerPort": 80, "hostPort": self.choice([8080, 8080, 9101])}
        port |= self.choice(
            [{}, {}, {"protocol": "UDP"}, {"hostIP": f"10.0.0.{self.choice('12')}"}]
        )
        return [port] if self.chance(0.15) else []

    def affinity(self, app: str) -> Object:
        near, apart, nodes = {}, {}, {}
        if self.chance(0.3):
            nodes[o.REQUIRED] = self.node_terms()
        if self.chance(0.2):
            nodes[o.PREFERRED] = self.weighted("preference", self.node_term)
        for rules, probability, own in [(near, 0.18, 0.35), (apart, 0.25, 0.6)]:
            if self.chance(probability):
                count = self.choice([1, 1, 1, 2])
                rules[o.REQUIRED] = [self.pod_term(app, own) for _ in range(count)]
            if self.chance(0.1):
                rules[o.PREFERRED] = self.weighted("podAffinityTerm", lambda: self.pod_term(app))
        kinds = {"nodeAffinity": nodes, "podAffinity": near, "podAntiAffinity": apart}
        return {kind: rules for kind, rules in kinds.items() if rules}

    def weighted(self, field: str, make) -> list[Object]:
        return [{"weight": weight, field: make()} for weight in self.some([1, 20, 100])]

    def node_terms(self) -> Object:
        return {"nodeSelectorTerms": [self.node_term() for _ in range(self.randint(1, 3))]}

    def node_term(self) -> Object:
        return {"matchExpressions": [self.node_expression() for _ in range(self.randint(1, 2))]}

    def node_expression(self) -> Object:
        if self.chance(0.12):
            return o.expression(o.CPUS, self.choice(["Gt", "Lt"]), self.choice("35"))
        key = self.choice([o.ZONE, *LABELS])
        operator = self.choice(["In"] * 5 + ["NotIn"] * 3 + ["Exists", "DoesNotExist"])
        return o.expression(key, operator, *(self.some(LABELS[key]) if "In" in operator else []))

    def selector(self, app: str, own: float) -> Object:
        if self.chance(own):
            return {"matchLabels": {"app": app}}
        if self.daemons and self.chance(0.1):
            return {"matchLabels": {"app": self.choice(self.daemons)}}
        return self.choice(
            [
                *({"matchLabels": {"app": other}} for other in self.apps),
                {"matchLabels": {"tier": self.choice(["front", "back"])}},
                {"matchExpressions": [o.expression("app", "In", *self.some(self.apps))]},
                self.choice([{}, {"matchExpressions": [o.expression("tier", "NotIn", "back")]}]),
            ]
        )

    def pod_term(self, app: str, own: float = 0.5) -> Object:
        term = {"topologyKey": self.choice(TOPOLOGY_KEYS), "labelSelector": self.selector(app, own)}
        if self.chance(0.15):
            term["namespaces"] = self.some(list(NAMESPACES))
        if self.chance(0.15):
            term["namespaceSelector"] = self.choice([{}, {"matchLabels": {"stage": "live"}}])
        if self.chance(0.1):
            term[self.choice(["matchLabelKeys", "mismatchLabelKeys"])] = ["rev"]
        return term

    def spread(self, app: str, key: str) -> Object:
        spread = {
            "topologyKey": key,
            "maxSkew": self.choice([1, 1, 2]),
            "whenUnsatisfiable": "DoNotSchedule" if self.chance(0.8) else "ScheduleAnyway",
            "labelSelector": self.selector(app, 0.7),
        }
        if spread["whenUnsatisfiable"] == "DoNotSchedule" and self.chance(0.2):
            spread["minDomains"] = self.randint(2, 4)
        for policy in ("nodeAffinityPolicy", "nodeTaintsPolicy"):
            if self.chance(0.3):
                spread[policy] = self.choice(["Honor", "Ignore"])
        if self.chance(0.2):
            spread["matchLabelKeys"] = ["rev"]
        return spread
